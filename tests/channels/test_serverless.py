import base64
import json
import time
from types import SimpleNamespace

import pytest

from ezai_lite import ConfigError, Limits, ProviderError, SQLiteStore
from ezai_lite.channels import lambda_handler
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
