"""The config text that MMEngine stores in a checkpoint, read as data and never run."""

import ast
from collections.abc import Mapping
from typing import Any


def _value(node: ast.expr) -> Any:
    if isinstance(node, ast.Call):  # A dump holds no call but `dict(key=value, ...)`.
        return {keyword.arg: _value(keyword.value) for keyword in node.keywords}
    if isinstance(node, ast.List | ast.Tuple):
        return [_value(item) for item in node.elts]
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return None


def saved_config(meta: Mapping[str, Any]) -> dict[str, Any]:
    """The settings in a checkpoint's `meta`, as far as they are plain values. It may have none."""
    try:
        statements = ast.parse(str(meta.get('cfg', ''))).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return {}
    return {
        statement.targets[0].id: _value(statement.value)
        for statement in statements
        if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name)
    }
