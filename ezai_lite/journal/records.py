"""The journal's records and their stored form. This format is a promise: only ever add to it.

type     fields                            meaning
start    see below                         the run's input and identity; always first
resume   version, limits, decisions        someone goes on with the run
reserve  tokens, usd                       the most that the next model call can spend
release                                    that call reported its usage, or certainly cost nothing
spend    usage, cost, turn                 a model call was paid for; `turn` is 1 if it counts as one, else 0
partial  text                              a reply was cut at the output limit, and will be continued
message  message, output?, correction?     the model's reply, or our request to correct it
summary  message, kept                     all but the last `kept` messages were summarised
hold     call                              the call waits for approval
started  call, repeatable, delegate        the call is about to run
result   message, handoff?                 the call's one result
end      status, error, spans,             the run stopped for now, or for good. If `rejected`, its input was
         rejected?, superseded?            turned down before any reply, and its session does not resend it

`start` has version, agent, started_at, parent_run_id, session_id, user_id, trigger, limits and message, and:

nonce              random; begins the id of each of the run's calls
digest             of the input, to tell a redelivery from another input; None unless the run is in a store
skips_history      whether the trigger went without earlier messages
history?           the earlier messages, if the caller gave them
session_position?  the run's place in its session

Each invocation's first record says its version. Raise VERSION with a new type, or a new field of a usage, a
span or a call: an older release that shares the store then asks to be upgraded, and does not report damage.
"""

from __future__ import annotations

from typing import Any

from ..core.errors import StoreError
from ..core.messages import Message
from ..core.span import Span
from ..core.usage import Usage

VERSION = 1

Record = dict[str, Any]


def encode(record: Record) -> Record:
    """The record as plain JSON."""
    saved = dict(record)
    if "message" in record:
        saved["message"] = record["message"].to_dict()
    if "history" in record:
        saved["history"] = [message.to_dict() for message in record["history"]]
    if "usage" in record:
        saved["usage"] = record["usage"]._asdict()
    if "spans" in record:
        saved["spans"] = [span._asdict() for span in record["spans"]]
    return saved


def decode(saved: Record) -> Record:
    if saved.get("version", VERSION) > VERSION:
        raise StoreError(
            f"this run is in format {saved['version']}; upgrade this release, which reads up to {VERSION}"
        )
    record = dict(saved)
    if "message" in saved:
        record["message"] = Message.from_dict(saved["message"])
    if "history" in saved:
        record["history"] = [Message.from_dict(message) for message in saved["history"]]
    if "usage" in saved:
        record["usage"] = Usage(**saved["usage"])
    if "spans" in saved:
        record["spans"] = [Span(**span) for span in saved["spans"]]
    return record
