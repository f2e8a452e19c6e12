"""Routes that check their own signature, on the HTTP channel's port."""

import threading

import pytest

from ezai_lite import ConfigError
from ezai_lite.channels import HttpChannel, Rejected, Response, serve, wsgi_app
from tests.channels.served import Client, scripted, served


def hook(request):
    if request.header("X-Signature") != request.body.hex():
        raise Rejected(401, "wrong signature")
    return {"method": request.method, "query": request.query, "json": request.json()}


def test_a_mounted_route_passes_no_guard_and_opens_nothing_else():
    routes = {"/hook/": hook, "/plain": lambda _: Response(b"ok", 201, {"Content-Type": "text/plain"})}
    with served(scripted(), token="t", routes=routes, max_body_bytes=100) as client:
        reply = client.post("/hook?a=1", data=b'{"b": 2}', headers={"X-Signature": b'{"b": 2}'.hex()})
        assert reply.json() == {"method": "POST", "query": {"a": "1"}, "json": {"b": 2}}
        assert client.post("/hook", data=b"{}").json() == {"error": "wrong signature"}
        assert client.post("/hook", data=b" " * 101).status_code == 413
        assert client.get("/plain").headers["Content-Type"] == "text/plain"
        assert client.post("/hook/more").status_code == client.chat().status_code == 401


def test_a_mounted_routes_failure_is_logged_and_shows_no_run(caplog):
    agent = scripted([OSError("the disk is full")])
    routes = {"/runs-it": lambda _: agent.run("private"), "/forgets": lambda _: None}
    with served(agent, routes=routes, details=True) as client:
        for path in routes:
            reply = client.post(path)
            assert (reply.status_code, list(reply.json())) == (500, ["error"])
    assert "the disk is full" in caplog.text and "return a dict or a Response" in caplog.text


def test_wsgi_app_mounts_routes():
    test = pytest.importorskip("werkzeug.test")
    client = test.Client(wsgi_app(scripted(), token="t", routes={"/hook": hook}))
    assert client.post("/hook", data=b"{}", headers={"X-Signature": b"{}".hex()}).json["json"] == {}


@pytest.mark.parametrize(
    "routes", [[hook], {"hook": hook}, {"/hook": 1}, {"/chat/": hook}, {"/runs/1": hook}, {"/": hook}]
)
def test_a_route_that_cannot_be_mounted_is_refused(routes):
    with pytest.raises(ConfigError, match=r"route|path"):
        HttpChannel(routes=routes)


class Hooked:
    name = "hooked"

    def http_routes(self, agent):
        return {"/hook": lambda request: {"text": agent.run(request.body.decode()).text}}

    def serve(self, agent, stop):
        stop.wait()


def test_serve_puts_a_channels_routes_on_the_http_channels_port():
    http, stop = HttpChannel(port=0, token="t"), threading.Event()
    thread = threading.Thread(target=serve, args=(scripted(), [Hooked(), http], stop))
    thread.start()
    try:
        assert http.ready.wait(30)
        assert Client(http.url).post("/hook", data="hi").json() == {"text": "hi"}
    finally:
        stop.set()
        thread.join()
    with pytest.raises(ConfigError, match="'/hook' is taken"):
        serve(scripted(), [Hooked(), Hooked(), http], stop)
