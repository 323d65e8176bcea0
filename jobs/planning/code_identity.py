"""The text that decides what a user's Python stage does: its file, and the project's modules that it imports."""

import ast
import io
import itertools
import os
import re
import tokenize
from collections.abc import Iterator, Sequence
from pathlib import Path

from calve.catalog.errors import Place

_ENDS = ".py", "/__init__.py"


def project_code(file: Path, roots: Sequence[Path], imports: str | None = None) -> dict[str, str]:
    """Source by path relative to `file`'s folder. Installed packages are not followed.

    With `imports`, there is no such file, and those statements lead to the rest.
    """
    found: dict[Path, str] = {}
    waiting = [file] if imports is None else list(_imported_files(imports, file, roots))
    while waiting:
        if (path := waiting.pop()) not in found:
            try:
                with tokenize.open(path) as source:
                    found[path] = source.read()
                waiting += _imported_files(found[path], path, roots)
            except SyntaxError as error:
                raise Place(str(path), error.lineno).error(f"SyntaxError: {error.msg}") from None
    return {Path(os.path.relpath(path, file.parent)).as_posix(): found[path] for path in sorted(found)}


def without_comments(source: str) -> str:
    lines = io.StringIO(source).readlines()
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        row, column = token.start
        if token.type == tokenize.COMMENT:
            lines[row - 1] = lines[row - 1][:column].rstrip() + "\n"
        elif token.type == tokenize.NL and not lines[row - 1].strip():
            lines[row - 1] = ""
    return "".join(lines).rstrip()


def _imported_files(source: str, file: Path, roots: Sequence[Path]) -> Iterator[Path]:
    for node in ast.walk(ast.parse(source, file)):
        if isinstance(node, ast.Import):
            modules, bases = [alias.name for alias in node.names], roots
        elif isinstance(node, ast.ImportFrom):
            modules = [f"{node.module or ''}.{alias.name}".strip(".") for alias in node.names]
            bases = [file.parents[node.level - 1]] if node.level else roots
        elif isinstance(node, ast.Call) and node.args and called(node) in ("import_module", "__import__"):
            modules, bases = [as_pattern(node.args[0]).strip(".")], roots
        else:
            continue
        for parts in (module.split(".") for module in modules):
            names = ("/".join(parts[:depth]) + end for depth in range(1, len(parts) + 1) for end in _ENDS)
            for name, base in itertools.product(names, bases):
                yield from filter(Path.is_file, base.glob(name.lstrip("/")))


def called(node: ast.Call) -> str:
    return getattr(node.func, "attr", None) or getattr(node.func, "id", "")


def as_pattern(node: ast.AST) -> str:
    """The text that an expression makes, with `*` for whatever is computed."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return re.sub(r"(\{\w*\}|%[sd]|\*)+", "*", node.value)
    parts: Sequence[ast.AST] = node.values if isinstance(node, ast.JoinedStr) else []
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        parts = [node.left, node.right]
    return re.sub(r"\*+", "*", "".join(map(as_pattern, parts))) or "*"
