"""Turns a job's stage into a step that workers can run, and the fingerprint that decides when it must run again."""

import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from calve.catalog.connection import Connection
from calve.catalog.errors import Place, UsageError, suggestion
from calve.catalog.storage import fingerprint
from calve.jobs.planning.code_identity import project_code, without_comments
from calve.jobs.planning.draft import Draft, check_reads, pinned
from calve.jobs.planning.plan_methods import draft_method
from calve.jobs.spec.job import Job, StageSpec
from calve.jobs.spec.job_file import read_text
from calve.jobs.spec.located_yaml import read_value
from calve.jobs.spec.options import function_options, located, rule_options
from calve.jobs.tasks.step import Call, Query, Step, hide_secrets
from calve.jobs.tasks.user_code import UserCode, load
from calve.sql.analysis import DOCUMENTS
from calve.sql.duck import stored_content
from calve.sql.parsing import SqlText
from calve.sql.raw_fields import compile_raw
from calve.sql.rule import LIBRARY, Tables, compile_filter, compile_rule, read_header
from calve.sql.snapshots import stored_at
from calve.tables.columns import OPAQUE, Column, type_name
from calve.tables.corpus import open_corpus
from calve.tables.history import published_snapshot
from calve.tables.snapshots import data_folder
from calve.transforms.api.function import Prepared, Transform, declared_columns
from calve.transforms.builtin import NAMES, builtin
from calve.transforms.dedup.methods import DUPLICATE_IN, DUPLICATE_OF, Dedup, Reference
from calve.transforms.readers.mapping import CONTENT_FIELDS


def draft_stage(stage: StageSpec, job: Job, tables: Tables) -> Draft:
    name, place, folder = stage.body.text, stage.body.place, job.folder
    if stage.kind in ("keep", "drop"):
        return _sql(stage, stage.body, {stage.kind: name}, tables)
    if stage.kind == "sql":
        return _sql_file(stage, folder / name, {}, tables)
    if stage.kind == "python":
        return _user_function(stage, folder, tables)
    if name in LIBRARY:
        return _sql_file(stage, LIBRARY[name], {"use": name}, tables)
    if name not in NAMES:
        raise place.error(f"There is no built-in '{name}'. {suggestion(name, [*NAMES, *LIBRARY])}")
    found = builtin(name)
    identity, record = [name, found.version], {"use": name, "version": found.version}
    if isinstance(found.function, Transform):
        draft = _function(stage, found.function, name, identity, record, tables)
        return _prepared(draft, stage, found.prepare, job, tables) if found.prepare else draft
    return _with_reference(draft_method(stage, found, identity, record, folder, tables), job.connect)


def _sql_file(stage: StageSpec, path: Path, record: Mapping[str, str], tables: Tables) -> Draft:
    source = SqlText(read_text(path, stage.body.place), Place(os.path.relpath(path), 1))
    try:
        return _sql(stage, source, {**record, "sql": source.text}, tables)
    except UsageError as error:
        if stage.kind != "use" or not str(error).startswith(source.place.file):
            raise
        # The mistake is in the job, not in the library's file.
        problem = str(error).removeprefix(source.place.file).partition(": ")[2].partition(" at this point")[0]
        raise stage.body.place.error(f"{problem.rstrip('.')}. {read_header(source).description}") from None


def _sql(stage: StageSpec, source: SqlText, record: Mapping[str, str], tables: Tables) -> Draft:
    is_filter = stage.kind in ("keep", "drop")
    header = read_header(source, is_predicate=is_filter)
    defaults = {name: read_value(text, source.place) for name, text in header.defaults.items()}
    options = rule_options(stage.options, defaults, header.parameters, stage.body.place)
    try:
        if is_filter:
            reason = stage.reason or (f"not_{stage.name}" if stage.kind == "keep" else stage.name)
            record = {**record, "reason": reason}
            rule = compile_filter(source, options.values, tables, keep=stage.kind == "keep", reason=reason)
        else:
            rule = compile_rule(source, options.values, tables)
    except UsageError as error:
        raise UsageError(hide_secrets(str(error), options.secrets)) from None
    step = Step(stage.name, Query(rule.sql), rule.reads, rule.writes, is_global=not rule.row_local)
    identity = [stage.kind if is_filter else "sql", record.get("reason"), source.canonical()]
    return Draft(step, options, identity, record, rule.lookups, source.place, header.description)


def _user_function(stage: StageSpec, folder: Path, tables: Tables) -> Draft:
    file, colon, function = stage.body.text.rpartition(":")
    if not colon or not function.isidentifier():
        raise stage.body.place.error("Name a file and a function in it, such as: python: stages.py:count_citations")
    path = Path(os.path.normpath(folder / file))
    read_text(path, stage.body.place)
    roots = tuple(dict.fromkeys([path.parent, Path(os.path.normpath(folder))]))
    try:
        files = project_code(path, roots)
    except SyntaxError as error:
        raise Place(str(error.filename), error.lineno).error(f"SyntaxError: {error.msg}") from None
    modules = tuple(Path(os.path.normpath(path.parent / name)) for name in files if name != path.name)
    code = UserCode(path, function, roots, modules)
    digest = fingerprint({name: without_comments(text) for name, text in files.items()})
    record = {"python": f"{path.name}:{function}", "code_sha256": digest, "code": files}
    return _function(stage, load(code), code, [function, digest], record, tables)


def _function(
    stage: StageSpec,
    transform: Transform,
    code: str | UserCode,
    identity: Any,
    record: Mapping[str, Any],
    tables: Tables,
) -> Draft:
    place = stage.body.place
    check_reads(transform.reads, tables, place)
    for name in transform.lookups:
        if name == DOCUMENTS or name not in tables:
            raise place.error(f"The job has no lookup '{name}'. {suggestion(name, set(tables) - {DOCUMENTS})}")
    parameters = [
        parameter
        for parameter in list(inspect.signature(transform.function).parameters.values())[1:]
        if parameter.name not in transform.lookups
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    options = function_options(stage.options, transform.function, parameters, place)
    writes = tuple(column for column in transform.writes if column.name != "id")
    step = Step(stage.name, Call(code, options.values), transform.reads, writes, is_global=transform.per == "corpus")
    description = (inspect.getdoc(transform.function) or "").partition("\n")[0]
    return Draft(step, options, identity, record, transform.lookups, place, description)


def _prepared(draft: Draft, stage: StageSpec, prepare: Callable[..., Prepared], job: Job, tables: Tables) -> Draft:
    step, values = draft.step, draft.options.values
    assert isinstance(step.operation, Call)
    try:
        offered = {**located(stage.options, values), "job_folder": job.folder, "raw_fields": _raw_fields(job)}
        prepared = prepare(**{name: offered[name] for name in inspect.signature(prepare).parameters})
        writes = {column.name: column for column in (*step.writes, *declared_columns(prepared.writes))}
    except UsageError as error:
        raise draft.place.error(hide_secrets(str(error), draft.options.secrets)) from None
    check_reads(prepared.reads, tables, draft.place)
    step = replace(
        step,
        operation=replace(step.operation, options={**values, **prepared.options}),
        reads=tuple(dict.fromkeys([*step.reads, *prepared.reads])),
        writes=tuple(writes.values()),
        adds_rows=prepared.adds_rows,
        edits=_record_columns(tables, {*step.reads, *writes}) if prepared.edits_record else (),
    )
    if raw_fields := prepared.options.get("raw_fields"):  # Not a pin: those are exported, and these name sources.
        draft = replace(draft, identity=[draft.identity, sorted(raw_fields.items())])
    return pinned(replace(draft, step=step, warnings=tuple(prepared.warnings)), prepared.pins)


def _raw_fields(job: Job) -> dict[tuple[str, str], list[tuple[str, ...]]]:
    """For a source and a column, the raw fields of other names that it is made from."""
    return {
        (source.name, name): paths
        for source in job.sources
        for name, text in {**source.fields, **source.columns}.items()
        if name in source.columns or name not in CONTENT_FIELDS
        if (paths := [path for path in compile_raw(text).paths if path != (name,)])
    }


def _record_columns(tables: Tables, others: set[str]) -> tuple[Column, ...]:
    fields = (field for field in tables[DOCUMENTS] if field.name not in OPAQUE | others)
    return tuple(Column(field.name, _type_of(field.type)) for field in fields)


def _type_of(kind: pa.DataType) -> str:
    name = type_name(kind, keep_decimals=True)
    assert name is not None
    return str(kind).replace("128", "") if pa.types.is_decimal(kind) else name  # Not "long" for 38 digits.


def _with_reference(draft: Draft, connect: Callable[[], Connection] | None) -> Draft:
    """Fixes the snapshot that `against: CORPUS[@REF]` names now, so that the stage runs again when that changes."""
    dedup = draft.step.operation
    if not isinstance(dedup, Dedup) or dedup.against is None:
        return draft
    if connect is None:
        raise draft.place.error("`against` reads another corpus, which only a run can do.")
    name, _, ref = dedup.against.partition("@")
    try:
        corpus = open_corpus(connect(), name)
        table, snapshot = corpus.documents, published_snapshot(corpus.documents, ref or None)
    except UsageError as error:
        raise draft.place.error(f"against: {dedup.against}: {error}") from None
    documents = stored_at(table, snapshot)
    content = stored_content(file for files in corpus.content_files().values() for file in files)
    reference = Reference(name, documents, content, data_folder(table), follows_main=ref in ("", "main"))
    writes = (*dedup.writes, DUPLICATE_IN) if DUPLICATE_OF in dedup.writes else dedup.writes
    step = replace(draft.step, operation=replace(dedup, writes=writes, reference=reference), writes=writes)
    return pinned(replace(draft, step=step), {"against_snapshot_id": str(snapshot.snapshot_id)})
