"""Curation of LLM training data on Apache Iceberg.

The names in `__all__` are public. Every submodule is internal.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from calve.api import Corpus
    from calve.api.delivery import verify
    from calve.catalog.errors import CalveError, ConflictError, UsageError, VerificationError
    from calve.jobs.manifest import Export
    from calve.jobs.run import RunResult
    from calve.tables.history import StageResult, Version
    from calve.transforms.contract import stage

__all__ = [
    "CalveError",
    "ConflictError",
    "Corpus",
    "Export",
    "RunResult",
    "StageResult",
    "UsageError",
    "VerificationError",
    "Version",
    "stage",
    "verify",
]

# Imported on first use: PyIceberg alone takes over a second, which neither `calve --help` nor a worker should pay.
_HOMES = {
    "api": ("Corpus",),
    "api.delivery": ("verify",),
    "catalog.errors": ("CalveError", "ConflictError", "UsageError", "VerificationError"),
    "jobs.manifest": ("Export",),
    "jobs.run": ("RunResult",),
    "tables.history": ("StageResult", "Version"),
    "transforms.contract": ("stage",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"calve.{module}"), name)
    raise AttributeError(f"module 'calve' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
