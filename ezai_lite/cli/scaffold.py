"""`init`: a small agent that works as it is. The files are strings here, so that any copy has them."""

from __future__ import annotations

import json
import os
from argparse import Namespace

from ..core.errors import ConfigError
from ..providers import resolve
from ..providers.by_name import KEY_VARIABLES
from .arguments import LIBRARY, command
from .terminal import Terminal

_NO_MODEL = "# model: openai:gpt-4o  # without one, the default of the provider whose key is set"
_FILES = {
    "agent.yaml": """\
description: Answers a shop's customers about their orders.
{model}
tools: [order_status, refund]  # from tools/; also built in: ask_user, current_time, http_get
needs_approval: [refund]       # the run pauses until a person decides
subagents:
  writer: fresh                # shared takes over; fresh and forked report back
limits:
  max_turns: 10
  # max_usd: 0.25              # for each run; the model must have a price
store: .ezai/agent.db          # keeps sessions and paused runs
""",
    "instructions.md": """\
You help the customers of a small shop. Use your tools for facts about orders, and answer briefly.
""",
    "tools/orders.py": '''\
"""Each function marked @tool is a tool. The model sees its name, its docstring and its types."""

from {library} import ToolError, tool

ORDERS = {"A100": "shipped, arriving on Friday", "A200": "delivered last week"}


@tool
def order_status(order_id: str) -> str:
    """Look up the status of an order.

    Args:
        order_id: The order's id, such as A100.
    """
    if order_id not in ORDERS:
        raise ToolError(f"There is no order {order_id}.")
    return f"Order {order_id}: {ORDERS[order_id]}."


@tool
def refund(order_id: str) -> str:
    """Refund an order.

    Args:
        order_id: The order's id, such as A200.
    """
    order_status(order_id)
    return f"Order {order_id} is refunded."
''',
    "skills/returns.md": """\
---
name: returns
description: The shop's rules on sending goods back.
---
Goods can be sent back within 30 days of delivery. Return postage is free.
""",
    "subagents/writer/agent.yaml": "description: Writes a polite email to a customer.\n",
    "subagents/writer/instructions.md": "Write a short, warm email from the shop, and nothing else.\n",
    "schedules/morning.yaml": """\
name: morning
cron: "0 9 * * mon-fri"
timezone: UTC
input: What is the status of order A100?
""",
    "evals/order-status.yaml": """\
input: What is the status of order A100?
calls: {order_status: {order_id: A100}}
contains: Friday
""",
    ".ezai/.gitignore": "*\n",
}


def init(args: Namespace, terminal: Terminal) -> None:
    folder = os.path.expanduser(args.directory)
    paths = {os.path.join(folder, *name.split("/")): text for name, text in _FILES.items()}
    spellings = [*paths, os.path.join(folder, "agent.yml")]
    if taken := [path for path in spellings if os.path.lexists(path)]:
        raise ConfigError(f"{taken[0]} exists, and init overwrites nothing; choose another directory")
    model = args.model or _configured_model()
    line = f"model: {json.dumps(model)}" if model else _NO_MODEL
    for path, text in paths.items():
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "x", encoding="utf-8") as file:
            file.write(text.replace("{library}", LIBRARY).replace("{model}", line))
        terminal.show(f"created {path}")
    _keep_env_out_of_git(folder, terminal)
    if not model:
        keys = ", ".join(KEY_VARIABLES.values())
        where = f"in the environment, or as a line NAME=value in {os.path.join(folder, '.env')}"
        terminal.note(f"\nNo provider is configured. Set one of {keys}: {where}.")
    steps = {
        "ask once": command(args, "run", "What is the status of order A100?"),
        "chat": command(args, "run"),
        "in a browser": command(args, "dev"),
        "test it": command(args, "eval"),
    }
    terminal.note(f"\nTry it{f' (on {model}; agent.yaml sets the model)' if model else ''}:")
    for what, words in steps.items():
        terminal.note(f"  {what + ':':<14}{words}")


def _keep_env_out_of_git(folder: str, terminal: Terminal) -> None:
    """A project may have a .gitignore already, so this one file is added to."""
    path = os.path.join(folder, ".gitignore")
    with open(path, "a+b") as file:
        file.seek(0)
        before = file.read()
        if b".env" not in before.splitlines():
            file.write(b".env\n" if before[-1:] in b"\n" else b"\n.env\n")
            terminal.show(f"added .env to {path}" if before else f"created {path}")


def _configured_model() -> str | None:
    try:
        model = resolve()[1]
    except ConfigError:
        return None
    return f"{model.provider}:{model.id}"
