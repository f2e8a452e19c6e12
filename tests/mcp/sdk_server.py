"""A small shop on the official Python SDK, of any version: over the transport that it is given, on PORT."""

import os
import sys

import mcp.server


def price(item: str, count: int = 1) -> int:
    """The price of some items, in cents."""
    if item != "thé":
        raise ValueError(f"we do not sell {item}")
    return 250 * count


address = {"host": "127.0.0.1", "port": int(os.environ["PORT"])} if "PORT" in os.environ else {}
if hasattr(mcp.server, "MCPServer"):
    shop, how = mcp.server.MCPServer("shop"), address
else:
    from mcp.server.fastmcp import FastMCP

    shop, how = FastMCP("shop", **address), {}
shop.add_tool(price)
shop.run(sys.argv[1], **how)
