import json

import pytest
from helpers import numbered, prose, stored_bytes
from scripted_server import refusal, said

N = "columns: {n: n}, license: MIT"
SYNTHETIC = "synthetic_model IS NOT NULL"


def synthesizing(project, server, **options):
    project.write("echo.jinja", "{{ text }}")
    return json.dumps(
        {"use": "synthesize", "with": {"model": "m@2", "server": server.url, "prompt": "echo.jinja", **options}}
    )


def test_new_rows_say_where_they_came_from_and_pass_through_later_stages(project, server):
    project.records("data/a.jsonl", [*numbered(4), {"id": "long", "text": prose(1, 30), "n": 9}])
    odd = {"Document 1": said("Half a", "length"), "Document 2": refusal(400), "Document 3": said(" ")}
    server.answer = lambda prompt: odd.get(prompt[:10]) or said(f"Again: {prompt}")
    stages = "{use: split, with: {test: 0.5}}", synthesizing(project, server, count=2, chunk_size=1500, max_errors=0.2)
    result = project.run(*stages, "use: text_signals", source=N)

    family = """
        SELECT parent.source_id, child.filter_reason, count(*), count(DISTINCT child.synthetic_seed),
            bool_and(child.split = parent.split AND child.license = 'MIT' AND child.synthetic_model = 'm'
                AND child.synthetic_prompt LIKE 'echo@%')
        FROM documents child JOIN documents parent ON child.parent_id = parent.id GROUP BY ALL ORDER BY 1
    """
    assert project.rows(family) == [
        ("0", None, 2, 2, True),
        ("1", "cut_off", 2, 2, True),
        ("3", "empty", 2, 2, True),
        ("long", None, 4, 4, True),
    ]
    assert project.rows("SELECT source_id, is_valid FROM documents WHERE synthesize_error <> ''") == [("2", True)]
    assert result.stages[2].documents_out == 11 == project.values("SELECT count(word_count) FROM documents")[0]
    sent = {body["seed"] for _, body in server.requests}
    assert set(project.values(f"SELECT synthetic_seed FROM documents WHERE {SYNTHETIC}")) <= sent
    assert {body["model"] for _, body in server.requests} == {"m"}


def test_they_go_with_their_parent_when_it_is_dropped_or_purged(project, server):
    project.records("data/a.jsonl", numbered(3))
    server.answer = lambda prompt: said(f"Retold {prompt[9]}. {prose(prompt[9], 6)}")
    cut = f"{{use: chunk, with: {{size: 300}}, where: {SYNTHETIC}}}"
    result = project.run(synthesizing(project, server), cut, "drop: n = 1 AND parent_id IS NULL", source=N)
    reasons = "SELECT DISTINCT n, filter_reason FROM documents WHERE chunk_index IS NOT NULL ORDER BY n"
    assert project.rows(reasons) == [(0, None), (1, "parent_dropped"), (2, None)]
    assert result.stages[-1].documents_out == project.values("SELECT count(*) FROM documents WHERE is_valid")[0]

    assert b"Retold 2" in stored_bytes(project.warehouse)
    project.corpus.purge("2", yes=True)
    assert b"Retold 2" not in stored_bytes(project.warehouse)
    assert project.values("SELECT count(*) FROM model_outputs") == [2]
    server.requests.clear()
    project.corpus.run("job.yaml", workers=1)
    assert not server.requests and project.values("SELECT DISTINCT n FROM documents ORDER BY n") == [0, 1]


@pytest.mark.parametrize("dedup", ["exact_dedup", "near_dedup"])
def test_they_never_displace_an_original_nor_are_lost_with_a_twin(project, server, dedup):
    first, second, twin = prose(1, 20), prose(2, 20), prose(3, 20)
    project.records("data/a.jsonl", [first, second, *[twin] * 8])
    server.answer = lambda prompt: said({first: second, second: first}.get(prompt, prose(4, 20)))
    project.run(synthesizing(project, server), f"{{use: {dedup}, with: {{prefer: synthetic_model DESC}}}}")
    kept = project.rows(f"SELECT text, {SYNTHETIC} FROM documents WHERE is_valid")
    assert sorted(kept) == sorted([(first, False), (second, False), (twin, False), (prose(4, 20), True)])


def test_a_line_that_only_synthetic_texts_repeat_stays_in_the_original(project, server):
    line = prose(1, 1)
    project.records("data/a.jsonl", [f"{line}\n{prose(2, 2)}"])
    server.answer = lambda prompt: said(f"{line}\nSomething else.")
    project.run(synthesizing(project, server, count=3), "{use: line_dedup, with: {min_documents: 2}}")
    assert project.rows(
        f"SELECT DISTINCT {SYNTHETIC}, contains(text, '{line}') FROM documents WHERE is_valid ORDER BY 1"
    ) == [
        (False, True),
        (True, False),
    ]
