"""Which rules run a shard at a time, which are refused, and that the rest ignore the order of rows."""

import hashlib
import random

import pyarrow as pa
import pytest

from calve import UsageError
from calve.catalog.errors import Place
from calve.sql.duck import session
from calve.sql.parsing import SqlText
from calve.sql.rule import compile_rule

_generator = random.Random(1)
ROWS = pa.Table.from_pylist(
    [
        {"id": f"{n:03}", "g": n % 3, "n": n % 5, "x": _generator.random() * 10 ** (n % 12), "text": f"t{n}"}
        for n in range(300)
    ]
)
LOOKUP = pa.table({"g": [0, 1], "label": ["a", "b"]})


def compiled(sql):
    return compile_rule(SqlText(sql, Place("rule.sql", 1)), {}, {"documents": ROWS.schema, "groups": LOOKUP.schema})


def run(rule, rows):
    with session({"documents": rows.select(rule.reads), "groups": LOOKUP}) as database:
        return sorted(database.sql(rule.sql).fetchall(), key=str)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT id, n + 1 AS a FROM documents WHERE x > 1 ORDER BY n",
        "SELECT d.id, label FROM documents d LEFT JOIN groups USING (g)",
        "SELECT id, label FROM groups JOIN documents USING (g)",
        "SELECT id FROM documents WHERE g NOT IN (SELECT max(g) FROM groups)",
        "SELECT id FROM documents d WHERE EXISTS (SELECT 1 FROM groups WHERE groups.g = d.g)",
        "WITH a AS (SELECT * FROM documents), b AS (SELECT id, n FROM a) SELECT id FROM (SELECT * FROM b) WHERE n > 1",
        "SELECT id, len(list_filter(string_split(text, '1'), lambda w: w <> '')) AS a FROM documents;",
    ],
)
def test_row_local_rules(sql):
    rule = compiled(sql)
    assert rule.row_local
    assert sorted(run(rule, ROWS[:100]) + run(rule, ROWS[100:]), key=str) == run(rule, ROWS) != []


GLOBAL = [
    "SELECT id FROM documents QUALIFY row_number() OVER (PARTITION BY g ORDER BY n) = 1",
    "SELECT id, row_number() OVER () AS a, ntile(4) OVER (ORDER BY n) AS b FROM documents",
    "SELECT id, lag(x) OVER w AS a, rank() OVER w AS b FROM documents WINDOW w AS (PARTITION BY g ORDER BY n)",
    "SELECT id, first_value(x IGNORE NULLS) OVER (PARTITION BY g ORDER BY n) AS a FROM documents",
    "SELECT id, avg(x) OVER (PARTITION BY g) AS a, stddev(x) FILTER (n > 0) OVER () AS b FROM documents",
    "SELECT id, sum(x) OVER (ORDER BY n ROWS UNBOUNDED PRECEDING) AS a, sum(n) OVER (ORDER BY g) AS b FROM documents",
    "SELECT id, sum(x) OVER (ORDER BY n, id) AS a FROM documents",
    "SELECT id, x - (SELECT avg(x) FROM documents) AS a, (SELECT fsum(x) FROM documents) AS b FROM documents",
    "SELECT id FROM documents ORDER BY n LIMIT 7 OFFSET 2",
    "SELECT id FROM documents LIMIT 7",
    "SELECT id FROM (SELECT * FROM documents) LIMIT 7",
    "WITH a AS (SELECT id AS key, n FROM documents) SELECT key AS id, row_number() OVER (ORDER BY n) AS a FROM a",
    "SELECT DISTINCT ON (g) id FROM documents ORDER BY g, n",
    "SELECT any_value(id) AS id, arg_max(x, n) AS a, list(text) AS b FROM documents GROUP BY g",
    "SELECT min(id) AS id, string_agg(text, ',') AS a, corr(x, n) AS b FROM documents",
    "SELECT min(id) AS id, mode(n) AS a, list(DISTINCT n) AS b, list(x ORDER BY n) AS c FROM documents",
    "SELECT min(id) AS id, percentile_cont(0.5) WITHIN GROUP (ORDER BY x) AS a, quantile(x, 0.1) AS b FROM documents",
    "SELECT id FROM documents WHERE g IN (SELECT g FROM documents GROUP BY ALL ORDER BY count(*) LIMIT 1)",
    "SELECT id FROM documents WHERE g IN (SELECT g AS k FROM documents GROUP BY 1 ORDER BY count(*) LIMIT 1)",
    "SELECT id FROM documents WHERE n IN (SELECT DISTINCT n FROM documents LIMIT 2)",
    "SELECT id FROM documents WHERE n = 1 UNION ALL SELECT id FROM documents WHERE n = 2 LIMIT 70",
    "SELECT a.id FROM documents a JOIN documents b ON a.x < b.x AND b.id = '005'",
    "SELECT id FROM groups LEFT JOIN documents USING (g)",
    "SELECT id FROM documents RIGHT JOIN groups USING (g)",
    "WITH a AS (SELECT * FROM documents) SELECT id FROM a WHERE n = (SELECT max(n) FROM a)",
    "WITH documents AS (SELECT id FROM documents LIMIT 3) SELECT id FROM documents",
]


@pytest.mark.parametrize("sql", GLOBAL)
def test_global_rules_ignore_the_order_of_rows(sql):
    rule = compiled(sql)
    assert not rule.row_local
    results = [run(rule, ROWS.take(random.Random(seed).sample(range(300), 300))) for seed in range(4)]
    assert results[0] and all(result == results[0] for result in results)


def test_ties_go_to_the_lowest_id_and_ranks_stay_tied():
    assert run(compiled(GLOBAL[0]), ROWS) == [("000",), ("005",), ("010",)]
    ranks = run(compiled("SELECT id, rank() OVER (ORDER BY g) AS a FROM documents"), ROWS)
    assert {rank for _, rank in ranks} == {1, 101, 201}


@pytest.mark.parametrize(
    "expression",
    [
        *("random()", "uuid()", "gen_random_uuid()", "hash(id)", "now()", "current_date", "today()", "localtimestamp"),
        *("current_timestamp", "age(DATE '2020-01-01')", "approx_count_distinct(n) OVER ()", "geomean(x)"),
        *(
            "approx_quantile(x, 0.5) OVER ()",
            "sum(x) OVER (ORDER BY n)",
            "(SELECT max(n) FROM documents USING SAMPLE 3)",
        ),
    ],
)
def test_what_may_differ_between_runs_is_refused(expression):
    with pytest.raises(UsageError, match=r"rule\.sql:\d: .*(same result|differs|depends on)"):
        compiled(f"SELECT id,\n{expression} AS a FROM documents")


def test_text_is_read_only_when_named():
    assert compiled("SELECT id, n AS a FROM documents WHERE 'text' <> ''").reads == ("id", "n")
    assert compiled("SELECT id, 'new' AS text FROM (SELECT * FROM documents)").reads == ("id", "g", "n", "x")
    assert compiled("SELECT id FROM documents WHERE TEXT <> ''").reads == ("id", "text")


def test_hash_fraction_is_the_documented_function():
    for key, fraction in run(compiled("SELECT id, hash_fraction(id, 7) AS a FROM documents"), ROWS[:20]):
        assert fraction == int(hashlib.md5(f"7:{key}".encode()).hexdigest()[:13], 16) / 2**52
