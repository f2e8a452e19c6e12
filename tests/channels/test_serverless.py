import base64
import json
import time
from types import SimpleNamespace

import pytest

from ezai_lite import ConfigError, Limits, ProviderError, RunContext, SQLiteStore
from ezai_lite.channels import lambda_handler
from ezai_lite.schedules import Schedule
from ezai_lite.testing import call
from tests.channels.served import Stall, after_tool, refunder, scripted


def context(seconds=600, request_id=None):
    return SimpleNamespace(get_remaining_time_in_millis=lambda: seconds * 1000, aws_request_id=request_id)


def function_url(path, body=None, stage="$default", **headers):
    path, _, query = path.partition("?")
    return {
        "version": "2.0",
        "rawPath": path,
        "rawQueryString": query,
        "headers": {"host": "f.example", **headers},
        "requestContext": {
            "stage": stage,
            "http": {"method": "POST" if body else "GET", "sourceIp": "192.0.2.1"},
        },
        "body": base64.b64encode(json.dumps(body, ensure_ascii=False).encode()).decode() if body else None,
        "isBase64Encoded": bool(body),
    }


def http_api(path, body):
    return function_url("/prod" + path, body, stage="prod")


def rest_api(path, body):
    return {
        "httpMethod": "POST",
        "path": "/agent" + path,
        "pathParameters": {"proxy": path[1:]},
        "headers": None,
        "queryStringParameters": None,
        "requestContext": {"stage": "prod", "identity": {"sourceIp": "192.0.2.1"}},
        "body": json.dumps(body, ensure_ascii=False),
    }


@pytest.mark.parametrize("event", [function_url, http_api, rest_api])
def test_http_events_take_the_same_requests(event):
    handler = lambda_handler(scripted())
    reply = handler(event("/chat", {"input": "Grüße"}), context())
    assert (reply["statusCode"], json.loads(reply["body"])["output"]) == (200, "Grüße")
    assert "event: run_done" in handler(event("/chat", {"input": "hi", "stream": True}), context())["body"]
    reply = handler(
        event("/v1/chat/completions", {"messages": [{"role": "user", "content": "hi"}]}), context()
    )
    assert json.loads(reply["body"])["choices"][0]["message"]["content"] == "hi"
    assert handler(event("/chat", {"text": "hi"}), context())["statusCode"] == 400


def test_http_events_are_guarded_and_an_open_function_lists_nothing():
    agent = scripted(store=SQLiteStore(":memory:"))
    assert lambda_handler(agent)(function_url("/runs"), context())["statusCode"] == 403
    handler = lambda_handler(agent, token="k", authenticate=lambda environ: environ["aws.event"]["user"])
    assert handler({**function_url("/runs"), "user": "ann"}, context())["statusCode"] == 401
    for user in "ann", "bob":
        handler({"input": user, "user_id": user}, context())
    reply = handler({**function_url("/runs?status=done", authorization="Bearer k"), "user": "ann"}, context())
    assert [run["output"] for run in json.loads(reply["body"])["runs"]] == ["ann"]


def test_a_journal_travels_only_in_direct_invocations():
    handler = lambda_handler(refunder(paid := []))
    assert "saved" not in json.loads(handler(function_url("/chat", {"input": "hi"}), context())["body"])
    paused = json.loads(json.dumps(handler({"input": "hi"}, context())))
    approval = {"saved": paused["saved"], "approve": [paused["pending"][0]["id"]]}
    assert handler(function_url("/chat", approval), context())["statusCode"] == 400
    assert paid == []
    done = handler(approval, context())
    assert (done["output"], done["run_id"], paid) == ("finished", paused["run_id"], [40])
    assert "saved" not in done


def test_a_redelivered_event_is_not_a_second_run():
    handler = lambda_handler(scripted(store=SQLiteStore(":memory:")))
    first, again, other = (handler({"input": "hi"}, context(request_id=id))["run_id"] for id in "aab")
    assert first == again != other


def test_direct_failures_are_answers_but_a_foreign_event_is_an_error():
    handler = lambda_handler(scripted([ProviderError("overloaded"), "mended"]))
    failed = handler({"input": "hi"}, None)
    assert (failed["error"], failed["status"]) == ("overloaded", "failed")
    assert handler({"saved": failed["saved"]}, None)["output"] == "mended"
    for event in {"input": 5}, {"saved": {}}, {"saved": failed["saved"], "input": "hi"}, {"run_id": "r"}:
        assert list(handler(event, None)) == ["error"]
    for event in {"Records": []}, None, "hi":
        with pytest.raises(ConfigError, match="no request"):
            handler(event, None)


@pytest.mark.slow
@pytest.mark.parametrize("delegated", [False, True])
def test_a_step_that_reaches_into_the_margin_finishes_and_the_next_one_waits(delegated):
    paid = []

    def pay() -> str:
        """Pay."""
        paid.append(1)
        time.sleep(max(0, began + 3.1 - time.monotonic()))  # 6 s may be used, and the last half is margin
        return "paid"

    agent = scripted(after_tool(call("pay")), name="payer", tools=[pay])
    if delegated:
        agent = scripted(after_tool(call("payer", task="pay")), tools=[agent.as_tool()])
    handler = lambda_handler(agent.replace(store=SQLiteStore(":memory:")))
    began = time.monotonic()
    reply = handler(function_url("/chat", {"input": "hi"}), context(7))
    stopped = json.loads(reply["body"])
    assert (reply["statusCode"], stopped["status"], stopped["pending"]) == (202, "stopped", [])
    assert "error" not in stopped
    done = handler(function_url("/chat", {"run_id": stopped["run_id"]}), context())
    assert (json.loads(done["body"])["output"], paid) == ("finished", [1])


@pytest.mark.slow
def test_a_tool_that_outlasts_the_invocation_is_in_doubt_until_its_result_is_given():
    stall = Stall()
    handler = lambda_handler(stall.agent(), margin_s=0)
    stopped = handler({"input": "hi"}, context(3))
    stall.release.set()
    [pending] = stopped["pending"]
    assert (stopped["status"], pending["reason"]) == ("stopped", "in_doubt")
    assert (
        handler({"saved": stopped["saved"], "results": {pending["id"]: "ok"}}, context())["status"] == "done"
    )


def test_the_agents_own_timeout_holds_and_is_an_error_where_nothing_can_resume():
    handler = lambda_handler(scripted(limits=Limits(timeout_s=0)))
    assert handler(function_url("/chat", {"input": "hi"}), context())["statusCode"] == 504
    assert handler({"input": "hi"}, context())["status"] == "stopped"


def queue(*bodies, name="jobs"):
    arn = f"arn:aws:sqs:us-east-1:123456789012:{name}"
    message = {"eventSource": "aws:sqs", "eventSourceARN": arn, "attributes": {"MessageGroupId": "g"}}
    return {"Records": [{**message, "messageId": f"m{n}", "body": body} for n, body in enumerate(bodies)]}


def handed_back(reply):
    return [failure["itemIdentifier"] for failure in reply["batchItemFailures"]]


def failing_at_bad(request):
    if request.messages[-1].text == "bad":
        raise ProviderError("overloaded")
    return "good"


@pytest.mark.parametrize(("name", "again"), [("jobs", ["m1"]), ("jobs.fifo", ["m1", "m2"])])
def test_a_batch_hands_back_what_failed_and_from_a_fifo_queue_all_behind_it(name, again):
    store = SQLiteStore(":memory:")
    handler = lambda_handler(scripted(failing_at_bad, store=store))
    assert handed_back(handler(queue("a", "bad", "c", name=name), context())) == again
    assert {run.run_id for run in store.runs("done")} == {"m0", "m1", "m2"} - set(again)


def test_a_message_that_comes_again_is_its_first_run_and_a_body_is_never_a_decision():
    agent = refunder(paid := [], store=SQLiteStore(":memory:"))
    handler = lambda_handler(agent)
    paused = handler({"input": "hi"}, context())
    approval = json.dumps({"run_id": paused["run_id"], "approve": [paused["pending"][0]["id"]]})
    for _ in range(2):
        assert handed_back(handler(queue(approval), context())) == []
    assert (paid, len(agent.provider.requests)) == ([], 2)
    assert agent.store.result("m0").messages[0].text == approval


def test_a_message_is_kept_if_there_is_no_time_for_it_or_nowhere_to_keep_its_pause():
    agent = refunder([])
    assert handed_back(lambda_handler(agent)(queue("a", "b"), context(0))) == ["m0", "m1"]
    assert agent.provider.requests == []
    assert handed_back(lambda_handler(agent)(queue("a"), context())) == ["m0"]


@pytest.mark.parametrize(
    "event",
    [
        {"Records": [{"eventSource": "aws:s3", "s3": {}}]},
        {"Records": [{"EventSource": "aws:sns", "Sns": {"Message": "hi"}}]},
        {"source": "aws.scheduler", "detail-type": "Scheduled Event", "detail": "{}", "time": "2027-01-04"},
        {"requestContext": {"routeKey": "$connect", "connectionId": "c"}},
        {"recover": False},
        {},
    ],
)
def test_an_event_of_another_service_raises_so_that_its_sender_does_not_forget_it(event):
    with pytest.raises(ConfigError, match="no request"):
        lambda_handler(scripted(store=SQLiteStore(":memory:")))(event, context())


@pytest.mark.parametrize("has_lists", [False, True])
def test_a_load_balancer_is_answered_in_the_form_that_it_sent(has_lists):
    def event(path, query, token="k"):
        given = {"headers": {"authorization": f"Bearer {token}"}, "queryStringParameters": query}
        if has_lists:
            given = {
                "multiValue" + key[0].upper() + key[1:]: {name: [value] for name, value in values.items()}
                for key, values in given.items()
            }
        return {"requestContext": {"elb": {}}, "httpMethod": "GET", "path": path, "body": "", **given}

    agent = scripted(store=SQLiteStore(":memory:"))
    for session_id in "a b", "other":
        agent.run(session_id, session_id=session_id)
    handler = lambda_handler(agent, token="k")
    reply = handler(event("/runs", {"session_id": "a%20b"}), context())
    assert [run["output"] for run in json.loads(reply["body"])["runs"]] == ["a b"]
    assert ("headers" in reply, "multiValueHeaders" in reply) == (not has_lists, has_lists)
    kind = reply["multiValueHeaders"]["Content-Type"] if has_lists else [reply["headers"]["Content-Type"]]
    assert kind == ["application/json"]
    assert handler(event("/runs", {}, token="wrong"), context())["statusCode"] == 401


TICK = {"schedule": "daily", "time": "2027-01-04T09:00:00Z"}


def daily(agent, reports, **options):
    schedule = Schedule(name="daily", cron="0 9 * * *", input="report", deliver=reports.append)
    return lambda_handler(agent, schedules=[schedule], **options)


def test_a_tick_that_comes_twice_fires_once_and_a_wrong_one_raises():
    handler = daily(scripted(store=SQLiteStore(":memory:")), reports := [])
    assert [handler(TICK, context())["status"] for _ in range(2)] == ["done", "skipped"]
    assert [report["text"] for report in reports] == ["report"]
    for change, words in ({"schedule": "x"}, "there are: daily"), ({"time": "<soon>"}, "time is like"):
        with pytest.raises(ConfigError, match=words):
            handler({**TICK, **change}, context())


def test_the_timer_finishes_a_tick_that_ran_out_of_time_and_delivers_it_once():
    agent = scripted(store=SQLiteStore(":memory:"))
    handler = daily(agent, reports := [])
    stopped = handler(TICK, context(0))
    assert (stopped["status"], reports) == ("stopped", [])
    assert handler({"recover": True}, context(0)) == {"recovered": []}
    assert handler({"recover": True}, context()) == {
        "recovered": [{"run_id": stopped["run_id"], "status": "done"}]
    }
    assert handler({"recover": True}, context()) == {"recovered": []}
    assert [report["text"] for report in reports] == ["report"]


def test_a_scheduled_run_that_is_approved_later_is_delivered_then():
    handler = daily(refunder(paid := [], store=SQLiteStore(":memory:")), reports := [])
    paused = handler(TICK, context())
    for _ in range(2):
        handler({"run_id": paused["run_id"], "approve": [paused["pending"][0]["id"]]}, context())
    assert ([report["status"] for report in reports], paid) == (["paused", "done"], [40])


def test_the_timer_takes_up_a_run_that_stopped_between_steps_with_its_users_deps():
    seen = []

    def look(ctx: RunContext) -> str:
        """Look."""
        seen.append(ctx.deps)
        return "seen"

    def model(request):
        if len(agent.provider.requests) == 1:
            time.sleep(max(0, began + 0.5 - time.monotonic()))  # of 0.9 s, the second half is margin
        return after_tool(call("look"))(request)

    agent = scripted(model, tools=[look], store=SQLiteStore(":memory:"))
    handler = lambda_handler(agent, deps=lambda environ: {"user": environ.get("ezai.user_id")})
    began = time.monotonic()
    stopped = handler({"input": "hi", "user_id": "ann"}, context(1.2))
    assert (stopped["status"], stopped["stop_reason"], seen) == ("stopped", "deadline", [])
    assert [run["status"] for run in handler({"recover": True}, context())["recovered"]] == ["done"]
    assert seen == [{"user": "ann"}]
