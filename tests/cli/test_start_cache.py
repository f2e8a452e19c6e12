"""A built function's start cache changes how soon things are imported, and never what they are."""

import json
import shutil
import subprocess
import sys

import pytest

from ezai_lite.cli import main
from tests.providers.converse import converse
from tests.server import Server

pytestmark = pytest.mark.skipif(sys.version_info < (3, 10), reason="Lambda has no such Python")

# Starts the function, and tells which bytecode it opened and what it then holds.
PROBE = """
import json, re, sys

opened, compiled = [], []
sys.addaudithook(lambda event, args: opened.append(str(args[0])) if event == "open" else None)
compiler = getattr(re, "_compiler", None) or re.sre_compile
afresh = compiler.compile
compiler.compile = lambda text, flags=0: compiled.append(text) or afresh(text, flags)
{before}
import handler, requests, yaml
{after}

ours = ("ezai_lite", "requests", "urllib3", "yaml")
modules = {{name: module for name, module in sys.modules.items() if name.split(".")[0] in ours}}
print(json.dumps(dict(
    opened=[path for path in opened if path.endswith(".pyc") and any(f"/{{name}}/" in path for name in ours)],
    compiled=len(compiled),
    differing=[text for (_, text, flags), made in list(re._cache.items()) if made != afresh(text, flags)],
    modules={{
        name: [module.__file__, module.__cached__, getattr(module, "__path__", None), sorted(vars(module))]
        for name, module in modules.items() if hasattr(module, "__file__")
    }},
)))
"""


def build(shop, output):
    assert main(["build", str(shop), "-o", str(output)]) == 0
    return output / "function.zip"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("start")
    (folder / "shop").mkdir()
    (folder / "shop/agent.yaml").write_text("model: bedrock:us.amazon.nova-2-lite-v1:0")
    build(folder / "shop", folder / "out")
    return folder


@pytest.fixture
def task(folder, tmp_path):
    shutil.unpack_archive(folder / "out/function.zip", tmp_path / "task")
    return tmp_path / "task"


def start(task, before="", after=""):
    command = [sys.executable, "-E", "-S", "-B", "-c", PROBE.format(before=before, after=after)]
    done = subprocess.run(command, cwd=task, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def test_it_gives_the_same_modules_and_patterns_as_a_start_without_it(task):
    """Among the quick tests, so that CI runs it on the newest Python: the cache uses `re`'s internals."""
    cached = start(task)
    [cache] = task.glob("__pycache__/start.*")
    cache.rename(cache.with_name(cache.name.replace("cpython-3", "cpython-4")))  # as if for another Python
    plain = start(task)
    assert cached["modules"] == plain["modules"]
    assert cached["differing"] == []
    assert len(cached["opened"]) == 4 and len(plain["opened"]) > 150  # the packages' own __init__
    assert cached["compiled"] < 10 and plain["compiled"] > 80


def test_a_first_answer_finds_its_patterns_compiled_and_imports_no_unused_feature(task, monkeypatch):
    with Server(converse("hello")) as bedrock:
        monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", bedrock.url)
        monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "dummy")
        ask = "compiled.clear(); assert handler.handler(dict(input='hi'), None)['output'] == 'hello'"
        found = start(task, after=ask)
    assert found["compiled"] <= 2
    unused = "skills", "channels.relay", "providers.hosted", "aws.eventstream"
    assert not {f"ezai_lite.{name}" for name in unused} & found["modules"].keys()


@pytest.mark.slow
def test_a_package_that_a_layer_imported_first_gets_none_of_the_zips_modules(task, tmp_path):
    layer = tmp_path / "layer"
    shutil.copytree(task / "urllib3", layer / "urllib3")
    found = start(task, f"sys.path.insert(0, {str(layer)!r}); import urllib3; del sys.path[0]")["modules"]
    assert found["urllib3.contrib"][0].startswith(str(layer))  # which only `requests` imports
    assert found["requests.adapters"][0].startswith(str(task))


@pytest.mark.slow
def test_a_module_that_a_wheel_also_has_as_an_extension_is_left_to_python(task):
    (task / "urllib3/util/wait.cpython-311-other-machine.so").touch()
    subprocess.run([sys.executable, "-B", "ezai_start_cache.py", "urllib3", "urllib3"], cwd=task, check=True)
    [opened] = [path for path in start(task)["opened"] if "/urllib3/util/" in path]
    assert "/wait." in opened


@pytest.mark.slow
def test_a_second_build_gives_the_same_bytes(folder, tmp_path):
    assert build(folder / "shop", tmp_path).read_bytes() == (folder / "out/function.zip").read_bytes()
