"""Mirascope leaves the loop to its caller."""

from mirascope import llm


def _model(url, model, tools):
    """The model, on Chat Completions, and the options of its calls."""
    llm.register_provider("openai", api_key="none", base_url=url)
    return llm.Model(f"openai/{model}:completions"), {"tools": list(map(llm.tool, tools))}


def build(url, model, tools, turns):
    chat, options = _model(url, model, tools)

    def answer(prompt):
        reply = chat.call(prompt, **options)
        while reply.tool_calls:
            reply = reply.resume(reply.execute_tools())
        return reply.text()

    return answer


def build_stream(url, model, tools, turns):
    chat, options = _model(url, model, tools)
    return lambda prompt: chat.stream(prompt, **options).text_stream(sep="")
