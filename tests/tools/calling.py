"""Calls tools as a model would, through the real loop."""

import shutil

import pytest

from ezai_lite import Agent
from ezai_lite.testing import ScriptedProvider, call

needs_bubblewrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")


def scripted(tools, *steps, **options):
    return Agent(provider=ScriptedProvider([*steps, "done"]), tools=tools, **options)


def use(workspace, name, /, **arguments):
    """What the model hears of one call. A failure begins with "error: "."""
    result = scripted(workspace.tools, call(name, **arguments)).run("go")
    assert result.status == "done"
    [heard] = [message for message in result.messages if message.role == "tool"]
    return f"error: {heard.text}" if heard.is_error else heard.text


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder
