"""Skills fetched at load time, never by the model.

A skill is instructions that the model will follow, so what is fetched should be pinned: by a commit in its
address, or by `sha256`. A pinned skill is fetched once. Any other is fetched at each load, and its cached
copy stands in only while the host is down. The cache is a convenience: no fault in it fails a load.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
from collections.abc import Iterable
from urllib.parse import quote, unquote

from ..core.errors import ConfigError
from ..core.log import log
from ..core.text_file import MAX_TEXT_BYTES, decode
from .archive import MAX_ARCHIVE_BYTES, unpack_skill
from .download import Unreachable, check_url, download, shown
from .parse import SKILL_FILE, parse_skill
from .skill import Skill

DEFAULT_HOSTS = ("raw.githubusercontent.com", "gist.githubusercontent.com")
ARCHIVE_HOST = "codeload.github.com"  # allowed by default too, but only for a folder

_GITHUB = re.compile(r"(?:https://)?(?:www\.)?github\.com/([^?#]*)(?:[?#].*)?", re.IGNORECASE)
_COMMIT = re.compile(r"[0-9a-fA-F]{7,40}")
_AT_COMMIT = re.compile(
    r"https://(?:raw\.githubusercontent\.com/[\w-]+/[\w.-]+|gist\.githubusercontent\.com/[\w-]+/\w+/raw)"
    r"/[0-9a-f]{40}(?:/(?!\.)[\w.-]+)+"
)


def fetch_skill(
    source: str,
    *,
    ref: str | None = None,
    sha256: str | None = None,
    allowed_hosts: Iterable[str] | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
    offline: bool = False,
    folder: bool = False,
) -> Skill | None:
    """The skill at `github.com/OWNER/REPO/PATH` and commit `ref`, or at an https address.

    `allowed_hosts` replaces `DEFAULT_HOSTS`. The result is None only if `offline` and it is not cached.
    With `folder`, the skill's other files come too. It must be pinned, and an https address is of a zip file.
    """
    url, at_commit, inner = _locate(source, ref, folder)
    defaults = (*DEFAULT_HOSTS, ARCHIVE_HOST) if folder else DEFAULT_HOSTS
    max_bytes = MAX_ARCHIVE_BYTES if folder else MAX_TEXT_BYTES
    hosts = [allowed_hosts] if isinstance(allowed_hosts, str) else allowed_hosts
    hosts = list(defaults if hosts is None else hosts)
    check_url(url, hosts)
    origin = shown(url)
    expected = _checksum(sha256, origin)
    pinned = at_commit or expected is not None
    if folder and not pinned:
        raise ConfigError(f"{origin}: a skill's folder must be pinned; add the zip file's `sha256`")
    path = cache_path(source, ref=ref, folder=folder, cache_dir=cache_dir)
    data = cached = _read_cache(path, expected, max_bytes)
    if not offline and not (pinned and cached is not None):
        data = _fetch(url, hosts, cached, max_bytes)
    if data is None:
        return None
    actual = _digest(data)
    if expected not in (None, actual):
        raise ConfigError(
            f"{origin}: its sha256 is {actual}, not {expected}; read the file before you change the pin"
        )
    if folder:
        skill = unpack_skill(data, inner, origin, os.path.dirname(path))
    else:
        skill = parse_skill(decode(data, origin), origin)
    if data != cached:
        _write_cache(path, data)
    if not pinned:
        log.warning(
            "nothing pins the skill %s; add this line under its source:\n  sha256: %s", origin, actual
        )
    return skill


def cache_path(
    source: str,
    *,
    ref: str | None = None,
    folder: bool = False,
    cache_dir: str | os.PathLike[str] | None = None,
) -> str:
    """The file that `fetch_skill` keeps this skill in. Another cache needs only a copy of it."""
    url, _, _ = _locate(source, ref, folder)
    return os.path.join(_cache_folder(cache_dir), _digest(url.encode()) + ".skill")


def _locate(source: str, ref: str | None, folder: bool) -> tuple[str, bool, str | None]:
    """The address to fetch, whether it names a commit, and the folder's path if it is a repository's zip."""
    if not isinstance(source, str) or not source.strip().isprintable():
        raise ConfigError("a skill's source is one line: github.com/OWNER/REPO/PATH, or an https:// address")
    source = source.strip()
    github = _GITHUB.fullmatch(source)
    if not github:
        if ref is not None:
            raise ConfigError(f"{shown(source)}: `ref` is for github.com sources; pin this one with `sha256`")
        return source, bool(_AT_COMMIT.fullmatch(source)), None
    parts = unquote(github[1]).strip("/").split("/")
    if len(parts) > 3 and parts[2] in ("blob", "tree", "raw"):  # as copied from the browser
        ref = parts[3] if ref is None else ref
        del parts[2:4]
    if len(parts) < 2 or {"", ".", ".."} & set(parts):
        raise ConfigError(f"{shown(source)}: write it as github.com/OWNER/REPO/PATH, without '..'")
    if not isinstance(ref, str) or not _COMMIT.fullmatch(ref):
        raise ConfigError(
            f"{shown(source)}: `ref` must be a commit SHA, as text of 7 to 40 hex digits, not {ref!r:.60}; "
            "a branch or a tag can move"
        )
    if folder:
        inner = parts[2:-1] if parts[-1].lower() == SKILL_FILE else parts[2:]
        return f"https://{ARCHIVE_HOST}/{quote('/'.join(parts[:2]))}/zip/{ref.lower()}", True, "/".join(inner)
    if len(parts) == 2 or not parts[-1].lower().endswith((".md", ".markdown")):
        parts.append("SKILL.md")
    return f"https://{DEFAULT_HOSTS[0]}/{quote('/'.join([*parts[:2], ref.lower(), *parts[2:]]))}", True, None


def _checksum(sha256: str | None, origin: str) -> str | None:
    if sha256 is None:
        return None
    digits = str(sha256).strip().lower().removeprefix("sha256:")
    if not re.fullmatch("[0-9a-f]{64}", digits):
        raise ConfigError(f"{origin}: `sha256` is 64 hex digits, not {sha256!r:.80}")
    return digits


def _fetch(url: str, hosts: list[str], cached: bytes | None, max_bytes: int) -> bytes:
    try:
        return download(url, hosts, max_bytes)
    except Unreachable as error:
        if cached is None:
            raise
        log.warning("%s; using the cached copy", error)
        return cached


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _cache_folder(cache_dir: str | os.PathLike[str] | None) -> str:
    if cache_dir is not None:
        return os.path.expanduser(cache_dir)
    base = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or "~/.cache"
    return os.path.join(os.path.expanduser(base), "ezai", "skills")


def _read_cache(path: str, expected: str | None, max_bytes: int) -> bytes | None:
    """An entry is a line with the checksum, then the file. One that fails either checksum is no entry."""
    try:
        with open(path, "rb") as file:
            recorded, data = file.read(65), file.read(max_bytes)
    except OSError:
        return None
    actual = _digest(data)
    return data if recorded == f"{actual}\n".encode() and expected in (None, actual) else None


def _write_cache(path: str, data: bytes) -> None:
    # Not `tempfile`, whose files only their owner can read: a cache is often deployed to another user.
    draft = f"{path}.{os.urandom(8).hex()}.tmp"
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(draft, "xb") as file:
            file.write(f"{_digest(data)}\n".encode() + data)
        os.replace(draft, path)
    except OSError as error:
        log.warning("cannot cache skills in %s: %s; set cache_dir", os.path.dirname(path), error.strerror)
        with contextlib.suppress(OSError):
            os.remove(draft)
