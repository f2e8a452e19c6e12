"""A request that may have been billed, though its reply never came. It counts at the most it can cost."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.completion import Request
from ..core.usage import Usage
from .invocation import Invocation

if TYPE_CHECKING:
    from ..journal.records import SpendRecord
    from .allowance import Unit
    from .reservation import Reservation


def count_lost(
    invocation: Invocation, request: Request, reservation: Reservation | None, *, is_last: bool
) -> None:
    if reservation:  # its `reserve` record stays, and counts as unconfirmed
        records, puts = reservation.forfeit()
        invocation.writer.defer(invocation.state, *records, puts=puts)
    spend = _spend(invocation, request, 0 if reservation else 1)
    if is_last and not invocation.active.model.priced:
        spend["cost"] = None  # unknown, which is not 0
    invocation.writer.defer(invocation.state, spend)


def count_unseen(invocation: Invocation, request: Request) -> None:
    """Only a run's own cap journals a request before it is sent, since that takes a commit.

    Without one, assume that each process which died at this point had sent this same request.
    """
    invocation.writer.defer(invocation.state, _spend(invocation, request, invocation.state.unseen_requests))


def _spend(invocation: Invocation, request: Request, count: int) -> SpendRecord:
    active = invocation.active
    spend: SpendRecord = {"type": "spend", "usage": Usage(), "cost": 0.0, "turn": 0}
    if count and active.model.priced:
        from .allowance import most_cost

        amounts: list[tuple[Unit, float]] = []
        for budget in active.budgets:
            if budget.max_usd is not None:
                amounts.append(("usd", budget.max_usd))
            if budget.max_total_tokens is not None:
                amounts.append(("tokens", budget.max_total_tokens))
        models = active.provider.possible_models(active.model)
        most = most_cost(request, models, amounts, was_cut=bool(invocation.state.cut_at_tokens))
        spend["unconfirmed"] = min([count * most, *(amount for unit, amount in amounts if unit == "usd")])
    return spend
