"""Every rule of the library, and each known trap, on DuckDB, Spark and Trino."""

import math
import random
import re
from datetime import datetime

import pyarrow as pa
import pytest
from helpers import BUILT_INS, LIBRARY
from pyiceberg.catalog import load_catalog

from calve.catalog.errors import Place
from calve.jobs.engines.spark_frames import spark_schema
from calve.jobs.engines.spark_session import start_spark
from calve.jobs.spec.located_yaml import read_value
from calve.sql.dialects.translation import translate
from calve.sql.duck import session
from calve.sql.parsing import SqlText, parse, to_sql
from calve.sql.rule import compile_rule, read_header
from calve.sql.trino_client import trino_batches
from calve.tables.columns import DOCUMENT_COLUMNS, Column, arrow_schema, cast_column
from calve.transforms.installed_stages import installed_stage

TEXTS = [
    *("", " ", "MIT", "cc by 4.0", "(MIT OR GPL-2.0) AND ISC", "GPL-3.0 WITH x OR Apache-2.0", "\u00a0mit\n", "a\vb"),
    *("en", "code", "math", "Straße İΣ ΑΣ", "12\n", "١٢", "é x", "a\rb", "it's $1 \\d", "😀😀x", "\u212aiss", "a,b,,"),
]
NUMBERS = [0.0, 0.0, 0.01, 0.1, 0.2, 0.3, 0.65, 0.9, 1.0, 2.5, 4.0, 7.0, 13.0, math.nan]
OTHERS = {"dclm_score": "double", "importance": "double", "edu_int_score": "long", "quality_score": "double"}
OTHERS |= {"x": "double", "y": "double", "n": "long", "m": "long", "s": "string", "near_cluster": "string"}
OTHERS |= {"opt_out": "string", "refused_by": "list<string>"}
TRAPS = {
    "division": "n / m, x / y, n // nullif(m, 0), -n % nullif(m, 0), round(x * 1.005, 2), 0.1 + 0.2 = 0.3",
    "nan": "x > y, x >= 0.3, x < y, x <= y, x = y, x <> y, x BETWEEN 0.1 AND y, nullif(x, y), greatest(x, y), isnan(x)",
    "nulls": "least(n, m), n NOT IN (SELECT m FROM documents), n IN (SELECT 2), list_contains([s, NULL], 'en')",
    "lists": "[n, m][2], [n][3], list_has_any([s, NULL], ['en', NULL]), n IN (1, NULL)",
    "order": "row_number() OVER (ORDER BY x), row_number() OVER (ORDER BY s DESC)",
    "ranks": "rank() OVER (ORDER BY n NULLS FIRST), min(x) OVER (PARTITION BY s)",
    "windows": "sum(n + 1) OVER (PARTITION BY s), avg(n) OVER (), lag(s) OVER (ORDER BY n)",
    "classes": r"regexp_matches(s, '^\d+$'), regexp_matches(s, 'a.b'), regexp_matches(s, 'a\sb'), s ~ '.{3}'",
    "words": r"regexp_matches(s, '\b[^\w]'), regexp_matches(s, '(?i)kiss|asse'), regexp_extract(s, '(\w+) ', 1)",
    "cutting": r"regexp_replace(s, '(\w)\W', '$\1', 'g'), regexp_split_to_array(s, ','), trim(s), trim(s, '(]\')",
    "texts": r"lower(s), length(s), substr(s, 2, 2), left(s, 1), s || '''\', s LIKE '_e%', replace(s, '\', 'x')",
    "searches": "contains(s, 'a'), starts_with(s, 'a'), ends_with(s, 'x'), len(regexp_split_to_array(s, ','))",
    "dates": "s >= '2021-01-01', s BETWEEN '1000-01-01' AND '1300-01-01'",
    "hashes": "md5(s), hash_fraction(s, 7), hash_fraction(n, 'a'), CAST(n AS VARCHAR), CAST(n > 1 AS INT)",
}


@pytest.fixture(scope="module")
def rows():
    declared = [column for name in BUILT_INS for column in getattr(installed_stage(name).function, "writes", ())]
    mentioned = set(re.findall(r"\w+", " ".join(path.read_text() for path in LIBRARY.values())))
    columns = {column.name: column for column in (*declared, *DOCUMENT_COLUMNS) if column.name in mentioned}
    columns |= {name: Column(name, kind) for name, kind in OTHERS.items()}
    generator, schema = random.Random(0), arrow_schema(columns.values())
    values = {
        "string": TEXTS,
        "double": NUMBERS,
        "long": [0, 0, 0, 1, 2, 3, 60, 400],
        "boolean": [True, False],
        "timestamp": [datetime(year, 1, 1) for year in (2019, 2020, 2024)],
        "list<boolean>": [[], [True, False]],
        "list<string>": [[], ["robots_txt"], ["tdm_tag", "noai_tag"], ["noai_header"]],
    }
    made = [
        {name: generator.choice([*values[column.type], None]) for name, column in columns.items()} | {"id": f"{n:04}"}
        for n in range(600)
    ]
    return pa.Table.from_pylist(made, schema)


@pytest.fixture(scope="module")
def spark(rows):
    started = start_spark(None, 2, {})
    started.createDataFrame(rows, spark_schema(rows.schema)).createOrReplaceTempView("documents")
    yield started
    started.stop()


def compiled(text, rows):
    source = SqlText(text, Place("rule", 1))
    defaults = {key: read_value(value, source.place) for key, value in read_header(source).defaults.items()}
    return compile_rule(source, defaults, {"documents": rows.schema}).sql


@pytest.fixture
def agree(rows, spark, lake):
    catalog = load_catalog("lake")
    catalog.create_namespace_if_not_exists("plain")
    if not catalog.table_exists("plain.documents"):
        catalog.create_table("plain.documents", rows.schema).append(rows)

    def check(text):
        sql, tables = compiled(text, rows), {"documents": rows.schema}
        with session({"documents": rows}) as database:
            expected = database.sql(sql).to_arrow_table()
        on_spark = translate(sql, "spark", tables)
        on_trino = translate(sql, "trino", tables, {"documents": "SELECT * FROM lake.plain.documents"})
        assert on_spark.doubts == on_trino.doubts == ()
        found = spark.sql(on_spark.sql).toArrow()
        found = pa.table(list(map(cast_column, found.columns, expected.schema.types)), schema=expected.schema)
        batches = trino_batches(on_trino.sql, expected.schema, lake.environment["CALVE_TRINO"])
        for name, table in (("spark", found), ("trino", pa.Table.from_batches(batches, expected.schema))):
            for got, wanted in zip(*(each.sort_by("id").to_pylist() for each in (table, expected)), strict=True):
                assert repr(got).replace("-0.0}", "0.0}") == repr(wanted).replace("-0.0}", "0.0}"), (
                    f"{name} gave {got}, and DuckDB {wanted}"
                )
        assert expected.num_rows

    return check


@pytest.mark.models
@pytest.mark.parametrize("name", [name for name, path in LIBRARY.items() if "JOIN languages" not in path.read_text()])
def test_a_rule_of_the_library(agree, name):
    agree(LIBRARY[name].read_text())


@pytest.mark.models
@pytest.mark.parametrize("trap", TRAPS)
def test_a_trap(agree, trap):
    items = parse(SqlText(f"SELECT {TRAPS[trap]}", Place(""))).expressions
    agree(f"SELECT id, {', '.join(f'{to_sql(item)} AS c{at}' for at, item in enumerate(items))} FROM documents")


@pytest.mark.parametrize(
    "expression",
    [
        *(
            "avg(x) OVER ()",
            "upper(s)",
            "CAST(x AS VARCHAR)",
            "CAST(x AS INT)",
            "TRY_CAST(s AS DOUBLE)",
            "substr(s, n)",
        ),
        *("regexp_matches(s, s)", "regexp_matches(s, '[[:alpha:]]')", "regexp_replace(s, 'a', 'b')", "s[2]", "s[1:2]"),
        *("regexp_replace(s, 'a*', 'b', 'g')", "hash_fraction(x, 1)", "s || x", "median(n) OVER ()", "concat(s, s)"),
    ],
)
def test_what_may_differ_is_a_doubt(rows, expression):
    sql = compiled(f"SELECT id, {expression} AS result FROM documents", rows)
    assert all(translate(sql, dialect, {"documents": rows.schema}).doubts for dialect in ("spark", "trino"))
