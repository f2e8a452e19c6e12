"""The manual is tested: its code runs, its links lead somewhere, and no example goes without a test."""

import ast
import os
import re
import signal
import subprocess
import sys
import textwrap
from urllib.parse import unquote

import pytest

from tests.examples import stand_in
from tests.examples.programs import EXAMPLES, ROOT, run
from tests.server import Server

MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
TUTORIAL = ROOT / "docs" / "tutorial.md"
FENCE = re.compile(
    r"^ *(?P<ticks>```+)(?P<language>\w*).*\n(?P<code>(?:.*\n)*?) *(?P=ticks) *$", re.MULTILINE
)
LINK = re.compile(r"""\]\(<?([^\s)>]+)|^\[[^\]]+\]: +(\S+)|\b(?:src|href)="([^"]+)""", re.MULTILINE)
ENTRIES = sorted(p.name for p in EXAMPLES.glob("[!._]*") if p.is_dir() or p.suffix == ".py")


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def read(path):
    return path.read_text(encoding="utf-8")


def program_of(text):
    """A page's Python blocks as one program, with each line at the number that it has on the page."""
    program = ""
    for fence in FENCE.finditer(text):
        if fence["language"] == "python":
            program += "\n" * (text.count("\n", 0, fence.start("code")) - program.count("\n"))
            program += textwrap.dedent(fence["code"])
    return program


def anchors(page):
    headings = re.findall(r"^#+ (.+)", FENCE.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.strip().lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    prose = re.sub(r"`[^`\n]*`", "code", FENCE.sub("", read(page)))
    for link in map("".join, LINK.findall(prose)):
        if re.match(r"[a-z]+:", link):
            continue
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target)):
            yield link


@pytest.fixture
def run_offline(tmp_path):
    """Runs a program in an empty folder, where every vendor is the stand-in and nothing else answers."""
    work, home, ports = (tmp_path / name for name in ("work", "home", "ports"))
    for folder in (work, home, ports):
        folder.mkdir()

    with Server(then=stand_in.answer) as server:
        (ports / server.url.rpartition(":")[2]).touch()
        variables = {
            **stand_in.variables(server.url),
            **dict.fromkeys(["HOME", "USERPROFILE", "XDG_CACHE_HOME", "LOCALAPPDATA"], str(home)),
            "PYTHONPATH": os.pathsep.join([str(ROOT / "tests" / "examples" / "offline"), str(ROOT)]),
            "OWN_PORTS": str(ports),
            "no_proxy": "*",
        }

        def run_program(program, status=0):
            (tmp_path / "page.py").write_text(program, encoding="utf-8")
            return run(tmp_path / "page.py", cwd=work, status=status, **variables)

        yield run_program


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=() if page.name == "README.md" else pytest.mark.slow)
        for page in MANUAL
        if program_of(read(page)) and page != TUTORIAL
    ],
    ids=name_of,
)
def test_the_python_blocks_of_a_page_run(page, run_offline):
    ended = run_offline(program_of(read(page)) + "print('\\nthe end of the page')")
    assert ended.stdout.endswith("the end of the page\n")


@pytest.mark.slow
def test_the_tutorial_prints_what_it_shows(tmp_path):
    path = os.pathsep.join([os.path.dirname(sys.executable), os.defpath])
    commands = 0
    for fence in FENCE.finditer(read(TUTORIAL)):
        if fence["language"] == "python":
            (tmp_path / fence["code"].split()[1]).write_text(fence["code"], encoding="utf-8")
        elif fence["language"] == "console":
            for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", fence["code"], re.MULTILINE):
                ended = subprocess.run(
                    ["sh", "-c", f"exec env {command}"],
                    cwd=tmp_path,
                    env={"PATH": path, "PYTHONPATH": str(ROOT)},
                    capture_output=True,
                    text=True,
                    timeout=60,
                )
                said = ended.stdout + ended.stderr + "Killed\n" * (ended.returncode == -signal.SIGKILL)
                assert [line.rstrip() for line in said.splitlines()] == shown.splitlines(), command
                commands += 1
    assert commands == read(TUTORIAL).count("\n$ ")


@pytest.mark.parametrize("page", [*MANUAL, *sorted(EXAMPLES.glob("**/README.md"))], ids=name_of)
def test_relative_links_resolve(page):
    assert list(broken_links(page)) == []


def names_in(test):
    """The words of a test module's strings, docstrings aside."""
    nodes = list(ast.walk(ast.parse(read(test))))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    strings = [node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
    return {word for text in strings if isinstance(text, str) for word in re.findall(r"[\w.-]+", text)}


def test_every_example_is_named_in_the_code_of_a_test():
    tests = [test for test in ROOT.glob("tests/**/test_*.py") if re.search("EXAMPLE|examples", read(test))]
    assert set(ENTRIES) - set().union(*map(names_in, tests)) == set()


def test_every_example_is_in_the_table_of_examples():
    assert [entry for entry in ENTRIES if f"]({entry}" not in read(EXAMPLES / "README.md")] == []


def test_blocks_share_a_namespace_and_a_failure_names_its_line(run_offline):
    page = "# A\n```python\nx = 1\n```\n```text\nnot code\n```\n- item\n  ```python\n  assert x == 2\n  ```\n"
    said = run_offline(program_of(page), status=1).stderr
    assert "line 10" in said and "AssertionError" in said


def test_a_missing_file_or_heading_is_a_broken_link(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("# The `top`\n[a](a.md#the-top) [b](b.md) [`c`](#gone) [d](https://x.test) `e[0](f)`")
    assert list(broken_links(page)) == ["b.md", "#gone"]


def test_a_page_reaches_only_servers_of_its_own(run_offline):
    with Server() as other:
        port = int(other.url.rpartition(":")[2])
        program = f"""
            import socket, sys

            def attempt(action, *arguments):
                try:
                    action(*arguments)
                    print("allowed")
                except PermissionError:
                    print("refused")

            own = socket.create_server(("127.0.0.1", 0))
            attempt(socket.create_connection, own.getsockname())
            attempt(socket.create_connection, ("127.0.0.1", {port}))
            # Only the events are raised, so that nothing would be sent even if the guard were broken.
            attempt(sys.audit, "socket.connect", None, ("elsewhere.invalid", own.getsockname()[1]))
            attempt(sys.audit, "socket.getaddrinfo", "elsewhere.invalid", 443, 0, 0, 0)
        """
        assert run_offline(textwrap.dedent(program)).stdout.split() == ["allowed", *["refused"] * 3]
