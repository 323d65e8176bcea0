"""A stage on its way from the job file to the plan."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from calve.catalog.errors import Place, suggestion
from calve.jobs.spec.options import Options
from calve.jobs.tasks.step import Step
from calve.sql.analysis import DOCUMENTS
from calve.sql.rule import Tables


@dataclass(frozen=True)
class Draft:
    """A stage before its `where`, its lookups and the columns around it are taken into account."""

    step: Step
    options: Options
    identity: Any
    record: Mapping[str, Any]
    lookups: tuple[str, ...]
    place: Place
    description: str = ""
    warnings: tuple[str, ...] = ()


def check_reads(names: Iterable[str], tables: Tables, place: Place) -> None:
    for name in names:
        if name not in tables[DOCUMENTS].names:
            hint = suggestion(name, tables[DOCUMENTS].names)
            raise place.error(f"The stage reads '{name}', but there is no such column at this point of the job. {hint}")


def pinned(draft: Draft, pins: Mapping[str, Any]) -> Draft:
    if not pins:
        return draft
    return replace(draft, identity=[draft.identity, pins], record={**draft.record, "pins": pins})
