"""Keys of agent.yaml, each turned into the object that `Agent` takes. The objects check their values."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from .. import guardrails
from ..context.builder import ContextBuilder
from ..context.compaction import Compaction
from ..core.completion import Settings
from ..runtime.limits import Limits, check_number
from ..schema import shape_of
from .faults import Faults
from .forms import Entry, lacks
from .keys import SETTINGS
from .toolbox import Toolbox

if TYPE_CHECKING:
    from ..mcp import Http, Stdio
    from ..store.sql import SQLStore

_AS_THEY_ARE = ("name", "description", "parallel_tools", "max_result_chars")
_ONLY = {"stdio": ("command", "env", "cwd"), "http": ("url", "headers")}


def keywords(config: Entry, toolbox: Toolbox) -> dict[str, Any]:
    """The keywords that need nothing but the file and `tools/`."""
    keys, faults = config.value, toolbox.faults
    for key, entry in keys.items():
        with faults.at(entry.where):
            check_number(key, entry.value)
    made = {key: keys[key].value for key in _AS_THEY_ARE if key in keys}
    made["settings"] = Settings(**{key: keys[key].plain() for key in SETTINGS if key in keys})
    made["tools"] = toolbox.choose(config)
    made["hooks"] = [toolbox.find(entry) for entry in config.items("hooks")]
    made["context"] = ContextBuilder(
        compaction=_compaction(keys.get("compaction"), faults),
        skip=keys["skip"].plain() if "skip" in keys else None,
    )
    for key in "guardrails", "output_guardrails":
        made[key] = [guardrail for entry in config.items(key) for guardrail in _guardrails(entry, toolbox)]
    if "around_tool" in keys:
        made["around_tool"] = toolbox.find(keys["around_tool"])
    if "limits" in keys:
        made["limits"] = _limits(keys["limits"], faults)
    if "output_type" in keys:
        made["output_type"] = _output_type(keys["output_type"], toolbox)
    toolbox.warn_if_unused()
    return made


def _limits(entry: Entry, faults: Faults) -> Limits:
    given = {}
    for key, limit in entry.value.items():
        with faults.at(limit.where):
            given.update(Limits(**{key: limit.value}).given)
    return Limits(**given)


def _compaction(entry: Entry | None, faults: Faults) -> Compaction | None:
    if entry and entry.value is not False:
        with faults.at(entry.where):
            return Compaction() if entry.value is True else Compaction(**entry.plain())
    return None


def _guardrails(entry: Entry, toolbox: Toolbox) -> Iterator[Any]:
    if entry.value == "redact":
        yield guardrails.redact()
    elif isinstance(entry.value, dict):
        if entry.whole and not entry.value:
            toolbox.faults.add(entry.where, "this guardrail needs a value, as in 'max_chars: 4000'")
        for name, given in entry.value.items():
            with toolbox.faults.at(given.where):
                value = [] if given.value is True else given.plain()
                if value is not False:
                    yield getattr(guardrails, name)(*value if isinstance(value, list) else [value])
    elif "." in entry.value:
        yield toolbox.find(entry)
    else:
        ready = "'redact', 'max_chars: N', 'blocklist: [PATTERN]'"
        problem = f"no guardrail {entry.value!r:.80}; write {ready}, or FILE.NAME for a function in tools/"
        toolbox.faults.add(entry.where, problem)


def _output_type(entry: Entry, toolbox: Toolbox) -> Any:
    given = entry.plain() if isinstance(entry.value, dict) else toolbox.find(entry, function=False)
    if given is not None:
        with toolbox.faults.at(f"{entry.where}: output_type"):
            shape_of(given)
    return given


def open_store(location: str, folder: str = "") -> SQLStore:
    """PostgreSQL for a URL, else SQLite at a path within `folder`. Nothing is touched until first use."""
    location = location.strip()
    if location.startswith(("postgres://", "postgresql://")):
        from ..store.postgres import PostgresStore

        return PostgresStore(location)
    from ..store.sqlite import SQLiteStore

    is_path = location not in ("", ":memory:") and "://" not in location
    return SQLiteStore(os.path.join(folder, os.path.expanduser(location)) if is_path else location)


def servers(config: Entry, folder: str, faults: Faults) -> list[Stdio | Http]:
    """MCP servers, checked but not started. A command runs in the agent's folder."""
    made: dict[str, Stdio | Http] = {}
    for entry in config.items("mcp"):
        from ..mcp import Http, Stdio

        options = entry.plain()
        transport = options.pop("transport", "http" if "url" in options else "stdio")
        strays = [key for other in _ONLY if other != transport for key in _ONLY[other] if key in options]
        for key in strays:
            faults.add(
                entry.value[key].where, f"{key!r} is not for transport {transport}; change one of them"
            )
        if strays or lacks(entry, f"name {_ONLY[transport][0]}", faults):
            continue
        if options["name"] in made:
            faults.add(entry.where, f"two MCP servers are named {options['name']!r}; rename one")
        if transport == "stdio":
            options["cwd"] = os.path.join(folder, os.path.expanduser(options.get("cwd", "")))
        with faults.at(entry.where):
            made[options["name"]] = (Stdio if transport == "stdio" else Http)(**options)
        if faults.offline:
            faults.postpone(entry.where, f"MCP server {options['name']!r} was not asked for its tools")
    return list(made.values())
