"""Holding a conversation to its case. Each function yields a reason for each expectation that is not met."""

from __future__ import annotations

import difflib
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..core.errors import ConfigError, is_host_timeout
from ..core.log import log
from ..core.messages import ToolCall
from ..core.spelling import suggest
from ..journal.result import Result
from ..runtime.definition import AgentDefinition
from ..schema import to_json
from .case import Case
from .patterns import ANY_TOOL, CallPattern, difference, shown, shown_call

# Models write the typographic forms, and people type the plain ones.
_PLAIN = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2013\u2212", "''\"\"---")
_LIKELY_TYPO = 0.85  # how alike two names are, as difflib has it
_PAUSES = {
    "approval": "needs approval, which the case does not give under 'approve'",
    "question": "asked a question, and the case has no further turn to answer it",
    "waiting": "waits for a delivery",
    "in_doubt": "may or may not have taken effect",
}


def unknown_names(case: Case, agent: AgentDefinition) -> Iterator[str]:
    """The tools and arguments that the case names, and that neither the agent nor any subagent has."""
    schemas: dict[str, list[dict[str, Any]]] = {}
    for name, schema in _tool_schemas(agent):
        schemas.setdefault(name, []).append(schema)
    for field in "calls", "never_calls", "approve":
        for pattern in getattr(case, field):
            if pattern.name in schemas:
                yield from _unknown_arguments(field, pattern, schemas[pattern.name])
            elif pattern.name != ANY_TOOL:
                problem = f"{field}: the agent has no tool {pattern.name!r}; {suggest(pattern.name, schemas)}"
                # A case may well forbid a tool that the agent no longer has. A typo would pass for ever.
                known = [_folded(name) for name in schemas]
                near = difflib.get_close_matches(_folded(pattern.name), known, 1, _LIKELY_TYPO)
                if field == "calls" or near:
                    yield problem
                else:
                    log.warning("case %r: %s", case.name, problem)


def _tool_schemas(agent: AgentDefinition) -> Iterator[tuple[str, dict[str, Any]]]:
    for name, tool in agent.toolbox.items():
        yield name, tool.parameters
        if subagent := agent.subagent(name):
            yield from _tool_schemas(subagent)


def _unknown_arguments(field: str, pattern: CallPattern, schemas: list[dict[str, Any]]) -> Iterator[str]:
    if any("properties" not in schema or schema.get("additionalProperties") for schema in schemas):
        return
    known = [name for schema in schemas for name in schema["properties"]]
    for name in pattern.args:
        if name not in known:
            yield f"{field}: {pattern.name} has no argument {name!r}; {suggest(name, known)}"


def of_answer(case: Case, result: Result) -> Iterator[str]:
    if result.status != "done":
        if case.needs_answer:
            first = result.pending[0]
            yield f"there is no answer: {shown_call(first.name, first.args)} {_PAUSES[first.reason]}"
        return
    answer, folded = shown(result.text), _folded(result.text)
    for text in case.contains:
        if _folded(text) not in folded:
            yield f"the answer lacks {shown(text)}: {answer}"
    for text in case.never_contains:
        if _folded(text) in folded:
            yield f"the answer contains {shown(text)}: {answer}"
    for pattern in case.matches:
        if not pattern.search(result.text):
            yield f"the answer does not match {pattern.pattern}: {answer}"
    if case.output is not None and (found := difference(case.output, to_json(result.output), "output")):
        yield found


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).translate(_PLAIN).casefold().split())


def of_calls(case: Case, calls: Sequence[ToolCall]) -> Iterator[str]:
    for pattern in case.calls:
        if not any(pattern.matches(call.name, call.args) for call in calls):
            nearest = [call for call in calls if call.name == pattern.name] or calls
            instead = ", ".join(shown_call(call.name, call.args) for call in nearest[:5]) or "nothing"
            yield f"never called {shown_call(*pattern)}; it called {instead}"
    for call in calls:
        if any(pattern.matches(call.name, call.args) for pattern in case.never_calls):
            yield f"called {shown_call(call.name, call.args)}, which never_calls forbids"


def of_cost(case: Case, cost: float | None) -> Iterator[str]:
    if case.max_usd is None:
        return
    if cost is None:
        yield "the cost is unknown, since the model has no price, so max_usd cannot be checked"
    elif round(cost, 12) > case.max_usd:
        yield f"it cost ${cost:g}, and max_usd is {case.max_usd:g}"


def of_check(check: Callable[[Result], object], result: Result) -> Iterator[str]:
    """Raises ConfigError if the function itself is at fault."""
    name = getattr(check, "__name__", type(check).__name__)
    try:
        verdict = check(result)
        # A function that only asserts gives None. From a lambda, None is a search that found nothing.
        has_passed = bool(verdict) or (verdict is None and name != "<lambda>")
    except AssertionError as error:
        yield f"the check {name} failed: {error}".removesuffix(": ")
        return
    except Exception as error:
        if is_host_timeout(error):
            raise
        raise ConfigError(f"the check {name} raised {type(error).__name__}: {error}") from error
    if isinstance(verdict, (str, tuple)):  # "too long" and (False, "why") are true to Python
        raise ConfigError(f"the check {name} returned {verdict!r:.80}; return True or False, or assert")
    if not has_passed:
        yield f"the check {name} failed"
