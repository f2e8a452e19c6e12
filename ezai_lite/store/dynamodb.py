"""A store in one DynamoDB table, for Lambda and for any number of machines.

Every read is consistent and goes by key; nothing scans. `dynamodb_items.py` says what is where.
"""

from __future__ import annotations

import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any, TypeVar

from ..aws.region import find_region, service_url
from ..core.errors import ConfigError, RunConflict, StoreError
from . import dynamodb_items as layout
from .backend import Put
from .dynamodb_commit import Commit
from .dynamodb_lease import Lease
from .dynamodb_table import Item, Key, Rejected, Table, check, delete, new_id, put, where
from .patience import Patience, seconds
from .store import Store
from .text import decode, encode, encode_name

T = TypeVar("T")

_KEYS = [{"AttributeName": "pk", "KeyType": "HASH"}, {"AttributeName": "sk", "KeyType": "RANGE"}]
_KEY_TYPES = [{"AttributeName": name, "AttributeType": "S"} for name in ("pk", "sk")]
_BETWEEN = b"\xff"  # separates records; no UTF-8 holds that byte
_NO_LOG = where("attribute_not_exists(pk)")
_HEADS_KEPT = 1000


class DynamoDBStore(Store):
    """Runs, sessions and user memory in the DynamoDB table `table`, which `create_table()` can make.

    `region`, `endpoint_url` and the credentials default to those in the environment, as on Lambda and ECS;
    `credentials` is a function that returns `(access_key, secret_key, token)`. The run of a process that died
    stays locked for up to `lease_s`. A request waits up to `timeout_s` through throttling and outages.
    """

    def __init__(
        self,
        table: str,
        *,
        region: str | None = None,
        endpoint_url: str | None = None,
        lease_s: float = 60,
        timeout_s: float = 30,
        credentials: Callable[[], Any] | None = None,
    ) -> None:
        if not isinstance(table, str) or not re.fullmatch(r"[A-Za-z0-9_.-]{3,255}", table):
            raise ConfigError(
                f"{table!r} is no name of a DynamoDB table: 3 to 255 letters, digits, _, - or ."
            )
        region = find_region(region)
        url = _endpoint(endpoint_url) or service_url("dynamodb", region)
        self.table = table
        self.lease_s = seconds("lease_s", lease_s)
        self._table = Table(table, region, url, credentials, seconds("timeout_s", timeout_s))
        self._leases: dict[tuple[int, str], Lease] = {}  # by process too, so that a forked child has none
        self._heads: dict[str, Item] = {}  # as last seen: a guess that saves a write one request

    def __repr__(self) -> str:
        return repr(self._table)

    def create_table(self) -> None:
        """Make the table, billed on demand, and wait until it is ready. One that exists is only checked."""
        try:
            self._table.call(
                "CreateTable",
                TableName=self.table,
                KeySchema=_KEYS,
                AttributeDefinitions=_KEY_TYPES,
                BillingMode="PAY_PER_REQUEST",
            )
        except Rejected as error:
            if error.code != "ResourceInUseException":
                raise
        patience = Patience(max(self._table.timeout_s, 120))
        while (found := self._describe()).get("TableStatus", "CREATING") == "CREATING":
            if why := patience.ended():
                raise StoreError(f"{self!r} gave up {why}: the table is still being made")
            time.sleep(0.5)
        if found["KeySchema"] != _KEYS or any(key not in found["AttributeDefinitions"] for key in _KEY_TYPES):
            raise StoreError(f"{self!r} needs the string keys pk and sk; give the store a table of its own")

    def close(self) -> None:
        """Let go of the connections; the next use opens others. Claims in force are not disturbed."""
        self._table.close()

    def __enter__(self) -> DynamoDBStore:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    @contextmanager
    def claim(self, name: str) -> Iterator[None]:
        lease, key = Lease(self._table, name, self.lease_s), (os.getpid(), name)
        try:
            if self._leases.setdefault(key, lease) is not lease or not lease.take():
                raise RunConflict(
                    f"{name!r} is in use by another thread or process; try again when it is done, or "
                    f"{self.lease_s:g} s (lease_s) after it died",
                    reason="in_use",
                )
            yield
        finally:
            if self._leases.get(key) is lease:
                try:
                    lease.release()
                finally:
                    del self._leases[key]

    def confirm(self, name: str) -> None:
        if lease := self._leases.get((os.getpid(), name)):
            lease.confirm()

    def append(self, log: str, position: int, records: Sequence[str], puts: Sequence[Put] = ()) -> None:
        encode_name(log)
        writer, end = new_id(), position + len(records)
        head = self._heads.get(log) if position else None
        if _length(head) != position:
            head = self._head(log)
        key = layout.head_key(log)
        tried: list[Key] = []  # where our records are, if a try whose reply was lost did land

        def landed() -> bool:
            return any((self._table.get(entry) or {}).get("writer") == writer for entry in set(tried))

        with Commit(self._table, puts, _BETWEEN.join(map(encode, records)) if records else None) as commit:
            while _length(head) == position:
                generation, unchanged = new_id(), _NO_LOG
                if head:
                    generation = head["generation"]
                    unchanged = where("generation = :g AND log_length = :n", g=generation, n=position)
                written = {"generation": generation, "log_length": end}
                actions = [check(key, unchanged)]
                if records:
                    tried.append(layout.entry_key(log, generation, end))
                    entry = put(tried[-1], {"writer": writer, **commit.records()})
                    actions = [put(key, written, unchanged), entry]
                if self._send(log, commit, actions, landed=landed):
                    if records:
                        self._remember(log, written)
                    return
                head = self._head(log)
        raise RunConflict(f"{log!r} has {_length(head)} records, not {position}: another caller changed it")

    def read(self, log: str, start: int = 0, stop: int | None = None) -> list[str]:
        return self._whole(lambda: self._records(log, max(start, 0), sys.maxsize if stop is None else stop))

    def size(self, log: str) -> int:
        return _length(self._head(log))

    def erase(self, log: str, puts: Sequence[Put] = ()) -> None:
        key = layout.head_key(log)
        with Commit(self._table, puts) as commit:
            while True:
                unchanged, erased = _NO_LOG, None
                if head := self._head(log):
                    unchanged = where("generation = :g", g=head["generation"])
                    erased = key[0], head["generation"]
                if self._send(log, commit, [delete(key, unchanged)], erased=erased):
                    self._heads.pop(log, None)
                    return

    def put(self, space: str, key: str, value: str | None) -> None:
        with Commit(self._table, [(space, key, value)]) as commit:
            while commit.send([]) is not None:
                pass

    def items(self, space: str, prefix: str = "") -> list[tuple[str, str]]:
        return self._whole(lambda: self._values(space, encode(prefix), b"", None))

    def page(self, space: str, prefix: str, after: str, limit: int) -> list[tuple[str, str]]:
        if limit <= 0:
            return []
        return self._whole(lambda: self._values(space, encode(prefix), encode(after) + b"\0", limit))

    def scrub(self, *, quick: bool = False) -> None:
        """Finish deleting what a process that was killed had erased, or had begun to write."""
        for entry in self._table.query(layout.TRASH):
            layout.empty_trash(self._table, entry)

    def _send(
        self,
        log: str,
        commit: Commit,
        actions: list[Item],
        *,
        erased: Key | None = None,
        landed: Callable[[], bool] = lambda: False,
    ) -> bool:
        """Try a write to `log`, under our lease on it if we have one. False if it must be built again."""
        lease = self._leases.get((os.getpid(), log))
        failed = commit.send([*actions, lease.fence()] if lease else actions, erased)
        if failed is None or (commit.resent and landed()):
            return True
        if lease and len(actions) in failed:
            raise lease.lost()
        return False

    def _head(self, log: str) -> Item | None:
        head = self._table.get(layout.head_key(log))
        if head:
            self._remember(log, head)
        return head

    def _remember(self, log: str, head: Item) -> None:
        if len(self._heads) >= _HEADS_KEPT:
            self._heads.clear()
        self._heads[log] = head

    def _records(self, log: str, position: int, stop: int) -> list[str]:
        if position >= stop:
            return []
        partition, step = layout.head_key(log)[0], min(stop - position + 1, 1000)
        if position == 0:  # the usual case takes one request
            entries = self._table.query(partition, layout.HEAD, step=step)
            head = next(entries, {})
        else:
            head = self._table.get(layout.head_key(log)) or {}
            _, first = layout.entry_key(log, head.get("generation", ""), position + 1)
            entries = self._table.query(partition, first, step=step)
        end = min(stop, head.get("log_length", 0))
        if position >= end:
            return []
        self._remember(log, head)
        found: list[bytes] = []
        for entry in entries:
            generation, _, entry_end = entry["sk"].partition("#")
            if generation != head["generation"]:  # erased, but not yet deleted
                continue
            records = layout.payload(self._table, entry).split(_BETWEEN)
            begins = int(entry_end) - len(records)
            if begins > position:
                break
            found += records[position - begins : end - begins]
            position = int(entry_end)
            if position >= end:
                return [decode(record) for record in found]
        raise layout.Missing

    def _values(self, space: str, prefix: bytes, least: bytes, limit: int | None) -> list[tuple[str, str]]:
        first = "k" + layout.sortable(max(prefix, least))
        last = "k" + layout.sortable(prefix) + "\u0100"  # above all that `sortable` gives
        found: list[tuple[str, str]] = []
        if first > last:
            return found
        step = 1000 if limit is None else min(limit + 1, 1000)
        items = self._table.query(layout.value_key(space, "")[0], first, last, step=step)
        # Long keys that begin alike are together in the table, but in the order of their hashes.
        for _, alike in groupby(items, lambda item: item["sk"][: 1 + layout.SORTED_BYTES]):
            for item in sorted(alike, key=layout.key_of):
                key = layout.key_of(item)
                if key.startswith(prefix) and key >= least:
                    found.append((decode(key), decode(layout.payload(self._table, item))))
                    if len(found) == limit:
                        return found
        return found

    def _whole(self, read: Callable[[], T]) -> T:
        """Start a read again if what it follows is replaced or erased under it."""
        for _ in range(8):
            try:
                return read()
            except layout.Missing:
                continue
        raise StoreError(f"{self!r} has items that are missing or damaged; restore it from a backup")

    def _describe(self) -> Item:
        try:
            return dict(self._table.call("DescribeTable", TableName=self.table)["Table"])
        except Rejected as error:
            if error.code != "ResourceNotFoundException":  # a new table may not show at once
                raise
            return {}


def _length(head: Item | None) -> int:
    return int(head["log_length"]) if head else 0


def _endpoint(given: str | None) -> str | None:
    url = given or os.environ.get("AWS_ENDPOINT_URL_DYNAMODB") or os.environ.get("AWS_ENDPOINT_URL")
    if not url:
        return None
    if not isinstance(url, str) or not re.fullmatch(
        r"https?://(\w[\w.-]*|\[[\da-f:]+\])(:\d{1,5})?(/[\w./-]*)?", url.strip()
    ):
        raise ConfigError("DynamoDBStore's endpoint_url is an address such as http://localhost:8000")
    return url.strip()
