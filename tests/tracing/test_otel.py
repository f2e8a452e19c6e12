import json
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

from ezai_lite import Agent, ConfigError, File, ProviderError
from ezai_lite.guardrails import max_chars
from ezai_lite.providers import Fallback
from ezai_lite.testing import ScriptedProvider, call
from ezai_lite.tracing import OTelTracer
from tests.tracing.script import SECRETS, run_with_compaction_and_retry, team

TEAM = [
    "invoke_agent desk",
    "invoke_agent desk > chat m",
    "invoke_agent desk > chat m",
    "invoke_agent desk > execute_tool handoff_helper",
    "invoke_agent desk > execute_tool handoff_helper > invoke_agent helper",
    "invoke_agent desk > execute_tool handoff_helper > invoke_agent helper > chat m",
    "invoke_agent desk > execute_tool lookup",
    "invoke_agent desk > execute_tool refund",
    "invoke_agent desk > handoff helper",
]


@pytest.fixture
def sdk(caplog):
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    provider.spans = exporter.get_finished_spans
    yield provider
    # The SDK only logs a bad attribute, or a span that is ended twice.
    assert not [record for record in caplog.get_records("call") if record.name.startswith("opentelemetry")]


def paths(spans):
    by_id = {span.context.span_id: span for span in spans}

    def path(span):
        return f"{path(by_id[span.parent.span_id])} > {span.name}" if span.parent else span.name

    return sorted(map(path, spans))


def test_a_run_hangs_from_the_callers_span_and_a_delegate_from_its_call(sdk):
    with sdk.get_tracer("host").start_as_current_span("request") as request:
        for _ in team().stream("Hi", hooks=[OTelTracer(sdk)]):
            assert trace.get_current_span() is request
    assert paths(sdk.spans()) == ["request", *[f"request > {path}" for path in TEAM]]


def test_attributes_follow_the_conventions(sdk):
    result = team().run("Hi", session_id="s", hooks=[OTelTracer(sdk, content=True)])
    spans = {span.name: span for span in sdk.spans()}
    used = {name for span in sdk.spans() for name in span.attributes if not name.startswith("ezai.")}
    assert used - {"error.type"} <= {v for k, v in vars(gen_ai_attributes).items() if k.startswith("GEN_AI")}
    run, chat, failed = spans["invoke_agent desk"], spans["chat m"], spans["execute_tool refund"]
    assert run.attributes["gen_ai.usage.input_tokens"] == result.usage.input > 0
    assert run.attributes["ezai.cost_usd"] == result.cost > 0
    assert run.attributes["gen_ai.conversation.id"] == "s"
    assert (chat.kind, chat.attributes["gen_ai.response.finish_reasons"]) == (
        trace.SpanKind.CLIENT,
        ("stop",),
    )
    assert json.loads(chat.attributes["gen_ai.output.messages"]) == [
        {
            "role": "assistant",
            "parts": [{"type": "text", "content": "secret-answer"}],
            "finish_reason": "stop",
        }
    ]
    assert run.status.is_ok and not failed.status.is_ok


@pytest.mark.parametrize("content", [False, True])
def test_content_is_exported_only_when_asked_for(sdk, content):
    hooks = [OTelTracer(sdk, content=content)]
    team().run(["secret-prompt", File(data=b"%PDF-private", name="a.pdf")], hooks=hooks)
    with pytest.raises(ProviderError):
        Agent(provider=ScriptedProvider([ProviderError("secret-outage")])).run("Hi", hooks=hooks)
    exported = "".join(span.to_json() for span in sdk.spans())
    assert {secret in exported for secret in [*SECRETS, "secret-outage"]} == {content}
    assert "private" not in exported


def test_a_step_that_is_cut_short_ends_with_its_run(sdk):
    with pytest.raises(ProviderError):
        Agent(provider=ScriptedProvider([ProviderError("down")])).run("Hi", hooks=[OTelTracer(sdk)])
    chat, run = sdk.spans()
    assert chat.attributes["ezai.cut_short"] and "ezai.cut_short" not in run.attributes
    assert chat.attributes["error.type"] == run.attributes["error.type"] == "ProviderError"


def test_guardrails_and_a_shared_handoff_are_spans(sdk):
    provider = ScriptedProvider([call("handoff_billing"), "ok"])
    agent = Agent(name="desk", provider=provider, handoffs=[Agent(name="billing")], guardrails=[max_chars(9)])
    agent.run("Hi", hooks=[OTelTracer(sdk)])
    assert {"invoke_agent desk > guardrail max_chars(9)", "invoke_agent desk > handoff billing"} <= {
        *paths(sdk.spans())
    }


def test_a_compaction_is_a_span_and_a_retry_an_event(sdk):
    run_with_compaction_and_retry(OTelTracer(sdk))
    compaction, chat, _ = sdk.spans()
    assert (compaction.name, compaction.attributes["ezai.limit"]) == ("compaction", 500)
    assert [(e.name, e.attributes["error.type"]) for e in chat.events] == [("retry", "RateLimitError")]
    assert "secret" not in compaction.to_json() + chat.to_json()


def test_concurrent_runs_get_a_whole_trace_each(sdk):
    tracer = OTelTracer(sdk)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: team().run("Hi", hooks=[tracer]), range(24)))
    traces = {}
    for span in sdk.spans():
        traces.setdefault(span.context.trace_id, []).append(span)
    assert [paths(spans) for spans in traces.values()] == [TEAM] * 24


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry", None)
    with pytest.raises(ConfigError, match="`otel` extra"):
        OTelTracer()


def test_the_model_that_answered_does_not_replace_the_one_that_was_asked(sdk):
    down = ScriptedProvider([ProviderError("down", retryable=True)])
    provider = Fallback((down, "first"), (ScriptedProvider(["Hello"]), "second"))
    Agent(provider=provider, hooks=[OTelTracer(sdk)]).run("Hi")
    attributes = next(span for span in sdk.spans() if span.name.startswith("chat")).attributes
    assert (attributes["gen_ai.request.model"], attributes["gen_ai.response.model"]) == ("first", "second")
