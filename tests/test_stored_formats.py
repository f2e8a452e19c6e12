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

from ezai_lite import Compaction, ContextBuilder, File, Message, Result, SQLiteStore, Usage, tool
from ezai_lite.testing import call
from tests.agents import ids, reply, scripted, sent, texts
from tests.runtime.bank import ANSWER, Ledger, settle, team
from tests.stores import only_on

RELEASES = sorted((Path(__file__).parent / "fixtures").glob("release_*"))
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


def test_a_turn_is_given_back_without_its_prompt_and_can_be_forked(old, release):
    request = old.request(old.runs(user_id="ada")[2], turn=1)
    assert texts(request.messages) == ["a", "1", "b"] and "instructions" in request.missing[0]
    ledger = Ledger(release / "ledger")
    assert team(old, ledger).fork("settled", turn=2).text == ANSWER and ledger.amounts() == []


if __name__ == "__main__":
    write(Path(sys.argv[1]))
