"""Evaluates `X | None` where the interpreter cannot: on Python 3.9, or when X is quoted."""

from __future__ import annotations

import ast
from typing import Any, Union


class _Unions(ast.NodeTransformer):
    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.op, ast.BitOr):
            return node
        options = ast.Tuple([node.left, node.right], ast.Load())
        return ast.Subscript(ast.Name("__union__", ast.Load()), options, ast.Load())


def evaluate(text: str, names: dict[str, Any]) -> Any:
    tree = ast.fix_missing_locations(_Unions().visit(ast.parse(text.strip(), mode="eval")))
    return eval(compile(tree, "<annotation>", "eval"), names, {"__union__": Union})
