"""Scripted runs that take every kind of step, and in which all content is marked."""

from ezai_lite import Agent, Compaction, ContextBuilder, Handoff, Message, RateLimitError, ToolError
from ezai_lite.models import Model
from ezai_lite.testing import ScriptedProvider, call

SECRETS = ["secret-prompt", "secret-argument", "secret-result", "secret-error", "secret-answer"]


def lookup(order: str) -> str:
    return "secret-result"


def refund() -> str:
    raise ToolError("secret-error")


def team():
    helper = Agent(name="helper", provider=ScriptedProvider(["secret-answer"]), model=priced())
    calls = [call("lookup", order="secret-argument"), call("refund"), call("handoff_helper", task="Go")]
    return Agent(
        name="desk",
        provider=ScriptedProvider([calls, "secret-answer"]),
        model=priced(),
        tools=[lookup, refund],
        handoffs=[Handoff(helper, mode="fresh")],
    )


def priced():
    return Model("m", "scripted", input_cost=1, output_cost=2)


def run_with_compaction_and_retry(hook):
    def after_a_retry(request):
        request.on_retry(RateLimitError("secret-limit"), 0.5)
        return "ok"

    context = ContextBuilder(compaction=Compaction(at_tokens=500, keep_messages=0))
    agent = Agent(provider=ScriptedProvider(["secret-summary", after_a_retry]), context=context)
    return agent.run("Hi", history=[Message.user("word " * 2000), Message.assistant("Noted")], hooks=[hook])
