"""A Strands agent is one conversation, and has no turn limit."""

import strands
from strands.models.openai import OpenAIModel


def _runner(url, model, tools, turns, on_event=None):
    """By default it streams every reply and prints it. Here it streams only where the others do."""
    chat = OpenAIModel(
        client_args={"api_key": "none", "base_url": url}, model_id=model, stream=bool(on_event)
    )
    agent = strands.Agent(chat, tools=list(map(strands.tool, tools)), callback_handler=on_event)

    def run(prompt):
        agent.messages = []
        return agent(prompt).message["content"][0]["text"]

    return run


def build(*script):
    return _runner(*script)


def build_stream(*script):
    heard = []
    run = _runner(*script, on_event=lambda data=None, **_: heard.append(data))

    def pieces(prompt):
        run(prompt)
        yield from heard
        heard.clear()

    return pieces
