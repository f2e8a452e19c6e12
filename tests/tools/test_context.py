"""Who gets the RunContext: tools, `when`, approval predicates and guardrails."""

import functools
from typing import TYPE_CHECKING, Annotated, Optional

import pytest

from ezai_lite import ConfigError, RunContext, Tool, guardrails, tool
from ezai_lite.runtime.guard import with_context
from ezai_lite.tools import as_tool

if TYPE_CHECKING:
    from sqlite3 import Connection

ADMIN, GUEST = RunContext(user_id="admin"), RunContext(user_id="guest")


def refund(amount: int):
    return amount


@pytest.mark.parametrize(
    "annotation",
    [
        RunContext[dict],
        RunContext["Connection"],
        Optional[RunContext[dict]],
        Optional["RunContext[Connection]"],
        Annotated[RunContext[dict], "the run"],
        "RunContext[dict]",
        "RunContext[Connection]",
        "'RunContext[Connection]'",
        "RunContext[dict] | None",
        "None | RunContext[Connection]",
        "Optional[ezai_lite.RunContext[Connection]]",
    ],
    ids=str,
)
def test_a_subscripted_context_is_given_and_never_shown(annotation):
    def who(run: annotation):
        return run

    made = as_tool(who)
    assert made.parameters["properties"] == {}
    assert made.invoke(made.bind({}), ADMIN) is ADMIN


def test_when_decides_for_each_run_and_means_no_if_it_raises(caplog):
    assert as_tool(refund).is_offered(GUEST)
    made = as_tool(tool(refund, when=lambda ctx: ctx.user_id == "admin"))
    assert (made.is_offered(ADMIN), made.is_offered(GUEST)) == (True, False)
    assert not made.replace(when=lambda ctx: ctx.deps.is_admin).is_offered(ADMIN)
    assert caplog.records[0].exc_info[0] is AttributeError


async def later(ctx):
    return False


@pytest.mark.parametrize("when", [False, "admin", later, lambda: True, lambda ctx, tool: True])
def test_a_when_that_cannot_work_is_refused_at_definition(when):
    with pytest.raises(ConfigError, match="when takes a plain function"):
        tool(refund, when=when)


def test_on_timeout_has_two_values():
    assert as_tool(refund).on_timeout == "error"
    assert as_tool(tool(refund, on_timeout="pause")).replace(name="repay").on_timeout == "pause"
    with pytest.raises(ConfigError, match='"error" or "pause"'):
        tool(refund, on_timeout="wait")


def by_annotation(amount, run: "RunContext[dict]"):
    return run.user_id != "admin"


@pytest.mark.parametrize(
    "predicate",
    [by_annotation, lambda ctx: ctx.user_id != "admin", lambda args, *, ctx: ctx.user_id != "admin"],
)
def test_an_approval_predicate_may_take_the_context(predicate):
    made = Tool(function=refund, needs_approval=predicate)
    assert [made.requires_approval({"amount": 5}, ctx) for ctx in (ADMIN, GUEST, None)] == [False, True, True]


def test_ctx_stays_an_argument_or_a_default_where_it_was_one():
    def note(ctx: str): ...

    assert not Tool(function=note, needs_approval=lambda ctx: ctx != "a").requires_approval(
        {"ctx": "a"}, ADMIN
    )
    made = Tool(function=refund, needs_approval=lambda amount, ctx=10: amount > ctx)
    assert not made.requires_approval({"amount": 5}, ADMIN)


def test_the_model_cannot_pass_its_own_context_to_a_predicate():
    made = Tool(
        function=lambda **given: 1, name="open", parameters={}, needs_approval=lambda ctx: ctx is GUEST
    )
    assert made.requires_approval(made.bind({"ctx": "admin"}), GUEST)


def annotated_later(text, limit=100, run: Optional[RunContext] = None):
    return run


class Checker:
    def __call__(self, text, ctx):
        return ctx


@pytest.mark.parametrize(
    "guardrail",
    [
        lambda text, run: run,
        lambda text, *, ctx: ctx,
        annotated_later,
        Checker(),
        Checker().__call__,
        functools.partial(lambda limit, text, ctx: ctx, 5),
    ],
)
def test_a_guardrail_gets_the_context_if_it_requires_or_annotates_it(guardrail):
    assert with_context(guardrail)("text", ADMIN) is ADMIN


@functools.wraps(lambda text, database: text)
def supplies_its_own(text):
    return text


@pytest.mark.parametrize(
    "guardrail",
    [
        lambda text, limit=100: text[:limit],
        lambda *texts: "".join(texts),
        str.strip,
        supplies_its_own,
        functools.partial(lambda text, limit: text[:limit], limit=9),
        guardrails.redact(),
    ],
)
def test_other_guardrails_get_the_text_alone(guardrail):
    assert with_context(guardrail)("text", ADMIN) in ("text", None)


def test_an_ordinary_tool_hides_nothing():
    assert (dict(as_tool(refund).hidden), as_tool(refund).found("refund")) == ({}, [])
