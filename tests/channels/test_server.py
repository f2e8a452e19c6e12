import json
import random
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from ezai_lite import Agent, SQLiteStore
from ezai_lite.providers import OpenAI
from tests.channels.load import converse_at_once
from tests.channels.served import Stall, begin, connect, is_listening, refunder, scripted, served
from tests.server import HANG, Server, chunk, sse
from tests.support import wait_until


def exchange(client, data):
    """Send bytes, and give all that comes back."""
    with connect(client.url) as connection, connection.makefile("rb") as reader:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        return reader.read()


@pytest.fixture(scope="module")
def client():
    with served(refunder([], store=SQLiteStore(":memory:")), max_body_bytes=300_000) as client:
        yield client


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b"", 400, "'input' is missing"),
        (b"{'input': 'hi'}", 400, "not JSON"),
        ('{"input": "é"}'.encode("cp1252"), 400, "UTF-8"),
        (b"[]", 400, "JSON object"),
        (b"[" * 200_000, 400, "nested|not JSON"),
        (b'{"input": 5}', 400, "must be text"),
        (b'{"input": " "}', 400, "empty"),
        (b'{"input": "hi", "stream": "false"}', 400, "true or false"),
        (b'{"input": "hi", "sesion_id": "s"}', 400, "session_id"),
        (b" " * 5_000_000, 413, "300,000 bytes"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_body_is_named(client, body, status, words):
    response = client.post("/chat", data=body)
    assert response.status_code == status
    assert any(word in response.json()["error"] for word in words.split("|"))
    assert client.get("/health").ok


def test_a_body_as_curl_or_an_editor_sends_it_is_read(client):
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    assert client.post("/chat/", data='{"input": "é"}\r\n'.encode("utf-8-sig"), headers=headers).ok


def test_wrong_routes_methods_and_framing_get_json_errors(client):
    assert client.get("/nothing").status_code == 404
    assert client.get("/chat").headers["Allow"] == "POST"
    assert client.post("/chat", data=iter([b"{}"])).status_code == 411
    assert client.head("/health").ok and client.get("/health").ok
    for request in b"nonsense\r\n\r\n", b"POST /chat HTTP/1.1\r\nContent-Length: -1\r\n\r\n":
        head, _, body = exchange(client, request).partition(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 400")
        assert json.loads(body)["error"]


def test_a_body_that_was_not_read_is_never_taken_for_a_request(client):
    inner = b"GET /health HTTP/1.1\r\n\r\n"
    assert exchange(client, inner * 2).count(b"200 OK") == 2
    answer = exchange(client, b"POST /nothing HTTP/1.1\r\nContent-Length: %d\r\n\r\n%b" % (len(inner), inner))
    assert answer.count(b"HTTP/1.1 ") == 1


NAMES = (
    "input session_id run_id stream approve deny retry messages role content type text image_url url file "
    "file_data filename stream_options include_usage n"
)
ATOMS = [None, True, 0, 1e999, "", "hi", "user", "text", "file", "\0", "\ud800", "x" * 300, "call_0001", "r"]
ATOMS += ["data:text/plain;base64,/w==", "data:\ud800;base64,aGk=", "data:image/png;base64,é"]
PART = {"type": "file", "file": {"file_data": "data:image/png;base64,aGk=", "filename": "a"}}
SEEDS = [
    ("/chat", {"input": ["hi", PART], "session_id": "SESSION", "stream": False}),
    ("/runs/r/resume", {"approve": ["call_0001"], "deny": {}, "retry": []}),
    ("/v1/chat/completions", {"messages": [{"role": "user", "content": [PART]}] * 2, "stream_options": {}}),
]


def mutated(value, rng):
    if rng.random() < 0.1:
        return rng.choice([rng.choice(ATOMS), [value], {rng.choice(NAMES.split()): value}])
    if isinstance(value, list):
        return [mutated(item, rng) for item in value]
    if isinstance(value, dict):
        more = {rng.choice(NAMES.split()): rng.choice(ATOMS)} if rng.random() < 0.2 else {}
        return {**{key: mutated(item, rng) for key, item in value.items()}, **more}
    return value


@pytest.mark.parametrize("rounds", [300, pytest.param(2000, marks=pytest.mark.slow)])
def test_no_body_makes_the_server_fail(client, caplog, rounds):
    rng, statuses = random.Random(rounds), set()
    client.chat(run_id="r")
    for number in range(rounds):
        path, seed = rng.choice(SEEDS)
        body = bytearray(json.dumps(mutated(seed, rng)).replace("SESSION", str(number)).encode())
        if rng.random() < 0.2:
            body[rng.randrange(len(body))] = rng.randrange(256)
        response = client.post(path, data=bytes(body))
        assert response.status_code < 500, (path, body)
        assert response.ok or response.json()["error"]
        statuses.add(response.status_code)
    assert {200, 400} <= statuses
    assert not caplog.records


def test_no_request_head_makes_the_server_fail(client, caplog):
    rng = random.Random(1)
    seed = b"GET /runs/%ff%00?limit=1&status=%zz HTTP/1.1\r\nHost: [::1]:1\r\nContent-Length: 2\r\n\r\n{}"
    for _ in range(200):
        request = bytearray(rng.choice([seed, seed.replace(b"/%ff%00", b""), b"POST /chat" + seed[35:]]))
        for _ in range(rng.randrange(3)):
            request[rng.randrange(len(request))] = rng.randrange(256)
        answer = exchange(client, request)
        assert not answer.startswith(b"HTTP/1.1 500"), request
    assert not caplog.records


def test_text_reaches_the_client_while_the_model_is_still_writing():
    rest = threading.Event()
    with Server(sse(chunk("first"), rest, chunk(" second", "stop"), "[DONE]")) as model:
        agent = Agent(model="m", provider=OpenAI(base_url=model.url))
        with served(agent) as client:
            lines = client.post("/chat", json={"input": "hi", "stream": True}, stream=True).iter_lines()
            assert any(b'"text": "first"' in line for line in lines)
            rest.set()
            assert b'"output": "first second"' in b"".join(lines)


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_ends_the_call_to_the_model(stream):
    with Server(HANG) as model, served(Agent(model="m", provider=OpenAI(base_url=model.url))) as client:
        with begin(client.url, {"input": "hi", "stream": stream}):
            asked = model.wait_for()
        assert asked.left.wait(30)


def test_stopping_lets_a_run_finish():
    stall = Stall()
    with ThreadPoolExecutor() as pool:
        with served(stall.agent()) as client:
            reply = pool.submit(requests.post, client.url + "/chat", json={"input": "hi"}, timeout=60)
            assert stall.started.wait(30)
            pool.submit(lambda: wait_until(lambda: not is_listening(client.url)) and stall.release.set())
        assert reply.result().json()["output"] == "finished"


@pytest.mark.slow
@pytest.mark.long
def test_100_sessions_at_once_lose_and_cross_nothing(tmp_path):
    assert converse_at_once(tmp_path, turns=10) == [20] * 100


def test_an_answer_of_a_megabyte_arrives_whole():
    with served(scripted()) as client:
        assert client.chat("x" * 1_000_000).json()["output"] == "x" * 1_000_000
