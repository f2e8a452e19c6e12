from functools import partial

from django.conf import settings

from ezai_lite import Agent, Limits, RunContext, SQLiteStore, tool


@tool(idempotent=True)
def list_orders(ctx: RunContext) -> list:
    """List the customer's orders."""
    return list(ctx.deps.customer.orders.values("id", "item", "paid_cents", "refunded_cents"))


@tool(idempotent=True)
def add_note(order_id: int, text: str, ctx: RunContext) -> str:
    """Record what the customer says is wrong with an order."""
    return ctx.deps.customer.orders.get(pk=order_id).note(text)


@tool(idempotent=True, needs_approval=True)
def refund(order_id: int, cents: int, ctx: RunContext) -> str:
    """Refund all or part of an order."""
    return ctx.deps.customer.orders.get(pk=order_id).refund(cents)


agent = Agent(
    model=settings.AGENT_MODEL,
    instructions="You handle complaints. Find the order, add a note, and refund what is fair.",
    tools=[list_orders, add_note, refund],
    parallel_tools=False,  # every tool runs on the request's thread, and so in its transaction
    around_tool=lambda call, ctx, proceed: ctx.deps.once(call.id, proceed),  # makes each one idempotent
    store=SQLiteStore(settings.AGENT_JOURNAL),
    limits=Limits(max_turns=10, timeout_s=45),  # the transaction is open for this long at most
)


def catch_up(case):
    """Write again what the journal has as done, if a rollback took it out of the database."""
    for call in (call for call in agent.store.result(case.id).calls if call.error is None):
        done = agent.toolbox[call.name]
        case.once(call.id, partial(done.invoke, done.bind(call.args), RunContext(deps=case)))
