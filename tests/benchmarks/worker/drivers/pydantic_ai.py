from pydantic_ai import Agent, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider


def _agent(url, model, tools, turns):
    """The agent, and the options of its runs."""
    provider = OpenAIProvider(api_key="none", base_url=url)
    agent = Agent(model=OpenAIChatModel(model, provider=provider), tools=tools)
    return agent, {"usage_limits": UsageLimits(request_limit=turns)}


def build(*script):
    agent, options = _agent(*script)
    return lambda prompt: agent.run_sync(prompt, **options).output


def build_stream(*script):
    agent, options = _agent(*script)
    each_piece = {"delta": True, "debounce_by": None}  # by default it joins those of a tenth of a second
    return lambda prompt: agent.run_stream_sync(prompt, **options).stream_text(**each_piece)
