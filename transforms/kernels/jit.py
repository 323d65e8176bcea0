"""How kernels are compiled and cached."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy.typing as npt

Array = npt.NDArray[Any]
_F = TypeVar("_F", bound=Callable[..., Any])


def _cache_folder() -> str:
    # numba watches only the file that defines a function, so it would keep callers of a changed kernel.
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    key = hashlib.sha256(sources + str(numba.config.BOUNDSCHECK).encode()).hexdigest()[:16]
    root = numba.config.CACHE_DIR or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.join(root, "calve", f"kernels-{key}")


_CACHE_FOLDER = _cache_folder()
# Callers pass in all memory. Without numba's allocator, arrays cross calls with no reference counting.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}


def kernel(function: _F) -> _F:
    """A function that Python calls. It is compiled once per machine."""
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _CACHE_FOLDER
    try:
        return cast(_F, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # No folder is writable.
        return cast(_F, numba.njit(**_OPTIONS)(function))
    finally:
        numba.config.CACHE_DIR = users_folder


def step(function: _F) -> _F:
    """A function that only kernels call."""
    return cast(_F, numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function))


def inline(function: _F) -> _F:
    """A step that is too small or too hot for a call."""
    return cast(_F, numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function))
