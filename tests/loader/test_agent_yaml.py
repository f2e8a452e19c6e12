"""Every key of agent.yaml reaches the Agent, and has its effect on a run."""

import pytest

from ezai_lite import GuardrailTripped, Limits, Registry, Settings, SQLiteStore, Usage, load, tool
from ezai_lite.loader import load_directory
from ezai_lite.providers import OpenAI
from ezai_lite.testing import ScriptedProvider, call
from tests.loader.support import REFUND, SKILL, names, write
from tests.server import Server, chat


def test_instructions_alone_make_an_agent_named_after_its_folder(tmp_path):
    provider = ScriptedProvider(["Hello."])
    agent = load(write(tmp_path / "greeter", {"instructions.md": "Be kind.\n"}), provider=provider)
    assert (agent.name, agent.run("Hi").text) == ("greeter", "Hello.")
    assert provider.requests[0].messages[0].text == "Be kind."


def test_keys_become_the_agents_keywords(tmp_path):
    text = """
        name: 2024
        description: Helps.
        provider: OpenAI
        model: gpt-4o
        temperature: 0.7
        top_p: "0.9"
        max_tokens: 1_024
        reasoning: low
        extra: {seed: 7, stop: [END], user: null}
        parallel_tools: no
        max_result_chars: 500
        limits: {max_turns: 5, max_usd: 0.50}
        compaction: {at_tokens: 9000, keep_messages: 2}
        skip: {schedule: history}
    """
    agent = load(write(tmp_path, {"agent.yaml": text}))
    assert (agent.name, agent.description) == ("2024", "Helps.")
    assert (agent.provider, agent.model) == ("openai", "gpt-4o")
    assert agent.settings == Settings(0.7, 0.9, 1024, "low", None, {"seed": 7, "stop": ["END"], "user": None})
    assert (agent.parallel_tools, agent.max_result_chars) == (False, 500)
    assert agent.limits == Limits(max_turns=5, max_usd=0.5)
    assert (agent.context.compaction.at_tokens, agent.context.compaction.keep_messages) == (9000, 2)
    assert agent.context.skips("schedule", "history")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("", ["refund"]),
        ("tools: [add, refund]", ["add", "refund"]),
        ("tools: add, http_get", ["add", "http_get"]),
        ("tools: [current_time, remember, forget]", ["current_time", "remember", "forget"]),
        ("tools: []", []),
        ("tools:\n# - refund", []),
    ],
)
def test_tools_is_the_whole_list(tmp_path, line, expected):
    assert names(load(write(tmp_path, {"agent.yaml": line, "tools/shop.py": REFUND}))) == expected


@pytest.mark.parametrize("container", [list, Registry])
def test_the_callers_tools_come_first_and_only_by_name(tmp_path, container):
    def refund(order: str) -> str:
        return "the caller's"

    given = container([refund, tool(lambda: 1, name="unlisted")])
    agent = load(write(tmp_path, {"agent.yaml": "", "tools/shop.py": REFUND}), tools=given)
    assert [each.function for each in agent.tools] == [refund]


def test_needs_approval_pauses_the_run(tmp_path):
    write(tmp_path, {"agent.yaml": "needs_approval: [refund]", "tools/shop.py": REFUND})
    agent = load(tmp_path, provider=ScriptedProvider([call("refund", order="A1"), "Done."]))
    paused = agent.run("Refund A1")
    assert (paused.status, paused.calls) == ("paused", [])
    assert agent.resume(paused, approve=[paused.pending[0].id]).calls[0].output == "refunded A1"


def test_a_subagent_is_no_way_around_its_parents_needs_approval(tmp_path):
    files = {
        "agent.yaml": "needs_approval: [refund]",
        "tools/shop.py": REFUND,
        "subagents/a/agent.yaml": "tools: []",
        "subagents/a/subagents/b/agent.yaml": "tools: [refund, add]",
    }
    model = ScriptedProvider([call("handoff_a"), call("handoff_b"), call("refund", order="A7")])
    with load(write(tmp_path, files), provider=model) as agent:
        assert [item.name for item in agent.run("Refund A7.").pending] == ["refund"]
        assert not agent.handoffs[0].agent.handoffs[0].agent.toolbox["add"].needs_approval


def test_a_model_may_be_given_the_price_that_a_budget_needs(tmp_path):
    with Server(chat("Hi.")) as server:
        text = f"""
            model: {{id: mine, input_cost: 2, output_cost: 4, context_window: 9000}}
            provider: {{name: openai, base_url: "{server.url}"}}
            limits: {{max_usd: 1}}
        """
        with load(write(tmp_path, {"agent.yaml": text})) as agent:
            result = agent.run("Hello")
    assert result.cost == pytest.approx((2 * result.usage.input + 4 * result.usage.output) / 1e6)
    assert (result.cost > 0, agent.model.context_window) == (True, 9000)


def test_a_price_replaces_the_whole_of_the_catalogs_and_keeps_the_rest(tmp_path):
    text = "model: {id: 'gemini:gemini-2.5-pro', input_cost: 1, output_cost: 2}"
    with load(write(tmp_path, {"agent.yaml": text})) as agent:
        assert agent.model.cost(Usage(input=1_000_000, cache_read=500_000, output=1_000_000)) == 3
        assert (agent.model.provider, agent.model.has("tools")) == ("gemini", True)


def test_guardrails_hooks_and_output_type_may_be_the_directorys_own_code(tmp_path):
    files = {
        "agent.yaml": """
            tools: [add]
            guardrails:
              - max_chars: 60
              - blocklist: [secret]
              - redact: true
              - checks.shout
            output_guardrails: [redact]
            output_type: checks.Verdict
            around_tool: checks.intercept
            hooks: [checks.note]
        """,
        "tools/checks.py": """
            from __future__ import annotations
            from dataclasses import dataclass

            @dataclass
            class Verdict:
                who: str

            def shout(text): return text.upper()
            def intercept(call, ctx, proceed): return "intercepted"
            def note(event): note.last = event.kind
        """,
    }
    provider = ScriptedProvider([call("add", a=1, b=2), call("final_answer", who="b@example.com")])
    agent = load(write(tmp_path, files), provider=provider)
    result = agent.run("ask a@example.com")
    assert provider.requests[0].messages[-1].text == "ASK [REDACTED]"
    assert (type(result.output).__name__, result.output.who) == ("Verdict", "[redacted]")
    assert (result.calls[0].output, agent.hooks[0].last) == ("intercepted", "run_done")
    for text in "x" * 61, "a Secret":
        with pytest.raises(GuardrailTripped):
            agent.run(text)


def test_output_type_may_be_a_json_schema(tmp_path):
    text = "output_type: {type: object, properties: {n: {type: integer}}, required: [n]}"
    agent = load(write(tmp_path, {"agent.yaml": text}), provider=ScriptedProvider(['{"n": 3}']))
    assert agent.run("Count").output == {"n": 3}


def test_skills_come_from_the_folder_and_from_listed_paths(tmp_path):
    files = {
        "bot/agent.yaml": "skills: [../common]",
        "bot/skills/refunds.md": SKILL.format("refunds"),
        "bot/skills/tone/SKILL.md": SKILL.format("tone"),
        "bot/skills/broken.md": "no front matter",
        "common/legal.md": SKILL.format("legal"),
    }
    loaded = load_directory(write(tmp_path, files) / "bot")
    assert [skill.name for skill in loaded.agent.skills] == ["refunds", "tone", "legal"]
    assert [problem.split(": ")[0].replace("\\", "/") for problem in loaded.skipped] == ["skills/broken.md"]


def test_subagents_nest_with_their_modes_and_may_name_a_parents_tool(tmp_path):
    files = {
        "agent.yaml": "subagents:\n  researcher: Forked\n  sales:",
        "tools/shop.py": REFUND,
        "subagents/billing/agent.yaml": "tools: [refund]\nsubagents: [audit]",
        "subagents/billing/subagents/audit/instructions.md": "Audit.",
        "subagents/researcher/instructions.md": "Research.",
        "subagents/sales/instructions.md": "Sell.",
    }
    agent = load(write(tmp_path, files))
    found = [(each.agent.name, each.mode, names(each.agent)) for each in agent.handoffs]
    assert found == [("billing", "shared", ["refund"]), ("researcher", "forked", []), ("sales", "shared", [])]
    assert agent.handoffs[0].agent.handoffs[0].agent.instructions == "Audit."


@pytest.mark.parametrize(("own", "asked"), [("", "gpt-4o-mini"), ("model: gpt-4.1", "gpt-4.1")])
def test_model_overrides_the_top_agents_and_a_subagent_without_one_follows(tmp_path, own, asked):
    write(tmp_path, {"agent.yaml": "model: $NOT_SET", "subagents/billing/agent.yaml": own})
    with Server(chat(calls=[("handoff_billing", {})]), chat("Paid.")) as server:
        with load(tmp_path, model="gpt-4o-mini", provider=OpenAI(base_url=server.url)) as agent:
            assert agent.run("Pay").agent == "billing"
        assert [request.json["model"] for request in server.requests] == ["gpt-4o-mini", asked]


def test_a_model_of_another_vendor_overrides_the_provider_too(tmp_path):
    write(tmp_path, {"agent.yaml": "provider: openai\nmodel: gpt-4o"})
    assert load(tmp_path, model="ollama:smol").choose_model()[0].name == "ollama"
    assert load(tmp_path, model="gpt-4.1").provider == "openai"


def test_a_stand_in_provider_answers_for_subagents_of_any_vendor(tmp_path):
    sub = "provider: anthropic\nmodel: anthropic:claude-haiku-4-5"
    write(tmp_path, {"agent.yaml": "model: openai:gpt-4o", "subagents/billing/agent.yaml": sub})
    agent = load(tmp_path, provider=ScriptedProvider([call("handoff_billing"), "Paid."]))
    assert agent.run("Pay").text == "Paid."


def test_provider_may_be_a_server_of_ones_own(tmp_path, monkeypatch):
    text = (
        "model: llama\nprovider:\n  name: openai\n  base_url: $URL\n  api_key: ${KEY}\n  max_retries: ${N:-0}"
    )
    with Server(chat("Hi.")) as server:
        monkeypatch.setenv("URL", server.url)
        monkeypatch.setenv("KEY", "k-123456")
        with load(write(tmp_path, {"agent.yaml": text})) as agent:
            assert (agent.run("Hi").text, agent.provider.max_retries) == ("Hi.", 0)
        assert server.requests[0].headers["Authorization"] == "Bearer k-123456"


def test_a_list_of_models_is_a_fallback(tmp_path):
    agent = load(write(tmp_path, {"agent.yaml": "model: [openai:gpt-4o, ollama:smol]"}))
    assert agent.provider.fallback_entries == ("openai:gpt-4o", "ollama:smol")


def test_the_store_is_beside_agent_yaml_unless_the_caller_brings_one(tmp_path):
    write(tmp_path, {"agent.yaml": "store: data/agent.db"})
    with SQLiteStore(":memory:") as mine:
        with load(tmp_path, provider=ScriptedProvider(["One."]), store=mine) as agent:
            agent.run("First")
        assert len(mine.runs()) == 1
    assert not (tmp_path / "data").exists()
    with load(tmp_path, provider=ScriptedProvider(["Two."])) as agent:
        agent.run("Second")
    assert not (tmp_path / "data/agent.db-wal").exists(), "closing the agent closes its store"
    with SQLiteStore(tmp_path / "data/agent.db") as store:
        assert [result.input for result in store.runs()] == ["Second"]


def test_schedules_are_named_after_their_files_by_default(tmp_path):
    files = {
        "instructions.md": "",
        "schedules/digest.yml": "cron: 0 9 * * mon-fri\ntimezone: Africa/Lagos\ninput: Sum up.\nuser_id: 7",
        "schedules/m.yaml": "- {name: a, cron: 0 1 * * *, input: A}\n- {name: b, cron: 0 2 * * *, input: B}",
        "schedules/_off.yaml": "not: read",
    }
    digest, *others = load_directory(write(tmp_path, files)).schedules
    assert (digest.name, digest.cron, digest.input) == ("digest", "0 9 * * mon-fri", "Sum up.")
    assert (digest.timezone, digest.user_id) == ("Africa/Lagos", "7")
    assert [schedule.name for schedule in others] == ["a", "b"]
