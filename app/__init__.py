"""Curation of LLM training data on Apache Iceberg.

The names in `__all__` are public. Every submodule is internal.
"""

import ast
import importlib
import inspect
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from calve.api import Corpus
    from calve.catalog.errors import AuditError, CalveError, ConflictError, StorageError, UsageError, VerificationError
    from calve.functions import corpora, fetch, init, run_tests, stage_export, torch_dataset, verify
    from calve.jobs.evidence.results import Ablation
    from calve.jobs.explore.dictionary import ColumnEntry
    from calve.jobs.explore.difference import Difference
    from calve.jobs.explore.explanation import Explanation
    from calve.jobs.explore.search import Findings
    from calve.jobs.explore.trial import Trial
    from calve.jobs.export.formats.plugin import export_format
    from calve.jobs.export.records import ExportRecord
    from calve.jobs.maintenance.copying import Copy
    from calve.jobs.maintenance.corpora import CorpusEntry
    from calve.jobs.maintenance.deletion import Deletion
    from calve.jobs.maintenance.gc import Cleanup
    from calve.jobs.maintenance.purge import Purge
    from calve.jobs.maintenance.relocation import Relocation
    from calve.jobs.models.fetching import Fetched
    from calve.jobs.models.language_fitting import FittedLanguages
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
    "Ablation",
    "AuditError",
    "CalveError",
    "Cleanup",
    "ColumnEntry",
    "ConflictError",
    "Copy",
    "Corpus",
    "CorpusEntry",
    "Deletion",
    "Difference",
    "Explanation",
    "Export",
    "ExportRecord",
    "Fetched",
    "Findings",
    "FittedLanguages",
    "NamedRef",
    "Purge",
    "Relocation",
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
    "corpora",
    "export_format",
    "fetch",
    "init",
    "reader",
    "run_tests",
    "stage",
    "stage_export",
    "torch_dataset",
    "verify",
]


def __getattr__(name: str) -> Any:
    """Runs one of the imports above. PyIceberg alone takes over a second, which `calve --help` should not pay."""
    if name not in __all__:
        raise AttributeError(f"module 'calve' has no attribute '{name}'")
    nodes = ast.walk(ast.parse(inspect.getsource(sys.modules[__name__])))
    homes = {each.name: node.module for node in nodes if isinstance(node, ast.ImportFrom) for each in node.names}
    return globals().setdefault(name, getattr(importlib.import_module(str(homes[name])), name))


def __dir__() -> list[str]:
    return __all__
