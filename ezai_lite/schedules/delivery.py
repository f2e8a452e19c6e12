"""A scheduled run's outcome, sent to a URL or a function.

A webhook's URL is its password, so no message holds more of it than the host, and no redirect is followed.
"""

from __future__ import annotations

import hashlib
import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Union
from urllib.parse import urlsplit

from ..core.errors import Cancelled, ConfigError, EzaiError, LimitExceeded, ProviderError
from ..core.stop import Flag, Stop

if TYPE_CHECKING:
    from ..journal.calls import Pending
    from ..journal.result import Result

Report = dict[str, Any]
Destination = Union[str, Callable[[Report], object]]

MAX_RETRIES = 3
TIMEOUT_S = 10

# In Slack, <!channel> and <@U1> notify people, and <url|label> hides where a link leads.
_SLACK_MARKUP = re.compile(r"<(?=[!@#]|[^\s<>|]+\|)")


def check_destination(destination: Destination) -> Destination:
    """`destination`, if it is a function or an HTTP URL."""
    if callable(destination):
        return destination
    if isinstance(destination, str):
        with suppress(ValueError):
            parts = urlsplit(url := destination.strip())
            if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and " " not in url:
                return url
    raise ConfigError("deliver takes a URL such as https://example.com/hook, or a function")


def report_of(schedule: str, agent: str, result: Result | None, error: Exception | None) -> Report:
    """What is delivered. A run that could not even begin has no `result`."""
    from ..schema import to_json

    report: Report = {"schedule": schedule, "agent": agent, "status": "failed", "pending": []}
    report.update(dict.fromkeys(["run_id", "output", "cost", "error"]))
    if result is not None:
        report.update(
            run_id=result.run_id, output=to_json(result.output), cost=result.cost, error=result.error
        )
        report["pending"] = [
            {"id": p.id, "name": p.name, "args": p.args, "reason": p.reason} for p in result.pending
        ]
        if result.status != "running":
            report["status"] = result.status
    if error is not None and not report["error"]:
        report["error"] = str(error) if isinstance(error, EzaiError) else f"{type(error).__name__}: {error}"
    if result is not None and result.status == "done":
        # Slack refuses a message with no text.
        report["text"] = result.text or f"Schedule {schedule} is done, and its answer is empty."
    elif result is not None and result.status == "paused":
        calls = ", ".join(
            f"{each['name']} ({each['reason'].replace('_', ' ')})" for each in report["pending"]
        )
        report["text"] = f"Schedule {schedule} is paused for {calls}. Its run is {report['run_id']}."
        if flags := [
            word for item in result.pending if item.reason != "waiting" for word in resume_flags(item)
        ]:
            command = shlex.join(["ezai", "resume", result.run_id, *flags])
            report["text"] += f" If the agent has a directory and a store, go on there with: {command}"
    else:
        report["text"] = f"Schedule {schedule} {report['status']}: {report['error']}"
    return report


def resume_flags(item: Pending) -> list[str]:
    """The words of `ezai resume` that let this call go on."""
    return {
        "approval": ["--approve", item.id],
        "in_doubt": ["--retry", item.id],
        "question": ["--answer", item.id, "TEXT"],
        "waiting": ["--result", item.id, "TEXT"],
    }[item.reason]


def send(destination: Destination, report: Report, cancel: Flag | None) -> str | None:
    """Deliver, trying again after a failure that may pass. Returns None, or why it was given up."""
    from ..transport.retry import Retries

    retries, attempts = Retries(MAX_RETRIES, 0, Stop(cancel=cancel)), 0
    while True:
        failure = _post(destination, report) if isinstance(destination, str) else _call(destination, report)
        if failure is None:
            return None
        attempts += 1
        try:
            retries.wait_or_raise(failure, None)
        except (ProviderError, Cancelled, LimitExceeded):
            return f"{failure} (attempts: {attempts})"


def _call(function: Callable[[Report], object], report: Report) -> ProviderError | None:
    try:
        function(dict(report))
    except Exception as error:
        # An HTTP library's error quotes the URL, or its path.
        words = re.sub(r"https?://\S+|(?<=url: )\S+", "[URL]", str(error))
        return ProviderError(f"{type(error).__name__}: {words}", retryable=True)
    return None


def _post(url: str, report: Report) -> ProviderError | None:
    from ..transport.adapter import Session, ca_bundle

    host = urlsplit(url).netloc.rpartition("@")[2]
    body = {**report, "text": _SLACK_MARKUP.sub("&lt;", report["text"])}
    headers = {}
    if report["run_id"]:  # an attempt that timed out may have arrived all the same
        headers["Idempotency-Key"] = hashlib.sha256(ascii(report).encode()).hexdigest()
    # With `stream`, the reply's body is never read.
    options: Any = {
        "allow_redirects": False,
        "stream": True,
        "verify": ca_bundle() or True,
        "timeout": TIMEOUT_S,
    }
    try:
        with Session() as session, session.post(url, json=body, headers=headers, **options) as reply:
            status, wait = reply.status_code, reply.headers.get("Retry-After", "")
    except (OSError, ValueError) as error:  # its words hold the URL
        return ProviderError(f"{host} could not be reached ({type(error).__name__})", retryable=True)
    if status < 300:
        return None
    retry_after_s = float(wait) if wait.isdecimal() else None
    return ProviderError(f"{host} answered {status}", status=status, retry_after_s=retry_after_s)
