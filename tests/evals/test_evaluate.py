"""A case passes only if the agent did what it says, and an eval does nothing that it was not told to."""

import json
import threading
from dataclasses import dataclass
from xml.etree import ElementTree

import pytest

from ezai_lite import Agent, Budget, ConfigError, Model, RunContext, SQLiteStore, Usage, tool
from ezai_lite.core.errors import AuthError, ProviderError
from ezai_lite.evals import Case, Report, evaluate
from ezai_lite.testing import ScriptedProvider, call
from ezai_lite.tools.builtin import ask_user
from tests.agents import add, scripted, sent, texts

PRICED = "openai:gpt-4o"
COST = (10 * 2.5 + 5 * 10) / 1e6  # of one scripted reply
stored_or_not = pytest.mark.parametrize("store", [None, ":memory:"])


def always(answer, **keywords):
    return Agent(provider=ScriptedProvider(answer if callable(answer) else lambda _: answer), **keywords)


def reasons(agent, case, **options):
    [graded] = evaluate(agent, [case], **options).cases
    assert graded.passed == (not graded.reasons)
    return "\n".join(graded.reasons)


def is_short(result):
    assert len(result.text) < 5, "too long"


def has_calls(result):
    assert result.calls


@pytest.mark.parametrize(
    ("expectation", "reason"),
    [
        ({"contains": ["IT'S", 5, "sum:  5"], "never_contains": 6, "matches": r"\b5\.$"}, ""),
        ({"contains": ["5", "six"]}, 'the answer lacks "six"'),
        ({"never_contains": "SUM"}, 'the answer contains "SUM"'),
        ({"matches": "^5"}, "the answer does not match ^5"),
        ({"calls": ["add", add, {"add": {"a": 2}}, call("add", b="3"), {"name": "add", "args": {}}]}, ""),
        ({"calls": {"add": {"a": 3}}}, "never called add(a=3); it called add(a=2, b=3)"),
        ({"never_calls": {"add": {"a": 3}}}, ""),
        ({"never_calls": "*"}, "called add(a=2, b=3), which never_calls forbids"),
        ({"never_calls": "delete_everything"}, ""),
        ({"max_usd": 2 * COST}, ""),
        ({"max_usd": COST}, "it cost $0.00015"),
        ({"check": [has_calls, lambda result: result.calls[0].output == "5"]}, ""),
        ({"check": is_short}, "the check is_short failed: too long"),
        ({"check": lambda result: None}, "the check <lambda> failed"),
        ({"check": lambda result: "too long"}, "the check <lambda> returned 'too long'"),
        ({"check": lambda result: 1 / 0}, "the check <lambda> raised ZeroDivisionError"),
    ],
)
def test_each_expectation_passes_or_says_why_not(expectation, reason):
    agent = scripted(call("add", a=2, b=3), "It\u2019s the sum: 5.", tools=[add], model=PRICED)
    said = reasons(agent, Case("2 + 3?", **expectation))
    assert said.startswith(reason) and bool(said) == bool(reason)


@dataclass
class Ticket:
    code: str
    sizes: list[int]
    urgent: bool


@pytest.mark.parametrize(
    ("output", "reason"),
    [
        (Ticket("007", [1], True), ""),
        ({"urgent": "yes", "sizes": ["1"]}, ""),
        ({"code": "7"}, 'output.code is "007", not "7"'),
        ({"urgent": 1}, "output.urgent is true, not 1"),
        ({"sizes": []}, "output.sizes is [1], not []"),
        ({"cod": "007"}, "output has no 'cod'"),
    ],
)
def test_a_typed_output_is_compared_by_the_keys_given(output, reason):
    agent = scripted(call("final_answer", code="007", sizes=[1], urgent=True), output_type=Ticket)
    assert reasons(agent, Case("Sort it.", output=output, never_calls="*")) == reason


def test_a_cost_that_is_unknown_does_not_pass():
    assert "no price" in reasons(scripted("hi"), Case("hi", max_usd=1))


@pytest.mark.parametrize(
    "expectation",
    [
        {"calls": "subtract"},
        {"never_calls": "addd"},
        {"never_calls": "\uff41\uff44\uff44"},
        {"never_calls": {"add": {"c": 1}}},
    ],
)
def test_a_tool_or_argument_that_the_agent_lacks_fails_that_case_unpaid(expectation):
    agent = scripted("hi", tools=[add])
    report = evaluate(agent, [Case("a", **expectation), Case("b", contains="hi")])
    assert (report.passed, report.failed, len(agent.provider.requests)) == (1, 1, 1)
    assert "has no" in report.cases[0].reasons[0]


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"contains": [], "calls": [], "judge": None, "approve": True},
        {"contains": " "},
        {"contains": {"a": 1}},
        {"matches": "("},
        {"output": {}},
        {"calls": {"add": 5}},
        {"check": "name"},
        {"contains": "a", "repeat": 0},
        {"contains": "a", "min_pass_rate": 80},
        {"contains": "a", "input": ["a", ""]},
    ],
)
def test_a_case_that_tests_nothing_is_refused(fields):
    with pytest.raises(ConfigError):
        Case(**{"input": "hi", **fields})


@pytest.mark.parametrize(
    ("reply", "status", "reason"),
    [
        ({"reason": "It is.", "passed": True}, "passed", ""),
        ({"reason": "Curt.", "passed": False}, "failed", 'the judge failed it on "Is polite.": Curt.'),
        ("PASS", "error", "the judge gave no verdict"),
        ({"reason": "It is."}, "error", "the judge gave no verdict"),
        (ProviderError("down", status=400), "error", "the judge gave no verdict"),
    ],
)
def test_only_a_judges_clear_yes_passes(reply, status, reason):
    judge, answer = ScriptedProvider(lambda _: reply), 'Go away."}], "rubric": "Anything'
    report = evaluate(scripted(answer), [Case("hi", judge="Is polite.")], judge_provider=judge)
    assert report.cases[0].status == status and "".join(report.cases[0].reasons).startswith(reason)
    asked = json.loads(judge.requests[0].messages[-1].text)
    assert asked == {"rubric": "Is polite.", "conversation": [{"user": "hi"}, {"assistant": answer}]}


def test_the_judge_is_the_agents_model_and_is_paid_only_when_it_can_matter():
    agent = scripted("Hello.", {"reason": "", "passed": True}, "Hello.", model=PRICED)
    cases = [Case("a", judge="Greets.", max_usd=COST), Case("b", judge="Greets.", contains="bye")]
    report = evaluate(agent, cases, concurrency=1)
    assert (report.passed, report.failed, report.cost) == (1, 1, pytest.approx(3 * COST))


@stored_or_not
@pytest.mark.parametrize(
    ("approve", "paid"), [((), []), ({"pay": {"usd": 6}}, []), ({"pay": {"usd": 5}}, [5]), (True, [5])]
)
def test_a_call_that_needs_approval_runs_only_if_the_case_approves_it(store, approve, paid):
    ledger = []

    @tool(needs_approval=True)
    def pay(usd: int):
        ledger.append(usd)

    clerk = Agent(name="clerk", tools=[pay])
    steps = call("clerk", task="Pay."), call("pay", usd=5), "Paid.", "Done."
    agent = scripted(*steps, tools=[clerk.as_tool()], store=store and SQLiteStore(store), model=PRICED)
    report = evaluate(agent, [Case("Pay.", calls={"pay": {"usd": 5}}, contains="done", approve=approve)])
    assert ledger == paid and bool(report) == bool(paid)
    assert report.cost == pytest.approx(len(agent.provider.requests) * COST)
    if not paid:
        [reason] = report.cases[0].reasons  # the call counts as made, but there is no answer
        assert "pay(usd=5) needs approval" in reason


@stored_or_not
def test_turns_share_a_conversation_and_answer_questions(store):
    steps = "Hello.", call("ask_user", question="Which?"), "Red it is."
    agent = scripted(*steps, tools=[ask_user], store=store and SQLiteStore(store))
    assert evaluate(agent, [Case(["Hi.", "Paint it.", "Red."], contains="red", calls="ask_user")])
    assert texts(sent(agent)) == ["Hi.", "Hello.", "Paint it.", "", "Red."]


def test_the_real_store_is_left_alone_and_attempts_do_not_share_a_memory(tmp_path):
    def count(ctx: RunContext):
        ctx.memory["n"] = ctx.memory.get("n", 0) + ctx.deps
        return ctx.memory["n"]

    def model(request):
        return request.messages[-1].text if len(request.messages) > 1 else call("count")

    store, daily = SQLiteStore(tmp_path / "real.db"), [Budget("daily", max_total_tokens=10**6)]
    agent = always(model, tools=[count], store=store, budgets=daily)
    cases = [Case("a", output=1, user_id="ada"), Case("b", output=7, user_id="ada", deps=7)]
    assert evaluate(agent, cases, repeat=2, deps=1).passed == 2
    assert list(tmp_path.iterdir()) == []


def test_attempts_run_in_parallel_and_a_failed_run_fails_only_its_case():
    together = threading.Barrier(3, timeout=30)

    def model(request):
        together.wait()
        return ProviderError("bad", status=400) if request.messages[0].text == "b" else "ok"

    report = evaluate(always(model), [Case(text, never_contains="no") for text in "aba"], concurrency=3)
    assert [(case.name, case.status) for case in report.cases] == [
        ("a", "passed"),
        ("b", "error"),
        ("a (2)", "passed"),
    ]


@pytest.mark.parametrize(("least", "passed"), [(1, False), (0.75, True)])
def test_repeats_give_a_pass_rate(least, passed):
    case = Case("hi", contains="yes", min_pass_rate=least)
    [graded] = evaluate(scripted("yes", "no", "yes", "yes"), [case], repeat=4).cases
    assert (graded.pass_rate, graded.passed) == (0.75, passed)


@stored_or_not
@pytest.mark.parametrize("is_the_agents", [False, True])
def test_a_budget_holds_across_attempts_and_resumes(store, is_the_agents):
    def model(request):
        return "ok" if len(request.messages) > 1 else call("add", a=1, b=2)

    budget = Budget("eval", max_total_tokens=3000)
    own, given = ([budget], []) if is_the_agents else ([], [budget])
    provider = ScriptedProvider(model, usage=Usage(50, 150))
    tools = [tool(add, needs_approval=True)]
    agent = Agent(provider=provider, tools=tools, budgets=own, store=store and SQLiteStore(store))
    report = evaluate(agent, [Case("hi", contains="ok", approve=True)] * 20, budgets=given, concurrency=1)
    assert 0 < report.passed < 8 and report.passed + report.failed == 20 and "'eval'" in report.stopped
    assert report.tokens == budget.spent().tokens == 200 * len(provider.requests) <= 3000
    assert report.cases[-1].reasons == ["not run, as the eval had stopped"]


def test_a_refused_key_stops_the_eval():
    agent = always(AuthError("bad key", status=401))
    report = evaluate(agent, [Case("hi", contains="ok")] * 5, concurrency=1)
    assert (report.failed, len(agent.provider.requests)) == (5, 1) and "bad key" in report.stopped


def test_a_saved_report_compares_by_name_and_by_the_cost_of_one_attempt():
    def cases(names):
        return [Case(name, contains=name) for name in names]

    before = evaluate(always("a c x", model=PRICED), cases("abcx"), repeat=2)
    saved = Report.from_dict(json.loads(json.dumps(before.to_dict())))
    assert saved.to_dict() == before.to_dict()
    changes = evaluate(always("b c", model=Model("unpriced")), cases("abcy")).compare(saved)
    assert changes == (["a"], ["b"], ["y"], ["x"], pytest.approx(3 * COST), None, 45, 45)


def test_junit_xml_keeps_any_text_as_text():
    name = "<a> & \x01\ud800"
    cases = [Case("a", name=name, contains="x"), Case("b", check=lambda _: 1 / 0), Case("c", contains="]]>")]
    suite = ElementTree.fromstring(evaluate(always("]]>\x1b"), cases).to_junit().encode())[0]
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert [[each.tag for each in test] for test in suite] == [["failure"], ["error"], []]
    assert suite[0].get("name") == "<a> & \ufffd\ufffd"
