"""One object of each public class whose attributes exist only once it is made."""

from pathlib import Path

import ezai_lite as ezai
from ezai_lite import channels, loader, mcp, providers, schedules, tracing
from ezai_lite.schema import Mismatch
from ezai_lite.testing import ScriptedProvider


def samples():
    """The objects."""
    recorder = tracing.Recorder()
    agent = ezai.Agent(provider=ScriptedProvider(["Hello."]), hooks=[recorder])
    schedule = schedules.Schedule(name="daily", cron="0 9 * * *", input="Report.")
    vendors = ["Anthropic", "Gemini", "Ollama", "OpenAI", "OpenRouter", "XAI"]
    errors = ["AuthError", "ContextOverflow", "LimitExceeded", "RateLimitError"]
    return [
        agent,
        agent.provider,
        agent.run("Hi."),
        *recorder.events,
        *[getattr(providers, name)() for name in vendors],
        *[getattr(ezai, name)() for name in errors],
        ezai.Compaction(),
        ezai.ContextBuilder(),
        ezai.File(data=b"text"),
        ezai.Handoff(agent),
        ezai.Lazy(str),
        ezai.Markdown(),
        ezai.Message.user("Hi."),
        ezai.RunContext(),
        ezai.SQLiteStore(":memory:"),
        ezai.Tool(function=samples),
        channels.HttpChannel(),
        loader.load_directory(Path(__file__).parent.parent / "examples" / "webhook_channel"),
        mcp.Http("remote", "http://127.0.0.1:9/mcp"),
        mcp.Stdio("local", ["server"]),
        mcp.connect_all([]),
        providers.ToolSpec("name", "", {}),
        schedule,
        schedules.Cron("0 9 * * *"),
        schedules.Scheduler(agent, [schedule]),
        Mismatch(),
    ]
