"""The files and environment variables that a user's stage names. They decide its result as much as its code does.

Names are found in the text because that also covers what native libraries and other programs read. A name that is
partly computed stands for all the files that it may be. Any other file is seen when it is opened, and a folder when it
is listed: on import it joins these, and in a call it is refused.
"""

import ast
import glob
import itertools
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from calve.catalog.errors import UsageError
from calve.catalog.storage import file_sha256, fingerprint, user_path
from calve.jobs.planning.code_identity import as_pattern, called
from calve.jobs.spec.options import Options, strings_of
from calve.transforms.operations.file_reads import VOLATILE
from calve.transforms.operations.user_code import UserCode

_WRITER = re.compile(r"(write|save)\w*|to_(csv|json|parquet|pickle)|dump|touch|unlink|remove|\w*Handler|basicConfig")
_WRITING_MODE = re.compile(r"[wax][bt+]{0,2}")
_WORD = re.compile(r"""[^\s'"(),;=<>|]+""")
_PATTERN = re.compile(r"\.\w+$|\w/")
"""A name with a computed part counts if its type of file, or a folder of it, is written out."""
_MOST_MATCHES = 10_000


@dataclass(frozen=True)
class SideInputs:
    hashes: Mapping[str, str]
    """By path from the stage's folder."""
    variables: Mapping[str, str]
    declared: tuple[Path, ...]
    """Files, and folders with all that they hold."""
    found: tuple[Path, ...]
    """The files that are hashed, and the folders that may be listed."""


def side_inputs(
    code: UserCode, sources: Collection[str], options: Options, untracked: Collection[str], read_on_import: set[Path]
) -> SideInputs:
    folder, nodes = code.file.parent.resolve(), _reading_nodes(sources)
    strings = {*map(_text, nodes), *strings_of(options.values)} - {""}
    variables = {name: value for name, value in _named_variables(sources, strings).items() if name not in untracked}
    declared = {each.resolve() for each in (*options.files, *(folder / user_path(name) for name in untracked))}
    built = {as_pattern(node) for node in nodes if isinstance(node, ast.Constant | ast.JoinedStr | ast.BinOp)}
    named, listed = _named_files({*strings, *built, *variables.values()}, [*code.roots, Path.cwd()], declared)
    files = sorted(file for file in read_on_import | named if declared.isdisjoint([file, *file.parents]))
    hashes = {os.path.relpath(file, folder): _content_hash(file) for file in files}
    return SideInputs(hashes, variables, (*declared,), (*files, *listed))


def _content_hash(path: Path) -> str:
    return fingerprint(sorted({*os.listdir(path)} - {"__pycache__"})) if path.is_dir() else file_sha256(path)


def _reading_nodes(sources: Iterable[str]) -> list[ast.AST]:
    """All but docstrings, and the parts that seem to name a file that is written, such as a log."""
    nodes = [node for source in sources for node in ast.walk(ast.parse(source))]
    writing = [part for node in nodes if _is_writing(node) for part in ast.walk(node)]
    names = {node.id for node in writing if isinstance(node, ast.Name)}
    for node in nodes:
        targets = node.targets if isinstance(node, ast.Assign) else [getattr(node, "target", None)]
        if not isinstance(node, ast.For) and any(getattr(target, "id", None) in names for target in targets):
            writing += ast.walk(node)
    left_out = {*writing, *(node.value for node in nodes if isinstance(node, ast.Expr))}
    return [node for node in nodes if node not in left_out]


def _named_files(strings: Collection[str], folders: Sequence[Path], declared: set[Path]) -> tuple[set[Path], set[Path]]:
    """A name is a string or a word of one, as in a query or a command. It needs a dot or a slash to count.

    Also the folders in which a pattern was looked for.
    """
    names = {name for text in strings for name in (text, *_WORD.findall(text)) if len(name) < 1024 and "\0" not in name}
    # What is computed at the start is most often the stage's own folder.
    names = {name.removeprefix("*/") for name in names if not name.startswith("/*")}
    names = {name for name in names if "*" not in name or _PATTERN.search(name)}
    bases, found, listed = {Path(os.path.abspath(folder)) for folder in folders}, set(), set()
    for _ in range(3):  # For a path that is joined from several strings.
        paths = {(name, base / os.path.expanduser(name)) for base in bases for name in names}
        for name, path in paths:
            if str(path).startswith(VOLATILE) or not declared.isdisjoint(path.parents):
                continue
            if "*" in name:
                found |= _matches(path)
                listed.add(path.parent)
            elif re.search(r"\w[./]\w", name):
                found.add(path)
        bases = {path for name, path in paths if name in strings and name.strip("/") and os.path.isdir(path)}
    files = {path.resolve() for path in found if path.suffix != ".py" and os.path.isfile(path)}
    return files, {path.resolve() for path in listed if os.path.isdir(path)}


def _matches(pattern: Path) -> set[Path]:
    matches = glob.iglob("*".join(map(glob.escape, str(pattern).split("*"))))
    if len(found := set(map(Path, itertools.islice(matches, _MOST_MATCHES + 1)))) > _MOST_MATCHES:
        raise UsageError(
            f"The stage's code may read any of over {_MOST_MATCHES:,} files, {pattern}. Take their folder as an option "
            "annotated `Path`. If they never change, list it in @calve.stage(untracked=)."
        )
    return found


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
    name = called(node)
    modes = map(_text, [*node.args, *(keyword.value for keyword in node.keywords)])
    return bool(_WRITER.fullmatch(name) or (name == "open" and any(map(_WRITING_MODE.fullmatch, modes))))
