"""What people write out of habit is read as they meant it, or pointed out. Either way the agent loads."""

import pytest

from ezai_lite import GuardrailTripped, load
from ezai_lite.loader import load_directory
from ezai_lite.testing import ScriptedProvider
from tests.loader.support import REFUND, SKILL, faults, tree, write

PRIVATE = "My email is ada@example.com and my card 4111 1111 1111 1111"


@pytest.mark.parametrize(
    "names", ["[EMAIL, CARD]", "[emails, credit cards]", "EMAIL, CARD", "[guardrails.EMAIL, Card]"]
)
def test_redact_takes_the_ready_patterns_by_name(tmp_path, caplog, names):
    write(tmp_path, {"agent.yaml": f"guardrails:\n  - redact: {names}"})
    result = load(tmp_path, provider=ScriptedProvider(["OK"])).run(PRIVATE)
    assert (result.input, caplog.text) == ("My email is [redacted] and my card [redacted]", "")


def test_a_block_list_takes_a_ready_pattern_in_capitals(tmp_path):
    write(tmp_path, {"agent.yaml": "guardrails: [{blocklist: [CARD]}]"})
    agent = load(tmp_path, provider=ScriptedProvider(["OK"]))
    assert agent.run("I lost my card").text == "OK"
    with pytest.raises(GuardrailTripped):
        agent.run(PRIVATE)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r'guardrails: [{blocklist: ["\bpassword\b"]}]', "b is a backspace"),
        (r'output_guardrails: [{redact: ["\bID[0-9]+"]}]', "single quotes"),
        (r'store: "C:\temp\new.db"', "t is a control character"),
        (r'store: "data\runs.db"', "r is a control character"),
        ("tool_choice: requird", "did you mean 'required'?"),
        ("{tools: [add], tool_choice: ad}", "did you mean 'add'?"),
        ("tool_choice: any", "choose from auto, none, required"),
        ("top_p: 90", "from 0 to 1"),
        ("temperature: 70", "from 0 to 2"),
        ("{model: 'anthropic:claude-haiku-4-5', temperature: 1.5}", "from 0 to 1"),
        ("reasoning: true", "reasoning is an effort"),
        ("reasoning: hihg", "reasoning is an effort"),
        ("limits: {timeout_s: 0}", "leave the key out"),
        ("model: \u201copenai:gpt-4o\u201d", "curly quotes"),
        ("store: \u2018hunter2.db\u2019", "curly quotes"),
    ],
)
def test_a_setting_that_cannot_work_loads_with_a_warning_and_fails_a_strict_check(
    tmp_path, caplog, text, expected
):
    [line] = faults(tmp_path, {"agent.yaml": f"# A comment.\n{text}"}, strict=True)
    assert line.startswith("agent.yaml:2: ") and expected in line and "hunter2" not in line
    load(tmp_path).close()
    assert expected in caplog.text


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("schedules/a.yaml", "input: Post the digest to #ops and tag Bob\ncron: '@daily'", "in quotes"),
        ("schedules/a.yaml", "input: Close ticket # 12\ncron: '@daily'", "in quotes"),
        ("schedules/a.yaml", "timezone: EST\ninput: Go\ncron: '@daily'", "no summer time"),
        ("agent.yaml", "description: #1 in support", "so description ends there"),
        ("agent.yaml", "mcp:\n- name: a\n  command: x\n  env:\n    CHANNEL: #ops", "so CHANNEL ends there"),
        ("agent.yaml", "guardrails: [{redact: [EMAIL, PHONE]}]", "the word 'PHONE' itself"),
        ("agent.yaml", "guardrails: [{blocklist: [email]}]", "write EMAIL"),
        ("agent.yaml", "guardrails:\n- blocklist: secret, password", "one pattern"),
        ("agent.yaml", "guardrails: [{blocklist: [/secret/i]}]", "the pattern alone"),
        ("agent.yaml", "model: gpt\u20114o", "U+2011 (non-breaking hyphen)"),
        ("agent.yaml", "{provider: ollama, temperature: 3}", "from 0 to 2"),
        ("agent.yaml", "skip: {schedules: [history]}", "did you mean 'schedule'?"),
        ("agent.yaml", "store: true", "a SQLite file named 'true'"),
        ("AGENTS.md", "", "write 'instructions: AGENTS.md'"),
        ("CLAUDE.md", "", "write 'instructions: CLAUDE.md'"),
        (".mcp.json", "{}", "write 'mcp: .mcp.json'"),
        (".vscode/mcp.json", "{}", "write 'mcp: .vscode/mcp.json'"),
        (".claude/skills/a/SKILL.md", SKILL.format("a"), "write 'skills: [.claude/skills]'"),
        ("tools.py", "raise SystemExit", "tools.py: this is not read"),
        ("shop.py", REFUND, "shop.py: this is not read"),
        ("tools/shop/refunds.py", REFUND, "directly in tools/"),
        ("Schedules.yaml", "", "move it into schedules/"),
        ("schedules/daily/x.yaml", "", "directly in schedules/"),
        ("schedules/x.json", "", "directly in schedules/"),
        (".env.txt", "", "name it .env"),
    ],
)
def test_what_is_doubtful_is_one_warning(tmp_path, caplog, name, text, expected):
    loaded = load_directory(write(tmp_path, {"agent.yaml": "", name: text}), offline=True, strict=True)
    [warning] = caplog.messages
    assert expected in warning
    assert (loaded.agent.instructions, loaded.agent.tools) == (None, ())


def test_a_sound_directory_gets_no_warning(tmp_path, caplog):
    files = {
        "agent.yaml": r"""
            description: For C# and F#  # who it is for
            model: gpt-4o #cheap
            top_p: 1
            reasoning: low
            tool_choice: handoff_a
            extra: {stop: ["\n\e"]}
            guardrails: [{blocklist: ["\\bpassword\\b", '\bpin\b']}]
        """,
        "schedules/a.yaml": 'cron: "@daily"\ninput: "Post to #ops:\\nnow \u2014 please" #later',
        "schedules/README.md": "",
        "schedules/_old/a.yaml": "",
        "tools/shop.py": "from .lib import refunds\nfrom ezai_lite import tool\n@tool\ndef f(): ...",
        "tools/lib/refunds.py": REFUND,
        "subagents/a/instructions.md": "",
    }
    load_directory(write(tmp_path, files), strict=True)
    assert caplog.messages == []


@pytest.mark.parametrize(
    ("word", "kept"), [("false", False), ("None", False), ("off", False), ("memory", True)]
)
def test_a_word_for_no_store_makes_no_file_but_an_existing_one_is_still_used(tmp_path, caplog, word, kept):
    before = tree(write(tmp_path, {"agent.yaml": f"store: {word}"}))
    with load(tmp_path, provider=ScriptedProvider(["OK"])) as agent:
        agent.run("Hi")
        assert (agent.store is not None, tree(tmp_path)) == (kept, before)
    with load(
        write(tmp_path, {"agent.yaml": f"store: ./{word}"}), provider=ScriptedProvider(["OK"])
    ) as agent:
        agent.run("Earlier")
    with load(write(tmp_path, {"agent.yaml": f"store: {word}"})) as agent:
        assert agent.store.runs()[0].input == "Earlier"
    assert f"the store is the file {word!r}" in caplog.text


@pytest.mark.parametrize(
    ("zone", "guess"),
    [
        *[
            (zone, None)
            for zone in ("PST", "UTC+2", "GMT-5", "IST", "Asia/Mumbai", "Asia/Beijing", "Portland")
        ],
        ("Europe/Lodnon", "Europe/London"),
        ("new york", "America/New_York"),
    ],
)
def test_a_time_zone_is_suggested_only_for_a_slip_in_its_spelling(tmp_path, zone, guess):
    [line] = faults(
        tmp_path, {"agent.yaml": "", "schedules/a.yaml": f"cron: '@daily'\ninput: Go\ntimezone: {zone}"}
    )
    assert (f"did you mean {guess!r}" if guess else "not an abbreviation or an offset") in line


def test_instructions_may_name_another_file(tmp_path, caplog):
    [line] = faults(tmp_path, {"AGENTS.md": "Be kind.\n"})
    assert "write 'instructions: AGENTS.md'" in line
    assert load(write(tmp_path, {"agent.yaml": "instructions: AGENTS.md"})).instructions == "Be kind."
    assert not caplog.text
    assert load(write(tmp_path, {"instructions.md": "Old."})).instructions == "Be kind."
    assert "instructions.md: this is not read" in caplog.text
    [line] = faults(tmp_path, {"agent.yaml": "instructions: AGENT.md"})
    assert line == "agent.yaml:1: there is no file 'AGENT.md'; did you mean 'AGENTS.md'?"


@pytest.mark.parametrize("cap", ["max_usd", "max_total_tokens"])
def test_a_cap_that_was_left_empty_is_pointed_out(tmp_path, caplog, cap):
    load_directory(write(tmp_path, {"agent.yaml": f"limits:\n  {cap}:\n"}))
    assert [f"{cap} has no value" in message for message in caplog.messages] == [True]
