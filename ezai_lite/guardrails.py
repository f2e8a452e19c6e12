"""Ready guardrails.

A guardrail is a function of a text: `None` passes, a string replaces the text, and GuardrailTripped rejects
it. It gets the RunContext too if it has a required second parameter, or one annotated so.

A reason reaches logs and stored runs, so it never quotes the text, nor a pattern that may spell it out.
The ready patterns take linear time: each can start only where a run of its characters starts, or is bounded.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import Optional

from .core.errors import ConfigError, GuardrailTripped

__all__ = ["API_KEY", "CARD", "EMAIL", "Guardrail", "blocklist", "max_chars", "redact"]

Guardrail = Callable[..., Optional[str]]  # of the text, and perhaps of the context
_OfText = Callable[[str], Optional[str]]

# Not \w: in scripts written without spaces it would take in the whole sentence around an address.
_LETTER = "A-Za-z\u00c0-\u052f"
_LOCAL = f"[{_LETTER}0-9_.%+-]"

EMAIL = re.compile(rf"(?<!{_LOCAL}){_LOCAL}+(?:'{_LOCAL}+)?@(?:[{_LETTER}0-9-]+\.)+[{_LETTER}]{{2,}}")
CARD = re.compile(
    r"(?<![0-9])(?<![0-9]\.)[2-6][0-9]{3}"
    r"(?:[0-9]{9,15}|(?:[\s.-]{1,2}[0-9]{4}){3}|[\s-][0-9]{6}[\s-][0-9]{4,5})(?![0-9])"
)
API_KEY = re.compile(
    r"""(?<![\w-])(?:
        (?:sk-|xai-|gsk_|hf_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|[sr]k_(?:live|test)_|AIza)[\w-]{20,}
      | (?:AKIA|ASIA)[A-Z0-9]{16}\b
      | eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*
    )
    | (?<=[Bb]earer[ ])[\w.~+/-]{20,}=*
    | -----BEGIN[A-Z ]{1,20}PRIVATE[ ]KEY-----.*?(?:-----END[A-Z ]{1,40}-----|\Z)
    """,
    re.ASCII | re.DOTALL | re.VERBOSE,
)

_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200c\u200d\u2060\ufeff"))


def max_chars(chars: int) -> _OfText:
    """Reject text of more than `chars` characters."""
    if isinstance(chars, bool) or not isinstance(chars, int) or chars < 1:
        raise ConfigError(f"max_chars takes a positive whole number of characters, not {chars!r}")

    def check(text: str) -> None:
        if len(text) > chars:
            raise GuardrailTripped(f"the text has {len(text):,} characters; the limit is {chars:,}")

    return _named(check, f"max_chars({chars})")


def blocklist(*patterns: str | re.Pattern[str]) -> _OfText:
    """Reject text that matches any of these regular expressions. One given as a string ignores case."""
    if not patterns:
        raise ConfigError("blocklist needs at least one pattern")
    compiled = _compile("blocklist", patterns)

    def check(text: str) -> None:
        # Full-width letters and invisible characters look the same to a reader, and to a model.
        forms = {text, unicodedata.normalize("NFKC", text).translate(_INVISIBLE)}
        for number, pattern in enumerate(compiled, 1):
            if any(next(_matches(pattern, form), None) for form in forms):
                raise GuardrailTripped(f"the text matches pattern {number} of the block list")

    return _named(check, "blocklist")


def redact(*patterns: str | re.Pattern[str], replacement: str = "[redacted]") -> _OfText:
    """Replace what these regular expressions match; without any, `EMAIL`, `CARD` and `API_KEY`."""
    if not isinstance(replacement, str):
        raise ConfigError(f"redact's replacement is text, not {type(replacement).__name__}")
    compiled = _compile("redact", patterns or (EMAIL, CARD, API_KEY))

    def check(text: str) -> str | None:
        # All patterns see the original, so that one's replacement cannot hide part of another's match.
        pieces, done = [], 0
        for start, end in sorted(span for pattern in compiled for span in _matches(pattern, text)):
            if start >= done:
                pieces += [text[done:start], replacement]
            done = max(done, end)
        return "".join([*pieces, text[done:]]) if pieces else None

    return _named(check, "redact")


def _named(guardrail: _OfText, name: str) -> _OfText:
    guardrail.__name__ = guardrail.__qualname__ = name
    return guardrail


def _compile(owner: str, patterns: tuple[str | re.Pattern[str], ...]) -> list[re.Pattern[str]]:
    compiled = []
    for number, pattern in enumerate(patterns, 1):
        source = getattr(pattern, "pattern", pattern)
        if not source or not isinstance(source, str):
            raise ConfigError(f"{owner}: pattern {number} must be text, not empty; spread a list with *")
        try:
            compiled.append(re.compile(pattern, re.IGNORECASE) if isinstance(pattern, str) else pattern)
        except (re.error, OverflowError, RecursionError) as error:
            raise ConfigError(
                f"{owner}: pattern {number} is not a valid regex ({error}); use re.escape for literal text"
            ) from None
    return compiled


def _matches(pattern: re.Pattern[str], text: str) -> Iterator[tuple[int, int]]:
    if pattern is not CARD:
        yield from (match.span() for match in pattern.finditer(text) if match[0])
        return
    # Candidates may overlap: in "2024 4111 1111 1111 1111" the card starts inside the first one.
    position = 0
    while match := CARD.search(text, position):
        if _passes_luhn(match[0]):
            yield match.span()
        position = match.start() + 1


def _passes_luhn(number: str) -> bool:
    digits = [int(char) for char in reversed(number) if char.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
