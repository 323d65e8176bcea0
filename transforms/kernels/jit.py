"""How kernels are compiled and cached."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numba.extending
import numpy.typing as npt
from numba.core.runtime import rtsys

from calve.transforms.kernels.cache_folders import cache_folder
from calve.transforms.kernels.compiling import KernelCompiler, translate_step

Array = npt.NDArray[Any]
_F = TypeVar("_F", bound=Callable[..., Any])


# Callers pass in all memory. Without numba's allocator, arrays cross calls with no reference counting.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: _F) -> _F:
    """A function that Python calls. It is compiled once per machine."""
    users_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(cache_folder(Path(function.__code__.co_filename)))
    try:
        return cast(_F, _loading_quickly(numba.njit(cache=True, pipeline_class=KernelCompiler, **_OPTIONS)(function)))
    except RuntimeError:  # No folder is writable.
        return cast(_F, numba.njit(pipeline_class=KernelCompiler, **_OPTIONS)(function))
    finally:
        numba.config.CACHE_DIR = users_folder


def _loading_quickly(dispatcher: Any) -> Any:
    """Before it loads compiled code, numba imports all that it would need to compile, which takes half a second."""
    stored = getattr(dispatcher, "_cache", None)
    if stored is not None and hasattr(stored, "_load_overload"):  # Otherwise this numba is left to its own way.

        def load(signature: Any, context: Any) -> Any:
            rtsys.initialize(context)
            with suppress(OSError):
                return stored._load_overload(signature, context)

        stored.load_overload = load
    return dispatcher


def step(function: _F) -> _F:
    """A function that only kernels call, with its arguments by position."""
    return _as_step(function, _OPTIONS)


def inline(function: _F) -> _F:
    """A step that is too small or too hot for a call."""
    return _as_step(function, {**_OPTIONS, "forceinline": True})


def _as_step(function: _F, options: Mapping[str, Any]) -> _F:
    """numba types an intrinsic once for its arguments' types, whichever constants they are."""

    def typer(_context: Any, *kinds: Any) -> Any:
        return translate_step(function, kinds, options)

    own = inspect.signature(function).parameters.values()
    context = inspect.Parameter("_context", inspect.Parameter.POSITIONAL_ONLY)
    typer.__name__, typer.__dict__["__signature__"] = function.__name__, inspect.Signature([context, *own])
    return cast(_F, intrinsic(typer))


def intrinsic(typer: Callable[..., Any]) -> Callable[..., int]:
    """A step that is written in LLVM's instructions. `typer` returns its signature and a function that emits them."""
    return cast(Callable[..., int], numba.extending.intrinsic(typer))
