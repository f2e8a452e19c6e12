"""How a directory's Python files are imported."""

import os
import sys

import pytest

from ezai_lite import load
from tests.loader.support import REFUND, faults, names, tree, write


def probe(top="", inside=""):
    return f"from ezai_lite import tool\n{top}\n@tool\ndef probe():\n    {inside}\n    return VALUE\n"


def value(agent):
    return agent.toolbox["probe"].function()


@pytest.mark.parametrize("lazily", [False, True])
@pytest.mark.parametrize(
    "statement",
    [
        "from helper import VALUE",
        "import helper; VALUE = helper.VALUE",
        "from . import helper; VALUE = helper.VALUE",
        "from .helper import VALUE",
        "from tools.helper import VALUE",
        "import tools.helper; VALUE = tools.helper.VALUE",
        "import shop.prices as p; VALUE = p.VALUE",
        "from _private import VALUE",
        "from common import VALUE",
    ],
)
def test_two_directories_each_import_their_own_neighbours(tmp_path, statement, lazily):
    neighbours = ["tools/helper.py", "tools/shop/prices.py", "tools/_private.py", "common.py"]
    code = probe(inside=statement) if lazily else probe(statement)
    agents = []
    for name in "ab":
        files = {"agent.yaml": "", "tools/a.py": code, **dict.fromkeys(neighbours, f"VALUE = {name!r}")}
        agents.append(load(write(tmp_path / name, files)))
    assert [value(agent) for agent in agents] == ["a", "b"]
    assert not {"helper", "tools", "shop", "common"} & set(sys.modules)


def test_loading_again_runs_the_new_code_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    write(tmp_path, {"agent.yaml": "", "tools/a.py": probe("from _b import VALUE"), "tools/_b.py": ""})
    before, path, agents = tree(tmp_path), list(sys.path), []
    for number in 1, 2:  # the same size and time, which is all that bytecode is checked by
        write(tmp_path, {"tools/_b.py": f"VALUE = {number}"})
        os.utime(tmp_path / "tools/_b.py", (1e9, 1e9))
        agents.append(load(tmp_path))
    assert [value(agent) for agent in agents] == [1, 2]
    assert (tree(tmp_path), sys.path) == (before, path)


def test_no_module_outlives_a_closed_agent_or_a_failed_load(tmp_path):
    write(tmp_path, {"agent.yaml": "", "tools/shop.py": REFUND, "subagents/a/agent.yaml": ""})
    write(tmp_path, {"subagents/a/tools/shop.py": REFUND})
    load(tmp_path).close()
    before = set(sys.modules)
    load(tmp_path).close()
    faults(tmp_path, {"agent.yaml": "tools: [nothing]"})
    assert set(sys.modules) == before


def test_a_file_named_after_a_library_does_not_hide_it(tmp_path):
    files = {
        "agent.yaml": "",
        "tools/math.py": "",
        "tools/calendar.py": "",
        "tools/yaml.py": probe(
            "import calendar, math, yaml\nVALUE = calendar.isleap(4), math.e > 2, yaml.dump"
        ),
    }
    assert value(load(write(tmp_path, files))) == (True, True, sys.modules["yaml"].dump)


def test_a_shared_neighbour_runs_once_and_an_imported_tool_is_not_offered(tmp_path):
    files = {
        "agent.yaml": "",
        "tools/a.py": "import b\nfrom b import refund\nb.SEEN.append('a')",
        "tools/b.py": REFUND + "\n    SEEN = []",
        "tools/My Probe.v2.PY": probe(
            "from ezai_lite.tools.builtin import http_get\nfrom b import SEEN as VALUE"
        ),
    }
    agent = load(write(tmp_path, files))
    assert (names(agent), value(agent)) == (["probe", "refund"], ["a"])


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("x = 1\ndef (", "tools/a.py:2: SyntaxError: "),
        (
            "\n\nx = 1\nimport not_installed",
            "tools/a.py:2: ModuleNotFoundError: No module named 'not_installed'",
        ),
        ("import _b", "tools/_b.py:1: ZeroDivisionError: division by zero"),
        ("raise SystemExit('set a key')", "tools/a.py:1: SystemExit: set a key"),
        ("from ezai_lite import tool\n@tool\nasync def f(): ...", "tool 'f': it is async"),
        ("raise ValueError('null bytes')", "tools/a.py:1: ValueError: null bytes"),
        ("x = 1".encode("utf-16"), "tools/a.py: not UTF-8 text"),
        ("x = 'é'".encode("cp1252"), "tools/a.py: not UTF-8 text"),
    ],
)
def test_a_file_that_fails_is_one_line_with_its_place(tmp_path, code, expected):
    [line] = faults(tmp_path, {"agent.yaml": "", "tools/a.py": code, "tools/_b.py": "1 / 0"})
    assert expected in line


def test_a_broken_file_does_not_also_make_its_tools_unknown(tmp_path):
    files = {"agent.yaml": "tools: [refund, ad]", "tools/shop.py": REFUND + "\n    oops"}
    assert [line.split(";")[0] for line in faults(tmp_path, files)] == [
        "agent.yaml:1: no tool 'ad'",
        "tools/shop.py:8: NameError: name 'oops' is not defined",
    ]


def test_two_tools_of_one_name_are_refused(tmp_path):
    files = {"agent.yaml": "", "tools/a.py": REFUND, "tools/b.py": REFUND}
    assert faults(tmp_path, files) == ["tools/b.py: tools/a.py has a tool 'refund' too; rename one"]


def test_a_forgotten_decorator_is_named(tmp_path, caplog):
    files = {"agent.yaml": "tools: [refund]", "tools/shop.py": "def refund(): ..."}
    assert faults(tmp_path, files) == [
        "agent.yaml:1: no tool 'refund'; mark the function in shop.py with @tool"
    ]
    assert not caplog.text
    load(write(tmp_path, {"agent.yaml": ""}))
    assert "tools: no function here is marked with @tool" in caplog.text
