"""Starting and ending a server's process, together with whatever that process starts."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

from ..core.children import child_environment
from ..core.stop import POLL_S, Stop
from .config import Stdio
from .protocol import Unsent

GRACE_S = 2.0

# Enough to find programs, a home, a locale and scratch space. Nothing here is a credential.
INHERITED = (
    *("HOME", "LANG", "LC_ALL", "LC_CTYPE", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER"),
    *("APPDATA", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATHEXT", "PROCESSOR_ARCHITECTURE"),
    *("PROGRAMFILES", "SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "TMP", "USERNAME", "USERPROFILE"),
)


def start(server: Stdio) -> subprocess.Popen[bytes]:
    env = child_environment(INHERITED, server.env)
    if server.cwd is not None and not os.path.isdir(server.cwd):
        raise Unsent(f"cannot start: cwd {server.cwd!r} is not a folder")
    name, *args = server.command
    wanted = os.path.expanduser(name)
    if os.path.dirname(wanted):
        wanted = os.path.join(server.cwd or "", wanted)
    program = shutil.which(wanted, path=env.get("PATH"))  # this is what finds npx.cmd for npx
    if program is None:
        raise Unsent(f"cannot start: no program {name!r} was found; install it, or give its full path")
    try:
        return subprocess.Popen(
            [os.path.abspath(program), *args],
            bufsize=0,  # a buffered pipe has a lock, which a fork could copy while it is held
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=server.cwd,
            env=env,
            start_new_session=os.name == "posix",  # a group to signal, out of reach of the terminal's Ctrl-C
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except (OSError, ValueError) as error:
        raise Unsent(f"cannot start {name!r}: {error}") from None


def exits(process: subprocess.Popen[bytes]) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(GRACE_S)
    return process.returncode is not None


def end(process: subprocess.Popen[bytes]) -> None:
    """Ask the process to leave, then kill its group: a launcher's child often outlives the launcher."""
    if sys.platform == "win32":
        if process.poll() is None:
            with suppress(OSError):
                subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
            process.kill()
    else:
        with suppress(ProcessLookupError, PermissionError):  # macOS gives the second for zombies
            # What a dead server left behind gets no time, since calls are waiting to hear of the death.
            patience = Stop().within(GRACE_S if process.poll() is None else 0)
            os.killpg(process.pid, signal.SIGTERM)
            while not patience.due:
                time.sleep(POLL_S)
                process.poll()
                os.killpg(process.pid, 0)  # this raises once the last of the group has left
            os.killpg(process.pid, signal.SIGKILL)
    exits(process)
