"""`run`, `resume` and `runs`, away from a terminal."""

import json
import shlex

import pytest

from tests.loader.support import write
from tests.server import chat, error, sse

REFUND = chat(calls=[("refund", {"order_id": "A200"})])
ESCAPES = "\x1b]0;title\x07\x1b[2J\x9b1m\r\u202e"


def suggested(err):
    """The words of the command that a message offers."""
    return shlex.split(err[err.rindex("ezai resume") :].splitlines()[0])[1:]


def test_the_answer_is_on_stdout_and_activity_and_cost_on_stderr(ezai, shop, model):
    model.steps += [chat(calls=[("order_status", {"order_id": "A100"})]), chat("It comes on Friday.")]
    done = ezai("run", "shop", "Where", "is A100?")
    assert (done.code, done.out) == (0, "It comes on Friday.\n")
    assert done.err.splitlines() == [
        '  -> order_status {"order_id": "A100"}',
        "  <- order_status: Order A100: shipped, arriving on Friday.",
        "20 tokens in, 10 out, cost $0.000150",
    ]
    assert model.requests[0].json["messages"][-1]["content"] == "Where is A100?"


def test_a_hosted_search_is_activity_and_its_sources_follow_the_answer(ezai, shop, model):
    cited = {"type": "url_citation", "url": "https://example.com/a", "title": f"A\npage{ESCAPES}"}
    text = {"type": "output_text", "text": "Yes.", "annotations": [cited, cited]}
    search = {"type": "web_search_call", "id": "w", "status": "completed", "action": {"query": "it"}}
    reply = {"status": "completed", "output": [search, {"type": "message", "content": [text]}]}
    model.then = sse(
        {"type": "response.output_item.done", "item": search},
        {"type": "response.output_text.delta", "delta": "Yes."},
        {"type": "response.completed", "response": reply},
    )
    provider = "provider: {name: openai, api: responses}"
    write(shop, {"agent.yaml": f"model: gpt-4.1\n{provider}\ntools: [web_search]\nstore: agent.db"})
    done = ezai("run", "shop", "Is it?")
    assert done.out.startswith("Yes.\n\nSources:\n  https://example.com/a  A page")
    assert (done.out.count("\n"), "\x1b" in done.out) == (4, False)
    assert '-> web_search {"query": "it"} (at the vendor)' in done.err
    assert "Sources:\n  https://example.com/a" in ezai("runs", "shop", "last").out


def test_a_delegates_words_stay_out_of_the_answer(ezai, shop, model):
    model.steps += [chat(calls=[("handoff_writer", {"task": "Write"})]), chat("Dear Ada"), chat("Sent.")]
    assert ezai("run", "shop", "Write to Ada").out == "Sent.\n"


@pytest.mark.parametrize(
    ("words", "expected"), [([], "piped é"), (["-"], "piped é"), (["Sum up:"], "Sum up:\n\npiped é")]
)
def test_piped_input_is_the_prompt_or_follows_it(ezai, shop, model, words, expected):
    model.steps.append(chat("OK"))
    assert ezai("run", "shop", *words, stdin="piped é\n".encode("utf-8-sig")).code == 0
    assert model.requests[0].json["messages"][-1]["content"] == expected


def test_json_is_all_of_stdout_whatever_the_tools_print(ezai, shop, model):
    code = "from ezai_lite import tool\nprint('loading')\n@tool\ndef noisy(): print('running')"
    write(shop, {"agent.yaml": "output_type: {type: object}", "tools/orders.py": code})
    model.steps += [chat(calls=[("noisy", {})]), chat('{"n": "\\u202e"}')]
    done = ezai("run", "shop", "--json", "Count", "--model", "unpriced")
    result = json.loads(done.out)
    assert (result["status"], result["output"], result["cost"]) == ("done", {"n": "\u202e"}, None)
    assert (result["calls"][0]["name"], result["usage"]["total"]) == ("noisy", 30)
    assert model.requests[0].json["model"] == "unpriced"
    assert "cost unknown" in done.err


def test_a_session_goes_on_and_a_file_is_attached(ezai, shop, model, tmp_path):
    model.steps += [chat("Noted."), chat("Ada.")]
    write(tmp_path, {"card.txt": "Ada"})
    ezai("run", "shop", "My card:", "--file", "card.txt", "--session", "s")
    ezai("run", "shop", "Who am I?", "--session", "s")
    sent = [message["content"] for message in model.requests[1].json["messages"][1:]]
    assert sent == ["My card:\n\nFile card.txt:\n```\nAda\n```", "Noted.", "Who am I?"]


def test_a_pause_gives_the_command_that_resumes_it_once(ezai, shop, model):
    model.steps += [REFUND, chat("Refunded.")]
    paused = ezai("run", "shop", "Refund A200", "--store", "my runs.db", "--model", "gpt-4.1")
    assert (paused.code, paused.out) == (3, "")
    assert '"order_id": "A200"' in paused.err
    done, again = ezai(*suggested(paused.err)), ezai(*suggested(paused.err))
    assert (done.code, done.out, again.code, again.out) == (0, "Refunded.\n", 0, "Refunded.\n")
    assert ["is refunded" in each.err for each in (done, again)] == [True, False]
    assert ["was done already, so nothing ran" in each.err for each in (done, again)] == [False, True]
    assert [request.json["model"] for request in model.requests] == ["gpt-4.1"] * 2


def test_the_operator_sees_and_resumes_any_users_run(ezai, shop, model):
    model.steps += [REFUND, chat("Refunded.")]
    paused = json.loads(ezai("run", "shop", "Refund", "--store", "a.db", "--user", "ada", "--json").out)
    assert paused["run_id"] in ezai("runs", "shop", "--store", "a.db").out
    resume = ["resume", "shop", paused["run_id"], "--store", "a.db", "--approve", paused["pending"][0]["id"]]
    assert (ezai(*resume, "--user", "bob").code, ezai(*resume).out) == (1, "Refunded.\n")


@pytest.mark.parametrize(
    "words", [["runs", "shop"], ["runs", "shop", "abc"], ["resume", "shop", "abc"], ["recover", "shop"]]
)
def test_looking_in_a_mistyped_store_creates_nothing(ezai, shop, tmp_path, words):
    assert "no run" in ezai(*words, "--store", "typo/agent.db").err.lower()
    assert not (tmp_path / "typo").exists()


def test_a_denial_reaches_the_model_with_its_reason(ezai, shop, model):
    model.steps += [REFUND, chat("Sorry.")]
    paused = json.loads(ezai("run", "shop", "Refund A200", "--json").out)
    start, call = paused["run_id"][:6], paused["pending"][0]["id"]
    assert ezai("resume", "shop", start).code == 3
    assert ezai("resume", "shop", start, "--deny", call, "--user", "someone else").code == 1
    assert ezai("resume", "shop", start, "--deny", call, "--reason", "Too late").out == "Sorry.\n"
    assert "Too late" in model.requests[1].json["messages"][-1]["content"]


@pytest.mark.parametrize("store", ["", "store: ':memory:'"])
def test_a_pause_that_cannot_be_kept_says_so(ezai, shop, model, store):
    write(shop, {"agent.yaml": f"needs_approval: [refund]\n{store}"})
    model.steps.append(REFUND)
    paused = ezai("run", "shop", "Refund A200")
    assert paused.code == 3
    assert "without a store it cannot be resumed" in paused.err


def test_a_run_that_a_limit_stopped_goes_on_with_a_higher_one(ezai, shop, model):
    model.steps += [chat(calls=[("order_status", {"order_id": "A100"})]), chat("Friday.")]
    stopped = ezai("run", "shop", "Where?", "--max-turns", 1)
    *words, flag, _ = suggested(stopped.err)
    assert (stopped.code, flag) == (1, "--max-turns")
    assert ezai(*words, flag, 2).out == "Friday.\n"


def test_a_failed_run_is_one_error_line_and_still_json(ezai, shop, model):
    model.steps.append(error(401, "bad key"))
    failed = ezai("run", "shop", "Hi", "--json")
    assert (failed.code, json.loads(failed.out)["status"]) == (1, "failed")
    problem, advice = failed.err.splitlines()
    assert ("bad key" in problem, advice.startswith("To go on: ezai resume")) == (True, True)


def test_nothing_from_a_model_commands_the_terminal_or_hides_from_an_approver(ezai, shop, model):
    order = "A" * 3000 + ESCAPES + "\u200b"
    lookup = chat(ESCAPES, calls=[("order_status", {"order_id": ESCAPES}), (ESCAPES, {})])
    model.steps += [lookup, chat(calls=[("refund", {"order_id": order}, "id" + ESCAPES)])]
    paused = ezai("run", "shop", ESCAPES + "Go", "-v")
    run_id = ezai("runs", "shop").out.splitlines()[1].split()[0]
    for each in paused, ezai("runs", "shop"), ezai("runs", "shop", run_id):
        assert (each.out + each.err).replace("\n", "").isprintable()
    shown = paused.err.split("needs approval:")[1]
    assert json.JSONDecoder().raw_decode(shown.strip())[0] == {"order_id": order}


@pytest.mark.parametrize(
    ("flags", "variable", "logs", "spans"),
    [
        ([], "", False, False),
        (["-v"], "", True, True),
        ([], "EZAI_LOG=debug", True, False),
        ([], "EVE_LOG=DEBUG", True, False),
        ([], "EZAI_TRACE=1", False, True),
        ([], "EVE_TRACE=1", False, True),
        ([], "EZAI_TRACE=0", False, False),
    ],
)
def test_logs_tracebacks_and_spans_show_only_when_asked_for(
    ezai, shop, model, monkeypatch, flags, variable, logs, spans
):
    write(shop, {"agent.yaml": "", "tools/orders.py": "from ezai_lite import tool\n@tool\ndef f(): 1 / 0"})
    if variable:
        monkeypatch.setenv(*variable.split("="))
    model.steps += [chat(calls=[("f", {})]), chat("Sorry.")]
    err = ezai(*flags, "run", "shop", "Hi").err
    assert "<- f failed: " in err
    assert ["Traceback" in err, "warning: " in err, "info: " in err] == [logs] * 3
    assert ("agent.run shop" in err) == spans


def test_runs_lists_what_is_stored_and_shows_a_trace(ezai, shop, model):
    assert (ezai("runs", "shop").code, (shop / ".ezai/agent.db").exists()) == (0, False)
    model.steps += [chat(calls=[("order_status", {"order_id": "A100"})]), chat("Friday."), REFUND]
    ezai("run", "shop", "Where?")
    ezai("run", "shop", "Refund")
    _, paused, done = [line.split() for line in ezai("runs", "shop").out.splitlines()]
    assert (paused[3:], done[3:]) == (
        ["paused", "15", "$0.000075", "Refund"],
        ["done", "30", "$0.000150", "Where?"],
    )
    assert [r["input"] for r in json.loads(ezai("runs", "shop", "--status", "done", "--json").out)] == [
        "Where?"
    ]
    story = ezai("runs", "shop", done[0]).out
    for words in 'order_status {"order_id": "A100"} -> Order A100', "\nFriday.\n", "agent.run shop":
        assert words in story
    assert suggested(ezai("runs", "shop", paused[0]).err)[:4] == ["resume", "shop", paused[0], "--approve"]


@pytest.mark.parametrize(
    ("argv", "stdin", "code", "expected"),
    [
        ("rnu shop", b"", 2, "did you mean 'run'?"),
        ("run", b"", 2, "required: DIR"),
        ("run shop", b" \n", 2, "there is no prompt"),
        ("run shop", b"\xff\xfeh\0", 2, "not UTF-8"),
        ("run shop", b"x" * 10_000_001, 2, "over the limit of 10,000,000 bytes"),
        ("run shop Hi --max-usd -1", b"", 2, "--max-usd must be"),
        ("run shop Hi --jason", b"", 2, "--jason"),
        ("run bare Hi --session s", b"", 2, "--session needs a store"),
        ("run shop Hi --file nowhere.png", b"", 1, "nowhere.png"),
        ("run nowhere Hi", b"", 1, "no such directory"),
        ("run shop Hi --model anthropic:claude-haiku-4-5", b"", 1, "ANTHROPIC_API_KEY"),
        ("resume shop abc", b"", 1, "`ezai runs shop` lists them"),
        ("runs bare", b"", 1, "has no store"),
        ("runs shop --limit x", b"", 2, "a whole number"),
        ("schedules shop --run mornin", b"", 2, "did you mean 'morning'?"),
        ("schedules bare", b"", 1, "there are no schedules"),
        ("serve shop --host 192.0.2.1", b"", 1, "set EZAI_TOKEN"),
        ("models nothing-like-it", b"", 1, "no such model"),
        ("init bare/agent.yaml", b"", 1, "agent.yaml"),
        ("vendor lib --name my-copy", b"", 2, "a name that Python can import"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_mistake_is_one_line(ezai, shop, tmp_path, argv, stdin, code, expected):
    write(tmp_path, {"bare/agent.yaml": ""})
    failed = ezai(*argv.split(), stdin=stdin)
    [line] = failed.err.splitlines()
    assert (failed.code, failed.out) == (code, "")
    assert line.startswith("error: ")
    assert expected in line


def test_a_store_that_cannot_be_created_names_the_remedy_and_another_can_be_given(ezai, shop, model):
    (shop / ".ezai/.gitignore").unlink()
    (shop / ".ezai").rmdir()
    (shop / ".ezai").touch()  # unlike a folder's mode, this stops root too
    refused = ezai("run", "shop", "Hi")
    assert refused.code == 1
    assert "give the store a path that can be written" in refused.err
    model.steps.append(chat("Hello."))
    assert ezai("run", "shop", "Hi", "--store", "elsewhere.db").out == "Hello.\n"
