"""The one-file examples, run as programs against a scripted model."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.examples import stand_in
from tests.examples.programs import EXAMPLES, on, results, run
from tests.server import Server, chat


@pytest.fixture
def play(tmp_path):
    """Runs an example through a whole script. Gives the finished process and the model's requests."""

    def play(name, *arguments, script, status=0):
        with Server(*script) as server:
            done = run(EXAMPLES / name, *arguments, cwd=tmp_path, status=status, **on(server))
        assert not server.steps
        assert {path.name for path in tmp_path.iterdir()} <= set(arguments), "it wrote a file unasked"
        return done, server.requests

    return play


def call(name, **args):
    return chat(calls=[(name, args)])


def test_basic_counts_with_its_tool_and_streams_the_answer(play):
    script = [call("days_between", start="2024-02-01", end="2025-03-01"), chat("There are that many.")]
    done, requests = play("basic.py", script=script)
    assert results(requests[1]) == ["394"] and requests[1].json["stream"]
    assert done.stdout.startswith("[days_between gave 394]\nThere are that many.\n[30 tokens, $0.0")


def test_structured_output_has_a_bad_invoice_corrected_and_adds_it_up(play):
    def invoice(flyers):
        lines = [
            {"item": "flyers", "quantity": flyers, "unit_price": "0.35"},
            {"item": "banners", "quantity": 2, "unit_price": 48},
        ]
        return chat(json.dumps({"supplier": "Print", "currency": "EUR", "due": "2027-03-01", "lines": lines}))

    done, requests = play("structured_output.py", script=[invoice(0), invoice(200)])
    assert "quantity must be at least 1" in requests[1].json["messages"][-1]["content"]
    assert done.stdout.splitlines()[-1] == "Pay Print EUR 166.00 by 2027-03-01"


def test_multi_agent_shows_each_member_what_its_mode_promises(play, tmp_path):
    (tmp_path / "changes.txt").write_text("fix the frobnicator")
    script = [
        call("handoff_writer", task="Describe one fix."),
        call("count_words", text="We fixed something."),
        chat("We fixed something."),
        call("handoff_checker", task="Check the draft."),
        chat("Name the fix."),
        call("handoff_editor"),
        chat("The fix is named."),
    ]
    done, requests = play("multi_agent.py", "changes.txt", script=script)
    writer, checker, editor = requests[2], requests[4], requests[6]
    assert results(writer) == ["3"] and b"frobnicator" not in writer.body
    assert b"frobnicator" in checker.body and results(checker) == ["We fixed something."]
    assert results(editor)[:2] == ["We fixed something.", "Name the fix."]
    assert done.stdout.endswith("The fix is named.\n[answered by editor; the team used 105 tokens]\n")
    assert "count_words" in done.stderr


def event(title, start, end, **more):
    return "book", {"title": title, "starts": f"2030-05-06T{start}", "ends": f"2030-05-06T{end}", **more}


def titles(path):
    with closing(sqlite3.connect(path)) as calendar:
        return [title for (title,) in calendar.execute("SELECT title FROM events ORDER BY id")]


def test_event_scheduler_books_refuses_a_clash_finds_one_and_cancels(play, tmp_path):
    def ask(specialist, *calls):
        script = [call(f"handoff_{specialist}"), chat(calls=calls), chat("Done.")]
        done, requests = play("event_scheduler.py", "calendar.db", "Please.", script=script)
        assert done.stdout == f"{specialist}: Done.\n"
        return results(requests[-1])[1:]

    said = ask(
        "booker",
        event("Review", "10:00", "11:00"),
        event("Dentist", "10:30", "11:30"),
        event("Bo's lunch", "11:00:00Z", "12:00:00Z"),
        event("Backwards", "15:00", "14:00"),
        event("Call", "09:30", "10:15", allow_clash=True),
    )
    assert "clashes with" in said[1] and "Review" in said[1] and "must end after" in said[3]
    assert titles(tmp_path / "calendar.db") == ["Review", "Bo's lunch", "Call"]

    day = {"first_day": "2030-05-06", "last_day": "2030-05-06"}
    said = ask("reviewer", ("find_clashes", {}), ("list_events", day), ("cancel", {"event_id": 1}))
    assert json.loads(said[0]) == [{"event": "Review", "clashes_with": "Call", "at": "2030-05-06 10:00"}]
    assert [row["title"] for row in json.loads(said[1])] == ["Call", "Review", "Bo's lunch"]
    assert "no tool 'cancel'" in said[2]

    assert ask("booker", *[("cancel", {"event_id": 3})] * 2) == ["Cancelled.", "There is no event 3."]
    assert titles(tmp_path / "calendar.db") == ["Review", "Bo's lunch"]


def test_event_scheduler_keeps_a_card_number_from_the_model(play):
    done, requests = play("event_scheduler.py", "c.db", "Pay with 4111 1111 1111 1111", script=[], status=1)
    assert done.stderr.startswith("Refused: that looks like a card number") and not requests


@pytest.mark.slow
@pytest.mark.parametrize("vendor", [*stand_in.BASES, "ollama"])
@pytest.mark.long
def test_examples_run_on_whichever_provider_is_configured(vendor, tmp_path):
    with Server(then=stand_in.answer) as server:
        variables = {**stand_in.variables(server.url), "PROVIDER": vendor, "MODEL": "chosen"}
        for name, *arguments in [["basic.py"], ["multi_agent.py"], ["event_scheduler.py", "c.db", "Hi"]]:
            assert stand_in.TEXT in run(EXAMPLES / name, *arguments, cwd=tmp_path, **variables).stdout
        assert (
            "1.00 by 2030-01-02" in run(EXAMPLES / "structured_output.py", cwd=tmp_path, **variables).stdout
        )
    assert all("chosen" in request.json.get("model", request.path) for request in server.requests)
