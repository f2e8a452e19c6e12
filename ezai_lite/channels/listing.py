"""`GET /runs`: one page of a user's runs."""

from __future__ import annotations

import re
from datetime import datetime, timezone
from typing import TYPE_CHECKING

from .exchange import Json, Rejected
from .jobs import store_of
from .policy import whole_number
from .replies import summary

if TYPE_CHECKING:
    from ..agent import Agent

LISTED_RUNS = 50
MAX_LISTED_RUNS = 1000


def list_runs(agent: Agent, query: dict[str, str], user_id: str | None) -> Json:
    limit = whole_number("limit", query.get("limit", LISTED_RUNS), 1, MAX_LISTED_RUNS)
    found = store_of(agent, 404, "it keeps no runs").runs(
        query.get("status"),
        user_id=user_id,
        session_id=query.get("session_id"),
        agent=agent.name,
        since=_timestamp(query["since"]) if "since" in query else None,
        before=query.get("before"),
        limit=limit + 1,  # the one more tells whether there is another page
    )
    page = found[:limit]
    return {"runs": [summary(result) for result in page], "next": page[-1].run_id if found[limit:] else None}


def _timestamp(text: str) -> float:
    if re.fullmatch(r"[0-9]{1,10}(\.[0-9]+)?", text):
        return float(text)
    # An offset's + arrives as a space unless it was encoded, and Python 3.9 does not read Z.
    written = re.sub(r"(?<=:\d\d) |(?<=\.\d{3}) |(?<=\.\d{6}) ", "+", text).replace("Z", "+00:00")
    try:
        moment = datetime.fromisoformat(written)
        return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()
    except (ValueError, OverflowError):
        wanted = "seconds since 1970, or a time such as 2026-03-01T09:00:00Z"
        raise Rejected(400, f"since is {text!r:.80}; give {wanted}") from None
