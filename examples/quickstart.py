"""An agent with two typed tools.

With a vendor's key or OLLAMA_HOST set, it runs on your model (MODEL=provider:id picks one). Otherwise the
model's side is replayed from a recording of SmolLM2 1.7B; the tools run either way.
"""

import os
import sys
from datetime import date
from pathlib import Path

from ezai_lite import Agent, EzaiError
from ezai_lite.providers import Ollama
from ezai_lite.testing import record, replay

QUESTION = "Which weekday is 2027-10-01, and how many days are there between 2027-01-15 and 2027-10-01?"
RECORDING = Path(__file__).with_suffix(".json")
KEYS = [f"{vendor}_API_KEY" for vendor in ("OPENAI", "ANTHROPIC", "GEMINI", "OPENROUTER", "XAI")]


def weekday(day: date) -> str:
    """The weekday on which a date falls."""
    return f"{day} is a {day:%A}"


def days_between(start: date, end: date) -> str:
    """The number of days between two dates."""
    return f"{(end - start).days} days"


def show(event):
    if event.kind == "tool_done":
        print(f"  {event.name} -> {event.output}")


agent = Agent(model=os.environ.get("MODEL") or None, tools=[weekday, days_between], hooks=[show])

if __name__ == "__main__":
    if "--record" in sys.argv:
        agent = agent.replace(provider=Ollama(session=record(RECORDING)))
    elif not any(os.environ.get(name) for name in [*KEYS, "OLLAMA_HOST"]):
        print(
            "This is a replay. To go live, set OPENAI_API_KEY (or another key), or run `make demo-local`.\n"
        )
        agent = agent.replace(model="smol", provider=Ollama(session=replay(RECORDING)))

    print(f"> {QUESTION}", flush=True)
    try:
        result = agent.run(QUESTION)
    except EzaiError as error:
        sys.exit(f"{type(error).__name__}: {error}")
    cost = "cost unknown" if result.cost is None else f"${result.cost:.6f}"
    print(f"{result.text}\n\n{len(result.calls)} tool calls, {result.usage.total} tokens, {cost}")
