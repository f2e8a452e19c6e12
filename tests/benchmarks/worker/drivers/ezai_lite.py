from ezai_lite import Agent, Limits
from ezai_lite.providers import OpenAI


def _agent(url, model, tools, turns, **keywords):
    if turns > Limits().max_turns:
        keywords["limits"] = Limits(max_turns=turns)
    return Agent(model=model, provider=OpenAI(base_url=url, api_key="none"), tools=tools, **keywords)


def build(*script, **keywords):
    agent = _agent(*script, **keywords)
    return lambda prompt: agent.run(prompt).text


def build_stream(*script):
    agent = _agent(*script)
    return lambda prompt: (event.text for event in agent.stream(prompt) if event.kind == "text_delta")
