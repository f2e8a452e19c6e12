"""The rows of `rules` for every format and vendor besides OpenAI's."""

from __future__ import annotations

from . import rules
from .rules import CLAUDE, EFFORTS, HOSTED, WEB_MEDIA, Families, Row, Rules

OFFICE_FORMATS = {
    "application/msword": "doc",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": "docx",
    "application/vnd.ms-excel": "xls",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": "xlsx",
}
_ANY_MEDIA = ("image/", "application/pdf", "audio/", "video/", "text/")

ROWS: dict[str, Row] = {
    **rules.ROWS,
    # Formats
    "messages": {
        **CLAUDE,
        "call_id": r"[A-Za-z0-9_-]+",
        "media": WEB_MEDIA,
        "hosted": HOSTED,
        "counters": ("messages",),
    },
    "contents": {
        "media": _ANY_MEDIA,
        "media_by_url": _ANY_MEDIA,
        "simple_schemas": True,
        "hosted": HOSTED,
        "counters": ("contents",),
    },
    "converse": {
        "user_first": True,
        "without": ("forced_tool",),
        "call_id": r"[A-Za-z0-9_-]{1,64}",
        "media": (*WEB_MEDIA, *OFFICE_FORMATS),
        "media_by_url": (),
        "max_image_bytes": CLAUDE["max_image_bytes"],
    },
    "native": {"media": ("image/",), "media_by_url": (), "property_name": "", "simple_schemas": True},
    # Vendors
    "xai": {
        "cap_name": "max_completion_tokens",
        "alternates": False,
        "media": ("image/png", "image/jpeg", "image/webp", "application/pdf"),
        "hosted": (),
        "counters": (),
    },
    "openrouter": {"cap_name": "max_tokens", "media_by_url": Rules().media_by_url, "counters": ()},
    "ollama": {"cap_name": "max_tokens", "counters": ()},
    "deepseek": {"cap_name": "max_tokens", "reasoning_back": "all", "counters": ()},
    "mistral": {
        "cap_name": "max_tokens",
        "without": ("stream_options",),
        "reasoning_as": "part",
        "counters": (),
    },
    "groq": {"counters": ()},
    "together": {"cap_name": "max_tokens", "counters": ()},
    "fireworks": {"cap_name": "max_tokens", "counters": ()},
    "cerebras": {"reasoning_as": "field", "counters": ()},
    "huggingface": {"cap_name": "max_tokens", "counters": ()},
    "vllm": {"cap_name": "max_tokens", "media": ("image/",), "counters": ("vllm",)},
    "lmstudio": {"cap_name": "max_tokens", "media": ("image/",), "without": ("named_tool",), "counters": ()},
    "azure": {"media": WEB_MEDIA, "counters": ()},
    "azure chat": {"cap_name": "max_completion_tokens", "call_id": r".{1,40}", "efforts": EFFORTS[:-1]},
    "vertex": {},
    "vertex messages": {"media_by_url": (), "hosted": ("web_search",), "counters": ("vertex messages",)},
    "vertex contents": {"counters": ("vertex contents",)},
}

FAMILIES: Families = [
    *rules.FAMILIES,
    ("cerebras chat", r"glm", {"reasoning_as": "tags"}),
    ("converse", r"claude|nova|glm|kimi", {"without": ()}),
    ("converse", r"claude|nova", {"error_status": True}),
    ("converse", r"claude", {"counters": ("converse",)}),
    ("converse", r"claude-(3-7|3-5-haiku|[a-z]+-[4-9])", {"cache_after": ("system", "user", "tool")}),
    ("converse", r"nova-(micro|lite|pro|premier|[2-9])", {"cache_after": ("system", "user")}),
    ("converse", r"kimi", {"call_id": r"[A-Za-z0-9_.:-]{1,64}"}),  # it reads a tool's name from the id
    ("converse", r"meta\.|mistral\.", {"results_alone": True}),
    ("converse", r"titan-text|mistral-7b|mixtral", {"system_role": False}),
    ("native", r"^(llama[234]|gemma[23]|qwen2|phi3|mistral(:|$)|smollm)", {"efforts": ()}),
]
