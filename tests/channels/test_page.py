"""The development page in a real Chromium."""

import re
import shutil
import threading
from types import SimpleNamespace

import pytest

from ezai_lite import Agent, ConfigError, Message, Model, ProviderError, SQLiteStore, ToolCall, tool
from ezai_lite.providers import OpenAI
from ezai_lite.testing import call
from tests.channels.served import Stall, after_tool, developing, refunder, scripted, served
from tests.server import Server, chunk, sse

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


def visit(page, client):
    page.goto(client.url)
    expect(page.locator("#state")).not_to_be_empty()


def say(page, text):
    page.keyboard.insert_text(text)
    page.keyboard.press("Enter")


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
            expect(page.locator("#send")).to_have_text("Send")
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


def test_escape_stops_a_run_and_its_call_can_be_run_again(page):
    stall = Stall()
    with served(stall.agent(store=stored()), page=True) as client:
        visit(page, client)
        say(page, "wait")
        expect(page.locator(".call summary")).to_contain_text("running")
        assert stall.started.wait(30)
        page.keyboard.press("Escape")
        expect(page.locator(".ask")).to_contain_text("may have run already")
        stall.release.set()
        page.get_by_role("button", name="Run again").click()
        expect(page.locator(".answer")).to_have_text("finished")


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
        page.get_by_label("This server needs its token").fill("s3cret")
        page.keyboard.press("Enter")
        expect(page.locator("#state")).to_have_text("connected")
        expect(page.locator("body")).to_have_css("background-color", "rgb(22, 23, 27)")
        page.click("#theme")
        expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_a_load_error_is_shown_until_it_is_mended_and_typed_text_is_kept(page, tmp_path):
    def load():
        if not (tmp_path / "agent.yaml").exists():
            raise ConfigError("agent.yaml:3: " + HOSTILE)
        return SimpleNamespace(agent=scripted(), channels=[])

    with developing(tmp_path, load) as client:
        visit(page, client)
        expect(page.get_by_role("alert")).to_have_text("agent.yaml:3: " + HOSTILE)
        say(page, "a long thought")
        expect(page.locator(".error")).to_contain_text("did not load")
        (tmp_path / "agent.yaml").touch()
        expect(page.locator("#state")).to_have_text(re.compile("reloaded"))
        expect(page.get_by_role("alert")).to_be_hidden()
        page.keyboard.press("Enter")
        expect(page.locator(".answer")).to_have_text("a long thought")
