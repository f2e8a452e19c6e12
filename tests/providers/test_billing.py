"""Which failures may have cost money, and when a call is given more attempts."""

import pytest

from ezai_lite import Agent, LimitExceeded, Limits, Model, ProviderError, RateLimitError
from tests.providers.dialects import CHAT, ask
from tests.server import CUT, RESET, Reply, Server, chat, chunk, error, sse

ENDINGS = [
    *[(error(status), False) for status in (301, 400, 401, 402, 404, 409, 413, 429, 501, 503, 529)],
    *[(error(status), True) for status in (408, 424, 499, 500, 502, 504, 520, 524)],
    (error(503, "upstream connect error or disconnect/reset before headers"), True),
    (error(400, code="tool_use_failed", failed_generation="{"), True),
    (error(500, "the input length exceeds the context length"), False),
    (error(200, code=429), False),
    (error(200, code=502), True),
    (Reply("<html>"), True),
    (Reply(["{", CUT]), True),
    (Reply(["{"], headers={"Content-Length": "1, 2"}), True),
    (RESET, True),
]


def billed(server, dialect, step, stream):
    server.steps[:] = [step]
    provider = dialect.provider(server, max_retries=0)
    with pytest.raises(ProviderError) as raised:
        ask(provider, stream=stream)
    provider.close()
    return raised.value.billed


@pytest.mark.slow
def test_every_ending_says_whether_it_may_have_been_billed(server, dialect, stream):
    assert [billed(server, dialect, step, stream) for step, _ in ENDINGS] == [paid for _, paid in ENDINGS]


def test_a_stream_that_ends_at_any_event_was_billed(server, dialect):
    limited = {"type": "error", "error": {"type": "rate_limit_error", "message": "Slow down"}}
    for count in range(2, len(dialect.events) - 3):
        for ending in (CUT, limited):
            assert billed(server, dialect, dialect.reply([*dialect.events[:count], ending]), True)


def test_a_limit_that_strikes_in_the_middle_of_a_call_was_billed(server):
    half = chunk(tool_calls=[{"index": 0, "id": "a", "function": {"name": "f", "arguments": "{"}}])
    assert billed(server, CHAT, sse(half, {"error": {"code": 429}}), True)


def test_a_gateway_that_times_out_after_billing_cannot_pass_the_cap():
    with Server(then=error(504)) as server, pytest.raises((LimitExceeded, ProviderError)):
        provider = CHAT.provider(server, max_retries=9)
        Agent(
            model=Model("m", input_cost=3, output_cost=15), provider=provider, limits=Limits(max_usd=0.05)
        ).run("Hi")
    assert 0 < sum(request.json["max_tokens"] for request in server.requests) * 15e-6 <= 0.05


def attempts(failure, sibling_model, **options):
    """How often a call is tried when it fails 8 times, and a sibling succeeds during each wait."""

    def step(request):
        if request.json["messages"][0]["content"] == "sibling":
            return chat("ok")
        mine.append(request)
        return failure if len(mine) <= 8 else chat("ok")

    mine = []
    with Server(then=step) as server:
        provider = CHAT.provider(server, **options)
        try:
            ask(provider, on_retry=lambda *_: ask(provider, "sibling", model=sibling_model))
        except ProviderError as raised:
            assert isinstance(raised, RateLimitError) == (failure.status == 429)
    return len(mine)


@pytest.mark.parametrize(
    ("failure", "sibling_model", "options", "tries"),
    [
        (error(429), "m", {}, 9),
        (error(529), "m", {}, 9),
        (error(429), "another", {}, 3),
        (error(504), "m", {}, 3),
        (error(429), "m", {"max_retries": 0}, 1),
        (error(429, code="insufficient_quota"), "m", {}, 1),
    ],
    ids=["rate limit", "overloaded", "another model", "billed", "no retries", "empty account"],
)
def test_free_retries_are_forgiven_while_a_sibling_succeeds(failure, sibling_model, options, tries):
    assert attempts(failure, sibling_model, **options) == tries


@pytest.mark.slow
def test_forgiveness_ends_after_timeout_s():
    assert attempts(error(429, headers={"retry-after-ms": "300"}), "m", timeout_s=1) < 9
