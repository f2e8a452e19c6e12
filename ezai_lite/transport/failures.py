"""Turns what went wrong into the one error tree. Every text that came from outside passes through `quote`.

Vendors are told apart by nothing but what they say, since compatible servers borrow each other's errors.
"""

from __future__ import annotations

import contextlib
import json
import re
import time
import traceback
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Protocol

import requests
import urllib3

from ..core.errors import (
    AuthError,
    ConfigError,
    ContextOverflow,
    EzaiError,
    PromptFiltered,
    ProviderError,
    RateLimitError,
)
from .secrets import scrub as scrub
from .secrets import secrets_in as secrets_in

MAX_QUOTE_CHARS = 2000

_BYPASS = "to go without the proxy, add the host to NO_PROXY"

_BAD_KEY = (
    r"api_key_invalid|invalid_api_key|authentication_error|incorrect api key|api key (not valid|expired)"
)
_EMPTY_ACCOUNT = (
    r"insufficient_quota|billing_hard_limit_reached|credit_balance_exhausted|_spend_limit_(exceeded|reached)"
    r"|organization_usage_limit_exceeded|billing_error|credit balance is too low|quotaid\W+\w*perday"
    r"|used all available credits|have any credits|credits are depleted|specified api usage limits"
    r"|key limit exceeded|free-models-per-day"
)
_OVERFLOW = (
    r"context_length_exceeded|exceed_context_size_error|maximum (context|prompt) length|prompt (is )?too long"
    r"|exceeds? (the )?(available |model's )?context (window|length|size|limit)"
    r"|input token count.{0,40} exceeds|input is too long"
    r"|longer than the (maximum model|model's context) length"
    r"|context (the )?overflows?|contextwindowexceeded|context[_ ](window|length"
    r"|size)[_ ](has been |is )?exceeded"
    r"|greater than the context length|`inputs` (tokens \+|must have less than)|too many input tokens"
    r"|input tokens exceed|exceeded model token limit|too large for model|range of input length"
    r"|reduce the length of the messages"
)
# The request is larger than the account's whole allowance for a minute, so waiting cannot help.
_NEVER_FITS = r"request[ _]too[ _]large"
# A gateway's 503 that says that it lost the model's answer, and not that the model was never asked.
_LOST_UPSTREAM = r"reset|time(d )?out|terminat|disconnect"
# A 400 for what the model wrote, not for what it was sent.
_SLIPS = ("tool_use_failed", "json_validate_failed", "output_parse_failed")
_AFTER_WRITING = "|".join([*_SLIPS, "failed_generation", "output limit was reached"])
_FILTERS = ("content_filter", "content_policy_violation")
# An error inside a 200 has no status of its own, but its code says which it would have had.
_STATUS_BY_CODE = {
    r"rate_limit|resource_exhausted|too_many_requests|throttling": 429,
    r"overloaded|server_error|api_error|timeout|unavailable|internal|modelstreamerror": 500,
}


class Service(Protocol):
    """What an error needs to know of the request that met it: a `client.Exchange`."""

    host: str

    @property
    def proxy(self) -> str: ...

    @property
    def tunnelled(self) -> bool: ...

    def secrets(self) -> list[str]: ...


def quote(service: Service, text: str) -> str:
    """The start of `text`, safe to log and to print."""
    text = scrub(text[: 10 * MAX_QUOTE_CHARS], service.secrets()).strip()
    text = "".join(c if c.isprintable() or c == "\n" else " " for c in text)
    return text if len(text) <= MAX_QUOTE_CHARS else text[:MAX_QUOTE_CHARS] + "..."


def rejection(service: Service, status: int, body: str, headers: Mapping[str, str]) -> ProviderError:
    """The error that a response reports: by its status, or in the body of a 200."""
    details, said = _details(body), body
    with contextlib.suppress(RecursionError):
        said = json.dumps(details) if details else body  # the rest of an event may echo the user's own words
    said = said[: 10 * MAX_QUOTE_CHARS].lower()
    codes = [details.get(key) for key in ("code", "type", "status", "status_code")]
    codes.append(headers.get("x-amzn-errortype", "").partition(":")[0] or None)
    code = next((code for code in codes if isinstance(code, str)), None)
    meant = status if status >= 300 else _meant_status(codes)
    kind, retryable = _classify(meant, said)
    if code in _FILTERS:
        kind, retryable = PromptFiltered, False
    if code in _SLIPS:  # the model's own slip, which it may not repeat
        retryable = True
    text = _words(details) or body or "(no body)"
    if 300 <= status < 400:
        text = f"a redirect to {headers.get('location')}, which is not followed; correct base_url"
    verb = f"answered {status}" if status >= 300 else "failed while answering"
    message = f"{service.host} {verb}: {quote(service, text)}"
    if service.proxy and not service.tunnelled and status in (403, 407, 502, 503, 504):
        message = f"the proxy {service.proxy}, or {service.host} behind it, {verb}: {quote(service, text)}"
        message += f" ({_BYPASS})"
    return kind(
        message,
        status=status,
        code=code and quote(service, code),
        retryable={"true": True, "false": False}.get(headers.get("x-should-retry", ""), retryable),
        retry_after_s=_retry_after_s(headers, said),
        billed=kind in (ProviderError, PromptFiltered) and _may_be_billed(status, said),
    )


def garbled(service: Service, error: Exception, body: str) -> ProviderError:
    """A 200 that is not a reply."""
    cause = quote(service, f"{type(error).__name__}: {error}")[:200]
    message = f"{service.host} sent a reply that cannot be read ({cause}): {quote(service, body)[:500]}"
    return ProviderError(message, status=200, code="malformed", retryable=True, billed=True)


def given_up(service: Service, reason: str) -> ProviderError:
    """The vendor gave up on a reply, but may do better if asked again."""
    code = quote(service, reason)[:100]
    message = f"the model's reply failed with {code!r}"
    return ProviderError(message, status=200, code=code, retryable=True, billed=True)


def breakdown(service: Service, error: Exception, answered: bool) -> EzaiError:
    """A failure below HTTP. `answered` says that the response had begun."""
    inner = error.args[0] if error.args else None
    gave_up = isinstance(inner, urllib3.exceptions.MaxRetryError)
    cause = quote(service, str(getattr(inner, "reason", None) or error) if gave_up else str(error))
    if "CERTIFICATE_VERIFY_FAILED" in cause or "doesn't match" in cause:
        remedy = "if a private CA signed it, name that CA's file in REQUESTS_CA_BUNDLE"
        return ProviderError(f"the certificate of {service.host} is not trusted; {remedy}: {cause}")
    through = f" through the proxy {service.proxy}" if service.proxy else ""
    if gave_up and not _awaited_reply(inner):
        if through:
            message = f"cannot connect to {service.host}{through}: {cause} ({_BYPASS})"
            return ProviderError(message, code="proxy", retryable=True)
        return ProviderError(f"cannot connect to {service.host}: {cause}", code="unreachable", retryable=True)
    on_the_wire = isinstance(
        error, (requests.RequestException, urllib3.exceptions.HTTPError, ConnectionError)
    )
    has_left = answered or _awaited_reply(error)
    if not has_left and (
        isinstance(error, ValueError) or not on_the_wire
    ):  # a bad address, proxy, header or CA file
        return ConfigError(f"cannot send a request to {service.host}: {cause}")
    what = "timed out (timeout_s)" if "timed out" in cause else "broke the connection"
    return ProviderError(f"{service.host} {what}{through}: {cause}", retryable=True, billed=True)


def _awaited_reply(error: BaseException | None) -> bool:
    """Whether the request had left. urllib3 reports TLS and proxy failures alike before and after that."""
    while error is not None:
        if any(frame.f_code.co_name == "getresponse" for frame, _ in traceback.walk_tb(error.__traceback__)):
            return True
        error = error.__context__
    return False


def _details(body: str) -> dict[str, Any]:
    """The object that describes the error, wherever this vendor nests it."""
    try:
        found = json.loads(body)
    except (ValueError, RecursionError):
        return {}
    for step in (0, "choices", 0, "response", "error"):
        with contextlib.suppress(LookupError, TypeError):
            if isinstance(found[step], (dict, list)) and not (step == "choices" and "error" in found):
                found = found[step]
    return found if isinstance(found, dict) else {}


def _words(details: dict[str, Any]) -> str:
    text = next((details[key] for key in ("message", "Message", "error", "detail") if details.get(key)), "")
    metadata = details.get("metadata")  # OpenRouter keeps the real cause here
    raw = metadata.get("raw") if isinstance(metadata, dict) else None
    return "" if not isinstance(text, str) else f"{text} ({raw})" if isinstance(raw, str) else text


def _meant_status(codes: list[Any]) -> int:
    for code in codes:
        if isinstance(code, (int, str)) and re.fullmatch("[45][0-9][0-9]", str(code)):
            return int(code)
    named = " ".join(code for code in codes if isinstance(code, str)).lower()
    return next((status for words, status in _STATUS_BY_CODE.items() if re.search(words, named)), 400)


def _classify(status: int, said: str) -> tuple[type[ProviderError], bool | None]:
    if status == 402 or re.search(_EMPTY_ACCOUNT, said):
        return RateLimitError, False
    if status == 413 or (status == 429 and re.search(_NEVER_FITS, said)):
        return ContextOverflow, False
    if status == 429:
        return RateLimitError, True
    if status == 403 and "flagged_input" in said:  # OpenRouter's moderation; the key is good
        return ProviderError, False
    if status in (401, 403) or (status == 400 and re.search(_BAD_KEY, said)):
        return AuthError, False
    if re.search(_OVERFLOW, said):
        return ContextOverflow, False
    return ProviderError, status in (408, 409) or status >= 500


def _may_be_billed(status: int, said: str) -> bool:
    """When in doubt, it was: only a status that says that the model was never asked is free."""
    if status == 503:
        return re.search(_LOST_UPSTREAM, said) is not None
    if status < 300 or status >= 500:
        return status not in (501, 505, 511, 529)
    return status in (408, 424, 499) or re.search(_AFTER_WRITING, said) is not None


def _retry_after_s(headers: Mapping[str, str], said: str) -> float | None:
    """The wait that the server asks for. Zero counts as absent: Azure sends it beside the real one."""
    after = headers.get("retry-after", "")
    in_body = re.search(r'"retrydelay":\s*"([\d.]+)s"', said)
    for value, scale in ((headers.get("retry-after-ms"), 1e-3), (after, 1), (in_body and in_body[1], 1)):
        if value and re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", value.strip()) and float(value):
            return float(value) * scale
    with contextlib.suppress(ValueError, OverflowError, IndexError):
        if date := parsedate_tz(after):
            return max(0.0, mktime_tz(date) - time.time()) or None
    return None
