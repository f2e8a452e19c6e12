"""Record real traffic once, and replay it with no key and no network.

Both give a `session=` for any provider. A recording is JSON with each request's path and body and each
response; it holds no request header, host or query, and keys are scrubbed from the bodies too.
"""

from __future__ import annotations

import base64
import io
import json
import os
import threading
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests
import urllib3

from ..core.errors import ConfigError
from ..transport.adapter import Session
from ..transport.failures import scrub, secrets_in

MAX_RECORDING_BYTES = 256_000_000
_KEPT_HEADERS = ("retry-after", "retry-after-ms", "x-should-retry", "x-amzn-errortype")


def record(path: str | os.PathLike[str]) -> requests.Session:
    """A session that sends as usual, and writes all its exchanges so far to `path` after each one.

    A streamed reply reaches the caller only once it is whole.
    """
    return _Recorder(Path(path))


def replay(path: str | os.PathLike[str], *, match: bool = True) -> Replay:
    """A session that answers from a recording. Each exchange is used once.

    A request gets the first unused exchange with the same path and body, so parallel agents may share one
    recording. With `match=False` it gets the next one, whatever it asks.
    """
    return Replay(Path(path), match)


class _Recorder(Session):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self._exchanges: list[dict[str, Any]] = []
        self._lock = threading.Lock()

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        response = super().send(request, **options)
        secrets = secrets_in(request.headers)
        answer: dict[str, Any] = {
            "status": response.status_code,
            "content_type": response.headers.get("content-type", ""),
            "headers": {name: response.headers[name] for name in _KEPT_HEADERS if name in response.headers},
            "body": scrub(response.content.decode("utf-8", "replace"), secrets),
        }
        if "amazon.eventstream" in answer["content_type"]:  # Bedrock's frames are not text
            answer.update(body=base64.b64encode(response.content).decode(), body_encoding="base64")
        with self._lock:
            self._exchanges.append({"request": _asked(request), "response": answer})
            self._write(json.dumps({"interactions": self._exchanges}, indent=1) + "\n")
        return response

    def _write(self, text: str) -> None:
        draft = self._path.with_name(self._path.name + ".tmp")
        try:
            draft.parent.mkdir(parents=True, exist_ok=True)
            draft.write_text(text, encoding="utf-8")
            draft.replace(self._path)
        except OSError as error:
            raise ConfigError(f"cannot write the recording {self._path}: {error.strerror}") from error


class Replay(requests.Session):
    """`unused` lists the exchanges that nothing has asked for yet."""

    def __init__(self, path: Path, match: bool) -> None:
        super().__init__()
        self._path = path
        self._match = match
        self._lock = threading.Lock()
        try:
            if path.stat().st_size > MAX_RECORDING_BYTES:
                raise ValueError(f"it is over the limit of {MAX_RECORDING_BYTES:,} bytes")
            exchanges = json.loads(path.read_text(encoding="utf-8-sig"))["interactions"]
            self.unused = [(_shown(each["request"]), _response(each["response"])) for each in exchanges]
        except (OSError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            cause = f"{type(error).__name__}: {error}"
            raise ConfigError(f"cannot replay {path} ({cause}); make it with record(path)") from error

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        asked = _shown(_asked(request))
        with self._lock:
            for index, (recorded, _) in enumerate(self.unused):
                if not self._match or recorded == asked:
                    return self.unused.pop(index)[1]
            how = (
                _difference(self.unused[0][0], asked, "request")
                if self.unused
                else "every exchange is used up"
            )
        raise ConfigError(
            f"{self._path} has no reply for this request: {how}; record it again if that is meant"
        )


def _asked(request: requests.PreparedRequest) -> dict[str, Any]:
    body = request.body.decode("utf-8", "replace") if isinstance(request.body, bytes) else request.body
    text = scrub(str(body or "null"), secrets_in(request.headers))
    return {"method": request.method, "path": urlsplit(request.url or "").path, "body": json.loads(text)}


def _shown(request: dict[str, Any]) -> dict[str, Any]:
    return {"path": request["path"], "body": request["body"]}


def _response(saved: dict[str, Any]) -> requests.Response:
    response = requests.Response()
    response.status_code = int(saved["status"])
    response.headers.update({**saved.get("headers", {}), "content-type": saved["content_type"] + ""})
    body = saved["body"].encode()
    if saved.get("body_encoding") == "base64":
        body = base64.b64decode(body)
    response.raw = urllib3.HTTPResponse(io.BytesIO(body), preload_content=False)
    return response


def _difference(recorded: Any, sent: Any, where: str) -> str:
    """The first place where two unequal JSON values part."""
    if isinstance(recorded, list) and isinstance(sent, list):
        recorded, sent = dict(enumerate(recorded)), dict(enumerate(sent))
    if isinstance(recorded, dict) and isinstance(sent, dict):
        key = next(key for key in {**recorded, **sent} if recorded.get(key, ...) != sent.get(key, ...))
        step = f"[{key}]" if isinstance(key, int) else f".{key}"
        return _difference(recorded.get(key, ...), sent.get(key, ...), where + step)
    was, now = ("absent" if value is ... else repr(value) for value in (recorded, sent))
    alike = next((n for n, (old, new) in enumerate(zip(was, now)) if old != new), min(len(was), len(now)))
    skip = max(0, alike - 60)
    was, now = (f"{'...' if skip else ''}{text[skip:][:200]}" for text in (was, now))
    return f"{where} was {was} and is now {now}"
