import json
import math
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ezai_lite import models
from ezai_lite.core.usage import Usage
from ezai_lite.models import Model

TIERED = Model(
    "tiered",
    input_cost=2,
    output_cost=10,
    cache_read_cost=0.2,
    cache_write_cost=2.5,
    tiers=[(1000, 4, 15, 0.4, None), (5000, 8, 30, None, None)],
)


def test_cached_tokens_pay_the_cache_price_and_only_that():
    cost = models.get("openai:gpt-4o").cost(Usage(input=1000, cache_read=900))
    assert cost == pytest.approx((100 * 2.50 + 900 * 1.25) / 1e6)


def test_cache_writes_pay_their_own_price_and_reasoning_is_not_charged_twice():
    usage = Usage(input=1000, output=50, cache_read=300, cache_write=600, reasoning=40)
    assert TIERED.cost(usage) == pytest.approx((100 * 2 + 300 * 0.2 + 600 * 2.5 + 50 * 10) / 1e6)


def test_a_missing_cache_price_is_the_input_price_but_a_free_one_is_free():
    usage = Usage(input=10**6, cache_read=500_000, cache_write=500_000)
    assert Model("m", input_cost=3, output_cost=9).cost(usage) == 3
    assert Model("m", input_cost=3, output_cost=9, cache_read_cost=0).cost(usage) == 1.5


@pytest.mark.parametrize(
    ("tokens", "rates"), [(1000, (2, 10)), (1001, (4, 15)), (5000, (4, 15)), (5001, (8, 30))]
)
def test_a_tier_prices_the_whole_call_once_the_input_is_above_its_edge(tokens, rates):
    assert TIERED.cost(Usage(tokens, 7)) == pytest.approx((tokens * rates[0] + 7 * rates[1]) / 1e6)


@pytest.mark.parametrize("model", [Model("m"), Model("m", input_cost=1), Model("m", output_cost=1)])
def test_without_both_prices_the_cost_is_unknown_and_no_budget_covers_it(model):
    assert not model.priced
    assert model.cost(Usage()) is None
    assert model.max_cost(1, 1) == math.inf


def test_a_price_of_zero_is_a_price():
    free = Model("llama3.2", "ollama", input_cost=0, output_cost=0)
    assert free.priced
    assert free.cost(Usage(10, 10)) == free.max_cost(10, 10) == 0


counts = st.integers(0, 200_000)


@given(st.sampled_from([m for m in models.catalog() if m.priced]), counts, counts, counts, counts, counts)
def test_no_call_costs_more_than_max_cost_of_an_input_at_least_as_large(
    model, fresh, read, write, output, slack
):
    usage = Usage(fresh + read + write, output, read, write)
    assert model.cost(usage) <= model.max_cost(usage.input + slack, output) * (1 + 1e-12)


def test_max_cost_takes_the_dearest_input_rate_of_the_tier():
    assert TIERED.max_cost(1000, 100) == pytest.approx((1000 * 2.5 + 100 * 10) / 1e6)
    assert TIERED.max_cost(2000, 100) == pytest.approx((2000 * 4 + 100 * 15) / 1e6)


def test_a_model_held_across_a_change_of_price_pays_the_new_one(monkeypatch):
    changes = [("2027-01-01", 2, 4, None, None, ()), ("2027-06-01", 3, 6, None, None, ())]
    model = Model("m", input_cost=1, output_cost=2, price_changes=changes)
    for today, rate in [("2026-12-31", 1), ("2027-01-01", 2), ("2028-01-01", 3)]:
        monkeypatch.setattr(time, "gmtime", lambda today=today: time.strptime(today, "%Y-%m-%d"))
        assert model.current().input_cost == model.cost(Usage(10**6)) == model.max_cost(10**6, 0) == rate


@pytest.mark.parametrize("kind", [list, tuple, set, frozenset])
def test_capabilities_may_be_any_collection(kind):
    model = Model("m", capabilities=kind(["structured_output_with_tools"]))
    assert model.has("structured_output_with_tools")
    assert not model.has("tools")


def test_catalog_models_are_hashable_and_survive_json():
    usage = Usage(300_000, 10, 5, 5)
    for model in set(models.catalog()):
        assert Model(**json.loads(json.dumps(model._asdict()))).cost(usage) == model.cost(usage)
