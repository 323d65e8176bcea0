"""The text that decides what a user's Python stage does: its file, and the project's modules that it imports."""

import ast
import io
import os
import tokenize
from collections.abc import Iterator, Sequence
from pathlib import Path


def project_code(file: Path, roots: Sequence[Path]) -> dict[str, str]:
    """Source by path relative to `file`'s folder. Installed packages are not followed."""
    found: dict[Path, str] = {}
    waiting = [file]
    while waiting:
        path = waiting.pop()
        if path not in found:
            with tokenize.open(path) as source:
                found[path] = source.read()
            waiting += _imported_files(found[path], path, roots)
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
        else:
            continue
        for parts in (module.split(".") for module in modules):
            for path in (base.joinpath(*parts[:depth]) for base in bases for depth in range(1, len(parts) + 1)):
                yield from filter(Path.is_file, (path.with_suffix(".py"), path / "__init__.py"))
