"""A stage's function as an object in the running program: all that decides its result, and a copy for the workers.

A notebook has no file to hash, and a pickle differs from one session to the next. So the hash is of the function's
bytecode and of every value that it can reach, in a form that does not tell where or when they were defined.
"""

import ast
import dis
import functools
import hashlib
import inspect
import io
import marshal
import pickle
import re
import site
import sys
import sysconfig
import textwrap
import tokenize
import types
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cloudpickle

from calve.catalog.errors import UsageError
from calve.transforms.api.function import Transform

LARGEST_PICKLE = 64 << 20
_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_CACHED = type(functools.cache(len))
_NOT_OF_A_CLASS = {"__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "_abc_impl"}
_NAME, _MOST_NAMES = re.compile(r"(?=.*\w[./]\w).{1,1024}|[A-Z][A-Z\d_]+"), 10_000
_PLAIN = (str, bytes, int, float, type(None), Path, re.Pattern)
_DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_first_seen: dict[str, tuple[object, list[str]]] = {}
_ADVICE = "Make it in a function instead, and name that in @calve.stage(loads=)."


@dataclass
class Reach:
    """What a function leads to."""

    sources: dict[str, str] = field(default_factory=dict)
    """Of the functions that go to the workers by value, by name."""
    strings: list[str] = field(default_factory=list)
    """The short texts and paths that they use, as Python's statements, since those may name files and variables."""
    names: set[str] = field(default_factory=set)
    """Those that lie deeper, as in a dict of settings."""
    spelt: set[str] = field(default_factory=set)
    """Those that the `sources` and `strings` show, and so whether they are read or written."""
    cells: set[str] = field(default_factory=set)
    modules: set[str] = field(default_factory=set)
    """The names of those that it uses."""
    imports: list[str] = field(default_factory=list)
    """Python's statements for what it imports when it is called."""
    seen: dict[int, Any] = field(default_factory=dict)


def settings_of(reach: Reach, files: Collection[Path]) -> dict[str, dict[str, Any]]:
    """The plain values of those of its modules that are in the files. A cell may have set them since the import."""
    found = {}
    for name in sorted(reach.modules):
        values = getattr(sys.modules.get(name), "__dict__", {})
        if (file := Path(values.get("__file__") or "").absolute()) in files:
            found[name] = {key: value for key, value in values.items() if not key.startswith("__") and _is_plain(value)}
            if found[name]:
                _check_not_edited(name, file, values.get("__spec__"))
    return found


def _check_not_edited(name: str, file: Path, spec: object) -> None:
    """An old value of the file's cannot be told from one that a cell has set. Each import makes a new `spec`."""
    top = [ast.dump(node) for node in ast.parse(file.read_bytes()).body if not isinstance(node, _DEFINITIONS)]
    if name not in _first_seen or _first_seen[name][0] is not spec:
        _first_seen[name] = spec, top
    elif _first_seen[name][1] != top:
        raise UsageError(
            f"{file.name} was edited after it was imported, so this program holds its old values. "
            f"Reload it first: importlib.reload({name})"
        )


def _is_plain(value: Any, depth: int = 0) -> bool:
    if type(value) in (list, tuple, set, frozenset, dict) and depth < 10:
        return all(_is_plain(each, depth + 1) for each in (value.items() if isinstance(value, dict) else value))
    return isinstance(value, _PLAIN) and type(value).__module__ in ("builtins", "pathlib", "pathlib._local", "re")


def pickled(transform: Transform, settings: Mapping[str, Any]) -> bytes:
    try:
        data = _dumps((transform, settings))
    except Exception as error:
        used = _names_used(transform.function) if isinstance(transform.function, types.FunctionType) else {}
        culprit = next((f"'{name}'" for name, value in used.items() if not _can_pickle(value)), "something")
        raise UsageError(
            f"The function uses {culprit}, which cannot be sent to a worker ({error}). {_ADVICE}"
        ) from None
    if len(data) > LARGEST_PICKLE:
        raise UsageError(
            f"The function uses {len(data) >> 20:,} MiB of objects, which every task would carry. The limit is "
            f"{LARGEST_PICKLE >> 20} MiB. {_ADVICE}"
        )
    return data


def digest(value: Any, reach: Reach) -> str:
    file = io.BytesIO()
    _Describer(file, reach).dump(value)
    return hashlib.sha256(file.getvalue()).hexdigest()


def project_imports(reach: Reach) -> tuple[str, list[Path]]:
    """Statements that import the modules that it uses, and the folders of Python's path that are not installed."""
    names = (name for name in sorted(reach.modules) if name != "__main__" and name.replace(".", "_").isidentifier())
    lines = [*(f"import {name}" for name in names), *reach.imports]
    folders = [Path(each).absolute() for each in sys.path if not (each.startswith(_INSTALLED) or "-packages" in each)]
    calves = Path(__file__).parents[3]  # Where it is installed for editing.
    return "\n".join(lines), [each for each in dict.fromkeys(folders) if each.is_dir() and each != calves]


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.CodeType):  # cloudpickle drops the file's name, by which its frames are known.
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, _CACHED) and not _is_importable(value):  # It would go by a name that workers lack.
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _dumps(value: Any) -> bytes:
    file = io.BytesIO()
    _Pickler(file).dump(value)
    return file.getvalue()


def _can_pickle(value: Any) -> bool:
    with suppress(Exception):
        return bool(_dumps(value))
    return False


def _is_importable(value: Any) -> bool:
    module = sys.modules.get(value.__module__) if value.__module__ != "__main__" else None
    return functools.reduce(lambda at, name: getattr(at, name, None), value.__qualname__.split("."), module) is value


class _Describer(_Pickler):
    def __init__(self, file: io.BytesIO, reach: Reach) -> None:
        super().__init__(file, pickle.DEFAULT_PROTOCOL)
        self._reach = reach

    def persistent_id(self, value: Any) -> Any:
        """Stands in for whatever a pickle would spell differently in another session."""
        if isinstance(value, str | Path) and len(self._reach.names) < _MOST_NAMES and _NAME.fullmatch(str(value)):
            self._reach.names.add(str(value))
        if type(value) is str:  # Whether equal texts are one object is an accident.
            return value.encode(errors="surrogatepass")
        if type(value) in (set, frozenset):
            return ["set", *sorted(digest(each, self._reach) for each in value)]
        if isinstance(value, types.CodeType):
            parts = map(list, (value.co_consts, value.co_names, value.co_varnames, value.co_freevars))
            return [value.co_code, *parts, value.co_argcount, value.co_exceptiontable]
        if isinstance(value, types.ModuleType):
            self._reach.modules.add(value.__name__)
            return ["module", value.__name__]
        if not isinstance(value, types.FunctionType | type | _CACHED):
            return None
        if _is_importable(value) or value.__module__ == "builtins":
            self._reach.modules.add(value.__module__)
            return ["named", value.__module__, value.__qualname__]
        is_seen, self._reach.seen[id(value)] = id(value) in self._reach.seen, value
        if is_seen:
            return ["again", list(self._reach.seen).index(id(value))]
        if isinstance(value, type):
            members = {name: each for name, each in vars(value).items() if name not in _NOT_OF_A_CLASS}
            return [value.__name__, value.__bases__, members]
        if not isinstance(value, types.FunctionType):
            return ["cached", value.__wrapped__]
        used = _names_used(value)
        _note(value, used, self._reach)
        return [value.__code__, value.__defaults__, value.__kwdefaults__, used, vars(value)]


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, types.CodeType):
            yield from _codes(each)


def _operands(function: types.FunctionType, *operations: str) -> list[Any]:
    steps = (step for code in _codes(function.__code__) for step in dis.get_instructions(code))
    return [step.argval for step in steps if step.opname in operations]


def _names_used(function: types.FunctionType) -> dict[str, Any]:
    names = _operands(function, "LOAD_GLOBAL", "LOAD_NAME")
    used = {name: function.__globals__[name] for name in names if name in function.__globals__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It has no value yet.
            used[name] = cell.cell_contents
    return used


def _note(function: types.FunctionType, used: dict[str, Any], reach: Reach) -> None:
    reach.cells.add(function.__code__.co_filename)
    values = (*used.values(), *(each for code in _codes(function.__code__) for each in code.co_consts))
    reach.spelt |= {str(each) for each in values if isinstance(each, str | Path)}
    for module in filter(None, _operands(function, "IMPORT_NAME")):
        names = _operands(function, "IMPORT_FROM")
        reach.imports += [f"import {module}", *(f"import {module}.{name}" for name in names)]
    reach.strings += [
        f"{name} = {str(value)[:1024]!r}" for name, value in used.items() if isinstance(value, str | Path)
    ]
    try:
        source = textwrap.dedent(inspect.getsource(function.__code__))
        compile(source, "", "exec")
    except (OSError, SyntaxError, tokenize.TokenError):  # Typed at a prompt, part of a statement, or edited since.
        codes = list(_codes(function.__code__))
        texts = [each for code in codes for each in (*code.co_consts, *code.co_names) if isinstance(each, str)]
        reach.strings.append(f"_ = {texts!r}")
    else:
        reach.sources[function.__qualname__] = source
