"""A model that needs no script: it speaks each vendor's dialect, and says TEXT or fits the schema asked for.

Give `answer` to a `Server` as `then=`, and `variables(server.url)` to the program that is to use it.
"""

import json
import re

from tests.providers.converse import converse
from tests.server import Reply, chat, error, sse

TEXT = "This is the stand-in's answer."
BASES = {
    "openai": "/v1",
    "anthropic": "",
    "gemini": "/v1beta",
    "openrouter": "/api/v1",
    "xai": "/v1",
    "groq": "/openai/v1",
    "bedrock": "",
    "azure": "",
    "vertex": "",
}
FORMATS = {
    "date": "2030-01-02",
    "date-time": "2030-01-02T03:04:05+00:00",
    "time": "03:04:05",
    "duration": "PT1S",
    "uuid": "00000000-0000-4000-8000-000000000000",
}


def variables(url):
    found = {"OLLAMA_HOST": url, "GOOGLE_CLOUD_PROJECT": "stand-in", "AWS_REGION": "us-east-1"}
    found.update(
        AWS_ACCESS_KEY_ID="stand-in", AWS_SECRET_ACCESS_KEY="stand-in", AWS_EC2_METADATA_DISABLED="true"
    )
    for vendor, base in BASES.items():
        found.update({f"{vendor.upper()}_BASE_URL": url + base, f"{vendor.upper()}_API_KEY": "stand-in-key"})
    return found


def example(schema, root=None, within=()):
    """A value that fits `schema`. Lists have one item, unless that would recur for ever."""
    root = root or schema
    if reference := schema.get("$ref"):
        target = root
        for key in reference.split("/")[1:]:
            target = target[key]
        return None if reference in within else example(target, root, (*within, reference))
    if bounds := re.search(r'\{".*\}$', schema.get("description", "")):  # where strict schemas keep them
        schema = {**json.loads(bounds[0]), **schema}
    if "const" in schema or "enum" in schema:
        return schema["const"] if "const" in schema else schema["enum"][0]
    if options := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        return example(options[0], root, within)
    kind = schema.get("type", "string")
    kind = kind[0] if isinstance(kind, list) else kind
    if kind == "object":
        return {name: example(field, root, within) for name, field in schema.get("properties", {}).items()}
    if kind == "array":
        shapes = schema.get("prefixItems") or [schema.get("items", {})] * schema.get("minItems", 1)
        return [item for item in (example(shape, root, within) for shape in shapes) if item is not None]
    if kind in ("integer", "number"):
        number = min(max(1, schema.get("minimum", 1)), schema.get("maximum", float("inf")))
        return int(number) if kind == "integer" else number
    if kind == "string":
        return FORMATS.get(schema.get("format"), "1" * schema.get("minLength", 1))  # also a decimal
    return {"boolean": True, "null": None}[kind]


def at(value, *keys):
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def saying(schema, tools, parameters):
    """The reply's text, and the arguments for `final_answer` if the answer is to be given through it."""
    for tool in tools or ():
        tool = tool.get("function", tool)
        if tool.get("name") == "final_answer":
            return "", example(tool[parameters])
    return json.dumps(example(schema)) if schema else TEXT, None


def completions(request, body):
    text, args = saying(at(body, "response_format", "json_schema", "schema"), body.get("tools"), "parameters")
    return chat(text, [] if text else [("final_answer", args)])


def responses(request, body):
    text, args = saying(at(body, "text", "format", "schema"), body.get("tools"), "parameters")
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    if not text:
        item = {
            "type": "function_call",
            "call_id": "c",
            "name": "final_answer",
            "arguments": json.dumps(args),
        }
    whole = {"status": "completed", "output": [item], "usage": {"input_tokens": 10, "output_tokens": 5}}
    if not body.get("stream"):
        return whole
    deltas = [{"type": "response.output_text.delta", "delta": text}] if text else []
    return sse(*deltas, {"type": "response.completed", "response": whole})


def messages(request, body):
    in_words = str(body.get("system")).partition("JSON that fits this schema: ")[2]
    schema = json.loads(in_words) if in_words else at(body, "output_config", "format", "schema")
    text, args = saying(schema, body.get("tools"), "input_schema")
    block = {"type": "text", "text": text}
    if not text:
        block = {"type": "tool_use", "id": "toolu_1", "name": "final_answer", "input": args}
    ending = {"stop_reason": "end_turn" if text else "tool_use"}
    message = {"type": "message", "role": "assistant", "usage": {"input_tokens": 10, "output_tokens": 5}}
    if not body.get("stream"):
        return {**message, "content": [block], **ending}
    return sse(
        {"type": "message_start", "message": {**message, "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": ending, "usage": {"output_tokens": 5}},
        {"type": "message_stop"},
    )


def contents(request, body):
    tools = [tool for group in body.get("tools", ()) for tool in group.get("functionDeclarations", ())]
    text, args = saying(at(body, "generationConfig", "responseJsonSchema"), tools, "parametersJsonSchema")
    part = {"text": text} if text else {"functionCall": {"name": "final_answer", "args": args}}
    whole = {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 5},
    }
    return sse(whole) if "alt=sse" in request.path else whole


def bedrock(request, body):
    tools = [tool["toolSpec"] for tool in at(body, "toolConfig", "tools") or ()]
    schema = at(body, "outputConfig", "textFormat", "structure", "jsonSchema", "schema")
    text, args = saying(
        schema and json.loads(schema), [{**tool, **tool["inputSchema"]} for tool in tools], "json"
    )
    return converse(text, [] if text else [("final_answer", args)])


def ollama(request, body):
    text, args = saying(body.get("format"), body.get("tools"), "parameters")
    calls = [] if text else [{"function": {"name": "final_answer", "arguments": args}}]
    message = {"role": "assistant", "content": text, "tool_calls": calls}
    whole = {
        "message": message,
        "done": True,
        "done_reason": "stop",
        "prompt_eval_count": 10,
        "eval_count": 5,
    }
    if body.get("stream", True):
        return Reply([json.dumps(whole) + "\n"], content_type="application/x-ndjson")
    return whole


def vectors(texts, size=None):
    return [[float(len(text) + place) for place in range(size or 8)] for text in texts]


def openai_embeddings(request, body):
    rows = enumerate(vectors(body["input"], body.get("dimensions")))
    return {"data": [{"index": n, "embedding": row} for n, row in rows], "usage": {"prompt_tokens": 10}}


def gemini_embeddings(request, body):
    texts = [each["content"]["parts"][0]["text"] for each in body["requests"]]
    rows = vectors(texts, body["requests"][0].get("outputDimensionality"))
    return {"embeddings": [{"values": row} for row in rows]}


def ollama_embeddings(request, body):
    return {"embeddings": vectors(body["input"], body.get("dimensions")), "prompt_eval_count": 10}


DIALECTS = {
    "/chat/completions": completions,
    "/responses": responses,
    "/v1/messages": messages,
    ":rawPredict": messages,
    ":streamRawPredict": messages,
    "/converse": bedrock,
    "/converse-stream": bedrock,
    ":generateContent": contents,
    ":streamGenerateContent?alt=sse": contents,
    "/api/chat": ollama,
    "/embeddings": openai_embeddings,
    ":batchEmbedContents": gemini_embeddings,
    "/api/embed": ollama_embeddings,
}


def answer(request):
    for ending, dialect in DIALECTS.items():
        if request.path.partition("?api-version")[0].endswith(ending):
            return dialect(request, request.json)
    return error(404, f"the stand-in does not serve {request.path}")
