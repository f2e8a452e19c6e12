import os
import subprocess
import sys

import pytest
import yaml

from ezai_lite import ConfigError
from ezai_lite.skills import Skill, load_skills


def write(path, name, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"---\nname: {name}\ndescription: Für {name}\n---\nBody", encoding=encoding)
    return path


def test_a_folder_holds_flat_and_folder_form_skills(tmp_path):
    write(tmp_path / "b.MD", "b")
    write(tmp_path / "a" / "Skill.md", "a")
    for other in "README.md", "._b.md", "~$b.md", "notes.txt", "assets/logo.png", "a/reference.md":
        (tmp_path / other).parent.mkdir(exist_ok=True)
        (tmp_path / other).write_text("no skill")
    assert load_skills([tmp_path], pytest.fail) == [
        Skill("a", "Für a", "Body", tmp_path / "a"),
        Skill("b", "Für b", "Body"),
    ]


@pytest.mark.parametrize("spelling", [".", "SKILL.md", "./SKILL.md", "../a/", "../a/SKILL.md"])
def test_a_skills_own_folder_or_file_can_be_named(tmp_path, monkeypatch, spelling):
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "SKILL.md").write_text("---\ndescription: d\n---\nBody")
    monkeypatch.chdir(tmp_path / "a")
    assert load_skills(spelling) == [Skill("a", "d", "Body", tmp_path / "a")]


def test_a_byte_order_mark_changes_nothing(tmp_path):
    clean = load_skills([write(tmp_path / "a" / "SKILL.md", "a")])
    marked = write(tmp_path / "a" / "SKILL.md", "a", "utf-8-sig")
    assert marked.read_bytes().startswith(b"\xef\xbb\xbf")
    assert load_skills([marked]) == clean


def test_a_broken_file_is_reported_by_path_and_the_others_load(tmp_path, caplog):
    write(tmp_path / "good.md", "good")
    write(tmp_path / "wide.md", "wide", "utf-16")
    write(tmp_path / "notepad.md.txt", "notepad")
    write(tmp_path / "group" / "deep" / "SKILL.md", "deep")
    (tmp_path / "bad.md").write_text("no front matter")
    (tmp_path / "huge.md").write_bytes(b"x" * 1_000_001)
    errors = []
    assert [skill.name for skill in load_skills([tmp_path], errors.append)] == ["good"]
    causes = {
        "bad.md": "no front matter",
        "group": "no SKILL.md",
        "huge.md": "over the limit",
        "notepad.md.txt": "a skill's file name ends in .md",
        "wide.md": "not UTF-8",
    }
    assert len(errors) == len(causes) and not caplog.records
    for error, (name, cause) in zip(errors, causes.items()):
        assert str(error).startswith(f"{tmp_path / name}: {cause}")
    load_skills([tmp_path])
    assert caplog.messages == [f"skipped a skill: {error}" for error in errors]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_or_a_dangling_link_is_reported_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe.md")
    (tmp_path / "link.md").symlink_to(tmp_path / "gone")
    errors = []
    assert load_skills(tmp_path, errors.append) == []
    assert len(errors) == 2


@pytest.mark.parametrize("name", ["missing", "bad", "bad/SKILL.md"])
def test_a_path_named_outright_must_load(tmp_path, name):
    (tmp_path / "bad").mkdir()
    (tmp_path / "bad" / "SKILL.md").write_text("no front matter")
    with pytest.raises(ConfigError) as caught:
        load_skills([tmp_path / name], pytest.fail)
    assert str(tmp_path / name) in str(caught.value)


def test_two_skills_of_one_name_are_refused_with_both_paths(tmp_path):
    write(tmp_path / "one.md", "a")
    write(tmp_path / "two.md", "a")
    with pytest.raises(ConfigError, match=r"named 'a' .*one\.md and .*two\.md"):
        load_skills([tmp_path], pytest.fail)


@pytest.mark.parametrize(
    "make",
    [
        lambda: load_skills([3]),
        lambda: Skill("", "d", "b"),
        lambda: Skill("a", " ", "b"),
        lambda: Skill("a", "d", None),
        lambda: Skill("a", "d", "b", "no/such/folder"),
    ],
)
def test_wrong_arguments_are_config_errors(make):
    with pytest.raises(ConfigError):
        make()


def test_a_skill_made_in_code_needs_no_pyyaml():
    code = (
        "import sys; sys.modules['yaml'] = None; from ezai_lite import Agent, Skill;"
        "print(Agent(skills=[Skill('a', 'd', 'Body')]).toolbox['load_skill'].function('a'))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "Body\n"


def test_every_real_skill_loads_as_pyyaml_reads_it_or_is_reported(test_data, caplog):
    errors = []
    skills = load_skills([test_data / "skills"], errors.append)
    assert len(skills) == 15
    assert [str(error).split(": ")[0] for error in errors] == [
        str(test_data / "skills/sample-skill/SKILL.md")
    ]
    assert "scaling-query-volume" in caplog.text
    for skill in skills:
        with open(os.path.join(skill.folder, "SKILL.md"), encoding="utf-8") as file:
            front, body = file.read().split("\n---\n", 1)
        fields = yaml.safe_load(front)
        assert (skill.name, skill.description) == (fields["name"], fields["description"].strip())
        assert skill.body == body.strip()
