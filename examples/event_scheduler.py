"""Triage and two specialists over a SQLite calendar, behind guardrails.

python examples/event_scheduler.py calendar.db "Book a design review tomorrow from 10 to 11"
python examples/event_scheduler.py calendar.db "Does anything clash this week?"
"""

import argparse
import os
import sqlite3
import sys
from contextlib import closing
from datetime import date, datetime

from ezai_lite import Agent, GuardrailTripped, Markdown, RunContext, ToolError
from ezai_lite.guardrails import CARD, max_chars

SCHEMA = "CREATE TABLE IF NOT EXISTS events (id INTEGER PRIMARY KEY, title TEXT, starts TEXT, ends TEXT)"


def list_events(first_day: date, last_day: date, ctx: RunContext) -> list:
    """List the events from one day to another, both included."""
    query = "SELECT * FROM events WHERE date(ends) >= ? AND date(starts) <= ? ORDER BY starts"
    return [dict(row) for row in ctx.deps.execute(query, (str(first_day), str(last_day)))]


def find_clashes(ctx: RunContext) -> list:
    """List every pair of events that overlap."""
    query = """SELECT a.title AS event, b.title AS clashes_with, max(a.starts, b.starts) AS at
        FROM events a JOIN events b ON a.id < b.id AND a.starts < b.ends AND b.starts < a.ends"""
    return [dict(row) for row in ctx.deps.execute(query)]


def book(title: str, starts: datetime, ends: datetime, ctx: RunContext, allow_clash: bool = False) -> str:
    """Add an event to the calendar.

    Args:
        title: What the event is.
        starts: When it starts, in local time.
        ends: When it ends, in local time.
        allow_clash: True only if the user asked to book it in spite of a clash.
    """
    start, end = f"{starts:%Y-%m-%d %H:%M}", f"{ends:%Y-%m-%d %H:%M}"
    if end <= start:
        raise ToolError("An event must end after it starts.")
    with ctx.deps as calendar:
        calendar.execute("BEGIN IMMEDIATE")  # nobody else books between the check and the insert
        taken = calendar.execute("SELECT * FROM events WHERE starts < ? AND ends > ?", (end, start))
        if (clashes := [dict(row) for row in taken]) and not allow_clash:
            raise ToolError(f"Not booked. It clashes with {clashes}")
        row = calendar.execute("INSERT INTO events VALUES (NULL, ?, ?, ?)", (title, start, end))
    return f"Booked as event {row.lastrowid}."


def cancel(event_id: int, ctx: RunContext) -> str:
    """Delete an event from the calendar."""
    with ctx.deps as calendar:
        if not calendar.execute("DELETE FROM events WHERE id = ?", (event_id,)).rowcount:
            raise ToolError(f"There is no event {event_id}.")
    return "Cancelled."


def no_card_numbers(text: str) -> None:
    if CARD.search(text):
        raise GuardrailTripped("that looks like a card number, which does not belong in a calendar")


def briefing(role: str) -> Markdown:
    # The function is called for each run, so the date stays right in a process that runs for days.
    return Markdown().section("role", role).section("today", lambda ctx: f"{date.today():%A %Y-%m-%d}")


booker = Agent(
    name="booker",
    description="Books and cancels events.",
    instructions=briefing("You book and cancel events. If a time is taken, suggest the nearest free one."),
    tools=[list_events, book, cancel],
)
reviewer = Agent(
    name="reviewer",
    description="Says what is planned, and finds clashes.",
    instructions=briefing("You answer questions about the calendar. You cannot change it."),
    tools=[list_events, find_clashes],
)
triage = Agent(
    name="triage",
    model=os.environ.get("MODEL") or None,
    instructions="Hand each calendar request to the right specialist. Decline anything else.",
    handoffs=[booker, reviewer],
    guardrails=[max_chars(1000), no_card_numbers],
    parallel_tools=False,  # a sqlite3 connection belongs to one thread; this holds for the specialists too
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Keep a calendar in plain language.")
    parser.add_argument("calendar", help="a SQLite file, created if missing")
    parser.add_argument("request")
    args = parser.parse_args()
    with closing(sqlite3.connect(args.calendar)) as connection:
        connection.row_factory = sqlite3.Row
        connection.execute(SCHEMA)
        try:
            result = triage.run(args.request, deps=connection)
        except GuardrailTripped as reason:
            sys.exit(f"Refused: {reason}")
    print(f"{result.agent}: {result.text}")
