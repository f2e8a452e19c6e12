"""The whole loop on a real model, through Ollama's Chat Completions endpoint."""

import pytest

from ezai_lite import Agent, Limits, Settings
from ezai_lite.providers import OpenAI

QUESTION = "What is 1234 + 4321? Use the add tool."


@pytest.fixture
def added():
    return []


@pytest.fixture
def agent(ollama_url, added):
    def add(a: int, b: int) -> int:
        """Add two integers."""
        added.append((a, b))
        return a + b

    provider = OpenAI(base_url=f"{ollama_url}/v1")
    settings = Settings(temperature=0, max_tokens=80)
    yield Agent(model="smol", provider=provider, tools=[add], settings=settings, limits=Limits(max_turns=3))
    provider.close()


def check(result, added):
    assert added == [(1234, 4321)]
    assert [(call.name, call.output) for call in result.calls] == [("add", "5555")]
    assert "5555" in result.text.replace(",", "")
    assert result.status == "done"
    assert result.usage.input > result.usage.output > 0
    assert result.cost is None


def test_the_model_calls_a_tool_and_answers(agent, added):
    check(agent.run(QUESTION), added)


def test_the_same_run_streams_its_answer_in_pieces(agent, added):
    events = list(agent.stream(QUESTION))
    check(events[-1].result, added)
    pieces = [event.text for event in events if event.kind == "text_delta"]
    assert len(pieces) > 1
    assert "".join(pieces) == events[-1].result.text
    stages = " ".join(event.kind for event in events if event.kind != "text_delta")
    assert stages == "run_start llm_start llm_done tool_start tool_done llm_start llm_done run_done"


def test_history_continues_a_conversation(agent):
    agent = agent.replace(tools=[])
    first = agent.run("My name is Ada. Greet me in three words.")
    assert "Ada" in agent.run("What is my name?", history=first.messages).text
