"""The tables that outlast every version: models' outputs, and their measured speeds."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any

from pyiceberg.table import Table

from calve.catalog.storage import to_path
from calve.tables.corpus import CorpusTables
from calve.tables.files import ShardFile
from calve.tables.model_outputs import OutputFolder, may_hold
from calve.tables.schemas import file_schema
from calve.tables.side_tables import all_rows, append_rows
from calve.tables.snapshots import append_files, files_of


@dataclass(frozen=True)
class Speed:
    model: str
    model_id: str
    profile_id: str
    device: str
    gpus: float
    settings: Mapping[str, Any]
    is_tuned: bool
    documents_per_second: float
    bytes_per_document: float


def output_folder(table: Table) -> OutputFolder:
    return OutputFolder(to_path(table.location()), file_schema(table.schema()))


def commit_outputs(table: Table, model_id: str | None) -> None:
    """Adds the files that workers have finished."""
    append_files(table, lambda stored: output_folder(table).files(model_id, stored))


def committed_outputs(table: Table, model_id: str) -> list[ShardFile]:
    return [file for file in files_of(table, table.current_snapshot()) if may_hold(file, model_id)]


def record_speed(corpus: CorpusTables, speed: Speed) -> None:
    row = {**asdict(speed), "settings": json.dumps(speed.settings), "measured_at": datetime.now(UTC)}
    append_rows(corpus.table("model_speeds"), [row])


def speeds(corpus: CorpusTables) -> list[Speed]:
    """The oldest first."""
    rows = sorted(all_rows(corpus.existing("model_speeds")), key=lambda row: row.pop("measured_at"))
    return [Speed(**{**row, "settings": json.loads(row["settings"])}) for row in rows]


def profiles(corpus: CorpusTables, profile_id: str) -> dict[str, Mapping[str, Any]]:
    """By device, the settings that `calve tune` last chose."""
    return {each.device: each.settings for each in speeds(corpus) if each.is_tuned and each.profile_id == profile_id}
