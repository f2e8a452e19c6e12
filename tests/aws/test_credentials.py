import time
import traceback

import pytest

from ezai_lite import ConfigError, ProviderError
from ezai_lite.aws.credentials import Credentials, CredentialSource, container_url
from tests.server import CUT, Reply, Server, error

FULL, RELATIVE = "AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"


def keys(name, expires="2030-01-01T01:00:00Z"):
    return {"AccessKeyId": name, "SecretAccessKey": "hunter2", "Token": "t", "Expiration": expires}


@pytest.fixture
def clock(monkeypatch):
    """Set the wall clock to some minutes into 2030."""
    return lambda minutes: monkeypatch.setattr(time, "time", lambda: 1_893_456_000 + 60 * minutes)


@pytest.fixture
def container(monkeypatch):
    with Server() as server:
        monkeypatch.setenv(FULL, server.url + "/keys")
        yield server


def test_the_environment_comes_before_the_container_and_is_read_each_time(monkeypatch, container):
    source = CredentialSource()
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "id\r")
    with pytest.raises(ConfigError, match="AWS_SECRET_ACCESS_KEY is not"):
        source.get()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2 ")
    assert source.get() == Credentials("id", "hunter2")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "t")
    assert (source.get().token, container.requests) == ("t", [])
    assert "hunter2" not in repr(source.get())
    assert CredentialSource(lambda: ("mine", "s")).get().access_key == "mine"


def test_with_no_source_the_error_names_the_ways():
    with pytest.raises(ConfigError, match=r"AWS_ACCESS_KEY_ID.*credentials="):
        CredentialSource().get()


def test_a_containers_keys_are_kept_refreshed_early_and_outlast_an_outage(container, clock):
    container.steps += [keys("one"), error(500), error(500), keys("two", "2030-01-01T02:00:00.123456789Z")]
    source = CredentialSource()
    for minutes, asked in [(0, 1), (54, 1), (56, 2)]:
        clock(minutes)
        assert (source.get().access_key, len(container.requests)) == ("one", asked)
    clock(61)
    with pytest.raises(ProviderError, match="answered 500"):
        source.get()
    assert source.get().access_key == "two"


def test_the_containers_token_is_read_afresh_and_passes_no_proxy(container, monkeypatch, tmp_path):
    container.then, source = keys("one"), CredentialSource()
    with Server() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setenv("AWS_CONTAINER_AUTHORIZATION_TOKEN", "variable")
        source.get()
        monkeypatch.setenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", str(tmp_path / "token"))
        source.forget()
        with pytest.raises(ConfigError, match="TOKEN_FILE"):
            source.get()
        (tmp_path / "token").write_bytes(b"\xef\xbb\xbffile\r\n")
        source.get()
    assert [request.headers["Authorization"] for request in container.requests] == ["variable", "file"]


@pytest.mark.parametrize(
    "reply",
    [
        CUT,
        Reply("hunter2"),
        Reply("[]"),
        {"Token": "hunter2"},
        keys("a", "hunter2"),
        error(307, "", {"Location": "/"}),
    ],
)
def test_a_broken_container_endpoint_is_our_error_and_shows_no_key(container, reply):
    container.steps.append(reply)
    with pytest.raises(ProviderError, match="container's endpoint") as failure:
        CredentialSource().get()
    assert "hunter2" not in "".join(traceback.format_exception(failure.type, failure.value, None))
    assert len(container.requests) == 1


@pytest.mark.parametrize(
    "environ",
    [
        {FULL: "http://a.invalid/"},
        {FULL: "http://a.invalid\\@localhost/"},
        {FULL: "http://["},
        {RELATIVE: "0/"},
    ],
)
def test_an_address_that_is_not_the_containers_agent_is_refused(environ):
    with pytest.raises(ConfigError, match="must lead to loopback"):
        container_url(environ)  # it only reads the text


def test_a_function_is_asked_once_a_minute_or_as_its_keys_expire(clock):
    clock(0)
    answers = [("a", "s"), Credentials("b", "s", "t", time.time() + 3600), ("c", "s", None)]
    source, seen = CredentialSource(lambda: answers.pop(0)), ""
    for minutes in (0, 0.9, 1.1, 50, 56):
        clock(minutes)
        seen += source.get().access_key
    assert seen == "aabbc"


@pytest.mark.parametrize(
    "given", [None, "hunter2", ("id", None), ("id", "hunter2", "a\nb"), ("é", "hunter2")]
)
def test_a_function_that_gives_no_usable_keys_is_refused_without_showing_them(given):
    with pytest.raises(ConfigError, match="function") as refusal:
        CredentialSource(lambda: given).get()
    assert "hunter2" not in str(refusal.value)


@pytest.mark.slow
def test_boto3_supplies_a_profiles_keys(tmp_path, monkeypatch):
    boto3 = pytest.importorskip("boto3")
    (tmp_path / "keys").write_text("[work]\naws_access_key_id = id\naws_secret_access_key = secret\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "none"))
    found = boto3.Session(profile_name="work").get_credentials()
    assert CredentialSource(found.get_frozen_credentials).get() == Credentials("id", "secret")
