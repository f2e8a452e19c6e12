from _shop import ORDERS

from ezai_lite import ToolError, tool


@tool(idempotent=True)
def find_order(order_id: str) -> dict:
    """Look up an order.

    Args:
        order_id: The order's id, such as A100.
    """
    if order_id not in ORDERS:
        raise ToolError(f"There is no order {order_id}.")
    return ORDERS[order_id]


@tool(idempotent=True)
def open_orders() -> list[str]:
    """List the ids of the orders that are not delivered yet."""
    return [order_id for order_id, order in ORDERS.items() if order["status"] != "delivered"]
