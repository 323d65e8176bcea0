"""What the dedup stages share: each shard's documents are signed, and then the signatures are compared."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from calve.sql.duck import Database, parquet_scan
from calve.tables.files import ShardFile
from calve.transforms.api.context import Planner, Reference
from calve.transforms.api.operation import Chaining, Files, Map, Operation, Phases, Shard, Sql, reference_shards
from calve.transforms.dedup.methods import DUPLICATE_IN, DUPLICATE_OF, REFERENCE_MARK, Lines, MinHash, Url, Wording
from calve.transforms.dedup.signature_files import sign_shard, signed_texts
from calve.transforms.dedup.signatures import signature_schema


@dataclass(frozen=True, kw_only=True)
class Dedup(Operation):
    reason: str
    signature: MinHash | Lines | Wording | Url | None
    """Without one, documents are compared by `content_id`."""
    against: str | None = None
    reference: Reference | None = None
    """The corpus that `against` names, whose valid documents count as seen already."""

    def compare(self, database: Database, scratch: Path) -> str:
        """The query of the last phase, given `calve_signatures`."""
        raise NotImplementedError

    def last_phase(self, phase: Sql) -> Sql:
        return phase

    def bind(self, planner: Planner) -> Self:
        prefer, writes = planner.ordering("prefer", str(self.prefer)), self.writes
        reference = None if self.against is None else planner.reference(self.against)
        writes += (DUPLICATE_IN,) if reference and DUPLICATE_OF in writes else ()
        reads = (*self.reads, "content_id")
        return replace(self, prefer=prefer, reference=reference, reads=reads, writes=writes, is_global=True)

    def phases(self, shards: Sequence[Shard]) -> Phases:
        reference, target = self.reference, shards[0].target
        if reference and reference.follows_main and reference.folder == target.documents_folder:
            raise self.error(
                "would run against its own corpus's main, which every run moves. "
                f"Name a version, such as: against: {reference.corpus}@v1"
            )
        signed: list[ShardFile] = []
        if self.signature is not None:
            others = reference_shards(reference, target) if reference else []
            for mark, own in (("", shards), (REFERENCE_MARK, others)):
                signed += (
                    yield Map("signatures", "sign", partial(sign_shard, self.signature, mark), own, (mark,))
                ).files
        return self.last_phase(Sql(partial(self._query, signed), signed, reference))

    def _query(self, signed: Files, database: Database, scratch: Path) -> str:
        if signed:
            database.execute(f"CREATE VIEW calve_signatures AS FROM {parquet_scan([file.path for file in signed])}")
        elif self.signature is not None:
            database.from_arrow(signature_schema(self.signature).empty_table()).create("calve_signatures")
        return self.compare(database, scratch)

    @property
    def chaining(self) -> Chaining:
        if self.signature is None:
            return "waits"
        return "warms" if isinstance(self.signature, MinHash) and self.where is None else "ends"

    def warm(self, shard: Shard, rows: pa.Table) -> None:
        assert isinstance(self.signature, MinHash)
        signed_texts(shard, "", pc.unique(rows["content_id"].filter(rows["is_valid"])), self.signature)
