"""Many processes under one Budget. tests/live has the full size, with 200 kills, on both databases."""

import pytest

from tests.runtime import crowd
from tests.stores import only_on

pytestmark = pytest.mark.slow


@only_on("postgres")
def test_16_processes_never_pass_the_cap_through_retries_cut_streams_and_kills(store_url):
    assert 0.6 < crowd.share_spent_under_faults(store_url, seed=1, kills=10) <= 1


def test_after_all_16_are_killed_70_percent_is_still_spent_before_a_refusal(sqlite_url):
    assert 0.7 <= crowd.share_spent_after_killing_all(sqlite_url, hold_s=0.5) <= 1
