"""The package as far as Windows can be faked on POSIX, in a process of its own.

Modules that Windows lacks cannot be imported. The standard library needs the real `os` and `sys` to work
here, so only the package is told that it is on Windows and denied the names that Windows lacks.
"""

import contextlib
import io
import json
import os
import pkgutil
import select
import selectors
import signal
import socket
import subprocess
import sys
import threading
import zipfile
from importlib import import_module
from pathlib import Path
from types import ModuleType, SimpleNamespace

import pytest
import requests

from tests.server import Server, chat

ROOT = Path(__file__).parent.parent
NO_MODULES = "fcntl grp pty pwd readline resource syslog termios tty"
NO_NAMES = {
    os: "fork forkpty killpg register_at_fork setsid getpgid getuid geteuid chown mkfifo pread pwrite uname"
    " fdatasync sched_getaffinity O_CLOEXEC O_DIRECTORY O_NOFOLLOW O_NONBLOCK WNOHANG",
    select: "poll epoll kqueue POLLIN",
    selectors: "PollSelector EpollSelector KqueueSelector",
    signal: "SIGALRM SIGCHLD SIGHUP SIGKILL SIGPIPE SIGQUIT SIGUSR1 alarm setitimer pthread_sigmask",
    socket: "AF_UNIX MSG_DONTWAIT SO_REUSEPORT",
}
REFUND = chat(calls=[("refund", {"order_id": "A200"})])


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="fakes Windows on POSIX")
def test_nothing_that_only_posix_has_is_imported_or_called_on_windows(tmp_path):
    env = {**os.environ, "PYTHONPATH": str(ROOT), "PYTHONTZPATH": ""}
    command = [sys.executable, "-m", "tests.test_windows"]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=180)
    assert (done.returncode, done.stdout.splitlines()[-1:]) == (0, ["all ran"]), done.stderr


def disguise(module, also="", **values):
    """Change `module` for the package, and for the module named `also`."""
    missing, callers = NO_NAMES.get(module, "").split(), ("ezai_lite", also)

    class Disguised(ModuleType):
        def __getattribute__(self, name):
            if name in missing or name in values:
                caller = sys._getframe(1).f_globals.get("__name__", "?")
                if caller.partition(".")[0] in callers:
                    if name in missing:
                        raise AttributeError(f"Windows has no {name}")
                    return values[name]
            return super().__getattribute__(name)

    module.__class__ = Disguised


def fake_windows():
    """Returns the stand-in for `msvcrt`, with the `locks` that were asked for and the `keys` yet unread."""
    locks, keys, offsets = [], [], {}
    msvcrt = SimpleNamespace(LK_UNLCK=0, LK_NBLCK=2, locks=locks, keys=keys)
    msvcrt.locking = lambda file, mode, size: locks.append((mode, offsets[file]))
    msvcrt.kbhit, msvcrt.getwch = lambda: bool(keys), keys.pop
    sys.modules.update(dict.fromkeys([*NO_MODULES.split(), "tzdata"]), msvcrt=msvcrt)
    disguise(sys, also="zipfile", platform="win32")
    disguise(os, name="nt", lseek=lambda file, offset, whence: offsets.update({file: offset}))
    for module in select, selectors, signal, socket:
        disguise(module)
    return msvcrt


class Console(io.StringIO):
    def isatty(self):
        return True


def ezai(*words, typed=""):
    from ezai_lite.cli import main

    sys.stdin, out, err = Console(typed), io.StringIO(), Console()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        code = main(words)
    assert code == 0, err.getvalue()
    return out.getvalue()


def import_everything():
    import ezai_lite

    names = [found.name for found in pkgutil.walk_packages(ezai_lite.__path__, "ezai_lite.")]
    assert {"ezai_lite.store.claims", "ezai_lite.mcp.process"} <= set(names)
    for name in names:
        if name != "ezai_lite.__main__":
            import_module(name)


def use_the_commands(model, msvcrt):
    ezai("init", "shop", "--model", "openai:gpt-4o")
    assert ezai("validate", "shop").endswith("OK\n")
    model.steps += [REFUND, chat("Kept."), chat("Shipped.")]
    msvcrt.keys += "y\r"
    assert ezai("run", "shop", typed="Refund A200\nn not today\n").endswith("Kept.\n")
    assert "not today" in model.requests[1].json["messages"][-1]["content"]
    assert not msvcrt.keys, "keys typed before the question would answer it"
    assert ezai("schedules", "shop", "--run", "morning") == "Shipped.\n"
    assert [run["text"] for run in json.loads(ezai("runs", "shop", "--json"))] == ["Shipped.", "Kept."]
    ezai("vendor", "copy.zip")
    with zipfile.ZipFile("copy.zip") as archive:
        assert {entry.create_system for entry in archive.infolist()} == {3}, "it differs from Linux's zip"


def use_a_store(msvcrt):
    from ezai_lite import RunConflict, SQLiteStore

    msvcrt.locks.clear()
    with SQLiteStore("a.db") as store, SQLiteStore("a.db") as other, store.claim("run"):
        with pytest.raises(RunConflict), other.claim("run"):
            pass
        store.append("run", 0, ["one"])
        assert other.read("run") == ["one"]
    (take, byte), release = msvcrt.locks
    assert (take, release) == (msvcrt.LK_NBLCK, (msvcrt.LK_UNLCK, byte))


def serve_an_agent_with_an_mcp_tool(model):
    from ezai_lite import Agent
    from ezai_lite.channels import HttpChannel
    from ezai_lite.mcp import Stdio, connect_all

    server = Stdio("fake", [sys.executable, ROOT / "tests/mcp/fake.py", '{"journal": "journal"}'])
    channel, stop = HttpChannel(port=0), threading.Event()
    with connect_all([server]) as connection, requests.Session() as client:
        model.steps += [chat(calls=[(connection.tools[0].name, {"word": "hi"})]), chat("Echoed.")]
        agent = Agent(model="openai:gpt-4o", tools=connection.tools)
        threading.Thread(target=channel.serve, args=(agent, stop), daemon=True).start()
        assert channel.ready.wait(30)
        client.trust_env = False
        reply = client.post(f"{channel.url}/chat", json={"input": "Echo hi"}, timeout=60).json()
        stop.set()
    assert reply["output"] == "Echoed."
    assert json.loads(model.requests[-1].json["messages"][-1]["content"]) == {"tool": "echo", "word": "hi"}


def do_without_time_zones():
    from ezai_lite import ConfigError, ToolError
    from ezai_lite.schedules import Cron
    from ezai_lite.tools.builtin import current_time

    assert current_time().endswith("+00:00")
    with pytest.raises(ToolError, match="tzdata"):
        current_time("Europe/Paris")
    with pytest.raises(ConfigError, match="tzdata"):
        Cron("@daily", "Europe/Paris")


if __name__ == "__main__":
    windows = fake_windows()
    import_everything()
    with Server() as stand_in:
        os.environ["OPENAI_BASE_URL"] = stand_in.url
        use_the_commands(stand_in, windows)
        serve_an_agent_with_an_mcp_tool(stand_in)
    use_a_store(windows)
    do_without_time_zones()
    print("all ran")
