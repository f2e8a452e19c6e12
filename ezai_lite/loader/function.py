"""A directory as an AWS Lambda handler. The `handler.py` that `build` writes is one call of this."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from ..channels.policy import Policy
from ..channels.serverless import handler_with
from ..core.errors import ConfigError
from . import load_directory
from .channels import TOKEN_VARIABLE, http_channel
from .stores import open_store

STORE_VARIABLE = "EZAI_STORE"


def directory_handler(directory: str, *, needs_token: bool, **options: Any) -> Callable[[Any, Any], Any]:
    """Serve the directory's agent and schedules, with the options of its HTTP channel.

    The store that `EZAI_STORE` names replaces agent.yaml's. `needs_token` says that AWS lets anyone reach the
    function's URL. `options` are those of `load_directory`.
    """
    location = os.environ.get(STORE_VARIABLE)
    loaded = load_directory(directory, store=open_store(location) if location else None, **options)
    # Not by `isinstance`, since importing HttpChannel would add a whole server to each cold start.
    served = [each for each in loaded.channels if isinstance(getattr(each, "policy", None), Policy)]
    if served:
        policy = http_channel(served[0]).policy
    else:
        policy = Policy(token=os.environ.get(TOKEN_VARIABLE) or None)
    if needs_token and not policy.guarded:
        raise ConfigError(f"anyone can reach this function's URL, so it needs a token; set {TOKEN_VARIABLE}")
    return handler_with(loaded.agent, policy, loaded.schedules)
