"""The application under real servers and frameworks."""

import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from ezai_lite import SQLiteStore
from ezai_lite.channels import wsgi_app
from tests.channels.served import Client, Stall, begin, events, refunder, scripted
from tests.support import wait_until


def under_gunicorn(path):
    store = SQLiteStore(path)
    refunds, stalls = (
        wsgi_app(refunder([], store=store), token="k", max_body_bytes=999),
        wsgi_app(Stall().agent(store=store)),
    )
    return lambda environ, start: (refunds if "HTTP_AUTHORIZATION" in environ else stalls)(environ, start)


@pytest.mark.slow
@pytest.mark.parametrize("worker", ["sync", "gthread"])
def test_gunicorn_workers_share_runs_and_see_a_client_leave(tmp_path, worker):
    pytest.importorskip("gunicorn")
    path = str(tmp_path / "store.db")
    with socket.create_server(("127.0.0.1", 0)) as listener, SQLiteStore(path) as store:
        command = [
            sys.executable,
            "-m",
            "gunicorn",
            "--preload",
            "-w",
            "2",
            "-k",
            worker,
            "--graceful-timeout=1",
        ]
        command += ["-b", f"fd://{listener.fileno()}", f"tests.channels.test_wsgi:under_gunicorn({path!r})"]
        home = {"HOME": str(tmp_path)}
        server = subprocess.Popen(
            command, pass_fds=[listener.fileno()], cwd=Path(__file__).parents[2], env=home
        )
        try:
            with Client(f"http://127.0.0.1:{listener.getsockname()[1]}", Authorization="Bearer k") as client:
                paused = client.post("/chat", data=iter([b'{"input":', b' "chunked"}'])).json()
                body = {"run_id": paused["run_id"], "approve": [paused["pending"][0]["id"]], "stream": True}
                assert events(client.post("/chat", json=body))[-1]["output"] == "finished"
                assert client.post("/chat", data=iter([b" " * 1000])).status_code == 413
                for run_id, stream in ("whole", False), ("streamed", True):
                    with begin(client.url, {"input": "hi", "run_id": run_id, "stream": stream}):
                        wait_until(lambda id=run_id: (run := store.result(id)) and run.usage.total)
                    wait_until(lambda id=run_id: store.result(id).status == "stopped")
        finally:
            server.terminate()
            server.wait(60)


def test_mounted_in_flask_it_knows_the_sites_users_and_sees_a_client_leave():
    flask = pytest.importorskip("flask")
    from werkzeug.middleware.dispatcher import DispatcherMiddleware
    from werkzeug.serving import make_server

    site, store, stall = flask.Flask("site"), SQLiteStore(":memory:"), Stall()
    site.secret_key = "test"

    @site.get("/login")
    def login():
        flask.session["user"] = "ann"
        return "welcome"

    def authenticate(environ):
        with site.request_context(environ):
            return flask.session.get("user")

    mounts = {
        "/agent": wsgi_app(scripted(store=store), authenticate=authenticate),
        "/stall": wsgi_app(stall.agent()),
    }
    site.wsgi_app = DispatcherMiddleware(site.wsgi_app, mounts)
    server = make_server("127.0.0.1", 0, site, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        with Client(f"http://127.0.0.1:{server.port}") as client:
            assert client.post("/agent/chat", json={"input": "hi"}).status_code == 401
            assert client.get("/login").text == "welcome"
            assert (
                events(client.post("/agent/chat", json={"input": "hi", "stream": True}))[-1]["output"] == "hi"
            )
            assert [run.user_id for run in store.runs()] == ["ann"]
            with begin(client.url, {"input": "hi"}, "/stall/chat"):
                assert stall.started.wait(30)
            assert stall.cancelled.wait(30)
    finally:
        stall.release.set()
        server.shutdown()


def test_a_stream_that_is_closed_unread_frees_its_place_and_stops_its_run():
    test = pytest.importorskip("werkzeug.test")
    store, stall = SQLiteStore(":memory:"), Stall()
    app = wsgi_app(stall.agent(store=store), max_runs=1)
    for _ in range(2):
        environ = test.create_environ("/chat", method="POST", json={"input": "hi", "stream": True})
        app(environ, lambda *_: None).close()
    stall.release.set()
    assert [run.status for run in store.runs()] == ["stopped", "stopped"]
