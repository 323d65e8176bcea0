"""The memory of a query of the whole corpus is the user's to set."""

import pytest
from helpers import numbered

import calve

# A list cannot be spilled, and this one takes some 40 MB.
LONG = "(SELECT len(list(x)) FROM (SELECT unnest(range(n * 10000)) AS x FROM documents WHERE n < 25))"


@pytest.mark.slow
@pytest.mark.parametrize("job", [{"stages": "[sql: rule.sql]"}, {"stages": "[]", "audits": "[sql: audit.sql]"}])
def test_the_limit_reaches_a_rule_and_an_audit(project, monkeypatch, job):
    project.records("data/a.jsonl", numbered(30))
    project.write("rule.sql", f"SELECT id, {LONG} AS size FROM documents")
    project.write("audit.sql", f"SELECT id FROM documents WHERE {LONG} = 0")
    job = {"sources": "[{name: docs, path: data, columns: {n: n}}]", **job}
    path = project.write("job.yaml", "".join(f"{key}: {value}\n" for key, value in job.items()))
    monkeypatch.setenv("CALVE_SQL_MEMORY", "10MB")
    with pytest.raises(calve.CalveError, match=r"Out of Memory.*Its limit is 10MB, which \$CALVE_SQL_MEMORY can"):
        project.corpus.run(path, workers=1)
    monkeypatch.setenv("CALVE_SQL_MEMORY", "1 GiB")
    assert project.corpus.run(path, workers=1).version == "v1"


@pytest.mark.parametrize("limit", ["8", "lots"])
def test_a_wrong_limit_is_refused_before_any_stage(project, monkeypatch, limit):
    project.records("data/a.jsonl", numbered(3))
    monkeypatch.setenv("CALVE_SQL_MEMORY", limit)
    with pytest.raises(calve.UsageError, match="must be an amount of memory"):
        project.run()
    assert len(project.iceberg().snapshots()) == 1
