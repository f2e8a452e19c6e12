"""An agent that works on a project: it runs the tests, reads, edits, and asks before any other command.

python examples/coding_agent/fix.py FOLDER ["TASK"] [--no-sandbox]
"""

import argparse
import os
import sys

from ezai_lite import Agent, EzaiError, Limits, SQLiteStore
from ezai_lite.tools import Workspace

TESTS = "python3 -m unittest"
INSTRUCTIONS = f"""\
You work on the Python project in your workspace. Run its tests with `{TESTS}`.
Read the code before you change it, and make the smallest change that works. Never weaken a test.
Run the tests again at the end, then say in two sentences what you did.
"""


def make_agent(folder: str, sandbox: bool) -> Agent:
    workspace = Workspace(
        folder,
        shell=True,
        sandbox=sandbox,
        # The tests run code that the model has written, so they go unasked only in the sandbox.
        allow_commands=[f"{TESTS} *"] if sandbox else [],
        env={"PYTHONDONTWRITEBYTECODE": "1"},  # a cache can miss an edit that is made within a second
    )
    return Agent(
        model=os.environ.get("MODEL") or None,
        instructions=INSTRUCTIONS,
        tools=workspace.tools,
        limits=Limits(max_turns=30),
        store=SQLiteStore(":memory:"),
    )


def is_approved(command: str) -> bool:
    print(f"Run {command!r}? [y/N] ", end="", flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def main() -> None:
    parser = argparse.ArgumentParser(description="Let an agent work on a project.")
    parser.add_argument("folder")
    parser.add_argument("task", nargs="?", default="Make the failing tests pass.")
    parser.add_argument("--no-sandbox", action="store_true", help="do without bubblewrap, and ask every time")
    options = parser.parse_args()

    with make_agent(options.folder, sandbox=not options.no_sandbox) as agent:
        result = agent.run(options.task)
        while result.status == "paused":
            approved = [each.id for each in result.pending if is_approved(each.args["command"])]
            denied = [each.id for each in result.pending if each.id not in approved]
            result = agent.resume(result.run_id, approve=approved, deny=denied)
    print(result.text)


if __name__ == "__main__":
    try:
        main()
    except EzaiError as error:
        sys.exit(f"error: {error}")
