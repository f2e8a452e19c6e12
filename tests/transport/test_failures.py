"""Errors and retries, as a provider's caller meets them."""

import json
import logging
import socket
import ssl
import threading
import time
import traceback
from email.utils import formatdate

import pytest
import requests
from hypothesis import given, settings
from hypothesis import strategies as st

from ezai_lite.core.errors import AuthError, ConfigError, ContextOverflow, ProviderError, RateLimitError
from ezai_lite.providers import OpenAI
from tests.providers.conftest import short_waits  # noqa: F401
from tests.providers.dialects import CHAT, KEY, NOW, ask
from tests.server import CUT, HANG, RESET, Reply, Server, chat, error


@pytest.fixture(scope="module")
def server():
    with Server() as server:
        yield server


def failure(server, step, **options):
    server.steps[:] = [step]
    with pytest.raises(ProviderError) as raised:
        ask(CHAT.provider(server, max_retries=0, **options))
    return raised.value


DAILY = [{"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]}]


@pytest.mark.parametrize(
    ("step", "kind", "retryable"),
    [
        (error(401), AuthError, False),
        (error(403, type="permission_error"), AuthError, False),
        (error(400, "API key not valid.", details=[{"reason": "API_KEY_INVALID"}]), AuthError, False),
        (Reply({"code": "invalid-argument", "error": "Incorrect API key provided."}, 400), AuthError, False),
        (error(429, "You exceeded your current quota"), RateLimitError, True),
        (error(429, code="insufficient_quota"), RateLimitError, False),
        (error(429, code="project_spend_limit_exceeded"), RateLimitError, False),
        (error(429, details={"error_code": "enforced_spend_limit_reached"}), RateLimitError, False),
        (error(429, details=DAILY), RateLimitError, False),
        (error(429, "Your team has used all available credits"), RateLimitError, False),
        (error(403, "Your newly created team doesn't have any credits yet"), RateLimitError, False),
        (error(403, "Key limit exceeded"), RateLimitError, False),
        (error(429, "Rate limit exceeded: free-models-per-day"), RateLimitError, False),
        (error(429, "Your prepayment credits are depleted"), RateLimitError, False),
        (error(400, "You have reached your specified API usage limits"), RateLimitError, False),
        (error(403, "Your input was flagged", metadata={"flagged_input": "x"}), ProviderError, False),
        (error(400, "The prompt is longer than the maximum model length of 8"), ContextOverflow, False),
        (error(400, "The input is longer than the model's context length"), ContextOverflow, False),
        (error(400, "Input is too long for requested model."), ContextOverflow, False),
        (
            error(400, "Trying to keep the first 9000 tokens when context the overflows."),
            ContextOverflow,
            False,
        ),
        (error(400, "litellm.ContextWindowExceededError: too long"), ContextOverflow, False),
        (error(422, "`inputs` tokens + `max_new_tokens` must be <= 4096."), ContextOverflow, False),
        (error(422, "`inputs` must have less than 1024 tokens."), ContextOverflow, False),
        (error(400, "Too many input tokens. Max input tokens: 8192"), ContextOverflow, False),
        (error(400, "Prompt contains 40000 tokens, too large for model with 32768"), ContextOverflow, False),
        (error(500, "Context size has been exceeded."), ContextOverflow, False),
        (error(429, "Request too large for gpt-4o on tokens per min (TPM)"), ContextOverflow, False),
        (Reply("<h1>413 Request Entity Too Large</h1>", 413), ContextOverflow, False),
        (error(429, "Too many input tokens, please wait"), RateLimitError, True),
        (error(402), RateLimitError, False),
        (error(400, "Your credit balance is too low"), RateLimitError, False),
        (error(400, code="context_length_exceeded"), ContextOverflow, False),
        (error(400, "prompt is too long: 9 tokens > 8 maximum"), ContextOverflow, False),
        (error(400, "This model's maximum prompt length is 8"), ContextOverflow, False),
        (error(400, "The input token count (9) exceeds the maximum"), ContextOverflow, False),
        (error(400, type="exceed_context_size_error"), ContextOverflow, False),
        (Reply({"error": "the input length exceeds the context length"}, 500), ContextOverflow, False),
        (error(400, code="tool_use_failed"), ProviderError, True),
        (Reply({"error": "model 'x' not found"}, 404), ProviderError, False),
        (error(408), ProviderError, True),
        (error(409), ProviderError, True),
        (error(529, type="overloaded_error"), ProviderError, True),
        (error(500, headers={"x-should-retry": "false"}), ProviderError, False),
        (error(400, headers={"x-should-retry": "true"}), ProviderError, True),
    ],
)
def test_each_refusal_has_its_type(server, step, kind, retryable):
    raised = failure(server, step)
    assert (type(raised), raised.status, raised.retryable) == (kind, step.status, retryable)


@pytest.mark.parametrize(
    ("code", "kind"),
    [("429", RateLimitError), ("too_many_requests", RateLimitError), ("INTERNAL", ProviderError)],
)
def test_an_error_inside_a_200_is_passing_if_its_code_says_so(server, code, kind):
    raised = failure(server, error(200, code=code))
    assert (type(raised), raised.retryable) == (kind, True)


def test_an_error_quotes_the_start_of_a_body_without_control_characters(server):
    text = str(
        failure(server, Reply("<h1>Bad \x1b[2Jgateway</h1>" + "x" * 500_000, 502, content_type="text/html"))
    )
    assert "502: <h1>Bad  [2Jgateway" in text and len(text) < 2200


def test_a_404_names_the_path(server):
    assert "(POST /v2/chat/completions)" in str(failure(server, error(404), base_url=f"{server.url}/v2"))


def test_words_that_an_error_merely_echoes_do_not_set_its_type(server):
    echo = {"instructions": "Explain maximum context length.", "error": {"code": "server_error"}}
    assert type(failure(server, echo)) is ProviderError


def test_an_endless_error_body_is_not_read_to_its_end(server):
    assert failure(server, Reply(iter(lambda: "x" * 9000, None), 500)).status == 500


@pytest.mark.slow
@settings(max_examples=40)
@given(
    st.recursive(
        st.none() | st.integers() | st.text(max_size=5),
        lambda inner: (
            st.lists(inner, max_size=2)
            | st.dictionaries(
                st.sampled_from(["error", "message", "code", "metadata", "raw", "choices"]), inner
            )
        ),
        max_leaves=6,
    ),
    st.text("0123456789.-e :,GMTDec", max_size=30),
)
def test_any_error_body_gives_our_error(server, body, after):
    assert failure(server, Reply(json.dumps(body), 503, {"retry-after": after})).status == 503


@pytest.mark.parametrize(
    ("step", "seconds"),
    [
        (error(429, headers={"retry-after": "1.5"}), 1.5),
        (error(429, headers={"retry-after-ms": "250", "retry-after": "9"}), 0.25),
        (error(429, headers={"retry-after-ms": "0", "retry-after": "1"}), 1),
        (error(429, headers={"retry-after": "0"}), 0.001),
        (error(429, headers={"retry-after": formatdate(0, usegmt=True)}), 0.001),
        (error(429, details=[{"retryDelay": "48s"}]), 48),
        (lambda _: error(429, headers={"retry-after": formatdate(time.time() + 100, usegmt=True)}), 100),
        (error(429, headers={"retry-after": "nan"}), 0.001),
    ],
)
def test_the_wait_is_the_one_asked_for_and_on_retry_may_forbid_it(server, step, seconds):
    def forbid(error, delay_s):
        raise LookupError(delay_s)

    server.steps[:] = [step]
    with pytest.raises(LookupError) as raised:
        ask(CHAT.provider(server), on_retry=forbid)
    assert raised.value.args[0] == pytest.approx(seconds, rel=0.3)


@pytest.mark.parametrize(
    ("step", "attempts", "billed"),
    [
        (error(503), 3, False),
        (error(500), 3, True),
        (error(400), 1, False),
        (error(429, code="insufficient_quota", headers=NOW), 1, False),
        (error(429, headers={"retry-after": "121"}), 1, False),
        (Reply('{"choices": [{"mess'), 2, True),
        (Reply(['{"choices": ', CUT]), 3, True),
        (Reply(b"not gzip", headers={"Content-Encoding": "gzip"}), 3, True),
        (RESET, 3, True),
        (CUT, 3, True),
    ],
)
def test_how_often_a_failure_is_tried(step, attempts, billed):
    heard = []
    with Server(then=step) as server, pytest.raises(ProviderError) as raised:
        ask(CHAT.provider(server), on_retry=lambda error, _: heard.append(error.billed))
    assert (len(server.requests), [*heard, raised.value.billed]) == (attempts, [billed] * attempts)


def test_waits_double_and_a_later_attempt_may_succeed():
    waits = []
    with Server(error(500), RESET, Reply("{"), chat("ok")) as server:
        assert ask(CHAT.provider(server, max_retries=3), on_retry=lambda _, s: waits.append(s)).text == "ok"
    assert waits == pytest.approx([0.000875, 0.00175, 0.0035], rel=0.15)


@pytest.mark.parametrize("step", [CUT, RESET], ids=["cut", "reset"])
def test_a_proxy_that_fails_after_taking_the_request_may_have_passed_it_on(server, step):
    with Server(step) as proxy, requests.Session() as session:
        session.trust_env, session.proxies = False, {"http": proxy.url}
        raised = failure(server, chat("unasked"), session=session)
    assert len(proxy.requests) == 1 and raised.billed and "cannot connect" not in str(raised)


def test_a_sessions_own_retries_do_not_hide_that_the_request_left(server):
    with requests.Session() as session:
        retries = requests.adapters.Retry(total=0, allowed_methods=None)
        session.mount("http://", requests.adapters.HTTPAdapter(max_retries=retries))
        assert failure(server, CUT, session=session).billed


@pytest.mark.slow
@pytest.mark.parametrize("sent", [False, True], ids=["in the handshake", "after the request"])
def test_a_tls_failure_is_billed_only_once_the_request_has_left(sent, tmp_path, monkeypatch):
    import trustme

    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    over = threading.Event()

    def answer_in_clear():
        plain = listener.accept()[0]
        with plain, context.wrap_socket(plain.dup(), server_side=True) if sent else plain.dup() as reader:
            reader.recv(65_536)
            plain.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            over.wait(30)

    with socket.create_server(("127.0.0.1", 0)) as listener, pytest.raises(ProviderError) as raised:
        threading.Thread(target=answer_in_clear, daemon=True).start()
        ask(OpenAI(base_url=f"https://127.0.0.1:{listener.getsockname()[1]}", max_retries=0))
    over.set()
    assert "SSL" in str(raised.value) and (raised.value.billed, raised.value.retryable) == (sent, True)


def test_a_refused_connection_is_retryable_and_free():
    with socket.socket() as closed, pytest.raises(ProviderError, match="cannot connect to 127") as raised:
        closed.bind(("127.0.0.1", 0))
        ask(OpenAI(base_url=f"http://127.0.0.1:{closed.getsockname()[1]}"))
    assert raised.value.retryable and not raised.value.billed


@pytest.mark.parametrize("kind", ["application/json", "text/event-stream"])
@pytest.mark.parametrize("pieces", [None, [HANG], ["\n", 0.01] * 9000], ids=["silent", "stalled", "dripping"])
def test_timeout_s_ends_a_call_that_makes_no_progress(server, pieces, kind):
    raised = failure(server, Reply(pieces, content_type=kind) if pieces else HANG, timeout_s=0.05)
    assert "timeout_s" in str(raised) and raised.retryable and raised.billed


@pytest.mark.parametrize("quoted", [KEY, f"Bearer {KEY}", f"{KEY[:8]}********{KEY[-4:]}", f"****{KEY[-4:]}"])
@pytest.mark.parametrize("status", [200, 401, 500])
def test_a_key_is_in_no_error_log_or_repr(quoted, status, caplog):
    caplog.set_level(logging.DEBUG)
    with Server(then=error(status, f"bad key {quoted}.", NOW, code=quoted)) as server:
        provider = CHAT.provider(server, api_key=f" {KEY}\r\n")
        with pytest.raises(ProviderError, match="bad key") as raised:
            ask(provider)
    assert server.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    shown = traceback.format_exception(raised.type, raised.value, raised.tb)
    assert KEY[-4:] not in f"{shown} {vars(raised.value)} {provider!r} {caplog.text}"


@pytest.mark.parametrize("key", ["sk-abc\ndefghi", "sk-abc defghi", "“sk-abcdefghi”", b"sk-abcdefghi"])
def test_a_mangled_key_is_refused_without_being_shown(key):
    with pytest.raises(ConfigError, match="api_key") as raised:
        OpenAI(api_key=key)
    assert "defghi" not in str(raised.value)


@pytest.mark.parametrize(
    "options",
    [
        {"base_url": "localhost:8000"},
        {"base_url": "http://user:hunter22@host:port/"},
        {"base_url": 8000},
        {"timeout_s": 0},
        {"timeout_s": "5"},
        {"max_retries": -1},
        {"session": "replay.json"},
        {"headers": {"X-Key": "hunter22\nX-Other: 1"}},
        {"api": "completions"},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ConfigError, match=next(iter(options))[:6]) as raised:
        OpenAI(**options)
    assert "hunter22" not in str(raised.value)
