"""Loads a stage from a user's Python file."""

import ctypes
import faulthandler
import hashlib
import importlib
import os
import pickle
import re
import sys
import time
import tokenize
import traceback
import types
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, redirect_stdout, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from calve.catalog.errors import CalveError, Place, suggestion
from calve.catalog.quoting import quoted
from calve.transforms.api.function import Transform
from calve.transforms.api.operation import describe
from calve.transforms.operations.file_reads import watching

_own_roots: list[str] = []
_own_modules: set[str] = set()
_stage_files: set[str] = set()


@dataclass(frozen=True)
class UserCode:
    file: Path
    function: str
    roots: tuple[Path, ...]
    """Where its imports are looked for first."""
    modules: tuple[Path, ...]
    """The project's files that it imports."""
    load_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    """New in each run, so that a process that outlives a run reads edited code again."""
    inputs: tuple[Path, ...] = field(default=(), compare=False)
    """The files that it may read, and the folders in which it may read all."""
    tracked: tuple[Path, ...] = field(default=(), compare=False)
    """More files, and folders that it may only list."""
    planned_at: float = field(default_factory=time.time)
    """A later file is the stage's own doing."""
    is_calves = False

    @property
    def files(self) -> set[str]:
        return set(map(str, (self.file, *self.modules)))

    def transform(self) -> Transform:
        return load(self)

    def watching(self) -> AbstractContextManager[set[Path]]:
        return watching(self.files, self.roots, self.planned_at)

    @contextmanager
    def running(self) -> Iterator[Transform]:
        with stdout_to_stderr(), self.watching() as read:
            transform = self.transform()
            with _noting_roots() as added:
                yield transform
        for name, path in _modules_in(added).items():
            if str(path) not in self.files and {path, *path.parents}.isdisjoint(self.inputs):
                _own_modules.add(name)
                raise CalveError(
                    f"it imported {quoted(path)} from a folder that it added to sys.path while it ran, so calve could "
                    "not tell when that changes. Add the folder at the top of the file, outside any function."
                )
        for path in sorted(read):
            if path not in self.tracked and {path, *path.parents}.isdisjoint(self.inputs):
                raise CalveError(
                    f"it read {quoted(path)}, and calve could not tell when that changes. Take the file or its folder "
                    "as an option annotated `Path`. If it never changes a result, list it in @calve.stage(untracked=)."
                )

    def failure_place(self, error: BaseException) -> Place | None:
        return last_place(error, self.files)


@dataclass(frozen=True, kw_only=True)
class PickledCode(UserCode):
    """A function that was handed over as an object, such as one from a notebook's cell. `file` is made up."""

    pickled: bytes = field(compare=False, repr=False)
    cells: tuple[str, ...]
    """The names under which its code was compiled."""
    original: Transform | None = field(compare=False)
    """The driver's own, since to load the copy there would unload the modules that the user has imported."""

    @property
    def files(self) -> set[str]:
        return {*self.cells, *map(str, self.modules)}

    def transform(self) -> Transform:
        return self.original or _unpickled(self)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"original": None}


@lru_cache(maxsize=1)
def _unpickled(code: PickledCode) -> Transform:
    _prepare_imports(code)
    transform, settings = pickle.loads(code.pickled)
    for name, values in settings.items():
        vars(importlib.import_module(name)).update(values)
    assert isinstance(transform, Transform)
    return transform


@lru_cache(maxsize=1)
def load(code: UserCode) -> Transform:
    _prepare_imports(code)
    module = types.ModuleType(_module_name(code.file))
    module.__file__ = str(code.file)
    sys.modules[module.__name__] = module
    try:
        with tokenize.open(code.file) as source, stdout_to_stderr(), _staying_alive(), _noting_roots():
            exec(compile(source.read(), code.file, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise (code.failure_place(error) or Place(str(code.file))).error(describe(error)) from error
    found = getattr(module, code.function, None)
    if isinstance(found, Transform):
        return found
    if callable(found):
        line = found.__code__.co_firstlineno if isinstance(found, types.FunctionType) else None
        raise Place(str(code.file), line).error(
            f"Declare what {code.function} reads and writes: @calve.stage(reads=['text'], writes={{'NAME': 'long'}})"
        )
    stages = [name for name, value in vars(module).items() if isinstance(value, Transform)]
    raise Place(str(code.file)).error(f"There is no stage '{code.function}'. {suggestion(code.function, stages)}")


@contextmanager
def _noting_roots() -> Iterator[list[str]]:
    """When it ends, the list holds the folders that were added to `sys.path`. The next load takes them out again."""
    before, added = Counter(map(str, sys.path)), list[str]()
    try:
        yield added
    finally:
        # Each copy counts. One that stayed behind would hide from the next load that the code adds this folder.
        added += (each for each in (Counter(map(str, sys.path)) - before).elements() if "site-packages" not in each)
        _own_roots.extend(added)


def _modules_in(roots: Iterable[str]) -> dict[str, Path]:
    """The files of those that were imported from there, by name. Hidden folders hold libraries' caches."""
    found = {}
    for root in {Path(os.path.abspath(each)) for each in roots if not re.search(r"/\.\w", each)}:
        for name, module in list(sys.modules.items()):
            path = Path(os.path.abspath(getattr(module, "__dict__", {}).get("__file__") or "/"))
            if path.is_relative_to(top := root / name.partition(".")[0]) or path == top.with_suffix(".py"):
                found[name] = path
    return found


def import_roots() -> tuple[Path, ...]:
    """Those of the code that was loaded last, with the folders that it has added to `sys.path`."""
    return tuple(dict.fromkeys(Path(os.path.abspath(each)) for each in _own_roots))


def _module_name(file: Path) -> str:
    """The file's own, by which a process that the stage starts can import it, unless another module has that name."""
    holder = getattr(sys.modules.get(file.stem), "__file__", None)
    is_taken = file.stem in sys.stdlib_module_names or (file.stem in sys.modules and holder not in _stage_files)
    _stage_files.add(str(file))
    if "." in file.stem or (is_taken and holder != str(file)):
        return f"calve_stage_{hashlib.sha256(bytes(file)).hexdigest()[:12]}"
    return file.stem


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Results go to stdout, so nothing may that a stage, a native library or a program that it starts prints."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        ctypes.CDLL(None).fflush(None)
        os.dup2(saved, 1)
        os.close(saved)


@contextmanager
def _staying_alive() -> Iterator[None]:
    """The driver imports the file too, to plan the job, and no other process would report its end."""
    real, own = os._exit, os.getpid()
    os._exit = lambda status: sys.exit(status) if os.getpid() == own else real(status)
    was_enabled = faulthandler.is_enabled()
    if not was_enabled:
        faulthandler.enable(2)  # A crash then names the file and the line.
    try:
        yield
    finally:
        os._exit = real
        if not was_enabled:
            faulthandler.disable()


def last_place(error: BaseException, files: Iterable[str]) -> Place | None:
    """The last line of those files that the error passed through."""
    own = set(files)
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in own]
    return Place(frames[-1].filename, frames[-1].lineno) if frames else None


def _prepare_imports(code: UserCode) -> None:
    for entry in _own_roots:
        if entry in sys.path:
            sys.path.remove(entry)
    for name in _own_modules:
        sys.modules.pop(name, None)
    _own_modules.clear()
    _own_roots[:] = map(str, code.roots)
    sys.path[:0] = _own_roots
    for path in (code.file, *code.modules):
        # Python trusts bytecode by the source's size and second, and the result is stored under the source's hash.
        for compiled in path.parent.glob(f"__pycache__/{path.stem}.*.pyc"):
            with suppress(OSError):
                compiled.unlink()
    for path in code.modules:
        for root in code.roots:
            if path.is_relative_to(root):
                name = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
                # A package's folder may be another project's, and its old submodule may hang on it.
                _own_modules.update(name.rsplit(".", depth)[0] for depth in range(name.count(".") + 1))
    for name in _own_modules:
        sys.modules.pop(name, None)
    sys.path_importer_cache.clear()
