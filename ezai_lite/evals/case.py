"""A Case: what to say to an agent, and what must then be true. A case that could not fail is refused."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Sequence
from numbers import Number
from typing import Any

from ..core.content import Content
from ..core.errors import ConfigError
from ..core.ids import to_id
from ..core.messages import to_parts
from ..core.numbers import check_number
from ..journal.result import Result
from ..schema import to_json
from .patterns import ANY_TOOL, call_patterns

_EXPECTATIONS = "contains, never_contains, matches, output, calls, never_calls, max_usd, judge or check"
MAX_REPEAT = 1000
_NAME_CHARS = 60


class Case:
    """One input, or a list of texts that are the turns of a conversation, and at least one expectation.

    Of the last answer: `contains` and `never_contains` (in any case), `matches` (a regular expression),
    `output` (of a map, only the keys given) and `judge` (a rubric for a model to grade by).
    Of the whole conversation: `calls`, `never_calls` and `max_usd`. `check` gets the last Result, and
    returns a bool or asserts. All but `output` and `max_usd` also take a list.

    A call is a tool's name, `{name: args}` or `"*"`, and counts at any depth, even if it never ran. One that
    needs approval runs only if `approve` has it. The case runs `repeat` times, and passes if at least
    `min_pass_rate` of those do.
    """

    def __init__(
        self,
        input: Content | Sequence[Content],
        *,
        name: str | None = None,
        contains: str | float | Sequence[str | float] = (),
        never_contains: str | float | Sequence[str | float] = (),
        matches: str | re.Pattern[str] | Sequence[str | re.Pattern[str]] = (),
        output: Any = None,
        calls: Any = (),
        never_calls: Any = (),
        max_usd: float | None = None,
        judge: str | Sequence[str] | None = None,
        check: Callable[[Result], object] | Sequence[Callable[[Result], object]] | None = None,
        approve: Any = (),
        repeat: int | None = None,
        min_pass_rate: float = 1.0,
        user_id: str | None = None,
        deps: Any = None,
    ) -> None:
        self.turns = _turns(input)
        self.name = " ".join(str(name or "").split()) or name_of(self.turns[0])
        self.contains = _texts("contains", contains)
        self.never_contains = _texts("never_contains", never_contains)
        self.matches = [_compiled(each) for each in _listed(matches)]
        self.output = to_json(output)
        self.calls = call_patterns("calls", calls)
        self.never_calls = call_patterns("never_calls", never_calls)
        self.max_usd: float | None = check_number("max_usd", max_usd)
        self.judge = _texts("judge", judge)
        self.check = [_checked_function(each) for each in _listed(check)]
        self.approve = call_patterns("approve", ANY_TOOL if approve is True else approve or None)
        self.repeat = None if repeat is None else checked_repeat(repeat)
        self.min_pass_rate = min_pass_rate
        self.user_id = to_id("user_id", user_id)
        self.deps = deps

        if not (isinstance(min_pass_rate, (int, float)) and 0 < min_pass_rate <= 1):
            raise ConfigError(f"min_pass_rate is above 0 and at most 1, such as 0.8, not {min_pass_rate!r}")
        if self.output == {}:
            raise ConfigError("an empty output would fit any map; give the keys to compare")
        of_text = self.contains or self.never_contains or self.matches or self.judge
        self.needs_answer = bool(of_text) or self.output is not None
        if not (self.needs_answer or self.calls or self.never_calls or self.check or max_usd is not None):
            raise ConfigError(f"the case {self.name!r} has no expectation; give it {_EXPECTATIONS}")

    def __repr__(self) -> str:
        return f"Case({self.name!r})"


def checked_repeat(repeat: Any) -> int:
    if type(repeat) is not int or not 1 <= repeat <= MAX_REPEAT:
        raise ConfigError(f"repeat is a whole number from 1 to {MAX_REPEAT:,}, not {repeat!r}")
    return repeat


def _listed(given: Any) -> list[Any]:
    if given is None:
        return []
    if isinstance(given, (list, tuple, set)):
        return list(given)
    return [given]


def _turns(input: Any) -> list[Content]:
    """A list that holds a file is one message, as it is to `agent.run`."""
    turns = _listed(input)
    if not all(isinstance(turn, (str, list, tuple)) for turn in turns):
        turns = [input]
    for turn in turns or [""]:
        if not any(not isinstance(part, str) or part.strip() for part in to_parts(turn)):
            raise ConfigError("a case's input is empty")
    return turns


def name_of(turn: Content) -> str:
    """What a case without a name is called: the start of its first message."""
    text = " ".join(word for part in to_parts(turn) if isinstance(part, str) for word in part.split())
    if len(text) > _NAME_CHARS:
        return text[: _NAME_CHARS - 3] + "..."
    return text or "case"


def _texts(field: str, given: Any) -> list[str]:
    texts = []
    for each in _listed(given):
        if not isinstance(each, (str, Number)) or (field == "judge" and not isinstance(each, str)):
            raise ConfigError(f"{field} takes text or a list of texts, not {type(each).__name__}")
        if not str(each).strip():
            raise ConfigError(f"{field} has an empty text, which tests nothing")
        texts.append(str(each))
    return texts


def _compiled(pattern: Any) -> re.Pattern[str]:
    if pattern == "":
        raise ConfigError("matches has an empty pattern, which tests nothing")
    try:
        return re.compile(pattern)
    except (re.error, TypeError, OverflowError) as error:
        raise ConfigError(
            f"matches takes a regular expression, and {pattern!r:.80} is none: {error}"
        ) from None


def _checked_function(check: Any) -> Callable[[Result], object]:
    # Calling either of these runs none of its body, and gives something true.
    if not callable(check) or inspect.iscoroutinefunction(check) or inspect.isgeneratorfunction(check):
        raise ConfigError(f"check takes a plain function of the Result, not {check!r:.80}")
    function: Callable[[Result], object] = check
    return function
