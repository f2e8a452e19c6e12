"""`runs`: the stored runs, one of them, or what the model was sent in one of its turns."""

from __future__ import annotations

import json
from argparse import Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..tracing import format_spans
from .approval import explain_pause
from .arguments import UsageError
from .calls import describe, local_time, quoted
from .stored import Stored, stored
from .terminal import Terminal, brief, row
from .times import moment
from .watching import as_json, dollars, sources, spend

if TYPE_CHECKING:
    from ..core.messages import Message
    from ..journal.result import Result
    from ..store.explain import SentRequest


def runs(args: Namespace, terminal: Terminal) -> None:
    if args.turn is not None and args.run_id is None:
        raise UsageError("--turn is a turn of one run; give its id, or last")
    with stored(args) as kept:
        if args.run_id is not None:
            _show_run(kept, args, terminal)
            return
        only = {"status": args.status, "session_id": args.session, "since": moment(args.since)}
        found = kept.runs(args.limit, everyone=args.all, **only)
        if not found and not args.all and kept.runs(1, everyone=True, **only):
            # Renaming an agent, or its folder, makes its earlier runs another's.
            terminal.note(f"There are runs under other names than {kept.agent!r}; --all lists them.")
    if args.json:
        terminal.show_json([as_json(result) for result in found])
    elif found:
        rows = [["RUN", "STARTED", "STATUS", "TOKENS", "COST", "AGENT", "INPUT"], *map(_run_row, found)]
        if not args.all:
            rows = [[*cells[:5], cells[6]] for cells in rows]
        terminal.show_table(rows, right=(3, 4))
    else:
        terminal.note(f"No runs in {kept.store!r}.")


def _run_row(result: Result) -> list[str]:
    spent = [f"{result.usage.total:,}", dollars(result.cost)]
    words = [brief(result.agent, 40), brief(result.input, 40)]
    return [brief(result.run_id, 256), local_time(result.started_at), result.status, *spent, *words]


def _show_run(kept: Stored, args: Namespace, terminal: Terminal) -> None:
    result = kept.find(args.run_id)
    if args.turn is not None:
        request = kept.store.request(result, args.turn)
        if args.json:
            terminal.show_json(_request_as_json(request))
        else:
            terminal.show(f"run {brief(result.run_id, 256)}: what was sent in turn {args.turn}")
            terminal.show("\n".join(_request(request)))
        return
    if args.json:
        terminal.show_json(as_json(result))
        return
    terminal.show("\n".join(_story(result)))
    if result.pending:
        explain_pause(result, kept.store, args, terminal)


def _story(result: Result) -> Iterator[str]:
    yield f"run {brief(result.run_id, 256)}: {result.status}"
    facts = {
        "started": f"{local_time(result.started_at)}, by {result.trigger}",
        "agent": result.agent,
        "session": result.session_id,
        "user": result.user_id,
        "spent": spend(result),
        "error": result.error,
        "input": result.input,
    }
    yield from (row(label, [brief(value, 1000)]) for label, value in facts.items() if value)
    for call in result.calls:
        arguments = brief(json.dumps(call.args, ensure_ascii=False))
        yield row(
            "failed" if call.error else "call", [f"{brief(call.name)} {arguments} -> {brief(call.output)}"]
        )
    for decision in result.decisions:
        words = [decision.verdict]
        if decision.by is not None:
            words += ["by", brief(decision.by)]
        if decision.args is not None:
            words += ["with", brief(json.dumps(decision.args, ensure_ascii=False), 1000)]
        if decision.at is not None:
            words += ["at", local_time(decision.at)]
        yield row("decided", [" ".join(words)])
    for block in (
        result.text,
        "\n".join(sources(result)),
        format_spans(result.spans),
        *map(describe, result.pending),
    ):
        if block:
            yield f"\n{block}"


def _request_as_json(request: SentRequest) -> dict[str, Any]:
    return {
        "model": getattr(request.model, "id", request.model),
        "settings": {key: value for key, value in request.settings._asdict().items() if value is not None},
        "tools": [
            {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
            for tool in request.tools
        ],
        "output_schema": request.output_schema,
        "messages": [message.to_dict() for message in request.messages],
        "missing": list(request.missing),
    }


def _request(request: SentRequest) -> Iterator[str]:
    """Nothing is cut short, since the cause of a bad answer may lie anywhere in it."""
    facts = _request_as_json(request)
    yield row("model", [brief(facts["model"] or "unknown")])
    yield row("settings", [f"{key} {json.dumps(value)}" for key, value in facts["settings"].items()])
    if request.output_schema:
        yield row("output", [json.dumps(request.output_schema)])
    yield from (row("missing", [what]) for what in request.missing)
    for tool in request.tools:
        yield f"\ntool {brief(tool.name)} {json.dumps(tool.parameters, ensure_ascii=False)}"
        yield from quoted(tool.description)
    for message in request.messages:
        yield from _message(message)


def _message(message: Message) -> Iterator[str]:
    if message.role == "tool":
        yield f"\n{'error from' if message.is_error else 'result of'} {brief(message.name)}:"
    else:
        yield f"\n{message.role}:"
    if message.text:
        yield from quoted(message.text)
    for file in message.files:
        yield f"  file {brief(file.name)} ({brief(file.media_type)})"
    for call in message.tool_calls:
        arguments = call.raw if call.args is None else call.args
        yield f"  -> {brief(call.name)} {json.dumps(arguments, ensure_ascii=False)}"
