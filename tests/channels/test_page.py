"""The development page in a real Chromium."""

import json
import random
import re
import shutil
import threading
from types import SimpleNamespace

import pytest
import yaml

from ezai_lite import (
    Agent,
    Budget,
    Citation,
    ConfigError,
    HostedCall,
    Message,
    Model,
    ProviderError,
    RunContext,
    SQLiteStore,
    ToolCall,
    Wait,
    tool,
)
from ezai_lite.channels.page import joined
from ezai_lite.evals import Case, evaluate
from ezai_lite.loader import load_directory
from ezai_lite.providers import OpenAI
from ezai_lite.testing import ScriptedProvider, call
from ezai_lite.tools.builtin import ask_user
from tests.channels.served import (
    Stall,
    after_tool,
    dev_process,
    developing,
    refunder,
    scripted,
    served,
)
from tests.server import CUT, HANG, Server, chat, chunk, error, sse
from tests.support import free_port, wait_until

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
pytestmark = pytest.mark.slow

HOSTILE = "</script><img src=x onerror=window.hit=1><b id=hit>bold</b>"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or pytest.skip("chromium is not installed")
    expect.set_options(timeout=30_000)
    with playwright.sync_playwright() as driver:
        # No name resolves, so that the browser's own services reach nothing either.
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield driver.chromium.launch(executable_path=program, args=[rules])


@pytest.fixture
def page(browser):
    page, problems = browser.new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda line: "Failed to load" in line.text or problems.append(line.text))
    page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or problems.append(sent.url))
    yield page
    page.close()
    assert problems == []


def visit(page, client, chat=""):
    page.goto(f"{client.url}/#{chat}" if chat else client.url)
    expect(page.locator("#state")).not_to_be_empty()


def say(page, text):
    page.locator("#input").fill(text)
    page.keyboard.press("Enter")


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


def ends(page, word="done"):
    expect(page.locator("article footer").last).to_contain_text(word)


def under_dev(directory, agent):
    return developing(directory, lambda: SimpleNamespace(agent=agent, channels=[]))


def two_refunds(paid, text=""):
    @tool(needs_approval=True)
    def refund(amount: int) -> str:
        """Pay a refund."""
        paid.append(amount)
        return "paid"

    both = [text, call("refund", amount=1), call("refund", amount=2)]
    return scripted(after_tool(both), tools=[refund], store=stored())


def stored():
    return SQLiteStore(":memory:")


def test_an_answer_appears_as_it_is_written(page):
    rest = threading.Event()
    with Server(sse(chunk("First"), rest, chunk(" second", "stop"), "[DONE]")) as model:
        agent = Agent(model="m", provider=OpenAI(base_url=model.url))
        with served(agent, page=True) as client:
            visit(page, client)
            say(page, "hi")
            expect(page.locator(".answer")).to_have_text("First")
            rest.set()
            expect(page.locator("footer")).to_contain_text("done")
            expect(page.locator(".answer")).to_have_text("First second")


def test_approving_by_keyboard_pays_once_and_draws_the_waterfall(page):
    model = Model("priced", "scripted", 100_000, 1000, 1000, 2000)
    with served(refunder(paid := [], store=stored(), model=model), page=True) as client:
        visit(page, client)
        say(page, "refund me")
        expect(page.get_by_role("button", name="Approve")).to_be_enabled()
        expect(page.locator(".ask pre")).to_contain_text('"amount": 40')
        expect(page.locator(".call")).to_have_count(0)  # the question stands in for the call
        assert paid == []
        for key in "Shift+Tab", "Shift+Tab", "Enter":
            page.keyboard.press(key)
        expect(page.locator("footer")).to_contain_text("30 tokens")
        page.locator(".call summary").click()
        expect(page.locator(".call dd").last).to_have_text("paid")
        expect(page.locator(".totals dd").last).to_have_text("$0.0400")
        expect(page.locator(".span.llm .spent")).to_have_text(["10 in · 5 out · $0.0200"] * 2)
        expect(page.locator(".span.tool summary")).to_contain_text("refund")
        first, second = (bar.bounding_box() for bar in page.locator(".span.llm .bar").all())
        assert first["x"] < second["x"]
    assert paid == [40]


def test_a_run_begun_elsewhere_is_listed_and_can_be_denied(page):
    agent = refunder(paid := [], store=stored())
    with served(agent, page=True) as client:
        visit(page, client)
        client.chat("from a script")
        page.get_by_role("button", name="from a script").click()
        page.get_by_label("Reason for denying").fill("too much")
        page.get_by_role("button", name="Deny").click()
        expect(page.locator("footer")).to_contain_text("done")
        expect(page.locator(".call summary")).to_contain_text("too much")
    assert paid == []


def test_chats_keep_their_own_history_across_a_reload(page):
    with served(scripted(store=stored()), page=True) as client:
        visit(page, client)
        for text, answers in ("a", ["a"]), ("b", ["a", "a|b"]), ("c", ["c"]):
            if text == "c":
                page.keyboard.press("Alt+n")
            say(page, text)
            expect(page.locator(".answer")).to_have_text(answers)
            expect(page.locator("#stop")).to_be_hidden()
        page.keyboard.press("Alt+ArrowDown")
        page.reload()
        expect(page.locator(".answer")).to_have_text(["a", "a|b"])
        expect(page.locator("#chats button")).to_have_count(2)


def test_hostile_text_stays_text_and_arguments_show_what_will_run(page):
    @tool(needs_approval=True, description=HOSTILE)
    def send(to: str, account: int) -> str:
        return HOSTILE

    calls = [
        ToolCall("a", "send", {"to": HOSTILE + "\u202e", "account": 2**63 + 1}),
        ToolCall("b", HOSTILE, {}),
    ]
    first = Message("assistant", HOSTILE, tool_calls=calls, reasoning=HOSTILE)
    agent = scripted(
        [first, ProviderError(HOSTILE)], name=HOSTILE, description=HOSTILE, tools=[send], store=stored()
    )
    with served(agent, page=True) as client:
        visit(page, client)
        expect(page.locator(".welcome")).to_contain_text(HOSTILE)
        say(page, HOSTILE)
        expect(page.locator(".ask pre")).to_contain_text('\\u{202e}",\n  "account": 9223372036854775809')
        page.get_by_role("button", name="Approve").click()
        expect(page.locator("footer")).to_contain_text("failed")
        for place in "#name", ".user", ".answer", ".thought", ".call dd", ".error", "#chats", "#trace":
            expect(page.locator(place).first).to_contain_text(HOSTILE)
        assert page.locator("img, #hit").count() == 0
        assert page.evaluate("window.hit") is None


def test_a_message_steers_a_run_under_way_and_escape_stops_it(page):
    stall = Stall()
    agent = stall.agent(store=stored())
    with served(agent, page=True) as client:
        visit(page, client)
        say(page, "wait")
        expect(page.locator(".call summary")).to_contain_text("running")
        expect(button(page, "Resume")).to_have_count(0)
        with page.expect_response("**/steer"):
            say(page, "only March")
        expect(page.locator(".added")).to_have_text("only March")
        page.keyboard.press("Escape")
        ends(page, "stopped")
        stall.release.set()
        expect(page.locator(".call summary small")).to_have_text("interrupted")
        expect(page.locator(".added")).to_have_text("only March")
        expect(button(page, "Resume")).to_have_count(0)
    assert [run.stop_reason for run in agent.store.runs()] == ["cancelled"]


def test_a_delegates_call_is_approved_from_the_top(page):
    clerk = refunder(paid := [], name="clerk")
    agent = scripted(after_tool(call("clerk", task="refund")), tools=[clerk.as_tool()], store=stored())
    with served(agent, page=True) as client:
        visit(page, client)
        say(page, "hi")
        page.get_by_role("button", name="Approve").click()
        expect(page.locator(".span.tool summary").last).to_contain_text("refund")
    assert paid == [40]


def test_the_page_asks_for_a_token_and_follows_the_theme(page):
    with served(scripted(), page=True, token="s3cret") as client:
        page.emulate_media(color_scheme="dark")
        visit(page, client)
        page.get_by_label("This server needs its token").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_role("dialog")).to_contain_text("That token was not accepted")
        page.get_by_label("This server needs its token").fill("s3cret")
        page.keyboard.press("Enter")
        expect(page.locator("#state")).to_have_text("connected")
        expect(page.locator("body")).to_have_css("background-color", "rgb(22, 23, 27)")
        page.click("#theme")
        expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_a_load_error_is_shown_until_it_is_fixed_and_typed_text_is_kept(page, tmp_path):
    def load():
        if not (tmp_path / "agent.yaml").exists():
            raise ConfigError("agent.yaml:3: " + HOSTILE)
        return SimpleNamespace(agent=scripted(), channels=[])

    with developing(tmp_path, load) as client:
        visit(page, client)
        expect(page.locator("#banner")).to_have_text("agent.yaml:3: " + HOSTILE)
        say(page, "a long thought")
        expect(page.locator("#problem")).to_contain_text("did not load")
        (tmp_path / "agent.yaml").touch()
        expect(page.locator("#state")).to_have_text(re.compile("reloaded"))
        expect(page.get_by_role("alert")).to_be_hidden()
        page.keyboard.press("Enter")
        expect(page.locator(".answer")).to_have_text("a long thought")
        expect(page.locator("article")).to_have_count(1)  # the refused message left no run


@pytest.mark.parametrize("is_known_as_double", [True, False])
def test_a_double_click_on_approve_pays_one_refund(page, is_known_as_double):
    with served(two_refunds(paid := [], "A long story.\n\n" * 40), page=True) as client:
        visit(page, client)
        say(page, "refund both")
        lower = button(page, "Approve").nth(1)
        expect(lower).to_be_enabled()
        box = lower.bounding_box()
        page.mouse.click(box["x"] + 9, box["y"] + 9)
        if is_known_as_double:  # however late it comes
            expect(page.locator(".ask")).to_have_count(1)
            expect(button(page, "Approve")).to_be_enabled()
            button(page, "Approve").hover()
        page.mouse.down(click_count=1 + is_known_as_double)
        page.mouse.up(click_count=1 + is_known_as_double)
        expect(page.locator(".ask")).to_have_count(1)
        expect(button(page, "Approve")).to_be_enabled()
    assert paid == [2]


def test_a_double_click_on_send_sends_once_and_stops_nothing(page):
    stall = Stall()
    with served(stall.agent(store=stored()), page=True) as client:
        visit(page, client)
        page.locator("#input").fill("wait")
        page.locator("#send").dblclick(delay=40)
        assert stall.started.wait(30)
        stall.release.set()
        ends(page)
        assert [run["status"] for run in client.get("/runs").json()["runs"]] == ["done"]


PAYING = """
import os, time
from ezai_lite import tool

@tool
def pay(order: str) -> str:
    'Pay for an order.'
    with open("paid.txt", "a") as file:
        file.write(order)
    while not os.path.exists("go"):
        time.sleep(0.01)
    return "paid"
"""


def test_calls_that_a_kill_cut_off_are_in_doubt_and_each_way_out_works(page, tmp_path):
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools" / "pay.py").write_text(PAYING)
    (tmp_path / "agent.yaml").write_text("model: openai:m\nstore: runs.db\n")
    paid, port = tmp_path / "paid.txt", free_port()
    paid.touch()
    with Server(*[chat(calls=[("pay", {"order": order})]) for order in "ABC"], then=chat("Settled")) as model:
        with dev_process(tmp_path, port, OPENAI_BASE_URL=model.url, OPENAI_API_KEY="k") as client:
            for order in "ABC":
                client.chat("pay", session_id=order, background=True)
                wait_until(lambda order=order: order in paid.read_text())
            visit(page, client, "A")
            ends(page, "running")
        (tmp_path / "go").touch()
        with dev_process(tmp_path, port, OPENAI_BASE_URL=model.url, OPENAI_API_KEY="k") as client:
            page.reload()
            for order, choice, outcome in [
                ("A", "It ran", "result supplied"),
                ("B", "Run again", "→ paid"),
                ("C", "Give up", "given up"),
            ]:
                visit(page, client, order)
                expect(page.locator(".ask")).to_contain_text(f'"order": "{order}"')
                expect(page.locator(".ask .pill")).to_have_text("in doubt")
                ends(page, "interrupted")
                expect(button(page, "Resume")).to_have_count(0)
                button(page, choice).click()
                ends(page)
                expect(page.locator(".call summary")).to_contain_text(outcome)
    assert paid.read_text() == "ABCB"


def test_a_subagents_failed_call_shows_its_arguments_and_error_and_its_approval_names_it(page, tmp_path):
    def look_up(order: str) -> str:
        """Find an order."""
        raise KeyError(f"no order {order}")

    refund = refunder([]).tools[0]
    steps = [call("look_up", order="A7"), call("refund", amount=40), "Refunded"]
    clerk = scripted(steps, name="clerk", instructions="You are the clerk.", tools=[look_up, refund])
    with under_dev(
        tmp_path, scripted(after_tool(call("clerk", task="go")), tools=[clerk.as_tool()])
    ) as client:
        visit(page, client)
        say(page, "hi")
        expect(page.locator(".ask")).to_contain_text("refund from clerk")
        button(page, "Approve").click()
        ends(page)
        expect(page.locator("article > .call > summary")).to_contain_text("1 call failed inside")
        page.locator("article > .call > summary").click()
        expect(page.locator(".delegate .call summary").first).to_contain_text("no order A7")
        page.locator(".span.tool.failed summary").click()
        expect(page.locator(".span.tool.failed dd")).to_contain_text(['"order": "A7"', "no order A7"])
        page.locator(".span.llm > summary").nth(1).click()
        expect(page.get_by_label("Instructions")).to_contain_text("You are the clerk.")


def test_a_model_that_is_busy_and_then_silent_shows_each_retry_and_the_wait(page):
    busy = error(429, "slow down", {"Retry-After": "0"})
    with Server(busy, busy, HANG) as model:
        agent = Agent(model="m", provider=OpenAI(base_url=model.url), store=stored())
        with served(agent, page=True) as client:
            visit(page, client)
            say(page, "hi")
            expect(page.locator(".retry")).to_have_text([re.compile(f"Retry {n}.*slow down") for n in (1, 2)])
            expect(page.locator(".waiting")).to_have_text(re.compile(r"Waiting for the model · \d+ s"))
            button(page, "Stop").click()
            ends(page, "stopped")
            expect(page.locator(".waiting")).to_have_count(0)


def test_a_card_stays_when_the_server_is_down_and_works_when_it_is_back(page):
    with served(refunder(paid := [], store=stored()), page=True) as client:
        visit(page, client)
        say(page, "refund me")
        ends(page, "paused")
        page.context.set_offline(True)
        button(page, "Approve").click()
        expect(page.locator(".ask .error")).to_have_text("The server did not answer.")
        expect(page.locator("#state")).to_have_text("not connected")
        ends(page, "paused")
        page.context.set_offline(False)
        expect(page.locator(".ask .error")).to_have_count(0)
        button(page, "Approve").click()
        ends(page)
    assert paid == [40]


def test_an_old_chat_opens_by_its_link_a_reload_and_back_with_its_title_and_count(page):
    agent = scripted(lambda request: "ok", store=stored())
    for text, session in [("first", "old/ü+1"), ("second", "old/ü+1"), ("began", "long")]:
        agent.run(text, session_id=session)
    for number in range(50):
        agent.run(f"later {number}", session_id="long" if number == 49 else None)
    with served(agent, page=True) as client:
        visit(page, client)
        expect(page.locator("#chats button").first).to_have_text(re.compile("began.*2 runs"))
        visit(page, client, "old%2F%C3%BC+1")
        expect(page.locator(".user")).to_have_text(["first", "second"])
        page.reload()
        expect(page.locator("#chats [aria-current=true]")).to_have_text(re.compile("first.*2 runs"))
        page.get_by_role("button", name="later 48").click()
        expect(page.locator(".user")).to_have_text("later 48")
        page.go_back()
        expect(page.locator(".user")).to_have_text(["first", "second"])


def test_what_is_typed_stays_where_it_was_typed(page, tmp_path):
    with under_dev(tmp_path, two_refunds(paid := [])) as client:
        visit(page, client)
        say(page, "refund both")
        reason = page.get_by_label("Reason for denying").first
        reason.fill("too much")
        page.locator("#input").fill("a draft")
        button(page, "Approve").nth(1).click()
        expect(page.locator(".ask")).to_have_count(1)
        reason.focus()
        (tmp_path / "instructions.md").write_text("New.")
        expect(page.locator("#state")).to_contain_text("reloaded")
        expect(reason).to_be_focused()
        page.locator("#new").click()
        expect(page.locator("#input")).to_have_value("")
        page.go_back()
        page.reload()
        expect(page.locator("#input")).to_have_value("a draft")
        expect(reason).to_have_value("too much")
        reason.press("Enter")
        ends(page)
        expect(page.locator(".call summary").first).to_have_text(re.compile("too much.*denied"))
    assert paid == [2]


@pytest.mark.parametrize(("how", "has_store"), [("stop", True), ("stop", False), ("cut", True)])
def test_an_answer_that_is_cut_short_stays_and_is_marked(page, how, has_store):
    cut = threading.Event()
    with Server(sse(chunk("Half of"), *([cut, CUT] if how == "cut" else [HANG]))) as model:
        provider = OpenAI(base_url=model.url, max_retries=0)
        with served(
            Agent(model="m", provider=provider, store=stored() if has_store else None), page=True
        ) as client:
            visit(page, client)
            say(page, "hi")
            expect(page.locator(".answer")).to_have_text("Half of")
            if how == "stop":
                button(page, "Stop").click()
            cut.set()
            ends(page, "stopped" if how == "stop" else "failed")
            if has_store:
                page.reload()
            expect(page.locator(".answer")).to_have_text("Half of")
            expect(page.locator(".partial")).to_be_visible()


def test_a_reload_in_mid_answer_keeps_the_text_and_harms_no_run(page):
    rest = threading.Event()
    with (
        Server(sse(chunk("First"), rest, chunk(" second", "stop"), "[DONE]")) as model,
        served(Agent(model="m", provider=OpenAI(base_url=model.url), store=stored()), page=True) as client,
    ):
        visit(page, client)
        say(page, "hi")
        expect(page.locator(".answer")).to_have_text("First")
        page.reload()
        expect(page.locator(".answer")).to_have_text("First")
        expect(page.locator(".partial")).to_be_visible()
        rest.set()
        ends(page)
        expect(page.locator(".answer")).to_have_text("First second")
        expect(page.locator(".partial")).to_have_count(0)


MARKDOWN = """## Orders

| Order | Total |
| --- | ---: |
| `A7` | **$1,200** |

1. one
   - inner
2. [docs](https://example.com/a_(b)) [bad](javascript:alert(1)) ![pixel](https://example.com/p.png)

```python
if a < b:
    print("<b>")
```

ORD-4127 تم شحن طلبك اليوم
"""
# The left edge at which a piece of an element's text is drawn.
LEFT_OF = """(element, piece) => {
  const range = document.createRange(), at = element.firstChild.data.indexOf(piece);
  range.setStart(element.firstChild, at);
  range.setEnd(element.firstChild, at + piece.length);
  return range.getBoundingClientRect().left;
}"""


def test_markdown_and_arabic_are_readable_and_inert(page):
    with served(scripted([MARKDOWN]), page=True) as client:
        visit(page, client)
        say(page, "طلبي ORD-4127 متأخر")
        ends(page)
        answer = page.locator(".answer")
        expect(answer.get_by_role("heading")).to_have_text("Orders")
        expect(answer.locator("td")).to_have_text(["A7", "$1,200"])
        expect(answer.locator("td").last).to_have_css("text-align", "end")
        expect(answer.locator("ol > li > ul > li")).to_have_text("inner")
        assert answer.locator("pre code").inner_text() == 'if a < b:\n    print("<b>")'
        links = [link.get_attribute("href") for link in answer.locator("a").all()]
        assert links == ["https://example.com/a_(b)", "https://example.com/p.png"]
        assert page.locator("img").count() == 0
        for line, words in [
            (answer.locator("> p"), ["ORD-4127", "تم", "اليوم"]),
            (page.locator(".user"), ["طلبي", "ORD-4127", "متأخر"]),
        ]:
            edges = [line.evaluate(LEFT_OF, word) for word in words]
            assert edges == sorted(edges, reverse=True)


MARKS = "* ** *** _ __ ~~ ` `` ``` [ ] ]( ) ![ < > | \\ # - 1. : ' \" & &lt; &#x6a; [a]( ![a]( 😀 تم"
ADDRESSES = "javascript:alert(1) data:text/html,x //e.example mailto:a@e.example https://u:p@e.example"
PIECES = [
    *MARKS.split(),
    *ADDRESSES.split(),
    *"\n\n\n\r\t\0\u202e\u2028   ",
    *["\n> ", "\n- ", "\n  - ", "\n## ", "\n| a | b |\n|-|-:|\n", "[x] "],
    *["JaVa\tScRiPt:x", "https://e.example/", "<https://e.example>", HOSTILE],
]
TAGS = "a bdi blockquote code del div em h3 h4 h5 h6 hr li ol p pre small strong ul"
TAGS += " table tbody td th thead tr"
ATTRIBUTES = "class dir href rel start tabindex target title"
# Each text is drawn over the one before, as a stream's is, and must come out as it does on a clean element.
RENDER = """
const reused = document.createElement("div");
return texts.map((text) => {
  const clean = document.createElement("div");
  for (const each of [clean, reused]) patch(each, markdown(text));
  const all = [...clean.querySelectorAll("*")];
  return {
    text: clean.textContent,
    isSame: clean.isEqualNode(reused),
    tags: [...new Set(all.map((each) => each.localName))],
    attributes: [...new Set(all.flatMap((each) => each.getAttributeNames()))],
    links: [...clean.querySelectorAll("a")].map((each) => each.href),
  };
});
"""


def test_random_markdown_makes_only_safe_elements_and_loses_no_word(page):
    chance = random.Random(21)
    texts = ["".join(chance.choices(PIECES, k=chance.randint(1, 40))) + " the end" for _ in range(1000)]
    floods = ["[", "*a ", "> ", "- ", "`a``", "[a](", "|", "<http://", " ", "#", "\n- a", "(", "_"]
    texts += [flood * (20_000 // len(flood)) + " the end" for flood in floods]
    script = f"(json) => {{ const texts = JSON.parse(json);\n{joined('dom', 'markdown')}{RENDER}}}"
    drawn = page.evaluate(f"(json) => JSON.stringify(({script})(json))", json.dumps(texts))
    for text, seen in zip(texts, json.loads(drawn)):
        assert seen["isSame"] and "the end" in seen["text"], text
        assert set(seen["tags"]) <= set(TAGS.split()) and set(seen["attributes"]) <= set(ATTRIBUTES.split())
        assert all(re.match(r"https?://[^/@]+/|mailto:", link) for link in seen["links"]), text


def test_on_a_small_screen_approve_is_in_view_and_the_trace_folds(page):
    with served(two_refunds([], "A long story.\n\n" * 40), page=True) as client:
        visit(page, client)
        say(page, "refund both")
        ends(page, "paused")
        for width, height in (1024, 768), (375, 667):
            page.set_viewport_size({"width": width, "height": height})
            expect(page.locator("#trace")).to_be_hidden()
            expect(button(page, "Approve").last).to_be_in_viewport(ratio=1)
            assert page.evaluate("document.documentElement.scrollWidth") == width
            button(page, "Trace").click()
            expect(page.locator(".totals")).to_be_in_viewport(ratio=1)
            page.keyboard.press("Escape")
        button(page, "Chats").click()
        expect(page.locator("#chats button")).to_be_in_viewport()


def test_only_a_run_that_can_go_on_offers_resume(page):
    steps = [call("refund", amount=1), *[ProviderError("down", retryable=True)] * 2, "Back"]
    agent = scripted(steps, tools=refunder([]).tools, store=stored())
    with served(agent, page=True) as client:
        for text in "refund me", "never mind", "hello?":
            client.chat(text, session_id="s")
        visit(page, client, "s")
        expect(page.locator("footer")).to_contain_text(["replaced", "failed", "failed"])
        expect(page.locator(".call summary small")).to_have_text("not run")
        expect(page.locator(".ask")).to_have_count(0)
        button(page, "Resume").click()  # there is only one
        ends(page)
        expect(button(page, "Resume")).to_have_count(0)


def test_a_tool_that_writes_in_the_agents_folder_reloads_nothing(page, tmp_path):
    def note() -> str:
        """Keep a note."""
        for name in "notes.json", "notes.md", "notes.yaml":
            (tmp_path / name).write_text("{}")
        return "kept"

    with under_dev(tmp_path, scripted(after_tool(call("note")), tools=[note])) as client:
        visit(page, client)
        say(page, "hi")
        ends(page)
        page.wait_for_timeout(600)  # three of the server's looks at the folder
        assert client.get("/about").json()["loads"] == 1


def test_a_bad_answer_is_traced_to_its_request_and_asked_again_with_better_instructions(page, tmp_path):
    def model(request):
        if request.messages[-1].role == "user":
            return call("find", order="A7")
        return "It costs 40 euros." if "euros" in request.messages[0].text else "It costs 40 dollars."

    (tmp_path / "tools").mkdir()
    (tmp_path / "tools" / "find.py").write_text(
        'from ezai_lite import tool\n@tool\ndef find(order: str):\n    "Find an order."\n    return 40\n'
    )
    (tmp_path / "agent.yaml").write_text("temperature: 0.3\n")
    (tmp_path / "instructions.md").write_text("Prices are in dollars.")
    provider = ScriptedProvider(model)
    with developing(tmp_path, lambda: load_directory(tmp_path, provider=provider)) as client:
        visit(page, client)
        say(page, "What does A7 cost?")
        button(page, "Request").click()
        for part, text in {
            "Instructions": "Prices are in dollars.",
            "History": 'find({"order":"A7"})',
            "Tools": "Find an order.",
            "Settings": "temperature: 0.3",
            "Reply": "It costs 40 dollars.",
        }.items():
            expect(page.get_by_label(part, exact=True)).to_contain_text(text)
        (tmp_path / "instructions.md").write_text("Prices are in euros.")
        expect(page.locator("#state")).to_contain_text("reloaded")
        button(page, "Run again from here").click()
        expect(page.locator(".answer")).to_have_text(["It costs 40 dollars.", "It costs 40 euros."])
        page.reload()
        expect(page.locator("article > h2")).to_have_text(["Original", "Again from turn 2"])
        original, again = (each.bounding_box() for each in page.locator("article").all())
        assert original["y"] == again["y"] and original["x"] < again["x"]
        assert len(provider.requests) == 3
        button(page, "Request").last.click()
        expect(page.get_by_label("Instructions")).to_contain_text("Prices are in euros.")


def test_arguments_can_be_changed_before_approving_and_bad_ones_lose_nothing(page, tmp_path):
    with under_dev(tmp_path, refunder(paid := [])) as client:
        visit(page, client)
        say(page, "refund me")
        button(page, "Edit arguments").click()
        arguments = page.get_by_label("Arguments", exact=True)
        for text, problem in ('{"amount": 5', "not a JSON object"), ('{"amount": "lots"}', "amount"):
            arguments.fill(text)
            button(page, "Approve as changed").click()
            expect(page.locator(".ask .error")).to_contain_text(problem)
            expect(arguments).to_have_value(text)
        arguments.fill('{"amount": 9007199254740993}')
        button(page, "Approve as changed").click()
        ends(page)
        expect(page.locator(".call")).to_contain_text("Changed on approval")
    assert paid == [2**53 + 1]


def test_a_question_is_answered_a_wait_is_ended_and_the_budget_shows_what_it_cost(page, tmp_path):
    def export(ctx: RunContext):
        """Start an export."""
        raise Wait(f"Export {ctx.callback_id} has started.", timeout_s=3600)

    def summary(request):
        return " and ".join(message.text for message in request.messages if message.role == "tool")

    steps = [call("ask_user", question="Which month?"), call("export"), summary]
    agent = scripted(steps, tools=[ask_user, export], budgets=[Budget("daily", max_total_tokens=90_000)])
    with under_dev(tmp_path, agent) as client:
        visit(page, client)
        say(page, "export")
        expect(page.locator(".ask")).to_contain_text("Which month?")
        page.get_by_label("Answer", exact=True).fill("March")
        button(page, "Answer").click()
        expect(page.locator(".ask")).to_have_text(re.compile(r"min \d+ s left.*Export \[callback id\]"))
        page.get_by_label("Its result").fill("812 rows")
        button(page, "Supply result").click()
        expect(page.locator(".answer")).to_have_text("March and 812 rows")
        expect(page.locator(".budget")).to_contain_text("45 of 90,000 tokens")


def test_a_run_becomes_an_eval_case_that_passes(page, tmp_path):
    def find(order: str) -> str:
        """Find an order."""
        return "shipped"

    agent = scripted(after_tool(call("find", order="A7"), "It has shipped."), tools=[find])
    with under_dev(tmp_path, agent) as client:
        visit(page, client)
        say(page, "Where is A7?")
        button(page, "Save as eval").click()
        text = page.get_by_label("The case")
        expect(text).to_have_value(re.compile("order: A7"))
        edited = text.input_value().partition("judge:")[0] + "contains: shipped\n"
        text.fill("input: [")
        button(page, "Save").click()
        expect(page.locator("#case-problem")).to_contain_text("the case:")
        text.fill(edited)
        button(page, "Save").dblclick()
        expect(page.locator("article")).to_contain_text("where-is-a7.yaml")
    assert [path.read_text() for path in (tmp_path / "evals").iterdir()] == [edited]
    assert evaluate(agent, [Case(**yaml.safe_load(edited))]).passed == 1


def test_an_answer_shows_its_search_and_its_sources(page):
    sources = [Citation("https://example.com/a", HOSTILE, text) for text in ("one", "two")]
    search = HostedCall("web_search", {"query": "opening hours"}, "2 results", None)
    reply = Message("assistant", "At nine.", citations=sources, hosted_calls=[search])
    with served(scripted([reply], store=stored()), page=True) as client:
        visit(page, client)
        say(page, "When do you open?")
        link = page.get_by_label("Sources").get_by_role("link")
        expect(link).to_have_text(HOSTILE)
        expect(link).to_have_attribute("href", "https://example.com/a")
        expect(page.locator(".call summary")).to_contain_text('query="opening hours"')


def test_outside_ezai_dev_the_page_offers_none_of_its_powers(page):
    with served(refunder([], store=stored(), instructions="A secret."), page=True) as client:
        visit(page, client)
        say(page, "refund me")
        ends(page, "paused")
        page.locator(".span.llm summary").click()
        expect(page.get_by_label("Reply")).to_contain_text("refund")
        for name in "Request", "Run again from here", "Edit arguments", "Save as eval":
            expect(button(page, name)).to_have_count(0)
        expect(page.locator("body")).not_to_contain_text("A secret.")
