"""A Chat Completions vendor that keeps its own books, at $3 and $15 for a million tokens."""

import json
import threading

from ezai_lite import Agent, Model
from ezai_lite.providers import OpenAI
from tests.server import Server, chat, error

MODEL = Model("m", input_cost=3, output_cost=15)


def price(read, wrote):
    return (3 * read + 15 * wrote) / 1e6


def cap_of(request):
    return request.json.get("max_tokens", 100_000)


def tokens_of(request):
    """A token is four bytes."""
    return len(json.dumps([request.json["messages"], request.json.get("tools")])) // 4


class Vendor(Server):
    """`plan(request)` says what to answer, usually with `self.bill`. With `counts`, it has vLLM's counter."""

    def __init__(self, plan=None, *, counts=False):
        self.plan = plan or self.bill
        self.counts = counts
        self.usd, self.tokens, self.caps = 0.0, 0, []
        self._books = threading.Lock()
        super().__init__(then=self._route)

    def _route(self, request):
        if request.path == "/chat/completions":
            self.caps.append(cap_of(request))
            return self.plan(request)
        if request.path == "/tokenize" and self.counts:
            return {"count": tokens_of(request)}
        return error(404)

    def bill(self, request, wants=20, calls=(), text="ok"):
        """Charge for a reply of `wants` tokens, or of as many as the cap allows, and give that reply."""
        read, wrote = tokens_of(request), min(wants, cap_of(request))
        with self._books:
            self.usd += price(read, wrote)
            self.tokens += read + wrote
        return chat(text, calls, "length" if wrote < wants else None, (read, wrote))

    def agent(self, model=MODEL, **keywords):
        return Agent(model=model, provider=OpenAI(base_url=self.url), **keywords)
