import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from ezai_lite.core.errors import LimitExceeded, MCPError
from ezai_lite.core.stop import Stop
from ezai_lite.mcp import Stdio, client, connect_all, process
from tests.mcp.fake import LEGACY, MODERN
from tests.mcp.support import call, posix_only, state
from tests.support import wait_until


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(process, "GRACE_S", 0.3)


def our_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("mcp-")]


def about(connection):
    return json.loads(call(connection, "fake_about"))


def test_a_child_gets_its_own_env_and_cwd_and_none_of_our_keys(bench, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-ours")
    seen = about(bench.connect(bench.stdio(env={"TOKEN": "theirs", "PORT": 80, "ON": True}, cwd=tmp_path)))
    assert "OPENAI_API_KEY" not in seen["env"]
    assert seen["env"].items() >= {"TOKEN": "theirs", "PORT": "80", "ON": "true"}.items()
    assert seen["env"]["PATH"] == os.environ["PATH"]
    assert os.path.samefile(seen["cwd"], tmp_path)


def test_a_megabyte_on_stderr_blocks_nothing_and_only_its_tail_is_kept(bench):
    connection = bench.connect(bench.stdio())
    assert "emit" in call(connection, "fake_emit", fd=2, text="x" * 1000, times=1000)
    with pytest.raises(MCPError, match=r"xxxout of cheese$") as caught:
        call(connection, "fake_die")
    assert len(str(caught.value)) < 2500


def test_an_exit_during_initialize_gives_name_status_and_stderr(bench):
    with pytest.raises(MCPError, match=r"(?s)'fake' exited with status 3.*out of cheese"):
        connect_all([bench.stdio(fake={"dies_on": "initialize"})])
    assert our_threads() == []


@pytest.mark.parametrize("launches", [False, pytest.param(True, marks=posix_only)])
def test_an_exit_during_a_call_fails_every_waiting_call_and_replays_none(bench, launches):
    connection = bench.connect(bench.stdio(fake={"launches": launches}, timeout_s=1000))
    with ThreadPoolExecutor() as pool:
        calls = [pool.submit(call, connection, "fake_hang") for _ in range(3)]
        wait_until(lambda: len(bench.seen("tools/call")) == 3)
        calls.append(pool.submit(call, connection, "fake_die"))
    for each in calls:
        assert "'fake' exited with status 3. The call may have run" in str(each.exception())
    assert about(connection)["pid"] == bench.pids()[1]
    assert [m["params"]["name"] for m in bench.seen("tools/call")] == ["hang"] * 3 + ["die", "about"]


@posix_only
def test_a_server_that_died_while_idle_is_restarted_once_for_many_calls(bench):
    connection = bench.connect(bench.stdio())
    os.kill(bench.pids()[0], 9)
    wait_until(lambda: not state(bench.pids()[0]))
    with ThreadPoolExecutor(8) as pool:
        pids = set(pool.map(lambda _: about(connection)["pid"], range(8)))
    assert list(pids) == bench.pids()[1:]
    assert len(bench.seen("server/discover")) == 1


@pytest.mark.slow
def test_a_restart_that_fails_does_not_claim_that_the_call_may_have_run(bench, tmp_path):
    (tmp_path / "home").mkdir()
    connection = bench.connect(bench.stdio(cwd=tmp_path / "home"))
    with pytest.raises(MCPError):
        call(connection, "fake_die")
    (tmp_path / "home").rmdir()
    with pytest.raises(MCPError, match="is not a folder") as caught:
        call(connection, "fake_echo")
    assert "may have run" not in str(caught.value)


@posix_only
def test_close_ends_a_launchers_child_that_ignores_sigterm(bench, impatient):
    launcher = ["sh", "-c", '"$@"; true', "launcher"]
    connection = bench.connect(bench.stdio(fake={"stubborn": True}, launcher=launcher))
    (pid,) = bench.pids()
    leader = os.getpgid(pid)
    connection.close()
    assert leader != pid and state(leader) == ""
    wait_until(lambda: state(pid)[:1] in ("", "Z"))  # an orphan is init's to reap
    wait_until(lambda: our_threads() == [])


def test_a_missing_command_is_named():
    with pytest.raises(MCPError, match="'files' cannot start: no program 'no-such-npx' was found"):
        connect_all([Stdio("files", "no-such-npx -y server")])


@posix_only
def test_a_command_is_found_through_path_and_pathext(bench, tmp_path, monkeypatch):
    script = tmp_path / "npx.cmd"
    script.write_text('#!/bin/sh\nexec "$@"\n')
    script.chmod(0o755)
    monkeypatch.setenv("PATHEXT", ".cmd")
    monkeypatch.setattr(shutil, "sys", SimpleNamespace(platform="win32"))  # the lookup rules of Windows
    windows = SimpleNamespace(NeedCurrentDirectoryForExePath=lambda name: False)
    monkeypatch.setattr(shutil, "_winapi", windows, raising=False)
    assert bench.connect(bench.stdio(launcher=["npx"], env={"PATH": tmp_path})).tools


@posix_only
@pytest.mark.slow
def test_a_relative_command_is_found_from_cwd(bench, tmp_path):
    (tmp_path / "env").symlink_to(shutil.which("env"))
    assert bench.connect(bench.stdio(launcher=["./env"], cwd=tmp_path)).tools


def test_a_server_that_crashes_on_the_probe_is_started_again_without_it(bench):
    assert bench.connect(bench.stdio(fake={"dies_on": "server/discover"})).protocols == {"fake": LEGACY}
    assert len(bench.pids()) == 2


@pytest.mark.parametrize(
    ("fake", "version"),
    [({"replies": {"server/discover": None}}, LEGACY), ({"start_s": 0.2, "version": MODERN}, MODERN)],
)
def test_silence_after_the_probe_still_ends_in_the_right_era(bench, monkeypatch, fake, version):
    monkeypatch.setattr(client, "PROBE_S", 0.05)
    assert bench.connect(bench.stdio(fake=fake)).protocols == {"fake": version}
    assert bench.seen("initialize") and not bench.seen("notifications/cancelled")


def test_batches_and_stray_lines_are_read(bench):
    connection = bench.connect(bench.stdio(fake={"version": "2025-03-26", "batches": True}))
    logged = '{"level": "debug", "got": {"jsonrpc": "2.0"}}\n'
    assert "emit" in call(connection, "fake_emit", fd=1, text=f"Listening...\n{{'a': 1}}\n42\n\n{logged}")


@pytest.mark.parametrize(
    ("text", "times", "complaint"),
    [
        ("x" * 100_000, 400, "over the limit of 32,000,000 bytes"),
        ("noise " * 1000 + "\n", 400, "other things than MCP"),
        ('{"jsonrpc": "2.0", "id": \n', 1, "not JSON"),
        ('{"jsonrpc": "2.0", "result": ' + "[" * 150 + "]" * 150 + "}\n", 1, "deeper than the limit"),
    ],
    ids=["endless line", "endless lines", "broken", "deep"],
)
@pytest.mark.slow
def test_a_flood_or_nonsense_fails_the_call_and_the_next_one_works(bench, text, times, complaint):
    connection = bench.connect(bench.stdio())
    with pytest.raises(MCPError, match=f"'fake' .*{complaint}"):
        call(connection, "fake_emit", fd=1, text=text, times=times)
    assert "echo" in call(connection, "fake_echo")


@pytest.mark.slow
def test_a_server_that_stops_reading_cannot_block_a_call_or_close(bench, impatient):
    connection = bench.connect(bench.stdio(fake={"deaf": True}, timeout_s=0.1, connect_timeout_s=60))
    with pytest.raises(MCPError, match=r"did not answer within timeout_s=0\.1"):
        call(connection, "fake_hang", text="x" * 1_000_000)
    connection.close()
    wait_until(lambda: our_threads() == [])


def times_out(connection, name, **args):
    with pytest.raises((MCPError, LimitExceeded), match="timeout_s"):
        call(connection, name, Stop().within(0.1), **args)


@pytest.mark.parametrize("how", ["blocked", pytest.param("frozen", marks=[posix_only, pytest.mark.slow])])
def test_a_hung_server_is_restarted_for_the_next_call_and_nothing_is_sent_twice(
    bench, impatient, monkeypatch, how
):
    connection = bench.connect(bench.stdio(fake={"tools": ["block", "about"]}))
    monkeypatch.setattr(client, "PROBE_S", 0.1)
    if how == "frozen":
        os.kill(bench.pids()[0], signal.SIGSTOP)
    times_out(connection, "fake_block", s=100)
    with ThreadPoolExecutor(4) as pool:
        pids = set(pool.map(lambda _: about(connection)["pid"], range(4)))
    first, second = bench.pids()
    assert pids == {second} and (os.name != "posix" or state(first) == "")
    assert [m["params"]["name"] for m in bench.seen("tools/call") if m["pid"] == second] == ["about"] * 4


@pytest.mark.slow
def test_callers_who_never_wait_long_still_get_a_hung_server_restarted(bench, impatient, monkeypatch, caplog):
    connection = bench.connect(bench.stdio(fake={"tools": ["block", "about"]}))
    monkeypatch.setattr(client, "PROBE_S", 0.3)
    for _ in range(6):
        times_out(connection, "fake_block", s=100)
    assert "has stopped answering" in caplog.text


@pytest.mark.slow
def test_a_slow_tool_costs_no_restart_until_three_calls_in_a_row_time_out(bench):
    connection = bench.connect(bench.stdio())
    for timeouts, processes in ((2, 1), (2, 1), (3, 2)):
        for _ in range(timeouts):
            times_out(connection, "fake_hang")
        assert about(connection)["pid"] == bench.pids()[-1] and len(bench.pids()) == processes


@pytest.mark.slow
def test_a_server_that_is_busy_with_another_call_is_not_killed(bench, monkeypatch):
    connection = bench.connect(bench.stdio(fake={"tools": ["block", "about"]}))
    monkeypatch.setattr(client, "PROBE_S", 0.5)
    with ThreadPoolExecutor() as pool:
        working = pool.submit(call, connection, "fake_block", s=1.4)
        wait_until(lambda: bench.seen("tools/call"))
        times_out(connection, "fake_about")
        assert [about(connection)["pid"]] == bench.pids()
    assert "block" in working.result()


def test_a_program_that_never_answers_times_out(impatient):
    silent = Stdio("mute", [sys.executable, "-S", "-c", "import sys; sys.stdin.read()"], timeout_s=0.2)
    with pytest.raises(MCPError, match=r"'mute' did not answer within connect_timeout_s=0\.2"):
        connect_all([silent])


@pytest.mark.parametrize("times", [1, 2000])
def test_secrets_and_terminal_codes_on_stderr_reach_no_error(bench, times):
    connection = bench.connect(bench.stdio(env={"TOKEN": "ghp_QZQZQZQZQZQZQZQZ"}))
    with pytest.raises(MCPError) as caught:
        call(connection, "fake_emit", fd=2, text="\x1b[31mbad key $TOKEN\x1b]0;\a\n", times=times, exit=True)
    assert "bad key ***" in str(caught.value)
    assert not {"Q", "Z", "\x1b", "\a"} & set(str(caught.value))


@posix_only
def test_when_one_server_fails_the_others_are_closed_without_waiting_for_them(bench):
    hung = bench.stdio("hung", fake={"replies": {"initialize": None}}, timeout_s=1000)
    broken = bench.stdio("broken", fake={"dies_on": "tools/list", "start_s": 0.1})
    with pytest.raises(MCPError, match="'broken' exited"):
        connect_all([hung, bench.stdio("fine"), broken])
    assert [state(pid) for pid in bench.pids()] == [""] * len(bench.pids())
    assert our_threads() == []


def run_program(server, body):
    program = (
        "import json, os, sys\n"
        "from ezai_lite.mcp import Stdio, connect_all\n"
        f"connection = connect_all([Stdio(name, {server.command!r}) for name in 'ab'])\n"
        "about = next(tool for tool in connection.tools if tool.name == 'a_about')\n"
        "pid = lambda: json.loads(about.invoke({}))['pid']\n"
    )
    flags = ["-X", "dev", "-W", "ignore::DeprecationWarning"]
    done = subprocess.run([sys.executable, *flags, "-c", program + body], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


@posix_only
@pytest.mark.slow
def test_the_programs_exit_ends_servers_that_were_never_closed(bench):
    run_program(bench.stdio(fake={"stubborn": True}), "")
    assert [state(pid) for pid in bench.pids()] == ["", ""]


@posix_only
@pytest.mark.slow
def test_a_forked_child_gets_its_own_server_and_leaves_the_parents_alone(bench):
    body = """
print(pid(), flush=True)
if os.fork():
    os.wait()
print(pid())
"""
    before, child, after = run_program(bench.stdio(), body)
    assert before == after != child
    assert [state(pid) for pid in bench.pids()] == [""] * 3


@posix_only
@pytest.mark.slow
def test_a_launchers_child_gets_time_to_tidy_up_after_sigterm(bench):
    bench.connect(bench.stdio(fake={"launches": "tidy", "deaf": True})).close()
    assert bench.seen("(tidied)")


@posix_only
def test_a_daemon_that_keeps_the_servers_pipes_keeps_no_thread_of_ours(bench):
    connection = bench.connect(bench.stdio(fake={"launches": "daemon"}))
    bench.cleanup.callback(os.kill, bench.seen("(launched)")[0]["pid"], 9)
    connection.close()
    assert our_threads() == []


def test_a_server_that_dies_between_two_rounds_does_not_get_the_call_again(bench, monkeypatch):
    def die(*_):
        with pytest.raises(MCPError):
            call(connection, "fake_die")
        return {"requestState": "é"}

    connection = bench.connect(bench.stdio(fake={"version": MODERN}))
    monkeypatch.setattr(client, "next_round", die)
    with pytest.raises(MCPError, match=r"exited with status 3\. The call may have run"):
        call(connection, "fake_rounds", n=1)
    assert [m["params"]["name"] for m in bench.seen("tools/call")] == ["rounds", "die"]
