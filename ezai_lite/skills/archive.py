"""A skill's folder, out of a zip file that has passed its pin.

Only plain files are unpacked, under names that cannot lead elsewhere. A copy on disk is used only if it still
equals the archive, since its scripts may be run.
"""

from __future__ import annotations

import atexit
import hashlib
import io
import os
import re
import shutil
import stat
import tempfile
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

from ..core.errors import ConfigError
from ..core.text_file import decode
from .parse import SKILL_FILE, parse_skill
from .skill import Skill

MAX_ARCHIVE_BYTES = 50_000_000
MAX_UNPACKED_BYTES = 50_000_000
MAX_FILES = 2_000


def unpack_skill(data: bytes, inner: str | None, origin: str, cache: str) -> Skill:
    """The skill in the folder `inner` of a repository's archive; with None, the only one of any archive."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            entries = [entry for entry in archive.infolist() if _is_plain(entry)]
            main = _skill_file(entries, inner, origin)
            prefix = main[: -len(SKILL_FILE)]
            entries = [entry for entry in entries if entry.filename.startswith(prefix)]
            _check(entries, origin)
            files = {entry.filename[len(prefix) :]: _read(archive, entry) for entry in entries}
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise ConfigError(f"{origin}: not a zip file that can be read ({error})") from None
    named = f"{origin.rpartition('.')[0] if not prefix else origin}/{main}"  # its folder may have to name it
    skill = parse_skill(decode(files[main[len(prefix) :]], named), named)
    key = hashlib.sha256(data + prefix.encode()).hexdigest()
    return skill.replace(folder=_place(files, Path(cache, key), origin))


def _is_plain(entry: zipfile.ZipInfo) -> bool:
    is_link = stat.S_ISLNK(entry.external_attr >> 16)
    return not (entry.is_dir() or is_link or entry.filename.startswith("__MACOSX/"))


def _read(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    with archive.open(entry) as file:
        return file.read(entry.file_size)  # never more than it declared


def _skill_file(entries: list[zipfile.ZipInfo], inner: str | None, origin: str) -> str:
    # A repository's archive has one folder at its top, and so has a folder that was zipped from outside.
    where = "(?:[^/]+/)?" if inner is None else "[^/]+/" + re.escape(f"{inner}/".lstrip("/"))
    wanted = re.compile(f"{where}(?i:{re.escape(SKILL_FILE)})")
    found = [entry.filename for entry in entries if wanted.fullmatch(entry.filename)]
    if len(found) != 1:
        place = f"in {inner!r}" if inner else "at its top"
        raise ConfigError(f"{origin}: a skill's folder has one SKILL.md, but this has {len(found)} {place}")
    return found[0]


def _check(entries: list[zipfile.ZipInfo], origin: str) -> None:
    if len(entries) > MAX_FILES or sum(entry.file_size for entry in entries) > MAX_UNPACKED_BYTES:
        raise ConfigError(f"{origin}: over the limit of {MAX_FILES:,} files or {MAX_UNPACKED_BYTES:,} bytes")
    for entry in entries:
        if {"", ".", ".."} & set(entry.filename.split("/")) or re.search(r"[\\:]", entry.filename):
            raise ConfigError(f"{origin}: the name {entry.filename!r:.200} could lead out of its folder")


def _place(files: dict[str, bytes], folder: Path, origin: str) -> Path:
    """A folder that holds just these files: in the cache if that can be written, else until the exit."""
    draft = folder.with_name(f"{folder.name}.{os.urandom(8).hex()}.tmp")
    with suppress(OSError):
        if not _holds(folder, files):
            _write(files, draft)
            if not _holds(folder, files):  # another process may have been quicker
                shutil.rmtree(folder, ignore_errors=True)
                draft.rename(folder)
    shutil.rmtree(draft, ignore_errors=True)
    if _holds(folder, files):
        return folder
    try:
        folder = Path(tempfile.mkdtemp(prefix="ezai-skill-"))
        atexit.register(_remove, folder, os.getpid())
        _write(files, folder)
    except OSError as error:
        raise ConfigError(f"{origin}: cannot be unpacked: {error.strerror}") from None
    return folder


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # a forked worker's exit must not take it from the others
        shutil.rmtree(folder, ignore_errors=True)


def _holds(folder: Path, files: dict[str, bytes]) -> bool:
    try:
        found = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if not path.is_dir()}
        return found.keys() == files.keys() and all(found[name].read_bytes() == files[name] for name in files)
    except OSError:
        return False


def _write(files: dict[str, bytes], folder: Path) -> None:
    for name, data in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        if data.startswith(b"#!"):
            path.chmod(0o755)
