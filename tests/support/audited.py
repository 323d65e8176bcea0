"""A second version that fails a drift audit and two queries, of which Spark can be trusted with only the first."""

import pytest

from calve import AuditError

JOB = "sources: [{name: docs, path: audited, columns: {n: n}}]\nstages: [keep: n % 10 > 0]\n"
AUDITS = "audits: [sql: last.sql, sql: mean.sql, {max_drift: 0.1, signals: [n]}]"


def check_audits(project, corpus, **engine):
    project.write("last.sql", "SELECT n, text, count(*) OVER () AS bad FROM documents WHERE NOT is_valid AND n > 1380")
    project.write("mean.sql", "SELECT avg(n / 2) > 1 AS is_high FROM documents")
    project.records("audited/a.jsonl", [{"text": f"Page {n}.", "n": n} for n in range(700)])
    corpus.run(project.write("audited.yaml", JOB), **engine)
    project.records("audited/a.jsonl", [{"text": f"Page {n}.", "n": n} for n in range(100, 1401)])
    with pytest.raises(AuditError) as caught:
        corpus.run(project.write("audited.yaml", JOB + AUDITS), **engine)
    assert [problem.partition(": ")[2] for problem in caught.value.problems] == [
        "Audit 'last' found 2 bad rows.\n  n=1390, text=Page 1390., bad=2\n  n=1400, text=Page 1400., bad=2",
        "Audit 'mean' found 1 bad row.\n  is_high=true",
        "Source 'docs' has drifted by over 0.1: its 701 new documents differ from those in v1.\n"
        "  n: drift 1.00, above 699 in 0% -> 100%",
    ]
