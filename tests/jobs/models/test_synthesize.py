import json
import re
import threading

import pytest
from helpers import numbered, prose, stored_bytes, wait_for
from scripted_server import refusal, said, written

N = "columns: {n: n}, license: MIT"
SYNTHETIC = "synthetic_model IS NOT NULL"


def synthesizing(project, server, **options):
    project.write("echo.jinja", "{{ text }}")
    return json.dumps(
        {"use": "synthesize", "with": {"model": "m@2", "server": server.url, "prompt": "echo.jinja", **options}}
    )


@pytest.mark.slow
def test_new_rows_say_where_they_came_from_and_pass_through_later_stages(project, server):
    project.records("data/a.jsonl", [*numbered(4), {"id": "long", "text": prose(1, 30), "n": 9}])
    odd = {"Document 1": said("Half a", "length"), "Document 2": refusal(400), "Document 3": said(" ")}
    project.write("m@2/weights", "A folder that has the server's name for the model is not the model.")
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


@pytest.mark.slow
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


@pytest.mark.slow
@pytest.mark.parametrize("dedup", ["exact_dedup", "near_dedup"])
def test_they_never_displace_an_original_nor_are_lost_with_a_twin(project, server, dedup):
    first, second, twin = prose(1, 20), prose(2, 20), prose(3, 20)
    project.records("data/a.jsonl", [first, second, *[twin] * 8])
    server.answer = lambda prompt: said({first: second, second: first}.get(prompt, prose(4, 20)))
    project.run(synthesizing(project, server), f"{{use: {dedup}, with: {{prefer: synthetic_model DESC}}}}")
    kept = project.rows(f"SELECT text, {SYNTHETIC} FROM documents WHERE is_valid")
    assert sorted(kept) == sorted([(first, False), (second, False), (twin, False), (prose(4, 20), True)])


@pytest.mark.slow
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


@pytest.mark.slow
def test_reasoning_is_not_published(project, server):
    quoting = "Models end their plan with the </think> tag."
    cases = {
        "a": (said("<think>\nPlan.\n</think>\n\nWhole."), "Whole.", None),
        "b": (said("Plan.\n</think>\n\nWhole."), "Whole.", None),
        "c": (said("Whole.", reasoning_content="Plan.", reasoning="Plan."), "Whole.", None),
        "d": (said([{"type": "thinking", "thinking": "Plan."}, {"type": "text", "text": "Whole."}]), "Whole.", None),
        "e": (said("<think>Plan, and", "length"), "", "cut_off"),
        "f": (said("Plan with no tag, and", "length"), "", "cut_off"),
        "g": (said(None, "length", reasoning="Plan, and"), "", "cut_off"),
        "h": (said("<think>Plan.</think>Half", "length"), "Half", None),
        "i": (said("<think>Plan, and no more."), "", "reasoning"),
        "j": (said("So:\n</think>\nEnd.", reasoning_content="Plan."), "So:\n</think>\nEnd.", None),
        quoting: (said(f"So: {quoting}"), f"So: {quoting}", None),
    }
    project.records("data/a.jsonl", list(cases))
    server.answer = lambda prompt: cases[prompt][0]
    project.run(synthesizing(project, server, keep_cut_off=True))
    assert written(project) == {prompt: case[1:] for prompt, case in cases.items()}


@pytest.mark.slow
def test_the_releases_answers_are_reused_without_their_reasoning(project, server, monkeypatch):
    project.records("data/a.jsonl", ["A text."])
    server.answer = lambda prompt: said("<think>Plan.</think>Whole.")
    with monkeypatch.context() as release:
        release.setattr("calve.transforms.stages.synthesize.VERSION", 1)
        release.setattr("calve.transforms.stages.synthesize.answer_in", lambda text, source: text)
        project.run(synthesizing(project, server))
    assert written(project) == {"A text.": ("<think>Plan.</think>Whole.", None)}
    # The row that the release stores for this job.
    stored = '[{"text": "<think>Plan.</think>Whole.", "seed": 6406429, "cut_off": false}]'
    assert project.rows("SELECT model_id, output FROM model_outputs") == [("1b47754cee6dff945dc1e858fc465552", stored)]
    project.corpus.run("job.yaml", workers=1)
    assert written(project) == {"A text.": ("Whole.", None)} and len(server.requests) == 1

    project.run(synthesizing(project, server, enable_thinking=False))
    assert [body.get("chat_template_kwargs") for _, body in server.requests] == [None, {"enable_thinking": False}]


def test_no_piece_of_a_document_is_asked_twice_after_a_kill_or_an_error(project, server):
    project.records("data/a.jsonl", numbered(1))
    released = threading.Event()

    def answer(prompt):
        number = len(server.requests)
        return {3: lambda: released.wait(60) and None, 5: lambda: refusal(400)}.get(
            number, lambda: said(f"No. {number}")
        )()

    server.answer = answer
    job = project.job(synthesizing(project, server, count=5, concurrency=1, max_errors=1))
    with project.start("run", job) as run:
        wait_for(lambda: len(server.requests) == 3)
        run.kill()
    released.set()
    project.corpus.run(job, workers=1)
    assert len(server.requests) == 5 and not written(project)
    project.corpus.gc(keep_versions=1, yes=True)
    project.corpus.run(job, workers=1)
    texts = project.values(f"SELECT text FROM documents WHERE {SYNTHETIC} ORDER BY text")
    assert texts == [f"No. {number}" for number in (1, 2, 4, 6, 7)]

    project.corpus.purge("0", yes=True)
    assert not re.search(rb"No\. \d", stored_bytes(project.warehouse))
