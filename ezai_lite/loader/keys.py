"""Every key of every file, as forms. The words are those of the Python API."""

from __future__ import annotations

from typing import Any

from ..context.builder import SKIPPABLE
from ..models import PROVIDERS
from ..runtime.teams import MODES
from .forms import Advice, Either, Expanded

SETTINGS = {
    "temperature": float,
    "top_p": float,
    "max_tokens": int,
    "reasoning": str,
    "tool_choice": str,
    "extra": {str: object},
}
_LIMITS = {"max_turns": int, "max_total_tokens": int, "max_usd": float, "timeout_s": float}
_MODEL = {
    "id": str,
    "context_window": int,
    "max_output": int,
    **dict.fromkeys(["input_cost", "output_cost", "cache_read_cost", "cache_write_cost"], float),
    "capabilities": [str],
}
_PROVIDER = {
    "name": PROVIDERS,
    "base_url": str,
    "api_key": str,
    "api": ("responses", "chat"),
    "headers": {str: str},
    "timeout_s": float,
    "max_retries": int,
}
_SERVER = {
    "name": str,
    "transport": ("stdio", "http"),
    "command": Either(scalar=str, list=[str]),
    "env": {str: str},
    "cwd": str,
    "url": str,
    "headers": {str: str},
    "tools": [str],
    "needs_approval": Either(scalar=bool, list=[str]),
    "timeout_s": float,
    "connect_timeout_s": float,
    "protocol": str,
    "args": Advice("put the arguments in 'command', after the program"),
}
_READY = {"max_chars": int, "blocklist": [str], "redact": Either(scalar=bool, list=[str])}
_GUARDRAILS = [Either(scalar=str, map=_READY)]

AGENT: dict[str, Any] = {
    "name": str,
    "description": str,
    "model": Expanded(Either(scalar=str, list=[str], map=_MODEL)),
    "provider": Expanded(Either(scalar=PROVIDERS, map=_PROVIDER)),
    **SETTINGS,
    "tools": [str],
    "needs_approval": [str],
    "parallel_tools": bool,
    "max_result_chars": int,
    "around_tool": str,
    "subagents": Either(map={str: MODES}, list=[str], scalar=[str]),
    "skills": [Either(scalar=str, map={"source": str, "ref": str, "sha256": str})],
    "mcp": [Expanded(_SERVER)],
    "limits": _LIMITS,
    "store": Expanded(str),
    "compaction": Either(
        scalar=bool, map={"at_tokens": int, "at_share": float, "keep_messages": int, "prompt": str}
    ),
    "skip": {str: [SKIPPABLE]},
    "guardrails": _GUARDRAILS,
    "output_guardrails": _GUARDRAILS,
    "output_type": Either(scalar=str, map={str: object}),
    "hooks": [str],
    **dict.fromkeys(_LIMITS, Advice("indent it under 'limits'")),
    **dict.fromkeys(["api_key", "base_url"], Advice("indent it under 'provider', beside its 'name'")),
    **dict.fromkeys(["instructions", "prompt", "system_prompt"], Advice("put the text in instructions.md")),
    **dict.fromkeys(["schedules", "channels"], Advice("each is a file in the folder of that name")),
    "memory": Advice("sessions and user memory live in a store; write 'store: agent.db'"),
    "handoffs": Advice("did you mean 'subagents'?"),
    "mcp_servers": Advice("did you mean 'mcp'?"),
}

SCHEDULES = [dict.fromkeys(["name", "cron", "input", "timezone", "session_id", "user_id"], str)]

HTTP = Expanded(
    {"host": str, "port": int, "token": str, "max_body_bytes": int, "max_runs": int, "allowed_hosts": [str]}
)
