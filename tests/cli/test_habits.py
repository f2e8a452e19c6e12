"""The command line as people type it: keys in `.env`, no DIR, unquoted prompts, and a shared store."""

import json
import os

import pytest

from tests.cli.test_run import REFUND, suggested
from tests.loader.support import write
from tests.server import Reply, Server, chat


def sent(model):
    return [message["content"] for message in model.requests[-1].json["messages"][1:]]


def test_variables_come_from_the_environment_then_a_named_file_or_the_directorys(
    ezai, shop, model, monkeypatch
):
    write(shop, {".env": "OPENAI_API_KEY=sk-own", "b.env": "OPENAI_API_KEY=sk-named"})
    model.then = chat("Hi.")
    ezai("run", "shop", "Hi")
    assert "OPENAI_API_KEY" not in os.environ
    ezai("run", "shop", "Hi", "--env-file", "shop/b.env")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-real")
    ezai("run", "shop", "Hi")
    assert [each.headers["Authorization"][7:] for each in model.requests] == ["sk-own", "sk-named", "sk-real"]
    assert "typo.env: cannot be read" in ezai("run", "shop", "Hi", "--env-file", "typo.env").err


@pytest.mark.parametrize(
    ("before", "after"), [(None, ".env\n"), ("dist", "dist\n.env\n"), (".env\n", ".env\n")]
)
def test_init_keeps_the_keys_out_of_git(ezai, tmp_path, before, after):
    write(tmp_path, {".gitignore": before} if before else {})
    assert (ezai("init").code, (tmp_path / ".gitignore").read_text()) == (0, after)


def test_the_directory_is_the_current_one_unless_a_word_may_be_one(ezai, shop, model, monkeypatch):
    monkeypatch.chdir(shop)
    model.steps += [REFUND, chat("Paid."), chat("Read.")]
    assert ezai("validate").code == 0
    paused = json.loads(ezai("run", "Refund A200", "--json").out)
    assert paused["run_id"] in ezai("runs").out
    assert "paused" in ezai("runs", paused["run_id"]).out
    assert ezai("resume", paused["run_id"], "--approve", paused["pending"][0]["id"]).out == "Paid.\n"
    assert ezai("run", stdin=b"Piped").out == "Read.\n"
    for words in ["shpo", "Refund A200"], ["../shpo"]:
        assert "no such directory" in ezai("run", *words).err
    assert len(model.requests) == 3


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("what is 5 - 3", "what is 5 - 3"),
        ("what is 5 -3 -", "what is 5 -3"),
        ("wait -- why", "wait -- why"),
        ("-- what is grep -v", "what is grep -v"),
    ],
)
def test_an_unquoted_prompt_is_sent_as_typed(ezai, shop, model, typed, expected):
    model.steps.append(chat("OK"))
    assert (ezai("run", "shop", *typed.split()).code, sent(model)) == (0, [expected])


def test_a_flag_in_the_midst_of_a_prompt_is_pointed_out(ezai, shop, model):
    model.steps.append(chat("OK"))
    assert "put the prompt in quotes" in ezai("run", "shop", "is", "grep", "-v", "slow").err
    assert "put the prompt in quotes" in ezai("run", "shop", "explain", "ls", "-la").err


def test_each_file_is_named_and_cannot_end_early(ezai, shop, model, tmp_path):
    write(tmp_path, {"old/a.md": "```\nx\n```\n", "new/a.md": ""})
    model.steps.append(chat("OK"))
    ezai("run", "shop", "Compare", "--file", "old/a.md", "--file", "new/a.md")
    assert sent(model) == ["Compare\n\nFile old/a.md:\n````\n```\nx\n```\n````\n\nFile new/a.md:\n```\n\n```"]


def test_continue_follows_this_users_last_conversation_at_the_terminal(ezai, shop, model):
    from ezai_lite import load

    model.then = chat("OK")
    assert "no conversation to continue" in ezai("run", "shop", "Zero", "--continue").err
    ezai("run", "shop", "One")
    ezai("run", "shop", "Bob's", "--user", "bob")
    with load(shop) as agent:
        agent.run("A customer's", session_id="web")
    ezai("run", "shop", "--continue", "Two")
    assert sent(model) == ["One", "OK", "Two"]


def test_a_message_to_a_paused_conversation_says_what_it_drops(ezai, shop, model):
    model.steps += [REFUND, chat("OK")]
    ezai("run", "shop", "Refund")
    assert "was paused for refund" in ezai("run", "shop", "--continue", "Never mind").err


def test_runs_needs_only_the_store_and_lists_the_agents_own(ezai, shop, model, tmp_path):
    model.then = chat("OK")
    write(tmp_path, {"other/agent.yaml": "store: ../shop/.ezai/agent.db"})
    ezai("run", "shop", "Ours")
    ezai("run", "other", "Theirs")
    broken = "store: .ezai/agent.db\nmodle: x\nskills: ['https://127.0.0.1:1/a.md']\nmodel: $NOT_SET"
    write(shop, {"agent.yaml": broken, "tools/orders.py": f"open({str(tmp_path / 'ran')!r}, 'w')"})
    own, every = ezai("runs", "shop"), ezai("runs", "shop", "--all")
    assert (own.code, own.err, (tmp_path / "ran").exists()) == (0, "", False)
    assert [line.split()[-1] for line in own.out.splitlines()] == ["INPUT", "Ours"]
    assert [line.split()[-2:] for line in every.out.splitlines()[1:]] == [
        ["other", "Theirs"],
        ["shop", "Ours"],
    ]
    assert "--all lists them" in ezai("runs", shop.rename(tmp_path / "renamed")).err


@pytest.mark.parametrize(
    ("argv", "code", "expected"),
    [
        ("run broken Hi", 1, "unknown key 'modle'"),
        ("run shop Hi --jason", 2, "--jason"),
        ("run shop Hi --file a.bin", 1, "a.bin is not an image"),
        ("run shop Hi --file nowhere", 1, "cannot read 'nowhere'"),
        (
            "run shop Hi --model anthropic:claude-haiku-4-5",
            1,
            "ANTHROPIC_API_KEY in the environment or in .env",
        ),
        ("run shop Hi --model mine --max-usd 1", 1, "write model in agent.yaml as a map"),
        ("run summarising Hi", 1, "at_tokens under 'compaction'"),
        ("run remote Hi", 1, "name it in --allow-host"),
        ("resume shop abc", 1, "there is no run"),
        ("runs nowhere", 1, "no such directory"),
    ],
)
def test_json_gets_one_error_object_that_names_no_python(ezai, shop, tmp_path, argv, code, expected):
    files = {
        "broken/agent.yaml": "modle: x",
        "summarising/agent.yaml": "model: mine\ncompaction: {at_share: 0.5}",
        "remote/agent.yaml": "skills: ['https://127.0.0.1:1/a.md']",
        "a.bin": b"\xff\xfe",
    }
    write(tmp_path, files)
    failed = ezai(*argv.split(), "--json")
    answer = json.loads(failed.out)
    assert (failed.code, answer["status"]) == (code, "failed")
    assert expected in answer["error"] and expected in failed.err
    assert "=" not in answer["error"]


def test_validate_fails_for_a_setting_that_a_run_only_warns_of(ezai, shop, model):
    write(shop, {"agent.yaml": "top_p: 90"})
    model.steps.append(chat("Hi."))
    checked, ran = ezai("validate", "shop"), ezai("run", "shop", "Hi")
    assert (checked.code, checked.out, ran.code) == (1, "", 0)
    assert "warning: agent.yaml:1: top_p" in ran.err


def test_text_of_several_lines_is_shown_as_lines_and_an_edit_as_a_diff(ezai, shop, model):
    code = """
        from ezai_lite import tool
        @tool(needs_approval=True)
        def edit_file(path: str, old: str, new: str): ...
        @tool(needs_approval=True)
        def send(mails: list): ...
    """
    write(shop, {"agent.yaml": "", "tools/orders.py": code})
    edit = {"path": "a.py", "old": "a\nb\nc", "new": "a\nb\u200b\r\nc"}
    model.steps.append(
        chat(calls=[("edit_file", edit), ("send", {"mails": [{"body": "Hi,\nApprove? \x1b[2J"}]})])
    )
    shown = ezai("run", "shop", "Go").err
    assert '"path": "a.py"\n}\nold (-) and new (+):\n  | a\n  - b\n  + b<U+200B><U+000D>\n  | c\n' in shown
    assert "mails[0].body:\n  | Hi,\n  | Approve? <U+001B>[2J\n" in shown


def test_a_schedule_delivers_to_a_url_from_a_variable_that_only_it_needs(ezai, shop, model):
    write(shop, {"schedules/morning.yaml": "cron: '@daily'\ninput: Use ${HOOK}\ndeliver: ${HOOK}"})
    model.steps += [chat("Hi."), REFUND, chat("Paid."), chat("Lost.")]
    assert ezai("run", "shop", "Hi").code == 0
    assert "morning.yaml:3: the variable HOOK is not set" in ezai("schedules", "shop", "--run", "morning").err
    with Server(Reply("ok"), Reply("ok"), Reply("no_service", 404)) as hook:
        write(shop, {".env": f"HOOK={hook.url}/hunter2"})
        paused = ezai("schedules", "shop", "--run", "morning")
        assert (paused.code, sent(model)) == (3, ["Use ${HOOK}"])
        assert [ezai(*suggested(paused.err)).code for _ in range(2)] == [0, 0]
        lost = ezai("schedules", "shop", "--run", "morning", "-v")
    assert [each.json["status"] for each in hook.requests] == ["paused", "done", "done"]
    assert (lost.code, lost.out) == (1, "Lost.\n")
    assert "was not delivered" in lost.err and "hunter2" not in lost.err


def test_a_schedule_delivers_to_a_function_in_tools(ezai, model, tmp_path):
    files = {
        "agent.yaml": "",
        "tools/notify.py": "def send(report): print('got', report['text'])",
        "schedules/a.yaml": "cron: '@daily'\ninput: Go\ndeliver: notify.send",
    }
    model.steps.append(chat("Done."))
    fired = ezai("schedules", write(tmp_path, files), "--run", "a")
    assert (fired.code, "got Done." in fired.err, "warning" in fired.err) == (0, True, False)
