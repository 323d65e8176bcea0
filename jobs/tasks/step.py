"""A planned stage, in the form that travels to workers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pyarrow as pa

from calve.catalog.errors import CalveError
from calve.catalog.storage import StoredPath
from calve.jobs.tasks.user_code import UserCode
from calve.tables.columns import Column
from calve.transforms.api.models import Inference
from calve.transforms.dedup.methods import Dedup
from calve.transforms.selection.importance import Importance


@dataclass(frozen=True)
class Query:
    sql: str


@dataclass(frozen=True)
class Call:
    code: str | UserCode
    """A built-in transform's name, or a user's function."""
    options: Mapping[str, Any]


@dataclass(frozen=True)
class Where:
    predicate: str
    reads: tuple[str, ...]


@dataclass(frozen=True)
class Step:
    name: str
    operation: Query | Call | Dedup | Importance | Inference
    reads: tuple[str, ...]
    writes: tuple[Column, ...]
    is_global: bool
    where: Where | None = None
    lookups: Mapping[str, pa.Table] = field(default_factory=dict)
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    adds_rows: bool = False
    """Each row that it returns is a new document, derived from the one whose `id` it has."""
    spares_originals: bool = False
    """It sees all the documents, but changes only the synthetic ones."""
    edits: tuple[Column, ...] = ()
    """Columns that it gets and returns besides. It only takes values out of them, so they remain other stages' work."""

    def error(self, what: str) -> CalveError:
        return CalveError(hide_secrets(f"Stage '{self.name}' {what}", self.secrets))


@dataclass(frozen=True)
class WriteTarget:
    """Where, and with which field ids, a stage writes."""

    documents_folder: StoredPath
    documents_schema: pa.Schema
    content_folder: StoredPath
    content_schema: pa.Schema
    work_folder: StoredPath

    @cached_property
    def field_ids(self) -> list[str]:
        return [f"{field.name} {field.type} {field.metadata}" for field in self.documents_schema]


def hide_secrets(message: str, secrets: Mapping[str, str]) -> str:
    for variable, value in secrets.items():
        message = message.replace(value, f"${{{variable}}}") if value else message
    return message
