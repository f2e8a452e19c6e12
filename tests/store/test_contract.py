"""The shipped kit: every back end passes it, and it catches the mistakes that it is there for."""

import threading
import unittest
from contextlib import contextmanager, nullcontext, suppress

import pytest

from ezai_lite import RunConflict, Store
from ezai_lite.testing import StoreContract
from tests.stores import EVERY_KIND, only_on, open_store


@only_on(*EVERY_KIND)
class TestOurStores(StoreContract):
    @pytest.fixture(autouse=True)
    def _empty_store(self, store_url):
        self.url = store_url

    def open_store(self):
        return open_store(self.url)


class DictStore(Store):
    """The seven primitives, sharing no code with our back ends."""

    def __init__(self):
        self.logs, self.values, self.claims, self.lock = {}, {}, {}, threading.RLock()

    @contextmanager
    def claim(self, name):
        holder = object()
        if self.claims.setdefault(name, holder) is not holder:
            raise RunConflict(name)
        try:
            yield
        finally:
            del self.claims[name]

    def append(self, log, position, records, puts=()):
        with self.lock:
            if self.size(log) != position:
                raise RunConflict(log)
            self.logs.setdefault(log, []).extend(records)
            for put in puts:
                self.put(*put)

    def read(self, log, start=0, stop=None):
        with self.lock:
            return self.logs.get(log, [])[start:stop]

    def size(self, log):
        return len(self.read(log))

    def erase(self, log, puts=()):
        with self.lock:
            self.logs.pop(log, None)
            self.append(log, 0, [], puts)

    def put(self, space, key, value):
        with self.lock:
            self.values[space, key] = value

    def items(self, space, prefix=""):
        with self.lock:
            found = [(key, value) for (at, key), value in self.values.items() if at == space]
        return sorted(item for item in found if item[0].startswith(prefix) and item[1] is not None)


def failures_under_unittest(**overrides):
    class Case(StoreContract, unittest.TestCase):
        def setUp(self):
            self.store = type("Mine", (DictStore,), overrides)()

        def open_store(self):
            return self.store

    result = unittest.defaultTestLoader.loadTestsFromTestCase(Case).run(unittest.TestResult())
    assert result.testsRun > 10
    return " ".join(case.id() for case, _ in result.failures + result.errors)


def test_a_store_of_seven_primitives_passes_under_unittest():
    assert failures_under_unittest() == ""


def takes_equal_text_for_its_own(self, log, position, records, puts=()):
    with self.lock, suppress(RunConflict) if self.read(log, position)[:1] == ["x"] else nullcontext():
        DictStore.append(self, log, position, records, puts)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mistake", "caught_by"),
    [
        ({"claim": lambda self, name: nullcontext()}, "claim_excludes"),
        (
            {"append": lambda self, log, _, *rest: DictStore.append(self, log, self.size(log), *rest)},
            "wrong_pos",
        ),
        ({"append": takes_equal_text_for_its_own}, "racing_appends"),
        (
            {"erase": lambda self, log, puts=(): log in self.logs and DictStore.erase(self, log, puts)},
            "erasing",
        ),
        ({"put": lambda self, space, key, value: DictStore.put(self, space, key, value or None)}, "replaced"),
        (
            {"read": lambda self, log, start=0, stop=None: DictStore.read(self, log, start, stop or None)},
            "range",
        ),
        ({"items": lambda *given: sorted(DictStore.items(*given), key=lambda i: i[0].lower())}, "code_point"),
    ],
)
def test_the_kit_catches_a_usual_mistake(mistake, caught_by):
    assert caught_by in failures_under_unittest(**mistake)
