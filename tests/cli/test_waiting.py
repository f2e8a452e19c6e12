"""Questions, waits, changed arguments, `cancel` and `recover`, away from a terminal."""

import getpass
import json
import shlex

import pytest

from ezai_lite import load
from ezai_lite.cli.approval import with_changes
from tests.cli.test_run import suggested
from tests.examples.programs import results
from tests.loader.support import write
from tests.server import Reply, Server, chat, error

DESK = {
    "agent.yaml": "tools: [pay, export, charge, ask_user]\nstore: agent.db",
    "tools/orders.py": """
        from pathlib import Path
        from ezai_lite import InDoubt, RunContext, Wait, tool

        @tool(needs_approval=True)
        def pay(order: str, amount: int): return f"paid {amount} for {order!r}"

        @tool
        def export(timeout_s: float, ctx: RunContext):
            Path("callback").write_text(ctx.callback_id)
            raise Wait("It has started.", timeout_s=timeout_s)

        @tool
        def charge(): raise InDoubt("The bank hung up.")
    """,
}
PAY = chat(calls=[("pay", {"order": "7", "amount": 250})])
ASK = chat(calls=[("ask_user", {"question": "Which order?\n\x1b[2J"})])
CHARGE = chat(calls=[("charge", {})])


def export(timeout_s):
    return chat(calls=[("export", {"timeout_s": timeout_s})])


@pytest.fixture
def desk(shop):
    return write(shop, DESK)


def last(ezai):
    return json.loads(ezai("runs", "shop", "last", "--json").out)


def test_a_question_is_shown_as_text_and_answered_by_the_suggested_command(ezai, desk, model):
    model.steps += [ASK, chat("Found it.")]
    paused = ezai("run", "shop", "Help")
    assert paused.code == 3 and "shop asks:\n  | Which order?\n  | <U+001B>[2J\n" in paused.err
    assert ezai(*suggested(paused.err)[:-1], "A200").out == "Found it.\n"
    assert results(model.requests[1]) == ["A200"]
    assert [(each["verdict"], each["by"]) for each in last(ezai)["decisions"]] == [
        ("results", getpass.getuser())
    ]


def test_changed_arguments_are_checked_recorded_and_paid_once(ezai, desk, model):
    model.steps += [PAY, chat("Paid.")]
    approve = suggested(ezai("run", "shop", "Pay").err)
    for change, code, words in [
        ("amount=lots", 1, "do not fit pay"),
        ("amonut=1", 1, "amonut"),
        ("100", 2, "NAME=VALUE"),
    ]:
        refused = ezai(*approve, "--set", change)
        assert (refused.code, words in refused.err, last(ezai)["status"]) == (code, True, "paused")
    assert ezai("resume", "shop", "last", "--set", "amount=1").code == 2
    assert [ezai(*approve, "--set", "amount=100", "--by", "lee").out for _ in range(2)] == ["Paid.\n"] * 2
    assert "other arguments" in ezai(*approve, "--set", "amount=90").err
    assert results(model.requests[-1]) == ["paid 100 for '7'"]
    assert 'approve by lee with {"order": "7", "amount": 100}' in ezai("runs", "shop", "last").out


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("text=8", "8"),
        ("text = a=b c", "a=b c"),
        ('text="a\\nb"', "a\nb"),
        ("number=8", 8),
        ("number=[1, null]", [1, None]),
        ("new=yes", "yes"),
    ],
)
def test_a_text_argument_stays_text_and_any_other_is_json(change, expected):
    assert with_changes({"text": "7", "number": 7}, [change])[change.split("=")[0].strip()] == expected


def test_a_call_in_doubt_is_settled_as_having_run(ezai, desk, model):
    model.steps += [CHARGE, chat("Charged.")]
    paused = ezai("run", "shop", "Charge")
    assert "| The bank hung up." in paused.err and "--result ID TEXT" in paused.err
    assert ezai("resume", "shop", "last", "--result", suggested(paused.err)[-1], "ch_1").out == "Charged.\n"
    assert results(model.requests[1]) == ["ch_1"]


def test_recover_is_silent_until_a_delivery_is_stored(ezai, desk, model, tmp_path):
    model.steps += [export(3600), chat("812 rows.")]
    paused = ezai("run", "shop", "Export")
    assert paused.code == 3 and "| It has started.\nThe wait ends at 2" in paused.err
    assert vars(ezai("recover", "shop")) == {"code": 0, "out": "", "err": ""}
    with load(desk) as agent:
        agent.deliver((tmp_path / "callback").read_text(), {"rows": 812}, resume=False)
    assert [each["text"] for each in json.loads(ezai("recover", "shop", "--json").out)] == ["812 rows."]


def test_recover_fails_if_a_run_does_and_needs_a_store(ezai, desk, model):
    model.steps += [export(0), error(400, "oops")]
    ezai("run", "shop", "Export")
    failed = ezai("recover", "shop")
    assert failed.code == 1 and "is failed" in failed.out and "oops" in failed.out
    assert "has no store" in ezai("recover", "shop", "--store", "none").err


def test_recover_delivers_a_scheduled_runs_outcome_once(ezai, desk, model):
    model.steps += [export(0), chat("Nothing came.")]
    with Server(then=Reply("ok")) as hook:
        write(desk, {"schedules/morning.yaml": f"cron: '@daily'\ninput: Go\ndeliver: {hook.url}"})
        assert ezai("schedules", "shop", "--run", "morning").code == 3
        assert ["is done" in ezai("recover", "shop").out for _ in range(2)] == [True, False]
    assert [each.json["status"] for each in hook.requests] == ["paused", "done"]


def test_recover_makes_no_store_and_fails_only_for_one_that_was_named(ezai, desk):
    assert ezai("recover", "shop", "--store", "typo.db").code == 1
    assert vars(ezai("recover", "shop", "--json")) == {"code": 0, "out": "[]\n", "err": ""}
    assert not list(desk.parent.rglob("*.db"))


def test_a_schedule_hears_how_to_resume_its_run_and_once_that_it_was_cancelled(
    ezai, desk, model, monkeypatch
):
    model.steps += [PAY, chat("Paid."), PAY, PAY]
    monkeypatch.chdir(desk)
    with Server(then=Reply("ok")) as hook:
        write(desk, {"schedules/morning.yaml": f"cron: '@daily'\ninput: Go\ndeliver: {hook.url}"})
        ezai("schedules", "--run", "morning")
        assert ezai(*shlex.split(hook.requests[0].json["text"].partition("with: ezai ")[2])).out == "Paid.\n"
        ezai("schedules", "--run", "morning")
        assert [ezai("cancel", "last").code for _ in range(2)] == [0, 0]
        assert [each.json["status"] for each in hook.requests] == ["paused", "done", "paused", "stopped"]
        assert "cancelled" in hook.requests[-1].json["text"]
        ezai("schedules", "--run", "morning")
    write(desk, {"tools/broken.py": "raise SystemExit"})
    untold = ezai("cancel", "last")
    assert (untold.code, "is cancelled" in untold.out, "could not be told" in untold.err) == (1, True, True)


def test_cancel_is_final_and_runs_none_of_the_directorys_code(ezai, desk, model):
    model.steps += [chat("Hello."), PAY]
    ezai("run", "shop", "Hi")
    assert "had ended already: it is done" in ezai("cancel", "shop", "last").out
    approve = suggested(ezai("run", "shop", "Pay", "--user", "ada").err)
    write(desk, {"tools/broken.py": "raise SystemExit"})
    assert "there is no run" in ezai("cancel", "shop", approve[2], "--user", "bob").err
    assert ezai("cancel", "shop", approve[2][:8]).out == f"Run {approve[2]} is cancelled.\n"
    (desk / "tools/broken.py").unlink()
    late = ezai(*approve)
    assert (late.code, "was cancelled" in late.err, "To go on" in late.err) == (1, True, False)


def test_a_budget_in_agent_yaml_holds_across_commands(ezai, desk, model):
    budget = "budgets: [{name: daily, max_total_tokens: 5000, per: user, period: day}]"
    write(desk, {"agent.yaml": f"tools: []\nstore: agent.db\n{budget}"})
    model.then = chat("OK", usage=(10, 4900))
    assert "daily (5,000 tokens per user per day)" in ezai("validate", "shop").out
    first, second, other = (ezai("run", "shop", "Hi", "--user", user) for user in ("ada", "ada", "bob"))
    assert (first.code, second.code, other.code) == (0, 1, 0)
    assert "budget 'daily'" in second.err and "renews" in second.err
