"""What is particular to DynamoDB: leases, clocks, throttling, lost replies, and large data."""

import json
import os
import random
import signal
import ssl
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import trustme

from ezai_lite import ConfigError, Limits, RunConflict, StoreError
from ezai_lite.store.dynamodb import DynamoDBStore
from ezai_lite.testing import call
from tests.agents import add, scripted
from tests.dynamo import operation, refusal
from tests.runtime.bank import Ledger
from tests.server import CUT, HANG, Reply, Server
from tests.stores import forked, is_free, open_store, stopping
from tests.support import wait_until

pytestmark = pytest.mark.slow

LARGE = random.Random(1).randbytes(450_000).hex()  # two parts, once it is compressed


@pytest.fixture
def store_url(dynamo):
    return dynamo.store_url


def kinds_in(dynamo):
    return sorted(item["pk"]["S"].partition("#")[0] for item in dynamo.items())


def at_request(dynamo, nth, fault):
    """From now, answer as usual but for the `nth` request, which goes to `fault`."""
    dynamo.steps[:] = [*[dynamo.answer] * nth, fault]


def losing_the_reply(dynamo, meanwhile=lambda: None):
    return lambda request: (dynamo.answer(request), meanwhile(), CUT)[-1]


@pytest.mark.parametrize(
    "options",
    [
        {"table": "a"},
        {"table": "dynamodb://runs"},
        {"region": "US East"},
        {"endpoint_url": "localhost:8000"},
        {"endpoint_url": "http://me:hunter2@localhost"},
        {"lease_s": 0},
        {"timeout_s": "5"},
        {"credentials": ("id", "hunter2")},
    ],
)
def test_a_senseless_option_is_refused_by_name(options):
    with pytest.raises(ConfigError, match=next(iter(options))) as refused:
        DynamoDBStore(
            **{"table": "runs", "region": "us-east-1", "endpoint_url": "http://localhost", **options}
        )
    assert "hunter2" not in str(refused.value)


def test_on_lambda_the_environment_says_everything_and_a_missing_table_names_the_remedy(dynamo, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setenv("AWS_ENDPOINT_URL_DYNAMODB", dynamo.url)
    with DynamoDBStore("not-" + dynamo.table) as store:
        assert dynamo.requests == []
        with pytest.raises(StoreError, match=r"create_table\(\)"):
            store.size("a")
        store.create_table()
        store.put("s", "k", "v")
        store.create_table()
        assert store.items("s") == [("k", "v")]


def test_creating_waits_for_the_table_and_refuses_one_with_other_keys(store, dynamo):
    table = {"TableStatus": "ACTIVE", "KeySchema": [{"AttributeName": "id", "KeyType": "HASH"}]}
    dynamo.steps += [{}, refusal("ResourceNotFoundException"), {"Table": table}]
    with pytest.raises(StoreError, match="table of its own"):
        store.create_table()


def test_a_wrong_key_is_refused_at_once_and_no_error_shows_a_secret(dynamo, moto_service):
    with open_store(dynamo.store_url, credentials=lambda: (moto_service.keys[0], "hunter2")) as store:
        with pytest.raises(StoreError, match="SignatureDoesNotMatch"):
            store.size("a")
        assert len(dynamo.requests) == 1
    quoting = "The signature does not match.\n\nThe Canonical String is\nx-amz-security-token:hunter2"
    dynamo.steps.append(refusal("InvalidSignatureException", message=quoting))
    with pytest.raises(StoreError, match="does not match") as failure:
        open_store(dynamo.store_url, credentials=lambda: ("id", "hunter2", "hunter2")).size("a")
    assert "hunter2" not in "".join(traceback.format_exception(failure.type, failure.value, None))


def test_keys_that_expired_early_are_fetched_again(dynamo, moto_service):
    keys = [moto_service.keys, ("old", "old")]
    dynamo.steps.append(refusal("ExpiredTokenException"))
    with open_store(dynamo.store_url, credentials=keys.pop) as store:
        assert (store.size("a"), keys) == (0, [])


def test_a_server_that_is_not_dynamodb_is_named(dynamo):
    with (
        Server(then=Reply("<html>")) as other,
        pytest.raises(StoreError, match="does not answer as DynamoDB"),
    ):
        open_store(f"dynamodb://runs?{other.url}").size("a")


def test_requests_take_the_environments_proxy_and_follow_no_redirect(dynamo, monkeypatch):
    for name in "no_proxy", "NO_PROXY":
        monkeypatch.setenv(name, "")
    moved = Reply(status=307, headers={"Location": dynamo.url})
    with Server(Reply({}), moved) as proxy, open_store(dynamo.store_url) as store:
        monkeypatch.setenv("http_proxy", proxy.url.replace("://", "://me:hunter2@"))
        assert store.size("a") == 0
        with pytest.raises(StoreError, match="HTTP 307"):
            store.size("a")
    assert [request.path for request in proxy.requests] == [f"{dynamo.url}/"] * 2
    assert proxy.requests[0].headers["Proxy-Authorization"] == "Basic bWU6aHVudGVyMg=="
    assert dynamo.requests == []


@pytest.mark.parametrize(
    "proxy", ["http://me:hunter2@", "http://me:hunter2@127.0.0.1:port", "ftp://127.0.0.1"]
)
def test_a_proxy_that_is_no_address_is_named_without_its_password(dynamo, monkeypatch, proxy):
    for name, value in ("no_proxy", ""), ("NO_PROXY", ""), ("http_proxy", proxy):
        monkeypatch.setenv(name, value)
    with pytest.raises(StoreError, match="or its proxy, is no valid address") as raised:
        open_store(dynamo.store_url).size("a")
    assert "hunter2" not in "".join(traceback.format_exception(None, raised.value, None))


def test_tls_is_verified_against_the_ca_in_the_environment(dynamo, monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with Server(then=Reply({}), tls=context) as server:
        url = f"dynamodb://runs?{server.url}"
        with pytest.raises(StoreError, match=r"certificate of .* is not trusted"):
            open_store(url).size("a")
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
        with pytest.raises(StoreError, match=r"CA bundle cannot be read.*ca\.pem"):
            open_store(url).size("a")
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        with open_store(url) as store:
            assert store.size("a") == 0
    assert len(server.requests) == 1


def test_a_run_reads_only_consistently_by_key_and_a_further_append_is_one_request(store, dynamo):
    scripted(call("add", a=1, b=1), "2", tools=[add], store=store).run("x", session_id="s", user_id="ada")
    reads = [request for request in dynamo.requests if operation(request) in ("GetItem", "Query")]
    assert reads and all(request.json["ConsistentRead"] for request in reads)
    store.append("a", 0, ["x"])
    dynamo.requests.clear()
    store.append("a", 1, ["y"], [("s", "k", "v")])
    assert list(map(operation, dynamo.requests)) == ["TransactWriteItems"]
    assert (store.read("a"), len(dynamo.requests)) == (["x", "y"], 2)


def test_a_page_and_a_logs_last_record_fetch_no_more_than_they_need(store, dynamo):
    for position in range(10):
        store.append("a", position, [str(position)], [("s", f"{position}{n}", "v") for n in range(5)])
    dynamo.requests.clear()
    assert (store.read("a", 9, 10), store.page("s", "", "30", 2)) == (["9"], [("31", "v"), ("32", "v")])
    assert [request.json.get("Limit") for request in dynamo.requests] == [None, 2, 3]


def test_a_lease_is_renewed_while_its_holder_lives_and_runs_out_when_it_is_killed(dynamo, store_url):
    def holder(pipe):
        with open_store(store_url, lease_s=1).claim("a"):
            pipe.send("held")
            time.sleep(100)

    dynamo.skips_waits = False
    with forked(holder) as pipe:
        pipe.recv()
        wait_until(lambda: len(dynamo.requests) > 8)  # renewals, for longer than one lease
        assert not is_free(store_url, "a")
    wait_until(lambda: is_free(store_url, "a"))
    assert dynamo.items() == []


@pytest.mark.parametrize("taken", [False, True])
def test_a_holder_frozen_past_its_lease_goes_on_only_if_nobody_took_over(store, store_url, taken):
    def holder(pipe):
        outcomes, own = [], open_store(store_url, lease_s=0.5)
        with own.claim("a"):
            pipe.send(os.getpid())
            pipe.recv()
            for act in (
                own.confirm,
                lambda log: own.append(log, 0, ["thawed"]),
                lambda _: own.put("s", "k", ""),
            ):
                try:
                    outcomes.append(act("a"))
                except RunConflict as conflict:
                    outcomes.append("lease_s=0.5" in str(conflict) and "lost")
        pipe.send(outcomes)

    with forked(holder) as pipe:
        pid = pipe.recv()
        os.kill(pid, signal.SIGSTOP)
        time.sleep(0.8)
        with store.claim("a" if taken else "b"):
            os.kill(pid, signal.SIGCONT)
            pipe.send("go on")
            assert pipe.recv() == (["lost", "lost", None] if taken else [None] * 3)
            assert store.read("a") == ([] if taken else ["thawed"])
            assert is_free(store_url, "a") is not taken  # it did not release the new holder's lease


@pytest.mark.parametrize("timeout_s", [None, 100], ids=["on the run's thread", "on a worker, as on Lambda"])
def test_a_run_frozen_in_a_tool_is_taken_over_and_thaws_to_hand_in_its_result_and_pay_nothing_more(
    store, store_url, tmp_path, timeout_s
):
    ledger = Ledger(tmp_path / "ledger")

    def holder(pipe):
        def pay(amount: int):
            ledger.add("paid", amount, "-")
            pipe.send(os.getpid())
            pipe.recv()
            return "receipt 7"

        own = open_store(store_url, lease_s=0.5)
        agent = scripted(call("pay", amount=1), call("pay", amount=2), "Done.", tools=[pay], store=own)
        with pytest.raises(RunConflict):
            agent.run("x", run_id="r", limits=Limits(timeout_s=timeout_s))
        pipe.send("fenced out")

    def pay(amount: int):
        ledger.add("paid", amount, "-")

    with forked(holder) as pipe:
        pid = pipe.recv()
        os.kill(pid, signal.SIGSTOP)
        wait_until(lambda: is_free(store_url, "run:r"))
        taken_over = scripted(tools=[pay], store=store).resume("r")
        assert [item.reason for item in taken_over.pending] == ["in_doubt"]
        os.kill(pid, signal.SIGCONT)
        pipe.send("go on")
        assert (pipe.recv(), ledger.amounts()) == ("fenced out", [1])
    [done] = scripted("Done.", tools=[pay], store=store).recover()
    assert (done.status, done.messages[-2].text, ledger.amounts()) == ("done", "receipt 7", [1])


@pytest.mark.parametrize("skew_s", [-30, 30, -3600])
def test_a_wrong_clock_neither_steals_a_lease_nor_loses_one(store_url, skew_s):
    def skewed(pipe):
        right = time.time
        time.time = lambda: right() + skew_s
        with open_store(store_url, lease_s=10).claim("theirs"):
            pipe.send(is_free(store_url, "ours"))
            pipe.recv()

    with open_store(store_url, lease_s=10) as store, store.claim("ours"), forked(skewed) as pipe:
        assert (pipe.recv(), is_free(store_url, "theirs")) == (False, False)


def test_a_forked_child_neither_has_nor_frees_its_parents_lease(store, store_url):
    def child(pipe):
        held.__exit__(None, None, None)
        with pytest.raises(RunConflict), store.claim("a"):
            pass
        pipe.send(store.append("a", 0, ["child"]))

    held = store.claim("a")
    with held, forked(child) as pipe:
        pipe.recv()
        assert (is_free(store_url, "a"), store.read("a")) == (False, ["child"])
    wait_until(lambda: "ezai-lease" not in [thread.name for thread in threading.enumerate()])


def test_a_run_gets_through_throttling_outages_and_lost_replies(store, dynamo):
    dynamo.keeps_alive = True
    chance, paid = random.Random(2), []
    faults = [
        refusal("ProvisionedThroughputExceededException"),
        refusal("ThrottlingException"),
        refusal("RequestLimitExceeded"),
        refusal("TransactionInProgressException"),
        refusal("TransactionCanceledException", CancellationReasons=[{"Code": "TransactionConflict"}]),
        refusal("TransactionCanceledException", CancellationReasons=[{"Code": "ThrottlingError"}]),
        refusal("InternalServerError", 500),
        Reply("<html>", 503),
        CUT,
        *[losing_the_reply(dynamo)] * 3,
    ]
    dynamo.then = lambda request: chance.choice(faults) if chance.random() < 0.4 else dynamo.answer

    def pay(amount: int):
        paid.append(amount)

    agent = scripted(*[call("pay", amount=n) for n in range(5)], "Paid.", tools=[pay], store=store)
    result = agent.run("x", run_id="r", session_id="s")
    assert (result.text, paid) == ("Paid.", [0, 1, 2, 3, 4])
    assert store.result("r").to_dict()["journal"] == result.to_dict()["journal"]
    assert "claim" not in kinds_in(dynamo)


@pytest.mark.parametrize("fault", [refusal("ThrottlingException"), HANG])
def test_waiting_ends_at_the_timeout_or_when_the_run_must_stop(store, store_url, dynamo, fault):
    dynamo.then = fault
    with pytest.raises(StoreError, match=r"timeout_s=0\.2: (Throttling|no answer)"):
        open_store(store_url, timeout_s=0.2).size("a")
    with stopping(0.1), pytest.raises(StoreError, match="its time is up"):
        store.size("a")


def test_deletions_that_were_throttled_in_part_are_sent_again(store, dynamo):
    def unprocessed(request):
        return {"UnprocessedItems": request.json["RequestItems"]}

    store.append("a", 0, ["x"])
    at_request(dynamo, 3, unprocessed)
    store.erase("a")
    assert dynamo.items() == []


def test_whichever_reply_is_lost_each_write_lands_once_and_leaves_nothing_over(store, dynamo):
    answered = set()

    def lose_each_first_reply(request):
        if request.body in answered or operation(request) in ("GetItem", "Query"):
            return dynamo.answer
        answered.add(request.body)
        return losing_the_reply(dynamo)

    dynamo.then = lose_each_first_reply
    with store.claim("a"):
        store.append("a", 0, ["x"], [("s", "k", "v")])
        store.append("a", 1, [LARGE], [("s", "k", LARGE)])
        store.put("s", "k", LARGE[::-1])
        assert (store.read("a"), store.items("s")) == (["x", LARGE], [("k", LARGE[::-1])])
        store.erase("a", [("s", "k", None)])
    assert dynamo.items() == []


def test_a_lost_reply_is_settled_by_who_wrote_and_not_by_what(store, store_url, dynamo):
    with open_store(store_url) as rival:
        at_request(dynamo, 0, losing_the_reply(dynamo, lambda: rival.append("a", 1, ["later"])))
        store.append("a", 0, ["x"])
        at_request(dynamo, 0, lambda request: rival.append("b", 0, ["x"]) or CUT)
        with pytest.raises(RunConflict):
            store.append("b", 0, ["x"])
    assert (store.read("a"), store.read("b")) == (["x", "later"], ["x"])


def test_a_large_write_cut_at_any_request_is_whole_or_absent_and_scrub_leaves_nothing(
    store, store_url, dynamo
):
    for nth in range(100):
        writer = open_store(store_url, timeout_s=0.001)  # it gives up at the first failure, as if killed
        dynamo.steps[:], dynamo.then = [dynamo.answer] * nth, CUT
        with suppress(StoreError):
            writer.append("a", 0, [LARGE], [("s", "k", "v")])
            writer.erase("a", [("s", "k", None)])
        finished, dynamo.then = dynamo.steps, dynamo.answer
        dynamo.steps = []
        store.scrub()
        assert (store.read("a"), store.items("s")) in [([], []), ([LARGE], [("k", "v")])]
        store.erase("a", [("s", "k", None)])
        assert dynamo.items() == []
        if finished:
            break
    assert 10 < nth < 99


@pytest.mark.parametrize("nth", [1, 2, 3])
def test_a_scrub_in_the_middle_of_a_large_write_only_makes_it_start_over(store, dynamo, nth):
    at_request(dynamo, nth, lambda request: store.scrub() or dynamo.answer)
    store.put("s", "k", LARGE)
    assert (store.items("s"), kinds_in(dynamo)) == ([("k", LARGE)], ["data", "data", "space"])


def test_a_reader_starts_again_when_a_large_value_or_a_log_changes_under_it(store, dynamo):
    store.append("a", 0, ["old", "old"], [("s", "k", LARGE)])
    at_request(dynamo, 1, lambda request: store.put("s", "k", "new") or dynamo.answer)
    assert store.items("s") == [("k", "new")]
    at_request(dynamo, 1, lambda request: store.erase("a") or dynamo.answer)
    assert store.read("a", 1) == []


def test_a_log_begins_again_beside_erased_records_that_are_not_yet_deleted(store, dynamo):
    for text in "abcd":
        store.append("a", 0, [text, text])
        assert (store.read("a"), store.read("a", 1)) == ([text, text], [text])
        at_request(dynamo, 2, refusal("AccessDeniedException"))
        store.erase("a")
        assert store.read("a") == []
    store.append("a", 0, ["kept"])
    assert len(dynamo.items()) == 10
    store.scrub()
    assert (store.read("a"), kinds_in(dynamo)) == (["kept"], ["log", "log"])


def test_a_log_with_a_hole_is_an_error_and_not_a_shorter_log(store, dynamo):
    def without_the_middle(request):
        reply = json.loads(dynamo.answer(request).body)
        return {**reply, "Items": reply["Items"][:2] + reply["Items"][3:]} if "Items" in reply else reply

    for position in range(3):
        store.append("a", position, ["x"])
    dynamo.then = without_the_middle
    with pytest.raises(StoreError, match="damaged"):
        store.read("a")


def test_values_that_together_outgrow_a_transaction_still_land_in_one(store):
    values = [(f"{number:02}", LARGE[:500_000]) for number in range(16)]
    store.append("a", 0, ["x"], [("s", key, value) for key, value in values])
    assert store.items("s") == values
    with pytest.raises(StoreError, match="95 values in one commit, not 96"):
        store.append("a", 1, ["y"], [("s", str(number), "") for number in range(96)])


def test_a_counter_that_many_swap_loses_no_update(store, store_url):
    def add_one(_):
        with open_store(store_url) as own:
            while True:
                with suppress(RunConflict):
                    size = own.size("budget")
                    [total] = own.read("budget", size - 1, size)
                    return own.append("budget", size, [str(int(total) + 1)])

    store.append("budget", 0, ["0"])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, range(12)))
    assert store.read("budget") == [str(number) for number in range(13)]
