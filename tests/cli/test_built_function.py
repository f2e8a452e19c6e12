"""The scaffold, built, and run by AWS's own runtime client against moto and a stand-in for Bedrock."""

import json
import shutil

import pytest

from tests.channels.lambda_rig import Instance, install_alone, trust_by_default
from tests.dynamo import REGION
from tests.providers.converse import converse
from tests.server import HANG, Server

pytest.importorskip("awslambdaric")
pytestmark = pytest.mark.slow

PAYING_TOOL = '''
import os

import requests

from ezai_lite import tool


@tool
def pay(order_id: str) -> str:
    """Pay for an order."""
    return requests.post(os.environ["BANK"], json=order_id).text
'''


def model(request):
    """Pays when told to, repeats a tool's result, and otherwise repeats all that the user has said."""
    messages = request.json["messages"]
    last = messages[-1]["content"][0]
    if "toolResult" in last:
        return converse(last["toolResult"]["content"][0]["text"])
    if last["text"].startswith("pay "):
        return converse("", calls=[("pay", {"order_id": last["text"][4:]})])
    return converse("|".join(each["content"][0]["text"] for each in messages if each["role"] == "user"))


def test_the_zip_chats_across_cold_instances_pauses_is_killed_and_pays_once(
    ezai, tmp_path, dynamo, monkeypatch
):
    tls, _ = trust_by_default(tmp_path / "trust", monkeypatch)
    assert ezai("init", "shop", "--model", "bedrock:us.amazon.nova-2-lite-v1:0").code == 0
    (tmp_path / "shop/tools/bank.py").write_text(PAYING_TOOL)
    settings = tmp_path / "shop/agent.yaml"
    settings.write_text(settings.read_text().replace("refund]", "refund, pay]"))
    assert ezai("build", "shop").code == 0
    task, runtime = tmp_path / "task", install_alone(tmp_path / "runtime", "awslambdaric")
    shutil.unpack_archive(tmp_path / "shop/.ezai/build/function.zip", task)
    for path in [task, *task.rglob("*")]:
        path.chmod(0o555)

    def files():  # root can write all the same
        return {path: path.stat().st_mtime_ns for path in task.rglob("*")}

    def cold():
        variables = {
            "EZAI_STORE": f"dynamodb://{dynamo.table}",
            "BANK": bank.url,
            "AWS_REGION": REGION,
            "AWS_ACCESS_KEY_ID": dynamo.moto.keys[0],
            "AWS_SECRET_ACCESS_KEY": dynamo.moto.keys[1],
            "AWS_ENDPOINT_URL_DYNAMODB": dynamo.url,
            "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": bedrock.url,
        }
        return Instance(task, [runtime], variables)

    def over_http(instance, path, body):
        event = {"rawPath": path, "requestContext": {"http": {"method": "POST"}}, "body": json.dumps(body)}
        return json.loads(instance.invoke(event)["body"])

    def approval(run):
        assert run["status"] == "paused", run
        return {"run_id": run["run_id"], "approve": [run["pending"][0]["id"]]}

    before = files()
    with Server(then=model, tls=tls) as bedrock, Server({"receipt": 1}, HANG) as bank:
        with cold() as instance:
            assert over_http(instance, "/chat", {"input": "one", "session_id": "s"})["output"] == "one"
        with cold() as instance:
            assert over_http(instance, "/chat", {"input": "two", "session_id": "s"})["output"] == "one|two"
            first = approval(instance.invoke({"input": "pay A1", "session_id": "s"}))
            second = approval(instance.invoke({"input": "pay A2"}))
        assert bank.requests == []

        # Killed after paying, while the model thinks: the timer finishes the run.
        asked = len(bedrock.requests)
        bedrock.steps.append(HANG)
        with cold() as instance:
            instance.send(first)
            bedrock.wait_for(asked + 1)
        with cold() as instance:
            recovered = instance.invoke({"recover": True})["recovered"]
            assert recovered == [{"run_id": first["run_id"], "status": "done"}]
            assert instance.invoke(first)["output"] == '{"receipt": 1}'

            # Killed while paying: the same approval, sent again, leaves the call to a person.
            instance.send(second)
            bank.wait_for(2)
        with cold() as instance:
            [pending] = instance.invoke(second)["pending"]
            assert pending["reason"] == "in_doubt"
            settled = {"run_id": second["run_id"], "results": {pending["id"]: "It went through."}}
            assert instance.invoke(settled)["output"] == "It went through."
    assert [request.json for request in bank.requests] == ["A1", "A2"]
    assert all("/bedrock/aws4_request" in request.headers["Authorization"] for request in bedrock.requests)
    assert files() == before
    assert len(list(task.glob("certifi/cacert.pem.*/*"))) > 100
