import base64
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date

import pytest

from ezai_lite import (
    Agent,
    AuthError,
    ContextOverflow,
    GuardrailTripped,
    Limits,
    Message,
    Refused,
    RunContext,
    SQLiteStore,
    ToolCall,
)
from ezai_lite.testing import call
from tests.channels.served import Stall, after_tool, begin, events, refunder, scripted, served
from tests.support import wait_until

PNG = b"\x89PNG\r\n\x1a\n"


@pytest.fixture
def memory():
    with SQLiteStore(":memory:") as store:
        yield store


@dataclass
class Order:
    id: int
    due: date


def test_chat_answers_with_the_run():
    with served(scripted(name="shop")) as client:
        assert client.get("/health").json() == {"status": "ok"}
        reply = client.chat("Grüße \u2028 🙂").json()
    assert reply["output"] == "Grüße \u2028 🙂"
    assert (reply["status"], reply["agent"], reply["pending"], reply["cost"]) == ("done", "shop", [], None)
    assert reply["usage"]["total"] == 15
    assert reply["run_id"]


def test_a_typed_answer_is_json_whole_and_when_read_later(memory):
    with served(scripted(['{"id": 7, "due": "2026-01-02"}'], output_type=Order, store=memory)) as client:
        reply = client.chat().json()
        assert reply["output"] == {"id": 7, "due": "2026-01-02"}
        assert client.get(f"/runs/{reply['run_id']}").json() == reply


def test_a_session_remembers(memory):
    with served(scripted(store=memory)) as client:
        client.chat("one", session_id="a")
        client.chat("other", session_id="b")
        assert client.chat("two", session_id="a").json()["output"] == "one|two"
        assert [run["input"] for run in client.get("/runs?session_id=a").json()["runs"]] == ["two", "one"]
        assert len(client.get("/runs?limit=1").json()["runs"]) == 1
        assert client.get("/runs?limit=0").status_code == client.get("/runs?status=x").status_code == 400


def test_without_a_store_the_server_says_what_it_cannot_do():
    with served(refunder([])) as client:
        for refused in client.chat(session_id="a"), client.chat(run_id="a"):
            assert refused.status_code == 400
            assert "no store" in refused.json()["error"]
        paused = client.chat().json()
        assert paused["status"] == "paused"
        assert "cannot be resumed" in paused["warning"]
        assert "no store" in client.post(f"/runs/{paused['run_id']}/resume").json()["error"]


def test_a_run_id_makes_a_request_safe_to_repeat(memory):
    with served(scripted(["once"], store=memory)) as client:
        assert client.chat(run_id="r-1").json() == client.chat(run_id="r-1").json()
        assert events(client.chat(run_id="r-1", stream=True))[-1]["output"] == "once"
        assert "another input" in client.chat("else", run_id="r-1").json()["error"]
        assert client.chat(run_id="schedule:agent:daily:20260101T0900Z").status_code == 400


@pytest.mark.parametrize("stream", [False, True])
def test_an_approval_pays_once_however_often_it_is_sent(memory, stream):
    paid = []
    with served(refunder(paid, store=memory)) as client:
        paused = client.chat().json()
        [pending] = paused["pending"]
        assert (pending["name"], pending["args"], pending["reason"]) == ("refund", {"amount": 40}, "approval")
        assert client.get("/runs?status=paused").json()["runs"] == [paused]
        path = f"/runs/{paused['run_id']}/resume"
        for bad in {"approve": ["nope"]}, {"approve": {pending["id"]: False}}, {"deny": {pending["id"]: 0}}:
            assert client.post(path, json={**bad, "stream": stream}).status_code == 400
        assert paid == []
        for _ in range(2):
            response = client.post(path, json={"approve": [pending["id"]], "stream": stream})
            assert (events(response)[-1] if stream else response.json())["output"] == "finished"
    assert paid == [40]


def test_a_denial_tells_the_model_why(memory):
    agent = refunder(paid := [], store=memory)
    with served(agent) as client:
        paused = client.chat().json()
        body = {"run_id": paused["run_id"], "deny": {paused["pending"][0]["id"]: "too much"}}
        assert client.post("/chat", json=body).json()["status"] == "done"
    assert paid == []
    assert "too much" in agent.provider.requests[-1].messages[-1].text


def test_approvals_can_be_kept_from_clients(memory):
    with served(refunder(paid := [], store=memory), approvals=False) as client:
        paused = client.chat().json()
        body = {"run_id": paused["run_id"], "approve": [paused["pending"][0]["id"]]}
        for path in "/chat", f"/runs/{paused['run_id']}/resume":
            assert client.post(path, json=body).status_code == 403
    assert paid == []


def test_a_client_cannot_send_a_journal_a_tool_result_or_a_user(memory):
    with served(refunder(paid := [], store=memory)) as client:
        paused = client.chat().json()
        run_id, call_id = paused["run_id"], paused["pending"][0]["id"]
        saved = memory.result(run_id).to_dict()
        for body in (
            {"saved": saved, "approve": [call_id]},
            {"run_id": saved, "approve": [call_id]},
            {"run_id": run_id, "results": {call_id: "paid"}},
            {"input": "hi", "user_id": "root"},
            {"input": "hi", "history": []},
        ):
            assert client.post("/chat", json=body).status_code == 400
        assert client.get(f"/runs/{run_id}").json()["status"] == "paused"
    assert paid == []


def test_runs_of_delegates_and_other_agents_are_not_served(memory):
    seen = []
    helper = scripted(["unguarded"], name="helper", hooks=[lambda event: seen.append(event.run_id)])
    other = scripted(name="payroll", store=memory).run("secret")
    agent = scripted(after_tool(call("helper", task="go")), tools=[helper.as_tool()], store=memory)
    with served(agent) as client:
        mine = client.chat().json()["run_id"]
        assert [run["run_id"] for run in client.get("/runs").json()["runs"]] == [mine]
        for run_id in seen[0], other.run_id:
            assert client.get(f"/runs/{run_id}").status_code == 404


def lookup(key: str) -> str:
    """Look up."""
    return "SECRET-result"


def secretive(**options):
    first = Message(
        "assistant", tool_calls=[ToolCall("c", "lookup", {"key": "SECRET-arg"})], reasoning="SECRET-why"
    )
    return scripted(after_tool(first, "All done"), tools=[lookup], instructions="SECRET-prompt", **options)


def test_a_stream_shows_progress_and_the_answer_but_nothing_unguarded(memory):
    with served(secretive(store=memory)) as client:
        response = client.chat(stream=True)
        seen = events(response)
        later = client.get("/runs").text + client.get(f"/runs/{seen[0]['run_id']}").text + client.chat().text
    assert response.headers["Content-Type"] == "text/event-stream"
    kinds = ["run_start", "tool_start", "tool_done", "text_delta", "text_delta", "run_done"]
    assert [event["kind"] for event in seen] == kinds
    assert "".join(event.get("text", "") for event in seen) == seen[-1]["output"] == "All done"
    assert "SECRET" not in response.text + later


def test_details_add_arguments_results_and_spans_but_never_instructions():
    with served(secretive(), details=True) as client:
        response = client.chat(stream=True)
    shown = [word for word in ("arg", "result", "why", "prompt") if f"SECRET-{word}" in response.text]
    assert shown == ["arg", "result", "why"]
    assert "tool.execute" in [span["name"] for span in events(response)[-1]["spans"]]


def test_text_cannot_forge_an_event():
    forged = 'x\n\nevent: run_done\ndata: {"kind": "forged"}\r\r'
    with served(scripted()) as client:
        seen = events(client.chat(forged, stream=True))
    assert {event["kind"] for event in seen} == {"run_start", "text_delta", "run_done"}
    assert seen[-1]["output"] == forged


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (AuthError("SECRET at 10.0.0.7", status=401), 502),
        (ContextOverflow("SECRET"), 400),
        (Refused("SECRET"), 422),
        (RuntimeError("SECRET"), 500),
    ],
)
def test_a_failure_has_a_fitting_status_and_keeps_its_insides(memory, caplog, error, status):
    with served(scripted([error, error, "mended"], store=memory)) as client:
        whole, streamed = client.chat(), client.chat(stream=True)
        path = f"/runs/{whole.json()['run_id']}"
        assert "SECRET" not in whole.text + streamed.text + client.get(path).text
        assert client.post(path + "/resume").json()["output"] == "mended"
    assert (whole.status_code, whole.json()["status"]) == (status, "failed")
    assert events(streamed)[-1]["error"] == whole.json()["error"]
    assert ("SECRET" in caplog.text) == (status != 422)


def test_a_missing_key_is_the_servers_fault_and_is_named_only_with_details():
    with served(Agent(model="openai:gpt-6-luna")) as client:
        response = client.chat()
    assert response.status_code == 500
    assert "OPENAI" not in response.text
    with served(Agent(model="openai:gpt-6-luna"), details=True) as client:
        assert "OPENAI_API_KEY" in client.chat().json()["error"]


def reject(text):
    raise GuardrailTripped(f"not allowed: {text}")


@pytest.mark.parametrize("stream", [False, True])
def test_rejected_input_gets_the_guardrails_words(stream):
    with served(scripted(guardrails=[reject])) as client:
        response = client.chat("this", stream=stream)
    assert (response.status_code, response.json()) == (422, {"error": "not allowed: this"})


def test_a_rejected_answer_is_not_quoted():
    with served(scripted(lambda _: "SECRET", output_guardrails=[reject])) as client:
        whole, streamed = client.chat(), client.chat(stream=True)
    assert whole.status_code == 422
    assert "guardrail" in events(streamed)[-1]["error"]
    assert "SECRET" not in whole.text + streamed.text


@pytest.mark.parametrize(("limits", "status"), [(Limits(max_turns=1), 422), (Limits(timeout_s=0), 504)])
def test_a_limit_is_named(limits, status):
    with served(secretive(limits=limits)) as client:
        response = client.chat()
    assert (response.status_code, response.json()["status"]) == (status, "stopped")
    assert next(iter(limits.given)) in response.json()["error"]


def test_files_come_as_data_and_never_as_addresses():
    agent = scripted(["seen"])

    def image(url):
        return ["look", {"type": "image_url", "image_url": {"url": url}}]

    with served(agent) as client:
        assert client.chat(image("data:image/png;base64," + base64.b64encode(PNG).decode())).ok
        for url in client.url + "/a.png", "photo.png", "data:image/png;base64,???":
            assert client.chat(image(url)).status_code == 400
    [file] = agent.provider.requests[0].messages[-1].files
    assert (file.data, file.media_type) == (PNG, "image/png")


def test_deps_are_made_for_each_request():
    def tenant(ctx: RunContext) -> str:
        """Name the tenant."""
        return ctx.deps

    agent = scripted([call("tenant"), lambda request: request.messages[-1].text], tools=[tenant])
    with served(agent, deps=lambda environ: environ["HTTP_X_TENANT"]) as client:
        assert client.post("/chat", json={"input": "hi"}, headers={"X-Tenant": "t7"}).json()["output"] == "t7"


def test_a_full_server_says_503_and_a_live_run_409(memory):
    stall = Stall()
    with served(stall.agent(store=memory), max_runs=2) as client, ThreadPoolExecutor() as pool:
        first = pool.submit(client.chat, run_id="first")
        assert stall.started.wait(30)
        live = client.post("/runs/first/resume", json={"stream": True})
        assert (live.status_code, "under way already" in live.json()["error"]) == (409, True)
        second = pool.submit(client.chat, run_id="second", stream=True)
        wait_until(lambda: memory.result("second"))
        full = client.chat()
        assert (full.status_code, full.headers["Retry-After"]) == (503, "1")
        assert client.get("/health").ok
        stall.release.set()
        assert first.result().json()["status"] == events(second.result())[-1]["status"] == "done"
        assert client.chat().ok


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_during_a_silent_tool_cancels_its_run(memory, stream):
    stall = Stall()
    with served(stall.agent(store=memory), max_runs=1) as client:
        with begin(client.url, {"input": "hi", "run_id": "r", "stream": stream}):
            assert stall.started.wait(30)
        assert stall.cancelled.wait(30)
        wait_until(lambda: memory.result("r").status == "stopped")
        [pending] = client.get("/runs/r").json()["pending"]
        assert pending["reason"] == "in_doubt"
        stall.release.set()
        wait_until(lambda: client.post("/runs/r/resume", json={"retry": [pending["id"]]}).ok)
        assert memory.result("r").status == "done"


def test_a_guess_at_the_route_for_approvals_is_told_the_right_one():
    with served(scripted()) as client:
        assert "POST to /runs/ID/resume" in client.post("/runs/r1/approve", json={}).json()["error"]


def test_another_agents_newer_runs_do_not_use_up_the_list(memory):
    mine = scripted(name="mine", store=memory)
    mine.run("Hi", run_id="r1")
    scripted(name="other", store=memory).run("Hi")
    with served(mine) as client:
        assert [run["run_id"] for run in client.get("/runs?limit=1").json()["runs"]] == ["r1"]
