"""Agreeing on a revision with a server, and putting requests in that revision's form."""

from __future__ import annotations

import itertools
from contextlib import suppress

from ..core.errors import LimitExceeded, MCPError
from ..core.stop import Stop
from ..core.version import __version__
from .protocol import (
    HEADER_MISMATCH,
    LEGACY,
    META,
    MISSING_CAPABILITY,
    MODERN,
    UNKNOWN_VERSION,
    VERSIONS,
    Json,
    Link,
    Rejected,
    Unsent,
    result_of,
)

CLIENT = {"name": "ezai_lite", "version": __version__}

_ids = itertools.count(1)


def ask(link: Link, method: str, params: Json, stop: Stop, headers: dict[str, str] | None = None) -> Json:
    """The result of one request. `headers` matter only to modern HTTP."""
    if link.version in MODERN:
        about = {"protocolVersion": link.version, "clientCapabilities": {}, "clientInfo": CLIENT}
        params = {**params, "_meta": {META + key: value for key, value in about.items()}}
    stop.check()
    result = result_of(
        link.request({"id": next(_ids), "method": method, "params": params}, headers or {}, stop)
    )
    if result.get("resultType", "complete") not in ("complete", "input_required"):
        raise MCPError(f"sent a result of the unknown type {result['resultType']!r}")
    return result


def next_round(result: Json) -> Json:
    """What to add when repeating a call that came back as `input_required`. We have no user to ask."""
    asked = result.get("inputRequests") or {}
    if not isinstance(asked, dict) or any(
        not isinstance(each, dict) or each.get("method") != "elicitation/create" for each in asked.values()
    ):
        raise MCPError("asks for sampling or roots, which this client does not offer")
    more: Json = {"inputResponses": {key: {"action": "cancel"} for key in asked}} if asked else {}
    if result.get("requestState") is not None:
        more["requestState"] = result["requestState"]
    if not more:  # the very same request again could do the work twice
        raise MCPError("asks for more input without saying what")
    return more


def negotiate(link: Link, pinned: str | None, guess: str | None, probe_s: float | None, stop: Stop) -> bool:
    """Set `link.version`, and say whether the server claims to have tools. A legacy `guess` skips the probe.

    Older servers meet the probe in every way: an error, a 500, an empty answer, a hang-up, or silence for
    `probe_s`. Unless it says that the server is modern, or that we were not let in, the handshake follows.
    """
    if guess in LEGACY:
        return _initialize(link, pinned, guess, stop)
    try:
        version, has_tools = _discover(link, pinned, stop.within(probe_s))
    except (LimitExceeded, _NoAnswer):
        stop.check()
        try:
            return _initialize(link, pinned, LEGACY[0], stop)
        except Rejected as error:
            if error.status >= 500:
                raise
            # A modern server may only have been slow to start, or down for a moment.
            with suppress(_NoAnswer):
                version, has_tools = _discover(link, pinned, stop)
                if version in MODERN:
                    return has_tools
            raise
    if version in MODERN:
        return has_tools
    return _initialize(link, pinned, version or LEGACY[0], stop)


class _NoAnswer(MCPError):
    """The probe failed in a way that says nothing of the server's revision."""


def _discover(link: Link, pinned: str | None, stop: Stop) -> tuple[str | None, bool]:
    """The best revision that both sides know, or None if the server does not understand the question."""
    link.speak(pinned or MODERN[0])
    for _ in range(2):
        try:
            result = ask(link, "server/discover", {}, stop)
        except Rejected as error:
            if error.code in (HEADER_MISMATCH, MISSING_CAPABILITY):
                raise
            if error.code != UNKNOWN_VERSION:
                if pinned:
                    raise MCPError(f"{error}; it may not speak {pinned}, so try without protocol=") from None
                if error.status >= 500:
                    raise _NoAnswer from None
                return None, False
            supported = error.data.get("supported") if isinstance(error.data, dict) else []
            link.speak(_choose(supported, pinned))
            if link.version in LEGACY:
                return link.version, False
        except MCPError as error:
            if pinned or isinstance(error, Unsent) or not link.alive:
                raise
            raise _NoAnswer from None
        else:
            offered = result.get("supportedVersions")
            return _choose(offered, pinned) if offered or pinned else None, _has_tools(result)
    raise MCPError(f"offers revision {link.version} and yet rejects it")


def _initialize(link: Link, pinned: str | None, version: str, stop: Stop) -> bool:
    link.speak(None)
    params = {"protocolVersion": version, "capabilities": {}, "clientInfo": CLIENT}
    result = ask(link, "initialize", params, stop)
    link.speak(_choose([result.get("protocolVersion")], pinned))
    link.notify({"method": "notifications/initialized"}, stop)
    return _has_tools(result)


def _has_tools(result: Json) -> bool:
    capabilities = result.get("capabilities")
    return isinstance(capabilities, dict) and capabilities.get("tools") is not None


def _choose(offered: object, pinned: str | None) -> str:
    for version in (pinned,) if pinned else VERSIONS:
        if isinstance(offered, list) and version in offered:
            return version
    ours = f"protocol= asks for {pinned}" if pinned else f"this client speaks {', '.join(VERSIONS)}"
    raise MCPError(f"offers revisions {offered!r}, but {ours}")
