"""What a store's runs have spent, added up from the receipt of each model call."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, tzinfo
from typing import Any

from ..core.errors import ConfigError
from ..core.ids import ANYONE
from ..core.log import log
from ..core.tuples import NamedTuple
from ..journal.state import RunState
from . import index
from .backend import Backend
from .budgets import zone_named
from .runs import UnreadableRun, load_run
from .times import When, timestamp

_GROUPS = ("user", "agent", "model", "day")


class Spending(NamedTuple):
    """`usd` is `None` if a call had no price, and `known_usd` is then the sum of the others.

    `runs` counts the top runs that had a part in it. Lost replies may have cost `unconfirmed_usd` besides.
    """

    usd: float | None
    tokens: int
    runs: int
    known_usd: float
    unconfirmed_usd: float


class _Charge(NamedTuple):
    at: float
    agent: str
    model: str | None
    usd: float | None = 0.0
    tokens: int = 0
    unconfirmed_usd: float = 0.0


class _Total:
    def __init__(self) -> None:
        self._is_priced = True
        self._usd = 0.0
        self._unconfirmed_usd = 0.0
        self._tokens = 0
        self._runs = 0
        self._last_run = ""

    def add(self, run_id: str, charge: _Charge) -> None:
        self._is_priced = self._is_priced and charge.usd is not None
        self._usd += charge.usd or 0.0
        self._unconfirmed_usd += charge.unconfirmed_usd
        self._tokens += charge.tokens
        self._runs += run_id != self._last_run
        self._last_run = run_id

    def spending(self) -> Spending:
        usd, unconfirmed_usd = round(self._usd, 12), round(self._unconfirmed_usd, 12)
        return Spending(usd if self._is_priced else None, self._tokens, self._runs, usd, unconfirmed_usd)


def spending(
    store: Backend,
    by: str,
    since: When | None,
    before: When | None,
    user_id: str | None,
    agent: str | None,
    timezone: str | None,
) -> dict[Any, Spending]:
    if by not in _GROUPS:
        raise ConfigError(f"by is one of {', '.join(_GROUPS)}, not {by!r}")
    zone = zone_named(getattr(timezone, "key", timezone))
    first = -math.inf if since is None else timestamp("since", since, zone)
    end = math.inf if before is None else timestamp("before", before, zone)
    # A run that began long before may have been resumed since, so the newest rows would not do.
    run_ids = {
        entry.run_id
        for entry in index.entries(store)
        if entry.started_at < end and (entry.active_at >= first or entry.status == "running")
        if user_id in (ANYONE, entry.user_id) and agent in (None, entry.agent)
    }
    totals: dict[str | None, _Total] = defaultdict(_Total)
    for run_id in sorted(run_ids):
        try:
            top = load_run(store, run_id)
        except UnreadableRun as error:
            log.warning("run %r is left out of the spending: %s", run_id, error)
            continue
        if not top.has_started:
            continue
        charges = list(_charges(top))
        if not charges and by != "model":  # it still counts as a run
            charges = [_Charge(top.start["started_at"], top.start["agent"], None)]
        for charge in charges:
            if first <= charge.at < end:
                totals[_key(by, top, charge, zone)].add(run_id, charge)
    return {key: totals[key].spending() for key in sorted(totals, key=lambda key: key or "")}


def _key(by: str, top: RunState, charge: _Charge, zone: tzinfo) -> str | None:
    if by == "user":
        return top.start["user_id"]
    if by == "day":
        return f"{datetime.fromtimestamp(charge.at, zone):%Y-%m-%d}"
    return charge.agent if by == "agent" else charge.model


def _charges(top: RunState) -> Iterator[_Charge]:
    # An older release's receipts name no model. Its spans do, and their counts tell which is whose.
    models = defaultdict(list)
    for span in reversed(top.spans):
        if "model" in span.attributes:
            counts = (span.attributes.get(name) for name in ("input_tokens", "output_tokens", "cost"))
            models[tuple(counts)].append(span.attributes["model"])

    for run in top.tree():
        state, at, model = RunState(run.run_id), 0.0, None
        for record in run.records:
            if record["type"] == "start":
                at = record["started_at"]
            elif record["type"] == "resume":
                at = record.get("at", at)
            elif record["type"] == "spend":
                usage, cost = record["usage"], record["cost"]
                at = max(at, record.get("at", 0))
                if "model" in record:
                    model = record["model"]
                elif alike := models.get((usage.input, usage.output, cost)):
                    model = alike.pop()
                yield _Charge(at, state.agent, model, cost, usage.total, record.get("unconfirmed", 0.0))
            state.apply(record)
        for reserved in state.reserved:
            yield _Charge(at, state.agent, model, unconfirmed_usd=reserved["usd"])
