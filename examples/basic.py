"""One agent and one tool, with the answer streamed as it is written.

python examples/basic.py ["QUESTION"]
"""

import os
import sys
from datetime import date

from ezai_lite import Agent


def days_between(start: date, end: date) -> int:
    """Count the days from one date to another.

    Args:
        start: The earlier date.
        end: The later date.
    """
    return (end - start).days


agent = Agent(
    model=os.environ.get("MODEL") or None,
    instructions="Answer in one sentence. Never count days yourself; use the tool.",
    tools=[days_between],
)

if __name__ == "__main__":
    question = " ".join(sys.argv[1:]) or "How many days are there from 2024-02-01 to 2025-03-01?"
    for event in agent.stream(question):
        if event.kind == "text_delta":
            print(event.text, end="", flush=True)
        elif event.kind == "tool_done":
            print(f"[{event.name} gave {event.output}]")
        elif event.kind == "run_done":
            usage, cost = event.result.usage, event.result.cost
            print(f"\n[{usage.total} tokens, {'price unknown' if cost is None else f'${cost:.6f}'}]")
