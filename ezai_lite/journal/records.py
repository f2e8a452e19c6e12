"""The journal's records, and their stored form. This format is a promise: only ever add to it.

An older release may share the store. It ignores a field that it does not know, and asks to be upgraded when
it meets a record whose `version` is above its own. So a record carries version 2 exactly when format 1's
reader would do harm by misreading it; `encode` decides that. Every other run stays readable by both.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, Union, cast, get_args

from ..core.errors import StoreError
from ..core.messages import Message
from ..core.span import Span
from ..core.usage import Usage

if TYPE_CHECKING:
    from typing import TypedDict

    from typing_extensions import NotRequired  # checkers bring their own copy
else:
    TypedDict = dict  # the real one compiles each field's annotation, which only a checker needs

VERSION = 2

Status = Literal["running", "paused", "done", "stopped", "failed"]
StopReason = Literal["limit", "deadline", "cancelled", "superseded"]
FinalReason = Literal["cancelled", "superseded"]
Verdict = Literal["approve", "deny", "retry", "results", "delivery", "timeout"]
WaitReason = Literal["waiting", "question"]
IfBusy = Literal["overlap", "wait", "reject", "interrupt"]


class StoredDecision(TypedDict):
    """The answer to a pending call. `outcome` is the call's result, as `Message.to_dict` writes it."""

    verdict: Verdict
    outcome: NotRequired[dict[str, Any]]
    reason: NotRequired[str]  # for a denial
    args: NotRequired[dict[str, Any]]  # an approver's, in place of the model's
    by: NotRequired[str]
    at: NotRequired[float]


class BudgetTerms(TypedDict):
    """The arguments of a `Budget` that was given to one run."""

    name: str
    max_usd: float | None
    max_total_tokens: int | None
    per: Literal["user", "session"] | None
    period: Literal["day", "month"] | None
    timezone: str | None


class ForkOrigin(TypedDict):
    """The turn that a fork asks again, and the handoffs that had been taken by then."""

    run_id: str
    turn: int
    handoffs: list[str]
    agent: str
    is_agents_first_turn: bool


class StartRecord(TypedDict):
    """The run's input and identity. It comes first."""

    type: Literal["start"]
    agent: str
    nonce: str  # random; begins the id of each of the run's calls
    started_at: float
    parent_run_id: str | None
    session_id: str | None
    user_id: str | None
    trigger: str
    limits: dict[str, Any]
    skips_history: bool  # whether the trigger went without earlier messages
    digest: str | None  # of the input, to tell a redelivery from another input; None without a store
    message: Message
    had_deps: NotRequired[bool]  # format 1's writer did not say
    history: NotRequired[list[Message]]  # the earlier messages, if the caller gave them
    session_position: NotRequired[int]
    if_busy: NotRequired[IfBusy]
    budgets: NotRequired[list[BudgetTerms]]
    fork: NotRequired[ForkOrigin]  # a fork's `history` is the whole conversation, its input included


class ResumeRecord(TypedDict):
    """Someone goes on with the run."""

    type: Literal["resume"]
    limits: dict[str, Any]
    decisions: dict[str, StoredDecision]
    at: NotRequired[float]
    budgets: NotRequired[list[BudgetTerms]]
    recovered_at_progress: NotRequired[int]  # how far the run had come when `recover` took it


class ReserveRecord(TypedDict):
    """The most that the next model call can spend. It counts in full until it is released."""

    type: Literal["reserve"]
    tokens: int
    usd: float
    cap: NotRequired[int]  # on the call's output


class ReleaseRecord(TypedDict):
    """That call reported its usage, or certainly cost nothing."""

    type: Literal["release"]


class SpendRecord(TypedDict):
    """A model call was paid for. `turn` is 1 if it counts as a turn, and 0 if not."""

    type: Literal["spend"]
    usage: Usage
    cost: float | None
    turn: int
    model: NotRequired[str]
    at: NotRequired[int]
    cut: NotRequired[bool]  # the reply ran into its output limit
    unconfirmed: NotRequired[float]  # the most that a lost reply can have cost, where nothing was reserved


class PartialRecord(TypedDict):
    """A reply was cut at the output limit, and will be continued."""

    type: Literal["partial"]
    text: str


class MessageRecord(TypedDict):
    """The model's reply, or our request to correct it."""

    type: Literal["message"]
    message: Message
    output: NotRequired[Any]  # the JSON value of a typed answer
    correction: NotRequired[bool]
    withheld: NotRequired[bool]  # a guardrail sent an answer back, and that answer is not stored


class SummaryRecord(TypedDict):
    """All but the last `kept` messages were summarised."""

    type: Literal["summary"]
    message: Message
    kept: int


class OmitRecord(TypedDict):
    """The server refused the request, so it is asked again without a part of the earlier conversation."""

    type: Literal["omit"]
    what: Literal["unanswered", "attachments", "older"]
    kept: NotRequired[int]  # for `older`: how many of the latest messages stay


class HoldRecord(TypedDict):
    """The call waits for approval."""

    type: Literal["hold"]
    call: str


class StartedRecord(TypedDict):
    """The call is about to run."""

    type: Literal["started"]
    call: str
    repeatable: bool
    delegate: bool
    args: NotRequired[dict[str, Any]]  # an approver's, which replace the model's from here on


class WaitRecord(TypedDict):
    """The call's tool raised `Wait`. `until` is a `time.time()` value."""

    type: Literal["wait"]
    call: str
    reason: WaitReason
    note: str
    until: float | None


class DoubtRecord(TypedDict):
    """The call's tool cannot tell whether it took effect."""

    type: Literal["doubt"]
    call: str
    note: str


class ResultRecord(TypedDict):
    """The call's one result."""

    type: Literal["result"]
    message: Message
    handoff: NotRequired[str]
    detached: NotRequired[bool]  # the run ended without the real result, which may still be delivered


class InboxRecord(TypedDict):
    """What the first `read` entries of the run's inbox brought that no earlier record holds."""

    type: Literal["inbox"]
    read: int
    decisions: dict[str, StoredDecision]
    messages: list[Message]


class EndRecord(TypedDict):
    """The run stopped for now or, if `superseded`, for good. A cancel sets that too, for older releases."""

    type: Literal["end"]
    status: Status
    error: str | None
    spans: list[Span]
    reason: NotRequired[StopReason | None]
    at: NotRequired[float]
    renews_at: NotRequired[float]  # a budget stopped it with no caller to resume it, so `recover` does then
    rejected: NotRequired[bool]  # the input was turned down before any reply, and is not sent again
    refused: NotRequired[bool]  # the server refused what followed its last reply
    superseded: NotRequired[bool]


Record = Union[
    StartRecord,
    ResumeRecord,
    ReserveRecord,
    ReleaseRecord,
    SpendRecord,
    PartialRecord,
    MessageRecord,
    SummaryRecord,
    OmitRecord,
    HoldRecord,
    StartedRecord,
    WaitRecord,
    DoubtRecord,
    ResultRecord,
    InboxRecord,
    EndRecord,
]

_FIRST_TYPES = "start resume reserve release spend partial message summary hold started result end".split()  # noqa: SIM905
_TYPES = {*_FIRST_TYPES, "omit", "wait", "doubt", "inbox"}
_LISTS_OF_MESSAGES = ("history", "messages")


def version_of(record: Record) -> int:
    """The oldest format whose reader does the right thing with this record."""
    if record["type"] not in _FIRST_TYPES or "budgets" in record or "fork" in record or "args" in record:
        return 2
    if record["type"] == "resume":
        for decision in record["decisions"].values():
            if "args" in decision or decision["verdict"] in ("delivery", "timeout"):
                return 2
    return 1


def encode(record: Record) -> dict[str, Any]:
    """The record as plain JSON."""
    saved: dict[str, Any] = {"type": record["type"]}
    version = version_of(record)
    if version > 1 or record["type"] in ("start", "resume"):
        saved["version"] = version
    saved.update(record)
    if "message" in saved:
        saved["message"] = saved["message"].to_dict()
    for name in _LISTS_OF_MESSAGES:
        if name in saved:
            saved[name] = [message.to_dict() for message in saved[name]]
    if record["type"] == "spend":
        saved["usage"] = record["usage"]._asdict()
    elif record["type"] == "end":
        saved["spans"] = [span._asdict() for span in record["spans"]]
    return saved


def decode(saved: dict[str, Any]) -> Record:
    """The record that `encode` wrote. What this release does not understand is refused, never guessed at."""
    fields = dict(saved)
    version = fields.pop("version", 1)
    if version > VERSION:
        raise StoreError(
            f"this run is in format {version}; upgrade this release, which reads up to {VERSION}"
        )
    if fields["type"] not in _TYPES:
        raise not_understood(f"a record of type {fields['type']!r}")
    if "message" in fields:
        fields["message"] = Message.from_dict(fields["message"])
    for name in _LISTS_OF_MESSAGES:
        if name in fields:
            fields[name] = [Message.from_dict(message) for message in fields[name]]
    if "usage" in fields:
        fields["usage"] = Usage(**fields["usage"])
    if "spans" in fields:
        fields["spans"] = [Span(**span) for span in fields["spans"]]
    record = cast(Record, fields)
    if record["type"] == "end" and record["status"] not in get_args(Status):
        raise not_understood(f"the status {record['status']!r}")
    if record["type"] == "resume" or record["type"] == "inbox":
        for decision in record["decisions"].values():
            _check_decision(decision)
    if version_of(record) > version:
        raise not_understood(f"a {record['type']!r} record with more than format {version} has")
    return record


def _check_decision(decision: StoredDecision) -> None:
    """A decision lets a call run, so unlike a record it may hold nothing that we would ignore."""
    if decision["verdict"] not in get_args(Verdict):
        raise not_understood(f"the verdict {decision['verdict']!r}")
    for field in decision:
        if field not in StoredDecision.__annotations__:
            raise not_understood(f"a decision with the field {field!r}")


def not_understood(what: str) -> StoreError:
    return StoreError(f"this run holds {what}, which this release does not know; upgrade it")
