"""Mistakes are reported together, each with its file, its line and a remedy."""

import codecs
import contextlib
import random

import pytest

from ezai_lite import ConfigError, load
from ezai_lite.loader import load_directory
from tests.loader.support import REFUND, SKILL, faults, names, write


def test_all_faults_come_at_once_in_order(tmp_path):
    files = {
        "agent.yaml": """
            modle: gpt-4o
            temperature: warm
            name: a
            name: b
            tools:
              - add
              - refnd
            subagents: {biling: fresh, billing: forkd}
        """,
        "tools/shop.py": REFUND,
        "subagents/billing/agent.yaml": "limits:\n  max_turns: 0\n  max_dollars: 1",
        "schedules/daily.yaml": "input: Go.\ncron: 0 25 * * *",
    }
    *lines, cron, turns, dollars = faults(tmp_path, files)
    assert lines == [
        "agent.yaml:1: unknown key 'modle'; did you mean 'model'?",
        "agent.yaml:2: temperature takes a number, not 'warm'",
        "agent.yaml:4: 'name' is repeated; it is also on line 3",
        "agent.yaml:7: no tool 'refnd'; did you mean 'refund'?",
        "agent.yaml:8: billing cannot be 'forkd'; did you mean 'forked'?",
        "agent.yaml:8: no folder 'biling' in subagents/; did you mean 'billing'?",
    ]
    assert cron.startswith("schedules/daily.yaml:2: cron '0 25 * * *'")
    assert turns.startswith("subagents/billing/agent.yaml:2: max_turns must be")
    assert dollars.startswith("subagents/billing/agent.yaml:3: unknown key 'max_dollars'")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("```yaml\nname: a\n```", "remove the ``` lines"),
        ("Model: gpt-4o", "did you mean 'model'?"),
        ("model: {input_cost: 1}", "'id' must be given"),
        ("model: {id: mine, input_cost: 1}", "'output_cost' must be given"),
        ("model: {id: mine, input_cost: -1, output_cost: 1}", "input_cost must be 0 or more"),
        ("limits: {max_usd: 1}\nmodel: openai:gpt-4o-mimi", "'gpt-4o-mimi'; did you mean 'gpt-4o-mini'?"),
        ("limits: {max_usd: 1}\nmodel: llama3.2\nprovider: ollama", "write model as a map of id, input_cost"),
        ("limits: {max_usd: 1}\nmodel: ['openai:gpt-4o', 'ollama:qwen3']", "none is known for 'qwen3'"),
        ("needs_approval: [git_push]\nmcp: [{name: git, command: git}]", "its server's own needs_approval"),
        ("max_usd: 1", "indent it under 'limits'"),
        ("memory: agent.db", "write 'store: agent.db'"),
        ("instructions: Be kind.", "instructions.md"),
        ("- model: gpt-4o", "this file takes lines of 'key: value', not a list"),
        ("model:gpt-4o", "this file takes lines of 'key: value', not a single value"),
        ("limits: 5", "limits takes lines of 'key: value'"),
        ("name: [a]", "name takes text, not a list"),
        ("name: ''", "name must have 1 to 256 characters"),
        ("max_tokens: 1.5", "max_tokens takes a whole number, not '1.5'"),
        ("max_tokens: 0", "max_tokens must be a whole number of 1 or more"),
        ("temperature: 0,7", "temperature takes a number, not '0,7'"),
        ("temperature: nan", "temperature takes a number"),
        ("limits: {max_usd: $5}", "max_usd takes a number, not '$5'"),
        ("parallel_tools: maybe", "takes true or false"),
        ("provider: antropic", "did you mean 'anthropic'?"),
        ("provider: {base_url: 'http://127.0.0.1:1'}", "'name' must be given"),
        ("provider: {name: gemini, api: chat}", "'api' is for openai and xai"),
        ("{provider: openai, model: 'gemini:x'}", "this model is gemini's, but provider is 'openai'"),
        ("needs_approval: [add]", "this agent has no tool 'add' to approve"),
        ("guardrails: [{blocklist: ['(']}]", "not a valid regex"),
        ("guardrails: [max_chars]", "no guardrail 'max_chars'"),
        ("guardrails: [{max_chars: }]", "needs a value"),
        ("hooks: [audit.log]", "there is no 'audit.log' in tools/"),
        ("compaction: {at_share: 80}", "at_share must be above 0 and at most 1"),
        ("skip: {schedule: [histroy]}", "did you mean 'history'?"),
        ("skills: [nowhere.md]", "no such skill file"),
        ("skills: [{source: github.com/a/b/c.md, ref: main}]", "must be a commit SHA"),
        ("skills: ['https://127.0.0.1/a.md']", "127.0.0.1"),
        ("allowed_hosts: [example.com]", "unknown key 'allowed_hosts'"),
        ("mcp: [{name: a}]", "'command' must be given"),
        ("mcp: [{name: a, transport: http, command: x}]", "'command' is not for transport http"),
        ("mcp: [{name: a, command: x, args: [y]}]", "put the arguments in 'command'"),
        ("mcp: [{name: a, command: x}, {name: a, command: y}]", "two MCP servers are named 'a'"),
        ("mcp: [{name: a, command: x, env: {K: '${NOT_SET}'}}]", "the variable NOT_SET is not set"),
        ("mcp: [{name: a, command: '${oops'}]", "write a variable as ${NAME}"),
        ("store: sqlite:///agent.db", "not a URL"),
        ("name: !!python/object/apply:os.getcwd []", "is not allowed"),
        ("description: Use for: refunds", "put the value in quotes"),
    ],
)
def test_a_mistake_in_agent_yaml_is_one_line(tmp_path, text, expected):
    [line] = faults(tmp_path, {"agent.yaml": f"# A comment.\n{text}"})
    assert line.startswith("agent.yaml:2: ")
    assert expected in line


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("agent.yaml.txt", "", "agent.yaml.txt: this file is not read; name it agent.yaml"),
        ("agents.yaml", "", "agents.yaml: this file is not read; name it agent.yaml"),
        ("agent.yaml", "name: a".encode("utf-16"), "agent.yaml: not UTF-8 text"),
        ("agent.yaml", "name: a".encode("utf-16-le"), "agent.yaml: not UTF-8 text"),
        ("agent.yaml", "#" * 250_001, "agent.yaml: over the limit of 250,000"),
        ("tools", "", "tools: cannot be read as a folder"),
        ("tools/shop.py.txt", "", "tools/shop.py.txt: this file is not read; remove the '.txt'"),
        ("subagents/a.yaml", "", "subagents/a.yaml: a subagent is a folder"),
        ("subagents/a/notes.txt", "", "subagents/a: no agent.yaml or instructions.md here"),
        ("schedules/a.yaml", "input: Go.\ncron: */5 * * * *", "schedules/a.yaml:2: put a cron that starts"),
        ("schedules/a.yaml", "input: Go.\ncron: @daily", "schedules/a.yaml:2: put a cron that starts"),
        ("schedules/a.yaml", "", "schedules/a.yaml:1: 'cron' and 'input' must be given"),
        ("schedules/a.yaml", "input: Go.\ncron: 0 9 * * *\ntimezone: Mars", "schedules/a.yaml:3: "),
        ("channels/teams.yaml", "", "channels/teams.yaml: only http.yaml and slack.yaml are read"),
        ("channels/http.yaml", "prot: 80", "channels/http.yaml:1: unknown key 'prot'; did you mean 'port'?"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_file_that_cannot_be_used_names_the_cause(tmp_path, name, content, expected):
    [line] = faults(tmp_path, {"instructions.md": "", name: content})
    assert line.startswith(expected)


@pytest.mark.parametrize(
    "name", ["instruction.md", "instructions.txt", "Instructions.md.txt", "instructions"]
)
def test_misnamed_instructions_are_not_passed_over(tmp_path, name):
    [line] = faults(tmp_path, {"agent.yaml": "", name: "Never refund."})
    assert line == f"{name}: this file is not read; name it instructions.md"


def test_two_spellings_of_one_file_are_refused(tmp_path):
    [line] = faults(tmp_path, {"agent.yaml": "", "agent.yml": ""})
    assert line == "agent.yml: agent.yaml is here too; keep one of them"


def test_a_subagents_store_gets_a_warning_since_it_is_not_used(tmp_path, caplog):
    load(write(tmp_path, {"agent.yaml": "", "subagents/a/agent.yaml": "name: a\nstore: a.db"}))
    assert "agent.yaml:2: only the top agent's store is used" in caplog.text


def test_faults_on_one_line_come_in_the_order_they_were_written(tmp_path):
    wrong = [f"tool_{letter}" for letter in "hgfedcba"]
    lines = faults(tmp_path, {"agent.yaml": f"tools: [{', '.join(wrong)}]"})
    assert [line.split("'")[1] for line in lines] == wrong


def test_what_is_not_used_gets_a_warning(tmp_path, caplog):
    files = {"agent.yaml": "model: opnai:gpt-4o", "tool/a.py": "", "subagents/a/agent.yaml": ""}
    load(write(tmp_path, {**files, "subagents/a/schedules/b.yaml": ""}), tools=[faults])
    for words in "did you mean 'tools'?", "did you mean 'openai'?", "only the top agent's", "'faults'":
        assert words in caplog.text


@pytest.mark.parametrize(
    "save",
    [
        lambda data: codecs.BOM_UTF8 + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: data + b"\n\n",
    ],
)
def test_files_as_people_save_them_load_like_clean_ones(tmp_path, save):
    files = {
        "Agent.YML": "name: café\ntools:\n  - refund\n",
        "INSTRUCTIONS.md": "One.\nTwo.\n",
        "Tools/Shop.py": "from ezai_lite import tool\n@tool\ndef refund():\n    pass\n",
        "Skills/tone.md": SKILL.format("tone"),
        "Schedules/daily.YAML": "cron: 0 9 * * *\ninput: |\n  One.\n  Two.\n",
        "SubAgents/billing/Instructions.MD": "Bill.\n",
    }
    strays = [
        "Tools/._Shop.py",
        "Tools/Shop.py~",
        "Agent.YML~",
        "SubAgents/.DS_Store",
        "agent.py",
        "agent.db",
    ]
    write(tmp_path, dict.fromkeys(strays, b"\0\xff"))
    loaded = load_directory(write(tmp_path, {name: save(text.encode()) for name, text in files.items()}))
    agent = loaded.agent
    assert (agent.name, agent.instructions, names(agent)) == ("café", "One.\nTwo.", ["refund"])
    assert (agent.skills[0].name, agent.handoffs[0].agent.instructions) == ("tone", "Bill.")
    assert loaded.schedules[0].input == "One.\nTwo.\n"


def test_a_cycle_of_subagents_is_refused(tmp_path):
    write(tmp_path, {"agent.yaml": "", "subagents/a/agent.yaml": "", "subagents/a/subagents/.keep": ""})
    (tmp_path / "subagents/a/subagents/back").symlink_to(tmp_path)
    [line] = faults(tmp_path, {})
    assert line.startswith("subagents/a/subagents/back: a cycle")


def test_nesting_aliases_and_faults_are_bounded(tmp_path):
    [line] = faults(tmp_path / "deep", {"subagents/a/" * depth + "agent.yaml": "" for depth in range(10)})
    assert "nested 8 deep" in line
    aliases = "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))
    [line] = faults(tmp_path / "aliases", {"agent.yaml": "a0: &a0 [x]\n" + aliases})
    assert "with aliases written out" in line
    lines = faults(tmp_path / "many", {"agent.yaml": "".join(f"key{n}: 1\n" for n in range(500))})
    assert (len(lines), lines[-1]) == (101, "stopped after 100 faults")


def test_secrets_stay_out_of_messages(tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", "hunter2")
    text = """
        mcp:
          - {name: a, url: $KEY}
          - {name: b, command: x, env: TOKEN=hunter2, timeout_s: $KEY, transport: $KEY}
    """
    lines = faults(tmp_path, {"agent.yaml": text})
    assert len(lines) == 4
    assert "hunter2" not in "".join(lines)


def test_a_path_that_is_no_agent_says_what_it_is(tmp_path):
    write(tmp_path, {"bot/agent.yaml": ""})
    cases = {"nowhere": "no such directory", "bot/agent.yaml": "this is a file", "": "no agent.yaml"}
    for path, expected in cases.items():
        with pytest.raises(ConfigError, match=expected):
            load(tmp_path / path)


def test_any_yaml_gives_an_agent_or_a_config_error(tmp_path):
    from ezai_lite.loader.keys import AGENT

    inner = (
        "name command url env headers source ref max_usd at_tokens redact max_chars type api cwd cron input"
    )
    words = ["", "~", "1", "-1", "1e99", "no", "true", "add", "openai", "a.b", "$X", "${", "''", '"\\0"', "é"]
    rng = random.Random(7)

    def value(depth):
        kind, count = rng.randrange(3) if depth else 0, range(rng.randrange(4))
        if kind == 1:
            return "[" + ", ".join(value(depth - 1) or "x" for _ in count) + "]"
        if kind == 2:
            return "{" + ", ".join(f"{rng.choice(inner.split())}: {value(depth - 1)}" for _ in count) + "}"
        return rng.choice(words)

    loaded = 0
    for _ in range(300):
        files = {"agent.yaml": f"{rng.choice(list(AGENT))}: {value(3)}", "schedules/a.yaml": "[]"}
        if rng.random() < 0.2:
            files["schedules/a.yaml"] = value(2)
        with contextlib.suppress(ConfigError):
            load_directory(write(tmp_path, files), offline=True).agent.close()
            loaded += 1
    assert 25 < loaded < 275


@pytest.mark.parametrize(
    ("top", "below", "place"),
    [
        ("model: openai:gpt-4o\nlimits: {max_usd: 1}", "model: ollama:qwen3", "agent.yaml:2"),
        ("model: ollama:qwen3", "limits: {max_usd: 1}", "subagents/a/agent.yaml:1"),
    ],
)
def test_a_budget_needs_the_price_of_every_model_under_it(tmp_path, top, below, place):
    [line] = faults(tmp_path, {"agent.yaml": top, "subagents/a/agent.yaml": below})
    assert line.startswith(f"{place}: max_usd needs a price, and none is known for 'qwen3'")


@pytest.mark.parametrize(
    ("provider", "below"),
    [
        ("openai", "claude-haiku-4-5"),
        ("{name: openai, timeout_s: 9}", "gemini-2.5-flash"),
        ("openai", "gpt-4o"),
    ],
)
def test_a_subagents_model_is_priced_by_the_vendor_that_it_goes_to(tmp_path, provider, below):
    files = {
        "agent.yaml": f"provider: {provider}\nmodel: gpt-4o\nlimits: {{max_usd: 1}}",
        "subagents/a/agent.yaml": f"model: {below}",
    }
    with load(write(tmp_path, files)) as agent:
        assert agent.handoffs[0].agent.model == below


def test_a_subagent_on_its_parents_own_server_has_no_price_from_the_catalog(tmp_path):
    files = {
        "agent.yaml": """
            provider: {name: openai, base_url: "http://127.0.0.1:9/v1"}
            model: gpt-4o
            limits: {max_usd: 1}
        """,
        "subagents/a/agent.yaml": "model: openai/gpt-4o",
    }
    [line] = faults(tmp_path, files)
    assert "none is known for 'openai/gpt-4o'" in line


def test_an_id_that_looks_like_a_misspelt_provider_keeps_its_figures(tmp_path):
    files = {"agent.yaml": "model: {id: 'llama:7b', input_cost: 1, output_cost: 2}\nlimits: {max_usd: 1}"}
    with load(write(tmp_path, files)) as agent:
        assert (agent.model.id, agent.model.output_cost) == ("llama:7b", 2)


@pytest.mark.parametrize("model", ["''", "' '", "'openai:'", "{id: 'openai:', context_window: 9000}"])
def test_a_model_without_an_id_is_reported_with_its_place(tmp_path, model):
    files = {"agent.yaml": "provider: openai\nmodel: gpt-4o", "subagents/a/agent.yaml": f"model: {model}"}
    [line] = faults(tmp_path, files)
    assert line.startswith("subagents/a/agent.yaml:1: model is empty")
