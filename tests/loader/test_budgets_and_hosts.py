"""`budgets`, hosted tools, the clouds' options, and the files of the HTTP and Slack channels."""

import pytest

from ezai_lite import Budget, load
from ezai_lite.loader import load_directory
from tests.loader.support import faults, names, write
from tests.server import Server, chat

STORE = "store: agent.db\n"


@pytest.mark.parametrize(
    "text",
    [
        "[{name: daily, max_usd: 1.5, per: user, period: day}]",
        "{name: daily, max_usd: '${EZAI_NO_SUCH:-1.5}', per: User, period: Day}",
        "{daily: {max_usd: 1.5, per: user, period: day}}",
    ],
)
def test_budgets_are_a_list_a_single_one_or_a_map_by_name(tmp_path, text):
    with load(write(tmp_path, {"agent.yaml": f"{STORE}budgets: {text}"})) as agent:
        [budget] = agent.budgets
    assert budget.terms == Budget("daily", max_usd=1.5, per="user", period="day").terms


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("budgets: [{max_usd: 1}]", "'name' must be given"),
        ("budgets: [{name: a}]", "needs max_usd, max_total_tokens or both"),
        ("budgets: [{name: a, max_usd: 1, per: day}]", "per cannot be 'day'"),
        ("budgets: [{name: a, max_usd: '1,50'}]", "max_usd takes a number"),
        ("budgets: [{name: a, max_usd: $5}]", "max_usd takes a number"),
        ("budgets: [{name: a, max_usd: 1, period: day, timezone: Berlin}]", "no time zone 'Berlin'"),
        ("budgets: 5", "takes lines of 'key: value'"),
        ("budgets: [{name: a, max_usd: 1}]\nmodel: mine", "max_usd needs a price"),
        ("tools: [{web_search: {max_uses: 0}}]", "max_uses is a whole number from 1"),
        ("tools: [{web_search: {allowed_domains: []}}]", "one or more sites"),
        ("tools: [{web_search: , max_uses: 3}]", "indent it further"),
        ("needs_approval: [web_search]\ntools: [web_search]", "cannot wait for approval"),
        ("provider: {name: openai, region: eu-west-1}", "'region' is for bedrock"),
        ("provider: {name: vertex, token: ya29.a0-secret}", "goes in 'api_key'"),
    ],
)
def test_a_mistake_names_its_line_and_cause(tmp_path, text, expected):
    [line] = faults(tmp_path, {"agent.yaml": STORE + text})
    assert line.startswith("agent.yaml:2: ") and expected in line


@pytest.mark.parametrize(
    ("store", "warns"), [("", True), ("store: none", True), ("store: $EZAI_NO_SUCH", False)]
)
def test_a_budget_without_a_store_is_pointed_out(tmp_path, caplog, store, warns):
    load_directory(
        write(tmp_path, {"agent.yaml": f"budgets: [{{name: a, max_usd: 1}}]\n{store}"}), offline=True
    )
    assert ("counts from zero" in caplog.text) == warns


def test_hosted_tools_are_named_and_the_search_takes_options(tmp_path):
    text = "tools: [code_execution, {web_search: {max_uses: 2, allowed_domains: python.org}}]"
    agent = load(write(tmp_path, {"agent.yaml": text}))
    assert names(agent) == ["code_execution", "web_search"]
    assert agent.tools[1].hosted == {"max_uses": 2, "allowed_domains": ["python.org"]}


def test_a_tool_of_the_directory_keeps_the_name_of_a_hosted_one(tmp_path):
    code = "from ezai_lite import tool\n@tool\ndef web_search(query: str): ..."
    agent = load(write(tmp_path, {"agent.yaml": "tools: [web_search]", "tools/search.py": code}))
    assert agent.tools[0].hosted is None


def test_a_clouds_token_comes_from_a_function_in_tools(tmp_path):
    code = "def token(): return 'fresh-token'"
    with Server(chat("Hi.")) as azure:
        provider = f"{{name: azure, api: chat, base_url: '{azure.url}', token: auth.token}}"
        files = {"agent.yaml": f"model: my-deployment\nprovider: {provider}", "tools/auth.py": code}
        with load(write(tmp_path, files)) as agent:
            assert agent.run("Hi").text == "Hi."
    assert azure.requests[0].headers["Authorization"] == "Bearer fresh-token"


def test_http_yaml_turns_on_what_is_off_by_default(tmp_path):
    files = {
        "agent.yaml": STORE,
        "channels/http.yaml": "deliveries: yes\nchanged_arguments: on\nheartbeat_s: 5",
    }
    [http] = load_directory(write(tmp_path, files)).channels
    assert (http.policy.deliveries, http.policy.changed_arguments, http.policy.heartbeat_s) == (True, True, 5)
    [line] = faults(tmp_path, {"agent.yaml": ""}, strict=True)
    assert line.startswith("channels/http.yaml:1: a delivery needs a store")


def test_slack_takes_its_secrets_from_variables_that_an_offline_check_does_without(tmp_path, monkeypatch):
    monkeypatch.delenv("SLACK_BOT_TOKEN", raising=False)
    monkeypatch.setenv("SLACK_SIGNING_SECRET", "0123")
    files = {"agent.yaml": STORE, "channels/slack.yaml": "approvers: ['U1, U2', W3]"}
    [line] = faults(tmp_path, files)
    assert "slack.yaml: the variable SLACK_BOT_TOKEN is not set" in line
    offline = load_directory(tmp_path, offline=True)
    assert (offline.channels, len(offline.unchecked)) == ([], 1)
    monkeypatch.setenv("SLACK_BOT_TOKEN", "xoxb-1")
    assert load_directory(tmp_path).channels[0].approvers == {"U1", "U2", "W3"}
    assert "no member id" in faults(tmp_path, {"channels/slack.yaml": "approvers: ada"}, offline=True)[0]
