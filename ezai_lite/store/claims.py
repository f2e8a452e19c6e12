"""Claims as operating-system locks: one byte of one empty file for each name, so that no files pile up.

A lock dies with its process. A process opens each file once, only while it holds a lock there, and keeps its
own table of holders, because the system does not tell its threads apart. A forked child holds nothing.
"""

from __future__ import annotations

import errno
import hashlib
import os
import struct
import sys
import threading
from contextlib import suppress

_guard = threading.RLock()  # re-entrant, since the garbage collector may release a claim at any point
_holders: dict[str, dict[int, object]] = {}
_files: dict[str, int] = {}


def number(name: bytes) -> int:
    """62 bits that stand for a name: a valid file offset, and a valid PostgreSQL lock key."""
    return int.from_bytes(hashlib.sha256(name).digest()[:8], "big") >> 2


def take(path: str, byte: int, holder: object, mode: int = 0o600) -> bool:
    """Lock without waiting; `mode` is for a new file. Call `free` afterwards, whatever the outcome."""
    with _guard:
        if _holders.setdefault(path, {}).setdefault(byte, holder) is not holder:
            return False
        if path not in _files:
            _files[path] = os.open(path, os.O_RDWR | os.O_CREAT, mode)
        try:
            _set_lock(_files[path], byte, True)
        except OSError as error:
            if error.errno in (errno.EACCES, errno.EAGAIN):
                return False
            raise
        return True


def free(path: str, byte: int, holder: object) -> None:
    """Undo `take`. It does nothing for a holder that was refused, or that belongs to a parent process."""
    with _guard:
        holders = _holders.get(path, {})
        if holders.get(byte) is not holder:
            return
        if path in _files:
            with suppress(OSError):  # Windows objects to unlocking a byte that `take` did not get
                _set_lock(_files[path], byte, False)
        del holders[byte]
        if not holders:
            del _holders[path]
            if path in _files:
                os.close(_files.pop(path))


def _set_lock(file: int, byte: int, locked: bool) -> None:
    if sys.platform == "win32":
        import msvcrt

        os.lseek(file, byte, os.SEEK_SET)
        msvcrt.locking(file, msvcrt.LK_NBLCK if locked else msvcrt.LK_UNLCK, 1)
    else:
        import fcntl

        if sys.platform == "linux":
            # Unlike a classic lock, this kind survives other code here opening and closing the file.
            f_ofd_setlk = 37  # some builds of Python lack the constant
            kind = fcntl.F_WRLCK if locked else fcntl.F_UNLCK
            fcntl.fcntl(file, f_ofd_setlk, struct.pack("hhqqi0q", kind, os.SEEK_SET, byte, 1, 0))
        else:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB if locked else fcntl.LOCK_UN, 1, byte)


def _leave_to_parent() -> None:
    """Closing the child's copies frees nothing, but lets the locks die with the parent."""
    _holders.clear()
    while _files:
        os.close(_files.popitem()[1])
    _guard.release()


if sys.platform != "win32":
    os.register_at_fork(
        before=_guard.acquire, after_in_parent=_guard.release, after_in_child=_leave_to_parent
    )
