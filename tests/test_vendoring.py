"""Copies of the library work under any name and in any place, and a plain run stays light."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from ezai_lite import __version__
from ezai_lite.cli import main
from tests.loader.support import REFUND, tree, write
from tests.server import Server, chat

ROOT = Path(__file__).parents[1]
ADD = chat(calls=[("add", {"a": 1, "b": 2})])

AGENT = """
def add(a: int, b: int) -> int:
    return a + b

def use(library, store=None):
    with library.Agent(model="openai:gpt-4o", tools=[add], store=store) as agent:
        result = agent.run("1 + 2?")
    return result.text, result.calls[0].output, result.cost > 0, store and len(store.runs())
"""
WHOLE_USE = """
from importlib import import_module

for name in NAMES:
    library, cli = import_module(name), import_module(name + ".cli")
    assert use(library, library.SQLiteStore("runs.db")) == ("3", "3", True, NAMES.index(name) + 1)
    assert cli.main(["init", "shop-" + name]) == 0
    assert cli.main(["run", "shop-" + name, "Hi"]) == 0
    assert list(library.load("portable").toolbox) == ["refund"]
    assert cli.main(["vendor", "again-" + name, "--name", "again"]) == 0
    page = import_module(name + ".channels").wsgi_app(library.Agent(), page=True)
    request = {"REQUEST_METHOD": "GET", "PATH_INFO": "/", "HTTP_HOST": "localhost", "wsgi.input": None}
    assert b"<html" in b"".join(page(request, lambda *_: None))
    print("version", library.__version__)
"""


def python(folder, code, *steps, without=("ezai_lite",), path=()):
    """The output of `code`, run where importing anything in `without` fails. `steps` are the model's."""
    start = f"import sys\nsys.modules.update(dict.fromkeys({without!r}))\nsys.path[:0] = {list(path)!r}\n"
    with Server(*steps) as model:
        done = subprocess.run(
            [sys.executable, "-c", start + AGENT + code],
            cwd=folder,
            env={**os.environ, "OPENAI_BASE_URL": model.url},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stderr
    return done.stdout


def vendor(*argv):
    assert main(["vendor", *map(str, argv)]) == 0


def use_wholly(folder, names, path=()):
    write(folder, {"portable/agent.yaml": "", "portable/tools/shop.py": REFUND})
    steps = [ADD, chat("3"), chat(calls=[("order_status", {"order_id": "A100"})]), chat("Friday.")]
    out = python(folder, f"NAMES = {names!r}\n{WHOLE_USE}", *steps * len(names), path=path)
    assert out.count("\nFriday.\n") == len(names)
    return [line.split()[1] for line in out.splitlines() if line.startswith("version")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("destination", "name", "path"),
    [(".", "lite", []), ("app/deps", "app.deps.lite", []), ("lib.zip", "lite", ["lib.zip"])],
    ids=["renamed", "nested", "zipped"],
)
def test_a_copy_runs_an_agent_a_store_and_the_command_line(tmp_path, destination, name, path):
    write(tmp_path, {"app/__init__.py": "", "app/deps/__init__.py": ""})
    vendor(tmp_path / destination, "--name", "lite")
    assert use_wholly(tmp_path, [name], path) == [__version__]
    assert (tmp_path / f"again-{name}/again/channels/page").is_dir(), "a copy can make copies"


@pytest.mark.slow
def test_two_versions_run_side_by_side(tmp_path):
    vendor(tmp_path, "--name", "old")
    vendor(tmp_path, "--name", "new")
    write(tmp_path, {"new/core/version.py": '__version__ = "99.0"'})
    assert use_wholly(tmp_path, ["old", "new"]) == [__version__, "99.0"]


@pytest.mark.slow
def test_the_zip_is_a_program_and_always_the_same_bytes(tmp_path):
    vendor(tmp_path / "a.zip", "--name", "lite")
    vendor(tmp_path / "b.zip", "--name", "lite")
    assert (tmp_path / "a.zip").read_bytes() == (tmp_path / "b.zip").read_bytes()
    done = subprocess.run(
        [sys.executable, "a.zip", "init", "shop"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, "python a.zip run shop" in done.stderr) == (0, True)
    assert not [name for name in zipfile.ZipFile(tmp_path / "a.zip").namelist() if "pyc" in name]


def test_a_copy_carries_the_licence_and_version_and_overwrites_nothing(tmp_path):
    vendor(tmp_path)
    copy = tmp_path / "ezai_lite"
    assert (copy / "LICENSE").read_text() == (ROOT / "LICENSE").read_text()
    assert (copy / "VERSION").read_text() == f"{__version__}\n"
    assert (copy / "py.typed").exists()
    write(copy, {"agent.py": "patched"})
    assert main(["vendor", str(tmp_path)]) == 1
    assert (copy / "agent.py").read_text() == "patched"


@pytest.mark.slow
def test_the_core_copy_loads_and_runs_without_the_command_line_and_channels(tmp_path):
    vendor(tmp_path, "--core", "--name", "lite")
    assert not {"cli", "channels", "__main__.py"} & tree(tmp_path / "lite")
    write(tmp_path, {"bot/agent.yaml": "", "bot/tools/shop.py": REFUND, "bot/channels/http.yaml": ""})
    code = """
import lite, lite.loader, pkgutil
print(use(lite, lite.SQLiteStore("runs.db")), list(lite.load("bot").toolbox))
for module in pkgutil.walk_packages(lite.__path__, "lite."):
    if "otel" not in module.name:
        __import__(module.name)
try:
    lite.loader.load_directory("bot")
except lite.ConfigError as error:
    print(error)
"""
    used, refused = python(tmp_path, code, ADD, chat("3")).splitlines()
    assert used == "('3', '3', True, 1) ['refund']"
    assert refused.endswith("vendor it without --core")


def test_code_first_use_needs_neither_yaml_nor_sqlite(tmp_path):
    write(tmp_path, {"bot/agent.yaml": ""})
    code = """
import ezai_lite
print(use(ezai_lite))
try:
    ezai_lite.load("bot")
except ezai_lite.ConfigError as error:
    print(error)
"""
    out = python(tmp_path, code, ADD, chat("3"), without=("yaml", "sqlite3", "_sqlite3"), path=[str(ROOT)])
    used, refused = out.splitlines()
    assert used == "('3', '3', True, None)"
    assert "needs PyYAML" in refused


def test_a_plain_run_imports_nothing_it_does_not_need(tmp_path):
    code = """
import json, requests
before = set(sys.modules)
import ezai_lite
use(ezai_lite)
print(json.dumps(sorted(set(sys.modules) - before)))
"""
    added = json.loads(python(tmp_path, code, ADD, chat("3"), without=(), path=[str(ROOT)]))
    foreign = "yaml sqlite3 asyncio dataclasses argparse subprocess http.server difflib pydantic psycopg"
    own = "cli loader channels schedules mcp skills aws testing guardrails tools.builtin core.yaml_text"
    own += (
        " tracing.otel tracing.console tracing.logs context.compaction runtime.delegate runtime.reservation"
    )
    own += " journal.records store.runs store.store runtime.stored models.constants"
    own += " providers.anthropic providers.gemini providers.ollama providers.fallback providers.embeddings"
    own += " models.anthropic models.gemini models.openrouter models.xai"
    unwanted = [*foreign.split(), *[f"ezai_lite.{name}" for name in own.split()]]
    assert "ezai_lite.runtime.loop" in added
    assert sorted(set(added) & set(unwanted)) == []
