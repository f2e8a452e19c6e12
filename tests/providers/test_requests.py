"""What we send, checked against the request types of the vendors' own SDKs."""

import collections.abc
import functools
import importlib
import json
import types
import typing

import pytest
from typing_extensions import Required, get_type_hints, is_typeddict

from ezai_lite.core.completion import Settings
from ezai_lite.core.content import File
from ezai_lite.core.messages import Message
from tests.providers.dialects import DIALECTS, OLLAMA, PDF, PNG, TOOLS, answered, ask
from tests.server import Server

pytestmark = pytest.mark.slow  # the SDKs take seconds to import

SCHEMA = {"type": "object", "properties": {"city": {"type": "string", "minLength": 1}}, "required": ["city"]}
SETTINGS = [
    Settings(),
    Settings(temperature=0.2, top_p=0.9, max_tokens=4000, tool_choice="required"),
    Settings(reasoning="low", tool_choice="weather"),
    Settings(reasoning="none", tool_choice="none"),
    Settings(reasoning="max", tool_choice="auto"),
]


@functools.cache
def fields_of(typed_dict):
    marked = get_type_hints(typed_dict, include_extras=True)
    required = {key for key, mark in marked.items() if typing.get_origin(mark) is Required}
    return get_type_hints(typed_dict), required


def fits(value, hint):
    """Whether JSON fits a type hint, with no key that the type does not know."""
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if is_typeddict(hint):
        hints, required = fields_of(hint)
        if not (isinstance(value, dict) and required <= value.keys() <= hints.keys()):
            return False
        return all(fits(inner, hints[key]) for key, inner in value.items())
    if origin in (typing.Union, getattr(types, "UnionType", typing.Union)):
        return any(fits(value, option) for option in args)
    if origin is typing.Literal:
        return value in args
    if origin is dict:
        return isinstance(value, dict)
    if origin in (list, collections.abc.Iterable, collections.abc.Sequence) or "SequenceNotStr" in str(
        origin
    ):
        return isinstance(value, list) and all(fits(inner, args[0]) for inner in value)
    return hint is object or (origin is None and isinstance(value, (int, float) if hint is float else hint))


def typed_dict(module, prefix):
    def check(body):
        name = prefix + ("Streaming" if body.get("stream") else "NonStreaming")
        assert fits(body, getattr(importlib.import_module(module), name)), json.dumps(body, indent=1)

    return check


check_chat = typed_dict("openai.types.chat.completion_create_params", "CompletionCreateParams")
check_responses = typed_dict("openai.types.responses.response_create_params", "ResponseCreateParams")
check_messages = typed_dict("anthropic.types.message_create_params", "MessageCreateParams")


def check_openrouter(body):
    check_chat({key: value for key, value in body.items() if key != "reasoning"})


def check_chat_with_details(check):
    def without_details(body):
        for message in body["messages"]:
            message.pop("reasoning_details", None)  # OpenRouter's own field, sent only if it came
        check(body)

    return without_details


def check_anthropic(body):
    # The SDK describes only the later API version, which has no sampling parameters.
    check_messages({key: value for key, value in body.items() if key not in ("temperature", "top_p")})


def check_gemini(body):
    from google.genai import types

    kinds = {
        "contents": types.Content,
        "systemInstruction": types.Content,
        "tools": types.Tool,
        "toolConfig": types.ToolConfig,
        "generationConfig": types.GenerationConfig,
    }
    for key, value in body.items():
        for item in value if isinstance(value, list) else [value]:
            kinds[key].model_validate_json(json.dumps(item))


def check_ollama(body):
    from ollama._types import ChatRequest

    for message in body["messages"]:
        message["images"] = [{"value": image} for image in message.get("images", ())]
    assert body.keys() - ChatRequest.model_fields.keys() <= {"truncate", "shift"}  # only the server has these
    ChatRequest.model_validate(body)


CHECKS = {
    "chat": check_chat_with_details(check_chat),
    "openrouter": check_chat_with_details(check_openrouter),
    "responses": check_responses,
    "xai": check_responses,
    "anthropic": check_anthropic,
    "gemini": check_gemini,
    "ollama": check_ollama,
}


@pytest.mark.filterwarnings("error::UserWarning")  # how Google's SDK reports an unknown enum value
@pytest.mark.parametrize("name", DIALECTS)
def test_every_kind_of_request_fits_the_sdk(name, stream):
    dialect = DIALECTS[name]
    files = [File(data=PNG)]
    if dialect is not OLLAMA:
        files += [File(data=PDF, name="a.pdf"), File(url="https://example.com/a.png")]
    with Server(*[other.turn for other in DIALECTS.values()], then=dialect.turn) as server:
        history = [Message.system("Be brief."), Message.user(["Look:", *files])]
        for other in DIALECTS.values():
            history += answered(ask(other.provider(server)), ["Here.", *files])[1:]
        history += [Message.assistant("Done."), Message.user(File(url="https://example.com/a.pdf"))]
        history += [Message.user("Again.")]
        for settings in SETTINGS:
            for model in ("m", "claude-haiku-4-5", "gemini-2.5-flash"):
                fields = {"model": model, "settings": settings, "output_schema": SCHEMA}
                ask(dialect.provider(server), history, stream=stream, tools=TOOLS, **fields)
                CHECKS[name](server.requests[-1].json)


def test_the_check_refuses_what_the_sdk_does_not_describe():
    good = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
    check_chat(good)
    for bad in ({"tempurature": 1}, {"temperature": "1"}, {"messages": [{"role": "tool", "content": "Hi"}]}):
        with pytest.raises(AssertionError):
            check_chat({**good, **bad})
