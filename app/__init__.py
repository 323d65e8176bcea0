"""Curation of LLM training data on Apache Iceberg.

The names in `__all__` are public. Every submodule is internal.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from calve.api import Corpus
    from calve.api.delivery import stage_export, verify
    from calve.api.models import fetch
    from calve.api.projects import init
    from calve.api.running import run_tests
    from calve.catalog.errors import AuditError, CalveError, ConflictError, StorageError, UsageError, VerificationError
    from calve.jobs.delivery.manifest import Export
    from calve.jobs.preview import RunPlan
    from calve.jobs.run import RunResult
    from calve.jobs.status import Status
    from calve.tables.history import StageResult, Version
    from calve.tables.versioning import NamedRef, Rollback
    from calve.transforms.contract import stage

__all__ = [
    "AuditError",
    "CalveError",
    "ConflictError",
    "Corpus",
    "Export",
    "NamedRef",
    "Rollback",
    "RunPlan",
    "RunResult",
    "StageResult",
    "Status",
    "StorageError",
    "UsageError",
    "VerificationError",
    "Version",
    "fetch",
    "init",
    "run_tests",
    "stage",
    "stage_export",
    "verify",
]

# Imported on first use: PyIceberg alone takes over a second, which neither `calve --help` nor a worker should pay.
_HOMES = {
    "api": ("Corpus",),
    "api.delivery": ("stage_export", "verify"),
    "api.models": ("fetch",),
    "api.running": ("run_tests",),
    "api.projects": ("init",),
    "catalog.errors": ("AuditError", "CalveError", "ConflictError", "StorageError", "UsageError", "VerificationError"),
    "jobs.delivery.manifest": ("Export",),
    "jobs.preview": ("RunPlan",),
    "jobs.run": ("RunResult",),
    "jobs.status": ("Status",),
    "tables.history": ("StageResult", "Version"),
    "tables.versioning": ("NamedRef", "Rollback"),
    "transforms.contract": ("stage",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"calve.{module}"), name)
    raise AttributeError(f"module 'calve' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
