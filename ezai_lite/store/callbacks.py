"""Callback ids. Each is a secret for one call, and says which run it belongs to.

They are kept apart from the journal, so that no Result, event or pending id gives one away.
"""

from __future__ import annotations

import base64
import hmac
import os

from ..core.errors import ConfigError
from ..core.ids import MAX_ID_CHARS
from .backend import Backend

_SECRET_BYTES = 16
_MAX_CHARS = 6 * MAX_ID_CHARS + 4 * _SECRET_BYTES


def space_of(run_id: str) -> str:
    return f"callbacks:{run_id}"


def callback_id(store: Backend, run_id: str, call_key: str) -> str:
    """The id for a call of this top run or of one of its delegates. Every attempt gets the same."""
    secret = dict(store.items(space_of(run_id), call_key)).get(call_key)
    if secret is None:
        secret = os.urandom(_SECRET_BYTES).hex()
        store.put(space_of(run_id), call_key, secret)
    address = base64.urlsafe_b64encode(run_id.encode("utf-8", "surrogatepass")).decode().rstrip("=")
    return f"{secret}-{address}"


def find_callback(store: Backend, given: object) -> tuple[str, str]:
    """The top run's id and the call's key."""
    if isinstance(given, str) and given.isascii() and len(given) <= _MAX_CHARS:
        secret, _, address = given.partition("-")
        try:
            run_id = base64.urlsafe_b64decode(address + "==").decode("utf-8", "surrogatepass")
        except ValueError:
            raise unknown_callback() from None
        for call_key, known in store.items(space_of(run_id)):
            if hmac.compare_digest(secret, known):
                return run_id, call_key
    raise unknown_callback()


def unknown_callback() -> ConfigError:
    return ConfigError("there is no such callback id; pass the `ctx.callback_id` that the tool handed out")
