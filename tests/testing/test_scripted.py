from dataclasses import dataclass

import pytest

from ezai_lite import Agent, Message
from ezai_lite.testing import ScriptedProvider, call
from tests.agents import add


def test_a_step_may_mix_text_and_calls_or_look_at_the_request():
    provider = ScriptedProvider(
        [["Adding.", call("add", a=1, b=2)], lambda request: request.messages[-1].text]
    )
    result = Agent(provider=provider, tools=[add]).run("x")
    provider.assert_done()
    assert [m.text for m in result.messages] == ["x", "Adding.", "3", "3"]


def test_unexpected_and_unused_steps_are_reported():
    with pytest.raises(AssertionError, match="no step for request 2"):
        Agent(provider=ScriptedProvider([call("add", a=1, b=2)]), tools=[add]).run("x")
    with pytest.raises(AssertionError, match=r"1 scripted steps were not used.*spare"):
        ScriptedProvider(["spare"]).assert_done()


def test_a_stream_gives_reasoning_and_then_the_text_in_pieces():
    provider = ScriptedProvider([Message("assistant", " a b\n", reasoning="Hm.")])
    deltas = [(e.kind, e.text) for e in Agent(provider=provider).stream("x") if e.kind.endswith("delta")]
    assert deltas == [("reasoning_delta", "Hm."), *[("text_delta", text) for text in (" ", "a ", "b\n")]]


def test_any_other_object_is_a_structured_answer():
    @dataclass
    class Reply:
        urgent: bool

    agent = Agent(provider=ScriptedProvider([Reply(True), {"urgent": False}]), output_type=Reply)
    assert [agent.run("x").output for _ in range(2)] == [Reply(True), Reply(False)]
