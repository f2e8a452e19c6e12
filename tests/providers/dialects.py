"""One model turn in every wire format, whole and streamed: a thought, some text and two signed calls."""

import json
from typing import Any, NamedTuple

from ezai_lite.core.completion import Request, Settings, ToolSpec
from ezai_lite.core.messages import Message
from ezai_lite.providers import XAI, Anthropic, Gemini, Ollama, OpenAI, OpenRouter
from tests.server import Reply, Server, chunk, sse

KEY = "sk-test-0123456789abcdef"
TEXT = "Å 🌦\u2028next"
THOUGHT = "I should look."
OPAQUE = "b3BhcXVl"
ARGS = [{"city": "Åre"}, {}]
PNG = b"\x89PNG\r\n\x1a\n0000"
PDF = b"%PDF-1.4 0000"
NOW = {"retry-after": "0"}
TOOLS = [
    ToolSpec("weather", "The weather.", {"type": "object", "properties": {"city": {"type": "string"}}}),
    ToolSpec("clock", "", {"type": "object"}),
]
CALLS = [("a", "weather", ARGS[0]), ("b", "clock", ARGS[1])]


def ask(provider, messages="Hi", *, model="m", stream=False, tools=(), settings=None, **fields):
    """The Completion. When streamed, its deltas must add up to it."""
    messages = [Message.user(messages)] if isinstance(messages, str) else messages
    request = Request(model, messages, tools, settings or Settings(), **fields)
    if not stream:
        return provider.complete(request)
    *deltas, completion = provider.stream(request)
    assert "".join(delta.text for delta in deltas if delta.kind == "text") == completion.text
    assert "".join(d.text for d in deltas if d.kind == "reasoning") == completion.message.reasoning
    return completion


def answered(completion, content="sunny"):
    """The history after a reply's calls have run."""
    results = [Message.tool(call, content) for call in completion.tool_calls]
    return [Message.user("Hi"), completion.message, *results]


class Dialect(NamedTuple):
    kind: Any
    options: dict
    whole: dict
    events: list
    opaque: str = OPAQUE

    def provider(self, server, **options):
        return self.kind(**{"base_url": server.url, "api_key": KEY, **self.options, **options})

    def reply(self, events=None):
        events = self.events if events is None else events
        if self.kind is not Ollama:
            return sse(*events)
        lines = [json.dumps(e, ensure_ascii=False) + "\n" if isinstance(e, dict) else e for e in events]
        return Reply(lines, content_type="application/x-ndjson")

    def turn(self, request):
        return self.reply() if request.json.get("stream") or "alt=sse" in request.path else self.whole

    def sent(self, *messages, **fields):
        """The body of the request that `ask` makes."""
        with Server(self.turn) as server:
            ask(self.provider(server), *messages, **fields)
        return server.requests[0].json


def _chat():
    calls = [
        {"index": n, "id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
        for n, (id, name, args) in enumerate(CALLS)
    ]
    detail = {"type": "reasoning.text", "index": 0}
    usage = {"prompt_tokens": 40, "completion_tokens": 12}
    details = [{**detail, "text": THOUGHT, "signature": OPAQUE}]
    message = {"content": TEXT, "reasoning": THOUGHT, "reasoning_details": details, "tool_calls": calls}
    return {"choices": [{"message": message, "finish_reason": "tool_calls"}], "usage": usage}, [
        chunk(reasoning=THOUGHT, reasoning_details=[{**detail, "text": THOUGHT}]),
        chunk(reasoning_details=[{**detail, "signature": OPAQUE}]),
        chunk(TEXT[:3]),
        chunk(TEXT[3:]),
        *[chunk(tool_calls=[call]) for call in calls],
        chunk(finish="tool_calls"),
        {"choices": [], "usage": usage},
        "[DONE]",
    ]


def _responses():
    summary = [{"type": "summary_text", "text": THOUGHT}]
    content = [{"type": "output_text", "text": TEXT}]
    items = [
        {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": OPAQUE, "status": None},
        {"type": "message", "id": "msg_1", "role": "assistant", "phase": "commentary", "content": content},
        *[
            {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": n, "arguments": json.dumps(a)}
            for id, n, a in CALLS
        ],
    ]
    whole = {"status": "completed", "output": items, "usage": {"input_tokens": 40, "output_tokens": 12}}
    return whole, [
        {"type": "response.created", "response": {"status": "in_progress", "output": []}},
        {"type": "response.reasoning_summary_text.delta", "delta": THOUGHT},
        {"type": "response.output_text.delta", "delta": TEXT[:3]},
        {"type": "response.output_text.delta", "delta": TEXT[3:]},
        *[{"type": "response.output_item.done", "item": item} for item in items],
        {"type": "response.completed", "response": whole},
    ]


def _anthropic():
    def start(index, **block):
        return {"type": "content_block_start", "index": index, "content_block": block}

    def delta(index, **fields):
        return {"type": "content_block_delta", "index": index, "delta": fields}

    blocks = [
        {"type": "thinking", "thinking": THOUGHT, "signature": OPAQUE},
        {"type": "text", "text": TEXT},
        *[{"type": "tool_use", "id": id, "name": name, "input": args} for id, name, args in CALLS],
    ]
    usage = {"input_tokens": 40, "output_tokens": 12}
    return {"content": blocks, "stop_reason": "tool_use", "usage": usage}, [
        {"type": "message_start", "message": {"content": [], "usage": {**usage, "output_tokens": 1}}},
        start(0, type="thinking", thinking="", signature=""),
        delta(0, type="thinking_delta", thinking=THOUGHT),
        delta(0, type="signature_delta", signature=OPAQUE),
        start(1, type="text", text=""),
        delta(1, type="text_delta", text=TEXT[:3]),
        delta(1, type="text_delta", text=TEXT[3:]),
        start(2, type="tool_use", id="a", name="weather", input={}),
        delta(2, type="input_json_delta", partial_json='{"city": '),
        delta(2, type="input_json_delta", partial_json='"Åre"}'),
        start(3, type="tool_use", id="b", name="clock", input={}),
        delta(3, type="input_json_delta", partial_json=""),
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": usage},
        {"type": "message_stop"},
    ]


def _gemini():
    def event(*parts, **candidate):
        usage = {"promptTokenCount": 40, "candidatesTokenCount": 12 if candidate else 1}
        return {"candidates": [{"content": {"parts": list(parts)}, **candidate}], "usageMetadata": usage}

    parts = [
        {"text": THOUGHT, "thought": True},
        {"text": TEXT[:3]},
        {"text": TEXT[3:]},
        {"functionCall": {"name": "weather", "args": ARGS[0]}, "thoughtSignature": OPAQUE},
        {"functionCall": {"name": "clock"}},
    ]
    return event(*parts, finishReason="STOP"), [*map(event, parts), event({"text": ""}, finishReason="STOP")]


def _ollama():
    calls = [{"function": {"name": name, "arguments": args}} for _, name, args in CALLS]
    end = {"done": True, "done_reason": "stop", "prompt_eval_count": 40, "eval_count": 12}
    pieces = [{"thinking": THOUGHT}, {"content": TEXT[:3]}, {"content": TEXT[3:]}, {"tool_calls": calls}]
    whole = {"message": {"content": TEXT, "thinking": THOUGHT, "tool_calls": calls}, **end}
    return whole, [*[{"message": piece, "done": False} for piece in pieces], {"message": {}, **end}]


DIALECTS = {
    "chat": Dialect(OpenAI, {}, *_chat()),
    "responses": Dialect(OpenAI, {"api": "responses"}, *_responses()),
    "openrouter": Dialect(OpenRouter, {}, *_chat()),
    "xai": Dialect(XAI, {"api": "responses"}, *_responses()),
    "anthropic": Dialect(Anthropic, {}, *_anthropic()),
    "gemini": Dialect(Gemini, {}, *_gemini()),
    "ollama": Dialect(Ollama, {}, *_ollama(), opaque=THOUGHT),
}
CHAT, RESPONSES, OPENROUTER, _, ANTHROPIC, GEMINI, OLLAMA = DIALECTS.values()
