"""Budgets at full size: 16 processes on real databases, and a real server's token counter."""

import pytest

from ezai_lite import Agent, Budget, LimitExceeded, Settings
from ezai_lite.providers import Anthropic, OpenAI
from tests.runtime import crowd
from tests.stores import only_on

on_databases = only_on("sqlite", "postgres")


@on_databases
def test_16_processes_never_pass_the_cap_through_200_kills(store_url):
    shares = [crowd.share_spent_under_faults(store_url, seed, kills=20) for seed in range(10)]
    print(f"billed: {min(shares):.1%} to {max(shares):.1%} of the cap")
    assert max(shares) <= 1


@on_databases
def test_without_faults_95_percent_is_spent_before_a_refusal(store_url):
    share = crowd.share_spent_without_faults(store_url)
    print(f"spent: {share:.2%}")
    assert 0.95 <= share <= 1


@on_databases
def test_after_all_16_are_killed_70_percent_is_still_spent_before_a_refusal(store_url):
    share = crowd.share_spent_after_killing_all(store_url)
    print(f"spent: {share:.2%}")
    assert 0.7 <= share <= 1


@pytest.mark.parametrize(("kind", "path"), [(OpenAI, "/v1"), (Anthropic, "")])
def test_a_prompt_with_more_bytes_than_the_budget_has_tokens_runs_once_it_is_counted(llama_url, kind, path):
    budget = Budget("tokens", max_total_tokens=400)
    prompt = "Something about the weather. " * 35 + "Say hello."
    provider = kind(base_url=llama_url + path)
    agent = Agent(model="smol", provider=provider, settings=Settings(temperature=0), budgets=[budget])
    result = agent.run(prompt)
    with pytest.raises(LimitExceeded, match="budget 'tokens'"):
        agent.run(prompt)
    provider.close()
    assert len(prompt) > 1_000 and 200 < result.usage.total == budget.spent().tokens <= 400
