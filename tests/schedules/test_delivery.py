"""A scheduled run's outcome reaches a URL or a function, however the run ends."""

import pytest

from ezai_lite import Agent, ConfigError, ProviderError, SQLiteStore, tool
from ezai_lite.schedules import Schedule, Scheduler
from ezai_lite.testing import ScriptedProvider, call
from tests.server import RESET, Reply, Server
from tests.support import free_port

SECRET = "/services/T0/B0/hunter2hunter2"


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr("ezai_lite.transport.retry.FIRST_DELAY_S", 0.001)


@tool(needs_approval=True)
def refund(order: str) -> str:
    return "paid"


def scheduler_for(deliver, *steps, **options):
    agent = Agent(name="bot", provider=ScriptedProvider(list(steps)), tools=[refund], **options)
    return Scheduler(agent, [Schedule(name="digest", cron="@daily", input="Go", deliver=deliver)])


def test_a_url_gets_json_whose_text_cannot_ping_or_disguise_a_link_in_slack():
    answer = "1 < 2 & <b>é</b> <!channel> <@U1> <https://a.example|b.example>"
    with Server(Reply("ok")) as hook:
        result = scheduler_for(hook.url + SECRET, answer).fire("digest")
    [request] = hook.requests
    sent = request.json
    assert sent["text"] == "1 < 2 & <b>é</b> &lt;!channel> &lt;@U1> &lt;https://a.example|b.example>"
    assert (request.path, sent["output"], sent["status"], sent["run_id"]) == (
        SECRET,
        answer,
        "done",
        result.run_id,
    )


def test_a_function_hears_of_a_failure_and_of_a_run_that_could_not_begin():
    reports = []
    with pytest.raises(ProviderError):
        scheduler_for(reports.append, ProviderError("the model is down")).fire("digest")
    schedule = Schedule(name="digest", cron="@daily", input="Go", deliver=reports.append)
    with pytest.raises(ConfigError):
        Scheduler(Agent(model="openai:gpt-4o"), [schedule]).fire("digest")
    assert [report["status"] for report in reports] == ["failed"] * 2
    assert "digest failed" in reports[0]["text"] and "the model is down" in reports[0]["text"]
    assert "OPENAI_API_KEY" in reports[1]["text"]


def test_a_pause_is_delivered_and_so_is_the_run_once_it_is_finished_elsewhere():
    reports = []
    with SQLiteStore(":memory:") as store:
        scheduler = scheduler_for(
            reports.append, call("refund", order="A1"), "Paid.", "A.", "B.", store=store
        )
        agent, paused = scheduler.agent, scheduler.fire("digest")
        assert scheduler.deliver(agent.resume(paused.run_id, approve=paused.pending))
        assert not scheduler.deliver(agent.run("Hi", run_id="schedule:bot:digest:20260105T0800Z"))
        assert not scheduler.deliver(agent.run("Hi", run_id="schedule:bot:digest:2:x", trigger="schedule"))
    first, second = reports
    assert first["pending"] == [
        {"id": paused.pending[0].id, "name": "refund", "args": {"order": "A1"}, "reason": "approval"}
    ]
    assert "paused for refund" in first["text"] and paused.run_id in first["text"]
    assert (second["status"], second["text"]) == ("done", "Paid.")


def test_a_passing_failure_is_tried_again_under_one_key():
    with Server(RESET, Reply("", 429, {"Retry-After": "0"}), Reply("", 503), Reply("ok")) as hook:
        scheduler = scheduler_for(hook.url, "Done.")
        scheduler.fire("digest")
    assert (len(hook.requests), scheduler.undelivered) == (4, 0)
    assert len({request.headers["Idempotency-Key"] for request in hook.requests}) == 1


@pytest.mark.parametrize(("status", "attempts"), [(500, 4), (404, 1), (307, 1)])
def test_a_delivery_that_is_given_up_is_logged_without_the_url(caplog, status, attempts):
    caplog.set_level("DEBUG", "ezai_lite")
    with Server(then=Reply(f"no {SECRET}", status, {"Location": "/elsewhere"})) as hook:
        scheduler = scheduler_for(hook.url + SECRET, "Done.")
        assert scheduler.fire("digest").text == "Done."
    assert (len(hook.requests), scheduler.undelivered) == (attempts, 1)
    assert f"answered {status}" in caplog.text
    assert "hunter2" not in caplog.text + repr(scheduler.schedules)


def test_neither_a_dead_host_nor_a_functions_error_puts_the_url_in_the_log(caplog):
    import requests

    url = f"http://127.0.0.1:{free_port()}{SECRET}"
    for deliver in url, lambda report: requests.post(url, json=report):
        scheduler_for(deliver, "Done.").fire("digest")
    assert caplog.text.count("(attempts: 4)") == 2 and "hunter2" not in caplog.text


@pytest.mark.parametrize("deliver", ["hooks.example.com/hunter2", "ftp://example.com/hunter2", "", 5])
def test_what_is_neither_a_url_nor_a_function_is_refused_unquoted(deliver):
    with pytest.raises(ConfigError, match="deliver takes a URL") as caught:
        scheduler_for(deliver)
    assert "hunter2" not in str(caught.value)
