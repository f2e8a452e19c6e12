import datetime
from pathlib import Path

import pytest

from ezai_lite.core.errors import ConfigError
from ezai_lite.mcp import Http, Stdio, connect_all

URL = "http://127.0.0.1/mcp"


def test_a_repr_shows_no_secret():
    stdio = Stdio("db", ["db-server", "postgres://u:s3cret@h/d"], env={"KEY": "s3cret"})
    http = Http("api", "https://u:s3cret@127.0.0.1/s3cret/mcp?key=s3cret", headers={"X-Key": "s3cret"})
    assert repr(stdio) == "Stdio(name='db', program='db-server', env=['KEY'])"
    assert repr(http) == "Http(name='api', origin='https://127.0.0.1', headers=['X-Key'])"


def test_values_as_people_type_them_are_accepted():
    assert Stdio("a", 'npx -y "my server"').command == ("npx", "-y", "my server")
    assert Stdio("a", [Path("serve"), "--port", 80]).command == ("serve", "--port", "80")
    assert Stdio("a", "serve", protocol=datetime.date(2025, 6, 18)).protocol == "2025-06-18"
    assert (
        Http("a", f" {URL}\n", headers={"Authorization": "Bearer t\n"}).headers["Authorization"] == "Bearer t"
    )


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: Stdio("", "x"), "needs a name"),
        (lambda: Stdio("a", []), "command takes a program"),
        (lambda: Stdio("a", "x 's3cret"), "write it as a list"),
        (lambda: Stdio("a", "KEY=s3cret x"), "move it to env"),
        (lambda: Stdio("a", ["x", None]), r"command\[1\] must be text"),
        (lambda: Stdio("a", "x", env={"KEY": None}), r"env\['KEY'\] must be text, not NoneType"),
        (lambda: Stdio("a", "x", env=["KEY=s3cret"]), "env takes a mapping"),
        (lambda: Stdio("a", "x", tools="read"), "tools takes a list"),
        (lambda: Stdio("a", "x", needs_approval="yes"), "needs_approval takes a list"),
        (lambda: Stdio("a", "x", needs_approval={"pay": "no"}), "use True, False or a function"),
        (lambda: Stdio("a", "x", timeout_s=float("nan")), "positive number"),
        (lambda: Stdio("a", "x", protocol="latest"), "use one of 2026-07-28"),
        (lambda: Http("a", "127.0.0.1/s3cret"), "url must look like"),
        (lambda: Http("a", "http://127.0.0.1:s3cret/"), "url must look like"),
        (lambda: Http("a", URL, headers={"Key: s3cret": ""}), "header's name"),
        (lambda: Http("a", URL, headers={"Key": "s3cret\r\nX: y"}), "header Key holds a line break"),
        (lambda: connect_all(Stdio("a", "x")), r"\[brackets\]"),
        (lambda: connect_all([{"env": "s3cret"}]), "not dict"),
        (lambda: connect_all([Stdio("a", "x"), Http("a", URL)]), "two MCP servers are named 'a'"),
    ],
)
def test_a_mistake_is_named_without_its_secret(make, complaint):
    with pytest.raises(ConfigError, match=complaint) as caught:
        make()
    assert "s3cret" not in str(caught.value)


def test_no_servers_give_no_tools():
    with connect_all([]) as connection:
        assert connection.tools == []


@pytest.mark.parametrize(
    ("server", "echo"),
    [
        (Stdio("a", "serve postgres://u:s3cret@h/d"), "s3cret"),
        (Stdio("a", "serve --api-key s3cret"), "s3cret"),
        (Stdio("a", "serve --token=s3cret"), "s3cret"),
        (Stdio("a", ["serve", "--header", "Authorization: Bearer s3cret"]), "s3cret"),
        (Stdio("a", "serve", env={"DB": "postgres://u:s3%40cret@h/d"}), "s3@cret"),
        (Stdio("a", "serve", env={"HEADERS": '{"X": "Bearer ntn_s3cret_s3cret"}'}), "ntn_s3cret_s3cret"),
        (Http("a", f"{URL}?k=s3%2Fcret"), "s3%2Fcret"),
        (Http("a", f"{URL}?k=s3%2Fcret"), "s3/cret"),
        (Http("a", "http://u:s3%40cret@127.0.0.1/mcp"), "s3@cret"),
    ],
)
def test_a_secret_is_masked_wherever_it_was_configured(server, echo):
    assert server.mask(f"serve: bad Bearer {echo}") == f"serve: bad Bearer {'*' * len(echo)}"
