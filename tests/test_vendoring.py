"""Copies of the library work under any name and in any place, and a plain run stays light."""

import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from ezai_lite import __version__, models
from ezai_lite.cli import main
from ezai_lite.cli.vendor import library_files
from ezai_lite.cli.vendor_parts import PARTS, Library
from ezai_lite.models.index import PROVIDERS
from tests.loader.support import REFUND, tree, write
from tests.server import Reply, Server, chat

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


@pytest.fixture(scope="module")
def library():
    return Library(library_files())


def real_files(library, *parts):
    """A copy's files, without its stand-ins."""
    copy = library.copy(parts)[0]
    return {path: data for path, data in copy.items() if b"\nraise MissingPart(" not in data}


@pytest.mark.slow
def test_every_file_belongs_to_a_part_or_the_engine_and_every_listed_module_exists(library):
    own = library_files()
    assert library.copy(["cli"])[0] == own, "nothing imports these files: list them in PARTS"
    listed = {entry.replace(".", "/") for entries in PARTS.values() for entry in entries.split()}
    gone = {entry for entry in listed if not {f"{entry}.py", f"{entry}/__init__.py"} & own.keys()}
    assert gone == {"models/vllm", "models/lmstudio"}, "only the local servers have no prices"
    # An import by a computed name cannot be followed, so what it reaches must be listed.
    computed = {path for path, data in own.items() if re.search(rb"import_module\(|__import__\(", data)}
    assert {path for path in computed if not path.startswith("cli/")} == {
        "core/exports.py",
        "loader/code.py",
        "models/index.py",
        "providers/by_name.py",
    }


@pytest.mark.slow
def test_no_feature_slips_into_the_engine_unnoticed(library):
    """A lazy import of a module that no part lists brings that module into every copy. Add it to PARTS."""
    engine = real_files(library)
    folders = {path.partition("/")[0] for path in engine if "/" in path and "__init__" not in path}
    assert " ".join(sorted(folders)) == "context core journal models providers runtime schema store tools"
    assert {path for path in engine if path.startswith("store/")} == {
        "store/__init__.py",
        "store/writer.py",
    }
    assert sum(data.count(b"\n") for data in real_files(library, "openai").values()) < 16_000


@pytest.mark.slow
def test_in_a_copy_of_any_one_part_each_import_finds_its_module_or_a_stand_in(library):
    for part in PARTS:
        whole, real = library.copy([part])[0], real_files(library, part)
        for path in (path for path in real if path.endswith(".py")):
            for module, is_lazy in library.imports(re.sub(r"(/__init__)?\.py$", "", path).replace("/", ".")):
                place = module.replace(".", "/")
                found = {f"{place}.py", f"{place}/__init__.py"}
                if is_lazy:  # a package's stand-in answers for all that is in it
                    found |= {f"{parent}/__init__.py" for parent in Path(place).parents} - real.keys()
                assert found & (whole if is_lazy else real).keys(), (part, path, module)


@pytest.mark.slow
def test_a_copy_with_one_vendor_does_all_that_a_run_may_come_to_need(tmp_path):
    vendor(tmp_path, "--name", "lite", "--with", "openai")
    code = """
import dataclasses, lite

@dataclasses.dataclass
class Sum:
    total: int

print(use(lite))
helper = lite.Agent(name="helper", description="Adds.", model="openai:gpt-4o")
tools = [lite.tool(add, needs_approval=True), helper.as_tool()]
agent = lite.Agent(model="openai:gpt-4o", tools=tools, limits=lite.Limits(max_usd=1))
paused = lite.Result.from_dict(agent.run("1 + 2?").to_dict())
print(agent.resume(paused, approve=paused.pending).text)
print(lite.Agent(model="openai:gpt-4o", output_type=Sum).run("1 + 2?").output)
"""
    busy = Reply({"error": {"message": "busy"}}, 503, {"Retry-After": "0"})
    steps = [
        busy,
        ADD,
        chat("3"),
        ADD,
        chat(calls=[("helper", {"task": "Check."})]),
        chat("Right."),
        chat("Three."),
    ]
    out = python(tmp_path, code, *steps, chat('{"total": 3}'), without=("ezai_lite", "yaml"))
    assert out.splitlines() == ["('3', '3', True, None)", "Three.", "Sum(total=3)"]


@pytest.mark.slow
def test_a_directory_needs_only_the_parts_that_it_uses(tmp_path):
    vendor(tmp_path, "--name", "lite", "--with", "openai,load")
    write(tmp_path, {"bot/agent.yaml": "", "bot/tools/shop.py": REFUND, "kept/agent.yaml": "store: runs.db"})
    code = """
import lite
print(lite.load("bot").run("Hi").text)
try:
    lite.load("kept")
except lite.ConfigError as error:
    print(error)
"""
    answer, refused = python(tmp_path, code, chat("Hello.")).splitlines()
    assert answer == "Hello."
    assert refused.endswith("`--with openai,load,sqlite`")


@pytest.mark.slow
def test_the_loader_brings_skills_and_nothing_of_aws(library):
    real = real_files(library, "load")
    assert "skills/parse.py" in real and not [path for path in real if re.search("aws/|bedrock|dynamo", path)]


@pytest.mark.slow
def test_the_parts_of_a_directory_are_found_at_once(tmp_path, capsys):
    config = """
        model: openai:gpt-4o
        store: runs.db
        tools: [add]
        compaction: true
        workspace: .
        guardrails: [{max_chars: 100}]
        mcp: [{name: a, command: not-a-program, optional: true, search: true}]
    """
    files = {
        "agent.yaml": config,
        "schedules/a.yaml": "{cron: '@daily', input: Go}",
        "subagents/writer/agent.yaml": "description: Writes.\nmodel: anthropic:claude-sonnet-4-6",
    }
    vendor(tmp_path, "--name", "lite", "--for", write(tmp_path / "bot", files), "--with", "batch")
    used = set(re.search(r" uses (\S+)", capsys.readouterr().out)[1].split(","))
    assert {"anthropic", "tool-search"} <= used and not used & {"cli", "gemini", "postgres", "http", "evals"}
    code = "import lite\nprint(lite.load('bot').run('Hi').text, lite.providers.Anthropic.__name__)"
    assert python(tmp_path, code, ADD, chat("Hello.")) == "Hello. Anthropic\n"
    assert (
        main(["vendor", str(tmp_path), "--for", str(write(tmp_path / "bad", {"agent.yaml": "modle: x"}))])
        == 1
    )
    assert "did you mean 'model'" in capsys.readouterr().err and not (tmp_path / "ezai_lite").exists()


ASKING = {
    "import lite.mcp": "mcp",
    "from lite.mcp.oauth import login": "mcp",
    "from lite import DynamoDBStore": "dynamodb",
    "from lite.channels import lambda_handler": "lambda",
    "from lite.tools import Workspace": "workspace",
    "from lite.tracing import LogTracer": "tracing",
    "lite.load('.')": "load",
    "lite.models.OpenAI": "constants",
    "lite.Agent(model='bedrock:amazon.nova-pro-v1:0').run('Hi')": "bedrock",
    "lite.Agent(model='claude-sonnet-4-6').run('Hi')": "anthropic",
    "lite.Agent(model='groq:openai/gpt-oss-120b').run('Hi')": "compatible",
    "lite.Agent(provider='ollama').run('Hi')": "ollama",
    "list(lite.Agent().map(['Hi']))": "batch",
    "lite.Agent().recover()": "stores",
    "lite.providers.OpenAI().embed(['Hi'])": "embeddings",
    "lite.Agent(skills=['.']).run('Hi')": "skills",
    "lite.Agent(budgets=[lite.Budget('a', max_usd=1)])": "stores",
}


@pytest.mark.slow
@pytest.mark.parametrize("destination", [".", "lib.zip"])
def test_asking_for_a_missing_part_names_it_and_the_remedy_before_any_request(tmp_path, destination):
    vendor(tmp_path / destination, "--name", "lite", "--with", "openai")
    code = f"""
import lite
for line in {list(ASKING)!r}:
    try:
        exec(line)
    except lite.ConfigError as error:
        print(isinstance(error, ImportError), error)
"""
    assert python(tmp_path, code, path=[destination]).splitlines() == [
        f"True this copy of the library lacks the part {part!r}; "
        f"delete the copy, and run `ezai vendor` again with `--with openai,{part}`"
        for part in ASKING.values()
    ]


@pytest.mark.slow
def test_every_provider_is_a_part_and_parts_bring_what_they_need(tmp_path, capsys):
    vendor(tmp_path, "--name", "lite", "--with", ", ".join(PROVIDERS), "--with", "SQLite,")
    assert "also copying what those parts need: stores" in capsys.readouterr().out
    code = """
import lite
print(use(lite, lite.SQLiteStore("runs.db")), len(lite.models.catalog()))
"""
    assert python(tmp_path, code, ADD, chat("3")) == f"('3', '3', True, 1) {len(models.catalog())}\n"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--with", "openai,dynamo"], "no part 'dynamo'; did you mean 'dynamodb'?"),
        (["--with", "zzz"], "the parts are openai, anthropic"),
        (["--with", ""], "--with takes parts"),
        (["--with", "openai", "--core"], "give one of them"),
    ],
)
def test_a_wrong_choice_of_parts_copies_nothing(tmp_path, capsys, flags, words):
    assert main(["vendor", str(tmp_path), *flags]) == 2
    assert words in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_the_manual_lists_every_part():
    page = (ROOT / "docs/vendoring.md").read_text(encoding="utf-8")
    assert [part for part in PARTS if f"`{part}`" not in page] == []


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
