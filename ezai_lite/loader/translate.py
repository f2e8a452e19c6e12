"""Keys of agent.yaml, each turned into the object that `Agent` takes. The objects check their values."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..context.builder import ContextBuilder
from ..core.completion import Settings
from ..core.numbers import check_number
from ..runtime.limits import Limits
from ..schema import shape_of
from ..tools import Tool
from .faults import Faults
from .forms import Entry, lacks
from .keys import SETTINGS
from .toolbox import Toolbox

if TYPE_CHECKING:
    from ..context.compaction import Compaction
    from ..store.budgets import Budget

_AS_THEY_ARE = ("name", "description", "parallel_tools", "max_result_chars")


def keywords(config: Entry, toolbox: Toolbox, brought: list[Tool]) -> dict[str, Any]:
    """The keywords that need nothing but the file, `tools/` and the tools that a workspace `brought`."""
    keys, faults = config.value, toolbox.faults
    for key, entry in keys.items():
        with faults.at(entry.where):
            check_number(key, entry.value)
    made = {key: keys[key].value for key in _AS_THEY_ARE if key in keys}
    made["settings"] = Settings(**{key: keys[key].plain() for key in SETTINGS if key in keys})
    made["tools"] = toolbox.choose(config, brought)
    made["hooks"] = [toolbox.find(entry) for entry in config.items("hooks")]
    made["context"] = ContextBuilder(
        compaction=_compaction(keys.get("compaction"), faults),
        skip=keys["skip"].plain() if "skip" in keys else None,
    )
    for key in "guardrails", "output_guardrails":
        made[key] = []
        for entry in config.items(key):
            from .guardrails import read_guardrails

            made[key] += read_guardrails(entry, toolbox)
    if "around_tool" in keys:
        made["around_tool"] = toolbox.find(keys["around_tool"])
    if "limits" in keys:
        made["limits"] = _limits(keys["limits"], faults)
    if "budgets" in keys:
        made["budgets"] = _budgets(keys["budgets"], faults)
    if "output_type" in keys:
        made["output_type"] = _output_type(keys["output_type"], toolbox)
    return made


def _limits(entry: Entry, faults: Faults) -> Limits:
    given = {}
    for key, limit in entry.value.items():
        with faults.at(limit.where):
            given.update(Limits(**{key: limit.value}).given)
    return Limits(**given)


def _budgets(listed: Entry, faults: Faults) -> list[Budget]:
    from ..store.budgets import Budget

    entries = listed.value
    if isinstance(entries, dict):
        entries = [
            entry._replace(value={"name": Entry(name, entry.where), **entry.value})
            for name, entry in entries.items()
        ]
    budgets = []
    for entry in entries:
        # The name is the account's key. One made up here would change, and forget what was spent.
        if not lacks(entry, "name", faults):
            with faults.at(entry.where):
                budgets.append(Budget(**entry.plain()))
    return budgets


def _compaction(entry: Entry | None, faults: Faults) -> Compaction | None:
    if entry and entry.value is not False:
        from ..context.compaction import Compaction

        with faults.at(entry.where):
            return Compaction() if entry.value is True else Compaction(**entry.plain())
    return None


def _output_type(entry: Entry, toolbox: Toolbox) -> Any:
    given = entry.plain() if isinstance(entry.value, dict) else toolbox.find(entry, function=False)
    if given is not None:
        with toolbox.faults.at(f"{entry.where}: output_type"):
            shape_of(given)
    return given
