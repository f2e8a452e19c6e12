"""The tests that every back end must pass, for whoever writes a `Store`. They need no test library."""

from __future__ import annotations

import random
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

from ..core.errors import RunConflict
from ..store.store import Store

T = TypeVar("T")

# Text that databases tend to get wrong: wildcards, quotes, case, NUL, and the two orders of UTF-8 and UTF-16.
_ODD = ["", " ", "a", "a ", "A", "B", "ab", "10", "9", "a%", "a_", "a\\", "a'?", "a/b#c:d"]
_ODD += ["a\0", "a\0b", "a\n", "\x7f", "\xe9", "e\u0301"]
_ODD += ["\ud800", "\ud800\udfff", "\uffff", "\U000103ff", "\U0010ffff", "\U0010ffffa"]


class StoreContract:
    """Subclass this with a name that starts with `Test`, and write `open_store`.

        class TestMyStore(StoreContract):  # under unittest, inherit from unittest.TestCase too
            def open_store(self):
                return MyStore(self.url)

    Each test must begin with no data, so empty the database in `setup_method`, a fixture or `setUp`.
    One thing is left for you to test: that a claim is freed when its process is killed.
    """

    def open_store(self) -> Store:
        """A store object on this test's data. A test may ask for several, which stand for other processes."""
        raise NotImplementedError(f"{type(self).__name__} must define open_store(self)")

    @contextmanager
    def _opened(self, count: int = 1) -> Iterator[list[Store]]:
        with ExitStack() as stack:
            stores = [self.open_store() for _ in range(count)]
            for store in stores:
                if hasattr(store, "close"):
                    stack.callback(store.close)
            yield stores

    def test_an_unknown_log_or_space_is_empty(self) -> None:
        with self._opened() as [store]:
            _same((store.size("a"), store.read("a"), store.read("a", 2, 5)), (0, [], []), "an unknown log")
            _same((store.items("s"), store.page("s", "", "", 5)), ([], []), "an unknown space")

    def test_a_log_is_read_in_order_and_in_any_range(self) -> None:
        records = [f"record {number}" for number in range(12)]
        with self._opened(2) as [store, other]:
            for start, stop in [(0, 3), (3, 4), (4, 4), (4, 11), (11, 12)]:
                store.append("a", start, records[start:stop])
                _same(other.size("a"), stop, "size, from another store object")
            store.append("ab", 0, ["another log"])
            _same(other.read("a"), records, "the whole log")
            for start, end in [
                (0, 0),
                (0, 1),
                (1, 2),
                (2, 5),
                (4, 11),
                (11, None),
                (12, None),
                (9, 99),
                (5, 2),
            ]:
                _same(other.read("a", start, end), records[start:end], f"read('a', {start}, {end})")

    def test_an_append_at_the_wrong_position_changes_nothing(self) -> None:
        with self._opened() as [store]:
            store.append("a", 0, ["x", "y"])
            for log, position in [("a", -1), ("a", 0), ("a", 1), ("a", 3), ("unknown", 1)]:
                for records in ([], ["y"]):
                    with _conflict(f"append({log!r}, {position}, {records})"):
                        store.append(log, position, records, [("s", "k", "v")])
            _same((store.read("a"), store.items("s")), (["x", "y"], []), "what refused appends left")

    def test_an_append_applies_its_puts_and_the_last_of_a_key_wins(self) -> None:
        many = [(f"{number:02}", "v") for number in range(50)]
        with self._opened() as [store]:
            store.append("a", 0, [], [("s", "x", "2"), ("s", "y", None), ("s", "x", "1"), ("s", "y", "")])
            _same((store.size("a"), store.items("s")), (0, [("x", "1"), ("y", "")]), "puts with no records")
            store.append("a", 0, ["r"], [("s", "x", None), *[("t", key, value) for key, value in many]])
            _same((store.items("s"), store.items("t")), ([("y", "")], many), "puts in two spaces")

    def test_erasing_applies_its_puts_and_lets_the_log_begin_again(self) -> None:
        with self._opened(2) as [store, other]:
            store.append("a", 0, ["old"] * 150, [("s", "a", "open")])
            store.append("ab", 0, ["kept"])
            other.erase("a", [("s", "a", None), ("s", "b", "erased")])
            other.erase("unknown", [("s", "c", "applied")])
            _same(store.items("s"), [("b", "erased"), ("c", "applied")], "the puts of erase")
            with _conflict("an append to the end of an erased log"):
                store.append("a", 150, ["late"])
            _same((store.size("a"), store.read("a"), store.read("ab")), (0, [], ["kept"]), "the logs")
            store.append("a", 0, ["new"])
            _same(other.read("a"), ["new"], "a log that began again")

    def test_a_value_is_set_replaced_and_deleted_apart_from_logs_and_other_spaces(self) -> None:
        with self._opened(2) as [store, other]:
            store.append("s", 0, ["a log"])
            store.put("sk", "", "another space")
            for value in ("1", "", "2", None, None):
                store.put("s", "k", value)
                _same(other.items("s"), [] if value is None else [("k", value)], f"after putting {value!r}")
            _same((store.read("s"), store.items("sk")), (["a log"], [("", "another space")]), "the others")

    def test_any_text_is_a_name_a_key_a_value_or_a_record(self) -> None:
        with self._opened() as [store]:
            for text in _ODD:
                store.append(text, 0, [text, text], [(text, text, text)])
            for text in _ODD:
                _same((store.read(text), store.items(text)), ([text, text], [(text, text)]), ascii(text))

    def test_keys_are_found_by_prefix_in_code_point_order(self) -> None:
        long = "k" * 1100
        keys = sorted([*_ODD, *(long + end for end in ("", "a", "b", "c", "d"))])
        with self._opened() as [store]:
            store.append("a", 0, [], [("s", key, "v") for key in reversed(keys)])
            for prefix in [*_ODD, "k", long, long + "b", "none"]:
                wanted = [(key, "v") for key in keys if key.startswith(prefix)]
                _same(store.items("s", prefix), wanted, f"items with the prefix {prefix[-9:]!a}")
            for prefix, after in [
                *(("", key) for key in keys),
                ("a", ""),
                ("a", "a%"),
                ("a", "b"),
                ("k", long),
            ]:
                wanted = [(key, "v") for key in keys if key.startswith(prefix) and key > after]
                _same(store.page("s", prefix, after, 2), wanted[:2], f"page({prefix!a}, {after[-9:]!a})")

    def test_records_and_values_can_be_large(self) -> None:
        large = random.Random(0).randbytes(2_500_000).hex()  # 5 MB
        value = large[:1_000_000]
        with self._opened(2) as [store, other]:
            store.append("a", 0, ["before", large, "after"], [("s", "k", value)])
            _same(other.read("a", 1), [large, "after"], "a record of 5 MB")
            _same(other.items("s"), [("k", value)], "a value of 1 MB")
            store.put("s", "k", "small")
            store.scrub()
            _same((other.read("a", 2), other.items("s")), (["after"], [("k", "small")]), "what scrub left")

    def test_of_racing_appends_exactly_one_wins_each_position_with_its_puts(self) -> None:
        def race(me: int) -> list[int]:
            won = []
            for position in range(8):
                with suppress(RunConflict):  # equal records, so that none can be told apart by its text
                    stores[me % 2].append("a", position, ["x"], [("s", f"{position} by {me}", "")])
                    won.append(position)
            return won

        with self._opened(2) as stores:
            wins = sorted((at, me) for me, won in enumerate(_together(4, race)) for at in won)
            _same([at for at, _ in wins], list(range(8)), "the positions that were won")
            _same(stores[0].items("s"), [(f"{at} by {me}", "") for at, me in wins], "the winners' puts")
            _same(stores[0].read("a"), ["x"] * 8, "the log")

    def test_a_reader_never_sees_part_of_a_commit(self) -> None:
        def work(me: int) -> None:
            for turn in range(8):
                if me == 0:
                    writer.append("a", 3 * turn, ["x", "y", "z"], [("s", "size", str(3 * turn + 3))])
                else:
                    before = len(reader.read("a"))
                    noted = int(dict(reader.items("s")).get("size", 0))
                    _same(before % 3, 0, "the records of an unfinished append")
                    _same(before <= noted <= reader.size("a"), True, "records and puts appear together")

        with self._opened(2) as [writer, reader]:
            _together(2, work)

    def test_a_claim_excludes_others_until_any_thread_releases_it(self) -> None:
        with self._opened(2) as [store, other], ExitStack() as held:
            held.enter_context(store.claim("a"))
            for rival in (store, other, store, other):  # a refusal must not free it
                with _conflict("a second claim"), rival.claim("a"):
                    pass
            with other.claim("b"), other.claim("A"):
                store.confirm("a")
                store.append("a", 0, ["by the holder"])
                other.append("a", 1, ["a claim does not lock the log of its name"])
            _together(1, lambda _: held.close())
            with suppress(ZeroDivisionError), other.claim("a"):
                raise ZeroDivisionError
            with store.claim("a"):  # an error released it too
                _same(store.size("a"), 2, "size")

    def test_contenders_never_hold_one_claim_together(self) -> None:
        inside: list[int] = []
        crowds: set[int] = set()

        def contend(me: int) -> None:
            for _ in range(10):
                with suppress(RunConflict), stores[me % 2].claim("a"):
                    inside.append(me)
                    time.sleep(0.002)
                    crowds.add(len(inside))
                    inside.remove(me)

        with self._opened(2) as stores:
            _together(4, contend)
        _same(crowds, {1}, "how many held the claim at once")


def _same(found: Any, wanted: Any, what: str) -> None:
    """Not `assert`, which shows no values outside a test module, and which `python -O` removes."""
    if found != wanted:
        raise AssertionError(f"{what}: got {found!a:.300}, but expected {wanted!a:.300}")


@contextmanager
def _conflict(what: str) -> Iterator[None]:
    try:
        yield
    except RunConflict:
        return
    raise AssertionError(f"{what} must raise RunConflict")


def _together(count: int, work: Callable[[int], T]) -> list[T]:
    """Run `work(0)`, `work(1)`... on threads that start at the same moment."""
    start = threading.Barrier(count)

    def run(number: int) -> T:
        start.wait()
        return work(number)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))
