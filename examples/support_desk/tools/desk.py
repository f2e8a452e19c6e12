import json
import os
from pathlib import Path

from ezai_lite import RunContext, Wait, tool

QUEUE = Path(__file__).parent.parent / ".ezai" / "exports"
DESK_URL = f"http://127.0.0.1:{os.environ.get('PORT', '8080')}"


@tool(idempotent=True)
def export_orders(month: str, ctx: RunContext) -> str:
    """Export one month's orders as a spreadsheet. This can take hours.

    Args:
        month: The month, such as 2026-03.
    """
    # The callback id is a secret: whoever has it can supply this call's result.
    job = {"month": month, "webhook": f"{DESK_URL}/callbacks/{ctx.callback_id}"}
    QUEUE.mkdir(parents=True, exist_ok=True)
    # Named by the key, so a call that is made again after a crash queues no second export.
    (QUEUE / f"{ctx.idempotency_key}.json").write_text(json.dumps(job))
    raise Wait(f"The export of {month} has started.", timeout_s=24 * 3600)


@tool
def refund(order_id: str, amount: int) -> str:
    """Refund part or all of an order.

    Args:
        order_id: The order's id, such as A200.
        amount: Whole dollars.
    """
    return f"Refunded ${amount} of order {order_id}."
