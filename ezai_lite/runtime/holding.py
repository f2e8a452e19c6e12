"""One model call's dealings with the accounts of its Budgets."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from ..core.errors import LimitExceeded
from ..store.accounts import Account, Balance, Hold
from ..store.backend import Backend, Put
from ..store.budgets import Budget
from .allowance import ACCOUNT_SHARE, Price, Room, Unit, show
from .options import Caller


class Holding:
    """`read` the accounts, `take` a hold on each, and `settle` them when the call's price is known."""

    def __init__(self, budgets: Sequence[Budget], store: Backend | None, caller: Caller, top_id: str) -> None:
        self._budgets = budgets
        self._store = store
        self._caller = caller
        self._top_id = top_id
        self._read: dict[object, tuple[Account, Balance, list[Budget]]] = {}
        self._holds: list[Hold] = []
        self.input_tokens = 0  # what the holds cover
        self.cap = 0

    def read(self) -> list[Room]:
        self._read = {}
        session_id = self._caller.session_id or f"run:{self._top_id}"  # a run without one is its own session
        for budget in self._budgets:
            account = budget.account(self._store, self._caller.user_id, session_id)
            key = id(account.store), account.id  # without a store, each Budget object has its own accounts
            if key not in self._read:  # a repeated name is charged once, and each amount applies
                self._read[key] = account, account.read(), []
            self._read[key][2].append(budget)
        return [room for each in self._read.values() for room in self._rooms(*each)]

    def _rooms(self, account: Account, balance: Balance, budgets: list[Budget]) -> list[Room]:
        rooms = []
        for budget in budgets:
            amounts: list[tuple[Unit, float | None, float, float]] = [
                ("usd", budget.max_usd, balance.usd, balance.held_usd),
                ("tokens", budget.max_total_tokens, balance.tokens, balance.held_tokens),
            ]
            for unit, most, spent, held in amounts:
                if most is not None:
                    left = most - spent - held
                    why = f"{show(unit, left)} of {show(unit, most)} is left"
                    if held:
                        why += f" while calls that are under way or were killed hold {show(unit, held)}"
                    if balance.lost > 0:
                        why += (
                            f" ({balance.lost:,} call(s) never reported, as after a kill, and count in full)"
                        )
                    refusal = partial(self._refusal, budget, account, why)
                    rooms.append(Room(unit, left, held, ACCOUNT_SHARE, refusal))
        return rooms

    def _refusal(self, budget: Budget, account: Account, why: str, needed: str) -> LimitExceeded:
        remedy = "raise its amount to go on"
        if account.renews_at is not None:
            remedy = f"it renews at {budget.when(account.renews_at)}, or {remedy}"
        return LimitExceeded(
            f"budget {budget.name!r} stops the run: {why}, and {needed}; {remedy}",
            limit="budget",
            run_id=self._top_id,
            budget=budget.name,
            renews_at=account.renews_at,
        )

    def take(self, price: Price, cap: int) -> bool:
        """Hold the call's price in every account that was read, or else in none."""
        self.input_tokens, self.cap = price.input_tokens, cap
        usd, tokens = price.of("usd", cap), price.input_tokens + cap
        try:
            for account, balance, budgets in self._read.values():
                while not (hold := account.hold(balance, usd, tokens)):
                    balance = account.read()  # another run got in first
                    rooms = self._rooms(account, balance, budgets)
                    if any(price.affordable(room.unit, room.left) < cap for room in rooms):
                        self.give_back()
                        return False
                self._holds.append(hold)
        except Exception:
            self.give_back()
            raise
        return True

    def settle(self, usd: float | None = None, tokens: int | None = None) -> list[Put]:
        """What to commit with the call's receipt. An amount that is not known stays spent in full."""
        holds, self._holds = self._holds, []
        puts = []
        for hold in holds:
            put = hold.settlement(usd, tokens)
            if hold.account.store is not self._store:  # it is in a Budget object, outside the run's commit
                hold.account.store.put(*put)
            else:
                puts.append(put)
        return puts

    def give_back(self) -> None:
        """Undo the holds at once, for a call that was never sent."""
        for put in self.settle(0.0, 0):
            assert self._store is not None
            self._store.put(*put)
