from agno.agent import Agent
from agno.models.openai import OpenAIChat


def _runner(url, model, tools, turns):
    """agno sets no limit on turns."""
    return Agent(model=OpenAIChat(model, api_key="none", base_url=url), tools=tools, telemetry=False).run


def build(*script):
    run = _runner(*script)
    return lambda prompt: run(prompt).content


def build_stream(*script):
    run = _runner(*script)
    return lambda prompt: (event.content for event in run(prompt, stream=True) if event.event == "RunContent")
