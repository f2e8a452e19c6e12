"""What each server takes, as data. Codecs read these rules, and never ask which vendor they talk to.

The rules of a request are laid over one another: the defaults, the wire format's row, the vendor's row, the
rows of the model's family, and last what `remedies` has learned from the server's own refusals. What is true
of one model id (its efforts, whether it takes a temperature) is in the catalog, among its capabilities.

The rows here are OpenAI's, and those for any server that copies it. All others are in `vendor_rules`.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ..core.tuples import NamedTuple
from ..models.index import PROVIDERS

# The vendors that have rows. The other three have nothing to add to their own format's.
VENDORS_WITH_ROWS = {*PROVIDERS} - {"anthropic", "gemini", "bedrock"}
EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
HOSTED = ("web_search", "code_execution")


class Rules(NamedTuple):
    """The defaults suit a server of which nothing is known. A pattern must match in full; "" takes all."""

    api: str = ""  # the format that this model needs, if that is not the provider's usual one

    # Settings
    cap_name: str = ""  # Chat's name for the output cap; "" chooses by the model
    max_output: int | None = None  # a larger cap is lowered to this
    efforts: tuple[str, ...] = EFFORTS
    without: tuple[str, ...] = ()  # fields of the body that the server refuses

    streams: bool = True  # otherwise a reply that should be streamed is asked for whole

    # History
    alternates: bool = False  # one system message, and then the user and the assistant strictly in turn
    user_first: bool = False  # the first turn is the user's
    results_alone: bool = False  # the user may not speak in the turn that holds results
    system_role: bool = True  # without it, instructions go as the user's first words
    error_status: bool = False  # Converse: a result can be marked as an error
    cache_after: tuple[str, ...] = ()  # Converse: the roles of the messages that a cache point may follow
    call_id: str = ""
    reasoning_back: str = "own"  # `reasoning_content` goes on the server's "own" replies, on "all" or "none"
    reasoning_as: str = ""  # Chat: other reasoning goes back as a "field", between "tags", or as a "part"

    # Files, by the start of their media type
    media: tuple[str, ...] = ("image/", "application/pdf")
    media_by_url: tuple[str, ...] = ("image/", "application/pdf")
    max_image_bytes: int | None = None
    max_file_bytes: int | None = None
    max_documents: int | None = None  # Converse: in a whole request, so the oldest are left out

    # Schemas
    property_name: str = r"[A-Za-z0-9_.-]{1,64}"  # Claude's, which may be behind any gateway
    simple_schemas: bool = False  # no `const`, `oneOf` or `allOf`

    hosted: tuple[str, ...] = ()  # the tools that the vendor can run
    counters: tuple[str, ...] = ()  # the ways to count tokens that are worth trying; see `counting`
    refused: tuple[int, ...] = ()  # fingerprints of the files, tools and states that the server turned down


Row = dict[str, Any]
Families = list[tuple[str, str, Row]]

WEB_MEDIA = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")
CLAUDE: Row = {
    "max_image_bytes": 5 * 2**20 * 3 // 4,  # 5 MB once it is Base64
    "max_file_bytes": 32 * 10**6 * 3 // 4,  # the limit of a whole request
    "property_name": Rules().property_name,
}
NINE_CHARACTERS = r"[A-Za-z0-9]{9}"

# By a codec's `api`, by vendor, and by "vendor api" for what holds on one of a vendor's formats alone.
ROWS: dict[str, Row] = {
    # Chat templates raise an error on any other order, and there is no asking a server which one it has.
    "chat": {"alternates": True, "media_by_url": ("image/",), "counters": ("vllm", "llama.cpp")},
    "responses": {"call_id": r".{1,64}", "media": WEB_MEDIA, "hosted": HOSTED, "counters": ("responses",)},
    "openai": {"media": WEB_MEDIA, "property_name": ""},
    "openai chat": {
        "cap_name": "max_completion_tokens",
        "alternates": False,
        "call_id": r".{1,40}",
        "efforts": EFFORTS[:-1],
        "counters": (),
    },
}

# Whose server an address is, whichever class was pointed at it.
HOSTS = {
    "api.openai.com": "openai",
    "api.x.ai": "xai",
    "openrouter.ai": "openrouter",
    "api.deepseek.com": "deepseek",
    "api.mistral.ai": "mistral",
    "api.groq.com": "groq",
    "api.together.xyz": "together",
    "api.fireworks.ai": "fireworks",
    "api.cerebras.ai": "cerebras",
    "router.huggingface.co": "huggingface",
}

# What follows a model: the format (or "vendor api", for one host alone), a pattern that is sought in the
# model's id, and the row.
FAMILIES: Families = [
    ("chat", r"claude", CLAUDE),
    ("chat", r"(mis|mix|minis|magis|codes|devs|pix)tral", {"call_id": NINE_CHARACTERS}),
]


def vendor_at(hostname: str) -> str:
    """The vendor that owns this host or the domain above it, or ""."""
    return next((vendor for host, vendor in HOSTS.items() if f".{hostname}".endswith(f".{host}")), "")


def laid_over(api: str, vendor: str, model_id: str, rows: Mapping[str, Row], families: Families) -> Rules:
    """The rules that these tables give. `rows` are by format, by vendor, and by "vendor api"."""
    row = {**rows[api], **rows.get(vendor, {}), **rows.get(f"{vendor} {api}", {})}
    for format, pattern, family in families:
        if format in (api, f"{vendor} {api}") and re.search(pattern, model_id.lower()):
            row.update(family)
    return Rules(**row)


def matches(pattern: str, text: str) -> bool:
    """Whether `text` meets a rule's pattern."""
    return not pattern or re.fullmatch(pattern, text) is not None


_PLAIN_TYPES = ("string", "integer", "number", "boolean", "null", "array", "object")
_PLAIN_KEYWORDS = {
    "type": str,
    "description": str,
    "title": str,
    "format": str,
    "enum": list,
    "required": list,
    "properties": dict,
    "items": dict,
    "anyOf": list,
    "additionalProperties": bool,
}


def is_plain(schema: Any, depth: int = 0) -> bool:
    """Whether every vendor takes this schema as it is, as they do those of most Python functions."""
    if not isinstance(schema, dict) or depth > 8:
        return False
    for key, value in schema.items():
        if key != "default" and type(value) is not _PLAIN_KEYWORDS.get(key):
            return False
    if [] in (schema.get("enum"), schema.get("anyOf")):
        return False
    if "anyOf" in schema:
        return "type" not in schema and all(is_plain(inner, depth + 1) for inner in schema["anyOf"])
    if schema.get("type") == "array":
        return is_plain(schema.get("items"), depth + 1)
    properties = schema.get("properties", {})
    return (
        schema.get("type") in _PLAIN_TYPES
        and all(name in properties for name in map(str, schema.get("required", ())))
        and all(name.isascii() and name.isidentifier() and len(name) <= 64 for name in map(str, properties))
        and all(is_plain(inner, depth + 1) for inner in properties.values())
    )
