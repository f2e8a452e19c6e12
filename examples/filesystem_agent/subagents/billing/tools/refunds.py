from ezai_lite import RunContext, tool


@tool(needs_approval=lambda amount_usd: amount_usd > 50)
def refund(order_id: str, amount_usd: float, ctx: RunContext) -> str:
    """Refund all or part of an order.

    Args:
        order_id: The order's id.
        amount_usd: How much to pay back.
    """
    # A real one would give this key to the payment service, so that a retry cannot pay twice.
    return f"Refunded ${amount_usd:.2f} on {order_id} (reference {ctx.idempotency_key})."
