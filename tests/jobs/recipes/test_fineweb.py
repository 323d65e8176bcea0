import pytest
from helpers import ROOT

import calve

EXAMPLE = ROOT / "examples/quickstart"


def test_the_example_drops_each_page_for_its_own_reason(project):
    corpus = calve.Corpus()
    assert not corpus.run(EXAMPLE / "job.yaml", workers=1).warnings
    rows = corpus.sql("SELECT source_id, filter_reason FROM documents WHERE NOT is_valid").to_pydict()
    assert dict(zip(*rows.values(), strict=True)) == {
        None: "invalid_json",
        "pencils": "takedown",
        "gezeiten": "not_english",
        "deals": "duplicate_lines",
        "not-found": "top_4gram",
        "template": "curly_bracket",
        "tides-mirror": "exact_duplicate",
        "tides-repost": "near_duplicate",
    }
    (page,) = corpus.sql("SELECT * FROM documents WHERE source_id = 'sourdough'").to_pylist()
    assert page["text"].startswith("A sourdough") and page["text"].endswith("between meals.")
    assert (page["c4_lines_removed"], page["line_count"], page["quantities"]) == (4, 2, 1)


@pytest.mark.slow
def test_the_recipe_on_real_text(project, real_data):
    result = project.corpus.run("fineweb", inputs=real_data / "web")
    passed = {stage.name: stage.documents_out for stage in result.stages}
    assert passed["ingest"] == 10_988
    # What datatrove 0.10.1 passes, with the same language model.
    datatrove = {
        "english": 9308,
        "gopher_repetition": 8959,
        "gopher_quality": 7536,
        "c4_quality": 7352,
        "fineweb_quality": 7056,
    }
    assert {name: passed[name] for name in datatrove} == pytest.approx(datatrove, rel=0.005)
    assert project.corpus.export("out").documents == calve.verify("out").documents == passed["near_dedup"]
