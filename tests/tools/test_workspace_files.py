"""A workspace's file tools do their work, and only inside its folder."""

import importlib
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ezai_lite import ConfigError, File, SQLiteStore, ToolError
from ezai_lite.testing import call
from ezai_lite.tools import Workspace
from ezai_lite.tools.workspace import files, finding
from tests.tools.calling import fill, scripted, use

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"


def test_the_tools_have_their_promised_names_and_no_shell_unasked(tmp_path):
    required = {each.name: each.parameters["required"] for each in Workspace(tmp_path).tools}
    assert required == {
        "read_file": ["path"],
        "list_files": [],
        "search_files": ["pattern"],
        "write_file": ["path", "content"],
        "edit_file": ["path", "old", "new"],
    }
    names = [each.name for each in Workspace(tmp_path, read_only=True).tools]
    assert names == ["read_file", "list_files", "search_files"]


def test_a_file_is_written_and_read_whatever_the_current_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(fill(tmp_path, {"repo/a": "", "other/repo/a": ""}))
    workspace = Workspace("repo")
    monkeypatch.chdir("other")
    use(workspace, "write_file", path="new/deep/é.txt", content="one\ntwo\n")
    assert (tmp_path / "repo/new/deep/é.txt").read_bytes() == b"one\ntwo\n"
    assert use(workspace, "read_file", path=f"{workspace.root}/new/deep/é.txt") == "one\ntwo\n"


def test_a_long_file_is_read_by_ranges(tmp_path):
    lines = "".join(f"line {number}\n" for number in range(1, 2501))
    workspace = Workspace(fill(tmp_path, {"a": lines, "wide": "x" * 60_000 + "\nend", "empty": ""}))
    ending = "line 2000\n[lines 1 to 2000 of 2500; go on with start_line=2001]"
    assert use(workspace, "read_file", path="a").endswith(ending)
    part = use(workspace, "read_file", path="a", start_line=2, end_line=3)
    assert part == "line 2\nline 3\n[lines 2 to 3 of 2500]"
    assert "has lines 1 to 2,500" in use(workspace, "read_file", path="a", start_line=2501)
    assert "x [the line is cut at 50,000 characters]" in use(workspace, "read_file", path="wide")
    assert use(workspace, "read_file", path="empty") == "[the file is empty]"


def test_images_and_pdfs_are_attached_by_their_bytes(tmp_path):
    workspace = Workspace(fill(tmp_path, {"shot.jpg": PNG, "paper": b"%PDF-1.4", "notes.png": "words"}))
    calls = [call("read_file", path=name) for name in ("shot.jpg", "paper", "notes.png")]
    heard = [m.content[0] for m in scripted(workspace.tools, calls).run("go").messages if m.role == "tool"]
    assert [part.media_type if isinstance(part, File) else part for part in heard] == [
        "image/png",
        "application/pdf",
        "words",
    ]


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("gone", "No such file"),
        ("src", "it is a folder"),
        (".", "own folder"),
        ("pipe", "not a regular file"),
        ("program", "binary"),
        ("wide", "UTF-16"),
        ("app.db", "a database"),
        ("big", "over the limit"),
        ("a\0", "not a path"),
        ("a/" * 500, "folders deep"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_cause(tmp_path, monkeypatch, path, words):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 100)
    contents = {"src/a": "", "program": b"\x7fELF\0", "wide": "a".encode("utf-16"), "big": "x" * 101}
    os.mkfifo(fill(tmp_path, {**contents, "app.db": ""}) / "pipe")
    heard = use(Workspace(tmp_path), "read_file", path=path)
    assert heard.startswith("error: ") and words in heard and str(tmp_path) not in heard


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"a\nb\nc\n", b"a\nB\nB\nC\n"),
        (b"a\r\nb\r\nc\r\n", b"a\r\nB\r\nB\r\nC\r\n"),
        (b"a\rb\rc", b"a\rB\rB\rC"),
        (b"a\nb\r\nc\n", b"a\nB\r\nB\r\nC\n"),
        (b"\xef\xbb\xbfb\nc", b"\xef\xbb\xbfB\nB\nC"),
        (b"caf\xe9\nb\nc", b"caf\xe9\nB\nB\nC"),
    ],
)
def test_an_edit_keeps_line_ends_encoding_and_mode(tmp_path, before, after):
    (fill(tmp_path, {"a": before}) / "a").chmod(0o775)
    assert use(Workspace(tmp_path), "edit_file", path="a", old="b\nc", new="B\nB\nC").startswith(
        "Edited a at"
    )
    assert (tmp_path / "a").read_bytes() == after
    assert (os.listdir(tmp_path), (tmp_path / "a").stat().st_mode & 0o777) == (["a"], 0o775)


def test_a_passage_may_begin_with_a_line_end(tmp_path):
    use(Workspace(fill(tmp_path, {"a": b"a\r\nb\r\n"})), "edit_file", path="a", old="\nb", new="\nc")
    assert (tmp_path / "a").read_bytes() == b"a\r\nc\r\n"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("aa", "b", "more than once"),
        ("z", "b", "does not occur"),
        ("", "b", "empty"),
        ("caf", "é", "not UTF-8"),
    ],
)
def test_a_refused_edit_changes_nothing(tmp_path, old, new, words):
    workspace = Workspace(fill(tmp_path, {"a": b"aaa caf\xe9"}))
    assert words in use(workspace, "edit_file", path="a", old=old, new=new)
    assert (tmp_path / "a").read_bytes() == b"aaa caf\xe9"


def test_a_write_that_fails_midway_leaves_the_old_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert "No space" in use(Workspace(fill(tmp_path, {"a": "old"})), "write_file", path="a", content="new")
    assert (os.listdir(tmp_path), (tmp_path / "a").read_text()) == (["a"], "old")


def test_the_calls_of_one_reply_take_effect_in_order(tmp_path):
    edits = [call("edit_file", path="a", old=f"<{n}>", new=f"{n}<{n + 1}>") for n in range(8)]
    reply = [call("write_file", path="a", content="<0>"), *edits, call("read_file", path="a")]
    assert scripted(Workspace(tmp_path).tools, reply).run("go").calls[-1].output == "01234567<8>"


def test_runs_on_several_threads_lose_no_edit(tmp_path):
    fill(tmp_path, {"a": "".join(f"<{n}>" for n in range(16))})
    with ThreadPoolExecutor(8) as pool:
        list(
            pool.map(
                lambda n: use(Workspace(tmp_path), "edit_file", path="a", old=f"<{n}>", new="x"), range(16)
            )
        )
    assert (tmp_path / "a").read_text() == "x" * 16


@pytest.mark.parametrize(
    "path",
    [
        ".env",
        ".ENV",
        "api/.env.local",
        "prod.env",
        ".git/config",
        "a/../.git/hooks/new",
        "alias",
        "keys/a.pem",
    ],
)
def test_closed_paths_cannot_be_read_changed_listed_or_searched(tmp_path, path):
    names = [".env", "api/.env.local", "prod.env", ".git/config", "keys/a.pem"]
    (fill(tmp_path, dict.fromkeys(names, "secret")) / "alias").symlink_to(".env")
    workspace = Workspace(tmp_path, closed=["*.pem"])
    assert "is closed" in use(workspace, "read_file", path=path)
    assert "is closed" in use(workspace, "write_file", path=path, content="x")
    assert "is closed" in use(workspace, "edit_file", path=path, old="secret", new="x")
    assert use(workspace, "list_files", pattern="**") == "No files match."
    assert use(workspace, "search_files", pattern="secret") == "No lines match."


def test_what_a_closed_name_links_to_is_closed_too(tmp_path):
    (fill(tmp_path, {"config/prod": "secret"}) / ".env").symlink_to("config/prod")
    assert "is closed" in use(Workspace(tmp_path), "read_file", path="config/prod")


def test_samples_lookalikes_and_what_the_user_allows_are_open(tmp_path):
    names = [".env.example", ".env.test", ".gitignore", "insurance-claims", "environment.py"]
    workspace = Workspace(fill(tmp_path, dict.fromkeys(names, "a")), allow_paths=[".env.test"])
    assert use(workspace, "list_files").split() == sorted(names)


def test_the_store_is_closed_without_being_named(tmp_path):
    store = SQLiteStore(tmp_path / "state")
    names = ["state", "state-wal", "state-shm", "state-journal", "state-claims"]
    reply = [*(call("write_file", path=name, content="x") for name in names), call("list_files")]
    result = scripted(Workspace(tmp_path).tools, reply, store=store).run("go")
    store.close()
    *writes, listing = [each.output for each in result.calls]
    assert all("is closed" in each for each in writes) and listing == "No files match."


def test_the_programs_own_code_can_be_read_but_not_changed(tmp_path, monkeypatch):
    names = ["own_tools.py", "own_package/__init__.py", "own_package/later.py", "agent.yaml", "other.py"]
    monkeypatch.syspath_prepend(fill(tmp_path, dict.fromkeys(names, "a = 1")))
    workspace = Workspace(tmp_path, protected=[tmp_path / "agent.yaml"])
    for module in ("own_tools", "own_package"):
        importlib.import_module(module)
    try:
        heard = [use(workspace, "write_file", path=name, content="b") for name in names]
        assert ["is protected" in each for each in heard] == [True, True, True, True, False]
        assert use(workspace, "read_file", path="own_tools.py") == "a = 1"
        allowed = Workspace(tmp_path, allow_paths=["own_tools.py"])
        assert use(allowed, "write_file", path="own_tools.py", content="b") == "Wrote own_tools.py."
    finally:
        del sys.modules["own_tools"], sys.modules["own_package"]


@pytest.fixture(scope="module")
def maze(tmp_path_factory):
    """A workspace full of links, beside files that must stay unread and unchanged."""
    top = tmp_path_factory.mktemp("maze")
    fill(top, {"repo/in/file": "open", "file": "SECRET", "out/file": "SECRET", "repo2/file": "SECRET"})
    links = {
        "up": "..",
        "out": top / "out",
        "leak": "../file",
        "loop": "loop",
        "new": "../made",
        "same": "in",
    }
    for name, target in links.items():
        (top / "repo" / name).symlink_to(target)
    (top / "repo/in/back").symlink_to("../../repo2")
    return top


STEPS = [
    "..",
    ".",
    "",
    "in",
    "file",
    "up",
    "out",
    "leak",
    "loop",
    "new",
    "same",
    "back",
    "repo",
    "repo2",
    "~",
]
STEPS += ["TOP", "*", "**", "\\", "..\\", "%2e%2e", "\0", " "]


@pytest.mark.slow
@settings(max_examples=200)
@given(st.lists(st.sampled_from(STEPS), min_size=1, max_size=5))
@example(["loop", "..", "leak"])
@example(["missing", "..", "out", "file"])
@example(["TOP", "repo2", "file"])
def test_no_path_reads_or_writes_outside(maze, steps):
    path = "/".join(steps).replace("TOP", str(maze))
    if path.startswith("/") and not path.startswith(str(maze)):
        path = f"{maze}{path}"
    tools = {each.name: each for each in Workspace(maze / "repo").tools}
    for name, arguments in {
        "read_file": {"path": path},
        "list_files": {"pattern": path},
        "search_files": {"pattern": "SECRET", "files": path},
        "edit_file": {"path": path, "old": "SECRET", "new": "edited"},
        "write_file": {"path": path, "content": "written"},
    }.items():
        with suppress(ToolError):
            heard = tools[name].invoke(arguments)
            assert "SECRET" not in heard
            assert name != "list_files" or not any(line.startswith(("up/", "out/")) for line in heard.split())
    outside = {
        os.path.relpath(os.path.join(parent, name), maze): (maze / parent / name).read_text()
        for parent, _, names in os.walk(maze)
        if not (maze / parent).is_relative_to(maze / "repo")
        for name in names
    }
    assert outside == dict.fromkeys(["file", "out/file", "repo2/file"], "SECRET")
    assert sorted(os.listdir(maze)) == ["file", "out", "repo", "repo2"]


@pytest.mark.slow
def test_a_folder_that_turns_into_a_link_meanwhile_leads_nowhere(tmp_path):
    root = fill(tmp_path, {"repo/real/file": "open", "out/file": "SECRET"}) / "repo"
    (root / "link").symlink_to(tmp_path / "out")
    read, done = Workspace(root).tools[0], threading.Event()

    def swap():
        while not done.is_set():
            for name in ("real", "link"):
                os.rename(root / name, root / "x")
                os.rename(root / "x", root / name)

    heard = set()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(swap)
        try:
            for _ in range(1500):
                with suppress(ToolError):
                    heard.add(read.invoke({"path": "x/file"}))
        finally:
            done.set()
    assert heard <= {"open"}


TREE = ["a.py", "b.md", "logo.png", "src/c.py", "src/deep/test_d.py", "node_modules/x/e.js"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*", TREE[:5]),
        (".", TREE[:5]),
        ("", TREE[:5]),
        ("**/*", TREE[:5]),
        ("*.py", ["a.py", "src/c.py", "src/deep/test_d.py"]),
        ("./*.py", ["a.py"]),
        ("src", TREE[3:5]),
        ("src/*.py", ["src/c.py"]),
        ("src/**/test_*.py", ["src/deep/test_d.py"]),
        ("*.{md,png}", ["b.md", "logo.png"]),
        ("node_modules/**", TREE[5:]),
    ],
)
def test_files_are_listed_by_pattern_without_binaries(tmp_path, pattern, expected):
    fill(tmp_path, {**dict.fromkeys(TREE, "text"), "logo.png": PNG, "a.out": b"\x7fELF\0"})
    assert use(Workspace(tmp_path), "list_files", pattern=pattern).split("\n") == expected


@pytest.mark.parametrize("pattern", ["def total", r"def \w+\(a", "total(", "total(a, b)", "(?i)^DEF .*:$"])
def test_a_search_takes_plain_text_or_a_regular_expression(tmp_path, pattern):
    code = "import a\r\ndef total(a, b):\r\n"
    fill(tmp_path, {"src/a.py": code, "a.pyc": f"\0{code}", ".git/a": code, "a.md": code})
    heard = use(Workspace(tmp_path), "search_files", pattern=pattern, files="*.py*")
    assert heard == "src/a.py:2:def total(a, b):"


def test_listing_and_searching_stop_at_a_size_and_say_so(tmp_path, monkeypatch):
    monkeypatch.setattr(finding, "MAX_LISTED", 2)
    workspace = Workspace(fill(tmp_path, {"a": "x" * 9_000 + "needle", "b": "hay\n" * 300, "c": ""}))
    assert use(workspace, "list_files").startswith("a\nb\n[stopped early")
    assert use(workspace, "search_files", pattern="needle") == f"a:1:...{'x' * 50}needle..."
    for pattern in ("hay", "h.y"):
        assert "b:200:hay\n[stopped early" in use(workspace, "search_files", pattern=pattern)


def test_an_expression_that_would_run_for_ever_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(finding, "TIMEOUT_S", 0.3)
    heard = use(Workspace(fill(tmp_path, {"a": "a" * 80 + "!"})), "search_files", pattern="(a+)+$")
    assert heard.startswith("[stopped early")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"root": "no/such/folder"}, "not a folder"),
        ({"root": ""}, "not a folder"),
        ({"root": None}, "path of a folder"),
        ({"shell": "false"}, "True or False"),
        ({"closed": "secrets"}, "list of texts"),
        ({"allow_commands": "git status"}, "list of texts"),
        ({"allow_commands": ["make && rm *"]}, "plain words"),
        ({"sandbox": "docker run"}, "list of texts"),
        ({"sandbox": []}, "empty list"),
        ({"env": {"PORT": 80}}, "are text"),
        ({"timeout_s": 0}, "positive"),
        ({"read_only": True, "shell": True}, "add sandbox=True"),
    ],
)
def test_an_option_that_cannot_work_is_refused(tmp_path, options, words):
    with pytest.raises(ConfigError, match=words):
        Workspace(**{"root": tmp_path, **options})
