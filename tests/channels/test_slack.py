"""The Slack channel against a stand-in for Slack."""

import ast
import json
import logging
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import yaml

import ezai_lite
from ezai_lite import (
    Budget,
    ConfigError,
    InDoubt,
    Limits,
    RunContext,
    SQLiteStore,
    StoreError,
    channels,
    tool,
)
from ezai_lite.channels import HttpChannel, SlackChannel, serve
from ezai_lite.channels.slack import text, workers
from ezai_lite.guardrails import blocklist
from ezai_lite.store.attending import attend
from ezai_lite.testing import call
from ezai_lite.tools.builtin import ask_user
from tests.channels.served import Client, Stall, after_tool, is_listening, refunder, scripted, served
from tests.channels.slack_stand_in import ADA, BOT, KIM, LEE, SECRET, TOKEN, Slack
from tests.channels.test_citations import ANSWER
from tests.channels.test_waiting import exporter, tells_result
from tests.server import CUT, HANG, Reply
from tests.support import ROOT, free_port, wait_until


@pytest.fixture
def store():
    with SQLiteStore(":memory:") as store:
        yield store


@pytest.fixture
def slack(monkeypatch):
    monkeypatch.setattr(workers, "POLL_S", 0.02)
    monkeypatch.setenv("no_proxy", "*")
    with Slack() as slack:
        yield slack
    assert not slack.faults


@contextmanager
def installed(agent, slack, **options):
    http, stop = HttpChannel(port=0, token="t"), threading.Event()
    thread = threading.Thread(
        target=serve, args=(agent, [http, SlackChannel(**slack.options(**options))], stop)
    )
    thread.start()
    try:
        assert http.ready.wait(30)
        slack.app = http.url
        yield
    finally:
        stop.set()
        thread.join()


def at_rest(agent):
    wait_until(lambda: not agent.store.items(f"slack:{agent.name}"))


def test_a_mention_is_answered_once_in_a_thread_that_its_people_share(slack, store):
    agent = scripted(store=store)
    with installed(agent, slack):
        assert slack.send({"type": "url_verification", "challenge": "c"}).json() == {"challenge": "c"}
        mention = slack.event("is 1 &lt; 2?")
        twin, thread = {**mention, "event": {**mention["event"], "type": "message"}}, mention["event"]["ts"]
        assert slack.send(twin).ok
        with ThreadPoolExecutor() as pool:
            assert all(reply.ok for reply in pool.map(slack.send, [mention, twin, mention, mention]))
        at_rest(agent)
        assert slack.send(mention, **{"X-Slack-Retry-Num": "3"}).ok
        slack.write("and 3?", thread, user=LEE)
        at_rest(agent)
        slack.write("psst", type="message", channel="D1", channel_type="im")
        at_rest(agent)
    assert slack.texts() == ["@UADA: is 1 &lt; 2?", "@UADA: is 1 &lt; 2?|@ULEE: and 3?", "@UADA: psst"]
    assert [message["thread_ts"] for message in slack.messages[:2]] == [thread, thread]
    assert [run.user_id for run in store.runs()] == ["slack:D1", "slack:C1", "slack:C1"]


def test_what_is_forged_stale_or_not_for_us_starts_nothing(slack, store):
    agent = scripted(store=store)
    with installed(agent, slack), Client(slack.app) as client:
        for how in {"secret": "other"}, {"age_s": 400}, {"age_s": -400}:
            assert slack.send(slack.event("hi"), **how).status_code == 401
        assert client.post("/slack/events", json=slack.event("hi")).status_code == 401
        assert client.get("/slack/events").status_code == 405
        for fields in (
            {"bot_id": "B1"},
            {"user": BOT},
            {"subtype": "message_changed"},
            {"type": "reaction_added"},
        ):
            slack.write("hi", **fields)
        slack.write("among ourselves", "1600000000.000001")
        for fields in {"channel": "C:1"}, {"ts": 3}, {"text": 3}, {"files": 3}:
            body = slack.event("hi")
            assert slack.send({**body, "event": {**body["event"], **fields}}).status_code == 400
        assert slack.click({"action_id": "another", "value": "1"}, LEE).ok
        at_rest(agent)
    assert store.runs() == slack.messages == []


def test_only_an_approver_decides_and_messages_wait_for_that(slack, store):
    paid = []
    agent = refunder(paid, store=store)
    with installed(agent, slack):
        thread = slack.write("refund me")
        buttons = slack.buttons()
        assert '"amount": 40' in slack.texts()[0]
        slack.write("any news?", thread)
        assert slack.click(buttons["Approve"], ADA).ok
        assert slack.click(buttons["Approve"], LEE, secret="other").status_code == 401
        wait_until(lambda: len(slack.whispers) == 2)
        (run,) = store.runs()
        assert (run.status, paid, [member for member, _ in slack.whispers]) == ("paused", [], [ADA, ADA])
        with Client(slack.app, Authorization="Bearer t") as client:  # nor is the HTTP token a way round
            body = {"approve": [run.pending[0].id]}
            assert client.post(f"/runs/{run.run_id}/resume", json=body).status_code == 404
    with installed(agent, slack):
        for label, member in ("Approve", LEE), ("Approve", LEE), ("Deny", KIM):
            assert slack.click(buttons[label], member).ok
        wait_until(lambda: slack.whispers[2:] == [(KIM, "That has been settled already.")])
        slack.texts(3)
        slack.click(slack.buttons()["Deny"], KIM)  # the held message has asked for another
        at_rest(agent)
    assert paid == [40]
    assert [(each.verdict, each.by) for each in store.result(run.run_id).decisions] == [("approve", LEE)]
    endings = [each.splitlines()[-1] for each in slack.texts()]
    assert endings == ["Approved by <@ULEE>.", "finished", "Denied by <@UKIM>.", "finished"]
    assert "actions" not in [block["type"] for message in slack.messages for block in message["blocks"]]
    assert store.items(f"slack:{agent.name}:C1:{thread}") == []


@pytest.mark.parametrize("approvers", [[], [LEE]])
@pytest.mark.slow
def test_a_decision_from_elsewhere_reaches_the_thread(slack, store, approvers):
    agent = refunder([], store=store)
    with installed(agent, slack, approvers=approvers):
        slack.write("refund me")
        assert ("waits for the operator" in slack.texts(1)[0]) == (not approvers)
        (run,) = store.runs()
        agent.resume(run.run_id, approve=run.pending, by="<!here>")
        at_rest(agent)
    asked, answer = slack.texts()
    assert answer == "finished" and asked.endswith("Approved by &lt;!here&gt;.") == bool(approvers)


@pytest.mark.parametrize(("label", "tries"), [("Run it again", 2), ("It ran", 1), ("Leave it", 1)])
@pytest.mark.slow
def test_a_call_in_doubt_waits_for_an_approver(slack, store, label, tries):
    members = []

    def pay(ctx: RunContext):
        """Pay."""
        members.append(ctx.deps)
        if len(members) == 1:
            raise InDoubt("the bank hung up")

    agent = scripted(after_tool(call("pay")), tools=[pay], store=store)
    with installed(agent, slack, deps=lambda member: member):
        slack.write("pay")
        slack.click(slack.buttons()[label], LEE)
        at_rest(agent)
    assert (members, slack.texts()[1:]) == ([ADA] * tries, ["finished"])


@pytest.mark.slow
def test_a_reply_answers_a_question_but_an_earlier_message_does_not(slack, store):
    stall = Stall()

    def model(request):
        stall.wait(RunContext())
        return tells_result(call("ask_user", question="Which month?"))(request)

    agent = scripted(model, tools=[ask_user], store=store)
    with installed(agent, slack):
        thread = slack.write("export")
        slack.write("please", thread)
        stall.release.set()
        slack.texts(2)
        slack.write("March", thread, user=KIM)
        assert slack.texts(3) == ["Which month?", "Which month?", "March"]
    assert [each.by for each in store.runs()[0].decisions] == [KIM]


@pytest.mark.parametrize("chats_on", [False, True])
@pytest.mark.slow
def test_the_result_of_a_wait_reaches_the_thread(slack, store, chats_on):
    callbacks = []
    agent = exporter(callbacks, store=store)
    talker = agent.replace(provider=scripted(lambda request: request.messages[-1].text).provider)
    with installed(agent, slack):
        thread = slack.write("export")
        assert slack.texts(1) == ["The export has started."]
    with installed(talker, slack):
        if chats_on:
            slack.write("thanks", thread)
            slack.texts(2)
        result = talker.deliver(callbacks[0], "812 rows")
        assert "812 rows" in slack.texts(2 + chats_on)[-1]
    channel = SlackChannel(bot_token=TOKEN, signing_secret=SECRET)
    assert channel.began(result)
    assert not channel.began(talker.run("from elsewhere", user_id="ada"))


@pytest.mark.slow
def test_a_rate_limit_an_outage_and_a_lost_reply_each_end_in_one_message(slack, store, caplog):
    caplog.set_level(logging.DEBUG, "ezai_lite")
    agent = scripted(["once"], store=store)
    slack.troubles += [
        Reply({"ok": False, "error": "ratelimited"}, 429, {"Retry-After": "0"}),
        Reply("<html>", 503),
        {"ok": False, "error": "not_in_channel"},
        lambda post: post() and CUT,
    ]
    with installed(agent, slack):
        slack.write("hi")
        at_rest(agent)
    assert (slack.texts(), slack.troubles) == (["once"], [])
    assert "invite the app" in caplog.text and TOKEN not in caplog.text and SECRET not in caplog.text


@pytest.mark.slow
def test_a_post_in_doubt_is_not_repeated_while_slack_cannot_say_whether_it_came(slack, store):
    def post_and_break_down(post):
        post()
        slack.steps.append({"ok": False, "error": "internal_error"})
        return {"ok": False, "error": "fatal_error"}

    agent = scripted(["once"], store=store)
    slack.troubles.append(post_and_break_down)
    with installed(agent, slack):
        slack.write("hi")
        at_rest(agent)
    assert slack.texts() == ["once"] and not slack.steps


@pytest.mark.slow
@pytest.mark.parametrize("code", ["msg_too_long", "restricted_action_non_threadable_channel"])
def test_a_message_that_slack_will_never_take_does_not_hold_up_the_thread(slack, store, caplog, code):
    slack.troubles.append({"ok": False, "error": code})
    with installed(scripted(["one", "two"], store=store), slack):
        slack.write("again", slack.write("hi"))
        assert slack.texts(1) == ["two"]
    assert "is lost" in caplog.text


@pytest.mark.slow
def test_an_event_is_acknowledged_only_once_stored_and_any_process_answers_it(slack, store, monkeypatch):
    agent, event = scripted(store=store), slack.event("hi")

    def fail(*_):
        raise StoreError("the disk is full")

    with served(agent, routes=SlackChannel(**slack.options()).http_routes(agent)) as client:
        slack.app = client.url
        with monkeypatch.context() as patch:
            patch.setattr(store, "append", fail)
            assert slack.send(event).status_code == 500
        assert slack.send(event).ok
    with installed(agent, slack), installed(agent, slack):
        at_rest(agent)
    assert slack.texts() == ["@UADA: hi"]


@pytest.mark.parametrize(
    ("steps", "options", "said"),
    [
        ([OSError("/secret/path")], {}, "Something went wrong"),
        ([], {"guardrails": [blocklist("hi")]}, "I cannot take that message"),
        ([], {"budgets": [Budget("team", max_total_tokens=1)]}, "The budget 'team' is spent."),
        (lambda _: call("missing"), {"limits": Limits(max_turns=1)}, "I reached a limit"),
    ],
)
@pytest.mark.slow
def test_a_failure_is_told_once_without_its_details(slack, store, steps, options, said):
    agent = scripted(steps, store=store, **options)
    with installed(agent, slack):
        slack.write("hi")
        at_rest(agent)
    (told,) = slack.texts()
    assert told.startswith(said) and "secret" not in told


@pytest.mark.slow
def test_a_run_that_gets_no_further_is_given_up(slack, store):
    stall = Stall()
    slow = tool(stall.wait, idempotent=True)
    agent = scripted(after_tool(call("wait")), tools=[slow], store=store, limits=Limits(timeout_s=0.03))
    with installed(agent, slack):
        slack.write("hi")
        assert slack.texts(1) == ["This was cancelled."]
    stall.release.set()


@pytest.mark.slow
def test_a_call_that_was_cut_off_is_not_run_again_unasked(slack, store):
    stall = Stall()
    with installed(stall.agent(store=store, limits=Limits(timeout_s=0.1)), slack):
        slack.write("hi")
        assert "may or may not have run" in slack.texts(1)[0]
        slack.click(slack.buttons()["It ran"], LEE)
        assert slack.texts(2)[1] == "finished"
    stall.release.set()


def test_cited_pages_are_listed_under_the_answer(slack, store):
    with installed(scripted([ANSWER], store=store), slack):
        slack.write("hi")
        assert slack.texts(1) == ["Well. It rains.\n\nSources:\n<https://a.test/>\n<https://b.test/>"]


def test_a_model_can_neither_notify_nor_disguise_a_link_however_much_it_writes(slack, store):
    nasty = "<!channel> <@U1> <https://evil.test|bank> [bank](https://evil.test/a?b&c) ```\u202e "

    @tool(needs_approval=True)
    def send(body: str):
        """Send."""

    agent = scripted([call("send", body=nasty * 60), nasty * 100], tools=[send], store=store)
    with installed(agent, slack):
        slack.write("go")
        button = slack.buttons()["Deny"]
        shown = "".join(slack.texts())
        assert shown.count("channel") == 60 and "\u202e" not in shown
        slack.click(button, LEE)
        at_rest(agent)
    everything = "".join(slack.texts())
    assert everything.count("&lt;!channel&gt;") == 160
    assert set(re.findall("<[^>]*>?", everything)) == {"<@ULEE>", "<https://evil.test/a?b&amp;c>"}


@pytest.mark.parametrize(
    ("markdown", "markup"),
    [
        ("## **Sum**\nIt is **5**.", "*Sum*\nIt is *5*."),
        ("See https://a.test/x.y.", "See <https://a.test/x.y>."),
        ("![a.test](https://b.test)", "a.test (<https://b.test>)"),
        ("https://a.test@b.test https://a.test|b", "https://a.test@b.test https://a.test|b"),
        ("```py\na **b** < https://c.test\n```", "```\na **b** &lt; https://c.test\n```"),
    ],
)
def test_markdown_becomes_slacks_markup(markdown, markup):
    assert text.from_markdown(markdown) == markup


def test_slacks_markup_becomes_plain_text():
    written = "<@UBOT> <@U1> <#C1|ops> <!here> <http://a.test|a.test> <http://b.test|b> &amp;lt;"
    assert text.from_slack(written, BOT) == "@U1 #ops @here a.test b (http://b.test) &lt;"


@pytest.mark.parametrize("unit", ["&", "`", "x", " ", "<", "(https://a.test/b)", "word\n"])
def test_long_text_is_cut_between_entities_and_links(unit):
    markup = text.from_markdown(f"a{unit * 7000}z")
    pieces = list(text.pieces(markup))
    assert all(piece.strip() and len(piece) <= 3000 for piece in pieces)
    assert not any(re.search(r"&\w*\Z|<[^>]*\Z", piece) for piece in pieces)
    assert re.sub(r"[\s`]", "", "".join(pieces)) == re.sub(r"[\s`]", "", markup)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"bot_token": None}, "SLACK_BOT_TOKEN"),
        ({"signing_secret": " "}, "SLACK_SIGNING_SECRET"),
        ({"signing_secret": TOKEN}, "holds a token"),
        ({"bot_token": f"Bearer {TOKEN}"}, "has a space"),
        ({"approvers": ["@lee"]}, "no member id"),
        ({"max_runs": 0}, "max_runs"),
    ],
)
def test_a_wrong_setting_is_named_without_its_secret(monkeypatch, changes, said):
    monkeypatch.delenv("SLACK_BOT_TOKEN", raising=False)
    with pytest.raises(ConfigError, match=said) as caught:
        SlackChannel(**{"bot_token": TOKEN, "signing_secret": SECRET, **changes})
    assert TOKEN not in str(caught.value)


def test_it_needs_a_store_and_takes_approvers_as_a_variable_holds_them():
    channel = SlackChannel(bot_token=f"{TOKEN}\n", signing_secret=SECRET, approvers="ULEE, UKIM")
    assert channel.approvers == {LEE, KIM}
    with pytest.raises(ConfigError, match="needs a store"):
        serve(scripted(), [HttpChannel(port=0), channel])


def test_it_imports_only_public_names():
    imported = {
        alias.name
        for path in (ROOT / "ezai_lite" / "channels" / "slack").glob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom) and node.level > 1
        for alias in node.names
    }
    assert imported and imported <= {*ezai_lite.__all__, *channels.__all__}


def test_the_manuals_manifest_names_the_route():
    page = (ROOT / "docs" / "slack.md").read_text(encoding="utf-8")
    manifest = re.search(r"```yaml\n( *display_information.*?)```", page, re.DOTALL)[1]
    settings = yaml.safe_load(manifest)["settings"]
    path = SlackChannel(bot_token=TOKEN, signing_secret=SECRET).path
    assert all(
        settings[part]["request_url"].endswith(path) for part in ("event_subscriptions", "interactivity")
    )


SERVER = """
import json, sys, time
from ezai_lite import Agent, SQLiteStore, tool
from ezai_lite.channels import HttpChannel, SlackChannel, serve
from ezai_lite.testing import ScriptedProvider, call

port, hangs_after, options = json.loads(sys.argv[1])

@tool(needs_approval=True)
def refund(amount: int):
    "Pay a refund."
    with open("paid", "a") as ledger:
        print(amount, file=ledger)

def model(request):
    role = request.messages[-1].role
    if role == hangs_after:
        open(role, "w").close()
        time.sleep(100)
    return "Refunded." if role == "tool" else call("refund", amount=40)

agent = Agent(provider=ScriptedProvider(model), tools=[refund], store=SQLiteStore("agent.db"))
serve(agent, [HttpChannel(port=port), SlackChannel(**options)])
"""


@pytest.mark.slow
def test_kills_a_double_click_and_a_rate_limit_end_in_one_refund_and_one_answer(slack, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))

    @contextmanager
    def until_killed(hangs_after=None):
        port = free_port()
        slack.app, arguments = f"http://127.0.0.1:{port}", json.dumps([port, hangs_after, slack.options()])
        with subprocess.Popen([sys.executable, "-c", SERVER, arguments], cwd=tmp_path) as process:
            try:
                wait_until(lambda: is_listening(slack.app), process)
                yield process
            finally:
                process.kill()

    mention, tried_at = slack.event("refund me"), []
    with until_killed("user") as process:
        assert slack.send(mention).ok
        wait_until((tmp_path / "user").exists, process)
    with until_killed("tool") as process:
        assert slack.send(mention).ok
        for member in ADA, LEE, LEE:
            assert slack.click(slack.buttons()["Approve"], member).ok
        wait_until((tmp_path / "tool").exists, process)
    slack.troubles += [
        lambda post: tried_at.append(time.monotonic()) or Reply("", 429, {"Retry-After": "1"}),
        lambda post: tried_at.append(time.monotonic()) or (post() and HANG),
    ]
    with until_killed():  # while Slack's word that it has the answer is on its way
        slack.texts(2)
    with until_killed(), SQLiteStore(tmp_path / "agent.db") as store:
        at_rest(scripted(store=store))
    assert tried_at[1] - tried_at[0] >= 1
    assert [each.splitlines()[-1] for each in slack.texts()] == ["Approved by <@ULEE>.", "Refunded."]
    assert (tmp_path / "paid").read_text() == "40\n"


@pytest.mark.slow
def test_a_thread_stays_watched_while_its_run_has_a_delivery_but_has_yet_to_go_on(slack, store, monkeypatch):
    callbacks, looks, runs = [], [], store.runs
    agent = exporter(callbacks, store=store)
    talker = agent.replace(provider=scripted(lambda request: request.messages[-1].text).provider)
    with installed(agent, slack):
        slack.write("export")
        slack.texts(1)
    halfway = attend(store, talker.deliver(callbacks[0], "812 rows", resume=False).run_id)
    assert halfway.status == "paused" and not store.result(halfway.run_id).pending
    monkeypatch.setattr(store, "runs", lambda **filters: looks.append(1) or runs(**filters))
    with installed(talker, slack):
        wait_until(lambda: len(looks) > 1 or not store.items("slack:agent"))
        talker.recover()
        assert store.runs(status="done") and "812 rows" in slack.texts(2)[-1]
