"""What a message holds besides text: files, and references that become text or a file when first needed."""

from __future__ import annotations

import binascii
import os
import re
from collections.abc import Callable, Sequence
from typing import Any, Union

from .errors import ConfigError

MAX_FILE_BYTES = 50_000_000

_MEDIA_TYPES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
    ".pdf": "application/pdf",
}
_SIGNATURES = {
    rb"\x89PNG": "image/png",
    rb"\xff\xd8\xff": "image/jpeg",
    rb"GIF8[79]a": "image/gif",
    rb"(?s)RIFF.{4}WEBP": "image/webp",
    rb"%PDF-": "application/pdf",
    rb"II\*\x00|MM\x00\*": "image/tiff",
    rb"(?s)BM.{4}\x00{4}": "image/bmp",
    rb"(?s).{4}ftyphei[cx]": "image/heic",
    rb"(?s).{4}ftypavif": "image/avif",
}


class File:
    """An image, a PDF or UTF-8 text. A path is read when first needed; a URL is the vendor's to fetch."""

    __slots__ = ("data", "media_type", "name", "path", "url")

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        data: bytes | None = None,
        url: str | None = None,
        media_type: str | None = None,
        name: str | None = None,
    ) -> None:
        if [path, data, url].count(None) != 2:
            raise ConfigError("File takes exactly one of a path, data= and url=")
        if data is not None and not isinstance(data, bytes):
            raise ConfigError(f"File(data=) takes bytes, not {type(data).__name__}")
        self.path = None if path is None else os.fspath(path)
        self.data = data
        self.url = url
        self.name = name or os.path.basename(self.path or (url or "").partition("?")[0]) or "file"
        if len(data or b"") > MAX_FILE_BYTES:
            raise ConfigError(f"{self.name} is over the limit of {MAX_FILE_BYTES:,} bytes")
        ending = os.path.splitext(self.name)[1].lower()
        self.media_type: str = self._type(media_type or _MEDIA_TYPES.get(ending, ""))

    def _type(self, claimed: str) -> str:
        """Vendors check an image's bytes against its type, so the bytes win over a name or a label."""
        if self.data and (
            not claimed or claimed.startswith(("image/", "application/pdf", "application/octet"))
        ):
            for start, kind in _SIGNATURES.items():
                if re.match(start, self.data):
                    return kind
        if self.url and not claimed:
            import mimetypes

            return mimetypes.guess_type(self.name)[0] or "image/jpeg"  # as most addresses with no ending are
        return claimed or "text/plain"

    @property
    def base64(self) -> str:
        """The content in Base64; empty for a URL, or a path that has not been read."""
        return binascii.b2a_base64(self.data or b"", newline=False).decode()

    def resolve(self) -> str | File:
        """This file's text, or a File that holds its bytes or its URL."""
        if self.path is not None:
            try:
                with open(self.path, "rb") as file:
                    data = file.read(MAX_FILE_BYTES + 1)
            except OSError as error:
                raise ConfigError(f"cannot read File({self.path!r}): {error.strerror}") from error
            known = None if self.media_type == "text/plain" else self.media_type
            return File(data=data, media_type=known, name=self.name).resolve()
        if self.data is None or not self.media_type.startswith(("text/", "application/json")):
            return self
        try:
            return self.data.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise ConfigError(
                f"{self.name} is not an image, a PDF or UTF-8 text; convert it, or pass media_type="
            ) from None

    def to_dict(self) -> dict[str, str]:
        """Plain JSON, with the bytes in Base64."""
        source = {"url": self.url} if self.url else {"data": self.base64}
        return {**source, "media_type": self.media_type, "name": self.name}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> File:
        """The File that `to_dict` wrote."""
        # Never a path: saved conversations come back from browsers and queues.
        data = binascii.a2b_base64(saved["data"]) if "data" in saved else None
        return cls(data=data, url=saved.get("url"), media_type=saved["media_type"], name=saved["name"])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, File) and all(getattr(self, k) == getattr(other, k) for k in self.__slots__)

    def __repr__(self) -> str:
        return f"File({self.name!r}, media_type={self.media_type!r})"


class Lazy:
    """Text or a File that `function()` makes when a request is first built from it."""

    __slots__ = ("function",)

    def __init__(self, function: Callable[[], str | File]) -> None:
        if not callable(function):
            raise ConfigError(f"Lazy takes a function, not {type(function).__name__}")
        self.function = function

    def resolve(self) -> str | File:
        """Call the function, and give its text or its File."""
        made = self.function()
        if not isinstance(made, (str, File)):
            raise ConfigError(f"{self!r} must return text or a File, not {type(made).__name__}")
        return made if isinstance(made, str) else made.resolve()

    def __repr__(self) -> str:
        return f"Lazy({getattr(self.function, '__qualname__', type(self.function).__name__)})"


Part = Union[str, File, Lazy]
Content = Union[Part, Sequence[Part]]


def check_part(part: object) -> None:
    if not isinstance(part, (str, File, Lazy)):
        raise ConfigError(f"content is text, a File, a Lazy or a list of them, not {type(part).__name__}")
