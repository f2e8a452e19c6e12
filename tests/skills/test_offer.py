import os

import pytest

from ezai_lite import Agent
from ezai_lite.skills import Skill
from ezai_lite.skills.offer import catalog, skill_tools
from ezai_lite.testing import ScriptedProvider, call


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "refunds"
    (folder / "references").mkdir(parents=True)
    (folder / "SKILL.md").write_text("---\ndescription: Use for refunds.\n---\nAsk first.")
    (folder / "references" / "policy.md").write_text("30 días", encoding="utf-8-sig")
    (folder / ".env").write_text("SECRET")
    (tmp_path / "refunds-private").mkdir()
    (tmp_path / "refunds-private" / "key").write_text("SECRET")
    return folder


def load(skill, **args):
    provider = ScriptedProvider([call("load_skill", **{"name": "refunds", **args}), "done"])
    return Agent(provider=provider, skills=[skill]).run("Refund me").calls[0]


def test_the_model_sees_the_body_only_once_it_asks(folder):
    provider = ScriptedProvider([call("load_skill", name="refunds"), "done"])
    Agent(provider=provider, skills=[folder]).run("Refund me")
    before, after = ["\n".join(m.text for m in request.messages) for request in provider.requests]
    assert "- refunds: Use for refunds." in before and "Ask first" not in before
    assert "Ask first." in after and after.endswith("`file`:\n- references/policy.md")


def test_the_catalog_has_one_line_a_skill_and_nothing_without_skills():
    skills = [Skill("a", "One\n## two", "Body"), Skill("b", "Three", "Body")]
    assert catalog(skills).endswith("\n\n- a: One ## two\n- b: Three")
    assert (catalog([]), skill_tools([])) == ("", [])
    assert [(tool.name, tool.idempotent) for tool in skill_tools(skills)] == [("load_skill", True)]


@pytest.mark.parametrize("file", ["references/policy.md", "./references/policy.md", "references\\policy.md"])
def test_a_bundled_file_is_read(folder, file):
    assert load(folder, file=file).output == "30 días"


@pytest.mark.parametrize("file", [None, "", "SKILL.md"])
@pytest.mark.parametrize("bundles", [True, False])
def test_a_needless_file_argument_gives_the_body(folder, file, bundles):
    skill = Skill("refunds", "d", "Ask first.", folder if bundles else None)
    assert load(skill, file=file).output.startswith("Ask first.")


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege")
@pytest.mark.parametrize(
    "file",
    [
        "../refunds-private/key",
        "references/../../refunds-private/key",
        "..\\refunds-private\\key",
        "{outside}/key",
        "link",
        "linked/key",
        "loop/../link",
        ".env",
        "to-env",
        "references",
        "nul\x00",
        "a/" * 5000,
    ],
    ids=lambda file: ascii(file[:30]),
)
def test_nothing_outside_the_folder_or_hidden_is_read_or_listed(folder, file):
    outside = folder.parent / "refunds-private"
    for name, target in {
        "link": outside / "key",
        "linked": outside,
        "loop": "loop",
        "to-env": ".env",
    }.items():
        (folder / name).symlink_to(target)
    error = load(folder, file=file.format(outside=outside)).error
    assert "has no file" in error and error.endswith("`file`:\n- references/policy.md")


def test_a_flat_skill_cannot_read_its_neighbours(folder):
    (folder / "refunds.md").write_text("---\ndescription: d\n---\nBody")
    assert "It has no files" in load(folder / "refunds.md", file="references/policy.md").error


def test_an_unknown_name_is_answered_with_the_real_ones(folder):
    assert "refunds" in load(folder, name="returns").error


def test_a_binary_file_is_refused_without_the_hosts_path(folder):
    (folder / "logo.png").write_bytes(b"\x89PNG")
    error = load(folder, file="logo.png").error
    assert "logo.png: not UTF-8" in error and str(folder) not in error


def test_a_long_body_is_whole_while_a_long_file_and_a_long_list_are_cut(folder):
    for number in range(250):
        (folder / f"{number:03}.txt").write_text("x" * (100_001 if number == 0 else 1))
    output = load(Skill("refunds", "d", "y" * 200_000, folder)).output
    assert output.startswith("y" * 200_000) and output.endswith("- 199.txt\n- (and more)")
    assert load(folder, file="000.txt").output == "x" * 100_000 + "\n[the rest is cut off]"
