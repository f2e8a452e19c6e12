"""The coding agent of the examples fixes its sample project, on a scripted model."""

import shutil

import pytest

from tests.examples.programs import EXAMPLES, on, results, run
from tests.server import Server, chat
from tests.tools.calling import needs_bubblewrap

EXAMPLE = EXAMPLES / "coding_agent"
TESTS = ("shell", {"command": "python3 -m unittest"})
FIX = {"old": "[share] * people", "new": "[share + (n < cents % people) for n in range(people)]"}

pytestmark = pytest.mark.slow


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(EXAMPLE / "project", tmp_path / "project")


@needs_bubblewrap
def test_it_fixes_the_failing_test(project, tmp_path):
    with Server(
        chat(calls=[TESTS, ("search_files", {"pattern": "def split"})]),
        chat(calls=[("read_file", {"path": "bill.py"})]),
        chat(calls=[("edit_file", {"path": "bill.py", **FIX}), TESTS]),
        chat("The odd cents are now paid."),
    ) as server:
        done = run(EXAMPLE / "fix.py", "project", cwd=tmp_path, **on(server))
    failing, found, read, _, passing = results(server.requests[-1])
    assert "FAIL: test_no_cent_is_lost" in failing and failing.endswith("[exit code 1]")
    assert found == "bill.py:1:def split(cents, people):" and FIX["old"] in read
    assert "Ran 2 tests" in passing and passing.endswith("OK\n[exit code 0]")
    assert FIX["new"] in (project / "bill.py").read_text()
    assert done.stdout == "The odd cents are now paid.\n"


def test_without_the_sandbox_it_asks_and_silence_means_no(project, tmp_path):
    with Server(chat(calls=[TESTS]), chat("I could not run them.")) as server:
        done = run(EXAMPLE / "fix.py", "project", "--no-sandbox", cwd=tmp_path, **on(server))
    assert done.stdout.startswith("Run 'python3 -m unittest'? [y/N]")
    assert results(server.requests[-1])[0].startswith(("Denied", "Error: Denied"))
