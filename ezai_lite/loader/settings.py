"""Settings that `Agent` takes, but that the vendor will refuse or that can have no effect."""

from __future__ import annotations

from ..agent import Agent
from ..core.spelling import did_you_mean, suggest
from .faults import Faults
from .forms import Entry
from .models import vendor_of

_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_SWITCHES = ("true", "false", "yes", "no", "on", "off")
_CHOICES = ("auto", "none", "required")
_TRIGGERS = ("user", "schedule")


def check_settings(config: Entry, faults: Faults) -> None:
    """What can be told from the file alone."""
    keys = config.value
    if (entry := keys.get("top_p")) and entry.value > 1:
        faults.flaw(entry.where, f"top_p is a share from 0 to 1, such as 0.9, not {entry.value:g}")
    if entry := keys.get("temperature"):
        _check_temperature(entry, config, faults)
    if (entry := keys.get("reasoning")) and entry.value not in _EFFORTS:
        # A server of one's own may know other words, so only a near miss is certain to be a mistake.
        word = entry.value
        is_mistake = word.lower() in _SWITCHES or word.isdecimal() or did_you_mean(word, _EFFORTS)
        report = faults.flaw if is_mistake else faults.warn
        report(entry.where, f"reasoning is an effort, not {word!r:.80}; choose from {', '.join(_EFFORTS)}")
    if "limits" in keys and (entry := keys["limits"].value.get("timeout_s")) and entry.value == 0:
        faults.flaw(entry.where, "timeout_s: 0 stops every run at once; for no limit, leave the key out")
    if "skip" in keys:
        for trigger, entry in keys["skip"].value.items():
            if trigger not in _TRIGGERS and (advice := did_you_mean(trigger, _TRIGGERS)):
                faults.warn(
                    entry.where, f"no run has the trigger {trigger!r:.80} unless you give it; {advice}"
                )


def _check_temperature(entry: Entry, config: Entry, faults: Faults) -> None:
    given = config.plain()
    provider = given.get("provider") or vendor_of(given.get("model"))
    if isinstance(provider, dict):
        provider = "own" if "base_url" in provider else provider.get("name")
    most = 1 if provider == "anthropic" else 2
    if entry.value > most:
        report = faults.warn if provider in ("own", "ollama") else faults.flaw
        report(entry.where, f"temperature goes from 0 to {most}, not {entry.value:g}")


def check_tool_choice(config: Entry, agent: Agent, faults: Faults) -> None:
    """`agent` has all of its tools by now, those of skills, subagents and MCP servers too."""
    entry = config.value.get("tool_choice")
    known = [*_CHOICES, *agent.toolbox]
    if entry is None or entry.value in known:
        return
    problem = f"tool_choice cannot be {entry.value!r:.80}; {suggest(entry.value, known)}"
    may_come_later = "mcp" in config.value and faults.offline and not did_you_mean(entry.value, _CHOICES)
    if may_come_later:
        faults.postpone(entry.where, "tool_choice may name a tool of an MCP server")
    else:
        faults.flaw(entry.where, problem)
