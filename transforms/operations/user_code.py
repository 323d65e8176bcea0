"""Loads a stage from a user's Python file."""

import ctypes
import hashlib
import os
import sys
import tokenize
import traceback
import types
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from calve.catalog.errors import Place, suggestion
from calve.transforms.api.function import Transform
from calve.transforms.api.operation import describe

_own_roots: list[str] = []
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
    is_calves = False

    @contextmanager
    def running(self) -> Iterator[Transform]:
        with stdout_to_stderr():
            yield load(self)

    def failure_place(self, error: BaseException) -> Place | None:
        return last_place(error, map(str, (self.file, *self.modules)))


@lru_cache(maxsize=1)
def load(code: UserCode) -> Transform:
    _prepare_imports(code)
    module = types.ModuleType(_module_name(code.file))
    module.__file__ = str(code.file)
    sys.modules[module.__name__] = module
    try:
        with tokenize.open(code.file) as source, stdout_to_stderr():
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


def last_place(error: BaseException, files: Iterable[str]) -> Place | None:
    """The last line of those files that the error passed through."""
    own = set(files)
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in own]
    return Place(frames[-1].filename, frames[-1].lineno) if frames else None


def _prepare_imports(code: UserCode) -> None:
    for entry in _own_roots:
        if entry in sys.path:
            sys.path.remove(entry)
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
                for depth in range(name.count(".") + 1):
                    sys.modules.pop(name.rsplit(".", depth)[0], None)
    sys.path_importer_cache.clear()
