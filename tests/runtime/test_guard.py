"""Ways around a guardrail. The guardrails' own tests are in tests/test_guardrails.py."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ezai_lite import ConfigError, GuardrailTripped
from ezai_lite.guardrails import blocklist, redact
from tests.agents import reply, scripted


@pytest.mark.parametrize(
    "answer", [r'["Write to:\nada@example.com"]', r'["Write to:\nada\u0040example.com"]']
)
def test_json_escapes_hide_nothing_from_a_guardrail(answer):
    agent = scripted(answer, output_type=list[str], output_guardrails=[redact()])
    assert agent.run("x").output == ["Write to:\n[redacted]"]
    with pytest.raises(GuardrailTripped):
        scripted(answer, output_type=list[str], output_guardrails=[blocklist(r"\bada@")]).run("x")


@given(st.text('\\"/\n\t\0 nué🌦'), st.booleans())
def test_rewriting_one_part_of_a_json_answer_leaves_the_rest_as_it_was(text, ascii_only):
    answer = json.dumps([text, "SECRET"], ensure_ascii=ascii_only)
    agent = scripted(answer, output_type=list[str], output_guardrails=[redact("SECRET")])
    assert agent.run("x").output == [text, "[redacted]"]


def test_the_first_part_of_a_cut_answer_is_in_no_event():
    agent = scripted(reply("Mail ada@example.com", finish="length"), " now.", output_guardrails=[redact()])
    events = list(agent.stream("x"))
    assert events[-1].result.text == "Mail [redacted] now." and "ada@" not in repr(list(map(vars, events)))


def test_the_store_keeps_no_trace_of_what_was_redacted_and_still_knows_a_redelivery(store):
    agent = scripted("ok", "ok", guardrails=[redact(r"\d{4}")], store=store)
    results = [agent.run(f"PIN {pin}", run_id=pin) for pin in ("1234", "9876")]
    assert len({result.to_dict()["journal"][result.run_id][0]["digest"] for result in results}) == 1
    assert agent.run("PIN 1234", run_id="1234").text == "ok"
    with pytest.raises(ConfigError, match="another input"):
        agent.run("Something else", run_id="1234")
