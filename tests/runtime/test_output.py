import json
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

import jsonschema
import pytest

from ezai_lite import Agent, OutputError, Result
from ezai_lite.providers import OpenAI
from ezai_lite.testing import call
from tests.agents import add, assert_valid, scripted, sent
from tests.server import Server, chat


@dataclass
class Invoice:
    customer: str
    total: Decimal


@dataclass
class Part:
    name: str
    parts: "list[Part]"


GOOD = {"customer": "Ada", "total": "9.50"}
INVOICE = Invoice("Ada", Decimal("9.50"))


def test_a_model_that_can_is_asked_natively_beside_its_tools():
    with Server(chat(calls=[("add", {"a": 1, "b": 1})]), chat(json.dumps(GOOD))) as server:
        agent = Agent(model="gpt-4o", provider=OpenAI(base_url=server.url), tools=[add], output_type=Invoice)
        assert agent.run("x").output == INVOICE
    body = server.requests[0].json
    assert body["response_format"]["type"] == "json_schema" and len(body["tools"]) == 1


def test_any_other_model_answers_through_a_tool_and_history_keeps_only_the_json():
    agent = scripted(call("add", a=1, b=1), call("final_answer", **GOOD), tools=[add], output_type=Invoice)
    result = agent.run("x")
    assert result.output == INVOICE and json.loads(result.text) == GOOD and len(result.calls) == 1
    assert [spec.name for spec in agent.provider.requests[0].tools] == ["add", "final_answer"]
    assert Result.from_dict(result.to_dict()).output == GOOD
    assert_valid(result.messages)


def test_a_final_answer_beside_other_calls_must_be_given_again():
    early = call("final_answer", customer="?", total=0)
    agent = scripted(
        [early, call("add", a=1, b=1)], call("final_answer", **GOOD), tools=[add], output_type=Invoice
    )
    result = agent.run("x")
    assert result.output == INVOICE and "alone" in result.calls[0].error


@pytest.mark.parametrize(
    ("output_type", "value", "expected"),
    [
        (list[int], [1, 2], [1, 2]),
        (Literal["yes", "no"], "no", "no"),
        (list[Part], [{"name": "a", "parts": [{"name": "b", "parts": []}]}], [Part("a", [Part("b", [])])]),
        ({"type": "array", "items": {"type": "string"}}, ["a"], ["a"]),
    ],
)
def test_a_type_that_is_no_object_is_wrapped_for_the_vendor(output_type, value, expected):
    agent = scripted(
        call("final_answer", value=value), f"```json\n{json.dumps(value)}\n```", output_type=output_type
    )
    assert agent.run("x").output == agent.run("x").output == expected
    jsonschema.validate({"value": value}, agent.provider.requests[0].tools[0].parameters)


def test_an_invalid_answer_goes_back_with_the_reason():
    agent = scripted(
        "It is 9.50.", call("final_answer", customer="Ada"), json.dumps(GOOD), output_type=Invoice
    )
    assert agent.run("x").output == INVOICE and "total" in sent(agent)[-1].text


def test_corrections_are_bounded_and_the_run_can_be_resumed():
    agent = scripted("a", "b", "c", "d", json.dumps(GOOD), output_type=Invoice)
    with pytest.raises(OutputError, match="3 tries") as caught:
        agent.run("x")
    assert caught.value.result.usage.total == 45 and agent.resume(caught.value.result).output == INVOICE


def test_a_stored_answer_comes_back_as_its_type(store):
    agent = scripted(json.dumps(GOOD), output_type=Invoice, store=store)
    assert agent.run("x", run_id="r").output == agent.run("x", run_id="r").output == INVOICE


def test_the_callers_type_holds_after_a_handoff():
    billing = scripted(call("final_answer", **GOOD), name="billing")
    assert (
        scripted(call("handoff_billing"), handoffs=[billing], output_type=Invoice).run("x").output == INVOICE
    )


def test_a_delegates_output_reaches_its_parent_as_json():
    helper = scripted(call("final_answer", **GOOD), name="helper", output_type=Invoice)
    result = scripted(call("helper", task="x"), "ok", tools=[helper.as_tool()]).run("x")
    assert json.loads(result.calls[0].output) == GOOD
