"""An export's options, bound to a snapshot and checked against it before any work."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pyiceberg.table.snapshots import Snapshot
from sqlglot import exp

from calve.catalog.errors import Place, UsageError, suggestion
from calve.jobs.disclosure.gate import masked
from calve.jobs.disclosure.public_job import PrivateTerms, public_column, wording_for
from calve.jobs.export.mixing import EVERYTHING, mix_groups
from calve.jobs.export.options import ExportOptions
from calve.jobs.export.shapes import USUAL_COLUMNS
from calve.jobs.export.spill import Selection
from calve.sql.duck import quote_text
from calve.sql.parsing import SqlText, parse_expression, to_sql
from calve.sql.rule import Tables, compile_rule, compile_where
from calve.tables.columns import STRUCTURE, TEXT, Column, arrow_schema
from calve.tables.corpus import CorpusTables
from calve.tables.schemas import columns_at


@dataclass(frozen=True)
class ExportRequest:
    corpus: CorpusTables
    snapshot: Snapshot
    options: ExportOptions
    stored: tuple[Column, ...]
    """The columns of `documents` that leave: the usual ones, and then the chosen."""
    selection: Selection
    wording: PrivateTerms
    warnings: tuple[str, ...]


def bind(corpus: CorpusTables, snapshot: Snapshot, options: ExportOptions, aliases: Mapping[str, str]) -> ExportRequest:
    # No result may depend on `shard`.
    named = {column.name: column for column in columns_at(corpus.documents, snapshot) if column.name != "shard"}
    chosen = [name for name in options.columns if name != "text" or options.has_tokens]
    for name in (*chosen, *options.by):
        if name == "text" and name in chosen:
            raise UsageError("A sample holds tokens or text, not both. Its `id` finds it in an export of the text.")
        if name not in named:
            raise UsageError(f"There is no column '{name}' to export at this version. {suggestion(name, named)}")
        if name in options.by and named[name].type.startswith(("list", "binary")):
            raise UsageError(f"'{name}' is a {named[name].type}, which cannot name a folder.")
    stored = tuple(public_column(named[name]) for name in dict.fromkeys([*USUAL_COLUMNS, *chosen]))
    selection = _selection(options, [*named.values(), TEXT, STRUCTURE])
    warnings = [
        f"The source '{masked(name)}' is named after its path, so the export calls it {alias}. "
        "To choose what the recipient reads, give it a `name:` in the job, or use --input NAME=PATH."
        for name, alias in aliases.items()
    ]
    if "split" in named and "split" not in (*options.by, *chosen, *selection.reads):
        warnings.append("The export holds all splits together. To keep them apart, give --by split or --where.")
    if options.repeat is not None and "split" in options.by and "split" not in selection.reads:
        warnings.append(
            "`repeat` applies to the validation and test sets too. To spare them, write it as "
            "CASE WHEN split = 'train' THEN ... ELSE 1 END."
        )
    return ExportRequest(
        corpus, snapshot, options, stored, selection, wording_for(named.values(), aliases), tuple(warnings)
    )


def _selection(options: ExportOptions, columns: Sequence[Column]) -> Selection:
    tables = {"documents": arrow_schema(columns)}
    where = "true" if options.where is None else compile_where(SqlText(options.where, Place("where")), tables).sql
    groups, place = mix_groups(options), Place("mix_by")
    group = to_sql(parse_expression(SqlText(options.mix_by, place))) if groups else quote_text(EVERYTHING)
    repeat = "1" if options.repeat is None else _repeat(SqlText(options.repeat, Place("repeat")), tables)
    values = f"CAST(({group}) AS VARCHAR) AS mix_group, CAST(({repeat}) AS DOUBLE) AS mix_repeat"
    rule = compile_rule(SqlText(f"SELECT id, {values} FROM documents WHERE {where}", place), {}, tables)
    if not rule.row_local:
        raise place.error("This should name one document's group. Compute the rest in a stage of the job.")
    return Selection(rule.sql, tuple(dict.fromkeys(["id", *rule.reads])), groups)


def _repeat(source: SqlText, tables: Tables) -> str:
    tree = parse_expression(source)
    not_own = source.place.error("This should be one document's number. Compute the rest in a stage of the job.")
    if any(node.parent_select is None for node in tree.find_all(exp.AggFunc, exp.Explode, exp.Columns)):
        raise not_own
    rule = compile_rule(SqlText(f"SELECT id, ({to_sql(tree)}) AS copies FROM documents", source.place), {}, tables)
    if not rule.row_local:
        raise not_own
    if (kind := rule.writes[0].type) not in ("long", "double", "float"):
        raise source.place.error(f"This should be a number for each document, but it is a {kind}.")
    return to_sql(tree)
