"""A built function's cold start, beside a bare boto3 handler that does the same turn.

The turn reads a session from DynamoDB, calls Bedrock, a tool and Bedrock again, and stores the session. Both
handlers run under AWS's runtime client with bytecode for everything, and talk to moto and a stand-in.
"""

import compileall
import contextlib
import io
import shutil
import statistics
import tempfile
import uuid
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import pytest

from ezai_lite.cli import main
from tests.channels.lambda_rig import Instance, install_alone, trust_by_default
from tests.dynamo import REGION, Dynamo, Moto, open_dynamodb
from tests.providers.converse import converse
from tests.server import Server

from .report import figure, print_table, verdict
from .rig import children_cpu_s

MODEL = "us.amazon.nova-2-lite-v1:0"
TARGET = 0.6
BARE = f"""
import json, os
import boto3

bedrock, dynamodb = boto3.client("bedrock-runtime"), boto3.client("dynamodb")
table = os.environ["EZAI_STORE"].removeprefix("dynamodb://")
schema = dict(type="object", properties=dict(order_id=dict(type="string")))
tools = dict(tools=[dict(toolSpec=dict(name="order_status", inputSchema=dict(json=schema)))])


def handler(event, context):
    key = dict(pk=dict(S=event["session_id"]), sk=dict(S="-"))
    item = dynamodb.get_item(TableName=table, Key=key, ConsistentRead=True).get("Item")
    messages = json.loads(item["messages"]["S"]) if item else []
    content = [dict(text=event["input"])]
    while content:
        messages.append(dict(role="user", content=content))
        reply = bedrock.converse(modelId={MODEL!r}, messages=messages, toolConfig=tools)["output"]["message"]
        messages.append(reply)
        ids = [block["toolUse"]["toolUseId"] for block in reply["content"] if "toolUse" in block]
        content = [dict(toolResult=dict(toolUseId=id, content=[dict(text="shipped")])) for id in ids]
    dynamodb.put_item(TableName=table, Item=dict(key, messages=dict(S=json.dumps(messages))))
    return dict(output=reply["content"][0]["text"])
"""


def print_cold_start(rounds):
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        folder, moto = Path(scratch), Moto(patch)
        tls, bundle = trust_by_default(folder / "trust", patch)
        one, bare = _built(folder / "one", only_tool=True), _bare(folder, bundle)
        scaffold = _built(folder / "all", only_tool=False)
        runtime = install_alone(folder / "runtime", "awslambdaric")
        compileall.compile_dir(runtime, quiet=2)
        patch.setenv("REQUESTS_CA_BUNDLE", str(bundle))  # for this process, which makes the table
        secure, requests = _measure([one, scaffold, bare], runtime, moto, rounds, tls)
        plain, _ = _measure([one, bare], runtime, moto, rounds, None)
        own_bundle, _ = _measure(
            [one, bare], runtime, moto, rounds, tls, REQUESTS_CA_BUNDLE=str(shutil.copy(bundle, folder))
        )

    def cpu(figures, task):
        ratio = figures[task] / figures[bare]
        met = f"≤ {TARGET}: {verdict(ratio <= TARGET)}"
        return figure(figures[task], " ms"), figure(figures[bare], " ms"), f"{ratio:.2f}×", met

    print_table(
        ["Workload", "`ezai build`", "Bare boto3", "Ratio", "Target"],
        [
            ["Cold start to first answer, CPU", *cpu(secure, one)],
            [
                "The same for `ezai init`'s agent, with a skill, a subagent and a schedule",
                *cpu(secure, scaffold),
            ],
            ["The first row without TLS", *cpu(plain, one)],
            ["The first row with a bundle of your own in `REQUESTS_CA_BUNDLE`", *cpu(own_bundle, one)],
            ["Requests to DynamoDB", str(requests[one]), str(requests[bare]), "", ""],
        ],
    )
    print(f"Means of {rounds} interleaved round(s), a fresh process each. boto3 {version('boto3')}.")


def _measure(tasks, runtime, moto, rounds, tls, **more_variables):
    """For each task, its mean CPU in ms and its requests to DynamoDB."""
    with Dynamo(moto, tls) as dynamo, Server(then=_model, tls=tls) as bedrock:
        dynamo.keeps_alive = True
        with open_dynamodb(dynamo.store_url, credentials=lambda: moto.keys) as store:
            store.create_table()
        variables = {
            "EZAI_STORE": f"dynamodb://{dynamo.table}",
            "AWS_REGION": REGION,
            "AWS_DEFAULT_REGION": REGION,
            "AWS_ACCESS_KEY_ID": moto.keys[0],
            "AWS_SECRET_ACCESS_KEY": moto.keys[1],
            "AWS_ENDPOINT_URL_DYNAMODB": dynamo.url,
            "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": bedrock.url,
            **more_variables,
        }
        samples, requests = {task: [] for task in tasks}, {}
        for turn in range(rounds):
            for task in tasks if turn % 2 else reversed(tasks):
                dynamo.requests.clear()
                before = children_cpu_s()
                with Instance(task, [runtime], variables) as instance:
                    reply = instance.invoke({"input": "Where is A100?", "session_id": uuid.uuid4().hex})
                samples[task].append((children_cpu_s() - before) * 1e3)
                requests[task] = len(dynamo.requests)
                assert reply["output"] == "It has shipped.", reply
    return {task: statistics.fmean(samples[task]) for task in tasks}, requests


def _model(request):
    last = request.json["messages"][-1]["content"][0]
    if "toolResult" not in last:
        return converse("", calls=[("order_status", {"order_id": "A100"})])
    assert "shipped" in last["toolResult"]["content"][0]["text"]
    return converse("It has shipped.")


def _built(folder, *, only_tool):
    """The scaffold, or of it only the tool that the bare handler has."""
    shop = folder / "shop"
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as said:
        failed = main(["init", str(shop), "--model", f"bedrock:{MODEL}"])
        if only_tool:
            (shop / "agent.yaml").write_text(f"model: bedrock:{MODEL}\ntools: [order_status]\n")
            for name in "skills", "subagents", "schedules":
                shutil.rmtree(shop / name)
        failed = failed or main(["build", str(shop)])
    assert not failed and "cold starts are slower" not in said.getvalue(), said.getvalue()
    shutil.unpack_archive(folder / "shop/.ezai/build/function.zip", folder / "built")
    return folder / "built"


def _bare(folder, bundle):
    task = folder / "bare"
    for package in "boto3", "botocore", "s3transfer", "jmespath", "dateutil", "urllib3":
        shutil.copytree(Path(find_spec(package).origin).parent, task / package)
    shutil.copy(find_spec("six").origin, task)
    shutil.copy(bundle, task / "botocore")  # in place of its own, so that both trust the same roots
    (task / "handler.py").write_text(BARE)
    compileall.compile_dir(task, quiet=2, force=True)
    return task
