"""Commands wait for approval, get no keys, end on time, and stay inside bubblewrap."""

import os
import sys
import threading
from pathlib import Path

import pytest

from ezai_lite import Cancelled, ConfigError, SQLiteStore
from ezai_lite.testing import call
from ezai_lite.tools import Workspace
from tests.server import Reply, Server
from tests.support import wait_until
from tests.tools.calling import fill, needs_bubblewrap, scripted, use


def sh(root, command, **options):
    return use(Workspace(root, shell=True, allow_commands=["*"], **options), "shell", command=command)


def is_running(pid_file):
    try:
        return ") Z " not in Path("/proc", pid_file.read_text().strip(), "stat").read_text()
    except OSError:
        return False


def test_a_command_runs_only_once_it_is_approved(tmp_path):
    store, reply = (
        SQLiteStore(":memory:"),
        call("shell", command="touch made; echo out; echo err >&2; exit 3"),
    )
    agent = scripted(Workspace(tmp_path, shell=True).tools, reply, store=store)
    paused = agent.run("go")
    assert (paused.status, os.listdir(tmp_path)) == ("paused", [])
    done = agent.resume(paused.run_id, approve=[paused.pending[0].id])
    assert (done.calls[0].output, os.listdir(tmp_path)) == ("out\nerr\n[exit code 3]", ["made"])


LISTED = ["git status", "pytest *", "make && make test"]


@pytest.mark.parametrize(
    "command",
    ["git status", " git  'status'\n", "pytest", "pytest -k 'a or (b; c)' x.py::y", "make && make test"],
)
def test_a_listed_command_needs_no_approval(tmp_path, command):
    shell = Workspace(tmp_path, shell=True, allow_commands=LISTED).tools[-1]
    assert not shell.requires_approval({"command": command})


@pytest.mark.parametrize(
    "command",
    [
        *(f"git status{rest}" for rest in ("; rm x", " && rm x", "\nrm x", "x", " --short")),
        *(
            f"pytest {rest}"
            for rest in ("; rm x", "| sh", "& rm x", "> x", "< x", "\nrm x", "\rrm x", "*", "~")
        ),
        *(
            f"pytest {rest}"
            for rest in ("$(rm x)", "`rm x`", '"$(rm x)"', "$HOME", "\\'; rm x; \\'", "'open")
        ),
        "pytest #'\nrm x\n#'",
        "pytest2",
        "./pytest",
        "PATH=. pytest",
        "make '&&' make test",
        "",
    ],
)
def test_a_command_that_only_resembles_a_listed_one_waits(tmp_path, command, caplog):
    shell = Workspace(tmp_path, shell=True, allow_commands=LISTED).tools[-1]
    assert shell.requires_approval({"command": command}) and not caplog.records


def test_a_command_gets_no_keys_and_no_input(tmp_path, monkeypatch):
    for name in ("OPENAI_API_KEY", "DATABASE_URL", "INNOCENT"):
        monkeypatch.setenv(name, "hunter2")
    heard = sh(tmp_path, "env; cat", env={"CI": "1"})
    assert "hunter2" not in heard and "CI=1\n" in heard and "PATH=" in heard


def test_the_time_limit_ends_the_whole_process_group(tmp_path):
    heard = sh(tmp_path, "trap '' TERM; sleep 600 & echo $! > pid; echo begun; wait", timeout_s=0.5)
    assert heard == "error: begun\n[stopped at the time limit of 0.5 s]"
    wait_until(lambda: not is_running(tmp_path / "pid"))


def test_what_a_command_leaves_in_the_background_is_ended(tmp_path):
    assert sh(tmp_path, "sleep 600 & echo $! > pid") == "[exit code 0]"
    wait_until(lambda: not is_running(tmp_path / "pid"))


def test_a_cancel_ends_the_command(tmp_path):
    pid, cancel = tmp_path / "pid", threading.Event()
    tools = Workspace(tmp_path, shell=True, allow_commands=["*"]).tools
    threading.Thread(target=lambda: wait_until(pid.exists) and cancel.set()).start()
    with pytest.raises(Cancelled):
        scripted(tools, call("shell", command="echo $$ > a; mv a pid; sleep 600")).run("go", cancel=cancel)
    assert not is_running(pid)


def test_long_output_keeps_its_start_and_its_end(tmp_path):
    heard = sh(tmp_path, "seq 300000; printf '\\377\\0'")
    assert heard.startswith("1\n2\n") and heard.endswith("300000\n\ufffd\ufffd\n[exit code 0]")
    assert len(heard) < 30_100 and "bytes are left out here" in heard


def test_a_prefix_of_the_users_own_goes_before_the_command(tmp_path):
    heard = sh(tmp_path, "echo $BOX", sandbox=["env", "BOX={root}"])
    assert heard == f"{tmp_path.resolve()}\n[exit code 0]"


def test_without_a_working_bubblewrap_the_sandbox_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ConfigError, match="needs bubblewrap"):
        Workspace(tmp_path, shell=True, sandbox=True)
    (fill(tmp_path, {"bwrap": "#!/bin/sh\necho 'bwrap: no permission' >&2; exit 1"}) / "bwrap").chmod(0o755)
    with pytest.raises(ConfigError, match="cannot run here: bwrap: no permission"):
        Workspace(tmp_path, shell=True, sandbox=True)


@needs_bubblewrap
def test_a_sandboxed_command_cannot_write_outside_or_see_home(tmp_path, monkeypatch):
    home = fill(tmp_path / "home", {".ssh/key": "SECRET", "repo/a": "open", "shared/b": "lent"})
    monkeypatch.setenv("HOME", str(home))
    (home / "repo/link").symlink_to(home / ".ssh")
    writes = f"echo x > made; echo x > ../made; echo x > ../shared/made; echo x > {tmp_path}/made"
    reads = f"cat a ../shared/b ~/.ssh/key {home}/.ssh/key link/key"
    heard = sh(home / "repo", f"{writes}; {reads}", sandbox=True, readable=["~/shared"])
    assert "openlent" in heard and "SECRET" not in heard
    assert list(tmp_path.rglob("made")) == [home / "repo/made"]


@needs_bubblewrap
def test_a_sandboxed_command_reaches_a_loopback_server_only_with_network(tmp_path):
    options = {"sandbox": True, "readable": [sys.base_prefix]}
    with Server(then=Reply(b"hello")) as server:
        post = f"import urllib.request as u; print(u.urlopen('{server.url}', b'{{}}').read())"
        command = f'{os.path.realpath(sys.executable)} -c "{post}"'
        assert "Connection refused" in sh(tmp_path, command, **options)
        assert not server.requests
        assert sh(tmp_path, command, network=True, **options) == "b'hello'\n[exit code 0]"


@needs_bubblewrap
def test_closed_and_protected_paths_hold_in_the_sandbox(tmp_path):
    secrets = dict.fromkeys([".env", "api/.env", "keys/a", "config/token", "state"], "SECRET")
    kept = {".git/HEAD": "main", "agent/tools/a.py": "code"}
    fill(tmp_path, {**secrets, **kept, "state-claims": ""})
    options = {"sandbox": True, "closed": ["keys", "config/token"], "protected": ["agent/tools"]}
    writes = "; ".join(f"echo x > {name}" for name in [*secrets, *kept, ".git/hook", "agent/tools/b.py"])
    heard = sh(tmp_path, f"{writes}; mv config moved; mv agent gone; echo x > api/new", **options)
    heard += sh(tmp_path, f"cat .git/HEAD agent/tools/a.py {' '.join(secrets)} moved/token", **options)
    assert "maincode" in heard and "SECRET" not in heard
    found = {
        str(path.relative_to(tmp_path)): path.read_text() for path in tmp_path.rglob("*") if path.is_file()
    }
    assert found == {**secrets, **kept, "state-claims": "", "api/new": "x\n"}


@needs_bubblewrap
def test_a_sandboxed_command_cannot_change_a_read_only_workspace(tmp_path):
    fill(tmp_path, {"api/.env": ""})
    heard = sh(tmp_path, "touch a api/b", sandbox=True, read_only=True)
    assert heard.count("Read-only file system") == 2
