import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ezai_lite import Agent, ConfigError, File, GuardrailTripped, Handoff, Lazy, SQLiteStore
from ezai_lite.guardrails import CARD, EMAIL, blocklist, max_chars, redact
from ezai_lite.testing import ScriptedProvider, call
from ezai_lite.tracing import Recorder


def test_max_chars_passes_the_limit_and_rejects_one_more():
    assert max_chars(3)("abc") is None
    with pytest.raises(GuardrailTripped, match="has 4 characters; the limit is 3"):
        max_chars(3)("abcd")


@pytest.mark.parametrize("text", ["a Falcon b", "ｆａｌｃｏｎ", "fal\u200bcon"])
def test_blocklist_rejects_without_quoting(text):
    with pytest.raises(GuardrailTripped, match=r"^the text matches pattern 2 of the block list$"):
        blocklist("eagle", r"\bfalcon\b")(text)


def test_blocklist_passes_what_no_pattern_matches():
    assert (
        blocklist(r"\bfalcon\b", re.compile("Eagle"), "x*", CARD)("falconry eagle 4111111111111112") is None
    )


@pytest.mark.parametrize(
    "secret",
    [
        "ada.l+x@mail.example.co.uk",
        "o'brien@example.ie",
        "josé@müller.de",
        "4111111111111111",
        "4111 1111 1111 1111",
        "5555-5555-5555-4444",
        "3782 822463 10005",
        "sk-proj-" + "aB3_" * 10,
        "AIza" + "b" * 35,
        "AKIA" + "A1" * 8,
        "ghp_" + "c" * 36,
        "eyJ" + "a" * 12 + "." + "b" * 12 + ".c-d",
        "-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY-----",
    ],
)
@pytest.mark.parametrize(
    "around", ["{}", "Use {}.", "'{}', ok", "请联系{}谢谢", "in 2023 {} 123", "key={}\n"]
)
def test_redact_hides_the_secret_and_only_that(secret, around):
    assert redact()(around.format(secret)) == around.format("[redacted]")


@pytest.mark.parametrize(
    "text",
    [
        "order 4111111111111112",
        "0.4111111111111111",
        "at 1700000000004 ms",
        "left-pad@1.2.3 and @handle",
        "risk-assessment-for-the-whole-team",
        "the bearer of bad news",
    ],
)
def test_redact_leaves_lookalikes(text):
    assert redact()(text) is None


def test_redact_merges_overlapping_matches_and_takes_its_replacement_literally():
    assert redact("ada", EMAIL, "red", replacement=r"\1red")("ada@example.com, ADA") == r"\1red, \1red"
    assert redact()("Authorization: Bearer " + "t" * 30) == "Authorization: Bearer [redacted]"


@pytest.mark.slow
@pytest.mark.parametrize(
    "unit",
    ["a", "a.", "a@", "a'", "@a-", "4", "4112 ", "sk- ", "eyJ", "eyJaaaaaaaa-", "Bearer ", "-----BEGIN "],
)
def test_the_ready_patterns_get_through_a_megabyte_of_near_misses(unit):
    """At quadratic cost this would take hours."""
    assert redact()("x@" + unit * (1_000_000 // len(unit))) is None


@given(st.lists(st.sampled_from([*"a1@.-' é٣", "4111 ", "1111", "sk-", "ada@example.com"])).map("".join))
def test_a_redacted_text_keeps_no_address_that_stood_alone(text):
    assert "bob@" not in redact()(f"{text} bob@example.com {text}")


@pytest.mark.parametrize(
    "make",
    [
        lambda: max_chars(0),
        lambda: max_chars("10"),
        blocklist,
        lambda: blocklist(""),
        lambda: blocklist(["a", "b"]),
        lambda: blocklist("("),
        lambda: redact(re.compile(b"a")),
        lambda: redact(replacement=None),
    ],
)
def test_a_wrong_argument_is_a_config_error(make):
    with pytest.raises(ConfigError):
        make()


# Through an agent


@pytest.fixture
def store(tmp_path):
    store = SQLiteStore(tmp_path / "runs.db")
    yield store
    store.close()


def on_disk(folder):
    return b"".join(path.read_bytes() for path in folder.glob("runs.db*") if path.is_file())


def lookup() -> str:
    return "found"


PARTS = [str, lambda text: Lazy(lambda: text), lambda text: File(data=text.encode(), name="a.txt")]


@pytest.mark.parametrize("part", PARTS)
def test_rejected_input_reaches_neither_model_nor_store(part, store, tmp_path):
    provider = ScriptedProvider([])
    agent = Agent(provider=provider, store=store, guardrails=[blocklist("falcon")])
    with pytest.raises(GuardrailTripped, match="pattern 1"):
        agent.run(["fine", part("project falcon")], session_id="s")
    assert provider.requests == []
    assert b"falcon" not in on_disk(tmp_path)


@pytest.mark.parametrize("part", PARTS)
def test_rewritten_input_is_all_that_model_and_store_see(part, store, tmp_path):
    provider = ScriptedProvider(["ok"])
    agent = Agent(provider=provider, store=store, guardrails=[redact(), blocklist("@"), max_chars(99)])
    result = agent.run(part("I am ada@example.com"), session_id="s")
    assert provider.requests[0].messages[-1].text == "I am [redacted]"
    assert b"[redacted]" in on_disk(tmp_path) and b"ada@" not in on_disk(tmp_path)
    assert [
        (s.attributes["guardrail"], s.attributes["outcome"]) for s in result.spans if s.name == "guardrail"
    ] == [
        ("redact", "rewrote"),
        ("blocklist", "passed"),
        ("max_chars(99)", "passed"),
    ]


def test_a_stream_and_the_store_get_only_the_rewritten_answer(store, tmp_path):
    agent = Agent(
        provider=ScriptedProvider(["Write to ada@example.com now"]), store=store, output_guardrails=[redact()]
    )
    events = list(agent.stream("Hi", session_id="s"))
    assert "".join(e.text for e in events if e.kind == "text_delta") == "Write to [redacted] now"
    assert events[-1].result.text == "Write to [redacted] now"
    assert "ada@" not in repr([vars(event) for event in events])
    assert b"ada@" not in on_disk(tmp_path)


def test_a_rejected_answer_is_paid_for_but_never_shown_or_stored(store, tmp_path):
    recorder = Recorder()
    agent = Agent(
        provider=ScriptedProvider(["project falcon"]), store=store, output_guardrails=[blocklist("falcon")]
    )
    with pytest.raises(GuardrailTripped) as caught:
        list(agent.stream("Hi", session_id="s", hooks=[recorder]))
    assert caught.value.result.usage.output > 0
    assert "falcon" not in repr([vars(event) for event in recorder.events])
    assert "falcon" not in str(caught.value.result.to_dict())
    assert b"falcon" not in on_disk(tmp_path)


def test_text_beside_tool_calls_is_no_answer():
    seen = []
    provider = ScriptedProvider([["Looking", call("lookup")], "Found it"])
    Agent(provider=provider, tools=[lookup], output_guardrails=[seen.append]).run("Hi")
    assert seen == ["Found it"]


@pytest.mark.parametrize("stage", ["guardrails", "output_guardrails"])
@pytest.mark.parametrize("broken", [int, lambda text: False])
def test_a_broken_guardrail_fails_closed_without_quoting_the_text(stage, broken):
    with pytest.raises(GuardrailTripped) as caught:
        Agent(provider=ScriptedProvider(["falcon"]), **{stage: [broken]}).run("falcon")
    assert "falcon" not in str(caught.value)


def test_after_a_shared_handoff_both_agents_output_guardrails_apply():
    billing = Agent(name="billing", output_guardrails=[redact("one")])
    provider = ScriptedProvider([call("handoff_billing"), "one two three"])
    result = Agent(provider=provider, handoffs=[billing], output_guardrails=[redact("two")]).run("Hi")
    assert (result.agent, result.text) == ("billing", "[redacted] [redacted] three")


def test_a_delegates_tripped_guardrail_is_a_tool_error_for_its_parent():
    helper = Agent(
        name="helper", provider=ScriptedProvider(["falcon"]), output_guardrails=[blocklist("falcon")]
    )
    provider = ScriptedProvider([call("handoff_helper", task="Go"), "Sorry"])
    result = Agent(provider=provider, handoffs=[Handoff(helper, mode="fresh")]).run("Hi")
    assert result.text == "Sorry"
    assert "block list" in result.calls[0].error and "falcon" not in result.calls[0].error
