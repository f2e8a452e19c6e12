"""What the wire formats share on the way out. A codec does no I/O.

A tool is encoded once, and a message once in a run, so prompts are byte-stable and a turn costs only what is
new in it. A message's `state` is shown only to the service that wrote it, and only while it is valid.
"""

from __future__ import annotations

import binascii
import json
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

from ..core.completion import Request, Settings, ToolSpec
from ..core.errors import ConfigError
from ..core.log import log
from ..core.messages import Message
from ..core.tuples import NamedTuple
from ..models import Model
from .history import mend
from .reply import Reply
from .rules import Rules, is_plain, matches

JSON = dict[str, Any]
to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


# What stands in for a turn that a server insists on.
_FILLERS = {"user": Message.user("(continue)"), "assistant": Message.assistant("(no reply)")}
# Text seldom has this many characters to a token, so a result that is longer cannot fit the window.
MOST_CHARS_PER_TOKEN = 6


class Encoded(NamedTuple):
    """`stamp` goes into the reply's state: who wrote it and, where that matters, after which prefix.

    `tools` has the name of each tool that was offered. Its value is `None`, or the `tool_schemas.Fitted`
    that maps the tool's arguments if some had to be renamed.
    """

    api: str
    path: str
    body: bytes
    stamp: JSON
    tools: dict[str, Any]
    rules: Rules
    reply: type[Reply]


class Terms:
    """All that decides how messages are written. When any of it changes, they are written again."""

    def __init__(
        self, rules: Rules, window: int | None, tools: dict[str, Any], preamble: list[bytes]
    ) -> None:
        self.rules = rules
        self.most_chars = window and window * MOST_CHARS_PER_TOKEN
        self.tools = tools
        self.preamble = preamble  # what the model's signatures cover besides the messages


class Draft:
    """A conversation as far as it has been mended, and as far as it has been written for the wire."""

    def __init__(self) -> None:
        self.given: list[Message] = []
        self.mended: list[Message] = []
        self.call_ids: set[str] = set()
        self.tools_for: tuple[list[ToolSpec], Rules] | None = None  # what `tools` was made from
        self.tools: tuple[list[bytes], dict[str, Any]] = ([], {})
        self.restart(Terms(Rules(), None, {}, []))

    def restart(self, terms: Terms) -> None:
        self.terms = terms
        self.digest = binascii.crc32(b"".join(terms.preamble))
        self.written = 0
        self.wire = bytearray()
        self.turn = b""  # the opening bytes of the turn that is still open
        self.role = ""  # of the last message on the wire
        self.system = b""  # where roles alternate: the one system message, which goes before the wire
        self.file_names: set[str] = set()  # where no two may be alike: those on the wire

    def leads_to(self, messages: list[Message]) -> bool:
        done = len(self.given)
        return messages[:done] == self.given and not (messages[done:] and messages[done].role == "tool")

    def append(self, role: str, turn: bytes, wire: bytes) -> None:
        """Put a message on the wire. `turn` is its role's opening bytes, where a turn is a list of parts."""
        if self.wire:
            self.wire += b"," if turn == self.turn else b"]},"
        self.wire += wire if turn == self.turn else turn + wire
        self.turn, self.role = turn, role


class Codec:
    """`origin` names the service; `official` says that it is the vendor's own, not a compatible server."""

    api: ClassVar[str]  # saved with each message's state, so it may never change
    reply: ClassVar[type[Reply]]
    history_key: ClassVar[str] = "messages"
    # Where a turn is a list of parts: each role's opening bytes. System messages then go into the options.
    turns: ClassVar[Mapping[str, bytes]] = {}
    files_in_results: ClassVar[bool] = False

    def __init__(self, origin: str, official: bool) -> None:
        self.origin = origin
        self.official = official
        self._warned: set[tuple[str, str]] = set()

    def path(self, model: Model, stream: bool) -> str:
        raise NotImplementedError

    def options(self, request: Request, model: Model, rules: Rules, stream: bool) -> JSON:
        """The body without history and tools. A value of `None` is left out."""
        raise NotImplementedError

    def message(self, message: Message, state: JSON, rules: Rules) -> list[JSON]:
        """The items that stand for one message. `state` is empty unless it may be sent."""
        raise NotImplementedError

    def tool(self, spec: ToolSpec) -> JSON:
        raise NotImplementedError

    def tool_list(self, tools: list[bytes]) -> list[bytes]:
        return tools

    def hosted_tool(self, name: str, options: JSON) -> JSON:
        """The entry among the tools for one of `Rules.hosted`."""
        raise NotImplementedError

    def hosted_obstacle(self, spec: ToolSpec, request: Request, model: Model) -> str:
        """Why the vendor, which has this tool, cannot run it as it is asked to; or "" if it can."""
        return ""

    def check_hosted(self, request: Request, model: Model, rules: Rules) -> None:
        if hosted_in(request):
            from .hosted import check

            check(request, model, rules, self.origin, self.hosted_obstacle)

    def author(self, model: Model) -> str:
        """Who may read the state that this model writes."""
        return self.origin

    def binds(self, model: Model) -> bool:
        return model.has("binds_thinking")

    def encode(self, request: Request, model: Model, rules: Rules, stream: bool) -> Encoded:
        self.check_hosted(request, model, rules)
        if request.settings.tool_choice == "none":  # not every vendor's own tools heed it
            request = request._replace(tools=[spec for spec in request.tools if spec.hosted is None])
        memo, author = {} if request.memo is None else request.memo, self.author(model)
        draft = self._mended(memo.pop((self, author), None), list(request.messages), rules)
        try:
            if draft.tools_for != (tools_for := (list(request.tools), rules)):
                draft.tools_for, draft.tools = tools_for, self._tools(request.tools, model, rules)
            tools, offered = draft.tools
            settings = request.settings
            if settings != _UNSET:
                from .quirks import fit

                settings = fit(request, model, rules, offered, self.leave_out)
            options = self.options(
                request._replace(messages=draft.mended, settings=settings), model, rules, stream
            )
            body = {key: value for key, value in options.items() if value is not None}
            if rules.without or settings.extra:
                merge(merge(body, dict.fromkeys(rules.without)), settings.extra or {})
            if "tools" in body:  # the vendor's own, from `extra`
                tools = [*tools, *map(to_bytes, body.pop("tools"))]
            preamble = [*tools, to_bytes(body.get("system"))] if self.binds(model) else []
            terms = Terms(rules, model.context_window, offered, preamble)
            if vars(terms) != vars(draft.terms):
                draft.restart(terms)
            self._write(draft, author)
            wire = self.assemble(body, tools, draft)
        except (AttributeError, KeyError, TypeError, ValueError, RecursionError) as error:
            raise ConfigError(f"the settings, tools or history cannot be sent as JSON: {error!r}") from error
        memo[self, author] = draft
        stamp = {"by": author, "after": draft.digest} if preamble else {"by": author}
        return Encoded(self.api, self.path(model, stream), wire, stamp, offered, rules, self.reply)

    def assemble(self, body: JSON, tools: list[bytes], draft: Draft) -> bytes:
        """The whole request, from its options, its tools and its history."""
        pieces: list[bytes | bytearray] = [to_bytes(body)[:-1], b"," if body else b""]
        if tools:
            pieces += [b'"tools":[', b",".join(tools), b"],"]
        pieces += [b'"%s":[' % self.history_key.encode(), draft.system]
        if draft.system and draft.wire:
            pieces.append(b",")
        pieces += [draft.wire, b"]}]}" if draft.turn else b"]}"]
        return b"".join(pieces)

    def leave_out(self, model: Model, what: str, outcome: str = "it is left out") -> None:
        """Warn, once, that a request is not sent quite as it was asked for."""
        if (model.id, what) not in self._warned:
            self._warned.add((model.id, what))
            log.warning("%s does not take %s, so %s", model.id, what, outcome)

    def _mended(self, draft: Draft | None, messages: list[Message], rules: Rules) -> Draft:
        if draft is None or not draft.leads_to(messages):
            draft = Draft()
        draft.mended += mend(messages[len(draft.given) :], draft.call_ids)
        draft.given = messages
        if not draft.mended:
            raise ConfigError("there is nothing to send: every message is empty")
        if draft.mended[-1].role == "user" and draft.mended[-1].files:
            from .replay import check_attached

            check_attached(draft.mended[-1], rules, self.origin)
        return draft

    def _tools(
        self, specs: Sequence[ToolSpec], model: Model, rules: Rules
    ) -> tuple[list[bytes], dict[str, Any]]:
        """The tools' bytes, and `Encoded.tools`."""
        wires, hosted, offered = [], [], {}
        make = partial(self._tool, model=model, rules=rules)
        key = (self.origin, rules.property_name, rules.simple_schemas, rules.refused)
        for spec in specs:
            if spec.hosted is not None:
                hosted.append(to_bytes(self.hosted_tool(spec.name, spec.hosted)))
                continue
            wire, renaming = spec.derived(key, make)
            if wire:
                wires.append(wire)
                offered[spec.name] = renaming
        return self.tool_list(wires) + hosted, offered

    def _tool(self, spec: ToolSpec, model: Model, rules: Rules) -> tuple[bytes, Any]:
        """A tool's bytes, which are empty if it must be left out, and what maps its arguments."""
        if not rules.refused and is_plain(spec.parameters) and spec.parameters.get("type") == "object":
            return to_bytes(self.tool(spec)), None
        from .tool_schemas import Unfit, fitted_tool

        try:
            spec, renaming = fitted_tool(spec, rules)
            return to_bytes(self.tool(spec)), renaming
        except (Unfit, RecursionError) as why:
            self.leave_out(model, f"the schema of the tool {spec.name!r} ({why})", "the tool is left out")
            return b"", None

    def _write(self, draft: Draft, author: str) -> None:
        """Add the new messages. With a preamble, state is valid only after the bytes that it followed."""
        terms, rules = draft.terms, draft.terms.rules
        new, draft.written = draft.mended[draft.written :], len(draft.mended)
        for message in self.fitted(new, draft):
            state = message.state or {}
            if state.get("by") != author or (terms.preamble and state.get("after") != draft.digest):
                state = {}
            if state and rules.refused:
                from .replay import fingerprint

                state = {} if fingerprint(state) in rules.refused else state
            wire = to_bytes(self.message(message, state, rules))[1:-1]
            if terms.preamble:
                draft.digest = binascii.crc32(wire, draft.digest)
            if message.role == "system" and rules.alternates:
                whole = Message.system(instructions(draft.mended))
                draft.system = to_bytes(self.message(whole, {}, rules))[1:-1]
            if message.role == "system" and (self.turns or rules.alternates):
                continue
            if filler := _filler(draft.role, message.role, rules):
                padding = to_bytes(self.message(filler, {}, rules))[1:-1]
                draft.append(filler.role, self.turns.get(filler.role, b""), padding)
            draft.append(message.role, self.turns.get(message.role, b""), wire)

    def fitted(self, messages: list[Message], draft: Draft) -> list[Message]:
        """`messages` as the server takes them. Few need a change, so the code for that loads only then."""
        terms = draft.terms
        if not any(_needs_fitting(message, terms) for message in messages):
            return messages
        from .replay import fitted, with_files_lifted

        messages = [fitted(message, terms.rules, terms.tools, terms.most_chars) for message in messages]
        return messages if self.files_in_results else list(with_files_lifted(messages))


def _needs_fitting(message: Message, terms: Terms) -> bool:
    calls: Sequence[Sequence[Any]] = message.tool_calls
    if message.role == "tool":
        if terms.most_chars and len(message.text) > terms.most_chars:
            return True
        calls = [(message.call_id, message.name)]
    for id, name, *_ in calls:
        offered_as_it_is = name in terms.tools and terms.tools[name] is None
        if not (offered_as_it_is and matches(terms.rules.call_id, id)):
            return True
    return bool(message.files)


def _filler(before: str, role: str, rules: Rules) -> Message | None:
    """The turn that must come between these roles. Adding one keeps the start of the prompt as it was."""
    if rules.alternates:
        gaps = [("user", "user"), ("tool", "user"), ("", "assistant"), ("assistant", "assistant")]
    else:
        gaps = [("tool", "user")] * rules.results_alone + [("", "assistant")] * rules.user_first
    if (before, role) not in gaps:
        return None
    return _FILLERS["assistant" if role == "user" else "user"]


_UNSET = Settings()


def to_bytes(value: Any) -> bytes:
    return to_json(value).encode("utf-8", "replace")  # vendors refuse half a surrogate pair, even escaped


def merge(body: JSON, extra: Mapping[str, Any]) -> JSON:
    """Merge `extra` into `body`: objects key by key, and `None` removes a key."""
    for key, value in extra.items():
        if value is None:
            body.pop(key, None)
        elif isinstance(value, Mapping) and isinstance(body.get(key), dict):
            body[key] = merge(dict(body[key]), value)
        else:
            body[key] = value
    return body


def present(**fields: Any) -> JSON | None:
    """The fields that are set, or `None` if none is."""
    return merge({}, fields) or None


def hosted_in(request: Request) -> list[ToolSpec]:
    """The request's tools that the vendor is to run."""
    return [spec for spec in request.tools if spec.hosted is not None]


def instructions(messages: Sequence[Message]) -> str:
    return "\n\n".join([message.text for message in messages if message.role == "system"])


def declared(spec: ToolSpec, schema_key: str) -> JSON:
    """A tool's name, description and schema. Vendors refuse a root without `properties`, or with a choice."""
    schema, about = {"type": "object", "properties": {}, **spec.parameters}, spec.description
    if rules := {key: schema.pop(key) for key in ("anyOf", "oneOf", "allOf", "not", "enum") if key in schema}:
        about = f"{about}\n\nThe arguments must also fit this JSON Schema: {to_json(rules)}".strip()
    return merge({}, {"name": spec.name, "description": about or None, schema_key: schema})
