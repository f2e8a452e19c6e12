"""What is where in the table. This is a stored format: add to it, and never change it.

    pk          sk              attributes
    log#NAME    -               generation, log_length   a log exists exactly while this, its head, does
    log#NAME    GENERATION#END  writer, payload          one append: the records before position END
    space#NAME  kKEY            payload, [long_key]      a value
    data#ID     NUMBER          body                     one part of a payload too large for its item
    claim#NAME  -               holder, expires_ms       a lease
    trash       ID              doomed, [staged]         JSON: each pk and sk prefix that is to be deleted

A payload is compressed bytes: in `body`, or else in `part_count` parts in the partition `parts_at`. A log's
generation is new each time the log is begun, so one small write erases a log of any length; its records are
deleted afterwards. Whatever no head or value points to is listed in `trash`, so a kill strands nothing.
"""

from __future__ import annotations

import hashlib
import json
import zlib

from .dynamodb_table import Item, Key, Table, delete, put, where
from .text import encode

HEAD = "-"  # sorts before every generation, so one query gives a head and then its records
TRASH = "trash"
SORTED_BYTES = 480  # so much of a name fits in a sort key, at two bytes each, beside a hash
STAGED = where("attribute_exists(staged)")


class Missing(Exception):
    """Something that an item points to is not there: it was erased while we read, or the table is damaged."""


def sortable(name: bytes) -> str:
    """The start of a name as text that DynamoDB accepts, and sorts as the bytes sort."""
    return name[:SORTED_BYTES].decode("latin-1")


def _unique(name: bytes) -> str:
    if len(name) < SORTED_BYTES:
        return sortable(name)
    return sortable(name) + hashlib.sha256(name).hexdigest()[:32]


def head_key(log: str) -> Key:
    return "log#" + _unique(encode(log)), HEAD


def claim_key(name: str) -> Key:
    return "claim#" + _unique(encode(name)), "-"


def value_key(space: str, key: str) -> Key:
    return "space#" + _unique(encode(space)), "k" + _unique(encode(key))  # a sort key may not be empty


def entry_key(log: str, generation: str, end: int) -> Key:
    return head_key(log)[0], f"{generation}#{end:012}"


def part_key(id: str, number: int) -> Key:
    return f"data#{id}", f"{number:012}"


def all_parts(id: str) -> Key:
    """The partition of a payload's parts, and the prefix of their sort keys."""
    return f"data#{id}", "0"


def key_of(value: Item) -> bytes:
    """Undo `value_key`."""
    return bytes(value.get("long_key") or value["sk"][1:].encode("latin-1"))


def payload(table: Table, item: Item) -> bytes:
    if "parts_at" in item:
        parts = [part["body"] for part in table.query(*all_parts(item["parts_at"]))]
        if len(parts) != item["part_count"]:
            raise Missing
    else:
        parts = [item.get("body", b"")]
    try:
        return zlib.decompress(b"".join(parts))
    except (zlib.error, TypeError):
        raise Missing from None


def empty_trash(table: Table, entry: Item) -> None:
    """Delete what one entry of `trash` lists, and then the entry. It can be cut off and done again."""
    key = TRASH, entry["sk"]
    # Staged parts belong to a commit that may still be on its way. Either it gets the entry first, and the
    # parts are live, or we do, and it has to start over.
    if "staged" in entry and not table.write(
        put(key, {"doomed": entry["doomed"]}, where("attribute_exists(pk)"))
    ):
        return
    for partition, prefix in json.loads(entry["doomed"]):
        _delete_data(table, partition, prefix)
    table.write(delete(key))


def _delete_data(table: Table, partition: str, prefix: str) -> None:
    keys = []
    for item in table.query(partition, prefix, prefix + "~", only="sk, parts_at"):
        if "parts_at" in item:
            _delete_data(table, *all_parts(item["parts_at"]))
        keys.append((partition, item["sk"]))
    table.delete_all(keys)
