"""One commit to DynamoDB: a single transaction, however much it holds.

Payloads that do not fit are staged first, as parts that nothing points to yet. The transaction's conditions
say what we took the table to hold; when one fails, we look, and either give up or build it again.
"""

from __future__ import annotations

import json
import zlib
from collections.abc import Sequence

from ..core.errors import StoreError
from ..core.log import log as logger
from .backend import Put
from .dynamodb_items import SORTED_BYTES, STAGED, TRASH, all_parts, empty_trash, part_key, value_key
from .dynamodb_table import Item, Key, Rejected, Table, check, delete, new_id, put, where
from .text import encode, encode_name

MAX_PUTS = 95  # a transaction takes 100 actions; a head, its records, a lease and `trash` need five
PART_BYTES = 350_000  # an item holds 400 KB
INLINE_BYTES = 2_400_000  # a transaction holds 4 MB, with its keys, and base64 adds a third


class Commit:
    """The puts of one call, and its records if it has any. Use it in a `with`, which tidies up."""

    def __init__(self, table: Table, puts: Sequence[Put], records: bytes | None = None) -> None:
        self.resent = False  # whether a transaction that seemed to fail may have landed
        self._table = table
        self._payloads: dict[Key | None, bytes] = {}  # `None` stands for the records
        self._values: dict[Key, Item | None] = {}
        for (space, key), value in {(space, key): value for space, key, value in puts}.items():
            at = value_key(space, key)
            self._values[at] = None
            if value is not None:
                encode_name(space)
                name = encode_name(key, space)
                self._values[at] = {"long_key": name} if len(name) >= SORTED_BYTES else {}
                self._payloads[at] = zlib.compress(encode(value), 1)
        if len(self._values) > MAX_PUTS:
            raise StoreError(f"{table!r} can change {MAX_PUTS} values in one commit, not {len(self._values)}")
        if records is not None:
            self._payloads[None] = zlib.compress(records, 1)
        self._stored: dict[Key | None, Item] | None = None  # each payload's attributes, once parts are up
        self._replaced: dict[Key, str] = {}  # the parts of values that we overwrite
        self._staged: Item | None = None  # our entries in `trash`
        self._doomed: Item | None = None

    def __enter__(self) -> Commit:
        return self

    def __exit__(self, *exc_info: object) -> None:
        try:
            for entry in filter(None, [self._staged, self._doomed]):
                empty_trash(self._table, entry)
        except StoreError as error:  # the commit's own outcome stands
            logger.warning("data that is no longer used stays in the table until scrub(): %s", error)

    def records(self) -> Item:
        """The attributes that hold the records."""
        return self._store_payloads()[None]

    def send(self, actions: list[Item], erased: Key | None = None) -> list[int] | None:
        """Try `actions` and the puts together; `erased` is the prefix of items that they leave unreachable.

        `None` if it landed. Otherwise which of `actions` failed; if none did, another try may succeed.
        """
        stored, puts = self._store_payloads(), []
        for key, value in self._values.items():
            # A transaction cannot tell us what it overwrote, so we state it, and are corrected if wrong.
            known = where("attribute_not_exists(parts_at)")
            if key in self._replaced:
                known = where("parts_at = :id", id=self._replaced[key])
            puts.append(delete(key, known) if value is None else put(key, {**value, **stored[key]}, known))
        trash = []
        if self._staged:
            trash.append(delete((TRASH, self._staged["sk"]), STAGED))
        doomed = [all_parts(id) for id in self._replaced.values()]
        if erased:
            doomed.append(erased)
        entry = {"sk": new_id(), "doomed": json.dumps(doomed)}
        if doomed:
            trash.append(put((TRASH, entry["sk"]), entry))
        try:
            self._table.transact([*actions, *puts, *trash])
        except Rejected as error:
            failed = [index for index, code in enumerate(error.reasons) if code == "ConditionalCheckFailed"]
            if not failed:
                raise
            self.resent |= error.resent
            if error.resent and doomed and self._table.get((TRASH, entry["sk"])):
                self._staged, self._doomed = None, entry  # the first copy landed
                return None
            self._correct([index - len(actions) for index in failed if index >= len(actions)])
            return [index for index in failed if index < len(actions)]
        self._staged, self._doomed = None, entry if doomed else None
        return None

    def _correct(self, failed: list[int]) -> None:
        keys = list(self._values)
        for index in failed:
            if index == len(keys):  # our staged parts were taken for trash, or an earlier copy used them
                self._stored = self._staged = None
            elif parts := (self._table.get(keys[index]) or {}).get("parts_at"):
                self._replaced[keys[index]] = parts
            else:
                self._replaced.pop(keys[index], None)

    def _store_payloads(self) -> dict[Key | None, Item]:
        while self._stored is None:
            stored: dict[Key | None, Item] = {}
            large: dict[str, list[bytes]] = {}
            room = INLINE_BYTES
            for key, data in self._payloads.items():
                if len(data) <= min(room, PART_BYTES):
                    stored[key] = {"body": data}
                    room -= len(data)
                else:
                    id = new_id()
                    large[id] = [data[at : at + PART_BYTES] for at in range(0, len(data), PART_BYTES)]
                    stored[key] = {"parts_at": id, "part_count": len(large[id])}
            if not large or self._stage(large):
                self._stored = stored
        return self._stored

    def _stage(self, large: dict[str, list[bytes]]) -> bool:
        """False if a `scrub` came by meanwhile. No part lands after that, so it has deleted them all."""
        self._staged = {"sk": new_id(), "doomed": json.dumps([all_parts(id) for id in large]), "staged": 1}
        entry = TRASH, self._staged["sk"]
        self._table.write(put(entry, self._staged))
        try:
            for id, parts in large.items():
                for number, part in enumerate(parts):
                    self._table.transact([check(entry, STAGED), put(part_key(id, number), {"body": part})])
        except Rejected as error:
            if "ConditionalCheckFailed" not in error.reasons:
                raise
            return False
        return True
