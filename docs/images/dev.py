"""Draws dev.png: the development page on a scripted model. Needs Playwright and Chromium.

Run `python docs/images/dev.py` from the project's folder. Given a folder, it also saves other sizes there.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

from playwright.sync_api import sync_playwright

sys.path.insert(0, ".")
from ezai_lite import Agent, Budget, Model, SQLiteStore, Usage, tool
from ezai_lite.testing import ScriptedProvider, call
from tests.channels.served import developing

BEFORE = "You help the customers of a ceramics shop. Look up the order before you answer."
AFTER = f"{BEFORE} Items that arrive damaged are refunded in full."
REFUSAL = "Order 4127 was a **sale item**, and sale items cannot be refunded."
OFFER = "I'm sorry about the carafe. It arrived damaged, so I can refund it **in full**."
SIZES = """Two, and both are in stock:

| Set | Holds | Price |
| --- | --- | ---: |
| Small | 2 cups | $48 |
| Large | 5 cups | $64 |
"""


@tool
def find_order(order_id: int) -> dict:
    """Look up an order."""
    time.sleep(0.18)
    return {"item": "Pour-over set", "paid_usd": 64, "on_sale": True}


@tool(needs_approval=True)
def refund(order_id: int, amount_usd: float) -> str:
    """Pay money back to the customer's card."""
    return "refunded"


def answer(request):
    time.sleep(0.6)
    last = request.messages[-1]
    if "sizes" in last.text:
        return SIZES
    if last.role == "user":
        return call("find_order", order_id=4127) if "4127" in last.text else "Yes."
    if request.messages[0].text == BEFORE:
        return REFUSAL
    return [OFFER, call("refund", order_id=4127, amount_usd=64)]


agent = Agent(
    name="support",
    instructions=BEFORE,
    model=Model("scripted", "scripted", 100_000, 1000, 3, 15),
    provider=ScriptedProvider(answer, usage=Usage(input=707, output=58)),
    tools=[find_order, refund],
    store=SQLiteStore(":memory:"),
    budgets=[Budget("daily", max_usd=0.25, period="day")],
)
versions = [agent, agent.replace(instructions=AFTER)]
for question in "Do you ship to Portugal?", "Can I still add a gift note?":
    agent.run(question)

with (
    tempfile.TemporaryDirectory() as folder,
    developing(folder, lambda: SimpleNamespace(agent=versions.pop(0), channels=[])) as client,
    sync_playwright() as driver,
):
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=[offline])
    page = browser.new_page(viewport={"width": 1440, "height": 860}, device_scale_factor=1.5)
    page.goto(client.url)
    page.get_by_text("connected").wait_for()
    page.locator("#input").fill("Which sizes does the pour-over set come in?")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Request").wait_for()
    page.locator("#input").fill("Order 4127 arrived with the carafe in pieces. Can I get a refund?")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Request").nth(1).click()
    Path(folder, "instructions.md").write_text(AFTER)
    page.get_by_text("reloaded").wait_for()
    page.get_by_role("button", name="Run again from here").click()
    page.get_by_role("button", name="Approve").click(trial=True)
    page.get_by_role("button", name="Request").nth(1).click()
    page.get_by_label("Instructions").wait_for()
    page.locator("#trace").evaluate("(trace) => trace.scrollTo(0, 0)")
    page.mouse.move(0, 0)
    page.screenshot(path=Path(__file__).with_suffix(".png"))
    for target in sys.argv[1:]:
        for width, height in (1440, 860), (1024, 768), (390, 844):
            page.set_viewport_size({"width": width, "height": height})
            for scheme in "light", "dark":
                page.emulate_media(color_scheme=scheme)
                page.screenshot(path=Path(target, f"{width}-{scheme}.png"), scale="css")
