"""A claim on DynamoDB, which has no connection for a lock to die with: a lease that its holder renews.

Others judge it by the service's clock. The holder judges it by its own wall clock, since Lambda freezes a
process, renewing thread and all, and a monotonic clock may not count that time. A lease that has run out is
still good if nobody took it; one that was taken is lost for good.
"""

from __future__ import annotations

import os
import threading
import time
from contextlib import suppress

from ..core.errors import RunConflict, StoreError
from ..core.log import log as logger
from .dynamodb_items import claim_key
from .dynamodb_table import Item, Table, check, delete, new_id, put, where


class Lease:
    """Call `release` after `take`, whatever the outcome."""

    def __init__(self, table: Table, name: str, lease_s: float) -> None:
        self._table, self._name, self._lease_s = table, name, lease_s
        self._key = claim_key(name)
        self._pid = os.getpid()
        self._holder = f"{self._pid}-{new_id()}"
        self._ours = where("holder = :me", me=self._holder)
        self._renewed_at = 0.0
        self._may_hold = False
        self._released = threading.Event()

    def take(self) -> bool:
        now_ms = int(self._table.now() * 1000)
        # The last clause is for our own request, sent again after its reply was lost.
        free = "attribute_not_exists(pk) OR expires_ms < :now OR holder = :me"
        self._may_hold = True
        if not self._extend(where(free, now=now_ms, me=self._holder)):
            return False
        with suppress(RuntimeError):  # with no thread to be had, `confirm` alone renews it
            threading.Thread(target=self._keep, name="ezai-lease", daemon=True).start()
        return True

    def confirm(self) -> None:
        """Return only if at least half of the lease is left, renewing it if need be."""
        fresh = 0 <= time.time() - self._renewed_at < self._lease_s / 2
        if not self._may_hold or not (fresh or self._extend(self._ours)):
            raise self.lost()

    def fence(self) -> Item:
        """The action that makes a transaction fail once another process has taken the lease."""
        return check(self._key, self._ours)

    def lost(self) -> RunConflict:
        """Note that the lease is another's, and give the error that says so."""
        self._may_hold = False
        return RunConflict(
            f"another process took over {self._name!r}, because this one was frozen or cut off from DynamoDB "
            f"for longer than lease_s={self._lease_s:g}"
        )

    def release(self) -> None:
        if self._pid != os.getpid():  # it is the parent's
            return
        self._released.set()
        if self._may_hold:
            try:
                self._table.write(delete(self._key, self._ours), timeout_s=2)
            except StoreError as error:
                logger.warning("%r stays locked for up to %g s: %s", self._name, self._lease_s, error)

    def _extend(self, condition: Item) -> bool:
        asked_at, expires_ms = time.time(), int((self._table.now() + self._lease_s) * 1000)
        if self._table.write(put(self._key, {"holder": self._holder, "expires_ms": expires_ms}, condition)):
            self._renewed_at = asked_at
            return True
        self._may_hold = False
        return False

    def _keep(self) -> None:
        while self._may_hold and not self._released.wait(self._lease_s / 4):
            try:
                self._extend(self._ours)
            except StoreError as error:
                logger.warning("could not renew the lease on %r: %s", self._name, error)
