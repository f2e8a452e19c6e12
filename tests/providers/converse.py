"""Bedrock's side of Converse, for `Server`. `converse(...)` is the counterpart of `chat(...)`."""

import json
import struct
from binascii import crc32

from tests.server import Reply

EVENT_STREAM = "application/vnd.amazon.eventstream"


def raw_frame(headers, payload):
    """`headers` and `payload` are bytes."""
    sizes = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    start = sizes + struct.pack(">I", crc32(sizes)) + headers + payload
    return start + struct.pack(">I", crc32(start))


def frame(headers, payload):
    pairs = [(name.encode(), value.encode()) for name, value in headers.items()]
    packed = b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value for name, value in pairs
    )
    return raw_frame(packed, json.dumps(payload, ensure_ascii=False).encode())


def event(kind, **payload):
    return frame(
        {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}, payload
    )


def exception(kind, message="it failed"):
    return frame({":exception-type": kind, ":message-type": "exception"}, {"message": message})


def refusal(status, kind, message):
    return Reply({"message": message}, status, {"x-amzn-ErrorType": f"{kind}:http://internal.example/"})


def frames(blocks, stop, usage):
    """The stream that says what a whole reply with these blocks does."""
    yield event("messageStart", role="assistant")
    for index, block in enumerate(blocks):
        ((kind, value),) = block.items()
        start, deltas = None, [{kind: value}]
        if kind == "text":
            deltas = [{"text": value[at : at + 4]} for at in range(0, len(value), 4)]
        elif kind == "toolUse":
            start, text = {key: value[key] for key in value if key != "input"}, json.dumps(value["input"])
            deltas = [{kind: {"input": piece}} for piece in ("", text[:3], text[3:])]
        elif kind == "toolResult":
            start, deltas = {key: value[key] for key in value if key != "content"}, [{kind: value["content"]}]
        elif kind == "citationsContent":
            deltas = [*value["content"], *({"citation": each} for each in value["citations"])]
        elif "reasoningText" in value:
            deltas = [{kind: {key: piece}} for key, piece in value["reasoningText"].items()]
        if start:
            yield event("contentBlockStart", contentBlockIndex=index, start={kind: start})
        for delta in deltas:
            yield event("contentBlockDelta", contentBlockIndex=index, delta=delta, p="abc")
        yield event("contentBlockStop", contentBlockIndex=index)
    yield event("messageStop", stopReason=stop)
    yield event("metadata", usage=usage)


def converse(text="", calls=(), stop=None, usage=(10, 5), before=(), **counts):
    """A step that answers whole or streamed, as asked. A call is `(name, args)`; `before` are blocks."""
    stop = stop or ("tool_use" if calls else "end_turn")
    counts = {"inputTokens": usage[0], "outputTokens": usage[1], **counts}

    def step(request):
        turn = len(request.json["messages"])
        blocks = [*before, *([{"text": text}] if text else [])]
        for index, (name, args) in enumerate(calls):
            blocks.append({"toolUse": {"toolUseId": f"tooluse_{turn}_{index}", "name": name, "input": args}})
        if request.path.endswith("/converse-stream"):
            return Reply(list(frames(blocks, stop, counts)), content_type=EVENT_STREAM)
        message = {"role": "assistant", "content": blocks}
        return {"output": {"message": message}, "stopReason": stop, "usage": counts}

    return step
