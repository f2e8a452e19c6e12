"""`init`, `validate`, `schedules` and `models`, and the example directory."""

import json
import shutil
from pathlib import Path

import pytest

from tests.loader.support import tree, write
from tests.server import chat, error

EXAMPLE = Path(__file__).parents[2] / "examples" / "filesystem_agent"


@pytest.mark.parametrize(
    ("variable", "expected"),
    [("ANTHROPIC_API_KEY", "anthropic:claude-"), ("OLLAMA_HOST", "ollama:"), ("OTHER", "the configured")],
)
def test_init_makes_a_valid_agent_for_the_configured_provider(ezai, monkeypatch, variable, expected):
    monkeypatch.setenv(variable, "127.0.0.1:1")
    made = ezai("init", "my shop")
    assert ("No provider is configured" in made.err) == (variable == "OTHER")
    assert "ezai run 'my shop'" in made.err
    monkeypatch.delenv(variable)
    checked = ezai("validate", "my shop")
    assert (checked.code, checked.err) == (0, "")
    for words in expected, "refund (needs approval)", "returns", "writer (fresh)", "morning (0 9":
        assert words in checked.out


@pytest.mark.parametrize("name", ["agent.yaml", "agent.yml", "schedules/morning.yaml"])
def test_init_overwrites_nothing_and_then_writes_nothing(ezai, tmp_path, name):
    before = tree(write(tmp_path, {name: "mine"}))
    assert ezai("init", ".").code == 1
    assert (tree(tmp_path), (tmp_path / name).read_text()) == (before, "mine")


def test_validate_prints_every_fault_and_fails(ezai, shop):
    write(shop, {"agent.yaml": "modle: x\ntools: [refnd]"})
    failed = ezai("validate", "shop")
    assert (failed.code, failed.out) == (1, "")
    assert failed.err.splitlines() == [
        "error: agent.yaml:1: unknown key 'modle'; did you mean 'model'?",
        "error: agent.yaml:2: no tool 'refnd'; did you mean 'refund'?",
    ]


def test_validate_fails_for_a_skill_that_a_run_goes_without(ezai, shop, model):
    write(shop, {"skills/bad.md": "No front matter."})
    model.steps.append(chat("Hi."))
    checked, ran = ezai("validate", "shop"), ezai("run", "shop", "Hi")
    assert (checked.code, ran.code) == (1, 0)
    assert "bad.md: no front matter" in checked.err


def test_validate_offline_says_what_it_could_not_check(ezai, shop):
    files = {
        "agent.yaml": """
            store: $NO_DATABASE
            skills: [{source: "https://127.0.0.1:1/a.md"}]
            mcp:
              - {name: a, command: not-a-program}
              - {name: b, url: "${NO_URL}"}
        """,
        "channels/http.yaml": "host: 192.0.2.1",
    }
    write(shop, files)
    checked = ezai("validate", "shop", "--offline", "--allow-host", "127.0.0.1:1", "--cache-dir", "cache")
    assert (checked.code, checked.out.splitlines()[-1]) == (0, "OK")
    assert [line.split(":")[0] for line in checked.err.splitlines()] == ["not checked"] * 6
    for words in (
        "NO_DATABASE",
        "not in the cache",
        "MCP server 'a'",
        "MCP server 'b'",
        "NO_URL",
        "EZAI_TOKEN",
    ):
        assert words in checked.err


def test_schedules_lists_the_next_times_without_a_model(ezai, shop, model):
    write(shop, {"schedules/eve.yaml": "cron: 59 23 31 12 *\ntimezone: Africa/Lagos\ninput: Count down."})
    listed = ezai("schedules", "shop", "--list")
    assert "-12-31 23:59 WAT  Count down." in listed.out
    assert "09:00 UTC" in listed.out
    assert not model.requests


@pytest.mark.parametrize(
    ("step", "code", "out", "err"),
    [
        (chat("Friday."), 0, "Friday.\n", "is done"),
        (chat(calls=[("refund", {"order_id": "A200"})]), 3, "", "ezai resume shop"),
        (error(400, "no such model"), 1, "", "no such model"),
    ],
)
def test_one_schedule_can_be_fired_by_hand(ezai, shop, model, step, code, out, err):
    model.steps.append(step)
    fired = ezai("schedules", "shop", "--run", "morning")
    assert (fired.code, fired.out, fired.err.count(err)) == (code, out, 1)
    assert json.loads(ezai("runs", "shop", "--json").out)[0]["trigger"] == "schedule"


def test_models_lists_the_catalog_with_prices(ezai):
    rows = [line.split() for line in ezai("models", "GPT-4o", "--provider", "openai").out.splitlines()]
    assert ["openai:gpt-4o", "128,000", "16,384", "2.5", "1.25", "10"] in rows
    assert {model["provider"] for model in json.loads(ezai("models", "--json").out)} >= {"openai", "gemini"}


def test_the_example_uses_every_folder_and_pauses_for_a_large_refund(ezai, model, tmp_path):
    shutil.copytree(EXAMPLE, tmp_path / "support", ignore=shutil.ignore_patterns(".ezai"))
    checked = ezai("validate", "support")
    assert (checked.code, checked.err) == (0, "")
    for words in "complaints, refund-policy", "billing (shared)", "(forked)", "open-orders", "http, inbox":
        assert words in checked.out
    model.steps += [
        chat(calls=[("handoff_billing", {})]),
        chat(calls=[("find_order", {"order_id": "A200"}), ("refund", {"order_id": "A100", "amount_usd": 5})]),
        chat(calls=[("refund", {"order_id": "A200", "amount_usd": 84})]),
    ]
    result = json.loads(ezai("run", "support", "Refund both", "--json").out)
    assert [call["error"] for call in result["calls"]] == [None] * 3
    assert [(item["agent"], item["args"]["amount_usd"]) for item in result["pending"]] == [("billing", 84)]


def test_validate_names_the_tools_that_no_agent_has(ezai, shop):
    (shop / "evals/order-status.yaml").unlink()
    write(shop, {"agent.yaml": "tools: [refund]"})
    checked = ezai("validate", "shop")
    assert (checked.code, checked.err) == (0, "in tools/, but not listed under 'tools': order_status\n")


def test_a_prompt_given_in_place_of_the_directory_is_named(ezai):
    assert "'what is up': no such directory" in ezai("run", "what is up").err


def test_validate_shows_the_instructions_the_workspace_and_where_schedules_deliver(ezai, shop):
    files = {
        "agent.yaml": "instructions: AGENTS.md\nworkspace: {path: ., shell: true}",
        "AGENTS.md": "Help.",
        "schedules/a.yaml": "{cron: '@daily', input: Go, deliver: 'http://127.0.0.1:1/hunter2'}",
    }
    write(shop, files)
    out = ezai("validate", "shop").out
    assert "prompt:     AGENTS.md\n" in out and "workspace:  . (writable; shell under no sandbox)" in out
    assert "a (@daily; delivers to 127.0.0.1)" in out and "hunter2" not in out


@pytest.mark.parametrize(
    ("config", "calls", "code", "words"),
    [
        ("", "refnd", 1, "calls: the agent has no tool 'refnd'; did you mean 'refund'?"),
        ("", "{refund: {order: A1}}", 1, "refund has no argument 'order'"),
        ("mcp: [{name: crm, command: absent}]", "crm_find", 0, "unless it comes with what was not checked"),
        ("workspace: {path: ., allow_commands: [ls]}", "refund", 1, "'ls', which needs 'shell: true'"),
        ("workspace: {path: ., allow_commands: [run_skill_script *]}", "refund", 1, "needs 'scripts: true'"),
        (
            "workspace: {path: ., scripts: true, allow_commands: [run_skill_script a *]}",
            "refund",
            1,
            "no skill",
        ),
        ("workspace: {path: ., scripts: true, allow_commands: ['*']}", "refund", 0, ""),
    ],
)
def test_validate_finds_names_that_lead_nowhere(ezai, shop, config, calls, code, words):
    write(shop, {"agent.yaml": config, "evals/a.yaml": f"input: Hi\ncalls: {calls}"})
    checked = ezai("validate", "shop", "--offline")
    assert (checked.code, words in checked.err) == (code, True), checked.err
