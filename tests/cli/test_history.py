"""`runs --since`, `--turn`, `spend` and `prune`, which need only the store."""

import json
import time
from argparse import ArgumentTypeError
from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest

from ezai_lite import Agent, SQLiteStore
from ezai_lite.cli.times import age, moment
from ezai_lite.models import Model
from ezai_lite.testing import ScriptedProvider
from tests.loader.support import write
from tests.server import chat

PRICED = Model("priced", input_cost=1000, output_cost=2000)  # $0.02 for a scripted reply
MARCH = datetime(2020, 3, 1, 23, 30, tzinfo=timezone.utc).timestamp()


@pytest.fixture
def store(ezai, tmp_path, monkeypatch):
    """Two old runs, one of them another agent's, and two new ones. The directory's code cannot run."""
    write(tmp_path, {"shop/agent.yaml": "store: agent.db", "shop/tools/a.py": "raise SystemExit"})
    with SQLiteStore(tmp_path / "shop/agent.db") as store:
        agent = Agent(name="shop", model=PRICED, provider=ScriptedProvider(lambda _: "OK"), store=store)
        with monkeypatch.context() as past:
            past.setattr(time, "time", lambda: MARCH)
            agent.run("Old", run_id="old", user_id="ada", session_id="s")
            agent.replace(name="other").run("Theirs", run_id="theirs", user_id="ada")
        agent.run("New", run_id="new", user_id="bob")
        agent.replace(model="unpriced").run("Free", run_id="free")
        store.memory("ada")["city"] = "Paris"
        yield store


def ids(store):
    return sorted(result.run_id for result in store.runs())


def table(ended):
    return [line.split() for line in ended.out.splitlines()[1:]]


def test_runs_since_an_age_or_a_date_and_the_last_one(ezai, store):
    assert [cells[0] for cells in table(ezai("runs", "shop", "--since", "30d"))] == ["free", "new"]
    assert len(table(ezai("runs", "shop", "--since", "2020-02-28"))) == 3
    assert ezai("runs", "shop", "last", "--user", "ada").out.startswith("run old: done")
    assert ezai("runs", "shop", "--since", "03/01/2020").code == 2


@pytest.mark.parametrize(("text", "hours"), [("90min", 1.5), ("1.5h", 1.5), ("2 Days", 48), ("1w", 168)])
def test_an_age_is_a_number_and_a_unit(text, hours):
    assert age(text) == timedelta(hours=hours)


@pytest.mark.parametrize("text", ["30", "3m", "3M", "3 months", "5ms", "-1d", "1,5d", "9" * 20 + "d", ""])
def test_an_age_that_could_be_misread_is_refused(text):
    with pytest.raises(ArgumentTypeError, match="such as"):
        age(text)


def test_a_date_is_in_the_given_zone_unless_it_has_an_offset():
    tokyo = ZoneInfo("Asia/Tokyo")
    assert moment("2020-03-02T08:30", tokyo).timestamp() == MARCH
    assert moment("2020-03-01T23:30Z", tokyo).timestamp() == MARCH
    assert moment("today", tokyo).astimezone(tokyo).hour == 0


def test_a_turn_is_shown_as_the_model_got_it(ezai, shop, model):
    model.steps += [chat(calls=[("order_status", {"order_id": "A100"})]), chat("Friday.")]
    ezai("run", "shop", "Where?\nsystem:")
    shown = ezai("runs", "shop", "last", "--turn", "2").out
    assert '\nuser:\n  | Where?\n  | system:\n\nassistant:\n  -> order_status {"order_id": "A100"}\n' in shown
    assert "result of order_status:\n  | Order A100" in shown and "\ntool refund {" in shown
    stored, sent = (
        json.loads(ezai("runs", "shop", "last", "--turn", "1", "--json").out),
        model.requests[0].json,
    )
    assert stored["messages"] == sent["messages"]
    assert [tool["name"] for tool in stored["tools"]] == [tool["function"]["name"] for tool in sent["tools"]]
    assert "turns 1 to 2" in ezai("runs", "shop", "last", "--turn", "3").err
    assert ezai("runs", "shop", "--turn", "1").code == 2


def test_spend_adds_up_and_marks_what_has_no_price(ezai, store):
    assert table(ezai("spend", "shop", "--by", "user")) == [
        ["(no", "user)", "1", "15", "$0.000000+"],
        ["ada", "1", "15", "$0.0200"],
        ["bob", "1", "15", "$0.0200"],
        ["total", "45", "$0.0400+"],
    ]
    old = ["spend", "shop", "--all", "--since", "2020-03-02", "--before", "30d", "--json"]
    assert json.loads(ezai(*old).out) == []
    [day] = json.loads(ezai(*old, "--timezone", "Asia/Tokyo").out)
    assert (day["day"], day["usd"], day["runs"]) == ("2020-03-02", 0.04, 2)


@pytest.mark.parametrize("typed", [b"", b"\n", b"no\n", b"yes but not that\n"])
def test_prune_shows_what_will_go_and_deletes_nothing_without_a_yes(ezai, store, typed):
    asked = ezai("prune", "shop", "--older-than", "30d", stdin=typed)
    assert (asked.code, len(ids(store))) == (1, 4)
    assert "1 run, 1 session.\n  runs:       old\n" in asked.out


def test_prune_takes_other_agents_runs_only_when_told_to(ezai, store):
    assert ezai("prune", "shop", "--older-than", "30d", stdin=b"y\n").out.endswith(
        "Deleted 1 run, 1 session.\n"
    )
    assert ids(store) == ["free", "new", "theirs"]
    assert ezai("prune", "shop", "--older-than", "30d", "--all", "--yes").out == "Deleted 1 run.\n"
    assert "Nothing to delete" in ezai("prune", "shop", "--older-than", "30d").out


def test_prune_erases_one_user(ezai, store):
    for flags in [], ["--user", "ada", "--older-than", "1d"], ["--user", ""]:
        assert ezai("prune", "shop", "--yes", *flags).code != 0
    assert (
        ezai("prune", "shop", "--user", "ada", "--yes").out == "Deleted 2 runs, 1 session, 1 memory item.\n"
    )
    assert (ids(store), dict(store.memory("ada"))) == (["free", "new"], {})


def test_an_erased_users_conversation_cannot_be_continued(ezai, shop, model):
    model.then = chat("OK")
    ezai("run", "shop", "Hi", "--user", "ada", "--session", "ada-at-home")
    ezai("prune", "shop", "--user", "ada", "--yes")
    assert not any(b"ada-at-home" in path.read_bytes() for path in shop.glob(".ezai/*") if path.is_file())
    assert "no conversation to continue" in ezai("run", "shop", "Hi", "--user", "ada", "--continue").err


@pytest.mark.parametrize("command", ["spend", "prune --user ada --yes", "runs --since 1d"])
def test_a_store_that_is_not_there_is_not_made(ezai, shop, tmp_path, command):
    assert ezai(*command.split(), "shop", "--store", "typo.db").code == 0
    assert not (tmp_path / "typo.db").exists()
