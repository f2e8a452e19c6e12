"""Refusals that name their own remedy. Each earns one corrected request, under changed rules.

A remedy applies only if the request held what the server complains of, and none is used twice in one call, so
correcting always ends. The provider remembers the changes once a corrected request has been answered.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any

from ..core.completion import Request
from ..core.errors import ConfigError, ProviderError
from ..core.log import log
from ..core.messages import Message
from ..core.tuples import NamedTuple
from .codec import Encoded
from .replay import fingerprint
from .rules import EFFORTS, NINE_CHARACTERS, Row, Rules

MAX_REFUSED = 1000  # fingerprints that are kept for one model

# OpenRouter says 404 when no route takes images, and llama.cpp says 500 for all that its template refuses.
_STATUSES = (200, 400, 404, 422, 500)
_UNWANTED = (
    r"unsupported|not (be )?(support|permit|allow|enabled)|n't support|unknown|unrecognized|extra_forbidden"
    r"|extra inputs|deprecated|only the default|unexpected|instead"
)
_OPTIONAL_FIELDS = ("temperature", "top_p", "stream_options", "cache_control")
_TEXT_ONLY = (
    r"(not|n't) support (images|vision|multimodal|image input)|support image input|not a multimodal"
    r"|image(s|_url| inputs?) (is|are) (not|only) supported|unknown variant `image_url`"
    r"|content`? must be a string|multimodal.{0,30} not (supported|enabled)|required for image input"
)
_EFFORT_WORDS = r"reasoning[_. ]?effort|\beffort\b|thinking[_ ]?(level|budget)"


class Refusal(NamedTuple):
    """What the server said, in lower case, and what it said it of."""

    said: str
    body: dict[str, Any]
    request: Request
    encoded: Encoded
    rules: Rules

    def says(self, *patterns: str) -> bool:
        return all(re.search(pattern, self.said) for pattern in patterns)

    def sent(self, field: str) -> bool:
        """Whether we put this field in the body. What the caller put there through `extra` is theirs."""
        extra = self.request.settings.extra or {}
        if self.encoded.api == "converse":
            field = {"top_p": "topP"}.get(field, field)
            ours = self.body.get("inferenceConfig", {})
            return field in ours and field not in (extra.get("inferenceConfig") or ())
        return field in self.body and field not in extra

    def refusing(self, *things: Any) -> Row:
        new = [mark for mark in map(fingerprint, things) if mark not in self.rules.refused]
        return {"refused": (*self.rules.refused, *new)[-MAX_REFUSED:]} if new else {}


class Corrections:
    """The corrections of one call. `encode` writes its request under changes to the rules."""

    def __init__(self, request: Request, encode: Callable[[Row], Encoded]) -> None:
        self.changes: Row = {}
        self._request = request
        self._encode = encode
        self._used: set[str] = set()
        self._sent_elsewhere: ProviderError | None = None  # the refusal that named another API

    def correct(self, error: ProviderError, refused: Encoded) -> Encoded | None:
        """The request to send in place of `refused`, or `None` if `error` names no remedy that is left."""
        if self._sent_elsewhere and error.status in (404, 405):
            raise self._sent_elsewhere  # this host lacks that API, so its first word says more
        if type(error) is not ProviderError or error.status not in _STATUSES:
            return None
        refusal = Refusal(str(error).lower(), json.loads(refused.body), self._request, refused, refused.rules)
        for cure in _REMEDIES:
            changes = cure(refusal)
            # Each further field or tool that the server names is a remedy of its own.
            name = f"{cure.__name__} {changes if cure in (_optional_field, _tool, _converse) else ''}"
            if not changes or name in self._used:
                continue
            self._used.add(name)
            try:
                corrected = self._encode({**self.changes, **changes})
            except ConfigError:  # it is about a file that was only just attached
                continue
            if (corrected.path, corrected.body) == (refused.path, refused.body):
                continue
            if self._request.on_retry:
                self._request.on_retry(error, 0.0)
            log.warning("asking again, corrected: %s", error)
            self.changes.update(changes)
            if "api" in changes:
                self._sent_elsewhere = error
            return corrected
        return None


def _other_api(refusal: Refusal) -> Row:
    if refusal.encoded.api == "chat" and refusal.says(r"v1/responses|responses api"):
        return {"api": "responses"}
    return {}


def _cap_size(refusal: Refusal) -> Row:
    limit = re.search(
        r"supports at most (\d+) (completion|output) tokens|> (\d+), which is the maximum"
        r"|must be less than or equal to `?(\d+)|valid range of max_tokens is \[1, (\d+)\]"
        r"|exceeds the model limit of (\d+)",
        refusal.said,
    )
    if not limit or not refusal.says(r"max_(completion_|output_)?tokens|maximum tokens"):
        return {}
    most = int(next(group for group in limit.groups() if group and group.isdigit()))
    return {"max_output": most} if most else {}


def _cap_name(refusal: Refusal) -> Row:
    if refusal.encoded.api != "chat" or refusal.says("too large"):
        return {}
    for name, other in (("max_tokens", "max_completion_tokens"), ("max_completion_tokens", "max_tokens")):
        if refusal.sent(name) and refusal.says(name, _UNWANTED):
            return {"cap_name": other}
    return {}


def _optional_field(refusal: Refusal) -> Row:
    named = [field for field in _OPTIONAL_FIELDS if refusal.sent(field) and refusal.says(field, _UNWANTED)]
    if refusal.sent("include") and refusal.says("encrypted content is not supported"):
        named.append("include")
    forced = refusal.request.settings.tool_choice not in (None, "auto", "none")
    if forced and refusal.sent("tool_choice") and refusal.says("tool_choice", _UNWANTED):
        named.append("forced_tool")
    if forced and "toolConfig" in refusal.body and refusal.says("toolchoice", _UNWANTED):
        named.append("forced_tool")
    return {"without": (*refusal.rules.without, *named)} if named else {}


def _effort(refusal: Refusal) -> Row:
    asked = refusal.request.settings.reasoning
    if asked is None:
        return {}
    if refusal.says(r"reasoning is mandatory|only works in thinking mode"):
        return {"efforts": tuple(effort for effort in refusal.rules.efforts if effort != "none")}
    if refusal.says("does not support thinking"):
        return {"efforts": ()}
    listed = re.search(r"(supported (values|levels)|must be one of|input should be)(.*)", refusal.said)
    offered = tuple(effort for effort in EFFORTS if listed and re.search(rf"\b{effort}\b", listed[3]))
    if offered and refusal.says(rf"{_EFFORT_WORDS}|'{re.escape(asked)}'"):
        return {"efforts": offered}
    if not refusal.says(_EFFORT_WORDS, _UNWANTED):
        return {}
    if refusal.says(rf"\b{re.escape(asked)}\b"):
        return {"efforts": tuple(effort for effort in refusal.rules.efforts if effort != asked)}
    return {"efforts": ()}


def _role_order(refusal: Refusal) -> Row:
    if "messages" in refusal.body and refusal.says(r"must alternate|unexpected role '\w+' after"):
        return {"alternates": True}
    return {}


def _converse(refusal: Refusal) -> Row:
    """Bedrock has one format for all its models, and says which part of it a model lacks."""
    if refusal.encoded.api != "converse":
        return {}
    if most := re.search(r"more than (\d+) documents", refusal.said):
        return {"max_documents": int(most[1])}
    changes: dict[str, Row] = {
        r"support .{0,20}streaming": {"streams": False},
        r"support system messages": {"system_role": False},
        r"cannot be provided in the same turn": {"results_alone": True},
        r"cachepoint|prompt caching": {"cache_after": ()},
    }
    return next((row for words, row in changes.items() if refusal.says(words)), {})


def _call_ids(refusal: Refusal) -> Row:
    if refusal.says(r"tool call id", r"length (of )?9"):
        return {"call_id": NINE_CHARACTERS}
    if limit := re.search(r"(\.id|call_id)'?: string too long.*?maximum length (\d{2,3})\b", refusal.said):
        return {"call_id": f".{{1,{limit[2]}}}"}
    return {}


def _reasoning_content(refusal: Refusal) -> Row:
    if refusal.says("reasoning_content", r"passed back|missing"):
        return {"reasoning_back": "all"}
    if b'"reasoning_content"' in refusal.encoded.body and refusal.says("reasoning_content"):
        return {"reasoning_back": "none"}
    return {}


def _state(refusal: Refusal) -> Row:
    """Signed reasoning goes stale when a key, an account or a gateway's back end changes."""
    if not refusal.says(r"(invalid|corrupted) .{0,12}signature|encrypted content .*(verified|decrypted)"):
        return {}
    return refusal.refusing(*[message.state for message in refusal.request.messages if message.state])


def _container(refusal: Refusal) -> Row:
    """Where hosted code ran is thrown away after a while."""
    if not refusal.says(r"container", r"expired|not found|does not exist"):
        return {}
    states = [message.state or {} for message in refusal.request.messages]
    return refusal.refusing(*[state for state in states if "container" in state])


def _half_a_hosted_call(refusal: Refusal) -> Row:
    """A call whose turn ended before it ran, or a result whose call was trimmed from the history."""
    if not refusal.says(r"\w_tool_result", r"(without|must have) a corresponding"):
        return {}
    split = []  # all of them go, since leaving out one would strand the other half in its neighbour
    for message in refusal.request.messages:
        parts = [part for part, _ in (message.state or {}).get("parts", ())]
        calls = {part.get("id") for part in parts if part.get("type") == "server_tool_use"}
        if calls != {part["tool_use_id"] for part in parts if "tool_use_id" in part}:
            split.append(message.state)
    return refusal.refusing(*split)


def _tool(refusal: Refusal) -> Row:
    names = list(refusal.encoded.tools)
    by_name = re.search(r"invalid schema for function '([^']+)'", refusal.said)
    by_place = re.search(
        r"(?:tools\.|function_declarations\[)(\d+)\]?\.(?:custom\.)?(?:input_schema|parameters)", refusal.said
    )
    if by_name:
        blamed = [name for name in names if name.lower() == by_name[1]]
    elif by_place:
        blamed = names[int(by_place[1]) :][:1]
    else:
        return {}
    specs = [spec for spec in refusal.request.tools if spec.name in blamed]
    return refusal.refusing(*[(spec.name, spec.parameters) for spec in specs])


def _text_only(refusal: Refusal) -> Row:
    if any(message.files for message in refusal.request.messages) and refusal.says(_TEXT_ONLY):
        return {"media": ()}
    return {}


def _newest_files(refusal: Refusal) -> Row:
    """Earlier files were most likely taken when they were new."""
    return _refusing_files(refusal, [m for m in refusal.request.messages if m.files][-1:])


def _earlier_files(refusal: Refusal) -> Row:
    """Those were not at fault, so it is one that another server took. What was just attached stays."""
    *messages, last = refusal.request.messages
    return _refusing_files(refusal, messages if last.role == "user" else [*messages, last])


def _refusing_files(refusal: Refusal, messages: list[Message]) -> Row:
    if not refusal.says(r"\b(image|pdf)\b|image_url|image_parse|document size") or refusal.says(_TEXT_ONLY):
        return {}
    return refusal.refusing(*[file.resolve() for message in messages for file in message.files])


_REMEDIES: tuple[Callable[[Refusal], Row], ...] = (
    _other_api,
    _cap_size,
    _cap_name,
    _tool,
    _optional_field,
    _effort,
    _role_order,
    _converse,
    _call_ids,
    _reasoning_content,
    _state,
    _container,
    _half_a_hosted_call,
    _text_only,
    _newest_files,
    _earlier_files,
)
