"""Receipts: what a finished task wrote, filed under a hash of everything that it depended on.

A receipt is written last, so it marks finished work. Resuming, and reuse after an edit, both come down to finding one.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from calve.catalog.storage import Entry, StoredPath, for_each, json_files, json_path, read_json, write_json
from calve.tables.content import NewTexts
from calve.tables.files import ShardFile

TEXT_NOTES = ("text: documents measured", "text: bytes before", "text: bytes after")
"""Keys of a rewriting stage's notes. The sizes are those of the texts that it kept."""


@dataclass(frozen=True)
class Effort:
    seconds: float
    documents: int


@dataclass(frozen=True)
class Receipt:
    files: Sequence[ShardFile]
    texts: Sequence[NewTexts] = ()
    documents_in: int = 0
    documents_seen: int = 0
    dropped: Mapping[str, int] = field(default_factory=dict)
    notes: Mapping[str, int] = field(default_factory=dict)
    records: Sequence[Any] = ()
    """From ingest: what became of each source file's records."""
    added: int = 0
    """Rows that the stage derived, such as chunks."""
    efforts: Mapping[str, Effort] = field(default_factory=dict)
    """Of each stage that the task went through. They belong to one run, and are not stored."""
    is_partial: bool = False
    """The task gave up, since the run is sure to fail. Such a receipt is not filed."""
    purged_keys: int = 0
    """From ingest: how many it knew."""


@dataclass(frozen=True)
class Work:
    """A task, with the key of its receipt."""

    key: str
    task: Any
    size: int


@dataclass(frozen=True)
class Done:
    receipts: Sequence[Receipt]
    documents_computed: int
    notes: Mapping[str, int] = field(default_factory=dict)
    """About this run's work. Those about the rows are in the receipts."""

    @property
    def files(self) -> list[ShardFile]:
        return [file for receipt in self.receipts for file in receipt.files]


def text_bytes_of(parts: Sequence[Receipt]) -> tuple[int, int] | None:
    """None unless all their documents were measured. An earlier release measured none."""
    measured, before, after = (sum(part.notes.get(key, 0) for part in parts) for key in TEXT_NOTES)
    return (before, after) if 0 < measured == sum(part.documents_in for part in parts) else None


def perform(function: Callable[[Any], Receipt], work_folder: StoredPath, keyed_task: tuple[str, Any]) -> Receipt:
    """Runs a task and files its receipt, on the worker, so that the work survives the driver."""
    key, task = keyed_task
    receipt = function(task)
    if not receipt.is_partial:
        save(work_folder, key, receipt)
    return receipt


def save(work_folder: StoredPath, key: str, receipt: Receipt) -> None:
    left_out = {"efforts", "is_partial", *([] if receipt.purged_keys else ["purged_keys"])}
    stored = {name: value for name, value in asdict(receipt).items() if name not in left_out}
    write_json(path_of(work_folder, key), stored)


def find(work_folder: StoredPath, key: str, content: Mapping[int, Sequence[ShardFile]]) -> Receipt | None:
    """The receipt, if everything that it speaks of is still there."""
    if (receipt := _read(path_of(work_folder, key))) is None:
        return None
    files = receipt.files
    written = [*files, *(texts.file for texts in receipt.texts if texts.file)]
    in_table = {other.digest for file in files for other in content.get(file.shard, ())}
    left_out_is_stored = all(in_table.issuperset(texts.checked_against) for texts in receipt.texts)
    return receipt if left_out_is_stored and all(file.is_present() for file in written) else None


def stored(work_folder: StoredPath) -> Iterator[tuple[Entry, Receipt]]:
    entries = json_files(work_folder / "receipts")
    found = for_each(_read, [entry.path for entry in entries])
    return ((entry, receipt) for entry, receipt in zip(entries, found, strict=True) if receipt)


def _read(path: StoredPath) -> Receipt | None:
    fields = read_json(path)
    try:
        files = [ShardFile(**file) for file in fields.pop("files")]
        return Receipt(files, list(map(_new_texts, fields.pop("texts"))), **fields)
    except (AttributeError, TypeError, KeyError):
        return None


def _new_texts(stored: dict[str, Any]) -> NewTexts:
    return NewTexts(ShardFile(**stored["file"]) if stored["file"] else None, tuple(stored["checked_against"]))


def key_of(entry: Entry) -> str:
    return entry.path.rpartition("/")[2].partition(".")[0]


def path_of(work_folder: StoredPath, key: str) -> StoredPath:
    return json_path(work_folder / "receipts" / key[:2], key)
