"""The stage contract, for SQL and for Python."""

import json

import pytest
from helpers import numbered, prose

import calve

N = "columns: {n: n}"
VALID = "SELECT n FROM documents WHERE is_valid ORDER BY n"


@pytest.fixture(autouse=True)
def data(project, small_shards):
    project.records("data/a.jsonl", [*numbered(40), {"id": "none", "text": "no number"}])


def python(project, body, declaration):
    project.write("stage.py", f"import calve\n\n@calve.stage({declaration})\n{body}\n")
    return "python: stage.py:f"


def test_null_is_neither_kept_nor_dropped(project):
    project.run("{name: small, keep: n < 3}", source=N)
    assert project.values(VALID) == [0, 1, 2]
    assert project.rows("SELECT DISTINCT filter_stage, filter_reason FROM documents WHERE NOT is_valid") == [
        ("small", "not_small")
    ]
    project.run('{drop: n >= 2, reason: "it\'s big"}', source=N)
    assert project.values(VALID) == [0, 1, None]
    assert project.values("SELECT count(*) FROM documents WHERE filter_reason = 'it''s big'") == [38]


def test_a_stage_sees_valid_rows_and_leaves_the_rest(project):
    project.write("one.sql", "SELECT id, 1 AS mark FROM documents")
    project.write("two.sql", "SELECT id, 2 AS mark, 'odd' AS filter_reason FROM documents WHERE n % 2 = 1")
    project.run("keep: n < 4", "sql: one.sql", "{sql: two.sql, where: n > 1}", source=N)
    assert project.rows("SELECT n, mark, filter_stage FROM documents WHERE n < 6 ORDER BY n") == [
        (0, 1, None),
        (1, 1, None),
        (2, 1, None),
        (3, 2, "two"),
        (4, None, "keep"),
        (5, None, "keep"),
    ]


def test_rewriting_text(project):
    project.write("cut.sql", "SELECT id, CASE WHEN n < 2 THEN text[:8] END AS text FROM documents")
    project.run("sql: cut.sql", source=N)
    rows = project.rows("SELECT text, content_id = raw_content_id FROM documents WHERE n < 3 ORDER BY n")
    assert rows == [("Document", False), ("Document", False), (numbered(3)[2]["text"], True)]
    assert project.values("SELECT count(*) FROM content") == [42]
    assert project.values("SELECT text FROM documents WHERE n = 0", at="v1/ingest") == [numbered(1)[0]["text"]]


def test_parameters_come_from_the_header_the_job_and_the_command_line(project):
    project.write(
        "rule.sql",
        "-- Note: keeps few.\n-- top: 3\n-- who: [x]\nSELECT id, :why AS filter_reason FROM documents\n"
        "WHERE coalesce(n, 99) >= :top AND source_id NOT IN :who",
    )
    stage = '{sql: rule.sql, with: {why: "\'); DROP TABLE documents; --"}}'
    project.run(stage, source=N)
    assert project.values(VALID) == [0, 1, 2]
    assert project.values("SELECT max(filter_reason) FROM documents") == ["'); DROP TABLE documents; --"]
    project.run(stage, source=N, settings={"rule.top": 1, "rule.who": ["7"]})
    assert project.values(VALID) == [0, 7]


def test_a_global_rule_sees_every_shard_but_only_its_where(project):
    project.write(
        "rank.sql",
        "SELECT id, row_number() OVER (ORDER BY n DESC) AS place, 0.3 AS weight, upper(text) AS text FROM documents",
    )
    project.run("{sql: rank.sql, where: \"n % 10 = 0 AND text LIKE 'Doc%'\"}", source=N)
    assert project.values("SELECT count(DISTINCT shard) > 2 FROM documents") == [True]
    assert project.rows("SELECT n, place, weight, text[:3] FROM documents WHERE place > 0 ORDER BY n") == [
        (n, 4 - n // 10, 0.3, "DOC") for n in (0, 10, 20, 30)
    ]
    project.run("keep: n > avg(n) OVER () + 17", source=N)
    assert project.values(VALID) == [37, 38, 39]


def test_lookups_are_joined_and_fingerprinted(project):
    stages = "keep: n < 4", "drop: source_id IN (SELECT case_id FROM sealed)"
    for sealed, left in (("1\r\nno", [0, 2, 3]), ("2\r\nno", [0, 1, 3])):
        project.write("sealed.csv", f"\ufeffcase_id\r\n{sealed}\r\n".encode())
        result = project.run(*stages, source=N, top="lookups: {sealed: sealed.csv}")
        assert project.values(VALID) == left
    assert [stage.documents_computed for stage in result.stages] == [0, 0, 4]


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_python_per_document(project, workers):
    body = """def f(document, *, limit: int = 1):
    print("noise")
    if document["n"] is not None and document["n"] < limit:
        return {"words": document["text"].split()[:2], "filter_reason": "first" if document["n"] == 0 else None}"""
    stage = python(
        project,
        body,
        "reads=['text', 'n'], per='document', writes={'words': 'list<string>', 'filter_reason': 'string'}",
    )
    job = project.job(f"{{{stage}, with: {{limit: 2}}}}", source=N)
    out, err = project.start("run", job, "--workers", workers, "--json").communicate()
    assert json.loads(out)["version"] == "v1" and "noise" in err
    assert project.rows("SELECT words, is_valid FROM documents WHERE n < 3 ORDER BY n") == [
        (["Document", "0."], False),
        (["Document", "1."], True),
        (None, True),
    ]


@pytest.mark.slow
def test_python_per_batch_and_per_corpus(project):
    body = "def f(batch, names):\n    return {'size': [len(batch) + len(names)] * len(batch)}"
    project.write("names.jsonl", '{"name": "x"}\n')
    for per, is_whole in (("batch", False), ("corpus", True)):
        stage = python(project, body, f"reads=[], writes={{'size': ('long', 'Rows.')}}, per='{per}', lookups=['names']")
        project.run(stage, top="lookups: {names: names.jsonl}")
        assert project.values("SELECT min(size) = 42 FROM documents") == [is_whole]
    assert project.iceberg().schema().find_field("size").doc == "Rows."


@pytest.mark.slow
@pytest.mark.parametrize(
    ("per", "body"),
    [("document", "1 / (x['n'] != 17)"), ("batch", "[1 / (n != 17) for n in x['n'].to_pylist()]")],
)
@pytest.mark.parametrize("workers", [1, 2])
def test_a_stage_that_raises_names_itself_and_the_document(project, per, body, workers):
    stage = python(project, f"def f(x):\n    {body}", f"reads=['n'], writes={{}}, per='{per}'")
    expected = r"Stage 'f' failed on document [-0-9a-f]{36} \(docs: a.jsonl:18\): ZeroDivisionError.*stage.py:5"
    with pytest.raises(calve.CalveError, match=expected):
        project.run(stage, source=N, workers=workers)
    assert project.corpus.log() == []


def test_a_rule_that_fails_names_the_document(project):
    with pytest.raises(calve.CalveError, match=r"Stage 'keep' failed on .*a.jsonl:41.*'none'"):
        project.run("keep: CAST(source_id AS INT) > 0")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("{'a': [1]}", "1 value of 'a' for"),
        ("{'b': [1]}", "returned 'b', which is not among its `writes`"),
        ("{}", "did not return 'a'"),
        ("[1]", "returned a list"),
        ("{'a': [1.5] * len(x)}", "'a' should be long"),
        ("{'id': ['nobody'], 'a': [1]}", "returned the id 'nobody'"),
        ("{'id': x['id'].take([0, 0]), 'a': [1, 2]}", "more than once"),
    ],
)
def test_a_wrong_return_value(project, body, message):
    with pytest.raises(calve.CalveError, match=f"Stage 'f'.*{message}"):
        project.run(python(project, f"def f(x):\n    return {body}", "reads=[], writes={'a': 'long'}"))


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("SELECT id, 1 AS a FROM documents, range(2)", "more than once"),
        ("SELECT id, 1 AS a FROM documents UNION ALL SELECT id, 2 FROM documents", "more than once"),
        ("SELECT source_id AS id, 1 AS a FROM documents", "not one of the documents"),
    ],
)
def test_a_rule_that_returns_wrong_ids_commits_nothing(project, rule, message):
    project.write("rule.sql", rule)
    with pytest.raises(calve.CalveError, match=message):
        project.run("sql: rule.sql")
    assert len(project.iceberg().snapshots()) == 2


@pytest.mark.slow
def test_a_worker_that_dies_names_the_stage(project):
    stage = python(project, "def f(x):\n    __import__('os')._exit(9)", "reads=[], writes={}")
    with pytest.raises(calve.CalveError, match="Stage 'f' failed: a worker exited with status 9"):
        project.run(stage, workers=2)


@pytest.mark.slow
def test_secrets_are_used_and_fingerprinted_but_never_stored_or_shown(project, monkeypatch):
    body = "def f(x, *, key: str):\n    assert key != 'hunter4', key\n    return {'size': len(key)}"
    stage = python(project, body, "reads=[], writes={'size': 'long'}, per='document'")
    stage = f"{{{stage}, with: {{key: '${{KEY}}'}}}}"
    for key in ("hunter2", "hunter33"):
        monkeypatch.setenv("KEY", key)
        project.run(stage)
        assert project.values("SELECT DISTINCT size FROM documents") == [len(key)]
    assert project.corpus.export("out").manifest["job"]["stages"][0]["with"] == {"key": "(withheld)"}
    assert project.values("SELECT count(*) FROM definitions WHERE regexp_matches(definition, 'hunter[23]')") == [0]
    monkeypatch.setenv("KEY", "hunter4")
    with pytest.raises(calve.CalveError, match=r"AssertionError: \$\{KEY\}"):
        project.run(stage)


@pytest.mark.slow
def test_warnings_about_stale_signals_and_a_stage_that_drops_everything(project):
    stale, empty = project.run("use: text_signals", "use: c4_clean", "keep: word_count < 0", accept_loss=True).warnings
    assert "'keep' reads word_count, measured before 'c4_clean'" in stale
    assert empty == "Stage 'keep' dropped every document."
    assert not project.run("use: c4_clean", "use: text_signals", "keep: word_count > 0").warnings


@pytest.mark.slow
def test_exact_dedup_keeps_the_preferred_copy(project):
    project.records("data/b.jsonl", [{"id": f"c{n}", "text": "copy", "n": n} for n in (None, 100, 102, 101)])
    project.records("data/c.jsonl", [{"id": "last", "text": "copy", "n": 99}])
    for prefer, survivor in (("n DESC", "c102"), ("n", "last")):
        project.run(f"{{use: exact_dedup, with: {{prefer: {prefer}}}}}", source=N)
        query = """
            SELECT kept.source_id, kept.exact_cluster_size, gone.exact_cluster_size n, gone.filter_reason, count(*)
            FROM documents gone JOIN documents kept ON gone.duplicate_of = kept.id AND kept.is_valid GROUP BY ALL
        """
        assert project.rows(query) == [(survivor, 5, 5, "exact_duplicate", 4)]
    assert project.values("SELECT count(*) FROM documents WHERE exact_cluster_size = 1 AND is_valid") == [41]


def test_near_dedup(project):
    base = prose("base", 40)
    texts = {
        "short": base,
        "long": f"{base} One more.",
        "loud": base.upper(),
        "a": "Yes.",
        "b": "No!",
        "c": "",
        "d": "?",
    }
    for name, text in texts.items():
        project.records(f"data/{name}-copy.jsonl", [{"id": name, "text": text}])
    project.run("{use: near_dedup, with: {prefer: length(text) DESC}}")
    query = """
        SELECT d.source_id, d.near_cluster_size, d.filter_reason, kept.source_id AS kept FROM documents d
        LEFT JOIN documents kept ON d.duplicate_of = kept.id WHERE d.near_cluster_size <> 1 ORDER BY 1
    """
    assert project.rows(query) == [
        ("long", 3, None, None),
        ("loud", 3, "near_duplicate", "long"),
        ("short", 3, "near_duplicate", "long"),
    ]


@pytest.mark.parametrize("before", ["keep: 'false'", "keep: text = 'no number'"])
def test_global_stages_with_nothing_to_do(project, before):
    result = project.run(before, "use: exact_dedup", "use: near_dedup", "drop: count(*) OVER () > 5", accept_loss=True)
    assert result.stages[-1].documents_out == result.stages[1].documents_out


@pytest.mark.slow
def test_a_stage_may_start_programs_and_processes(project):
    project.write(
        "pooled.py",
        """
        import ctypes, multiprocessing, subprocess
        import calve

        print("loading")

        def size(text):
            return len(text)

        @calve.stage(reads=["text"], writes={"size": "long"}, per="corpus")
        def measure(batch):
            subprocess.run(["echo", "from a program"])
            ctypes.CDLL(None).puts(b"from a library")
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                return {"size": pool.map_async(size, batch["text"].to_pylist()).get(60)}
        """,
    )
    running = project.start("run", project.job("python: pooled.py:measure"), "--workers", 1, "--json")
    out, err = running.communicate()
    assert json.loads(out)["version"] == "v1" and "from a program" in err and "from a library" in err
    assert project.values("SELECT bool_and(size = length(text)) FROM documents") == [True]
