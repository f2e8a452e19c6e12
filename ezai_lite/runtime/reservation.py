"""Setting aside the most that a model call can spend, before it is sent.

A run's own `max_usd` and `max_total_tokens` keep their books in its journal, and a Budget keeps them in an
account. Each says what room it has left, and the call's output is capped to fit the tightest. What was set
aside counts in full until the call reports its usage, so parallel calls, cut streams and kills cannot
overspend.
"""

from __future__ import annotations

import time
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from ..context.size import BYTES_PER_TOKEN, Meter, likely_tokens
from ..core.completion import Completion, Request
from ..core.errors import ConfigError
from ..core.messages import Message
from ..journal.state import RunState
from .allowance import MIN_OUTPUT, USEFUL_OUTPUT, Price, Room, Unit, choose_cap, show, wanted_output
from .budget import pauses
from .invocation import Invocation
from .limits import exceeded

if TYPE_CHECKING:
    from ..journal.records import Record, ReserveRecord
    from ..store.backend import Put
    from .holding import Holding

MAX_WAIT_S = 30.0  # for other runs' calls to settle
_SHARE = 3  # leaves room for a sibling, or for a second attempt
_LIMITS: dict[str, Unit] = {"max_total_tokens": "tokens", "max_usd": "usd"}
# What the vendors call the output cap, and the number of replies.
_OUTPUT_KEYS = (
    *(
        "max_tokens",
        "max_completion_tokens",
        "max_output_tokens",
        "maxOutputTokens",
        "maxTokens",
        "num_predict",
    ),
    *("n", "candidateCount"),
)


class Reservation:
    """For one request. `cap` is its output cap, once `make` has succeeded."""

    def __init__(self, invocation: Invocation, request: Request) -> None:
        if key := _output_key(request.settings.extra or {}):
            raise ConfigError(
                f"{key!r} in Settings.extra would undo the budget's cap on output; use Settings.max_tokens"
            )
        self._invocation = invocation
        self._request = request
        models = invocation.active.provider.possible_models(invocation.active.model)
        self._meter = Meter(request, [model.id for model in models])
        self._price = Price(models, self._meter.most_tokens, request.tools)
        self._has_counted = False
        self._waits_until: float | None = None
        self._holding: Holding | None = None
        self._is_reserved = False
        self.cap = 0
        self.could_offer_more = False

    def make(self, is_crowded: bool) -> bool:
        """Reserve, or raise `LimitExceeded`. False means to wait for other calls, and then to ask again.

        A further attempt at the same request needs the same cap, which is in the bytes that are sent again.
        """
        invocation, state = self._invocation, self._invocation.state
        invocation.writer.flush(state)  # so that what an earlier attempt gave back can be seen
        own_rooms = invocation.writer.read(self._own_rooms)
        holding = self._new_holding()
        advance = self._usable_advance()
        account_rooms = holding.read() if holding and not advance else []
        cap = self._fit(own_rooms, account_rooms, is_crowded)
        if advance and not cap:
            advance.give_back()
        if not cap:
            return False
        if advance:
            holding = advance
            self.could_offer_more |= advance.cap < cap
            cap = min(cap, advance.cap)
        elif holding and not holding.take(self._price, cap):
            return False
        self._holding = holding
        self._write(cap, at_once=bool(own_rooms))
        return True

    def make_advance(self) -> None:
        """Hold the first call's price in the accounts before the run joins its session, or raise."""
        holding = self._new_holding()
        assert holding is not None
        for pause_s in pauses():
            cap = self._fit([], holding.read(), False)
            if cap and holding.take(self._price, cap):
                break
            self._invocation.stop.sleep(pause_s)
        self._invocation.gate.keep_advance(holding)

    def _usable_advance(self) -> Holding | None:
        advance = self._invocation.gate.take_advance()
        if advance and self._price.input_tokens > advance.input_tokens:
            self._count()
        if advance and self._price.input_tokens > advance.input_tokens:  # the history has grown meanwhile
            advance.give_back()
            return None
        self._holding = advance  # so that a refusal by the run's own limits gives it back
        return advance

    def _new_holding(self) -> Holding | None:
        invocation = self._invocation
        if not invocation.active.budgets:
            return None
        from .holding import Holding

        writer = invocation.writer
        return Holding(invocation.active.budgets, writer.store, invocation.caller, writer.state.run_id)

    def _fit(self, own_rooms: list[Room], account_rooms: list[Room], is_crowded: bool) -> int:
        """The cap that every room allows, or 0 to wait."""
        rooms = [*own_rooms, *account_rooms]
        self._check_prices(rooms)
        if not self.cap and not self._has_counted and self._is_tight(rooms):
            self._count()
        price, asked = self._price, self._request.settings.max_tokens
        wanted = self.cap or asked or wanted_output(price, self._likely_input())
        least = self.cap or self._least_output(wanted)
        comfortable = max(least, min(wanted, USEFUL_OUTPUT))

        may_wait = self._may_wait()
        must_wait = False
        for room in rooms:
            affordable = price.affordable(room.unit, room.left)
            if affordable >= comfortable:
                continue
            if room in own_rooms:
                may_gain = is_crowded
            else:
                may_gain = (
                    may_wait and room.held > 0 and price.affordable(room.unit, room.left + room.held) >= least
                )
            if may_gain:
                must_wait = True
            elif affordable < least:
                raise room.refusal(self._needed(room.unit, least))
        if must_wait:
            return 0

        most = choose_cap(price, rooms, wanted, insists=True)
        was_cut = bool(self._invocation.state.cut_at_tokens)
        if self.cap or was_cut or asked:
            return most
        cap = max(least, choose_cap(price, rooms, wanted, insists=False))
        self.could_offer_more = cap < most
        return cap

    def _may_wait(self) -> bool:
        """Whoever holds the rest may have died, so the wait is bounded, and leaves time for the call."""
        now, remaining_s = time.monotonic(), self._invocation.stop.remaining_s
        if self._waits_until is None:
            wait_s = MAX_WAIT_S if remaining_s is None else min(MAX_WAIT_S, remaining_s / 2)
            self._waits_until = now + wait_s
        return now < self._waits_until

    def _likely_input(self) -> int:
        if self._price.input_tokens != self._meter.most_tokens:  # the vendor has counted it
            return self._price.input_tokens
        guess = max(likely_tokens(self._request.messages), self._price.input_tokens // BYTES_PER_TOKEN)
        return min(guess, self._price.input_tokens)

    def _least_output(self, wanted: int) -> int:
        """Cut text is continued, but a cut call starts again. Less than it had would only be cut again."""
        state = self._invocation.state
        was_cut_in_a_call = not state.partial and self._request.messages[-1].role == "tool"
        if was_cut_in_a_call and MIN_OUTPUT <= state.cut_at_tokens < wanted:
            return state.cut_at_tokens + 1
        return min(wanted, MIN_OUTPUT)

    def _is_tight(self, rooms: list[Room]) -> bool:
        """Whether the input's bound takes so much of a limit, or of the window, that a count would help."""
        price = self._price
        shortest = Price(price.models, 1)  # if even this is too much, no count could help
        for room in rooms:
            if shortest.of(room.unit, MIN_OUTPUT) <= room.left < 3 * price.of(room.unit, MIN_OUTPUT):
                return True
        windows = [model.context_window for model in price.models if model.context_window]
        return not self._request.settings.max_tokens and price.input_tokens > min(windows, default=1e18) / 2

    def _count(self) -> None:
        if self._has_counted:
            return
        self._has_counted = True
        stop = self._invocation.stop
        tokens = self._invocation.active.provider.count_tokens(
            self._request._replace(deadline=stop.deadline, cancel=stop)
        )
        has_files = any(message.files for message in self._request.messages)  # which we only estimate
        if tokens and (tokens < self._price.input_tokens or has_files):
            self._price = Price(self._price.models, tokens, self._request.tools)

    def _check_prices(self, rooms: list[Room]) -> None:
        for model in self._price.models:
            if not model.priced and any(room.unit == "usd" for room in rooms):
                raise ConfigError(
                    f"max_usd needs a price, and none is known for {model.id!r}; "
                    "pass a Model with input_cost and output_cost, or use max_total_tokens"
                )

    def _needed(self, unit: Unit, output_tokens: int) -> str:
        price = self._price
        is_hosted = unit == "usd" and any(spec.hosted is not None for spec in self._request.tools)
        return (
            f"the next call needs {show(unit, price.of(unit, output_tokens))}, "
            f"for up to {price.input_tokens:,} tokens of input and {output_tokens:,} of output"
            f"{', and for its hosted tools (see max_uses)' if is_hosted else ''}"
        )

    def _own_rooms(self) -> list[Room]:
        rooms = []
        for state, limits in self._invocation.scopes():
            for name, unit in _LIMITS.items():
                if name in limits:
                    spent, lost = _used(state, unit)
                    left = limits[name] - spent
                    why = f"{show(unit, spent)} is spent or reserved"
                    if lost:
                        why += f" (in full for {lost} call(s) that reported no usage)"
                    why += f", {show(unit, left)} is left, and "
                    refusal = partial(_exceeded, state.run_id, name, limits[name], why)
                    rooms.append(Room(unit, left, 0, _SHARE, refusal))
        return rooms

    def _write(self, cap: int, *, at_once: bool) -> None:
        price, invocation = self._price, self._invocation
        record: ReserveRecord = {
            "type": "reserve",
            "tokens": price.input_tokens + cap,
            "usd": price.of("usd", cap),
            "cap": cap,
        }
        if at_once:
            invocation.writer.commit(invocation.state, record)
        else:  # only accounts limit this call, and they have their holds
            invocation.writer.defer(invocation.state, record)
        self.cap = cap
        self._is_reserved = True
        self._waits_until = None  # a further attempt may wait as long again

    def release(self) -> tuple[list[Record], list[Put]]:
        """What to commit for an attempt that certainly cost nothing."""
        return self._end(0.0, 0)

    def forfeit(self) -> tuple[list[Record], list[Put]]:
        """What to commit for an attempt that may have been billed and never reported.

        It stays spent in full.
        """
        return self._end(None, None)

    def settle(self, completion: Completion) -> tuple[list[Record], list[Put]]:
        """What to commit with a reply."""
        usage = completion.usage
        if not usage.total:
            return self.forfeit()
        return self._end(completion.cost, usage.total)

    def _end(self, usd: float | None, tokens: int | None) -> tuple[list[Record], list[Put]]:
        records: list[Record] = [{"type": "release"}] if self._is_reserved and tokens is not None else []
        self._is_reserved = False
        return records, self._holding.settle(usd, tokens) if self._holding else []

    def fingerprint(self, reply: Message) -> str:
        """For `Message.counted`, so that a later request can use the vendor's count of this one."""
        return self._meter.fingerprint(reply)


def _used(state: RunState, unit: Unit) -> tuple[float, int]:
    """What a run and its delegates have spent or reserved, and for how many calls it is only reserved."""
    runs = list(state.tree())
    reserved = [record for run in runs for record in run.reserved]
    if unit == "usd":
        return sum(run.known_cost for run in runs) + sum(each["usd"] for each in reserved), len(reserved)
    return sum(run.usage.total for run in runs) + sum(each["tokens"] for each in reserved), len(reserved)


def _exceeded(run_id: str, name: str, limit: float, why: str, needed: str) -> Exception:
    return exceeded(run_id, name, limit, why + needed)


def _output_key(extra: Mapping[str, Any]) -> str | None:
    places = [extra, *(extra.get(name) for name in ("generationConfig", "inferenceConfig", "options"))]
    for place in places:  # the others are Gemini's, Bedrock's and Ollama's
        for key in _OUTPUT_KEYS:
            if isinstance(place, Mapping) and key in place:
                return key
    return None
