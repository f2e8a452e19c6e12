"""Runs that wait, are steered or cancelled, or outlive their request."""

import json
import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from ezai_lite import Budget, GuardrailTripped, Limits, RunContext, SQLiteStore, Wait, tool
from ezai_lite.channels import lambda_handler, server, wsgi_app
from ezai_lite.testing import call
from ezai_lite.tools.builtin import ask_user
from tests.channels.served import Client, Stall, after_tool, begin, events, refunder, scripted, served
from tests.support import wait_until

USERS = {"authenticate": lambda environ: environ.get("HTTP_X_USER")}
ADA, BOB = {"X-User": "ada"}, {"X-User": "bob"}


@pytest.fixture
def store():
    with SQLiteStore(":memory:") as store:
        yield store


@pytest.fixture
def stall():
    stall = Stall()
    yield stall
    stall.release.set()


def tells_result(first):
    """A model that makes a call, and then says what its result was."""
    return lambda request: request.messages[-1].text if request.messages[-1].role == "tool" else first


def exporter(callbacks, **options):
    def export(ctx: RunContext) -> str:
        """Start an export."""
        callbacks.append(ctx.callback_id)
        raise Wait("The export has started.", timeout_s=3600)

    return scripted(tells_result(call("export")), tools=[export], **options)


def finished(client, run_id, status="done"):
    wait_until(lambda: client.get(f"/runs/{run_id}").json()["status"] == status)
    return client.get(f"/runs/{run_id}").json()


def test_a_question_is_answered_by_its_user_even_where_approvals_are_off(store):
    agent = scripted(tells_result(call("ask_user", question="Which month?")), tools=[ask_user], store=store)
    with served(agent, approvals=False, **USERS) as client:
        client.headers.update(ADA)
        run = client.chat().json()
        (question,) = run["pending"]
        assert (question["reason"], question["note"], question["until"]) == ("question", "Which month?", None)
        path, body = f"/runs/{run['run_id']}/answer", {"answers": {question["id"]: "March"}}
        assert client.post(path, json=body, headers=BOB).status_code == 404
        for wrong in {}, {"answers": {}}, {"answers": {question["id"]: 3}}, {"answers": {"other": "May"}}:
            assert client.post(path, json=wrong).status_code == 400
        for _ in range(2):
            done = client.post(path, json=body).json()
            assert done["output"] == "March"
            assert [(each["verdict"], each["by"]) for each in done["decisions"]] == [("results", "ada")]


def test_an_answer_cannot_stand_in_for_a_payment_or_a_delivery(store):
    for agent in refunder([], store=store), exporter([], store=store):
        with served(agent) as client:
            run = client.chat().json()
            body = {"answers": {run["pending"][0]["id"]: "paid"}}
            for verb in "answer", "resume":
                assert client.post(f"/runs/{run['run_id']}/{verb}", json=body).status_code == 403
            assert client.get(f"/runs/{run['run_id']}").json()["pending"] == run["pending"]


@pytest.mark.parametrize("options", [{}, {"page": True}, {"changed_arguments": True}], ids=str)
def test_changed_arguments_are_refused_unless_turned_on(store, options):
    paid = []
    with served(refunder(paid, store=store), **USERS, **options) as client:
        client.headers.update(ADA)
        run = client.chat().json()
        path, id = f"/runs/{run['run_id']}/resume", run["pending"][0]["id"]
        assert client.post(path, json={"approve": {id: False}}).status_code == 400
        assert client.post(path, json={"approve": [id], "by": "boss"}).status_code == 400
        assert not client.post(path, json={"approve": {id: {"amount": "much"}}}).ok
        reply = client.post(path, json={"approve": {id: {"amount": 10}}})
    if "changed_arguments" in options:
        (decision,) = reply.json()["decisions"]
        assert (paid, decision["args"], decision["by"]) == ([10], {"amount": 10}, "ada")
    else:
        assert (paid, reply.status_code) == ([], 403)


def test_a_cancel_ends_a_stream_and_is_confined_to_the_runs_user(store, stall):
    with served(stall.agent(store=store), **USERS) as client, ThreadPoolExecutor() as pool:
        stream = pool.submit(Client(client.url, **ADA).chat, run_id="r", stream=True)
        assert stall.started.wait(30)
        assert client.post("/runs/r/cancel", headers=BOB).status_code == 404
        assert client.get("/runs/r/cancel", headers=ADA).status_code == 405
        assert client.post("/runs/r/cancel", headers=ADA).status_code == 202
        last = events(stream.result())[-1]
        assert (last["stop_reason"], last["error"]) == ("cancelled", "the run was cancelled")
        assert client.post("/runs/r/cancel", headers=ADA).status_code == 200
        assert client.post("/runs/r/resume", headers=ADA).status_code == 409


def test_a_409_names_its_cause(store):
    agent = refunder([], store=store)
    with served(agent) as client:

        def refusal(run, verb="resume", **body):
            reply = client.post(f"/runs/{run['run_id']}/{verb}", json=body)
            assert reply.status_code == 409
            return reply.json()["error"]

        cancelled, decided, superseded = (client.chat(session_id=each).json() for each in "abc")
        client.post(f"/runs/{cancelled['run_id']}/cancel")
        assert refusal(cancelled) == "the run was cancelled, and cannot go on"
        ids = [decided["pending"][0]["id"]]
        client.post(f"/runs/{decided['run_id']}/resume", json={"approve": ids})
        assert "decided otherwise" in refusal(decided, deny=ids)
        assert "has ended" in refusal(decided, "steer", input="More")
        client.chat(session_id="c")
        assert "a later change to its conversation" in refusal(superseded)
        misleading = agent.run("Refund.", run_id="it was cancelled")
        agent.resume(misleading.run_id, deny=[misleading.pending[0].id])
        assert "has ended" in refusal({"run_id": misleading.run_id}, "steer", input="More")


def test_a_steer_passes_the_guardrails_and_reaches_the_next_turn(store, stall):
    def no_secrets(text):
        if "secret" in text:
            raise GuardrailTripped("No secrets, please.")

    def model(request):
        return call("wait") if len(request.messages) == 1 else request.messages[-1].text

    agent = scripted(model, tools=[stall.wait], store=store, guardrails=[no_secrets])
    with served(agent, **USERS) as client:
        client.headers.update(ADA)
        client.chat(run_id="r", background=True)
        assert stall.started.wait(30)
        assert client.post("/runs/r/steer", json={"input": "Stop"}, headers=BOB).status_code == 404
        refused = client.post("/runs/r/steer", json={"input": "a secret"})
        assert (refused.status_code, refused.json()["error"]) == (422, "No secrets, please.")
        assert client.post("/runs/r/steer", json={"input": "Only March"}).status_code == 202
        stall.release.set()
        assert finished(client, "r")["output"] == "Only March"
        assert client.post("/runs/r/steer", json={"input": "Too late"}).status_code == 409


@pytest.mark.slow
def test_a_busy_session_rejects_or_queues_a_message_as_asked(store, stall):
    with served(stall.agent(store=store)) as client:
        client.chat(session_id="s", background=True)
        assert stall.started.wait(30)
        assert client.chat(session_id="s", if_busy="later").status_code == 400
        for how in {}, {"stream": True}, {"background": True}:
            busy = client.chat(session_id="s", if_busy="reject", **how)
            assert (busy.status_code, "still answering" in busy.json()["error"]) == (409, True)
        queued = client.chat(session_id="s", if_busy="wait", background=True)
        assert (queued.status_code, queued.json()["status"]) == (202, "running")
        stall.release.set()
        assert finished(client, queued.json()["run_id"])["output"] == "finished"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.slow
def test_a_background_run_outlives_its_connection_and_keeps_its_place(store, stall, stream):
    with served(stall.agent(store=store), max_runs=1) as client:
        with begin(client.url, {"input": "hi", "run_id": "r", "background": True, "stream": stream}):
            assert stall.started.wait(30)
        assert not stall.cancelled.wait(0.15)
        assert client.chat().status_code == 503
        stall.release.set()
        assert finished(client, "r")["output"] == "finished"


def test_a_background_run_needs_a_store_and_its_failure_is_logged(store, caplog):
    with served(scripted()) as client:
        assert "no store" in client.chat(background=True).json()["error"]
        assert client.chat(background=False).ok
    answered = threading.Event()

    def model(request):
        answered.wait(30)
        raise OSError("the disk is full")

    with served(scripted(model, store=store)) as client:
        run = client.chat(background=True).json()
        answered.set()
        finished(client, run["run_id"], "failed")
        wait_until(lambda: "the disk is full" in caplog.text)


@pytest.mark.parametrize("path", ["/chat", "/v1/chat/completions"])
@pytest.mark.slow
def test_a_stream_has_heartbeats_while_a_tool_works(stall, path):
    body = {"input": "hi"} if path == "/chat" else {"messages": [{"role": "user", "content": "hi"}]}
    with served(stall.agent(), heartbeat_s=0.02) as client:
        lines = client.post(path, json={**body, "stream": True}, stream=True).iter_lines()
        assert stall.started.wait(30)
        assert all(b": heartbeat" in lines for _ in range(3))
        stall.release.set()
        assert b"finished" in b"".join(lines)


@pytest.mark.slow
def test_a_run_keeps_its_time_limit_when_its_client_stops_reading(store, stall):
    test = pytest.importorskip("werkzeug.test")
    app = wsgi_app(stall.agent(store=store, limits=Limits(timeout_s=0.2)))
    body = {"input": "hi", "stream": True, "run_id": "r"}
    with app(test.create_environ("/chat", method="POST", json=body), lambda *_: None):
        wait_until(lambda: store.result("r").stop_reason == "deadline")


@pytest.mark.parametrize("how", [{}, {"stream": True}, {"background": True}], ids=str)
@pytest.mark.slow
def test_a_shutdown_leaves_its_unfinished_runs_for_recover(store, monkeypatch, how):
    stall = Stall()
    agent = scripted(after_tool(call("wait")), tools=[tool(stall.wait, idempotent=True)], store=store)
    monkeypatch.setattr(server, "DRAIN_S", 0)
    with ThreadPoolExecutor() as pool:
        with served(agent) as client:
            reply = pool.submit(Client(client.url).chat, run_id="r", **how)
            assert stall.started.wait(30)
        assert "background" in how or "shutting down" in reply.result().text
    stall.release.set()
    assert store.result("r").stop_reason == "deadline"
    assert [result.text for result in agent.recover()] == ["finished"]


def test_a_delivery_needs_only_its_id_which_nothing_shows(store, caplog):
    callbacks = []
    caplog.set_level(logging.DEBUG, "ezai_lite")
    with served(exporter(callbacks, store=store), token="t", deliveries=True, details=True) as client:
        sender = Client(client.url)
        client.headers["Authorization"] = "Bearer t"
        replies = [client.chat(run_id="r", stream=True)]
        (waiting,) = events(replies[0])[-1]["pending"]
        assert (waiting["reason"], waiting["note"]) == ("waiting", "The export has started.")
        assert waiting["until"]
        (id,) = callbacks
        for status, reply in [
            (404, sender.post(f"/callbacks/{waiting['id']}")),
            (404, sender.post(f"/callbacks/{id}/more")),
            (404, sender.post("/callbacks")),
            (404, client.post(f"/callback/{id}")),
            (405, sender.get(f"/callbacks/{id}")),
            (400, sender.post(f"/callbacks/{id}", data="{", headers={"Content-Type": "application/json"})),
            (202, sender.post(f"/callbacks/{id}", json={"rows": 812})),
            (202, sender.post("/callbacks", json={"rows": 812}, headers={"Authorization": f"Bearer {id}"})),
            (409, sender.post(f"/callbacks/{id}", json={"rows": 1})),
        ]:
            assert reply.status_code == status
            assert reply.json().keys() <= {"status", "error"}
            replies.append(reply)
        assert json.loads(finished(client, "r")["output"]) == {"rows": 812}
        replies.append(client.get("/runs/r"))
    assert "POST /callbacks/[hidden]" in caplog.text
    ours = "".join(record.getMessage() for record in caplog.records if record.name == "ezai_lite")
    assert id[:32] not in ours + "".join(reply.text for reply in replies)


def test_deliveries_are_off_unless_turned_on(store):
    callbacks = []
    with served(exporter(callbacks, store=store)) as client:
        client.chat(run_id="r")
        reply = client.post(f"/callbacks/{callbacks[0]}", json=1)
        assert reply.status_code == 404 and callbacks[0] not in reply.text
        assert client.get("/runs/r").json()["status"] == "paused"


def test_a_delivered_run_gets_the_deps_of_its_user_and_not_of_the_sender(store):
    callbacks, made = [], []

    def deps(environ):
        made.append((environ["ezai.user_id"], environ.get("HTTP_X_USER")))
        return "deps"

    with served(exporter(callbacks, store=store), deliveries=True, deps=deps, **USERS) as client:
        client.headers.update(ADA)
        client.chat(run_id="r")
        assert client.post(f"/callbacks/{callbacks[0]}", data="812 rows", headers=BOB).status_code == 202
        assert finished(client, "r")["output"] == "812 rows"
    assert made == [("ada", "ada"), ("ada", None)]


def test_a_serverless_function_finishes_its_work_before_it_answers(store):
    callbacks = []
    handler = lambda_handler(exporter(callbacks, store=store), deliveries=True)

    def post(path, body):
        return handler({"httpMethod": "POST", "path": path, "body": json.dumps(body)})

    reply = post("/chat", {"input": "hi", "run_id": "r", "background": True})
    assert json.loads(reply["body"])["status"] == "paused"
    assert post(f"/callbacks/{callbacks[0]}", "ready")["statusCode"] == 202
    assert store.result("r").text == "ready"


@pytest.mark.parametrize("period", [None, "day"])
@pytest.mark.parametrize("stream", [False, True])
def test_a_spent_budget_is_429_and_says_when_it_renews(store, period, stream):
    agent = scripted(store=store, budgets=[Budget("team", max_total_tokens=1, period=period)])
    with served(agent) as client:
        completion = {"messages": [{"role": "user", "content": "hi"}], "stream": stream}
        for reply in (
            client.chat(stream=stream),
            client.chat(stream=stream, session_id="s"),
            client.post("/v1/chat/completions", json=completion),
        ):
            assert (reply.status_code, reply.headers["X-Should-Retry"]) == (429, "false")
            assert "the budget 'team' is spent" in reply.text
            if period:
                assert 0 < int(reply.headers["Retry-After"]) <= 86_400
            else:
                assert "Retry-After" not in reply.headers


def test_no_client_can_take_the_id_of_a_batchs_run(store):
    with SQLiteStore(":memory:") as other:
        (foreseen,) = scripted(store=other).map(["ticket"], batch_id="march")
    agent = scripted(store=store)
    with served(agent) as client:
        assert client.chat("mine", run_id=foreseen.run_id).status_code == 400
    (result,) = agent.map(["ticket"], batch_id="march")
    assert (result.run_id, result.text) == (foreseen.run_id, "ticket")


def test_runs_are_listed_in_pages_of_one_users_own(store):
    agent = scripted(store=store)
    runs = [agent.run("hi", user_id=user) for user in ["ada", "bob"] * 4]
    with served(agent, **USERS) as client:
        client.headers.update(ADA)

        def listed(**query):
            page = client.get("/runs", params=query).json()
            return [run["run_id"] for run in page["runs"]], page["next"]

        first, before = listed(limit=2)
        second, end = listed(limit=2, before=before)
        assert (first + second, end) == ([run.run_id for run in runs[-2::-2]], None)
        assert listed(since=runs[3].started_at) == (first, None)
        for since in "2020-03-01", "2020-03-01T09:00:00.000Z", "2020-03-01 09:00:00 02:00":
            assert listed(since=since)[0] == first + second
        assert listed(since="2999-01-01") == ([], None)
        for query in {"before": runs[1].run_id}, {"since": "yesterday"}, {"since": "1798225200000"}:
            assert client.get("/runs", params=query).status_code == 400


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.slow
def test_an_openai_client_is_told_of_a_question_or_a_wait_in_words(store, stream):
    asker = scripted(tells_result(call("ask_user", question="Which month?")), tools=[ask_user])
    body = {"messages": [{"role": "user", "content": "hi"}], "stream": stream}
    for agent, said in (asker, "Which month?"), (exporter([], store=store), "[This run waits for the result"):
        with served(agent) as client:
            reply = client.post("/v1/chat/completions", json=body)
        if stream:
            text = "".join(each["choices"][0]["delta"].get("content", "") for each in events(reply))
        else:
            text = reply.json()["choices"][0]["message"]["content"]
        assert text.startswith(said)
