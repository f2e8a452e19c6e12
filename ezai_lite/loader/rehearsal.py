"""Importing this does, with no request, what a function's first answer does that compiles a pattern.

`ezai build` keeps the patterns. Leaving something out of here only costs time.
"""

from __future__ import annotations

import re

from ..providers.bedrock import Bedrock
from ..providers.vendor_rules import FAMILIES, ROWS
from ..store.dynamodb import DynamoDBStore
from ..tools.decorator import tool
from . import function  # noqa: F401 (it brings the loader and the handler)


@tool
def example(order_id: str) -> None:
    """A tool's schema comes from its docstring.

    Args:
        order_id: Such as A100.
    """


DynamoDBStore("table", region="us-east-1", endpoint_url="https://localhost")
Bedrock(region="us-east-1", base_url="https://localhost", api_key="none")
for _api, pattern, _row in FAMILIES:
    re.compile(pattern)
for row in ROWS.values():
    re.compile(row.get("call_id", ""))
