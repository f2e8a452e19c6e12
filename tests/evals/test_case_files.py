"""A case file means what its writer meant, or is refused with its line. A run can be saved as one."""

import os

import pytest

from ezai_lite import ConfigError, SQLiteStore, load
from ezai_lite.evals import draft_case, evaluate, save_case
from ezai_lite.loader.evals import read_evals
from ezai_lite.testing import ScriptedProvider, call
from tests.agents import scripted
from tests.loader.support import REFUND, write

CASE = "input: Où est A7?\ncontains: [007, 1.10, no, 12:30]\ncalls:\n  refund: {order: 007}\n"


@pytest.fixture
def read(tmp_path):
    def cases(files):
        with load(write(tmp_path, {"instructions.md": "Help.", **files})) as agent:
            return read_evals(agent)

    return cases


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("evals/a.yaml", CASE),
        ("Evals/a.YML", f"---\n{CASE}...\n"),
        ("evals/a.yaml", CASE.replace("\n", " \r\n").encode("utf-8-sig")),
        ("evals/a.yaml", CASE.replace(" ", "\xa0")),
        ("evals/a.yaml", "- " + CASE.replace("\n", "\n  ")),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved_and_numbers_keep_their_spelling(read, path, content):
    [case] = read({path: content, "evals/_draft.yaml": "x", "evals/.#a.yaml": "x"})
    assert (case.name, case.turns) == ("a: Où est A7?", ["Où est A7?"])
    assert (case.contains, case.calls) == (["007", "1.10", "no", "12:30"], [("refund", {"order": "007"})])


@pytest.mark.parametrize(
    ("lines", "fault"),
    [
        ("", "1: the case 'a: hi' has no expectation"),
        ("contain: x", "2: unknown key 'contain'; did you mean 'contains'?"),
        ("contains: x\ncontains: y", "3: 'contains' is repeated"),
        ("never_contains: order #12", "2: ' #' starts a comment"),
        ("contains: #12\nmax_usd: 1", "2: contains is empty"),
        ("never_contains: \u201csorry\u201d", "2: an entry of never_contains is in curly quotes"),
        ('matches: "\\bfive"', "2: in double quotes, \\b is a backspace"),
        ("calls: []\ncontains: x", "2: calls is empty; for no call at all"),
        ("never_calls:\n- refund:\n  order: A7", "1: in never_calls, 'order' is taken for a tool"),
        ("max_usd: 0,05", "2: max_usd takes a number"),
        ("check: checks.short", "2: there is no 'checks.short'"),
    ],
)
def test_a_slip_is_refused_with_its_line(read, lines, fault):
    with pytest.raises(ConfigError) as caught:
        read({"evals/a.yaml": f"input: hi\n{lines}\n"})
    assert str(caught.value).startswith(f"evals{os.sep}a.yaml:{fault}")


def test_cases_where_they_are_not_read_get_a_warning(read, caplog):
    assert read({"evals/more/a.yaml": CASE, "evals/b.yamll": CASE, "evals/last.json": "{}"}) == []
    assert [message.split()[0] for message in caplog.messages] == ["evals/b.yamll", "evals/more"]


def test_a_check_sees_the_modules_of_the_tools_and_no_other_script_runs(tmp_path):
    files = {
        "instructions.md": "Help.",
        "tools/shop.py": "from ezai_lite import tool\nSOLD = []\n@tool\ndef sell(): SOLD.append(1)",
        "evals/checks.py": "from tools.shop import SOLD\ndef sold(result): return SOLD == [1]",
        "evals/script.py": "raise SystemExit",
        "evals/a.yaml": "input: Sell.\ncheck: checks.sold",
    }
    with load(write(tmp_path, files), provider=ScriptedProvider([call("sell"), "Sold."])) as agent:
        assert evaluate(agent, read_evals(agent)).passed == 1
        write(tmp_path, {"evals/a.yaml": "input: Sell.\ncheck: [checks.sould, script.main]"})
        with pytest.raises(ConfigError, match=r"did you mean 'sold'\?\n.*script.py:1: SystemExit"):
            read_evals(agent)


def test_a_session_saved_as_a_case_passes_on_the_same_conversation(tmp_path):
    write(tmp_path, {"instructions.md": "Help.", "tools/refunds.py": REFUND})
    steps = ["Hello.", call("refund", order="007"), "Refunded."]
    model, store = ScriptedProvider([*steps, "Bye.", *steps, {"reason": "", "passed": True}]), ":memory:"
    with load(tmp_path, provider=model, store=SQLiteStore(store)) as agent:
        runs = [agent.run(text, session_id="s", user_id="ada") for text in ("Hi.", "Refund 007.", "Thanks.")]
        save_case(tmp_path, draft_case(runs[1], agent.store))
        [case] = read_evals(agent)
        assert evaluate(agent, [case]).passed == 1
    assert (case.turns, case.user_id) == (["Hi.", "Refund 007."], "ada")
    assert (case.calls, case.approve) == ([("refund", {"order": "007"})], [])
    assert case.judge[0].endswith("\nRefunded.")


@pytest.mark.parametrize(
    "text", ["null", "no", "1.10", "a: b #c", "\u201cso\u201d", " a\n\tb \n", "C:\\new\\b\t'\"", "- 😀\n---"]
)
def test_any_text_survives_a_draft(read, tmp_path, text):
    save_case(tmp_path, draft_case(scripted({"a": text}, output_type=dict[str, str]).run(text)))
    [case] = read({})
    assert (case.turns, case.output) == ([text], {"a": text})


def test_saving_stays_in_the_folder_and_overwrites_nothing(tmp_path):
    paths = [save_case(tmp_path, CASE, name) for name in ("../Why?", "why", "\u4f55")]
    assert paths == [str(tmp_path / "evals" / name) for name in ("why.yaml", "why-2.yaml", "case.yaml")]
    with pytest.raises(ConfigError, match="not valid YAML"):
        save_case(tmp_path, "input: a: b")
