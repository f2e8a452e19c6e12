import pytest

from ezai_lite import Agent, Limits, Message, models
from ezai_lite.core.completion import Completion, Request
from ezai_lite.core.errors import AuthError, ConfigError, LimitExceeded, ProviderError
from ezai_lite.core.usage import Usage
from ezai_lite.providers import Fallback, resolve
from tests.providers.dialects import ANTHROPIC, CHAT, NOW, TEXT, ask
from tests.server import CUT, HANG, RESET, Server, chat, chunk, error, sse


@pytest.fixture
def server(monkeypatch):
    with Server(then=ANTHROPIC.turn) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        yield server


def both():
    return Fallback("openai:gpt-4o", "anthropic:claude-sonnet-4-6")


@pytest.mark.parametrize("outage", [error(503), error(429), error(429, code="insufficient_quota"), RESET])
def test_an_outage_moves_on_at_once_and_the_answer_has_its_own_price(server, outage, stream):
    server.steps, heard = [outage], []
    completion = ask(both(), stream=stream, on_retry=lambda _, delay_s: heard.append(delay_s))
    model = models.get("anthropic:claude-sonnet-4-6")
    assert (completion.text, completion.model, completion.cost) == (TEXT, model, model.cost(Usage(40, 12)))
    assert [request.json["model"] for request in server.requests] == ["gpt-4o", model.id] and heard == [0]


@pytest.mark.parametrize(("step", "kind"), [(error(401), AuthError), (sse(chunk("a"), CUT), ProviderError)])
def test_a_mistake_or_output_already_seen_stops_it(server, step, kind):
    server.steps = [step]
    with pytest.raises(kind):
        ask(both(), stream=True)
    assert len(server.requests) == 1


def test_on_retry_may_forbid_the_move(server):
    def forbid(error, delay_s):
        raise LimitExceeded

    server.steps = [error(503)]
    with pytest.raises(LimitExceeded):
        ask(both(), on_retry=forbid)
    assert len(server.requests) == 1


def test_an_instance_and_the_last_entry_use_their_own_retries(server):
    server.then = error(503, headers=NOW)
    with pytest.raises(ProviderError):
        ask(Fallback((CHAT.provider(server, max_retries=1), "a"), ("anthropic", "b")))
    assert [request.json["model"] for request in server.requests] == list("aabbb")


def test_a_custom_entry_needs_only_complete(server, stream):
    class Bare:
        def complete(self, request):
            return Completion(Message.assistant(request.model.id), usage=Usage(1_000_000))

    server.steps = [error(503)]
    provider = Fallback("openai:m", (Bare(), "gpt-4o"))
    completion = ask(provider, stream=stream)
    assert (completion.text, completion.cost) == ("gpt-4o", 2.5)
    assert not provider.native_output(completion.model, False)


def test_it_lists_every_model_that_might_answer(server):
    provider, model = resolve(provider=Fallback(both(), "openai:m"))
    assert [each.id for each in provider.fallback_models] == [model.id, "claude-sonnet-4-6", "m"]
    assert both().native_output(model, True)


def test_closing_its_stream_closes_the_connection(server):
    server.steps = [sse(chunk("a"), HANG), chat("ok")]
    provider = both()
    pieces = provider.stream(Request("m", [Message.user("Hi")]))
    next(pieces)
    pieces.close()
    provider.close()
    assert server.requests[0].left.wait(30) and ask(provider).text == "ok"


@pytest.mark.parametrize("entries", [(), (["openai:a", "xai:b"],)])
def test_entries_are_given_one_by_one(entries):
    with pytest.raises(ConfigError, match="one by one"):
        Fallback(*entries)


class Plain:
    """A user's own provider, with attributes that a Fallback and the built-in providers might have too."""

    def __init__(self):
        self.entries, self.models, self.asked, self.closed = [], ["a"], [], False

    def describe(self):
        return "mine"

    def complete(self, request):
        self.asked.append(request.model.id)
        return Completion(Message.assistant("ok"))

    def close(self):
        self.closed = True


def test_a_users_own_provider_keeps_its_attributes_its_unknown_cost_and_its_life():
    own = Plain()
    assert Agent(model="gpt-4o", provider=own, limits=Limits(max_usd=1)).run("Hi").cost is None
    chain = Fallback((own, "gpt-4o"))
    assert Agent(provider=chain).run("Hi").cost is None
    chain.close()
    assert (own.asked, own.closed) == (["gpt-4o", "gpt-4o"], False)
