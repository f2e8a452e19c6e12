"""A function as `api_key`, for tokens that expire."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

from ..core.errors import ConfigError, is_host_timeout
from ..transport.client import Authorize
from .keys import checked_key

HeadersFor = Callable[[str], Mapping[str, str]]  # a provider's headers, given a key


def authorizer(function: Callable[[], str], headers_for: HeadersFor) -> Authorize:
    """What signs each attempt in with the key that `function` gives just then."""
    return partial(_fresh_headers, function, headers_for)


def _fresh_headers(
    function: Callable[[], str], headers_for: HeadersFor, *request: object
) -> Mapping[str, str]:
    try:
        key = function()
    except Exception as error:
        if is_host_timeout(error):
            raise
        raise ConfigError(f"the function for api_key raised {type(error).__name__}") from error
    if not (key := checked_key(key, "what the function for api_key returns")):
        raise ConfigError("the function for api_key returned an empty key")
    bare = headers_for("")
    return {name: value for name, value in headers_for(key).items() if name not in bare}
