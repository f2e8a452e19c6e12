import asyncio

import agents
import openai

agents.set_tracing_disabled(True)  # or it would send each run to OpenAI


def _agent(url, model, tools):
    chat = agents.OpenAIChatCompletionsModel(model, openai.AsyncOpenAI(api_key="none", base_url=url))
    return agents.Agent("errand", model=chat, tools=list(map(agents.function_tool, tools)))


def build(url, model, tools, turns):
    agent = _agent(url, model, tools)
    return lambda prompt: agents.Runner.run_sync(agent, prompt, max_turns=turns).final_output


def build_stream(url, model, tools, turns):
    """It streams only to async code. The loop is kept, since the client's connections belong to it."""
    agent, run = _agent(url, model, tools), asyncio.new_event_loop().run_until_complete

    async def pieces(prompt):
        found = []
        async for event in agents.Runner.run_streamed(agent, prompt, max_turns=turns).stream_events():
            if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                found.append(event.data.delta)
        return found

    return lambda prompt: run(pieces(prompt))
