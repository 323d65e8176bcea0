import pytest
from helpers import prose

import calve
from calve.jobs.planning.plan import plan_job
from calve.jobs.spec.job_file import load_job
from calve.jobs.spec.named_files import RECIPES


@pytest.mark.slow
def test_init_maps_each_kind_of_file_and_the_job_runs(project):
    project.write(
        "data/reviews: 2020.csv",
        f'Link,Full "Review",Stars\nu,"{prose(1)}",5\n'.replace('Full "Review"', '"Full ""Review"""'),
    )
    project.records("data/posts.jsonl", [{"uuid": "k", "doc": {"order": prose(2)}, "odd\nname": 1}])
    project.write("data/notes/a.txt", prose(3))
    outcome = project.cli("init", "my project", "--input", "data", "--json")
    assert outcome.json["job"] == "my project/job.yaml"
    rule = project.folder / "my project/sql/english.sql"
    rule.write_text("SELECT id, 'mine' AS filter_reason FROM documents WHERE source = 'notes'")
    corpus = calve.Corpus(warehouse=project.warehouse)
    assert corpus.run("my project/job.yaml", workers=1).corpus == "my_project"
    query = "SELECT source, source_id, url, text, filter_reason = 'mine' FROM documents ORDER BY 1"
    assert [tuple(row.values()) for row in corpus.sql(query, at="v1/english").to_pylist()] == [
        ("notes", "a.txt", None, prose(3), True),
        ("posts.jsonl", "k", None, prose(2), None),
        ("reviews: 2020.csv", None, "u", prose(1), None),
    ]


@pytest.mark.parametrize("recipe", [name for name in RECIPES if name not in ("fineweb-full", "fineweb-edu", "dclm")])
def test_a_new_project_has_the_recipes_stages(project, recipe):
    project.records("data/a.jsonl", ["a"])
    job, *_ = calve.init("new", inputs="data", recipe=recipe)
    written, built_in = (plan_job(load_job(*given)).stages for given in ([job], [recipe, ["data"]]))
    assert [stage.definition_id for stage in written] == [stage.definition_id for stage in built_in]


def test_init_overwrites_nothing(project):
    project.records("data/a.jsonl", ["a"])
    project.write("new/sql/english.sql", "mine")
    outcome = project.cli("init", "new", "--input", "data")
    assert (outcome.status, "never overwrites" in outcome.err) == (2, True)
    assert not (project.folder / "new/job.yaml").exists()
    assert "Did you mean 'fineweb'" in project.cli("init", "other", "--input", "data", "--recipe", "finweb").err
