"""One HTTP request and its response, whichever server carries them. A bad request raises `Rejected`."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from typing import Any, Union
from urllib.parse import parse_qsl

from ..core import bounded_json
from ..core.errors import EzaiError
from .activity import Activity

Environ = dict[str, Any]
Json = dict[str, Any]

MAX_BODY_BYTES = 10_000_000
ACTIVITY = "ezai.activity"  # where our own server puts its Activity in the environ

_KINDS = {str: "text", bool: "true or false", list: "a list", dict: "an object"}


class Rejected(EzaiError):
    """Raise this in a route to answer with `status` and `{"error": message}`."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers or {}


class Request:
    """What a route is given: `method`, `path`, `query`, `header(name)`, `body`, `json()` and the `environ`.

    `controls` are the keywords for `Agent.run` with which its server stops a run.
    """

    behind_gateway = False  # whether it is serverless: something in front decides who may call

    def __init__(self, environ: Environ, **controls: Any) -> None:
        self.environ = environ
        self.controls = controls
        self.method: str = environ.get("REQUEST_METHOD", "GET")
        path = environ.get("PATH_INFO", "").encode("latin-1", "replace").decode("utf-8", "replace")
        self.path: str = path.rstrip("/") or "/"
        self.user_id: str | None = None
        self.activity: Activity = environ.get(ACTIVITY) or Activity()
        self._max_bytes = MAX_BODY_BYTES
        self._body: bytes | Rejected | None = None

    def identify(self, user_id: str | None) -> None:
        """Say whose request this is, also to the functions that are given the environ."""
        self.user_id = self.environ["ezai.user_id"] = user_id

    def limit_body(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes

    def header(self, name: str) -> str:
        """A header's value, or empty text."""
        key = name.upper().replace("-", "_")
        if key in ("CONTENT_TYPE", "CONTENT_LENGTH") and key in self.environ:
            return str(self.environ[key])
        return str(self.environ.get(f"HTTP_{key}", ""))

    @property
    def bearer(self) -> str:
        """The token in `Authorization: Bearer TOKEN`, or empty text."""
        scheme, _, token = self.header("Authorization").strip().partition(" ")
        return token.strip() if scheme.lower() == "bearer" else ""

    @property
    def body(self) -> bytes:
        """The bytes as they were sent, which is what a signature covers."""
        if self._body is None:
            try:
                self._body = self._read(self._max_bytes)
            except Rejected as rejected:  # the stream cannot be read a second time
                self._body = rejected
        if isinstance(self._body, Rejected):
            raise self._body
        return self._body

    @property
    def query(self) -> dict[str, str]:
        """The parameters of the query string."""
        return dict(parse_qsl(self.environ.get("QUERY_STRING", "")))

    def json(self, max_bytes: int | None = None) -> Json:
        """The body, which must be a JSON object. No body is an empty one."""
        self.limit_body(max_bytes or self._max_bytes)
        body = self.json_value() if self.body else {}
        if not isinstance(body, dict):
            raise Rejected(400, 'the body must be a JSON object, such as {"input": "Hello"}')
        return body

    def json_value(self) -> Any:
        try:
            return bounded_json.loads(self.body, max_depth=None)
        except bounded_json.TooLarge as error:
            status = 400 if isinstance(error, bounded_json.TooDeep) else 413
            raise Rejected(status, f"the body is {error}") from None
        except ValueError as error:
            raise Rejected(400, f"the body is not JSON in UTF-8: {error}") from None

    def _read(self, max_bytes: int) -> bytes:
        environ, size = self.environ, 0
        if length := str(environ.get("CONTENT_LENGTH") or "").strip():
            if not (length.isdecimal() and len(length) < 20):
                raise Rejected(400, f"Content-Length is {length!r:.40}, which is no number of bytes")
            size = int(length)
        elif environ.get("HTTP_TRANSFER_ENCODING") and not environ.get("wsgi.input_terminated"):
            raise Rejected(411, "this server takes no chunked body; send Content-Length")
        try:
            if not length and environ.get("wsgi.input_terminated"):
                body: bytes = environ["wsgi.input"].read(max_bytes + 1)
            else:
                body = environ["wsgi.input"].read(size) if 0 < size <= max_bytes else b""
        except OSError:
            raise Rejected(400, "the body did not arrive whole") from None
        if max(size, len(body)) > max_bytes:
            raise Rejected(413, f"the body is over the limit of {max_bytes:,} bytes (max_body_bytes)")
        if len(body) < size:
            raise Rejected(400, "the body did not arrive whole")
        return body

    def hands_over(self, error: BaseException) -> bool:
        """Whether `error` only means that the next request is to go on with the run."""
        return False


class Response(ExitStack):
    """What a route answers: a dict or bytes, as JSON unless `headers` name another `Content-Type`.

    It is a WSGI response body too. Closing it releases what its stream holds.
    """

    def __init__(
        self,
        body: Json | bytes | Iterable[bytes],
        status: int = 200,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__()
        self.status = status
        self.headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
        if isinstance(body, dict):
            body = json.dumps(body).encode()
        if isinstance(body, bytes):
            self.headers.update({"Content-Type": "application/json", "Content-Length": str(len(body))})
            body = [body]
        else:  # nginx would hold a stream back until it ends
            self.headers.update({"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"})
        self.headers.update(headers or {})
        self._chunks: Iterable[bytes] = body

    def drop_body(self) -> None:
        """Keep only the headers, for a HEAD request."""
        self._chunks = []

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._chunks)


# A route that decides by itself who may call it.
Handler = Callable[[Request], Union[Response, Json]]


def field(source: Any, name: str, *kinds: type, required: bool = False) -> Any:
    """One field of an object in the body, or `None`."""
    if not isinstance(source, dict):
        raise Rejected(400, f"expected an object with {name!r}")
    value = source.get(name)
    if not isinstance(value, kinds) and (required or value is not None):
        wanted = " or ".join(_KINDS[kind] for kind in kinds)
        raise Rejected(400, f"{name!r} is missing" if value is None else f"{name!r} must be {wanted}")
    return value


def frame(data: Json, event: str = "") -> bytes:
    """A server-sent event. The JSON is ASCII on one line, so no text can end or forge an event."""
    return f"{event and f'event: {event}'}\ndata: {json.dumps(data)}\n\n".lstrip().encode()
