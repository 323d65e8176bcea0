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
    """That of the job's last stage. A shard with no valid row is written with it, and later stages keep that file."""

    @cached_property
    def field_ids(self) -> list[str]:
        return [f"{field.name} {field.type} {field.metadata}" for field in self.documents_schema]
