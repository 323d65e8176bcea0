"""All of an ablation but the network."""

import math
import sys
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
from counting_model import counted, counts_for_networks
from exported import byte_tokenizer
from helpers import Project, prose

import calve
from calve.jobs.ablation import ablate, presets
from calve.jobs.tasks import proxy_run
from calve.transforms.extras import require_installed
from calve.transforms.models.proxy import batches_of

TOKENS = 8192
HELD_OUT = [f"Held {n}: {prose(9000 + n, 2)}" for n in range(12)]
COLUMNS = "columns: {n: CAST(n AS BIGINT)}"


@pytest.fixture(scope="module")
def _standing_in():
    with counts_for_networks():
        yield


def made(folder):
    """v1 has the held-out texts among its own, and a copy of each tenth. In v2 the texts are backwards."""
    project = Project(folder)
    texts = [f"Text {n}: {prose(n, 2)}" for n in range(300)]
    texts += [*texts[::10], *(f"As it was put elsewhere. {text}" for text in HELD_OUT)]
    project.records("data/a.jsonl", [{"id": n, "text": text, "n": n} for n, text in enumerate(texts)])
    project.records("held.jsonl", HELD_OUT)
    byte_tokenizer(folder / "tokenizer")
    project.run("use: exact_dedup", source=COLUMNS)
    project.write("backwards.sql", "SELECT id, reverse(text) AS text FROM documents")
    project.run("use: exact_dedup", "sql: backwards.sql", source=COLUMNS)
    return project


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    return made(tmp_path_factory.mktemp("ablation"))


@pytest.fixture
def ablated(_standing_in, shared):
    def run(*arms, project=shared, **options):
        counted.seen = []
        usual = {"eval": project.folder / "held.jsonl", "tokenizer": project.folder / "tokenizer", "tokens": TOKENS}
        return project.corpus.ablate(*arms, **{**usual, "seeds": 2, "preset": "cpu", "workers": 1, **options})

    return run


def text_of(sequences):
    return bytes(min(token, 10) if token > 255 else token for token in sequences.ravel().tolist()).decode()


@pytest.mark.slow
def test_damage_loses_and_nothing_is_trained_twice(ablated, shared):
    result = ablated("main", "v1", seeds=3)
    assert (result.winner, result.runs_trained, result.tokens) == ("v1", 6, TOKENS)
    assert sorted(seen[:2] for seen in counted.seen) == [(seed, TOKENS) for seed in (0, 0, 1, 1, 2, 2)]
    (comparison,) = result.comparisons
    assert comparison.difference.high < 0 and comparison.detectable < -comparison.difference.mean
    assert "v1 wins" in repr(result) and "10 to 30 million parameters" in repr(result)

    again = ablated("v1", result.arms[0].snapshot_id, "v1 where n >= 0", seeds=3)
    assert (again.winner, again.runs_trained, counted.seen) == (None, 0, [])
    assert again.arms[0].score == again.arms[2].score == result.arms[1].score
    assert f"v1 is better than {result.arms[0].snapshot_id}." in again.notes
    assert "no detectable difference between v1 and v1 where n >= 0" in again.verdict
    assert again.comparisons[1].detectable > 0 and "gave every run the same tokens" in " ".join(again.notes)
    assert shared.values(f"SELECT winner FROM ablations WHERE ablation_id = '{result.ablation_id}'") == ["v1"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "arm, options",
    [
        ("v1 where n < 300", {}),
        ("v1 mix true=3,false=1 mix_by n % 2 = 0 where n < 300", {"mix": "true=3,false=1", "mix_by": "n % 2 = 0"}),
        ("v1 repeat 1 + n % 3 where n < 300", {"repeat": "1 + n % 3"}),
    ],
)
def test_a_run_reads_what_a_real_export_of_that_budget_holds(ablated, shared, tmp_path, arm, options):
    ablated(arm, arm, seed=7)
    budget, tokenizer = math.ceil(TOKENS * 1.02), shared.folder / "tokenizer"
    same = {"tokenizer": tokenizer, "sequence_length": presets.PRESETS["cpu"].context, "tokens": budget, "seed": 7}
    shared.corpus.export(tmp_path / "out", at="v1", where="n < 300", **same, **options)
    exported = np.array(pq.read_table(tmp_path / "out/data")["input_ids"].to_pylist())
    theirs, ours = (text_of(each).split("\n")[:-1] for each in (exported, counted.seen[0][2]))
    # They may fill the last of the budget with other documents.
    common = [text for text in ours if text in theirs and text]
    assert common == [text for text in theirs if text in ours and text] and len(common) >= len(set(ours)) - 5 > 30


def test_a_small_arm_repeats_and_says_so_but_never_holds_the_evaluation_texts(ablated):
    small = "v1 where n < 20 OR n >= 330"
    result = ablated(small, small, seed=20)
    assert result.arms[0].documents == 32 and 2 < result.arms[0].epochs < 4
    assert f"{small} is too small" in " ".join(result.notes)
    for _, count, sequences in counted.seen:
        assert count == TOKENS and "Held" not in text_of(sequences) and text_of(sequences).count("Text 3:") >= 2


@pytest.mark.slow
def test_a_random_drop_tells_a_rule_from_less_data_and_dedup_is_said_to_be_hidden(ablated):
    result = ablated("v1/ingest", "v1 where n < 100", random_drop=True, seed=30)
    assert [(arm.documents, arm.is_control) for arm in result.arms] == [(342, False), (100, False), (100, True)]
    assert 2.5 < result.arms[2].epochs / result.arms[0].epochs < 4.5
    assert (result.comparisons[1].first, result.comparisons[1].second) == (result.arms[2].name, "v1 where n < 100")
    assert "differ by dedup" in " ".join(result.notes)
    assert any("a random drop of the same size" in note for note in result.notes)


@pytest.mark.slow
def test_a_killed_ablation_resumes_and_keeps_its_versions_from_gc(ablated, tmp_path, monkeypatch):
    project = made(tmp_path)

    def dying(*arguments):
        if len(counted.seen) == 3:
            raise KeyboardInterrupt
        return counted(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(proxy_run, "train_proxy", dying)
        ablated("v1/ingest", "v2", project=project)
    assert not list(project.warehouse.rglob("scratch-*"))
    project.run("keep: n < 50", source=COLUMNS, accept_loss=True)
    assert project.corpus.gc(keep_versions=1, yes=True).versions == ()
    assert ablated("v1/ingest", "v2", project=project).runs_trained == 1
    project.corpus.purge("7", yes=True)
    assert "before a purge" in project.corpus.report(tmp_path / "report.html", at="v2").read_text()


@pytest.mark.slow
def test_results_are_in_the_report_and_the_card_without_what_is_private(ablated, shared, tmp_path):
    shared.corpus.tag("for-acme", at="v1")
    result = ablated("for-acme mix docs=1 where text NOT LIKE '%<b>Jane Roe%'", "v2", seed=40)
    whole = shared.corpus.report(tmp_path / "whole.html", at="v2").read_text()
    section = whole.partition(f'id="ablation-{result.ablation_id}"')[2].partition("</section>")[0]
    assert section.count("<polyline") == 2 and "&lt;b&gt;Jane Roe" in section
    assert f"{result.comparisons[0].difference.mean:+.4f}" in section
    shared.corpus.export(tmp_path / "out", at="v2")
    public = shared.corpus.report(tmp_path / "public.html", at="v2", text=False).read_text()
    for shown in (public, (tmp_path / "out/README.md").read_text()):
        assert f"{result.arms[1].score.mean:.4f}" in shown and "v1 mix docs=1 where text NOT LIKE" in shown
        assert "Jane" not in shown and "acme" not in shown and "held (texts)" not in shown
        assert "set #1" in shown


@pytest.mark.slow
def test_the_command_takes_many_files_and_names_the_winner(ablated, shared, capsys, monkeypatch):
    monkeypatch.chdir(shared.folder)
    shared.records("asked.jsonl", [{"question": text[:90], "answer": text[90:]} for text in HELD_OUT])
    flags = "--tokens", "8.2k", "--seeds", 3, "--tokenizer", "tokenizer", "--workers", 1, "--json"
    found = replace(shared, capsys=capsys).cli("ablate", "v2", "v1", "--eval", "held.jsonl", "asked.jsonl", *flags).json
    assert found["winner"] == "v1" and [each["kind"] for each in found["sets"]] == ["texts", "answers"]
    assert list(found["arms"][0]["scores"]) == ["held", "asked"]


@pytest.mark.parametrize(
    "arms, options, message",
    [
        (["v1"], {}, "compares 2 to 20 arms"),
        (["v1", "v1 where n < 0"], {}, "The arm 'v1 where n < 0' has no valid documents"),
        (["v1", "v1 where n >= 330"], {}, "its documents overlap the evaluation texts"),
        (["v1", "v1 where m < 0"], {}, "In the arm 'v1 where m < 0'"),
        (["v1", "v1 mix dogs=1"], {}, "no documents of 'dogs'. Did you mean 'docs'"),
        (["v1", "v1 where n = 1"], {"tokens": "100k"}, "far too small"),
        (["v1", "v2"], {"random_drop": True}, "no drop to imitate"),
        (["v1", "v2"], {"seeds": 1}, "One seed gives no interval"),
        (["v1", "v2"], {"tokens": "a few"}, "--tokens is a number"),
        (["v1", "v2"], {"preset": "gpu", "tokens": None}, "no GPU here"),
    ],
)
def test_a_mistake_is_found_before_any_training(ablated, arms, options, message, monkeypatch):
    monkeypatch.setattr("calve.jobs.engines.local.visible_gpus", list)
    with pytest.raises(calve.UsageError, match=message):
        ablated(*arms, **{"seed": 50, **options})
    assert counted.seen == []


def test_a_missing_extra_is_named(shared, monkeypatch):
    monkeypatch.setattr(ablate, "require_installed", require_installed)
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(calve.UsageError, match=r"needs the torch package.*\[models\]"):
        shared.corpus.ablate("v1", "v2", eval=shared.folder / "held.jsonl")


def test_each_row_of_a_batch_reads_on_in_the_exports_order():
    preset = replace(presets.PRESETS["cpu"], batch=2, context=1, tokens=6)
    assert batches_of(np.arange(9).reshape(9, 1), preset)[:, :, 0].tolist() == [[0, 4], [1, 5], [2, 6]]
