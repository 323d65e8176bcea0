"""A long lookup is cut down for each batch, and that never changes an answer."""

import pyarrow as pa
import pytest

from calve.catalog.errors import Place
from calve.sql import lookup_index
from calve.sql.duck import session
from calve.sql.parsing import SqlText
from calve.sql.rule import compile_rule
from calve.tables.columns import AS_WRITTEN

NAMES = [None, *(f"Name{n % 3000}" for n in range(6000))]
LISTED = pa.table({"name": NAMES, "code": range(6001), "code" + AS_WRITTEN: list(map(str, range(6001)))})
DOCUMENTS = pa.table(
    {
        "id": list("abcde"),
        "url": ["Name7", "name8", None, "Name2999", "x"],
        "name": ["Name1", None, "Name2", "y", "Name2"],
        "n": pa.array([5, 6000, None, -1, 3007], pa.int32()),
    }
)
KEYED = [
    "url IN (SELECT name FROM listed) AS v FROM documents",
    "url NOT IN (SELECT name FROM listed) AS v FROM documents",
    "url IN (SELECT DISTINCT name FROM listed WHERE code > 4000) AS v FROM documents",
    "url IN (SELECT name FROM listed WHERE code < 0) AS v FROM documents",
    "lower(d.url) IN (SELECT lower(l.name) AS low FROM listed l) AS v FROM documents d",
    "n + 1 IN (SELECT code FROM listed) AS v FROM documents",
    "TRY_CAST(url[5:] AS INT) IN (SELECT code FROM listed) AS v FROM documents",
    "EXISTS (SELECT 1 FROM listed WHERE listed.name = url AND code > n) AS v FROM documents",
    "(SELECT sum(code) FROM listed WHERE name = documents.name) AS v FROM documents",
    "code AS v FROM documents LEFT JOIN listed ON url = listed.name AND code > 100",
    "code AS v FROM documents JOIN listed USING (name)",
    "1 AS v FROM documents ANTI JOIN listed ON code = n",
]
WHOLE = [
    "url IN (SELECT name FROM listed ORDER BY code LIMIT 5) AS v FROM documents",
    "url IN (SELECT max(name) FROM listed) AS v FROM documents",
    "url IN (SELECT unnest([name, lower(name)]) FROM listed) AS v FROM documents",
    "url COLLATE NOCASE IN (SELECT name FROM listed) AS v FROM documents",
    "n / 2 IN (SELECT code FROM listed) AS v FROM documents",
    "url IN (SELECT name FROM listed WHERE code > documents.n) AS v FROM documents",
    "url IN (SELECT name FROM listed) AND n < (SELECT count(*) FROM listed) AS v FROM documents",
    "EXISTS (SELECT 1 FROM listed WHERE listed.name = url OR code = n) AS v FROM documents",
    "(SELECT count(*) FROM listed WHERE name = name) AS v FROM documents",
    "url IN (SELECT name FROM listed) AS v FROM (SELECT id, name AS url FROM documents)",
]


@pytest.mark.parametrize("rule", KEYED + WHOLE)
def test_the_answers_are_those_with_the_whole_lookup(rule):
    tables = {"documents": DOCUMENTS.schema, "listed": LISTED.schema}
    compiled = compile_rule(SqlText(f"SELECT id, {rule}", Place("rule.sql", 1)), {}, tables)
    whole = {"listed": LISTED.replace_schema_metadata({lookup_index.DIGEST: "made up"})}

    def answers(lookups, batch):
        with session({**lookups, "documents": batch}) as database:
            return sorted(database.sql(compiled.sql).fetchall(), key=str)

    for batch in (DOCUMENTS, DOCUMENTS.slice(2, 1), DOCUMENTS.slice(4)):
        cut = lookup_index.narrowed(whole, compiled.keys, batch)
        assert answers(cut, batch) == answers(whole, batch)
        assert cut["listed"].num_rows in (range(13) if rule in KEYED else [6001])


@pytest.mark.slow
def test_a_job_indexes_a_lookup_once_for_its_rule_and_once_for_its_where(project, small_shards):
    project.records("data/a.jsonl", [{"id": f"case-{n * 100}", "text": f"Text {n}. " * 20} for n in range(90)])
    project.write("sealed.csv", "case_id\n" + "".join(f"case-{n}\n" for n in range(6000)))
    where = "replace(source_id, '1', 'x') IN (SELECT case_id FROM sealed)"
    lookup_index._index.cache_clear()
    stage = f'{{drop: source_id IN (SELECT case_id FROM sealed), where: "{where}"}}'
    result = project.run(stage, top="lookups: {sealed: sealed.csv}")
    assert result.stages[-1].dropped == {"drop": sum("1" not in str(n) for n in range(60))}
    used = lookup_index._index.cache_info()
    assert used.misses == 2 < used.hits
