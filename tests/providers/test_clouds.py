"""Azure, Vertex, the compatible vendors, keys from a function, and which provider a name means."""

import os
import re
import subprocess
import sys

import pytest

from ezai_lite import (
    Agent,
    AuthError,
    ConfigError,
    Limits,
    Message,
    Model,
    PromptFiltered,
    RateLimitError,
    Refused,
    Settings,
    SQLiteStore,
    load,
    models,
)
from ezai_lite.models.index import COMPATIBLE
from ezai_lite.providers import Azure, Compatible, Ollama, OpenAI, Request, Vertex, resolve
from tests.examples.stand_in import TEXT, answer
from tests.providers.dialects import DIALECTS, KEY, TOOLS, answered, ask
from tests.server import Reply, error
from tests.support import ROOT

VARIABLES = {
    "groq": ("GROQ_BASE_URL", "GROQ_API_KEY", "api.groq.com"),
    "deepseek": ("DEEPSEEK_BASE_URL", "DEEPSEEK_API_KEY", "api.deepseek.com"),
    "mistral": ("MISTRAL_BASE_URL", "MISTRAL_API_KEY", "api.mistral.ai"),
    "together": ("TOGETHER_BASE_URL", "TOGETHER_API_KEY", "api.together.xyz"),
    "fireworks": ("FIREWORKS_BASE_URL", "FIREWORKS_API_KEY", "api.fireworks.ai"),
    "cerebras": ("CEREBRAS_BASE_URL", "CEREBRAS_API_KEY", "api.cerebras.ai"),
    "huggingface": ("HUGGINGFACE_BASE_URL", "HF_TOKEN", "router.huggingface.co"),
    "vllm": ("VLLM_BASE_URL", "VLLM_API_KEY", "localhost:8000"),
    "lmstudio": ("LM_STUDIO_API_BASE", "LM_STUDIO_API_KEY", "localhost:1234"),
}


@pytest.fixture(autouse=True)
def answering(server):
    server.steps.clear()
    server.requests.clear()
    server.then = answer


@pytest.fixture
def env(monkeypatch):
    def set_all(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return set_all


@pytest.mark.parametrize("name", ["chat", "anthropic", "gemini", "ollama"])
def test_a_function_gives_the_key_of_each_attempt_and_errors_never_show_it(server, name):
    tokens = (f"token-number-{number}" for number in range(9))
    provider = DIALECTS[name].provider(server, api_key=lambda: next(tokens))
    server.steps[:] = [error(503), error(401, "expired")]
    assert ask(provider).text == TEXT
    assert [f"token-number-{at}" in str(each.headers) for at, each in enumerate(server.requests)] == [
        True
    ] * 3
    server.then = error(401, "token-number-4 is bad")
    with pytest.raises(AuthError, match=r"\[redacted\] is bad \(check what the function"):
        ask(provider)
    assert len(server.requests) == 5


@pytest.mark.parametrize("function", [lambda: None, lambda: " ", lambda: "a\nb: c", lambda: open(KEY)])  # noqa: SIM115
def test_a_function_that_gives_no_key_is_named_and_nothing_is_sent(server, function):
    with pytest.raises(ConfigError, match="the function for api_key") as raised:
        ask(OpenAI(base_url=server.url, api_key=function))
    assert server.requests == [] and KEY not in str(raised.value)


@pytest.mark.parametrize(
    ("ending", "options", "path"),
    [
        ("/", {}, "/openai/v1/responses"),
        ("/openai/v1/", {"api": "chat"}, "/openai/v1/chat/completions"),
        (
            "",
            {"api_version": "2024-10-21"},
            "/openai/deployments/my%20bot/chat/completions?api-version=2024-10-21",
        ),
        ("", {"api_version": "2024-10-21", "api": "responses"}, "/openai/v1/responses"),
        ("/openai/responses?api-version=2025-04-01-preview", {}, "/openai/v1/responses"),
        (
            "/openai/deployments/x/chat/completions?api-version=1",
            {},
            "/openai/deployments/x/chat/completions?api-version=1",
        ),
        ("/models", {"api_version": "2"}, "/models/chat/completions?api-version=2"),
    ],
)
def test_azure_takes_an_endpoint_in_every_form_that_the_portal_shows(server, ending, options, path):
    assert ask(Azure(base_url=server.url + ending, api_key=KEY, **options), model="my bot").text == TEXT
    (request,) = server.requests
    assert (request.path, request.headers["api-key"], request.headers["Authorization"]) == (path, KEY, None)


def test_azure_reads_its_sdks_variables_and_sends_tokens_as_bearers(server, env):
    env(OPENAI_API_KEY="not-this-one")
    with pytest.raises(ConfigError, match="AZURE_OPENAI_ENDPOINT"):
        resolve("azure:gpt-4o")
    with pytest.raises(ConfigError, match="set AZURE_OPENAI_API_KEY"):
        Azure(base_url="https://mine.openai.azure.com").check_api_key()
    env(AZURE_OPENAI_ENDPOINT=server.url, AZURE_OPENAI_AD_TOKEN="entra", OPENAI_API_VERSION="v")
    assert Agent(model="azure:gpt-4o", limits=Limits(max_usd=1)).run("Hi").cost == pytest.approx(75e-6)
    Azure(api_key=lambda: "fresh").embed(["a"], "vectors")
    assert [(each.path, each.headers["Authorization"]) for each in server.requests] == [
        ("/openai/deployments/gpt-4o/chat/completions?api-version=v", "Bearer entra"),
        ("/openai/deployments/vectors/embeddings?api-version=v", "Bearer fresh"),
    ]


def test_a_deployment_is_priced_by_the_model_that_answers(server):
    server.then = lambda request: {**answer(request), "model": "gpt-4o-2024-08-06"}
    assert ask(Azure(base_url=server.url), model="prod").cost == pytest.approx(75e-6)


def test_a_deployment_that_is_given_its_models_figures_runs_under_a_cap(server, env):
    env(AZURE_OPENAI_ENDPOINT=server.url, AZURE_OPENAI_API_KEY=KEY, OPENAI_API_KEY="not-this-one")
    agent = Agent(model=models.get("azure:gpt-4o")._replace(id="prod"), limits=Limits(max_usd=1))
    assert agent.run("Hi").cost == pytest.approx(75e-6) and server.requests[0].json["model"] == "prod"


@pytest.mark.parametrize("name", ["groq", "deepseek", "mistral", "together", "fireworks", "cerebras"])
def test_a_vendors_default_model_gives_a_typed_answer_under_a_cap(server, name):
    provider = Compatible(name, base_url=server.url)
    result = Agent(provider=provider, output_type=list[int], limits=Limits(max_usd=1)).run("Hi")
    assert isinstance(result.output, list) and 0 < result.cost < 0.001


def test_a_filtered_prompt_is_a_free_refusal_and_the_session_goes_on(server):
    def filtering(request):
        return error(400, "It was filtered.", code="content_filter") if b"rude" in request.body else answer

    server.then = filtering
    with SQLiteStore(":memory:") as store:
        agent = Agent(
            model="gpt-4o", provider=Azure(base_url=server.url), store=store, limits=Limits(max_usd=1)
        )
        with pytest.raises(Refused, match="filtered") as raised:
            agent.run("Something rude", session_id="s")
        assert type(raised.value) is PromptFiltered and raised.value.result.unconfirmed_cost == 0
        assert agent.run("Sorry", session_id="s").text == TEXT


def test_a_filtered_answer_without_a_message_is_a_refusal(server):
    server.then = {"choices": [{"index": 0, "finish_reason": "content_filter"}]}
    with pytest.raises(Refused):
        Agent(provider=Azure(base_url=server.url, api="chat")).run("Hi")


def test_vertex_sends_each_maker_its_own_format(server, env, stream):
    env(GOOGLE_CLOUD_PROJECT="shop", CLOUD_ML_REGION="us-east5")
    vertex = Vertex(base_url=server.url, api_key=lambda: "ya29.token")
    for model in ("gemini-2.5-flash", "claude-sonnet-4-5@20250929"):
        assert ask(vertex, model=model, stream=stream).text == TEXT
    gemini, claude = server.requests
    methods = (
        ("streamGenerateContent?alt=sse", "streamRawPredict") if stream else ("generateContent", "rawPredict")
    )
    assert (
        gemini.path
        == f"/v1/projects/shop/locations/us-east5/publishers/google/models/gemini-2.5-flash:{methods[0]}"
    )
    assert claude.path.endswith(f"/publishers/anthropic/models/claude-sonnet-4-5@20250929:{methods[1]}")
    assert (claude.json["anthropic_version"], claude.json.get("stream", False)) == (
        "vertex-2023-10-16",
        stream,
    )
    assert "model" not in claude.json and claude.headers["Authorization"] == "Bearer ya29.token"


def test_vertex_keeps_geminis_signatures_from_claude(server):
    vertex = Vertex(project="p", base_url=server.url)
    server.steps[:] = [DIALECTS["gemini"].whole]
    history = answered(ask(vertex, model="gemini-3.8-flash", tools=TOOLS))
    for model in ("gemini-3.8-flash", "claude-haiku-5-5"):
        ask(vertex, history, model=model, tools=TOOLS)
    assert [DIALECTS["gemini"].opaque in each.body.decode() for each in server.requests[1:]] == [True, False]


@pytest.mark.parametrize(
    ("location", "host", "factor"),
    [
        (None, "aiplatform.googleapis.com", 1),
        ("eu", "aiplatform.eu.rep.googleapis.com", 1.1),
        ("us-east5", "us-east5-aiplatform.googleapis.com", 1.1),
    ],
)
def test_a_vertex_location_decides_the_host_and_the_price(location, host, factor):
    vertex, model = resolve("claude-haiku-5-5", Vertex(project="p", location=location, api_key=KEY))
    assert repr(vertex) == f"Vertex({host!r})" and vertex.describe_model(model) == model
    assert (model.input_cost, *model.tiers[0][:2]) == pytest.approx((0.1 * factor, 100_000, 0.5 * factor))
    assert vertex.describe_model("gemini-2.5-flash").input_cost == 0.3


def test_vertex_names_what_it_lacks_and_needs_no_project_with_a_google_key(server, env):
    for options, words in [
        ({"api_key": KEY}, "GOOGLE_CLOUD_PROJECT"),
        ({"project": "p"}, "needs a key"),
        ({"location": "x.test/"}, "location"),
    ]:
        with pytest.raises(ConfigError, match=words):
            Vertex(**options).check_api_key()
    env(GOOGLE_API_KEY=KEY, VERTEX_BASE_URL=server.url)
    assert Agent(model="vertex:gemini-2.5-flash").run("Hi").text == TEXT
    (request,) = server.requests
    assert request.path.startswith("/v1/publishers/google/") and request.headers["x-goog-api-key"] == KEY


@pytest.mark.parametrize(
    ("status", "word", "kind"),
    [(401, "UNAUTHENTICATED", AuthError), (429, "RESOURCE_EXHAUSTED", RateLimitError)],
)
def test_vertexs_errors_have_their_kinds(server, status, word, kind):
    server.then = Reply({"error": {"code": status, "message": "No.", "status": word}}, status)
    with pytest.raises(kind):
        ask(Vertex(project="p", base_url=server.url), model="claude-haiku-5-5")


def test_vertex_counts_tokens_at_each_makers_path(server):
    vertex = Vertex(project="p", base_url=server.url)
    server.then = {"totalTokens": 7, "input_tokens": 100}
    assert [
        vertex.count_tokens(Request(model, [Message.user("Hi")])) for model in ("gemini-x", "claude-x@1")
    ] == [7, 137]
    gemini, claude = server.requests
    assert (
        gemini.path.endswith("/global/publishers/google/models/gemini-x:countTokens")
        and "contents" in gemini.json
    )
    assert (
        claude.path.endswith("/anthropic/models/count-tokens:rawPredict")
        and claude.json["model"] == "claude-x@1"
    )


@pytest.mark.parametrize("name", COMPATIBLE)
def test_a_compatible_vendor_gets_its_own_key_and_never_anothers(server, env, name):
    address, variable, host = VARIABLES[name]
    env(
        OPENAI_API_KEY="foreign",
        **{other: "foreign" for _, other, _ in VARIABLES.values() if other != variable},
    )
    assert host in repr(Compatible(name))
    if "localhost" not in host:
        with pytest.raises(ConfigError, match=f"set {variable}"):
            resolve(f"{name}:some/model:x")
    env(**{address: server.url})
    Agent(model=f"{name}:some/model:x").run("Hi")
    env(**{variable: KEY})
    Agent(model=f"{name}:some/model:x", settings=Settings(max_tokens=99)).run("Hi")
    assert [each.headers["Authorization"] for each in server.requests] == [None, f"Bearer {KEY}"]
    assert (server.requests[1].json["model"], server.requests[1].json["max_tokens"]) == ("some/model:x", 99)


@pytest.mark.parametrize(
    ("name", "model", "expected"),
    [
        ("cerebras", "gpt-oss-120b", {"reasoning": "Hm.", "content": "4"}),
        ("cerebras", "zai-glm-4.7", {"content": "<think>Hm.</think>4"}),
        (
            "mistral",
            "m",
            {
                "content": [
                    {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]},
                    {"type": "text", "text": "4"},
                ]
            },
        ),
        ("groq", "m", {"content": "4"}),
    ],
)
def test_reasoning_goes_back_in_the_form_that_its_vendor_takes(server, name, model, expected):
    provider = Compatible(name, base_url=server.url)
    server.then = {"choices": [{"message": {"content": "4", "reasoning": "Hm."}, "finish_reason": "stop"}]}
    own, foreign = ask(provider, model=model).message, ask(OpenAI(base_url=server.url)).message
    ask(provider, [Message.user("a"), own, Message.user("b"), foreign, Message.user("c")], model=model)
    assert server.requests[-1].json["messages"][1::2] == [
        {"role": "assistant", **expected},
        {"role": "assistant", "content": "4"},
    ]


def test_lm_studio_is_asked_for_any_tool_in_place_of_a_named_one(server):
    ask(Compatible("lmstudio", base_url=server.url), tools=TOOLS, settings=Settings(tool_choice="clock"))
    assert server.requests[0].json["tool_choice"] == "required"


@pytest.mark.parametrize(
    ("model", "variables", "name", "id"),
    [
        *[
            (f"mistral:{tag}", {"MISTRAL_API_KEY": KEY}, "ollama", f"mistral:{tag}")
            for tag in ("7b", "latest", "instruct", "v0.3", "7b-instruct-v0.3-q4_K_M")
        ],
        ("mistral:mine", {"PROVIDER": "ollama"}, "ollama", "mistral:mine"),
        ("mistral:mistral-small-latest", {"MISTRAL_API_KEY": KEY}, "mistral", "mistral-small-latest"),
        ("ollama:mistral:mine", {"MISTRAL_API_KEY": KEY}, "ollama", "mistral:mine"),
        ("qwen2.5:7b", {}, "ollama", "qwen2.5:7b"),
        (
            "us.anthropic.claude-opus-4-1-20250805-v1:0",
            {},
            "bedrock",
            "us.anthropic.claude-opus-4-1-20250805-v1:0",
        ),
        (
            "global.anthropic.claude-opus-5",
            {"OPENAI_API_KEY": KEY},
            "bedrock",
            "global.anthropic.claude-opus-5",
        ),
        ("openai.gpt-oss-120b", {"OPENAI_BASE_URL": "http://localhost/v1"}, "openai", "openai.gpt-oss-120b"),
        (
            "arn:aws:bedrock:us-east-1:0:application-inference-profile/a",
            {},
            "bedrock",
            "arn:aws:bedrock:us-east-1:0:application-inference-profile/a",
        ),
        (None, {"PROVIDER": "groq", "GROQ_API_KEY": KEY}, "groq", "openai/gpt-oss-120b"),
        (
            models.get("groq:openai/gpt-oss-20b"),
            {"GROQ_API_KEY": KEY, "OPENAI_BASE_URL": "http://localhost/v1"},
            "groq",
            "openai/gpt-oss-20b",
        ),
        (Model("new", "groq"), {"GROQ_API_KEY": KEY, "OPENAI_API_KEY": KEY}, "groq", "new"),
        # A label that named no provider in the last release leads where it led then.
        (
            Model("new", "groq"),
            {"GROQ_API_KEY": KEY, "OPENAI_BASE_URL": "http://localhost/v1"},
            "openai",
            "new",
        ),
        (Model("deepseek/r1", "deepseek"), {"OPENROUTER_API_KEY": KEY}, "openrouter", "deepseek/r1"),
        (Model("mistral:7b", "mistral"), {}, "ollama", "mistral:7b"),
    ],
)
def test_which_provider_a_name_means(env, model, variables, name, id):
    env(AWS_REGION="us-east-1", AWS_BEARER_TOKEN_BEDROCK=KEY, **variables)
    provider, known = resolve(model)
    assert (provider.name, known.id) == (name, id)


def test_one_of_the_first_providers_gets_an_id_that_looks_prefixed_as_it_is():
    assert resolve("mistral:mine", Ollama())[1].id == "mistral:mine"
    assert resolve("groq:llama", OpenAI(base_url="http://localhost"))[1].id == "groq:llama"
    assert resolve(Model("llama", "groq"), OpenAI(base_url="http://localhost"))[1] == Model("llama", "groq")


def test_a_delegate_stays_in_its_parents_cloud(env):
    env(OPENAI_API_KEY=KEY, ANTHROPIC_API_KEY=KEY)
    parent = resolve("gpt-4o", Azure(base_url="http://localhost"))
    names = [
        resolve(model, parent=parent)[0].name
        for model in ("gpt-4o-mini", "prod", "openai:gpt-4o", "claude-opus-5")
    ]
    assert names == ["azure", "azure", "openai", "anthropic"]


def test_agent_yaml_takes_each_clouds_options(tmp_path, server, env):
    env(VLLM_BASE_URL=server.url, OPENAI_BASE_URL="http://localhost:1")
    for lines, kind in [
        ("provider: {name: bedrock, region: eu-west-1}", "Bedrock('bedrock-runtime.eu-west-1"),
        ("provider: {name: vertex, project: p, location: us}", "Vertex('aiplatform.us"),
        ("model: {id: 'vllm:qwen', input_cost: 0, output_cost: 0}", "vllm"),
    ]:
        (tmp_path / "agent.yaml").write_text(lines)
        with load(tmp_path) as agent:
            assert kind in repr(agent.provider)
    (tmp_path / "agent.yaml").write_text("provider: {name: groq, region: eu-west-1}")
    with pytest.raises(ConfigError, match="'region' is for bedrock"):
        load(tmp_path)


@pytest.mark.slow
def test_a_plain_openai_run_imports_no_other_vendor_and_no_rare_path(server):
    program = "import sys; from ezai_lite import Agent; Agent(model='gpt-4o').run('Hi'); print(*sys.modules)"
    variables = {**os.environ, "OPENAI_BASE_URL": server.url}
    names = subprocess.check_output(
        [sys.executable, "-c", program], cwd=ROOT, env=variables, text=True
    ).split()
    vendors = "aws bedrock converse claude azure vertex compatible xai openrouter vendor_rules chat_dialects"
    rare = "hosted fees counting embeddings fallback recovery remedies key_function inheritance quirks"
    foreign = {*vendors.split(), *rare.split(), *COMPATIBLE}
    ours = [name for name in names if re.match(r"ezai_lite\.(providers|models|aws|tools)", name)]
    assert ours and [name for name in ours if foreign & set(name.split("."))] == []
