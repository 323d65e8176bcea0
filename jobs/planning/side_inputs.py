"""The files and environment variables that a user's stage names. They decide its result as much as its code does.

Names are found in the text because that also covers what native libraries and other programs read. A file whose name is
computed is seen when it is opened: on import it joins these, and in a call it is refused.
"""

import ast
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from calve.catalog.storage import file_sha256, user_path
from calve.jobs.spec.options import Options, strings_of
from calve.transforms.operations.file_reads import VOLATILE
from calve.transforms.operations.user_code import UserCode

_WRITER = re.compile(r"(write|save)\w*|to_(csv|json|parquet|pickle)|dump|touch|unlink|remove|\w*Handler|basicConfig")
_WRITING_MODE = re.compile(r"[wax][bt+]{0,2}")
_WORD = re.compile(r"""[^\s'"(),;=<>|]+""")


@dataclass(frozen=True)
class SideInputs:
    hashes: Mapping[str, str]
    """By path from the stage's folder."""
    variables: Mapping[str, str]
    readable: tuple[Path, ...]
    """Those files, and the files and folders that the stage declares."""


def side_inputs(
    code: UserCode, sources: Collection[str], options: Options, untracked: Collection[str], read_on_import: set[Path]
) -> SideInputs:
    folder, strings = code.file.parent.resolve(), _strings_in(sources) | strings_of(options.values)
    declared = {each.resolve() for each in (*options.files, *(folder / user_path(name) for name in untracked))}
    named = read_on_import | _named_files(strings, [*code.roots, Path.cwd()])
    files = sorted(file for file in named if declared.isdisjoint([file, *file.parents]))
    variables = {name: value for name, value in _named_variables(sources, strings).items() if name not in untracked}
    hashes = {os.path.relpath(file, folder): file_sha256(file) for file in files}
    return SideInputs(hashes, variables, (*declared, *files))


def _strings_in(sources: Iterable[str]) -> set[str]:
    """The string literals, but for docstrings and for those that seem to name a file that is written, such as a log."""
    nodes = [node for source in sources for node in ast.walk(ast.parse(source))]
    writing = [part for node in nodes if _is_writing(node) for part in ast.walk(node)]
    names = {node.id for node in writing if isinstance(node, ast.Name)}
    for node in nodes:
        targets = node.targets if isinstance(node, ast.Assign) else [getattr(node, "target", None)]
        if not isinstance(node, ast.For) and any(getattr(target, "id", None) in names for target in targets):
            writing += ast.walk(node)
    left_out = {*writing, *(node.value for node in nodes if isinstance(node, ast.Expr))}
    return {text for node in nodes if node not in left_out and (text := _text(node))}


def _named_files(strings: Collection[str], folders: Sequence[Path]) -> set[Path]:
    """A name is a string or a word of one, as in a query or a command. It needs a dot or a slash to count."""
    names = {name for text in strings for name in (text, *_WORD.findall(text)) if len(name) < 1024 and "\0" not in name}
    bases, found = {Path(os.path.abspath(folder)) for folder in folders}, set()
    for _ in range(3):  # For a path that is joined from several strings.
        paths = {(name, os.path.join(base, os.path.expanduser(name))) for base in bases for name in names}
        found |= {path for name, path in paths if re.search(r"\w[./]\w", name) and os.path.isfile(path)}
        bases = {Path(path) for name, path in paths if name in strings and name.strip("/") and os.path.isdir(path)}
    return {Path(path).resolve() for path in found if not path.startswith(VOLATILE) and not path.endswith(".py")}


def _named_variables(sources: Iterable[str], strings: Collection[str]) -> dict[str, str]:
    """Those that are set. A string such as "LIMIT_" stands for every name that it may be a part of."""
    if not any(re.search(r"environ|getenv|expandvars", source) for source in sources):
        return {}
    names = {*strings, *(name for text in strings for name in re.findall(r"\$\{?(\w+)", text))}
    starts = tuple(text for text in strings if re.fullmatch(r"\w{2,}_", text))
    ends = tuple(text for text in strings if re.fullmatch(r"_\w{2,}", text))
    return {k: v for k, v in sorted(os.environ.items()) if k in names or k.startswith(starts) or k.endswith(ends)}


def _text(node: ast.AST) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def _is_writing(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call):
        return False
    name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
    modes = map(_text, [*node.args, *(keyword.value for keyword in node.keywords)])
    return bool(_WRITER.fullmatch(name) or (name == "open" and any(map(_WRITING_MODE.fullmatch, modes))))
