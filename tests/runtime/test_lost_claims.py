"""PostgreSQL drops a run's connection, and with it the claim, while the run's process lives on."""

import itertools

import pytest

from ezai_lite import Agent, EzaiError, RunConflict
from ezai_lite.testing import ScriptedProvider, call
from tests.agents import scripted, sent
from tests.runtime.bank import AMOUNTS, ANSWER, Ledger, settle, team
from tests.stores import open_store, sql
from tests.support import wait_until

pytestmark = pytest.mark.slow

VICTIM = "application_name = 'victim' AND datname = current_database()"


@pytest.fixture
def victim(postgres_url):
    with open_store(postgres_url + "?application_name=victim") as store:
        yield store


@pytest.fixture
def other(postgres_url):
    with open_store(postgres_url) as store:
        yield store


def drop_connection(url):
    sql(url, f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {VICTIM}")
    wait_until(lambda: not sql(url, f"SELECT 1 FROM pg_stat_activity WHERE {VICTIM}"))


class Frozen:
    """A store whose process stands still around its nth commit, while `meanwhile` happens elsewhere."""

    def __init__(self, store, nth, after, meanwhile):
        self.store, self.left, self.after, self.meanwhile = store, nth, after, meanwhile

    def __getattr__(self, name):
        return getattr(self.store, name)

    def append(self, *arguments):
        self.left -= 1
        if self.left == 0 and not self.after:
            self.meanwhile()
        self.store.append(*arguments)
        if self.left == 0 and self.after:
            self.meanwhile()


@pytest.mark.timeout(400)
@pytest.mark.parametrize("taken_by", ["resume", pytest.param("new message", marks=pytest.mark.long)])
def test_a_team_that_loses_its_claim_at_any_record_pays_once_and_loses_no_result(
    postgres_url, victim, other, tmp_path, taken_by
):
    for nth in itertools.count(1):
        ledger = Ledger(tmp_path / str(nth))

        def take_over(nth=nth, ledger=ledger):
            drop_connection(postgres_url)
            if taken_by == "resume":  # as far as it gets without anyone deciding
                team(other, ledger).run("Settle it.", run_id=nth, session_id=nth)
            else:
                scripted("Hello.", store=other).run("Hello?", session_id=nth)
            take_over.paid = ledger.amounts()

        frozen, on_error = Frozen(victim, nth, False, take_over), []
        try:
            settle(team(frozen, ledger).replace(parallel_tools=False), ledger, nth)
        except EzaiError as error:
            assert isinstance(error, RunConflict), (nth, error)
            on_error = [each.output for each in error.result.calls] if error.result else []
        if frozen.left > 0:
            break
        amounts = ledger.amounts()
        assert len(set(amounts)) == len(amounts), nth
        if taken_by == "new message" and other.result(nth).stop_reason == "superseded" and nth > 2:
            assert amounts == take_over.paid, nth  # nothing of a superseded run goes on to pay
        journals = "".join(
            bytes(row[0]).decode() for row in sql(postgres_url, "SELECT record FROM ezai_records")
        )
        for amount, key in ledger.lines("paid"):
            is_in_inbox = f'"call": "{key}"' in journals
            is_journaled = any(f"paid {amount}" in each.output for each in calls_in_tree(other, nth))
            assert is_journaled or (is_in_inbox and f"paid {amount}" in on_error), (nth, amount)
        if taken_by == "resume":
            assert settle(team(other, ledger), ledger, nth).text == ANSWER and ledger.amounts() == AMOUNTS
        sql(postgres_url, "DELETE FROM ezai_records")
    assert nth > 45


def calls_in_tree(store, run_id):
    runs = store.result(run_id).to_dict()["journal"]
    return [each for id in runs if (result := store.result(id)) for each in result.calls]


def test_superseding_fences_a_delegate_that_waits_for_its_model(postgres_url, victim, other):
    paid = []

    def model(request):
        drop_connection(postgres_url)
        scripted("ok", store=other).run("Never mind.", session_id="s")
        return call("pay")

    clerk = Agent(name="clerk", provider=ScriptedProvider(model), tools=[Pay(paid).pay])
    with pytest.raises(RunConflict):
        scripted(call("clerk", task="Pay."), tools=[clerk.as_tool()], store=victim).run("x", session_id="s")
    assert paid == []


def test_superseding_fences_a_delegate_that_has_written_nothing(postgres_url, victim, other):
    paid = []

    def take_over(text):
        drop_connection(postgres_url)
        scripted("ok", store=other).run("Never mind.", session_id="s")

    clerk = scripted(call("pay"), "ok", name="clerk", tools=[Pay(paid).pay], guardrails=[take_over])
    with pytest.raises(RunConflict):
        scripted(call("clerk", task="Pay."), tools=[clerk.as_tool()], store=victim).run("x", session_id="s")
    assert paid == []


class Pay:
    def __init__(self, paid):
        self.paid = paid

    def pay(self):
        self.paid.append(1)


def test_a_result_that_was_fenced_out_settles_its_call_in_doubt(postgres_url, victim, other):
    def pay():
        drop_connection(postgres_url)
        [item] = successor.resume("r").pending
        assert item.reason == "in_doubt"
        return "receipt 7"

    successor = scripted("Paid.", tools=[pay], store=other)
    with pytest.raises(RunConflict) as caught:
        scripted(call("pay"), tools=[pay], store=victim).run("x", run_id="r")
    assert caught.value.result.calls[0].output == "receipt 7"
    assert [result.text for result in successor.recover()] == ["Paid."]
    assert sent(successor)[-1].text == "receipt 7"
