"""It runs the parallel workload only, where it is the best peer and its default turn limit is enough."""

from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider


def build(url, model, tools, turns):
    provider = OpenAIProvider(api_key="none", base_url=url)
    agent = Agent(model=OpenAIChatModel(model, provider=provider), tools=tools)
    return lambda prompt: agent.run_sync(prompt).output
