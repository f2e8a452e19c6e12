"""Every key of every file, as forms. The words are those of the Python API."""

from __future__ import annotations

from typing import Any

from ..context.builder import SKIPPABLE
from ..core.yaml_text import Node
from ..models import PROVIDERS
from ..runtime.teams import MODES
from .forms import Advice, Depending, Either, Expanded, Pasted, Prose

SETTINGS = {
    "temperature": float,
    "top_p": float,
    "max_tokens": int,
    "reasoning": str,
    "tool_choice": str,
    "extra": {str: object},
}
_LIMITS = {"max_turns": int, "max_total_tokens": int, "max_usd": float, "timeout_s": float}
_BUDGET = {
    "name": str,
    "max_usd": float,
    "max_total_tokens": int,
    "per": ("user", "session"),
    "period": ("day", "month"),
    "timezone": str,
    **dict.fromkeys(["max_turns", "timeout_s"], Advice("this is for one run; put it under 'limits'")),
}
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
    **dict.fromkeys(["api_version", "region", "project", "location"], str),
    **dict.fromkeys(["token", "credentials"], str),
    "headers": {str: str},
    "timeout_s": float,
    "max_retries": int,
}
_OAUTH = {
    **dict.fromkeys(["client_id", "client_secret", "issuer", "client_metadata_url"], str),
    "scopes": [str],
    "grant": ("authorization_code", "client_credentials"),
    "callback_port": int,
}
_SERVER = {
    "name": str,
    "transport": ("stdio", "http", "sse"),
    "command": Either(scalar=Prose, list=[Prose]),
    "env": {str: Prose},
    "cwd": str,
    "url": str,
    "headers": {str: Prose},
    "oauth": Either(map=_OAUTH, scalar=bool),
    "token": str,
    "optional": bool,
    "search": bool,
    "tools": [str],
    "needs_approval": Either(scalar=bool, list=[str]),
    "timeout_s": float,
    "connect_timeout_s": float,
    "protocol": str,
    "args": Advice("put the arguments in 'command', after the program"),
}
_SERVER_LIST = {"file": str, "optional": bool, "search": bool, "needs_approval": bool}
_WORKSPACE = {
    "path": str,
    **dict.fromkeys(["read_only", "shell", "network", "scripts"], bool),
    **{key: [str] for key in ("closed", "protected", "allow_paths", "allow_commands", "readable")},
    "sandbox": Either(scalar=bool, list=[str]),
    "env": {str: Prose},
    "timeout_s": float,
}


def _server_form(node: Node) -> Any:
    """An entry of `mcp` is the path of a server list, such a list pasted in, or one server."""
    if node.kind != "map":
        return Expanded(str)
    values = {key.text: value for key, value in node.value}
    only_maps = values and all(value.kind == "map" for value in values.values())
    if only_maps or "mcpServers" in values or "servers" in values:
        return Pasted
    if "file" in values:
        return Expanded(_SERVER_LIST)
    return Expanded(_SERVER, optional="optional" in values and values["optional"].value is True)


def _tool_form(node: Node) -> Any:
    """A name. Only `web_search` has options."""
    if node.kind != "map" or "web_search" not in [key.text for key, _ in node.value]:
        return str
    options = {"max_uses": int, "allowed_domains": [str]}
    return {"web_search": options, **dict.fromkeys(options, Advice("indent it further, under 'web_search'"))}


def _budgets_form(node: Node) -> Any:
    """A list of budgets, a single one, or a map of names to budgets."""
    if node.kind == "map" and any(value.kind == "map" for _, value in node.value):
        return Expanded({str: _BUDGET})
    return Expanded([_BUDGET])


def _redact_form(node: Node) -> Any:
    """`true`, `false`, a list of patterns, or the capitals of a ready one without the brackets."""
    is_ready = node.text.isupper() and not isinstance(node.value, bool)
    return [Prose] if node.kind != "scalar" or is_ready else bool


_READY = {"max_chars": int, "blocklist": [Prose], "redact": Depending(_redact_form)}
_GUARDRAILS = [Either(scalar=str, map=_READY)]

AGENT: dict[str, Any] = {
    "name": Prose,
    "description": Prose,
    "instructions": str,
    "model": Expanded(Either(scalar=str, list=[str], map=_MODEL)),
    "provider": Expanded(Either(scalar=PROVIDERS, map=_PROVIDER)),
    **SETTINGS,
    "tools": [Depending(_tool_form)],
    "needs_approval": [str],
    "parallel_tools": bool,
    "max_result_chars": int,
    "around_tool": str,
    "subagents": Either(map={str: MODES}, list=[str], scalar=[str]),
    "skills": [Either(scalar=str, map={"source": str, "ref": str, "sha256": str, "folder": bool})],
    "workspace": Expanded(Either(scalar=str, map=_WORKSPACE)),
    "mcp": [Depending(_server_form)],
    "limits": _LIMITS,
    "budgets": Depending(_budgets_form),
    "store": Expanded(str),
    "compaction": Either(
        scalar=bool, map={"at_tokens": int, "at_share": float, "keep_messages": int, "prompt": Prose}
    ),
    "skip": {str: [SKIPPABLE]},
    "guardrails": _GUARDRAILS,
    "output_guardrails": _GUARDRAILS,
    "output_type": Either(scalar=str, map={str: object}),
    "hooks": [str],
    **dict.fromkeys(_LIMITS, Advice("indent it under 'limits'")),
    **dict.fromkeys(["api_key", "base_url"], Advice("indent it under 'provider', beside its 'name'")),
    **dict.fromkeys(["prompt", "system_prompt"], Advice("put the text in instructions.md")),
    **dict.fromkeys(["schedules", "channels"], Advice("each is a file in the folder of that name")),
    "memory": Advice("sessions and user memory live in a store; write 'store: agent.db'"),
    "handoffs": Advice("did you mean 'subagents'?"),
    "mcp_servers": Advice("did you mean 'mcp'?"),
    **dict.fromkeys(
        ["shell", "sandbox", "scripts"], Advice("indent it under 'workspace', beside its 'path'")
    ),
    "mcpServers": Advice("indent it under 'mcp'"),
    "env": Advice("variables go in a file named .env, beside this one"),
}

SCHEDULES = [
    {
        **dict.fromkeys(["name", "input", "session_id"], Prose),
        **dict.fromkeys(["cron", "timezone", "user_id", "deliver"], str),
    }
]

HTTP = Expanded(
    {
        **dict.fromkeys(["host", "token"], str),
        **dict.fromkeys(["port", "max_body_bytes", "max_runs"], int),
        **dict.fromkeys(["approvals", "changed_arguments", "deliveries"], bool),
        "allowed_hosts": [str],
        "heartbeat_s": float,
    }
)

SLACK = Expanded(
    {
        **dict.fromkeys(["bot_token", "signing_secret", "path", "base_url"], str),
        "approvers": [str],
        "max_runs": int,
        "token": Advice("did you mean 'bot_token'?"),
        "app_token": Advice("Socket Mode is not used; Slack calls this server, so give 'signing_secret'"),
        **dict.fromkeys(["host", "port"], Advice("Slack shares the HTTP channel's; set it in http.yaml")),
    }
)
