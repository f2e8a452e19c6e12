"""What an eval found, as objects, JSON and XML, and how it differs from what an earlier one found."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

from ..core.errors import ConfigError
from ..core.tuples import NamedTuple
from ..core.usage import add_costs
from ..journal.result import Result

FORMAT = 1

_SAVED = ("failures", "error", "text", "calls", "cost", "tokens", "duration_s")  # of an Attempt
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")  # not even when escaped


class Attempt(NamedTuple):
    """One run of a case. `failures` are the expectations that it missed; `error` kept it from a grade.

    `cost` and `tokens` include the judge's. `results` has a Result for each turn, and is not saved.
    """

    failures: Sequence[str] = ()
    error: str | None = None
    text: str = ""
    calls: Sequence[dict[str, Any]] = ()
    cost: float | None = 0.0
    tokens: int = 0
    duration_s: float = 0.0
    results: Sequence[Result] = ()

    @property
    def passed(self) -> bool:
        """Whether the run ended well and met every expectation."""
        return not self.failures and self.error is None


class CaseReport:
    """How one case fared. `reasons` says why attempts failed, the commonest first."""

    def __init__(self, name: str, attempts: Sequence[Attempt], min_pass_rate: float = 1.0) -> None:
        self.name = name
        self.attempts = list(attempts)
        self.min_pass_rate = min_pass_rate
        self.passes = sum(attempt.passed for attempt in attempts)
        self.pass_rate = self.passes / len(attempts)
        self.passed = self.pass_rate >= min_pass_rate
        self.cost = total_cost(attempt.cost for attempt in attempts)
        self.tokens = sum(attempt.tokens for attempt in attempts)
        self.duration_s = sum(attempt.duration_s for attempt in attempts)
        counted = Counter(reason for each in attempts for reason in [each.error, *each.failures] if reason)
        self.reasons = [reason for reason, _ in counted.most_common()]

    @property
    def status(self) -> str:
        """`passed`; `failed` if an expectation was missed; or else `error`."""
        if self.passed:
            return "passed"
        if any(attempt.failures for attempt in self.attempts):
            return "failed"
        return "error"

    def __repr__(self) -> str:
        return f"CaseReport({self.name!r}, status={self.status!r}, reasons={self.reasons!r})"


class Comparison(NamedTuple):
    """Cases by name: those that `broke`, were `fixed`, `added` or `removed`.

    The costs and tokens are of one attempt at each case that both reports graded, so that they compare.
    """

    broke: list[str]
    fixed: list[str]
    added: list[str]
    removed: list[str]
    cost_before: float | None
    cost_after: float | None
    tokens_before: int
    tokens_after: int


class Report:
    """`passed` and `failed` count `cases`; one with an error has failed. `cost` includes the judge's.

    `stopped` says why the eval ended early, as when its budget was spent. A Report is true if all went well,
    so a test can say `assert report, report`.
    """

    def __init__(
        self, cases: Sequence[CaseReport], agent: str = "", model: str = "", stopped: str | None = None
    ) -> None:
        self.cases = list(cases)
        self.agent = agent
        self.model = model
        self.stopped = stopped
        self.passed = sum(case.passed for case in cases)
        self.failed = len(cases) - self.passed
        self.cost = total_cost(case.cost for case in cases)
        self.tokens = sum(case.tokens for case in cases)

    def compare(self, earlier: Report) -> Comparison:
        """What has changed since `earlier`. Cases are told apart by name."""
        before = {case.name: case for case in earlier.cases}
        now = {case.name: case for case in self.cases}
        shared = [name for name in now if name in before]
        graded = [name for name in shared if _graded(before[name]) and _graded(now[name])]
        cost_before, tokens_before = _spending([before[name] for name in graded])
        cost_after, tokens_after = _spending([now[name] for name in graded])
        return Comparison(
            broke=[name for name in shared if before[name].passed and not now[name].passed],
            fixed=[name for name in shared if now[name].passed and not before[name].passed],
            added=[name for name in now if name not in before],
            removed=[name for name in before if name not in now],
            cost_before=cost_before,
            cost_after=cost_after,
            tokens_before=tokens_before,
            tokens_after=tokens_after,
        )

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON, which `from_dict` reads back."""
        saved = _fields(self, "agent", "model", "passed", "failed", "cost", "tokens", "stopped")
        return {"format": FORMAT, **saved, "cases": [_case_as_dict(case) for case in self.cases]}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Report:
        """The Report that `to_dict` wrote, without the Results of its runs."""
        try:
            if saved["format"] != FORMAT:
                raise ConfigError(f"this report has the format {saved['format']!r:.20}; upgrade to read it")
            cases = [_case_from(case) for case in saved["cases"]]
            return cls(cases, saved["agent"], saved["model"], saved["stopped"])
        except (LookupError, TypeError, ZeroDivisionError) as error:
            raise ConfigError(f"this is not the report of an eval: {error!r}") from None

    def to_junit(self) -> str:
        """JUnit XML, which CI systems show as test results."""
        from xml.etree import ElementTree as xml

        statuses = [case.status for case in self.cases]
        totals = {
            "tests": str(len(statuses)),
            "failures": str(statuses.count("failed")),
            "errors": str(statuses.count("error")),
            "time": f"{sum(case.duration_s for case in self.cases):.3f}",
        }
        root = xml.Element("testsuites", totals)
        suite = xml.SubElement(root, "testsuite", totals, name=self.agent, skipped="0")
        for case in self.cases:
            time = f"{case.duration_s:.3f}"
            test = xml.SubElement(suite, "testcase", name=case.name, classname=self.agent, time=time)
            if not case.passed:
                tag = "failure" if case.status == "failed" else "error"
                lines = [f"{case.passes} of {len(case.attempts)} attempts passed", *case.reasons]
                xml.SubElement(test, tag, message=case.reasons[0]).text = "\n".join(lines)
        xml.indent(root)
        text = _NOT_IN_XML.sub("\ufffd", xml.tostring(root, "unicode"))
        return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'

    def __bool__(self) -> bool:
        return not self.failed and self.stopped is None

    def __repr__(self) -> str:
        lines = [f"Report(passed={self.passed}, failed={self.failed}, cost={self.cost})"]
        for case in self.cases:
            if not case.passed:
                lines += [f"  {case.name}: {reason}" for reason in case.reasons]
        if self.stopped:
            lines.append(f"  stopped: {self.stopped}")
        return "\n".join(lines)


def total_cost(costs: Iterable[float | None]) -> float | None:
    nothing: float | None = 0.0
    return reduce(add_costs, costs, nothing)


def _graded(case: CaseReport) -> list[Attempt]:
    """An attempt that broke off, or never began, would make a change look cheap."""
    return [attempt for attempt in case.attempts if attempt.error is None and attempt.tokens]


def _spending(cases: list[CaseReport]) -> tuple[float | None, int]:
    """The cost and the tokens of an average attempt at each of them."""
    costs: list[float | None] = []
    tokens = 0.0
    for attempts in map(_graded, cases):
        cost = total_cost(attempt.cost for attempt in attempts)
        costs.append(None if cost is None else cost / len(attempts))
        tokens += sum(attempt.tokens for attempt in attempts) / len(attempts)
    return total_cost(costs), round(tokens)


def _fields(source: object, *names: str) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names}


def _case_as_dict(case: CaseReport) -> dict[str, Any]:
    saved = _fields(case, "name", "passed", "status", "pass_rate", "min_pass_rate", "reasons", "cost")
    return {**saved, "attempts": [_fields(attempt, "passed", *_SAVED) for attempt in case.attempts]}


def _case_from(saved: dict[str, Any]) -> CaseReport:
    attempts = [Attempt(**{name: each[name] for name in _SAVED}) for each in saved["attempts"]]
    return CaseReport(str(saved["name"]), attempts, saved["min_pass_rate"])
