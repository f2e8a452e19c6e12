"""What a request's body asks of the agent. Its JSON never names a path, a URL to fetch or a journal."""

from __future__ import annotations

import base64
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..core.content import File
from ..core.tuples import NamedTuple
from ..journal.result import Result, state_of
from .exchange import Json, Rejected, field

if TYPE_CHECKING:
    from ..agent import Agent
    from ..store.store import Store

DECISIONS = ("approve", "deny", "retry")

_FIELDS = {
    "input": ("input", "session_id", "run_id", "if_busy", "stream", "background"),
    "run_id": ("run_id", *DECISIONS, "answers", "stream", "background"),
}


class Job(NamedTuple):
    """A new run with `subject` as its input or, if it `resumes`, the run that `subject` names."""

    subject: Any
    keywords: dict[str, Any]
    resumes: bool = False
    background: bool = False  # whether it goes on when its client leaves

    def start(self, agent: Agent, *, stream: bool = False, **controls: Any) -> Any:
        doors: Any = (agent.resume, agent.resume_stream) if self.resumes else (agent.run, agent.stream)
        return doors[stream](self.subject, **self.keywords, **controls)


def read_job(agent: Agent, body: Json, user_id: str | None, *, changed_arguments: bool = False) -> Job:
    """`input` starts a run; `run_id` without it resumes one."""
    body = {name: value for name, value in body.items() if value is not None}
    shape = next((name for name in _FIELDS if name in body), None)
    if shape is None:
        raise Rejected(400, '\'input\' is missing; send a body such as {"input": "Hello"}')
    check_fields(body, _FIELDS[shape])
    run_id, background = field(body, "run_id", str), bool(field(body, "background", bool))
    if shape == "run_id":
        result = find_run(agent, run_id, user_id)
        keywords = {"user_id": user_id, "by": user_id, **read_decisions(body, changed_arguments)}
        if answers := field(body, "answers", dict):
            keywords["results"] = _checked_answers(answers, result)
        return Job(run_id, keywords, resumes=True, background=background)
    for name in ("run_id", "session_id", "background"):
        if body.get(name, False) is not False:
            store_of(agent, 400, f"it cannot honour {name}")
    if run_id is not None and not re.fullmatch(r"[\w-]+", run_id, re.ASCII):  # schedules' ids have colons
        raise Rejected(400, "a new 'run_id' holds only letters, digits, _ and -; a UUID does well")
    keywords = {"user_id": user_id, "session_id": field(body, "session_id", str), "run_id": run_id}
    if "if_busy" in body:
        keywords["if_busy"] = field(body, "if_busy", str)
    return Job(read_parts(field(body, "input", str, list)), keywords, background=background)


def check_fields(body: Json, known: Sequence[str]) -> None:
    if unknown := body.keys() - set(known):
        remedy = f"use {', '.join(known)}" if known else "send no body"
        raise Rejected(400, f"there is no field {min(unknown)!r:.80} here; {remedy}")


def read_decisions(body: Json, changed_arguments: bool = False) -> Json:
    approve = body.get("approve")
    if isinstance(approve, dict) and approve and all(isinstance(args, dict) for args in approve.values()):
        if not changed_arguments:
            raise Rejected(403, "this server takes no changed arguments; 'approve' lists ids from 'pending'")
    else:
        approve = field(body, "approve", list)
    deny = field(body, "deny", list, dict)
    if isinstance(deny, dict) and not all(isinstance(reason, str) for reason in deny.values()):
        raise Rejected(400, "'deny' lists ids from 'pending', or maps them to reasons, which are text")
    decisions = {"approve": approve, "deny": deny, "retry": field(body, "retry", list)}
    return {name: ids for name, ids in decisions.items() if ids}


def _checked_answers(answers: Json, result: Result) -> Json:
    """To the engine an answer is a call's result. A client may write no other: "paid" would be believed."""
    reasons = {item.id: item.reason for item in result.pending}
    verdicts = {decision.id: decision.verdict for decision in result.decisions}
    for id, answer in answers.items():
        if not isinstance(answer, str) or not answer.strip():
            raise Rejected(400, "'answers' maps ids from 'pending' to text, which is not empty")
        if reasons.get(id) == "question" or verdicts.get(id) == "results":  # a repeat changes nothing
            continue
        if id in reasons:
            raise Rejected(403, f"{id!r} is no question, and a client may supply no other result")
        if id in verdicts or result.status == "running" or result.stop_reason in ("cancelled", "superseded"):
            raise Rejected(409, f"the run does not wait for an answer to {id!r:.80}")
        raise Rejected(400, f"{id!r:.80} is not pending")
    return answers


def read_parts(content: str | list[Any]) -> list[str | File]:
    """Text, or a list of text and of content parts as Chat Completions has them."""
    return [content] if isinstance(content, str) else [_part(part) for part in content]


def _part(part: Any) -> str | File:
    if isinstance(part, str):
        return part
    kind = field(part, "type", str, required=True)
    if kind in ("text", "refusal"):
        return str(field(part, kind, str, required=True))
    if kind not in ("image_url", "file"):
        raise Rejected(400, f"a part's type is text, image_url or file, not {kind!r:.80}")
    source = field(part, kind, dict, required=True)
    url = field(source, "url" if kind == "image_url" else "file_data", str, required=True)
    head, _, data = url.partition(";base64,")
    if not (data and head.startswith("data:")):  # a model server on a private network would fetch any other
        raise Rejected(400, "send a file as a URL of the form data:TYPE;base64,DATA")
    try:
        content = base64.b64decode("".join(data.split()), validate=True)
    except ValueError:
        raise Rejected(400, "a file's data is not valid base64") from None
    media_type = head[5:].partition(";")[0]
    return File(data=content, media_type=media_type, name=field(source, "filename", str)).resolve()


def store_of(agent: Agent, status: int, consequence: str) -> Store:
    if agent.store is None:
        raise Rejected(status, f"the agent has no store, so {consequence}; give it one, such as SQLiteStore")
    return agent.store


def find_run(agent: Agent, run_id: str, user_id: str | None) -> Result:
    result = store_of(agent, 404, "it keeps no run to read or resume").result(run_id, user_id=user_id)
    if result is None or not _began_with(agent, result):
        raise Rejected(404, f"there is no run {run_id!r}")
    return result


def _began_with(agent: Agent, result: Result) -> bool:
    """A store also holds delegates' runs and other agents', which this agent's guardrails never saw."""
    start = state_of(result).start
    return start["agent"] == agent.name and not start["parent_run_id"]
