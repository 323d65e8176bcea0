"""Reads a job's audits and checks them against its plan. They are no part of any stage's definition."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from sqlglot import exp

from calve.catalog.errors import Place, UsageError, suggestion
from calve.catalog.quoting import hide_secrets
from calve.jobs.spec.job import Job, Option
from calve.jobs.spec.located_yaml import Node, read_value
from calve.jobs.spec.named_files import read_text
from calve.jobs.spec.options import rule_options
from calve.sql.analysis import DOCUMENTS, check_repeatable, columns_read, tables_read
from calve.sql.determinism import make_deterministic
from calve.sql.lookups import bind_lookups
from calve.sql.parsing import SqlText, parse, result_schema, to_sql, with_parameters
from calve.sql.rule import Tables, read_header
from calve.sql.text_comparisons import compare_by_meaning
from calve.tables.columns import CONTENT_NAMES, INGEST, RESERVED, Column
from calve.transforms.api.operation import Operation
from calve.transforms.operations.query import Query

AUDIT_KEYS = {
    "sql": ("sql", "with"),
    "stage": ("stage", "max_dropped", "min_dropped"),
    "max_drift": ("max_drift", "signals", "source"),
}
DEFAULT_MAX_DRIFT = 0.1
VERDICT = "filter_stage"
_ABOUT_DROPPED_ROWS = {"is_valid", "filter_stage", "filter_reason", "duplicate_of"}


@dataclass(frozen=True)
class QueryAudit:
    place: Place
    description: str
    query: Query
    returns: pa.Schema
    sees_dropped: bool


@dataclass(frozen=True)
class DropBounds:
    place: Place
    stage: str
    least: float
    most: float


@dataclass(frozen=True)
class DriftAudit:
    place: Place | None
    """None for the watch that a job has without asking, which only warns."""
    limit: float
    signals: tuple[str, ...]
    source: str | None = None


@dataclass(frozen=True)
class Audits:
    bounds: tuple[DropBounds, ...] = ()
    queries: tuple[QueryAudit, ...] = ()
    drifts: tuple[DriftAudit, ...] = ()


def plan_audits(
    job: Job,
    operations: Sequence[Operation],
    columns: Sequence[Column],
    tables: Tables,
    lookups: Mapping[str, pa.Table],
) -> Audits:
    # What a global stage writes, such as a cluster's size, tells of the corpus and grows with it.
    relative = {column.name for operation in operations if operation.is_global for column in operation.writes}
    measured = {column.name for operation in operations for column in operation.writes} - relative - RESERVED
    comparable = [each.name for each in columns if each.type != "binary" and not each.type.startswith("list")]
    signals = (*(name for name in comparable if name in measured), VERDICT)
    bounds, queries, drifts = [], [], []
    for node in job.audits:
        keys = node.mapping("an audit", [key for keys in AUDIT_KEYS.values() for key in keys])
        kinds = [key for key in keys if key in AUDIT_KEYS]
        if len(kinds) != 1:
            raise node.place.error(f"An audit has exactly one of: {', '.join(AUDIT_KEYS)}.")
        node.mapping(f"an audit with `{kinds[0]}`", AUDIT_KEYS[kinds[0]])
        if "sql" in keys:
            queries.append(_query(keys, job.folder, tables, lookups))
        elif "stage" in keys:
            bounds.append(_bounds(keys, [INGEST, *(operation.name for operation in operations)]))
        else:
            drifts.append(_drift(keys, signals, comparable, [source.name for source in job.sources]))
    return Audits(tuple(bounds), tuple(queries), tuple(drifts or [DriftAudit(None, DEFAULT_MAX_DRIFT, signals)]))


def _query(keys: Mapping[str, Node], folder: Path, tables: Tables, lookups: Mapping[str, pa.Table]) -> QueryAudit:
    place, path = keys["sql"].place, folder / keys["sql"].text("`sql`")
    if path.suffix != ".sql" and not os.path.isfile(path):
        raise place.error("An audit's `sql` names a .sql file, whose query returns the bad rows.")
    source = SqlText(read_text(path, place), Place(os.path.relpath(path), 1))
    header = read_header(source)
    given = keys["with"].mapping("`with`") if "with" in keys else {}
    options = rule_options(
        {name: Option(node.value(), node.place, folder) for name, node in given.items()},
        {name: read_value(text, source.place) for name, text in header.defaults.items()},
        header.parameters,
        place,
    )
    try:
        tree = with_parameters(parse(source), options.values)
        read = tables_read(tree, source, tables)
        check_repeatable(tree, source)
        bind_lookups(tree, source, tables)
        compare_by_meaning(tree, lambda probe: result_schema(probe, source, tables))
        result_schema(tree, source, tables)
        named = {identifier.name.lower() for identifier in tree.find_all(exp.Identifier)}
        reads = [
            name for name in columns_read(tree, tables[DOCUMENTS].names) if name in named or name not in CONTENT_NAMES
        ]
        visible = {**tables, DOCUMENTS: pa.schema([tables[DOCUMENTS].field(name) for name in reads])}
        settled = make_deterministic(tree, source, visible)
        returns = result_schema(settled, source, visible)
    except UsageError as error:
        raise UsageError(hide_secrets(str(error), options.secrets)) from None
    used = {name: lookups[name] for name in read - {DOCUMENTS}}
    query = Query(
        to_sql(settled), name=path.stem, reads=tuple(reads), is_global=True, lookups=used, secrets=options.secrets
    )
    return QueryAudit(place, header.description, query, returns, sees_dropped=bool(named & _ABOUT_DROPPED_ROWS))


def _bounds(keys: Mapping[str, Node], stages: Sequence[str]) -> DropBounds:
    place = keys["stage"].place
    if len(keys) == 1:
        raise place.error("Bound what the stage drops with `max_dropped` or `min_dropped`.")
    least = _share(keys, "min_dropped") if "min_dropped" in keys else 0.0
    most = _share(keys, "max_dropped") if "max_dropped" in keys else 1.0
    if least > most:
        raise place.error("`min_dropped` is above `max_dropped`, so no run could pass.")
    return DropBounds(place, _one_of(keys["stage"], "stage", stages), least, most)


def _drift(
    keys: Mapping[str, Node], signals: tuple[str, ...], comparable: Sequence[str], sources: Sequence[str]
) -> DriftAudit:
    if "signals" in keys:
        choices = [name for name in comparable if name not in ("id", "shard", "source")]
        named = (_one_of(node, "comparable column", choices) for node in keys["signals"].items("`signals`"))
        if not (signals := tuple(dict.fromkeys(named))):
            raise keys["signals"].place.error("Name some signals, or leave `signals` out to watch them all.")
    source = _one_of(keys["source"], "source", sources) if "source" in keys else None
    return DriftAudit(keys["max_drift"].place, _share(keys, "max_drift"), signals, source)


def _one_of(node: Node, what: str, names: Collection[str]) -> str:
    if (name := node.text(f"a {what}")) not in names:
        raise node.place.error(f"The job has no {what} '{name}'. {suggestion(name, names)}")
    return name


def _share(keys: Mapping[str, Node], key: str) -> float:
    value = keys[key].value()
    if type(value) not in (int, float) or not 0 <= value <= 1:
        raise keys[key].place.error(f"`{key}` is a share from 0 to 1, such as 0.2 for 20%.")
    return float(value)
