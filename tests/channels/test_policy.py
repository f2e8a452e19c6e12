import io
import json
from wsgiref.util import setup_testing_defaults
from wsgiref.validate import validator

import pytest

from ezai_lite import ConfigError, SQLiteStore
from ezai_lite.channels import HttpChannel, wsgi_app
from tests.channels.served import refunder, scripted, served


def ask(app, path="/chat", **environ):
    """The status that `app` gives, checked against the WSGI specification. No socket is involved."""
    body, statuses = json.dumps({"input": "hi"}).encode(), []
    environ = {"REQUEST_METHOD": "POST", "SCRIPT_NAME": "", "PATH_INFO": path, "QUERY_STRING": "", **environ}
    environ.update({"CONTENT_LENGTH": str(len(body)), "wsgi.input": io.BytesIO(body)})
    setup_testing_defaults(environ)
    response = validator(app)(environ, lambda status, headers: statuses.append(int(status[:3])))
    assert json.loads(b"".join(response))
    response.close()
    return statuses[0]


@pytest.mark.parametrize(
    ("environ", "status"),
    [
        ({"REMOTE_ADDR": "127.0.0.1", "HTTP_HOST": "localhost:8080"}, 200),
        ({"REMOTE_ADDR": "::1", "HTTP_HOST": "[::1]:8080"}, 200),
        ({"REMOTE_ADDR": "::ffff:127.0.0.1", "HTTP_HOST": "App.Localhost"}, 200),
        ({"HTTP_HOST": "localhost:8080", "HTTP_ORIGIN": "http://localhost:8080"}, 200),
        ({"REMOTE_ADDR": "192.0.2.1"}, 403),
        ({"HTTP_X_FORWARDED_FOR": "192.0.2.1"}, 403),
        ({"HTTP_HOST": "rebound.example"}, 403),
        ({"HTTP_HOST": "localhost.example"}, 403),
        ({"HTTP_HOST": "127.0.0.1.example"}, 403),
        ({"HTTP_HOST": "[bad"}, 403),
        ({"HTTP_ORIGIN": "https://site.example"}, 403),
        ({"HTTP_ORIGIN": "null"}, 403),
        ({"HTTP_HOST": "localhost:8080", "HTTP_ORIGIN": "http://localhost:3000"}, 403),
    ],
)
def test_without_a_token_only_this_machine_gets_in(environ, status):
    agent = scripted()
    assert ask(wsgi_app(agent), **environ) == status
    assert len(agent.provider.requests) == (status == 200)


def test_allowed_hosts_admit_a_local_proxy_and_named_pages_but_no_other_machine():
    app = wsgi_app(scripted(), allowed_hosts=["Agent.example", "https://site.example/"])
    assert ask(app, HTTP_HOST="agent.example:443", HTTP_X_FORWARDED_FOR="192.0.2.1") == 200
    assert ask(app, HTTP_ORIGIN="https://site.example") == 200
    assert ask(app, HTTP_HOST="agent.example", REMOTE_ADDR="192.0.2.1") == 403


def test_a_token_admits_whoever_has_it_and_nobody_else():
    app = wsgi_app(scripted(), token="s3cret\n")
    for wrong in "", "Bearer", "Bearer s3cre", "Bearer s3cret2", "Basic s3cret", "s3cret", "Bearer é":
        assert ask(app, HTTP_AUTHORIZATION=wrong) == 401
    assert ask(app, HTTP_AUTHORIZATION="bearer s3cret", REMOTE_ADDR="192.0.2.1", HTTP_HOST="a.example") == 200
    assert ask(app, "/health", REQUEST_METHOD="GET") == 200
    for path in "/runs", "/runs/x", "/v1/models", "/":
        assert ask(app, path, REQUEST_METHOD="GET") == 401


@pytest.mark.parametrize("user", [None, "", False, True, object(), KeyError("SECRET")])
def test_authenticate_must_name_a_user(user, caplog):
    def authenticate(environ):
        if isinstance(user, Exception):
            raise user
        return user

    assert ask(wsgi_app(scripted(), authenticate=authenticate)) == 401
    assert "SECRET" not in caplog.text


def test_another_site_cannot_use_a_visitors_cookies():
    app = wsgi_app(scripted(), authenticate=lambda environ: 0)
    assert ask(app, HTTP_HOST="a.example", HTTP_ORIGIN="https://a.example", REMOTE_ADDR="192.0.2.1") == 200
    assert ask(app, HTTP_HOST="a.example", HTTP_ORIGIN="https://b.example") == 403


def test_a_user_is_confined_to_their_own_sessions_runs_and_approvals():
    agent = refunder(paid := [], store=SQLiteStore(":memory:"))
    with served(agent, authenticate=lambda environ: environ.get("HTTP_X_USER")) as client:
        assert client.get("/runs", headers={"X_User": "ann"}).status_code == 401
        client.headers["X-User"] = "ann"
        paused = client.chat("private", session_id="s").json()
        path, approval = f"/runs/{paused['run_id']}", {"approve": [paused["pending"][0]["id"]]}
        client.headers["X-User"] = "bob"
        assert client.get("/runs").json() == {"runs": [], "next": None}
        assert client.get(path).status_code == client.post(path + "/resume", json=approval).status_code == 404
        assert client.chat("private", session_id="s", run_id=paused["run_id"]).status_code == 400
        client.chat("mine", session_id="s")
        assert [message.text for message in agent.provider.requests[-1].messages] == ["mine"]
        assert paid == []
        client.headers["X-User"] = "ann"
        assert client.post(path + "/resume", json=approval).json()["status"] == "done"
    assert paid == [40]


def test_the_page_is_served_only_when_asked_for():
    for path in "/", "/about":
        assert ask(wsgi_app(scripted()), path, REQUEST_METHOD="GET") == 404
    with served(scripted(), page=True) as client:
        assert client.get("/").headers["Content-Security-Policy"].startswith("default-src 'none'")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"host": "0.0.0.0"}, "needs a token"),
        ({"host": "::"}, "needs a token"),
        ({"host": ""}, "host is ''"),
        ({"host": "localhost:80"}, "the port apart"),
        ({"port": 70000}, "from 0 to 65535"),
        ({"port": True}, "port must be"),
        ({"token": " "}, "token is empty"),
        ({"token": 1234}, "in quotes"),
        ({"token": "sëcret"}, "printable ASCII"),
        ({"max_runs": 0}, "max_runs"),
        ({"max_body_bytes": "1MB"}, "'1MB'"),
        ({"allowed_hosts": "a.example"}, "takes a list"),
        ({"allowed_hosts": ["*"]}, "whole names"),
        ({"authenticate": "yes"}, "takes a function"),
        ({"approvals": "no"}, "true or false"),
        ({"tokn": "x"}, "no option 'tokn'"),
    ],
)
def test_a_wrong_option_is_named_before_anything_listens(options, words):
    with pytest.raises(ConfigError, match=words) as caught:
        HttpChannel(**options)
    assert "1234" not in str(caught.value)


def test_numbers_may_come_as_text_and_the_token_is_not_shown():
    assert repr(HttpChannel(port="9000", token="s3cret")) == "HttpChannel(host='127.0.0.1', port=9000)"


def test_a_token_alone_opens_no_users_run():
    agent = refunder([], store=SQLiteStore(":memory:"))
    path = f"/runs/{agent.run('private', user_id='ann').run_id}"
    with served(agent, token="k") as client:
        client.headers["Authorization"] = "Bearer k"
        assert client.get("/runs").json() == {"runs": [], "next": None}
        assert client.get(path).status_code == client.post(path + "/resume").status_code == 404
