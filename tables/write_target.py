"""Where, and with which field ids, a stage writes."""

from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from calve.catalog.storage import StoredPath


@dataclass(frozen=True)
class WriteTarget:
    documents_folder: StoredPath
    documents_schema: pa.Schema
    content_folder: StoredPath
    content_schema: pa.Schema
    work_folder: StoredPath
    last_schema: pa.Schema | None = None
    """That of the job's last stage."""

    @property
    def wide_schema(self) -> pa.Schema:
        """A file has the job's later columns too, empty, so that a stage which adds only NULLs can keep it."""
        return self.last_schema or self.documents_schema

    @cached_property
    def field_ids(self) -> list[str]:
        return [f"{field.name} {field.type} {field.metadata}" for field in self.documents_schema]
