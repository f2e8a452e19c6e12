"""What each release stored must open and resume in every later one.

A release that changes a format adds a folder with `python -m tests.test_stored_formats FOLDER`. No folder is
ever written again.
"""

import json
import shutil
import sys
import tempfile
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import pytest

from ezai_lite import (
    Agent,
    Budget,
    Compaction,
    ContextBuilder,
    File,
    InDoubt,
    Message,
    ProviderError,
    Result,
    RunConflict,
    RunContext,
    SQLiteStore,
    Usage,
    Wait,
    tool,
)
from ezai_lite.testing import ScriptedProvider, call
from ezai_lite.tools.builtin import ask_user
from tests.agents import ids, reply, scripted, sent, texts
from tests.runtime.bank import ANSWER, Ledger, settle, team
from tests.stores import only_on

RELEASES = sorted((Path(__file__).parent / "fixtures").glob("release_*"))
TENANT = Budget("tenant", max_total_tokens=10**6)
PNG = b"\x89PNG\r\n\x1a\n"


def write(folder):
    def wire(amount: int):
        raise KeyboardInterrupt

    folder.mkdir()
    with SQLiteStore(folder / "store.db") as store, tempfile.TemporaryDirectory() as scratch:
        store.memory("ada")["city"] = "Lagos"
        signed = Message("assistant", "2", reasoning="Hm.", state={"signature": "xyz"})
        steps = ["1", reply(usage=Usage(5_000, 5))._replace(message=signed), "Summary.", "3", "popped"]
        chat = scripted(
            *steps,
            store=store,
            context=ContextBuilder(compaction=Compaction(at_tokens=1_000, keep_messages=3)),
        )
        for input in (["a", File(data=PNG)], "b", "c", "d"):
            chat.run(input, session_id="chat", user_id="ada")
        store.session("chat").pop()

        ledger = Ledger(Path(scratch) / "ledger")
        settle(team(store, ledger), ledger, "settled")
        team(store, ledger).run("Settle it.", run_id="paused", session_id="paused")
        (folder / "paused.json").write_text(json.dumps(team(None, ledger).run("Settle it.").to_dict()))
        with suppress(KeyboardInterrupt):
            scripted(call("wire", amount=9), tools=[wire], store=store).run("Wire 9.", run_id="in doubt")
    (folder / "store.db-claims").unlink()
    write_waiting(folder)


def desk(store, log):
    """An agent that leaves format 2's records. It answers with all that it has heard."""

    def export(ctx: RunContext):
        log.append(ctx.callback_id if store else "")
        raise Wait("Started.", timeout_s=3e9)

    def wire():
        raise InDoubt("The bank did not answer.")

    @tool(needs_approval=True)
    def refund(amount: int):
        log.append(amount)
        return f"paid {amount}"

    def model(request):
        asked = request.messages[-1].text
        if asked == "Refund.":
            return [call("refund", amount=250), call("wire"), call("ask_user", question="Which card?")]
        if asked == "Hello." and any(message.files for message in request.messages):
            raise ProviderError("too odd", status=400)
        return call("export") if asked == "Export." else " | ".join(texts(request.messages[1:]))

    tools = [export, wire, refund, ask_user]
    return Agent(instructions="Help.", provider=ScriptedProvider(model), tools=tools, store=store)


def with_changed_arguments(agent, **keywords):
    paused = agent.run("Refund.", **keywords)
    return agent.resume(paused, approve={paused.pending[0].id: {"amount": 100}}, by="lee")


def write_waiting(folder):
    callbacks = []
    with SQLiteStore(folder / "waiting.db") as store:
        agent = desk(store, callbacks)
        agent.run("Export.", run_id="waiting", user_id="ada", budgets=[TENANT])
        agent.steer("waiting", "March only.")
        agent.recover()  # which copies that into the journal
        agent.run("Export.", run_id="delivered")
        agent.deliver(callbacks[1], "7 rows", resume=False)
        agent.run("Export.", run_id="outlived", session_id="chat")
        agent.run(["Hi.", File(data=PNG)], session_id="chat")
        agent.run("Hello.", run_id="omitted", session_id="chat")
        agent.cancel(agent.run("Export.", run_id="cancelled"))
        agent.fork(with_changed_arguments(agent, run_id="changed"), turn=1)
        agent.run("Bye.", run_id="deleted")
        store.delete_run("deleted")
    (folder / "waiting.db-claims").unlink()
    saved = {"callbacks": callbacks[:4], "result": with_changed_arguments(desk(None, [])).to_dict()}
    (folder / "waiting.json").write_text(json.dumps(saved))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "copy")


@pytest.fixture
def old(release):
    with SQLiteStore(release / "store.db") as store:
        yield store


def test_a_session_and_user_memory_open_whole_and_go_on(old):
    messages = old.session("chat", user_id="ada").messages
    assert texts(messages) == ["a", "1", "b", "2", "c", "3", "d"]
    assert (messages[0].files[0].data, messages[3].state) == (PNG, {"signature": "xyz"})
    agent = scripted("ok", store=old)
    agent.run("e", session_id="chat", user_id="ada")
    system, summary, *rest = texts(sent(agent))
    assert "Lagos" in system and "Summary." in summary and rest == ["b", "2", "c", "3", "d", "e"]


def test_finished_runs_keep_their_answers_usage_and_spans(old):
    settled = old.result("settled")
    assert (settled.text, settled.agent, settled.usage.total) == (ANSWER, "closer", 5_155)
    assert "compaction" in [span.name for span in settled.spans] and len(old.runs()) == 7


def test_a_paused_team_resumes_from_the_store_and_from_json(old, release):
    ledger = Ledger(release / "from store")
    assert settle(team(old, ledger), ledger, "paused").text == ANSWER and ledger.amounts() == [3, 5]
    ledger = Ledger(release / "from json")
    paused = Result.from_dict(json.loads((release / "paused.json").read_text()))
    assert team(None, ledger).resume(paused, approve=ids(paused)).text == ANSWER and ledger.amounts() == [
        3,
        5,
    ]


def test_a_call_in_doubt_is_still_in_doubt(old):
    agent = scripted("Wired.", tools=[tool(lambda amount: "sent", name="wire")], store=old)
    result = agent.resume("in doubt")
    assert [(item.args, item.reason) for item in result.pending] == [({"amount": 9}, "in_doubt")]
    assert agent.resume(result, retry=ids(result)).text == "Wired."


def copied(old, store):
    """`store`, with the logs and values that the release's code would have written there."""
    old.size("this opens it")
    for (log,) in old._db.execute("SELECT DISTINCT log FROM ezai_records").fetchall():
        store.append(log.decode(), 0, old.read(log.decode()))
    for row in old._db.execute("SELECT * FROM ezai_values").fetchall():
        store.put(*(cell.decode() for cell in row))
    return store


@only_on("sqlite", "plain", "postgres")
def test_runs_are_listed_added_up_and_pruned_and_the_rest_resumes(old, release, store):
    if not isinstance(store, SQLiteStore):
        old = copied(old, store)
    runs = old.runs()
    assert [run.run_id for run in old.runs("paused")] == ["paused"] and len(old.runs(user_id="ada")) == 4
    assert [each.id for each in old.sessions(user_id="ada")] == ["chat"]
    [(model, spent)] = old.spending("model").items()
    assert (model, spent.tokens, spent.runs) == ("scripted", sum(run.usage.total for run in runs), 7)
    assert old.prune(timedelta(0)).sessions == ["chat", "settled"]
    assert [run.run_id for run in old.runs()] == ["in doubt", "paused"]
    ledger = Ledger(release / "ledger")
    assert settle(team(old, ledger), ledger, "paused").text == ANSWER and ledger.amounts() == [3, 5]


def test_a_user_is_deleted_from_the_file(old, release):
    assert len(old.delete_user("ada").runs) == 4
    old.close()
    assert b"Lagos" not in (left := (release / "store.db").read_bytes()) and b'"ada"' not in left


def test_a_turn_is_given_back_and_can_be_forked(old, release):
    request = old.request(old.runs(user_id="ada")[2], turn=1)
    assert texts(request.messages)[-3:] == ["a", "1", "b"]
    if (release / "waiting.db").exists():
        assert "Lagos" in request.messages[0].text and not request.missing
    else:  # the first release kept no prompts
        assert len(request.messages) == 3 and "instructions" in request.missing[0]
    ledger = Ledger(release / "ledger")
    assert team(old, ledger).fork("settled", turn=2).text == ANSWER and ledger.amounts() == []


@pytest.fixture(params=RELEASES[1:], ids=lambda folder: folder.name)
def waiting(request, tmp_path):
    folder = shutil.copytree(request.param, tmp_path / "copy")
    with SQLiteStore(folder / "waiting.db") as store:
        yield store, json.loads((folder / "waiting.json").read_text())


def test_waits_steers_deliveries_and_budgets_go_on(waiting):
    store, saved = waiting
    agent, callbacks = desk(store, []), saved["callbacks"]
    assert [(run.run_id, run.calls[0].output) for run in agent.recover()] == [("delivered", "7 rows")]
    assert TENANT.spent(store).tokens == 15 and store.request("waiting", 1).messages[0].text == "Help."
    assert agent.deliver(callbacks[0], "812 rows").text.endswith("812 rows | March only.")
    assert TENANT.spent(store).tokens == 30
    late = agent.deliver(callbacks[2], "9 rows")
    assert (late.trigger, late.session_id) == ("delivery", "chat") and "9 rows" in late.text
    assert store.result("omitted").status == "done" and len(store.runs(user_id="ada")) == 1


def test_what_was_cancelled_or_deleted_stays_so(waiting):
    store, saved = waiting
    agent = desk(store, [])
    with pytest.raises(RunConflict, match="cancelled"):
        agent.deliver(saved["callbacks"][3], "late")
    with pytest.raises(RunConflict, match="deleted"):
        agent.run("Bye.", run_id="deleted")


@pytest.mark.parametrize("source", ["store", "json"])
def test_changed_arguments_a_doubt_and_a_question_go_on(waiting, source):
    store, saved = waiting
    paused = store.result("changed") if source == "store" else Result.from_dict(saved["result"])
    assert [(each.by, each.args) for each in paused.decisions] == [("lee", {"amount": 100})]
    assert [(item.reason, item.note) for item in paused.pending] == [
        ("in_doubt", "The bank did not answer."),
        ("question", "Which card?"),
    ]
    paid = []
    agent = desk(store if source == "store" else None, paid)
    done = agent.resume(paused, results=dict(zip(ids(paused), ["wired", "Visa"])))
    assert done.text.endswith("paid 100 | wired | Visa") and paid == []


def test_the_latest_release_left_every_new_kind_of_record():
    stored = (RELEASES[-1] / "waiting.db").read_bytes()
    marks = [f'"type": "{name}"' for name in ("wait", "doubt", "inbox", "omit")]
    marks += ['"fork": {', '"budgets": [', '"detached": true', '"kind": "steer"', '"kind": "cancel"']
    assert [mark for mark in marks if mark.encode() not in stored] == []


if __name__ == "__main__":
    write(Path(sys.argv[1]))
