"""Histories and tools that a strict server would refuse as they stand."""

import json

import pytest

from ezai_lite import ConfigError, File, Message, Model, ToolCall
from ezai_lite.providers import ToolSpec
from tests.providers.dialects import ANTHROPIC, CHAT, DIALECTS, GEMINI, OLLAMA, PDF, PNG, answered, ask
from tests.providers.strict import FORMATS, Strict, check_schema, tools_in
from tests.server import chat

JPEG = b"\xff\xd8\xff\xe0 0000"
HI, CALL = Message.user("Hi"), ToolCall("a", "look", {})


@pytest.fixture(params=FORMATS)
def format(request):
    return request.param


def taken(server, format, messages, *script, model="mistral-small", **fields):
    """What a strict server heard at the first try, and its reply."""
    strict = Strict(format, *script)
    server.steps[:] = [strict]
    reply = ask(DIALECTS[format].provider(server), messages, model=model, **fields)
    assert not strict.refusals
    return strict.heard[0], reply


def ran(result, call=CALL):
    return [HI, Message.assistant("", [call]), Message.tool(call, result)]


@pytest.mark.parametrize("name", ["functions.double", "double<|channel|>x", "größe 2", "9", "x" * 200])
def test_a_name_that_the_model_made_up_is_safe_on_replay(server, format, name):
    heard, _ = taken(server, format, ran("No such tool.", ToolCall("a", name, {})))
    assert [item.kind for item in heard] == ["text", "call", "result"]


ORDERS = {
    "the user twice": [HI, HI],
    "a summary first": [Message("user", "So far.", summary=True), HI],
    "the user after a result": [*ran("1"), HI],
    "the assistant first": [Message.assistant("Hello"), HI],
    "the assistant twice": [HI, Message.assistant("a"), Message.assistant("b"), HI],
    "text before a call": [HI, Message.assistant("a"), *ran("1")[1:]],
    "two system messages": [Message.system("A."), HI, Message.assistant("a"), Message.system("B."), HI],
    "a file from a tool": [*ran(File(data=PNG)), HI],
}


@pytest.mark.parametrize("order", ORDERS)
def test_any_order_of_roles_is_taken_and_nothing_is_lost(server, format, order):
    taken(server, format, ORDERS[order])
    assert all(message.text in server.requests[-1].body.decode() for message in ORDERS[order])


@pytest.mark.parametrize("with_memo", [False, True])
def test_each_request_begins_with_the_bytes_of_the_one_before(server, format, with_memo):
    odd = ToolCall("f:1", "functions.look", {})
    steps = [[Message.system("A."), HI], [HI], ran([File(data=PNG), "x"], odd)[1:], [HI], ran("2")[1:], [HI]]
    history, before, memo = [], b"", {} if with_memo else None
    for step in steps:
        history += step
        taken(server, format, history, memo=memo)
        assert server.requests[-1].body.startswith(before)
        before = server.requests[-1].body.rstrip(b"]}")


@pytest.mark.parametrize(
    ("format", "model", "file"),
    [
        ("anthropic", "m", File(data=PNG + bytes(4_500_000))),
        ("chat", "anthropic/claude-x", File(data=PNG + bytes(4_500_000))),
        ("responses", "o3-mini", File(data=PNG)),
        ("responses", "m", File(data=b"II*\0 tiff", name="scan.png")),
        ("ollama", "m", File(data=PDF)),
        ("gemini", "m", File(data=b"", name="empty.png")),
    ],
    ids=["large", "large at a gateway", "text only", "misnamed", "pdf", "empty"],
)
def test_a_file_that_the_model_cannot_take_is_a_note_or_if_just_attached_an_error(
    server, format, model, file
):
    call = CALL._replace(id="abcdefghi")
    heard, _ = taken(server, format, ran(["Saved.", file], call), model=model)
    assert heard[-1].kind == "result" and heard[-1].value == f"Saved.\n\n[{file.name} cannot be shown]"
    with pytest.raises(ConfigError, match=f"does not take {file.name}"):
        taken(server, format, [Message.user(file)], model=model)


def test_a_result_larger_than_the_window_becomes_a_note_that_the_call_ran(server, format):
    history = ran("row " * 50_000)
    heard, _ = taken(server, format, history, model=Model("mistral-small", context_window=15_000))
    assert heard[-1].value.startswith("[The call ran, but its result of 200,000 characters")
    assert len(history[-1].text) == 200_000


@pytest.mark.parametrize("claim", [{"name": "a.png"}, {"name": "a.pdf"}, {"media_type": "image/jpg"}])
def test_the_bytes_decide_a_files_type(server, claim, tmp_path):
    (tmp_path / "a").write_bytes(JPEG)
    heard, _ = taken(
        server, "anthropic", [Message.user([File(data=JPEG, **claim), File(tmp_path / "a", **claim)])]
    )
    assert [item.value[0] for item in heard] == ["image/jpeg"] * 2


def test_deepseek_gets_reasoning_content_on_every_reply(server):
    server.steps[:] = [
        {"choices": [{"message": {"content": "4", "reasoning_content": "Hm."}}]},
        chat(),
        chat(),
    ]
    provider = CHAT.provider(server)
    foreign = Message("assistant", "5", reasoning="Another's.")
    history = [*answered(ask(provider)), HI, foreign, HI]
    for model, wanted in (("m", ["Hm.", None]), (Model("deepseek-flash", "deepseek"), ["Hm.", ""])):
        ask(provider, history, model=model)
        assert [m.get("reasoning_content") for m in server.requests[-1].json["messages"][1::2]] == wanted


def holding(**properties):
    return {"type": "object", "properties": properties}


ODD_SCHEMAS = {
    "array without items": holding(a={"type": "array"}, b={"type": ["array", "null"], "items": None}),
    "nested array": holding(a={"anyOf": [{"type": "array", "items": {"type": "array"}}]}),
    "properties a list": {"type": "object", "properties": []},
    "properties null": {"type": "object", "properties": None, "required": None},
    "no type": {},
    "odd keys": holding(**{"page[size]": {"type": "integer"}, "$top": {}, "": {}, "x" * 70: {}, "名": {}}),
    "const and oneOf": holding(a={"const": 1}, b={"oneOf": [{"const": "x"}, {"type": "null"}]}),
    "allOf": holding(a={"allOf": [holding(x={}), {"required": ["x"]}]}),
    "booleans": holding(a=True, b=False, c={"type": "array", "items": True}),
    "tuple": holding(a={"type": "array", "items": [{"type": "string"}]}),
    "old drafts": holding(a={"type": "number", "required": True, "minimum": 0, "exclusiveMinimum": True}),
    "no JSON types": holding(
        a={"type": "int"}, b={"type": "any", "description": None, "enum": []}, c="string"
    ),
    "undescribed but required": {**holding(), "required": ["a", "a"], "$schema": "draft-07"},
    "references": holding(a={"$ref": "#/nowhere"}, b={"$ref": "other.json"}, c={"$ref": "#"}),
    "reference at the root": {"$ref": "#/$defs/A", "$defs": {"A": holding(a={"type": "array"})}},
    "pattern": holding(a={"type": "string", "pattern": r"^\p{L}+$", "maximum": float("inf")}),
}


@pytest.mark.parametrize("name", ODD_SCHEMAS)
def test_an_odd_schema_is_made_to_fit(server, name):
    jsonschema = pytest.importorskip("jsonschema")
    before = repr(ODD_SCHEMAS[name])
    for format in FORMATS:
        taken(server, format, "Hi", tools=[ToolSpec("odd", "", ODD_SCHEMAS[name])])
        jsonschema.Draft202012Validator.check_schema(tools_in(server.requests[-1].json)["odd"])
    assert repr(ODD_SCHEMAS[name]) == before


@pytest.mark.parametrize("format", FORMATS[:-1])
def test_renamed_arguments_are_mapped_back_and_replayed_as_the_model_wrote_them(server, format):
    row = holding(**{"$top": {"type": "integer"}})
    schema = holding(
        **{"page[size]": {}, "page_size": {}, "rows": {"items": {"$ref": "#/$defs/Row"}}, "free": {}}
    )
    tools = [ToolSpec("find", "", {**schema, "required": ["page[size]"], "$defs": {"Row": row}})]
    wrote = {"page_size_2": 1, "page_size": 2, "rows": [{"top": 3}], "free": {"top": 4}}
    _, reply = taken(server, format, "Hi", [("find", wrote)], tools=tools)
    assert tools_in(server.requests[-1].json)["find"]["required"] == ["page_size_2"]
    assert reply.tool_calls[0].args == {
        "page[size]": 1,
        "page_size": 2,
        "rows": [{"$top": 3}],
        "free": {"top": 4},
    }
    heard, _ = taken(server, format, answered(reply), tools=tools)
    assert json.dumps(heard[1].value[1]) == json.dumps(wrote)


def nested(depth):
    schema = {}
    for _ in range(depth):
        schema = holding(a=schema)
    return schema


@pytest.mark.parametrize("schema", [{"type": "string"}, nested(100), nested(3000), holding(a={"const": {1}})])
def test_a_tool_that_cannot_fit_is_left_out_with_a_warning_and_the_others_work(
    server, format, schema, caplog
):
    tools = [ToolSpec("bad", "", schema), ToolSpec("good", "", holding())]
    taken(server, format, "Hi", tools=tools)
    assert list(tools_in(server.requests[-1].json)) == ["good"] and "'bad'" in caplog.text


def test_an_answers_schema_is_made_to_fit_gemini_and_ollama():
    schema = holding(**{"a b": {"oneOf": [holding(kind={"const": "cat"}), holding(kind={"const": None})]}})
    gemini = GEMINI.sent(output_schema=schema)["generationConfig"]["responseJsonSchema"]
    assert gemini == OLLAMA.sent(output_schema=schema)["format"]
    assert gemini["properties"]["a b"]["anyOf"][0]["properties"]["kind"] == {
        "enum": ["cat"],
        "type": "string",
    }
    check_schema(gemini, "ollama")


def test_a_sound_schema_goes_as_it_is():
    schema = holding(
        a={"type": "integer", "minimum": 1}, b={"const": "x"}, c={"type": "string", "pattern": "^a"}
    )
    assert tools_in(ANTHROPIC.sent(tools=[ToolSpec("f", "", schema)]))["f"] == schema
