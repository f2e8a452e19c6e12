"""Turn free text into a dataclass. An answer that does not fit goes back to the model to be corrected.

python examples/structured_output.py ["TEXT OF AN INVOICE"]
"""

import os
import sys
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Literal, Optional

from ezai_lite import Agent

SAMPLE = "Invoice from Harbour Print, due 1 March 2027: 200 flyers at EUR 0.35 and 2 banners at EUR 48."


@dataclass
class Line:
    item: str
    quantity: int
    unit_price: Decimal

    def __post_init__(self):
        if self.quantity < 1:
            raise ValueError("quantity must be at least 1")


@dataclass
class Invoice:
    supplier: str
    currency: Literal["EUR", "GBP", "USD"]
    due: Optional[date]
    lines: list[Line]


agent = Agent(
    model=os.environ.get("MODEL") or None,
    instructions="Extract the invoice. If it names no due date, leave that null.",
    output_type=Invoice,
)

if __name__ == "__main__":
    invoice = agent.run(" ".join(sys.argv[1:]) or SAMPLE).output
    for line in invoice.lines:
        print(f"{line.quantity} x {line.item} at {line.unit_price:.2f}")
    total = sum(line.quantity * line.unit_price for line in invoice.lines)
    print(f"Pay {invoice.supplier} {invoice.currency} {total:.2f} by {invoice.due or 'any date'}")
