"""The stand-in that the manual runs on is understood by every provider."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Literal, Optional

import pytest

from ezai_lite import Agent, providers
from tests.agents import add
from tests.examples import stand_in
from tests.server import Server


@dataclass
class Part:
    kind: Literal["bolt", "nut"]
    price: Decimal
    due: Optional[date]
    parts: list["Part"]


@pytest.fixture(autouse=True)
def vendors(no_real_provider, monkeypatch):
    with Server(then=stand_in.answer) as server:
        for name, value in stand_in.variables(server.url).items():
            monkeypatch.setenv(name, value)
        yield


@pytest.mark.parametrize("vendor", [*stand_in.BASES, "ollama", "responses"])
def test_it_answers_in_text_or_to_a_schema_whole_or_streamed(vendor):
    agent = Agent(provider=providers.OpenAI(api="responses") if vendor == "responses" else vendor)
    typed = agent.replace(output_type=list[date])
    for each, expected in [
        (agent, stand_in.TEXT),
        (typed, [date(2030, 1, 2)]),
        (typed.replace(tools=[add], model="unlisted"), [date(2030, 1, 2)]),
    ]:
        assert each.run("Hi").output == list(each.stream("Hi"))[-1].result.output == expected
    part = agent.replace(output_type=Part).run("Hi").output
    assert (part.kind, part.price, part.due) == ("bolt", 1, date(2030, 1, 2))


@pytest.mark.parametrize("vendor", ["OpenAI", "OpenRouter", "Gemini", "Ollama"])
def test_it_embeds(vendor):
    assert getattr(providers, vendor)().embed(["a", "bc"], dimensions=2).vectors == [[1, 2], [2, 3]]
