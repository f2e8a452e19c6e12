"""The files in `channels/`."""

from __future__ import annotations

import os
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from ..core.errors import ConfigError
from . import keys
from .code import LIBRARY, Code
from .folder import YAML, Folder, stem
from .forms import read_form

if TYPE_CHECKING:
    from ..channels import HttpChannel

TOKEN_VARIABLE = "EZAI_TOKEN"


def read_channels(folder: Folder, code: Code) -> list[Any]:
    """The HTTP channel if `http.yaml` is there, and each Channel that a `*.py` has at its top level."""
    faults = folder.faults
    channels: list[Any] = []
    for path in folder.files(YAML):
        if stem(path).lower() != "http":
            faults.add(path, "only http.yaml is read here; any other channel is a Python file")
        elif channels:
            faults.add(path, "the HTTP channel has another file here too; keep one of them")
        elif not find_spec(f"{LIBRARY}.channels"):
            faults.add(path, "this copy of the library has no channels; vendor it without --core")
        elif (entry := read_form(path, keys.HTTP, faults)).whole:
            with faults.at(path):
                try:
                    channels.append(http_channel(**entry.plain()))
                except _NoToken:
                    if not faults.offline:
                        raise
                    faults.postpone(path, f"the variable {TOKEN_VARIABLE} is not set")
    for name, module in code.modules(folder).items():
        found = [value for value in vars(module).values() if _is_channel(value)]
        if not found:
            advice = "make an instance with `name` and `serve(agent, stop)`, or begin the file's name with _"
            faults.warn(os.path.join(folder.path, f"{name}.py"), f"no channel here; {advice}")
        channels += found
    return list({id(channel): channel for channel in channels}.values())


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
