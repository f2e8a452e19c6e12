"""Its agents end a run by calling `final_answer`, so the scripted model does that where it is offered."""

import smolagents


def _runner(url, model, tools, turns, **options):
    return smolagents.ToolCallingAgent(
        tools=list(map(smolagents.tool, tools)),
        model=smolagents.OpenAIModel(model_id=model, api_key="none", api_base=url),
        max_steps=turns,
        verbosity_level=smolagents.LogLevel.OFF,  # printing each step is no part of the workload
        **options,
    ).run


def build(*script):
    return _runner(*script)


def build_stream(*script):
    run, piece = _runner(*script, stream_outputs=True), smolagents.ChatMessageStreamDelta
    return lambda prompt: (event.content for event in run(prompt, stream=True) if isinstance(event, piece))
