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
    from calve.jobs.explore.dictionary import ColumnEntry
    from calve.jobs.explore.difference import Difference
    from calve.jobs.explore.explanation import Explanation
    from calve.jobs.explore.trial import Trial
    from calve.jobs.export.formats.plugin import export_format
    from calve.jobs.export.records import ExportRecord
    from calve.jobs.maintenance.gc import Cleanup
    from calve.jobs.maintenance.purge import Purge
    from calve.jobs.models.fetching import Fetched
    from calve.jobs.models.training import TrainedModel
    from calve.jobs.models.tuning import Tuning
    from calve.jobs.runner.preview import RunPlan
    from calve.jobs.runner.run import RunResult
    from calve.jobs.runner.status import Status
    from calve.jobs.testing.stage_tests import StageTestResult
    from calve.tables.export_manifest import Export
    from calve.tables.history import StageResult, Version
    from calve.tables.versioning import NamedRef, Rollback
    from calve.transforms.api.function import stage
    from calve.transforms.readers.plugin import reader

__all__ = [
    "AuditError",
    "CalveError",
    "Cleanup",
    "ColumnEntry",
    "ConflictError",
    "Corpus",
    "Difference",
    "Explanation",
    "Export",
    "ExportRecord",
    "Fetched",
    "NamedRef",
    "Purge",
    "Rollback",
    "RunPlan",
    "RunResult",
    "StageResult",
    "StageTestResult",
    "Status",
    "StorageError",
    "TrainedModel",
    "Trial",
    "Tuning",
    "UsageError",
    "VerificationError",
    "Version",
    "export_format",
    "fetch",
    "init",
    "reader",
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
    "api.projects": ("init",),
    "api.running": ("run_tests",),
    "catalog.errors": ("AuditError", "CalveError", "ConflictError", "StorageError", "UsageError", "VerificationError"),
    "jobs.explore.dictionary": ("ColumnEntry",),
    "jobs.explore.difference": ("Difference",),
    "jobs.explore.explanation": ("Explanation",),
    "jobs.explore.trial": ("Trial",),
    "jobs.export.formats.plugin": ("export_format",),
    "jobs.export.records": ("ExportRecord",),
    "jobs.maintenance.gc": ("Cleanup",),
    "jobs.maintenance.purge": ("Purge",),
    "jobs.models.fetching": ("Fetched",),
    "jobs.models.training": ("TrainedModel",),
    "jobs.models.tuning": ("Tuning",),
    "jobs.runner.preview": ("RunPlan",),
    "jobs.runner.run": ("RunResult",),
    "jobs.runner.status": ("Status",),
    "jobs.testing.stage_tests": ("StageTestResult",),
    "tables.export_manifest": ("Export",),
    "tables.history": ("StageResult", "Version"),
    "tables.versioning": ("NamedRef", "Rollback"),
    "transforms.api.function": ("stage",),
    "transforms.readers.plugin": ("reader",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"calve.{module}"), name)
    raise AttributeError(f"module 'calve' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
