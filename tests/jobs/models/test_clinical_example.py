import pytest
from helpers import ROOT
from toxicity_model import has_default, stand_in

import calve

JOB = ROOT / "examples" / "clinical-assistant" / "job.yaml"


@pytest.mark.models
def test_each_planted_fault_goes_at_its_stage_and_the_rest_is_delivered(project):
    settings = {} if has_default() else {"toxicity.model": stand_in(project.folder / "toxicity-model")}
    project.corpus.run(JOB, settings=settings)
    assert project.rows("SELECT source, filter_stage FROM documents WHERE NOT is_valid ORDER BY ALL") == [
        ("clinic_site", "coarse"),
        ("forum", "final_quality"),
        ("forum", "ingest"),
        ("guidelines", "current"),
        ("guidelines_mirror", "exact_dedup"),
        ("guidelines_mirror", "near_dedup"),
        ("revision_cards", "decontaminate"),
        ("translations", "english"),
        ("trials", "current"),
    ]
    text = " ".join(project.values("SELECT text FROM documents WHERE is_valid"))
    assert all(each in text for each in ("<EMAIL_ADDRESS>", "<PHONE_NUMBER>", "[REFUSE] I can't", "patient’s wound"))
    assert "Book a visit" not in text
    project.corpus.export("out", job=JOB)
    assert [folder["path"].removeprefix("data/") for folder in calve.verify("out").manifest["folders"]] == [
        *("dpo/prose", "pretrain/code", "pretrain/math", "pretrain/prose", "sft/math", "sft/prose")
    ]
