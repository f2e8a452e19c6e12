"""A user's program, for type checkers to read. A line that ends in `# twin: A -> B` has a misspelt twin."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, Optional

from typing_extensions import assert_type

from ezai_lite import Agent, Event, Result, RunContext, TextDelta, ToolDone, Usage, tool


@dataclass
class Sum:
    total: int


@dataclass
class Deps:
    rate: float


@tool(needs_approval=True)
def convert(amount: float, ctx: RunContext[Deps]) -> float:
    assert_type(ctx.deps, Deps)
    return amount * ctx.deps.rate  # twin: rate -> rat


def hook(event: Event) -> None:
    if event.kind == "llm_done":  # twin: llm_done -> llm_don
        assert_type(event.usage, Usage)
    elif isinstance(event, ToolDone):
        assert_type(event.error, Optional[str])  # twin: event.error -> event.eror


def typed() -> int:
    agent = Agent(output_type=Sum, tools=[convert], hooks=[hook])
    assert_type(agent, Agent[Sum])
    result = agent.run("1 + 2", deps=Deps(1.5))
    assert_type(result, Result[Sum])
    assert_type(agent.resume(result, approve=result.pending).output, Sum)
    assert_type(Agent(output_type=list[Sum]).run("Two sums").output, list[Sum])
    for event in agent.stream("1 + 2"):
        if event.kind == "text_delta":
            assert_type(event.text, str)  # twin: event.text -> event.txet
        elif event.kind == "run_done":
            assert_type(event.result.output, Sum)
    hook(TextDelta(text="Hi"))  # twin: text= -> txet=
    return result.output.total  # twin: total -> totl


def bare(agent: Agent, result: Result, ctx: RunContext, event: object) -> list[Agent]:
    """Bare names mean Any, as they did before they could be subscripted."""
    assert_type(agent.run("Hi").output, Any)
    assert_type(result.output, Any)
    assert_type(ctx.deps, Any)
    assert_type(Agent().run("Hi").output, Any)
    with Agent(output_type={"type": "object"}) as by_schema:
        assert_type(by_schema.run("Hi").output, Any)
    if isinstance(event, Event):
        print(event.run_id)
    Agent(output_type=Literal["yes", "no"]).run("Well?")
    Agent(output_type=Optional[Sum]).run("Well?")
    return [Agent(output_type=Sum), Agent(handoffs=[agent]), agent.replace(name="other")]
