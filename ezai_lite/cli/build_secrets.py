"""Packed files that may not be meant to leave this machine, and the variables that packed code reads."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path

from ..core.text_file import read_text
from ..tools.workspace.patterns import Patterns

_SECRET_NAME = re.compile(
    r"(?!.*\.(py|md|js|sh)$)(.*\.(key|p12|pfx|jks|keystore|tfstate|tfvars)|(.*[._-])?key\.pem|env[._-].*"
    r"|.*(credential|secret|password|service.account).*|tokens?(\.\w+)?)",
    re.IGNORECASE,
)
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY")


def doubtful_files(root: Path, contents: Mapping[str, bytes]) -> dict[str, list[str]]:
    """The names of the files that look like secrets or that git ignores, under that reason."""
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    rules_in = cache(_ignore_rules)

    def is_ignored(path: Path) -> bool:
        verdict = False
        parts = path.relative_to(top).parts
        for depth in range(len(parts)):
            for pattern, ignores in rules_in(top.joinpath(*parts[:depth])):
                # What ignores the whole directory says nothing about one file in it.
                whole = root.relative_to(top).parts[depth:]
                if pattern.match(parts[depth:]) and not pattern.match(whole):
                    verdict = ignores
        return verdict

    found: dict[str, list[str]] = {}
    for name, data in contents.items():
        if _SECRET_NAME.fullmatch(name.rpartition("/")[2]) or _PRIVATE_KEY.search(data):
            found.setdefault("look like secrets", []).append(name)
        elif is_ignored(root / name):
            found.setdefault("git ignores", []).append(name)
    return found


def _ignore_rules(folder: Path) -> list[tuple[Patterns, bool]]:
    try:
        lines = (folder / ".gitignore").read_text("utf-8-sig", "replace").splitlines()
    except OSError:
        return []
    rules = [line.strip() for line in lines if line.strip() and not line.startswith("#")]
    return [(Patterns([rule.removeprefix("!")]), not rule.startswith("!")) for rule in rules]


def variables_read(sources: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """Each variable that these files read by a literal name, and whether importing fails without it."""
    for source in sorted(sources):
        yield from _reads(ast.parse(read_text(source, source)), True)


def _reads(node: ast.AST, is_certain: bool) -> Iterator[tuple[str, bool]]:
    name = None
    if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load):
        name = node.slice if _last_word(node.value) == "environ" else None
    elif isinstance(node, ast.Call) and node.args:
        word, owner = _last_word(node.func), _last_word(getattr(node.func, "value", None))
        name = node.args[0] if word == "getenv" or (owner, word) == ("environ", "get") else None
    if isinstance(name, ast.Constant) and isinstance(name.value, str):
        yield name.value, is_certain and isinstance(node, ast.Subscript)
    may_skip = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.Try, ast.If, ast.IfExp, ast.BoolOp)
    for child in ast.iter_child_nodes(node):
        yield from _reads(child, is_certain and not isinstance(node, may_skip))


def _last_word(node: ast.AST | None) -> str:
    return getattr(node, "attr", "") or getattr(node, "id", "")
