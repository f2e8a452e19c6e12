"""From Python 3.14, annotations are evaluated late without any `__future__` import."""

import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pytest

from ezai_lite import ConfigError
from ezai_lite.tools import as_tool

if TYPE_CHECKING:
    from sqlite3 import Connection

pytestmark = pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are evaluated at once")


def test_an_unquoted_recursive_class_works_beside_an_unknown_return_type():
    @dataclass
    class Part:
        parts: list[Part]  # noqa: F821

    def build(part: Part | None) -> Connection: ...

    assert as_tool(build).bind({"part": {"parts": [{"parts": []}]}}) == {"part": Part([Part([])])}


def test_an_unknown_parameter_type_is_named():
    def query(databases: list[Connection]): ...

    with pytest.raises(ConfigError, match="databases: cannot resolve the annotation 'Connection'"):
        as_tool(query)
