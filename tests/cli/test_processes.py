"""The command as a process: on a terminal, under signals, and as a server."""

import hmac
import json
import os
import re
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import requests

from ezai_lite import load
from tests.cli.test_waiting import ASK, CHARGE, DESK, PAY, export, last
from tests.examples.programs import results
from tests.loader.support import write
from tests.server import HANG, Reply, Server, chat, chunk, error, sse

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name != "posix", reason="needs terminals and signals")]

ROOT = Path(__file__).parents[2]
REFUND = chat(calls=[("refund", {"order_id": "A200"})])


class Screen:
    """A process whose stderr, and unless told otherwise stdin and stdout, are a terminal."""

    def __init__(self, argv, **streams):
        self.master, slave = os.openpty()
        env = {**os.environ, "PYTHONPATH": str(ROOT), "TERM": "xterm"}
        streams = {"stdin": slave, "stdout": slave, "stderr": slave, **streams}
        # A shell's background job ignores Ctrl-C, and its children would inherit that.
        before = signal.signal(signal.SIGINT, signal.default_int_handler)
        self.process = subprocess.Popen([sys.executable, "-m", "ezai_lite", *argv], env=env, **streams)
        signal.signal(signal.SIGINT, before)
        os.close(slave)
        self.seen, self.position = b"", 0

    def expect(self, pattern):
        while not (match := re.compile(pattern.encode()).search(self.seen, self.position)):
            assert select.select([self.master], [], [], 60)[0], self.seen.decode()
            try:
                self.seen += os.read(self.master, 65536)
            except OSError:
                pytest.fail(f"it ended before {pattern!r}:\n{self.seen.decode()}")
        self.position = match.end()
        return match[0].decode()

    def answer(self, pattern, line):
        self.expect(pattern)
        os.write(self.master, f"{line}\n".encode())

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(60)


@pytest.fixture
def start(shop):
    screens = []
    yield lambda *argv, **streams: screens.append(Screen(argv, **streams)) or screens[-1]
    for screen in screens:
        with screen.process:
            screen.process.kill()
        os.close(screen.master)


@pytest.mark.parametrize("store", ["", "store: agent.db"])
def test_the_chat_remembers_asks_for_approval_and_outlives_errors(start, shop, model, store):
    write(shop, {"agent.yaml": f"needs_approval: [refund]\n{store}"})
    hanging = sse(chunk("Thinking"), HANG)
    model.steps += [REFUND, chat("Denied."), REFUND, chat("Paid."), error(400, "oops"), hanging, chat("Bye.")]
    screen = start("run", "shop")
    screen.answer("\n.*> ", "Refund A200")
    screen.expect('"order_id": "A200"')
    screen.answer(r"Approve\?", "yes but only half")
    screen.answer(r"Approve\?", "no, Too soon")
    screen.answer("(?s)Denied.*> ", "Now please")
    screen.answer(r"Approve\?", "y")
    screen.answer("(?s)is refunded.*Paid.*> ", "Fail")
    screen.answer("(?s)oops.*> ", "Hang")
    screen.expect("Thinking")
    screen.process.send_signal(signal.SIGINT)
    screen.answer("(?s)Stopped.*> ", "Thanks")
    screen.answer("(?s)Bye.*> ", "/exit")
    assert screen.process.wait(60) == 0
    last = json.dumps(model.requests[-1].json["messages"])
    assert ("Too soon" in last, last.count("is refunded")) == (True, 1)
    assert b"\x1b[2m" in screen.seen, "activity is dimmed on a terminal"


def test_a_decision_can_be_put_off_and_a_key_typed_early_is_not_one(start, ezai, model):
    model.steps += [REFUND, chat("Paid.")]
    screen = start("run", "shop", "Refund A200", stdout=subprocess.PIPE)
    os.write(screen.master, b"y\n")
    screen.answer(r"Approve\?", "later")
    run_id = screen.expect(r"python -m ezai_lite resume shop \w+").split()[-1]
    assert (screen.process.wait(60), screen.process.stdout.read()) == (3, b"")
    screen = start("resume", "shop", run_id)
    screen.answer(r"Approve\?", "y")
    screen.expect("Paid.")
    assert screen.process.wait(60) == 0


def test_an_approval_is_asked_on_the_terminal_and_never_answered_by_piped_input(start, model):
    model.steps += [REFUND, chat("Left alone.")]
    screen = start("run", "shop", "Refund:", stdin=subprocess.PIPE)
    screen.process.stdin.write(b"y\ny\n")
    screen.process.stdin.close()
    screen.answer(r"Approve\? .*\[l\]ater: ", "no not that one")
    screen.expect("Left alone.")
    assert "not that one" in model.requests[1].json["messages"][-1]["content"]


def test_the_chats_commands_and_an_approval_that_lasts_one_conversation(start, shop, model, tmp_path):
    write(tmp_path, {"my notes.txt": "Ada"})
    model.steps += [REFUND, REFUND, chat("Both paid."), REFUND]
    screen = start("run", "shop")
    screen.answer("\n.*> ", "/help")
    screen.answer("(?s)/file PATH.*> ", "/cots")
    screen.answer("(?s)did you mean '/cost'.*> ", "/file nowhere.txt")
    screen.answer("(?s)cannot read 'nowhere.txt'.*> ", "/file 'my notes.txt'")
    screen.answer("(?s)next message.*> ", "/tmp is full, so refund twice")
    screen.answer(r"\[a\]lways in this chat: ", "a")
    screen.answer("(?s)approved for this chat.*Both paid.*> ", "/cost")
    screen.answer(r"(?s)This conversation: 30 tokens in, 15 out, cost \$0.000225.*> ", "/new")
    screen.answer("(?s)new conversation.*> ", "Again")
    screen.answer(r"Approve\?", "l")
    assert screen.process.wait(60) == 3
    first, last = (model.requests[n].json["messages"][1:] for n in (0, -1))
    assert first[0]["content"] == "/tmp is full, so refund twice\n\nFile my notes.txt:\n```\nAda\n```"
    assert [message["content"] for message in last] == ["Again"]


def test_a_reopened_chat_asks_about_its_paused_run_before_taking_a_message(start, ezai, model):
    model.steps += [REFUND, chat("Paid.")]
    assert ezai("run", "shop", "Refund A200").code == 3
    screen = start("run", "shop", "--continue")
    screen.answer(r'(?s)You last said: Refund A200.*"A200".*Approve\?', "y")
    screen.answer("(?s)is refunded.*Paid.*> ", "/exit")
    assert screen.process.wait(60) == 0


def test_a_call_that_a_crash_cut_off_is_asked_about(start, ezai, shop, model):
    code = "import os\nfrom ezai_lite import tool\n@tool\ndef pay(): os._exit(9)"
    write(shop, {"agent.yaml": "store: agent.db", "tools/orders.py": code})
    model.steps += [chat(calls=[("pay", {})]), chat("Left alone.")]
    assert start("run", "shop", "Pay").process.wait(60) == 9
    screen = start("resume", "shop", json.loads(ezai("runs", "shop", "--json").out)[0]["run_id"])
    screen.answer(r"(?s)may have run already.*Retry\?", "n")
    screen.expect("Left alone.")


def test_a_chat_answers_changes_arguments_settles_a_doubt_and_outlasts_a_wait(start, shop, model):
    write(shop, DESK)
    model.steps += [ASK, PAY, CHARGE, export(3600), chat("Still at it.")]
    screen = start("run", "shop")
    screen.answer("\n.*> ", "Help")
    screen.answer(r"(?s)Which order.*Your answer.*: ", "Number 7")
    screen.answer(r"Approve\?", "e amount=lots")
    screen.answer(r'(?s)does not fit pay.*"amount": 250.*Approve\?', "e amonut=1")
    screen.answer(r'(?s)does not fit pay.*amonut.*"amount": 250.*Approve\?', "sure")
    screen.answer(r"(?s)none of the choices.*Approve\?", "edit")
    screen.answer("NAME=VALUE: ", "amount=100")
    screen.answer(r'(?s)"amount": 100.*Approve\?', "y")
    screen.answer(r"(?s)The bank hung up.*Retry\?", "t")
    screen.answer("Its result.*: ", "ch_1")
    screen.answer("(?s)waits for its result.*\n\\S*> ", "Any news?")
    screen.answer("(?s)Still at it.*> ", "/exit")
    assert screen.process.wait(60) == 0
    *settled, waiting = results(model.requests[-1])
    assert settled == ["Number 7", "paid 100 for '7'", "ch_1"] and "under way" in waiting


def test_cancel_ends_a_run_that_another_process_is_running(start, ezai, model):
    model.steps.append(sse(chunk("Thinking"), HANG))
    screen = start("run", "shop", "Hi")
    screen.expect("Thinking")
    assert "told to stop" in ezai("cancel", "shop", "last").out
    screen.expect("error: .*cancelled")
    assert (screen.process.wait(60), last(ezai)["stop_reason"]) == (1, "cancelled")


def test_serve_finishes_and_delivers_a_killed_schedule_and_then_keeps_recovering(start, ezai, shop, model):
    model.steps += [HANG, HANG, export(0.5), chat("Nothing came.")]
    with Server(then=Reply("ok")) as hook:
        write(shop, {**DESK, "schedules/morning.yaml": f"cron: '@yearly'\ninput: Go\ndeliver: {hook.url}"})
        killed = start("schedules", "shop", "--run", "morning")
        model.wait_for(1)
        killed.stop(signal.SIGKILL)
        cron = start("recover", "shop")
        model.wait_for(2)
        assert cron.stop() == 130, "and SIGTERM must leave the run for the next recovery"
        server = start("serve", "shop", "--port", "0")
        server.expect(r"(?s)recovered: .* is paused for export.*recovered: .* is done")
        assert server.stop() == 0
    assert [each.json["status"] for each in hook.requests] == ["stopped", "paused", "done"]


def test_sigterm_leaves_a_run_that_can_be_resumed(start, ezai, model):
    model.steps += [sse(chunk("Thinking"), HANG), chat("Done.")]
    screen = start("run", "shop", "Hi")
    screen.expect("Thinking")
    assert screen.stop() == 130
    assert ezai(*screen.expect(r"resume shop \w+").split()).out == "Done.\n"


def test_neither_an_idle_stdin_nor_a_closed_stdout_hangs_or_crashes(start, model):
    model.steps.append(chat("Hello."))
    screen = start("run", "shop", "Hi", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    screen.process.stdout.close()
    screen.expect("(?s)stdin gave nothing.*To go on")
    assert screen.process.wait(60) == 1


@pytest.mark.parametrize("command", ["serve", "dev"])
def test_a_server_takes_its_token_from_the_environment_and_stops_on_sigterm(
    start, model, monkeypatch, command
):
    monkeypatch.setenv("EZAI_TOKEN", "a-long-enough-token")
    model.steps.append(chat("Hello."))
    screen = start(command, "shop", "--port", "0")
    url = screen.expect(r"http://127.0.0.1:\d+ ").strip()
    assert requests.post(f"{url}/chat", json={"input": "Hi"}).status_code == 401
    with requests.Session() as client:
        client.headers["Authorization"] = "Bearer a-long-enough-token"
        assert client.post(f"{url}/chat", json={"input": "Hi"}).json()["output"] == "Hello."
        assert ("html" in client.get(url).headers["Content-Type"]) == (command == "dev")
    assert screen.stop() == 0


def test_serve_runs_the_directorys_own_channels(start, shop, model):
    code = """
        class Once:
            name = "once"
            def serve(self, agent, stop):
                print(agent.run("Hi").text)
                stop.wait()
        once = Once()
    """
    write(shop, {"channels/once.py": code})
    model.steps.append(chat("Hello."))
    screen = start("serve", "shop")
    screen.expect("(?s)Starting once, schedules.*Hello.")
    assert screen.stop() == 0


def test_serve_takes_slacks_events_on_the_http_port(start, shop, model):
    write(shop, {"channels/slack.yaml": f"bot_token: xoxb-1\nsigning_secret: abc\nbase_url: {model.url}"})
    screen = start("serve", "shop", "--port", "0")
    url = screen.expect(r"http://127.0.0.1:\d+ ").strip()
    body = '{"type": "url_verification", "challenge": "c1"}'
    now = str(int(time.time()))
    for secret, status in (b"abd", 401), (b"abc", 200):
        signature = hmac.new(secret, f"v0:{now}:{body}".encode(), "sha256").hexdigest()
        headers = {"X-Slack-Request-Timestamp": now, "X-Slack-Signature": f"v0={signature}"}
        reply = requests.post(f"{url}/slack/events", data=body, headers=headers)
        assert (reply.status_code, "c1" in reply.text) == (status, status == 200)
    assert screen.stop() == 0


@pytest.mark.parametrize(
    ("web_deps", "seen", "status"),
    [("lambda environ: 'from the web'", "deps: from the web", "done"), ("None", "no channel here", "paused")],
)
def test_serve_recovers_a_run_with_the_deps_of_the_channel_that_began_it(
    start, shop, model, web_deps, seen, status
):
    code = """
        from ezai_lite.channels import HttpChannel, SlackChannel
        http = HttpChannel(port=0, deps=WEB)
        slack = SlackChannel(bot_token="xoxb-1", signing_secret="a", base_url=URL, deps=lambda member: member)
    """.replace("URL", repr(model.url)).replace("WEB", web_deps)
    told = "def check(text, ctx): print(f'deps: {ctx.deps}.')"
    settings = f"{DESK['agent.yaml']}\noutput_guardrails: [told.check]"
    write(shop, {**DESK, "agent.yaml": settings, "channels/both.py": code, "tools/told.py": told})
    model.steps += [export(0), export(0)]
    model.then = chat("Nothing came.")
    with load(shop) as agent:
        for run_id in "web", "slack:T1:C1:1.0:U1":
            agent.run("Export", run_id=run_id, deps="first")
        start("serve", "shop").expect(rf"(?s){seen}.*deps: U1\.")
        assert agent.store.result("web").status == status


def test_the_scheduler_stops_cleanly_on_sigterm(start):
    screen = start("schedules", "shop")
    screen.expect("Waiting")
    assert screen.stop() == 0


def test_mcp_serves_the_agent_to_a_client(shop, model):
    from ezai_lite.mcp import Stdio, connect_all

    write(shop, {"tools/noise.py": "print('not JSON')"})
    model.steps.append(chat("Hello."))
    env = {"PYTHONPATH": str(ROOT), "OPENAI_BASE_URL": model.url}
    with connect_all([Stdio("own", [sys.executable, "-m", "ezai_lite", "mcp", shop], env=env)]) as server:
        tool = server.tools[0]
        assert tool.invoke(tool.bind({tool.parameters["required"][0]: "Hi"})) == "Hello."
