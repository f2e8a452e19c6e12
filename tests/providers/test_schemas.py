"""A strict schema asks only for what the caller's type allows, and never makes the model invent a value."""

import datetime
import json
from dataclasses import dataclass, field
from typing import Literal, Optional

import pytest

from ezai_lite import Agent
from tests.providers.dialects import ANTHROPIC, CHAT
from tests.server import Server, chat


def holding(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def for_openai(schema):
    return CHAT.sent(output_schema=schema)["response_format"]["json_schema"]


def for_anthropic(schema):
    return ANTHROPIC.sent(output_schema=schema).get("output_config", {}).get("format", {}).get("schema")


@pytest.mark.parametrize(
    ("format", "kept"), [("date", [True, True]), ("uri", [False, True]), ("path", [False, False])]
)
def test_a_format_is_kept_where_the_vendor_enforces_it_and_else_described(format, kept):
    schema = holding(a={"type": "string", "format": format})
    sent = [for_openai(schema)["schema"]["properties"]["a"], for_anthropic(schema)["properties"]["a"]]
    assert [("format" in a, format in a.get("description", "")) for a in sent] == [(k, not k) for k in kept]


@pytest.mark.parametrize("typed", [{}, {"type": ["string", "null"]}])
def test_each_literal_is_given_its_one_type(typed):
    schema = holding(a={"enum": ["x", None, "y"], **typed}, b={"const": 1})
    wanted = {
        "a": {"anyOf": [{"type": "string", "enum": ["x", "y"]}, {"type": "null"}]},
        "b": {"type": "integer", "enum": [1]},
    }
    assert for_openai(schema)["schema"]["properties"] == for_anthropic(schema)["properties"] == wanted


def test_defaults_and_optional_fields_come_back_right():
    @dataclass
    class Order:
        size: Literal["s", None]
        due: Optional[datetime.date] = None
        count: int = 3
        tags: list[str] = field(default_factory=list)

    with Server(chat(json.dumps({"size": None, "due": None, "count": 3, "tags": []}))) as server:
        agent = Agent(model="gpt-4o", provider=CHAT.provider(server), output_type=Order)
        assert agent.run("Hi").output == Order(None)
    format = server.requests[0].json["response_format"]["json_schema"]
    assert format["strict"] and format["schema"]["required"] == ["size", "due", "count", "tags"]
    assert format["schema"]["properties"]["count"]["description"] == '{"default":3}'


def test_a_field_that_can_only_be_left_out_is_not_forced():
    schema = {**holding(a={"type": "string"}, due={"type": "string", "format": "date"}), "required": ["a"]}
    assert for_openai(schema) == {"name": "output", "schema": schema, "strict": False}
    assert for_anthropic(schema)["required"] == ["a"]
    many = holding(**{f"a{n}": {"type": "string"} for n in range(25)})
    assert for_anthropic({**many, "required": ["a0"]}) and not for_anthropic({**many, "required": []})


def test_a_default_beside_a_reference_is_still_told():
    size = {"$ref": "#/$defs/Size", "default": "m"}
    schema = {**holding(size=size), "required": [], "$defs": {"Size": {"type": "string"}}}
    assert for_openai(schema)["schema"]["properties"]["size"] == {
        "anyOf": [{"$ref": "#/$defs/Size"}],
        "description": '{"default":"m"}',
    }


def test_a_reference_that_is_no_top_level_definition_is_not_sent_as_strict():
    assert not for_openai(holding(a={"type": "string"}, b={"$ref": "#/properties/a"}))["strict"]
