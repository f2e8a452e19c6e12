"""The account behind a Budget, built on the store's primitives so that it holds across machines.

An account is a log whose every record is its whole state: what is spent, and what is held for calls that are
under way. Appending at a position is the compare-and-swap. A call takes its hold before it is sent, so a
crash counts too much and never too little.

A call is settled by a value that goes with its run's own commit, and the next caller to take a hold folds it
in. So a model call costs the account one commit. Nobody asks whether a holder is alive: after a while its
hold counts as spent, and a late settlement gives back the difference.
"""

from __future__ import annotations

import hashlib
import json
import os
import threading
import time
from collections.abc import Sequence
from typing import Any

from ..core.errors import RunConflict
from .backend import Backend, Put

HOLD_S = 30.0  # how long others wait for a call to settle, before they count it as spent
ACCOUNTS = "accounts"  # the space that lists those that renew, as END:ID, so that `prune` can find past ones


class Hold:
    """What one call may spend of one account."""

    def __init__(self, account: Account, id: str, usd: float, tokens: int) -> None:
        self.account = account
        self.id = id
        self.usd = usd
        self.tokens = tokens

    def settlement(self, usd: float | None, tokens: int | None) -> Put:
        """What to commit, once, to replace the hold by what the call did spend. `None` is not known."""
        return self.account.settlements, self.id, json.dumps([self.usd, self.tokens, usd, tokens])


class Balance:
    """An account as it was read. `holds` maps an id to dollars, tokens and when it expires.

    `lost` counts the calls that never reported their usage, and so are spent in full.
    """

    def __init__(self, position: int, saved: dict[str, Any], settled: list[tuple[str, str]]) -> None:
        self.position = position
        self.usd: float = saved.get("usd", 0.0)
        self.tokens: int = saved.get("tokens", 0)
        self.lost: int = saved.get("lost", 0)
        self.holds: dict[str, list[Any]] = saved.get("holds", {})
        self.settled = [id for id, _ in settled]
        for id, line in settled:
            held_usd, held_tokens, usd, tokens = json.loads(line)
            self._spend(held_usd if usd is None else usd, held_tokens if tokens is None else tokens)
            self.lost += tokens is None
            if self.holds.pop(id, None) is None:  # it had expired, and was counted in full
                self._spend(-held_usd, -held_tokens)
                self.lost -= 1
        now = time.time()
        for id, (usd, tokens, expires_at) in list(self.holds.items()):
            if expires_at <= now:
                del self.holds[id]
                self._spend(usd, tokens)
                self.lost += 1
        self.held_usd: float = sum(hold[0] for hold in self.holds.values())
        self.held_tokens: int = sum(hold[1] for hold in self.holds.values())

    def _spend(self, usd: float, tokens: int) -> None:
        self.usd += usd
        self.tokens += tokens


class Account:
    """`key` is hashed, so the account names no user and can outlive `delete_user`."""

    def __init__(self, store: Backend, key: object, renews_at: float | None) -> None:
        self.store = store
        self.id = hashlib.sha256(json.dumps(key).encode()).hexdigest()[:32]
        self.log, self.settlements = names_of(self.id)
        self.renews_at = renews_at

    def read(self) -> Balance:
        """If someone takes a hold during this, the balance can be off; but then `hold` fails with it."""
        position = self.store.size(self.log)
        last = self.store.read(self.log, position - 1, position) if position else []
        return Balance(position, json.loads(last[0]) if last else {}, self.store.items(self.settlements))

    def read_exactly(self) -> Balance:
        while True:
            balance = self.read()
            if self.store.size(self.log) == balance.position:
                return balance

    def spent(self) -> tuple[float, int]:
        balance = self.read_exactly()
        return max(0.0, round(balance.usd, 12)), balance.tokens

    def hold(self, balance: Balance, usd: float, tokens: int) -> Hold | None:
        """Add a hold to `balance`, or give `None` if the account has changed since that was read."""
        id = os.urandom(6).hex()
        holds = {**balance.holds, id: [usd, tokens, round(time.time() + HOLD_S, 1)]}
        state = {"usd": balance.usd, "tokens": balance.tokens, "lost": balance.lost, "holds": holds}
        record = json.dumps(state, separators=(",", ":"))
        puts: list[Put] = [(self.settlements, settled, None) for settled in balance.settled]
        if not balance.position and self.renews_at is not None:
            puts.append((ACCOUNTS, f"{self.renews_at:012.0f}:{self.id}", ""))
        try:
            self.store.append(self.log, balance.position, [record], puts)
        except RunConflict:
            return None
        return Hold(self, id, usd, tokens)


def names_of(account_id: str) -> tuple[str, str]:
    """An account's log, and the space of its settlements."""
    return f"account:{account_id}", f"settled:{account_id}"


class MemoryBackend:
    """As much of a back end as an account needs, for a Budget without a store.

    It keeps each log's last record.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._logs: dict[str, tuple[int, str]] = {}
        self._spaces: dict[str, dict[str, str]] = {}

    @property
    def is_empty(self) -> bool:
        return not self._logs

    def size(self, log: str) -> int:
        return self._logs.get(log, (0, ""))[0]

    def read(self, log: str, start: int, stop: int) -> list[str]:
        return [self._logs[log][1]]

    def append(self, log: str, position: int, records: Sequence[str], puts: Sequence[Put]) -> None:
        with self._lock:
            if self.size(log) != position:
                raise RunConflict(f"{log!r} has changed")
            self._logs[log] = position + 1, records[-1]
            for put in puts:
                self.put(*put)

    def put(self, space: str, key: str, value: str | None) -> None:
        with self._lock:
            if value is None:
                del self._spaces[space][key]
            else:
                self._spaces.setdefault(space, {})[key] = value

    def items(self, space: str) -> list[tuple[str, str]]:
        with self._lock:
            return list(self._spaces.get(space, {}).items())
