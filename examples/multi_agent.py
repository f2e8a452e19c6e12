"""A team that writes release notes, with all three kinds of handoff under one limit and one trace.

python examples/multi_agent.py [CHANGES.txt]
"""

import os
import sys
from pathlib import Path

from ezai_lite import Agent, Handoff, Limits
from ezai_lite.tracing import ConsoleTracer

SAMPLE = """\
add --json flag to the export command
fix crash when the config file is empty
remove the deprecated --legacy flag
"""


def count_words(text: str) -> int:
    """Count the words in a text."""
    return len(text.split())


# These three name no model, so they run on the lead's.
writer = Agent(
    name="writer",
    description="Drafts release notes from a list of changes.",
    instructions="Write release notes for users, in 60 words at most. Check the length with count_words.",
    tools=[count_words],
)
checker = Agent(
    name="checker",
    description="Compares a draft with the list of changes.",
    instructions="Name each change that the draft omits or misstates, or say that it is accurate.",
)
editor = Agent(
    name="editor",
    description="Gives the final text.",
    instructions="Correct the draft as the checker says. Reply with the release notes and nothing else.",
)
lead = Agent(
    name="lead",
    model=os.environ.get("MODEL") or None,
    instructions="Give the changes to the writer, then have the checker check, then hand over to the editor.",
    handoffs=[
        Handoff(writer, mode="fresh"),  # sees only its task; its answer returns to the lead
        Handoff(checker, mode="forked"),  # sees a copy of the conversation; its answer returns too
        editor,  # takes the conversation over, and gives the answer
    ],
    limits=Limits(max_turns=12, timeout_s=600),  # for the whole team
)

if __name__ == "__main__":
    changes = Path(sys.argv[1]).read_text(encoding="utf-8-sig") if sys.argv[1:] else SAMPLE
    result = lead.run(f"Write release notes for these changes:\n{changes}", hooks=[ConsoleTracer()])
    print(result.text)
    print(f"[answered by {result.agent}; the team used {result.usage.total} tokens]")
