"""`ezai batch`."""

import json

import pytest

from tests.server import chat, error


def shout(request):
    text = request.json["messages"][-1]["content"]
    return error(400, "no such order") if text == "bad" else chat(text.upper())


@pytest.fixture
def batch(ezai, model, tmp_path):
    model.then = shout
    (tmp_path / "desk" / "tools").mkdir(parents=True)
    (tmp_path / "desk" / "agent.yaml").write_text("model: openai:gpt-4o\nstore: agent.db\n")
    (tmp_path / "desk" / "instructions.md").write_text("Shout.")

    def run(content, *flags, name="in.txt"):
        data = content if isinstance(content, bytes) else content.encode()
        if name != "-":
            (tmp_path / name).write_bytes(data)
        ended = ezai("batch", "desk", name, *flags, stdin=data)
        ended.rows = [json.loads(line) for line in ended.out.splitlines()]
        ended.outputs = [row["output"] for row in ended.rows]
        return ended

    return run


def test_each_line_gets_a_line_of_json_and_the_totals_come_last(batch):
    ended = batch("one\n\nbad\ntwo\x1b[2J\n")
    assert [(row["line"], row["input"], row["status"], row["output"]) for row in ended.rows] == [
        (1, "one", "done", "ONE"),
        (3, "bad", "failed", None),
        (4, "two\x1b[2J", "done", "TWO\x1b[2J"),
    ]
    assert "no such order" in ended.rows[1]["error"] and "\x1b" not in ended.out
    assert ended.code == 1 and "2 done, 1 failed, $0.000" in ended.err


def test_running_it_again_pays_only_for_what_is_new_or_failed(batch, model):
    batch("one\nbad\ntwo")
    model.then = chat("new")
    ended = batch("three\ntwo\nbad\none")
    assert (ended.code, ended.outputs, len(model.requests)) == (0, ["new", "TWO", "new", "ONE"], 5)
    assert [row["earlier"] for row in ended.rows] == [False, True, True, True]
    assert batch("one", "--batch-id", "second").outputs == ["new"]
    assert batch("one", name="desk/in.txt").outputs == ["new"]
    assert batch("one", name="desk/../in.txt").outputs == ["ONE"]


@pytest.mark.parametrize("name", ["in.jsonl", "in.txt", "-"])
def test_json_lines_hold_strings_inputs_or_whole_records(batch, name):
    ended = batch('{"id": 7, "input": "a\\nb", "x": 1}\n"c"\n{"id": "é", "body": "d"}\n', name=name)
    assert [(row.get("id"), row["input"]) for row in ended.rows] == [
        (7, "a\nb"),
        (None, "c"),
        ("é", '{"id": "é", "body": "d"}'),
    ]


@pytest.mark.parametrize("text", ["\ufeffé\r\nb\r\n\r\n", " é \rb", "é\n\ufeffb\n \n"])
def test_a_file_as_people_save_it_gives_the_same_inputs(batch, text):
    assert batch(text).outputs == ["É", "B"]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("in.jsonl", '"a"\n{"input": "b",}', "in.jsonl:2: not JSON"),
        ("in.json", '["a", "b"]', "in.json:1: neither a string nor an object"),
        ("in.jsonl", '"a"\n{"input": NaN}', "in.jsonl:2: the input is empty"),
        ("in.jsonl", '"a"\n{"id": 2}', "in.jsonl:2: the input is empty"),
        ("in.json", '[\n  "a"\n]', "in.json:1: a JSON list, or an object over several lines"),
        ("in.json", '{\n  "input": "a"\n}', "in.json:1: a JSON list, or an object over several lines"),
        ("in.jsonl", "[" * 200 + "]" * 200, "nested deeper than the limit of 100"),
        ("in.txt", "a\né".encode("cp1252"), "save it as UTF-8"),
        ("in.txt", "a".encode("utf-16-le"), "save it as UTF-8"),
        ("in.txt", "a\n" + "b" * 1_000_001, "in.txt:2: over the limit"),
        ("in.csv", "id,input\n1,a", "a table is not read"),
        ("-", "\n", "stdin: there is no input"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_fault_anywhere_in_the_file_is_named_before_anything_is_spent(batch, model, name, content, words):
    ended = batch(content, name=name)
    assert (ended.code, ended.out, model.requests) == (1, "", []) and words in ended.err


def test_max_usd_caps_the_whole_batch_over_all_its_passes(batch, model):
    model.then = lambda request: chat("ok", usage=(10, min(400, request.json["max_completion_tokens"])))
    lines = "\n".join("abcdefgh")
    for _ in range(2):
        ended = batch(lines, "--max-usd", "0.01", "--concurrency", "1")
        assert ended.code == 1 and "budget 'desk/in.txt-" in ended.err and "Run this again" in ended.err
        assert 0.009 < sum(row["cost"] for row in ended.rows) <= 0.01
    assert "count against the cap" in ended.err
    assert batch(lines, "--max-usd", "1").outputs == ["ok"] * 8
    assert [request.path for request in model.requests].count("/chat/completions") == 8


def test_a_paused_line_is_decided_by_resume_and_then_counts_as_done(batch, ezai, model, tmp_path):
    source = "from ezai_lite import tool\n@tool(needs_approval=True)\ndef refund():\n    return 'paid'\n"
    (tmp_path / "desk" / "tools" / "refund.py").write_text(source)
    model.steps.append(chat(calls=[("refund", {})]))
    ended = batch("one")
    [row] = ended.rows
    assert ended.code == 3 and "1 paused" in ended.err
    assert ezai("resume", "desk", row["run_id"], "--approve", row["pending"][0]["id"]).code == 0
    assert batch("one").outputs == ["PAID"]


def test_without_a_store_it_runs_and_says_that_nothing_is_kept(batch):
    ended = batch("one", "--store", "none")
    assert ended.outputs == ["ONE"] and "nothing is kept" in ended.err
    assert batch("one", "--store", "none", "--batch-id", "march").code == 2
