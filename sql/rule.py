"""Compiles a rule, a predicate or an ordering against the columns that exist at its point of a job."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Any

import duckdb
import pyarrow as pa
from sqlglot import exp

from calve.sql.analysis import DOCUMENTS, check_repeatable, columns_read, is_row_local, tables_read
from calve.sql.determinism import make_deterministic
from calve.sql.duck import queried, quote_text
from calve.sql.lookup_index import LookupKey
from calve.sql.lookup_keys import lookup_keys
from calve.sql.lookups import bind_lookups
from calve.sql.parsing import (
    SqlText,
    identifier_of,
    parameter_names,
    parse,
    parse_expression,
    result_schema,
    to_sql,
    with_parameters,
)
from calve.sql.text_comparisons import compare_by_meaning, sortable
from calve.tables.columns import RESERVED, Column, type_name

Tables = Mapping[str, pa.Schema]
_COLLATIONS = {"nocase": "lower", "noaccent": "strip_accents", "nfc": "nfc_normalize"} | dict.fromkeys(
    ["binary", "c", "posix"], ""
)
_FILE = "rtrim(rtrim(origin, '0123456789'), ':')"
_RECORD = "TRY_CAST(origin[length(rtrim(origin, '0123456789')) + 1:] AS BIGINT)"


@dataclass(frozen=True)
class Compiled:
    sql: str
    reads: tuple[str, ...]
    lookups: tuple[str, ...]
    row_local: bool
    writes: tuple[Column, ...] = ()
    keys: tuple[LookupKey, ...] = ()


@dataclass(frozen=True)
class Header:
    """A rule's leading comments: `-- name: value` gives a parameter's default, and the rest describes the rule."""

    description: str
    defaults: Mapping[str, str]
    parameters: tuple[str, ...]


def read_header(source: SqlText, *, is_predicate: bool = False) -> Header:
    parameters = parameter_names(parse_expression(source) if is_predicate else parse(source))
    if "?" in parameters:
        raise source.place.error("Give each parameter a name, such as :min_words.")
    prose, defaults = [], {}
    for line in filter(None, map(str.strip, source.text.splitlines())):
        if not line.startswith("--"):
            break
        name, colon, value = line[2:].partition(":")
        if colon and name.strip() in parameters:
            defaults[name.strip()] = value.strip()
        else:
            prose.append(line[2:].strip())
    return Header(" ".join(prose).strip(), defaults, tuple(parameters))


def compile_rule(source: SqlText, parameters: Mapping[str, Any], tables: Tables) -> Compiled:
    tree = _bound(parse(source), parameters, source)
    while isinstance(tree, exp.Subquery) and not any(tree.args.get(key) for key in ("order", "limit", "with_")):
        tree = tree.this.pop()
    compiled = _compile(tree, source, tables)
    _check_options(tree, source)
    return compiled


def _check_options(tree: exp.Expr, source: SqlText) -> None:
    """A column's CASE may open with `WHEN ... THEN error(...)`. If it reads no column, it is tried now."""
    if not isinstance(tree, exp.Select) or any(map(tree.args.get, ("where", "joins", "having", "qualify"))):
        return  # The error may be meant for the rows that those pick.
    for case in (item.unalias() for item in tree.selects):
        branches = case.args["ifs"] if isinstance(case, exp.Case) and case.this is None else ()
        for branch in takewhile(_refuses_options, branches):
            try:
                queried(to_sql(exp.select(exp.Case(ifs=[branch.copy()]))))
            except duckdb.Error as error:
                raise source.place.error(str(error).splitlines()[0].removeprefix("Invalid Input Error: ")) from None


def _refuses_options(branch: exp.If) -> bool:
    is_error = isinstance(result := branch.args["true"], exp.Anonymous) and result.name.lower() == "error"
    return is_error and not branch.find(exp.Column, exp.Query, exp.AggFunc, exp.Window)


def compile_filter(
    source: SqlText, parameters: Mapping[str, Any], tables: Tables, *, keep: bool, reason: str
) -> Compiled:
    """The rule that `keep:` or `drop:` stands for. A NULL is neither kept by the one nor dropped by the other."""
    predicate = _predicate(_bound(parse_expression(source), parameters, source), source, tables)
    when_true, otherwise = (exp.null(), exp.convert(reason)) if keep else (exp.convert(reason), exp.null())
    verdict = exp.case().when(predicate, when_true).else_(otherwise).as_("filter_reason")
    return _compile(exp.select("id", verdict).from_(DOCUMENTS), source, tables)


def compile_where(source: SqlText, tables: Tables) -> Compiled:
    """A predicate that picks the rows that a stage sees. `sql` is the predicate alone."""
    tree = exp.select("id").from_(DOCUMENTS).where(_predicate(parse_expression(source), source, tables))
    compiled = _compile(tree, source, tables)
    if not compiled.row_local:
        raise source.place.error("`where` judges one document at a time. Compute the rest in an earlier stage.")
    predicate = make_deterministic(tree, source, tables).args["where"].this
    return Compiled(to_sql(predicate), compiled.reads, compiled.lookups, row_local=True, keys=compiled.keys)


def compile_ordering(source: SqlText | None, tables: Tables, sources: Sequence[str]) -> Compiled:
    """An ordering of documents, with NULLs last. `sql` is a blob that sorts so.

    Any engine can then compare documents that no one database has seen together. Ties go to the earliest of the
    `sources`, then to the earliest file and record, so that new data does not displace old.
    """
    parts, compiled = [], Compiled("", (), (), row_local=True)
    if source is not None:
        order, compiled = _listed(source, tables, "prefer", "word_count DESC")
        probe = exp.select(*(key.this.copy().as_(f"key_{at}") for at, key in enumerate(order)))
        kinds = result_schema(probe.from_(DOCUMENTS), source, tables).types
        parts = [
            f"{value}, "
            f"'{'DESC' if key.args.get('desc') else 'ASC'} NULLS {'FIRST' if key.args.get('nulls_first') else 'LAST'}'"
            for key, kind in zip(order, kinds, strict=True)
            for value in _sort_keys(key.this, kind, source)
        ]
    place = f"list_position([{', '.join(map(quote_text, sources))}]::VARCHAR[], source)"
    parts += [f"{key}, 'ASC NULLS LAST'" for key in (place, _FILE, _RECORD, "id")]
    return Compiled(
        f"create_sort_key({', '.join(parts)})", (*compiled.reads, "source", "origin"), compiled.lookups, True
    )


def compile_grouping(source: SqlText, tables: Tables) -> Compiled:
    """`sql` is a hash of some values of a document. NULL is a value like any other."""
    keys, compiled = _listed(source, tables, "by", "language")
    values = (f"coalesce('=' || CAST({to_sql(key.this)} AS VARCHAR), '')" for key in keys)
    return Compiled(f"md5_number_lower(concat_ws(chr(0), {', '.join(values)}))", compiled.reads, compiled.lookups, True)


def _listed(source: SqlText, tables: Tables, option: str, example: str) -> tuple[list[exp.Ordered], Compiled]:
    order = parse(source, exp.Order, prefix="ORDER BY ")
    if not all(key.this.find(exp.Column) for key in order.expressions):
        raise source.place.error(f"`{option}` goes by the documents' columns, such as: {option}: {example}")
    tree = exp.select("id").from_(DOCUMENTS)
    tree.set("order", order)
    compiled = _compile(tree, source, tables)
    if not compiled.row_local:
        raise source.place.error(f"`{option}` takes each document by its own columns, without windows or aggregates.")
    return order.expressions, compiled


def _sort_keys(key: exp.Expr, kind: pa.DataType, source: SqlText) -> list[str]:
    """ORDER BY heeds collations and knows a month as 30 days, but `create_sort_key` does neither."""
    if pa.types.is_interval(kind):
        return [f"normalized_interval({to_sql(key)})"]
    if not pa.types.is_string(kind):
        return [to_sql(key)]
    if key.find(exp.Collate):
        return [_collated(key, source)]
    text, number = f"({to_sql(key)})", f"TRY_CAST({to_sql(key)} AS DOUBLE)"
    # Other texts stay on the side of the digits that they have in the alphabet.
    otherwise = f"WHEN {text} < '0' THEN '-inf'::DOUBLE WHEN {text} >= '0' THEN 'inf'::DOUBLE"
    is_field = isinstance(key, exp.JSONExtractScalar) or (isinstance(key, exp.Column) and key.name not in RESERVED)
    return [f"CASE WHEN isfinite({number}) THEN {number} {otherwise} END", to_sql(sortable(key) if is_field else key)]


def _collated(key: exp.Expr, source: SqlText) -> str:
    if not isinstance(key := key.unnest(), exp.Collate):
        raise source.place.error("In `prefer`, put COLLATE after the whole value, as in: trim(title) COLLATE nocase")
    value = to_sql(key.this)
    for name in re.findall(r"\w+", to_sql(key.expression).lower()):
        value = f"{_COLLATIONS.get(name, f'icu_collate_{name}')}({value})"
    return value


def _bound(tree: exp.Expr, parameters: Mapping[str, Any], source: SqlText) -> exp.Expr:
    bound = with_parameters(tree, parameters)
    for node in bound.find_all(exp.Anonymous):
        if (name := identifier_of(node)) is not None:
            raise source.error_at(node, f"Expected the name of a column, but got {to_sql(name)}.")
    return bound


def _predicate(predicate: exp.Expr, source: SqlText, tables: Tables) -> exp.Expr:
    probe = exp.select(exp.paren(predicate).as_("verdict")).from_(DOCUMENTS)
    tables_read(probe, source, tables)
    bind_lookups(probe, source, tables)
    if (found := result_schema(probe, source, tables).field(0).type) != pa.bool_():
        raise source.place.error(f"This should be true or false for each document, but it is a {type_name(found)}.")
    return exp.paren(predicate)


def _compile(tree: exp.Expr, source: SqlText, tables: Tables) -> Compiled:
    read = tables_read(tree, source, tables)
    if unbound := parameter_names(tree):
        raise source.place.error(f"Parameters such as :{unbound[0]} work in rules, `keep` and `drop`, but not here.")
    check_repeatable(tree, source)
    bind_lookups(tree, source, tables)
    compare_by_meaning(tree, partial(result_schema, source=source, tables=tables))
    reads = columns_read(tree, tables[DOCUMENTS].names)
    # Bound to just the columns that it will get, so that it means here what it means when it runs.
    visible = {**tables, DOCUMENTS: pa.schema([tables[DOCUMENTS].field(name) for name in reads])}
    result_schema(tree, source, tables)
    settled = make_deterministic(tree, source, visible)
    writes = _result_columns(tree, result_schema(settled, source, visible), source)
    lookups = tuple(sorted(read - {DOCUMENTS}))
    return Compiled(to_sql(settled), reads, lookups, is_row_local(tree), writes, lookup_keys(tree, visible))


def _result_columns(tree: exp.Expr, schema: pa.Schema, source: SqlText) -> tuple[Column, ...]:
    assert isinstance(tree, exp.Query)
    for item in tree.selects:
        if not isinstance(item, exp.Alias | exp.Column | exp.Star | exp.Columns):
            raise source.error_at(item, f"Name the column {to_sql(item)} with AS.")
    names = [name.lower() for name in schema.names]
    typed = [item.alias_or_name.lower() for item in tree.selects if not item.is_star]
    if repeated := next((name for name in typed if typed.count(name) > 1), None):
        raise source.place.error(f"The rule returns '{repeated}' twice.")
    if "id" not in names or schema.field(names.index("id")).type != pa.string():
        raise source.place.error("A rule returns the documents' `id`, to say which rows its other columns are for.")
    comments = {item.alias_or_name.lower(): _trailing_comment(item) for item in tree.selects}
    columns = []
    for name, field in zip(names, schema, strict=True):
        kind = type_name(field.type)
        if kind is None:
            raise source.place.error(f"'{name}' is a {field.type}, which a column cannot hold. Try to_json({name}).")
        if name != "id":
            columns.append(Column(name, kind, comments.get(name, "")))
    return tuple(columns)


def _trailing_comment(item: exp.Expr) -> str:
    return re.sub(r"\s+", " ", " ".join(item.comments or [])).strip()
