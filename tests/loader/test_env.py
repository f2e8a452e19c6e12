"""`.env` files: read as python-dotenv reads them, and only when asked for."""

import os
import random
import subprocess
import sys

import pytest

from ezai_lite import ConfigError, load
from ezai_lite.loader.env import load_env, read_env
from tests.loader.support import write
from tests.support import ROOT


@pytest.fixture(autouse=True)
def environment():
    before = dict(os.environ)
    yield
    os.environ.clear()
    os.environ.update(before)


def read(tmp_path, content):
    warnings = []
    return read_env(str(write(tmp_path, {".env": content}) / ".env"), warnings.append, {}), warnings


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"\xef\xbb\xbfA=1\r\nexport B = two words # why\r\n", {"A": "1", "B": "two words"}),
        (b"A=p#ss\rB=#x\rC= # nothing", {"A": "p#ss", "B": "#x", "C": ""}),
        (b"A='it\\'s\\n'\nB=\"one\\ntwo\nthree\"", {"A": "it's\\n", "B": "one\ntwo\nthree"}),
        (b"A=1\nB=${A}$A${NO}${NO:-x}\nA=C:\\new", {"A": "C:\\new", "B": "1$Ax"}),
    ],
)
def test_a_file_as_people_write_it(tmp_path, content, expected):
    assert read(tmp_path, content) == (expected, [])


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("KEY: hunter2", "is skipped"),
        ("set KEY=hunter2", "is skipped"),
        ('KEY="hunter2', "is skipped"),
        ("hunter2", "sets nothing"),
        ("KEY=\u201chunter2\u201d", "curly quotes"),
        ("KEY=hunter2\u200b", "invisible"),
        ('$env:KEY="hunter2"', "this name"),
        ('KEY="C:\\temp\\hunter2"', "single quotes"),
    ],
)
def test_an_odd_line_is_named_by_its_number_alone_and_the_rest_is_read(tmp_path, line, expected):
    values, [warning] = read(tmp_path, f"A=1\n\n{line}\nB=2")
    assert (values["A"], values["B"]) == ("1", "2")
    assert ".env:3: " in warning and expected in warning and "hunter2" not in warning


def test_references_cannot_fill_memory(tmp_path):
    with pytest.raises(ConfigError, match="fill in over"):
        read(tmp_path, "A=xx\n" + "A=${A}${A}\n" * 64)


@pytest.mark.slow
def test_any_text_sets_what_python_dotenv_sets(tmp_path):
    dotenv = pytest.importorskip("dotenv")
    starts = ["_A=", "_B=", "export _C=", "_A = ", "'_B'=", "_SET=", "_C", "", "# ", " export "]
    pieces = [
        *"'\"\\#= \t\n\r\xa0\u2028{}$:éxn",
        "'",
        '"',
        " #",
        "\r\n",
        "${_A}",
        "${_SET}",
        "${_B:-d}",
        "${",
    ]
    rng, path, found = random.Random(20), tmp_path / ".env", 0
    os.environ.clear()
    os.environ["_SET"] = "real"

    def set_by(reader):
        reader()
        return {name: os.environ.pop(name) for name in list(os.environ) if name != "_SET"}

    for _ in range(1500):
        lines = [rng.choice(starts) + "".join(rng.choices(pieces, k=rng.randrange(7))) for _ in range(4)]
        path.write_bytes("\n".join(lines).encode(rng.choice(["utf-8", "utf-8-sig"])))
        if any("=" in name for name in dotenv.dotenv_values(path)):
            continue  # no system takes such a name; the library raises, and we go on
        ours = set_by(lambda: load_env([str(path)], lambda _: None))
        assert ours == set_by(lambda: dotenv.load_dotenv(path)), lines
        found += len(ours)
    assert found > 1500 and os.environ["_SET"] == "real"


def test_load_reads_a_file_only_when_asked_and_the_environment_wins(tmp_path):
    files = {"agent.yaml": "model: ${MINE:-unset}-${REAL}", ".env": "MINE=own\nREAL=file", "b.env": "MINE=b"}
    write(tmp_path, files)
    os.environ["REAL"] = "real"
    assert load(tmp_path).model == "unset-real"
    assert load(tmp_path, env_file=tmp_path / "b.env").model == "b-real"
    del os.environ["MINE"]
    assert load(tmp_path, env_file=True).model == "own-real"
    with pytest.raises(ConfigError, match=r"typo\.env: cannot be read"):
        load(tmp_path, env_file=tmp_path / "typo.env")


def test_an_unusable_file_or_a_virtualenv_does_not_stop_a_load(tmp_path, caplog):
    load(write(tmp_path / "a", {"agent.yaml": "", ".env/pyvenv.cfg": ""}), env_file=True)
    assert not caplog.text
    load(write(tmp_path / "b", {"agent.yaml": "", ".env": "A=1".encode("utf-16")}), env_file=True)
    assert "save it as UTF-8" in caplog.text


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs a POSIX locale")
def test_a_value_keeps_its_bytes_in_an_ascii_locale(tmp_path):
    write(tmp_path, {"agent.yaml": "", ".env": "WHO=Zoë"})
    code = "import os, ezai_lite; ezai_lite.load('.', env_file=True); os.write(1, os.environb[b'WHO'])"
    env = {"PYTHONPATH": str(ROOT), "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=env) == "Zoë".encode()
