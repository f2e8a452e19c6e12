"""`Chat` is what llm itself makes of an OpenAI-compatible model in its configuration."""

from llm.default_plugins.openai_models import Chat


def build_stream(url, model, tools, turns, stream=True):
    options = {"tools": tools, "key": "none", "stream": stream, "chain_limit": turns + 1}
    chat = Chat(model_id=model, api_base=url, supports_tools=True)
    return lambda prompt: chat.conversation().chain(prompt, **options)


def build(*script):
    chain = build_stream(*script, stream=False)
    return lambda prompt: chain(prompt).text().strip()  # it puts a space between a chain's replies
