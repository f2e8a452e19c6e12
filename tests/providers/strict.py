"""A stand-in for each wire format that refuses what the strictest known server of that format refuses.

    with Server(then=Strict("chat")) as server: ...

The rules and their wordings are written here from vendors' SDKs and users' reports, apart from our own table.
"""

import base64
import json
import re
from typing import Any, NamedTuple

from tests.server import error

FORMATS = ["chat", "responses", "anthropic", "gemini", "ollama"]
WINDOW_CHARS = 60_000
POISON = "\N{SKULL AND CROSSBONES}"  # what a content policy refuses, wherever in the history it stands
MAGIC = {"image/png": b"\x89PNG", "image/jpeg": b"\xff\xd8\xff", "application/pdf": b"%PDF"}
CALL_IDS = {
    "chat": r"[A-Za-z0-9]{9}",
    "responses": r".{1,64}",
    "anthropic": r"[A-Za-z0-9_-]+",
    "converse": r"[A-Za-z0-9_.:-]{1,64}",
}


class Refuse(Exception):
    pass


class Item(NamedTuple):
    """`kind` is text, file (`value` is its type and Base64), call (its name and arguments) or result."""

    role: str
    kind: str
    value: Any
    id: str = ""


def require(condition, words):
    if not condition:
        raise Refuse(words)


def _data_url(url):
    return tuple(url.removeprefix("data:").split(";base64,"))


def _openai_parts(role, content):
    for part in content if isinstance(content, list) else [{"text": content}] if content else []:
        url = part.get("image_url") or part.get("file", part).get("file_data")
        if url:
            yield Item(role, "file", _data_url(url["url"] if isinstance(url, dict) else url))
        else:
            yield Item(role, "text", part["text"])


def _chat(body):
    roles = [message["role"] for message in body["messages"]]
    require("system" not in roles[1:], "System message must be at the beginning.")
    require(("tool", "user") not in zip(roles, roles[1:]), "Unexpected role 'user' after role 'tool'")
    spoken = [
        m["role"] for m in body["messages"] if m["role"] in ("user", "assistant") and not m.get("tool_calls")
    ]
    require(
        all((role == "user") == (at % 2 == 0) for at, role in enumerate(spoken)),
        "Conversation roles must alternate user/assistant/user/assistant/...",
    )
    for message in body["messages"]:
        if message["role"] == "tool":
            yield Item("user", "result", message["content"] + "", message["tool_call_id"])
            continue
        require(message["content"] or message.get("tool_calls"), "A message must have content or tool_calls")
        yield from _openai_parts(message["role"], message["content"])
        for call in message.get("tool_calls", ()):
            function = call["function"]
            yield Item("assistant", "call", (function["name"], json.loads(function["arguments"])), call["id"])


def _responses(body):
    for item in body["input"]:
        if item.get("type") == "function_call":
            yield Item("assistant", "call", (item["name"], json.loads(item["arguments"])), item["call_id"])
        elif item.get("type") == "function_call_output":
            parts = list(_openai_parts("user", item["output"]))
            yield Item(
                "user", "result", " ".join(p.value for p in parts if p.kind == "text"), item["call_id"]
            )
            yield from [part._replace(role="tool") for part in parts if part.kind == "file"]
        else:
            yield from _openai_parts(item["role"], item["content"])


def _blocks(role, blocks):
    for block in blocks:
        if block["type"] == "tool_use":
            yield Item(role, "call", (block["name"], block["input"]), block["id"])
        elif block["type"] == "tool_result":
            content = block.get("content", "")
            parts = (
                list(_blocks("tool", content)) if isinstance(content, list) else [Item("", "text", content)]
            )
            yield Item(
                role, "result", " ".join(p.value for p in parts if p.kind == "text"), block["tool_use_id"]
            )
            yield from [part for part in parts if part.kind == "file"]
        elif block["type"] == "text":
            require(block["text"].strip(), "text content blocks must contain non-whitespace text")
            yield Item(role, "text", block["text"])
        else:
            data = block["source"]["data"]
            require(len(data) <= 5 * 2**20, f"image exceeds 5 MB maximum: {len(data)} bytes > 5242880 bytes")
            yield Item(role, "file", (block["source"]["media_type"], data))


def _anthropic(body):
    for message in body["messages"]:
        require(message["content"], "all messages must have non-empty content")
        yield from _blocks(message["role"], message["content"])


def _gemini(body):
    for turn in body["contents"]:
        role = "assistant" if turn["role"] == "model" else "user"
        require(turn["parts"], "contents.parts must not be empty.")
        calls = [part for part in turn["parts"] if "functionCall" in part]
        require(not calls or calls[0].get("thoughtSignature"), "Function call is missing a thought_signature")
        require(len({"functionResponse" in part for part in turn["parts"]}) == 1, "Mixed response parts")
        for part in turn["parts"]:
            if call := part.get("functionCall"):
                yield Item(role, "call", (call["name"], call["args"]), call["id"])
            elif result := part.get("functionResponse"):
                require(re.fullmatch(r"[A-Za-z_][\w.:-]{0,127}", result["name"]), "Invalid function name")
                yield Item(role, "result", next(iter(result["response"].values())), result["id"])
            elif file := part.get("inlineData"):
                yield Item(role, "file", (file["mimeType"], file["data"]))
            else:
                yield Item(role, "text", part["text"])


def _ollama(body):
    for message in body["messages"]:
        role = message["role"]
        if role == "tool":
            yield Item("user", "result", message["content"], message["tool_call_id"])
        elif message["content"]:
            yield Item(role, "text", message["content"])
        for image in message.get("images", ()):
            yield Item(role, "file", ("image/png" if image.startswith("iVBOR") else "image/jpeg", image))
        for call in message.get("tool_calls", ()):
            yield Item(role, "call", (call["function"]["name"], call["function"]["arguments"]), call["id"])


def _converse(body):
    roles, names = [turn["role"] for turn in body["messages"]], []
    require(roles == [("user", "assistant")[at % 2] for at in range(len(roles))], "Start with a user message")
    for turn in body["messages"]:
        role, kinds = turn["role"], {kind for block in turn["content"] for kind in block}
        require("document" not in kinds or "text" in kinds, "A text block must be included with documents")
        require("toolConfig" in body or not kinds & {"toolUse", "toolResult"}, "toolConfig must be defined")
        for ((kind, value),) in map(dict.items, turn["content"]):
            if kind == "toolUse":
                yield Item(role, "call", (value["name"], value["input"]), value["toolUseId"])
            elif kind == "toolResult":
                yield Item(role, "result", value["content"][0]["text"], value["toolUseId"])
            elif kind == "text":
                require(value.strip(), "The text field is blank")
                yield Item(role, "text", value)
            else:
                if kind == "document":
                    require(
                        re.fullmatch(r"[\w()\[\] -]+", value["name"]) and value["name"] not in names,
                        "Bad name",
                    )
                    names.append(value["name"])
                media_type = f"{'image' if kind == 'image' else 'application'}/{value['format']}"
                yield Item(role, "file", (media_type, value["source"]["bytes"]))


READERS = {**dict(zip(FORMATS, [_chat, _responses, _anthropic, _gemini, _ollama])), "converse": _converse}


def tools_in(body):
    """Each offered tool's schema, by its name."""
    tools = [each for tool in body.get("tools", ()) for each in tool.get("functionDeclarations", [tool])]
    tools = [tool.get("function", tool) for tool in tools]
    keys = ("parameters", "input_schema", "parametersJsonSchema")
    return {tool["name"]: next(tool[key] for key in keys if key in tool) for tool in tools}


def check_schema(schema, format):
    require(isinstance(schema, dict), f"{schema!r} is not of type 'object'")
    require("array" not in schema.get("type", ()) or "items" in schema, "array schema missing items")
    properties = schema.get("properties", {})
    require(isinstance(properties, dict), f"{properties!r} is not of type 'object'")
    if format in ("gemini", "ollama"):
        require(not schema.keys() & {"const", "oneOf", "allOf", "$schema"}, "Unknown name in schema")
        require(set(schema.get("required", ())) <= set(properties), "property is not defined")
    for name in properties:
        require(
            format == "ollama" or re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name), "Property keys should match"
        )
    inside = [*properties.values(), *schema.get("$defs", {}).values(), *schema.get("anyOf", ())]
    for inner in inside + ([schema["items"]] if "items" in schema else []):
        check_schema(inner, format)


def check_history(items, format):
    waiting, seen = [], set()
    for item in items:
        if item.kind == "call":
            require(
                re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", item.value[0]), "Invalid 'name': no match for pattern"
            )
            require(
                re.fullmatch(CALL_IDS.get(format, ".+"), item.id),
                f"Tool call id was {item.id} but must be a-z, A-Z, 0-9, with a length of 9.",
            )
            require(item.id not in seen, "call ids must be unique")
            seen.add(item.id)
            waiting.append(item.id)
        elif item.kind == "result":
            require(item.id in waiting, "a result must follow its call")
            waiting.remove(item.id)
        elif item.role == "user":
            require(not waiting, "every call must have a result")
        if item.kind == "file":
            media_type, data = item.value
            matches = base64.b64decode(data[:16]).startswith(MAGIC.get(media_type, b"no such type"))
            require(matches, "Could not process image")
    require(not waiting and items[-1].role != "assistant", "The conversation must end with a user message")
    text = "".join(str(item.value) for item in items if item.kind != "file")
    require(len(text) <= WINDOW_CHARS, f"prompt is too long: {len(text) // 4} tokens > 15000 maximum")
    require(POISON not in text, "Invalid prompt: your prompt was flagged.")


def written(format, text, calls, tokens):
    """A whole reply. A call is an id, a name and arguments."""
    if format == "chat":
        made = [{"id": id, "function": {"name": name, "arguments": json.dumps(a)}} for id, name, a in calls]
        choice = {"message": {"content": text, "tool_calls": made}, "finish_reason": "stop"}
        return {"choices": [choice], "usage": {"prompt_tokens": tokens, "completion_tokens": 5}}
    if format == "converse":
        made = [{"toolUse": {"toolUseId": id, "name": name, "input": args}} for id, name, args in calls]
        return {"output": {"message": {"content": [{"text": text}, *made]}}, "usage": {"inputTokens": tokens}}
    usage = {"input_tokens": tokens, "output_tokens": 5}
    if format == "responses":
        made = [
            {"type": "function_call", "call_id": i, "name": n, "arguments": json.dumps(a)}
            for i, n, a in calls
        ]
        return {"output": [{"type": "message", "content": [{"text": text}]}, *made], "usage": usage}
    if format == "anthropic":
        made = [{"type": "tool_use", "id": id, "name": name, "input": args} for id, name, args in calls]
        return {"content": [{"type": "text", "text": text}, *made], "stop_reason": "end_turn", "usage": usage}
    if format == "gemini":
        made = [{"functionCall": {"id": id, "name": name, "args": args}} for id, name, args in calls]
        candidate = {"content": {"parts": [{"text": text}, *made]}, "finishReason": "STOP"}
        return {"candidates": [candidate], "usageMetadata": {"promptTokenCount": tokens}}
    made = [{"id": id, "function": {"name": name, "arguments": args}} for id, name, args in calls]
    return {"message": {"content": text, "tool_calls": made}, "done": True, "prompt_eval_count": tokens}


class Strict:
    """A step for `Server`. It says "ok" once its `script` is used up.

    An entry of the script is a list of calls, each a name and arguments, or any other step.
    """

    def __init__(self, format, *script):
        self.format = format
        self.script = list(script)
        self.refusals = []
        self.heard = []  # the Items of each request that it took
        self.calls = 0

    def __call__(self, request):
        body = request.json
        try:
            items = list(READERS[self.format](body))
            check_history(items, self.format)
            for schema in tools_in(body).values():
                require(schema.get("type") == "object", "schema must be of type object")
                check_schema(schema, self.format)
        except Refuse as refusal:
            self.refusals.append(str(refusal))
            return error(400, str(refusal))
        self.heard.append(items)
        step = self.script.pop(0) if self.script else []
        if not isinstance(step, list):
            return step
        # Ids that this format takes, and that some of the others do not.
        shape = {"chat": "c{:08}", "anthropic": "toolu_{}", "responses": "call_{:050}"}.get(
            self.format, "f:{}"
        )
        calls = [(shape.format(self.calls + at), *call) for at, call in enumerate(step)]
        self.calls += len(calls)
        tokens = sum(len(str(item.value)) for item in items if item.kind != "file") // 4 + 1
        return written(self.format, "" if calls else "ok", calls, tokens)
