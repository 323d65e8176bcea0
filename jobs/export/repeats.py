"""Settles how many copies of each document an export has, where `repeat` asks for a number with a fraction.

A coin for each document would miss the total by chance. So each stratum gets as many extra copies as its fractions add
up to, and a hash decides who gets them. This is Rosén's Pareto sampling, in which a change to a few documents changes
little for the others.
"""

from dataclasses import dataclass
from typing import Any

import duckdb
import pyarrow as pa

from calve.catalog.errors import CalveError
from calve.jobs.export import mixing
from calve.jobs.export.arrange import MEMORY, Sizes
from calve.sql import duck
from calve.tables.files import ShardFile

# Sums are of whole numbers, so they do not depend on the order of the rows.
_UNITS = 10**9
_BATCH_ROWS = 1 << 16
_STRATUM = "folder, mix_group, band"
_SETTLE = """
    CREATE TEMP TABLE settled AS
    WITH wishes AS (
        SELECT *, CAST("#repeat" * {units} AS BIGINT) AS asked, asked % {units} AS part,
            asked // ({units} // 100) AS band
        FROM {scan}
    ), strata AS (
        SELECT {stratum}, sum(part) AS parts FROM wishes GROUP BY ALL
    ), quotas AS (
        -- What one stratum rounds away is carried on to the next.
        SELECT {stratum}, total // {units} - (total - parts) // {units} AS quota
        FROM (
            SELECT *, CAST(floor(hash_fraction('repeat', {seed}) * {units}) AS BIGINT)
                + sum(parts) OVER (ORDER BY {stratum} ROWS UNBOUNDED PRECEDING) AS total
            FROM strata
        )
    ), places AS (
        SELECT "#spill", "#line", "#size", asked, {stratum}, row_number() OVER (
            PARTITION BY {stratum} ORDER BY luck / (1 - luck) * ({units} - part) / nullif(part, 0) NULLS LAST, id
        ) AS place
        FROM (SELECT *, hash_fraction('repeat:' || id, {seed}) AS luck FROM wishes)
    )
    SELECT "#spill", "#line", "#size", mix_group, asked, asked // {units} + CAST(place <= quota AS BIGINT) AS copies
    FROM places JOIN quotas USING ({stratum})
"""
_TOTALS = 'SELECT sum(asked), sum(CAST(asked AS HUGEINT) * "#size"), sum(copies), sum(copies * "#size") FROM settled'
_GROUPS = 'SELECT mix_group, sum(copies * "#size"), sum(copies) FROM settled WHERE copies > 0 GROUP BY 1'
_COPIES = """SELECT "#spill", "#line", '' AS phase, unnest(range(copies)) AS epoch FROM settled"""


@dataclass(frozen=True)
class Settled:
    drawn: list[ShardFile]
    """A row for each copy, as a mix has one for each epoch."""
    groups: dict[str, list[int]]
    """The size of each group of the mix, and its number of copies."""
    totals: dict[str, Any]
    """For the manifest."""


def settle(sizes: Sizes) -> Settled:
    scan, unit = duck.parquet_scan(sizes.paths), mixing.unit(sizes.options)
    with duck.spilling_database(sizes.paths, sizes.scratch, sizes.threads, MEMORY) as database:
        try:
            database.execute(_SETTLE.format(scan=scan, seed=sizes.options.seed, units=_UNITS, stratum=_STRATUM))
            ((asked, asked_size, copies, size),) = database.sql(_TOTALS).fetchall()
            groups = {group: counts for group, *counts in database.sql(_GROUPS).fetchall()}
            tables = map(pa.table, database.sql(_COPIES).to_arrow_reader(_BATCH_ROWS))
            drawn = mixing.write_drawn(tables, sizes.scratch)
        except duckdb.Error as error:
            raise CalveError(f"The export failed: {duck.explain_error(error)}") from error
    if not copies:
        raise CalveError(f"`repeat` adds up to {asked / _UNITS:g} copies, and no document was drawn. Raise it.")
    totals = {
        "asked": {"copies": round(asked / _UNITS), unit: round(asked_size / _UNITS)},
        "achieved": {"copies": copies, unit: size},
    }
    return Settled(drawn, groups, totals)
