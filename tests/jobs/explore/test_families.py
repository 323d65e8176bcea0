"""After `synthesize` and `chunk`, too, `try` is held to what a run then does."""

import json
from collections import Counter

import pytest
from helpers import Project, numbered, prose
from scripted_server import said, scripted_server

ORIGINAL = "parent_id IS NULL"
# Each has a rule's name, and a predicate in place of its own. Synthetic texts have their parent's n.
EDITS = {
    "a new rule drops a parent": ("extra", f"n IN (0, 4) AND {ORIGINAL}"),
    "a rule before them drops one more": ("early", "n IN (7, 0)"),
    "a rule after them drops another parent": ("middle", f"(n = 0 AND {ORIGINAL}) OR (n = 2 AND NOT {ORIGINAL})"),
    "their parent is dropped here or later": ("middle", f"n = 1 AND {ORIGINAL}"),
    "all is let in": ("middle", "n < 0"),
}
RULES = {
    "early": "n = 7",
    "middle": f"(n IN (1, 5) AND {ORIGINAL}) OR (n IN (1, 2, 3) AND NOT {ORIGINAL})",
    "late": f"(n = 3 AND {ORIGINAL}) OR (n = 5 AND chunk_index = 0)",
}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("families"))
    project.records("data/a.jsonl", numbered(8))
    with scripted_server() as server:
        server.answer = lambda prompt: said(prose(prompt, 6))
        writing = json.dumps({"use": "synthesize", "with": {"model": "m", "server": server.url}})
        cut = f"{{use: chunk, with: {{size: 300}}, where: 'n > 0 AND NOT {ORIGINAL}'}}"

        def run(rules, **options):
            first, *others = (json.dumps({"name": name, "drop": rule}) for name, rule in rules.items())
            project.run(first, writing, cut, *others, source="columns: {n: n}", **options)

        run(RULES)
        yield project, run


@pytest.mark.slow
@pytest.mark.parametrize("edit", EDITS)
def test_the_counts_are_those_of_a_run(made, edit):
    (project, run), (name, rule) = made, EDITS[edit]
    trial = project.corpus.try_rule(
        project.write(
            f"{name}.sql",
            f"""
        SELECT id, CASE WHEN {rule} THEN '{name}' END AS filter_reason FROM documents
    """,
        ).as_posix()
    )
    run(RULES | {name: rule}, branch="edited")
    before, after = (set(project.values("SELECT id FROM documents WHERE is_valid", at)) for at in ("v1", "edited"))
    assert before != after
    assert (trial.total.lost, trial.total.gained) == (len(before - after), len(after - before))
    reasons = dict(project.rows("SELECT id, filter_reason FROM documents", "edited"))
    assert trial.reasons == Counter(reasons.get(each, name) for each in before - after)


def test_what_a_model_has_yet_to_write_is_not_counted(made):
    """A run would gain the document and the chunks of its synthetic text, so no total can be given."""
    project, _ = made
    trial = project.corpus.try_rule(
        project.write("early.sql", "SELECT id, NULL::VARCHAR AS filter_reason FROM documents")
    )
    assert (trial.total.gained, trial.total.unscored, trial.unscored_by[0], trial.compared_by) == (
        0,
        1,
        "synthesize",
        (),
    )
