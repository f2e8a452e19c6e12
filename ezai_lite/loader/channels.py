"""The files in `channels/`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from ..core.errors import ConfigError
from . import keys
from .code import LIBRARY, Code
from .faults import Faults
from .folder import YAML, Folder, stem
from .forms import read_form

if TYPE_CHECKING:
    from ..channels import HttpChannel

TOKEN_VARIABLE = "EZAI_TOKEN"
_NEEDS_STORE = "needs a store; write 'store: agent.db' in agent.yaml"
_SLACK_SECRETS = {"bot_token": "SLACK_BOT_TOKEN", "signing_secret": "SLACK_SIGNING_SECRET"}


def read_channels(folder: Folder, code: Code, *, has_store: bool) -> list[Any]:
    """The channels of `http.yaml` and `slack.yaml`, and each Channel that a `*.py` has at its top level."""
    faults = folder.faults
    readers = {"http": _read_http, "slack": _read_slack}
    channels: list[Any] = []
    seen = set()
    for path in folder.files(YAML):
        kind = stem(path).lower()
        if kind not in readers:
            faults.add(
                path, "only http.yaml and slack.yaml are read here; any other channel is a Python file"
            )
        elif kind in seen:
            faults.add(path, "this channel has another file here too; keep one of them")
        elif not find_spec(f"{LIBRARY}.channels"):
            faults.add(path, "this copy of the library has no channels; vendor it without --core")
        else:
            seen.add(kind)
            with faults.at(path):
                channels += readers[kind](path, faults, has_store)
    for name, module in code.modules(folder).items():
        found = [value for value in vars(module).values() if _is_channel(value)]
        if not found:
            advice = "make an instance with `name` and `serve(agent, stop)`, or begin the file's name with _"
            faults.warn(os.path.join(folder.path, f"{name}.py"), f"no channel here; {advice}")
        channels += found
    return list({id(channel): channel for channel in channels}.values())


def _read_http(path: str, faults: Faults, has_store: bool) -> Iterator[Any]:
    entry = read_form(path, keys.HTTP, faults)
    if entry.plain().get("deliveries") and not has_store:
        faults.flaw(entry.value["deliveries"].where, f"a delivery {_NEEDS_STORE}")
    if entry.whole:
        try:
            yield http_channel(**entry.plain())
        except _NoToken:
            if not faults.offline:
                raise
            faults.postpone(path, f"the variable {TOKEN_VARIABLE} is not set")


def _read_slack(path: str, faults: Faults, has_store: bool) -> Iterator[Any]:
    from ..channels import SlackChannel

    entry = read_form(path, keys.SLACK, faults)
    if not has_store:
        faults.flaw(path, f"Slack {_NEEDS_STORE}")
    if not entry.whole:
        return
    options = entry.plain()
    # One variable may hold several.
    options["approvers"] = " ".join(options.get("approvers", ()))
    has_secrets = True
    for key, variable in _SLACK_SECRETS.items():
        if key not in options and variable not in os.environ:
            faults.unset(path, variable, remedy=f"set it, or give '{key}' here")
            # The channel will not be served, but its other settings can still be checked.
            options[key], has_secrets = "unset", False
    channel = SlackChannel(**options)
    if has_secrets:
        yield channel


class _NoToken(ConfigError):
    """The one fault of the HTTP channel that a variable can mend."""


def http_channel(base: HttpChannel | None = None, **options: Any) -> HttpChannel:
    """`base`, or a new channel, with these options. The token in the environment wins over any other."""
    from ..channels import HttpChannel
    from ..channels.policy import is_loopback

    options["token"] = os.environ.get(TOKEN_VARIABLE) or options.get("token")
    given = {key: value for key, value in options.items() if value is not None}
    channel = (base or HttpChannel()).replace(**{**given, "host": "127.0.0.1"})
    host = given.get("host", base.host if base else channel.host)
    if not (channel.policy.guarded or is_loopback(host.strip("[]"))):
        raise _NoToken(f"other machines can reach {host!r}; set {TOKEN_VARIABLE}, or 'token' in http.yaml")
    return channel.replace(host=host)


def _is_channel(value: Any) -> bool:
    try:
        return not isinstance(value, type) and isinstance(value.name, str) and callable(value.serve)
    except Exception:  # besides AttributeError: a module's globals hold proxies that raise when touched
        return False
