"""An agent against the reference servers and the official SDK, as `.ci/mcp-servers` installs them."""

import os
import shlex
import subprocess
import sys

import pytest

from ezai_lite import File
from ezai_lite.mcp import Http, Stdio, connect_all
from ezai_lite.testing import call
from tests.mcp.support import HERE, listening, reference, run_agent, visit_shop
from tests.server import Server, chat
from tests.support import free_port

pytestmark = pytest.mark.slow


def use_everything(connection):
    result = run_agent(
        connection,
        call("all_get-sum", a=21, b=21),
        call("all_echo", message="Å🙂"),
        call("all_get-structured-content", location="Chicago"),
        call("all_get-resource-reference"),
        call("all_get-resource-links", count=1),
        call("all_trigger-long-running-operation", duration=0.2, steps=2),
        call("all_get-tiny-image"),
    )
    total, echo, weather, resource, link, *_ = (each.output for each in result.calls)
    assert [each.error for each in result.calls] == [None] * 7
    assert "42" in total and "Å🙂" in echo and weather.count("temperature") == 1
    assert "[demo://" in resource and "[link to demo://" in link
    (image,) = [part for message in result.messages for part in message.content if isinstance(part, File)]
    assert image.data.startswith(b"\x89PNG")


def test_server_everything_over_stdio():
    with connect_all([Stdio("all", reference("everything"))]) as connection:
        use_everything(connection)


def test_server_everything_over_http_and_across_its_restart():
    command, port = [*reference("everything"), "streamableHttp"], free_port()
    with listening(command, port) as url:
        connection = connect_all([Http("all", url)])
        use_everything(connection)
    with listening(command, port), connection:
        use_everything(connection)


def test_server_filesystem(tmp_path):
    note = tmp_path / "note.txt"
    with connect_all([Stdio("fs", [*reference("filesystem"), tmp_path])]) as connection:
        run_agent(connection, call("fs_write_file", path=str(note), content="thé"))
        reads = [call("fs_read_text_file", path=str(path)) for path in (note, tmp_path / "missing.txt")]
        found, missing = run_agent(connection, *reads).calls
    assert note.read_text("utf-8") == found.output == "thé"
    assert "ENOENT" in missing.error


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_the_official_sdk_is_found_to_be_modern(transport):
    assert visit_shop("2.4.1", transport) == "2026-07-28"


def test_the_example_writes_a_file_only_when_allowed(tmp_path):
    writes = [("files_write_file", {"path": str(tmp_path / name), "content": "hi"}) for name in "ab"]
    with Server(chat(calls=writes), chat("Wrote one.")) as model:
        env = {
            **os.environ,
            "FILESYSTEM_SERVER": shlex.join(map(str, reference("filesystem"))),
            "MODEL": "openai:stand-in",
            "OPENAI_BASE_URL": model.url,
            "OPENAI_API_KEY": "unused",
        }
        command = [sys.executable, HERE.parents[1] / "examples/mcp_tools.py", tmp_path, "Write two files."]
        printed = subprocess.check_output(command, env=env, input="y\nn\n", text=True)
    assert printed.endswith("Wrote one.\n") and os.listdir(tmp_path) == ["a"]
