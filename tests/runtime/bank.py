"""A team that pays money, for tests that cut it off. Its effects are counted in a file outside the store."""

import os
import time

from ezai_lite import Agent, Compaction, ContextBuilder, Handoff, Limits, RunContext, Usage, tool
from ezai_lite.testing import ScriptedProvider, call
from tests.agents import reply

ANSWER = "Closed: paid 1, paid 2 | paid 3 | paid 4, paid 5. That is all."
AMOUNTS = [1, 2, 3, 4, 5]


class Ledger:
    """Lines that are appended in one write each, so a killed writer leaves whole lines."""

    def __init__(self, path):
        self.path = path
        path.touch()

    def add(self, *words):
        file = os.open(self.path, os.O_WRONLY | os.O_APPEND)
        os.write(file, (" ".join(map(str, words)) + "\n").encode())
        os.close(file)

    def lines(self, kind):
        return [line.split()[1:] for line in self.path.read_text().splitlines() if line.startswith(kind)]

    def amounts(self):
        return sorted(int(amount) for amount, _ in self.lines("paid"))


def results(request):
    return [message.text for message in request.messages if message.role == "tool"]


def model(request):
    """Answers from the request alone, as a model in another process would."""
    who, last = request.messages[0].text, request.messages[-1]
    if who == "clerk":
        amounts = [call("pay", amount=int(n)) for n in last.text.split()] if last.role == "user" else None
        return amounts or ", ".join(results(request))
    if who == "desk" and not results(request):
        return [call("clerk", task="1 2"), call("refund", amount=3), call("handoff_auditor", task="4 5")]
    if who == "desk":
        return reply(" | ".join(results(request)), call("handoff_closer"), usage=Usage(5_000, 5))
    if who != "closer":
        return "A summary."
    if last.role == "tool":
        return reply(f"Closed: {request.messages[-2].text}.", finish="length")
    return " That is all."


def team(store, ledger, pause_s=0.0):
    """Parallel calls, delegates two deep, approvals, a handoff, compaction, a cut reply and a budget."""

    def pay(amount: int, ctx: RunContext):
        time.sleep(pause_s)
        ledger.add("paid", amount, ctx.idempotency_key)
        time.sleep(pause_s)
        return f"paid {amount}"

    def relay(request):
        last = request.messages[-1]
        return call("clerk", task=last.text) if last.role == "user" else last.text

    def counted(answer):
        return ScriptedProvider(lambda request: ledger.add("asked") or answer(request))

    clerk = Agent(
        name="clerk",
        instructions="clerk",
        provider=counted(model),
        tools=[tool(pay, needs_approval=lambda amount: amount == 5)],
    )
    auditor = Agent(name="auditor", provider=counted(relay), tools=[clerk.as_tool()])
    closer = Agent(
        name="closer", instructions="closer", context=ContextBuilder(compaction=Compaction(at_tokens=1_000))
    )
    return Agent(
        name="desk",
        instructions="desk",
        provider=counted(model),
        tools=[clerk.as_tool(), tool(pay, name="refund", needs_approval=True)],
        handoffs=[Handoff(auditor, "forked"), closer],
        limits=Limits(max_total_tokens=10**7),
        store=store,
    )


def settle(agent, ledger, run_id, **keywords):
    """Deliver the job, approve what asks for it, and look up in the ledger whatever is in doubt."""
    result = agent.run("Settle it.", run_id=run_id, session_id=run_id, **keywords)
    while result.status == "paused":
        paid = {key: f"paid {amount}" for amount, key in ledger.lines("paid")}
        doubts = [item for item in result.pending if item.reason == "in_doubt"]
        result = agent.resume(
            run_id,
            approve=[item.id for item in result.pending if item.reason == "approval"],
            retry=[item.id for item in doubts if item.idempotency_key not in paid],
            results={item.id: paid[item.idempotency_key] for item in doubts if item.idempotency_key in paid},
            **keywords,
        )
    return result
