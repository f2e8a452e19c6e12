import gc
import io
import json
import logging
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.sdk.trace import TracerProvider

from ezai_lite import Agent, ConfigError, ProviderError, Span
from ezai_lite.guardrails import redact
from ezai_lite.testing import ScriptedProvider, call
from ezai_lite.tracing import ConsoleTracer, LogTracer, OTelTracer, Recorder, Tee, format_spans, plain
from tests.tracing.script import SECRETS, run_with_compaction_and_retry, team


def test_a_tracer_is_imported_only_when_it_is_named():
    code = "import sys, ezai_lite.tracing; print([m for m in sys.modules if '.tracing.' in m])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
    with pytest.raises(ImportError):
        from ezai_lite.tracing import Missing  # noqa: F401


def test_the_tree_shows_time_tokens_and_cost():
    spent = {"input_tokens": 1200, "output_tokens": 30}
    spans = [
        Span("agent.run", 0, 0, 1.5, {"agent": "desk", "status": "done", "cost": 0.00125, **spent}),
        Span("turn", 1, 0, 0.5, {"turn": 1, "agent": "desk"}),
        Span("llm.complete", 2, 0, 0.25, {"model": "m", "retries": 2, "cost": None, **spent}),
        Span("tool.execute", 2, 0, 0.0012, {"tool": "a\x1b[2J\nb", "error": True}),
    ]
    assert format_spans(spans).split("\n") == [
        "agent.run desk             1.50 s  1,200 in, 30 out  $0.001250  done",
        "  turn 1                 500.0 ms",
        "    llm.complete m       250.0 ms  1,200 in, 30 out  cost unknown  retries=2",
        "    tool.execute a[2J b    1.2 ms  error",
    ]
    assert format_spans([]) == ""


def test_plain_keeps_text_and_drops_commands():
    assert plain("é\t👩\u200d🔬\r\n\x1b]0;t\x07\x9b2J\u202e\ud800") == "é\t👩\u200d🔬\n]0;t2J"


@given(st.text(st.characters(max_codepoint=0xFF)), st.integers(0, 9))
def test_plain_is_the_same_in_chunks(text, cut):
    assert plain(text[:cut]) + plain(text[cut:]) == plain(text)
    assert plain(text).translate(dict.fromkeys(b"\t\n\xa0\xad")).isprintable()


def test_the_console_gets_one_tree_with_the_delegate_in_it(capsys):
    result = team().run("secret-prompt", hooks=[ConsoleTracer()])
    out, err = capsys.readouterr()
    assert (out, err) == ("", format_spans(result.spans) + "\n")
    assert "\n      agent.run helper" in err and "secret" not in err


def test_trees_of_concurrent_runs_do_not_mix():
    file = io.StringIO()
    tracer = ConsoleTracer(file)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: team().run("Hi", hooks=[tracer]), range(24)))
    trees = [format_spans(result.spans) + "\n" for result in results]
    assert all(tree in file.getvalue() for tree in trees) and len(file.getvalue()) == len("".join(trees))


@pytest.fixture
def records(caplog):
    caplog.set_level(logging.INFO, "ezai_lite.trace")
    return lambda: [record for record in caplog.records if record.name == "ezai_lite.trace"]


def test_log_records_are_structured(records):
    result = team().run("Hi", hooks=[LogTracer()])
    fields = [json.loads(json.dumps(record.ezai)) for record in records()]
    last = fields[-1]
    assert (last["kind"], last["run_id"], last["status"]) == ("run_done", result.run_id, "done")
    assert (last["input_tokens"], last["cost"]) == (result.usage.input, result.cost)
    assert {f["parent_run_id"] for f in fields if f["agent"] == "helper"} == {result.run_id}
    warnings = [record.ezai for record in records() if record.levelno == logging.WARNING]
    assert [(f["name"], f["error"]) for f in warnings] == [("refund", "tool_error")]


@pytest.mark.parametrize("content", [False, True])
def test_content_is_logged_only_when_asked_for(records, content):
    hooks = [LogTracer(content=content)]
    team().run("secret-prompt", hooks=hooks)
    with pytest.raises(ProviderError):
        Agent(provider=ScriptedProvider([ProviderError("secret-outage")])).run("Hi", hooks=hooks)
    logged = repr([vars(record) for record in records()])
    assert {secret in logged for secret in [*SECRETS, "secret-outage"]} == {content}
    assert records()[-1].ezai["error"] == "ProviderError"


def test_a_compaction_and_a_retry_are_logged(records):
    run_with_compaction_and_retry(LogTracer())
    by_kind = {record.ezai["kind"]: record.ezai for record in records()}
    assert (by_kind["compact"]["limit"], by_kind["compact"]["output_tokens"]) == (500, 5)
    assert (by_kind["retry"]["error"], by_kind["retry"]["delay_s"]) == ("RateLimitError", 0.5)
    assert "secret" not in repr(by_kind)


def test_redacted_input_is_not_logged_even_with_content(records):
    Agent(provider=ScriptedProvider(["ok"]), guardrails=[redact()]).run(
        "ada@example.com", hooks=[LogTracer(content=True)]
    )
    logged = repr([record.ezai for record in records()])
    assert "[redacted]" in logged and "ada@" not in logged


def test_a_model_cannot_forge_a_log_line(records):
    provider = ScriptedProvider([call("x\n\x1b[2J%s"), "a\nb\x9b"])
    Agent(provider=provider).run("Hi", hooks=[LogTracer(content=True)])
    assert {record.getMessage().isprintable() for record in records()} == {True}


def test_a_recorder_keeps_the_latest_events():
    every, latest = Recorder(None), Recorder(max_events=2)
    result = team().run("Hi", hooks=[Tee(every, latest)])
    assert every.events[0].kind == "run_start" and latest.events == every.events[-2:]
    assert every.spans == list(result.spans)
    every.clear()
    assert every.events == []


def test_a_tee_serves_every_hook_before_it_raises():
    seen = []
    with pytest.raises(ZeroDivisionError):
        Tee(lambda event: 1 / 0, seen.append)("event")
    assert seen == ["event"]


@pytest.mark.parametrize("make", [lambda: Tee([print]), lambda: Recorder(0)])
def test_a_wrong_argument_is_a_config_error(make):
    with pytest.raises(ConfigError):
        make()


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.long
def test_ten_thousand_runs_leave_nothing_behind():
    class Sink(io.TextIOBase):
        def write(self, text):
            return len(text)

    logger = logging.Logger("alone")
    logger.addHandler(logging.StreamHandler(Sink()))
    hooks = [Tee(ConsoleTracer(Sink()), LogTracer(logger), Recorder(50), OTelTracer(TracerProvider()))]

    def objects_after(runs):
        for number in range(runs):
            stream = Agent(provider=ScriptedProvider(["ok"])).stream("Hi", hooks=hooks)
            for event in stream:
                if number % 2 and event.kind == "llm_start":
                    stream.close()
        gc.collect()
        return len(gc.get_objects())

    before = objects_after(100)
    assert objects_after(10_000) - before < 1000
