"""Which of a rule's tests one document failed."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import duckdb
import pyarrow as pa
from sqlglot import exp

from calve.catalog.errors import UsageError
from calve.jobs.explore.borderline import shown_values, trip_flags, tripped
from calve.jobs.explore.rules import TEXT_COLUMNS, Rule, read_rule, stored_rule
from calve.jobs.explore.trial_database import measure_of
from calve.jobs.explore.values import as_records
from calve.jobs.explore.view import RecordedStage
from calve.sql.analysis import columns_read
from calve.sql.conditions import Condition, conditions_of, joined_limits
from calve.sql.duck import session
from calve.sql.parsing import to_sql, with_parameters
from calve.tables.columns import Column


def failed_tests(
    stage: RecordedStage, columns: Mapping[str, Column], row: pa.Table, reason: str, lookups: Mapping[str, pa.Table]
) -> list[tuple[str | None, str | None, dict[str, Any]]]:
    """Each as its SQL, its option and the document's values.

    Where no test of the document alone accounts for `reason`, the answer is the values of all that the rule reads.
    """
    rule = stored_rule(stage)
    assert rule is not None
    try:
        conditions = [each for each in _conditions(rule, columns, row, lookups) if each.reason in (None, reason)]
        conditions = [each for each in conditions if set(each.columns) <= set(row.column_names)]
        measures = {f", TRY({c.measure}) AS {measure_of(c)}" for c in conditions if c.measure not in row.column_names}
        with session({"documents": row}) as database:
            query = (
                f"SELECT *, {trip_flags(conditions)} AS calve_trips FROM (SELECT *{''.join(measures)} FROM documents)"
            )
            (values,) = as_records(database.sql(query).to_arrow_table())
        failed = tripped(conditions, values["calve_trips"], reason)
    except (UsageError, duckdb.Error):  # A secret among its options is not at hand.
        values, failed = as_records(row)[0], []
    if failed:
        options = [each.threshold.name if each.threshold and each.threshold.is_option else None for each in failed]
        return [(str(each), option, shown_values([each], values)) for each, option in zip(failed, options, strict=True)]
    read = [name for name in columns_read(rule.tree, list(columns)) if name not in ("id", *TEXT_COLUMNS)]
    return [(None, None, {name: values[name] for name in read})] if read else []


def _conditions(
    rule: Rule, columns: Mapping[str, Column], row: pa.Table, lookups: Mapping[str, pa.Table]
) -> Sequence[Condition]:
    """With the limits that the rule looks up for this document as numbers, if its lookups are at hand."""
    parsed, names = read_rule(rule, columns), {*columns, *TEXT_COLUMNS}
    tree = replace(rule, source=parsed.source).tree
    if parsed.secrets or not isinstance(tree, exp.Select) or not (limits := joined_limits(tree, names)):
        return parsed.conditions
    query = with_parameters(tree.select(*(each.copy() for each in limits), append=False), parsed.values)
    with suppress(duckdb.Error), session({**lookups, "documents": row}) as database:
        for values in database.execute(to_sql(query)).fetchall()[:1]:
            for limit, value in zip(limits, values, strict=True):
                if type(value) in (int, float):
                    limit.replace(exp.convert(value))
    return [condition for condition, _ in conditions_of(tree, parsed.values, names)]
