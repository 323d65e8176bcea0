"""`calve train`, the `fasttext` stage, and DSIR: all that learns without torch."""

import itertools
import json
import math
import random
import re
from collections import Counter

import fasttext
import numpy as np
import pytest
import spies
import threadpoolctl
from helpers import Project, computed, numbered, prose

from calve import CalveError, UsageError
from calve.transforms.models import train_fasttext
from calve.transforms.models.fasttext_format import END_OF_LINE, pair_buckets, word_hash, write_linear
from calve.transforms.models.trained import SIGNIFICANCE, Examples, p_value
from calve.transforms.stages.language import default_model

LAW = "court plaintiff statute appeal hereby judgment défense"
N = "columns: {n: n}"
POSITIVE, NEGATIVE = (f"SELECT text FROM documents WHERE n {sign} 0" for sign in (">", "="))


def legal(seed, words):
    return " ".join([prose(seed, 3), *random.Random(seed).choices(LAW.split(), k=words)])


@pytest.fixture
def labelled(project):
    project.records("data/a.jsonl", [{"text": legal(seed, n := seed % 3 * 6), "n": n} for seed in range(90)])
    return project.run(source=N)


@pytest.mark.slow
def test_a_trained_model_scores_the_corpus_and_keeps_its_snapshot(project, labelled):
    outcome = project.cli("train", "law", "--positive", POSITIVE, "--negative", NEGATIVE, "--json").json
    assert outcome["figures"]["auc"] == 1 and outcome["examples"] + outcome["held_out"] == 90
    assert json.loads((project.folder / "law/training.json").read_text())["snapshot_id"] == str(labelled.snapshot_id)

    project.run("{use: fasttext, name: law, with: {model: law}}", source=N)
    assert project.rows("SELECT DISTINCT n > 0, law_score > 0.5, law_label FROM documents ORDER BY 1") == [
        (False, False, "negative"),
        (True, True, "positive"),
    ]
    project.corpus.gc(keep_versions=1, yes=True)
    assert project.rows("SELECT snapshot_id, revision FROM models") == [(labelled.snapshot_id, outcome["revision"])]
    assert project.values("SELECT count(*) FROM documents", at=labelled.snapshot_id) == [90]
    with pytest.raises(UsageError, match="never overwrites"):
        project.corpus.train("law", score="n")


@pytest.mark.slow
def test_the_dclm_recipe_takes_a_model_from_where_the_command_is_typed(project, labelled):
    project.corpus.train("law", positive=POSITIVE, negative=NEGATIVE)
    settings = {
        "dclm.model": "law",
        "dclm.label": "positive",
        "dclm_quality.min_score": 0.5,
        "gopher_quality.min_words": 9,
    }
    project.corpus.run("dclm", inputs="data", settings=settings, workers=1)
    judged = "SELECT DISTINCT is_valid, (metadata ->> 'n') <> '0' AS law FROM documents WHERE dclm_score IS NOT NULL"
    assert sorted(project.rows(judged)) == [(False, False), (True, True)]


@pytest.mark.slow
def test_a_score_is_learned_on_its_own_scale(project, labelled):
    trained = project.corpus.train("graded", score="n")
    assert trained.figures["pearson"] > 0.9 and trained.figures["rmse"] < 2


@pytest.mark.slow
def test_a_model_of_random_labels_is_not_recommended(project, labelled):
    coin = "SELECT text FROM documents WHERE hash_fraction(text, 1) {} 0.5"
    said = project.cli("train", "noise", "--positive", coin.format("<"), "--negative", coin.format(">=")).out
    assert "no better than chance" in said and "use: fasttext" not in said
    said = project.cli("train", "law", "--positive", POSITIVE, "--negative", NEGATIVE).out
    assert "chance" not in said and "use: fasttext" in said


@pytest.mark.parametrize(("count", "grades"), [(6, 2), (20, 2), (200, 2), (20, 5), (8, 1000)])
def test_guesses_seldom_pass_as_better_than_chance(count, grades):
    generator = np.random.default_rng(0)
    examples = Examples([""] * count, np.arange(count, dtype=float) % grades, grades > 2)
    assert sum(p_value(examples, generator.random(count)) < SIGNIFICANCE for _ in range(400)) <= 10
    assert (p_value(examples, examples.targets + generator.random(count) / 2) < SIGNIFICANCE) == (count > 6)
    assert p_value(examples, -examples.targets) > 0.9 and p_value(examples, np.ones(count)) == 1


def test_fitting_uses_one_thread(tmp_path, monkeypatch):
    minimize, threads = train_fasttext.optimize.minimize, set()

    def watched(*arguments, **options):
        threads.update(pool["num_threads"] for pool in threadpoolctl.threadpool_info())
        return minimize(*arguments, **options)

    monkeypatch.setattr(train_fasttext.optimize, "minimize", watched)
    with threadpoolctl.threadpool_limits(2):
        train_fasttext.train_fasttext(Examples([prose(n, 1) for n in range(10)], np.arange(10.0), True), tmp_path, 0)
    assert threads == {1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Say what to learn"),
        ({"positive": POSITIVE}, "Say what to learn"),
        ({"score": "SELECT text FROM documents"}, "must return `text` and a number named `score`"),
        ({"positive": POSITIVE, "negative": POSITIVE}, "--positive and --negative overlap.* give 0 distinct texts"),
        ({"score": "m"}, "no column 'm'"),
    ],
)
def test_wrong_training_requests_leave_nothing(project, labelled, options, message):
    with pytest.raises(UsageError, match=message):
        project.corpus.train("model", **options)
    assert not (project.folder / "model").exists()


def test_the_library_reads_written_models_as_they_were_fitted(tmp_path):
    words, weights = [END_OF_LINE, "café", "b"], np.random.default_rng(0).normal(size=3 + 101)
    write_linear(tmp_path / "m.bin", words, weights, ("yes", "no"))
    pairs = pair_buckets(np.array([word_hash(word) for word in ("café", "unknown", "b", END_OF_LINE)]), 101)
    expected = 1 / (1 + math.exp(-weights[[1, 2, 0, *(pairs + 3)]].mean()))
    found = dict(zip(*fasttext.load_model(str(tmp_path / "m.bin")).predict("café unknown b", k=2), strict=True))
    assert found["__label__yes"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.slow
def test_any_fasttext_model_scores_as_in_the_library_and_a_fatal_text_is_marked(project, monkeypatch):
    texts = ["Le chat dort\nsur la table.", *(prose(seed, 1) for seed in range(8))]
    project.records("data/a.jsonl", [*texts, f"{spies.FATAL} text"])
    spies.install(monkeypatch.setattr, project.folder / "calls")
    result = project.run(f"{{use: fasttext, with: {{model: {default_model()}, label: fr, max_errors: 0.1}}}}")
    assert computed(result)["fasttext"] == 10
    found = {
        text: rest
        for text, *rest in project.rows("SELECT text, fasttext_score, fasttext_label, fasttext_error FROM documents")
    }
    (_,), (expected,) = fasttext.load_model(str(default_model())).predict("Le chat dort sur la table.")
    assert found[texts[0]] == [pytest.approx(expected), "fr", None]
    assert {text for text, row in found.items() if row[2]} == {"fatal text"}
    with pytest.raises(UsageError, match="no label 'french'"):
        project.run(f"{{use: fasttext, with: {{model: {default_model()}, label: french}}}}")
    with pytest.raises(UsageError, match="not a fastText classifier"):
        project.run("{use: fasttext, with: {model: job.yaml}}")


@pytest.mark.slow
def test_dsir_weights_are_sums_of_log_ratios(project, small_shards):
    def features(text):
        words = re.findall(r"\w+", text.lower())
        return [*words, *itertools.pairwise(words)]

    sides = [legal(1, 30), legal(2, 9)], [prose(3), prose(4), "Too short."]
    counted = [Counter(each for text in side for each in features(text)) for side in sides]
    shares = [{key: count / side.total() for key, count in side.items()} for side in counted]
    texts = [*sides[0], *sides[1]]
    expected = [
        sum(
            math.log(shares[0].get(each, 0) + 1e-8) - math.log(shares[1].get(each, 0) + 1e-8) for each in features(text)
        )
        for text in texts
    ]
    rows = [{"id": str(at), "text": text, "n": at} for at, text in enumerate(texts)]
    project.records("data/a.jsonl", rows)
    options = f"target: n < {len(sides[0])}, buckets: {2**22}, min_words: 3"
    project.run(f"{{use: dsir, with: {{{options}}}}}", source=N)
    assert project.values("SELECT importance FROM documents ORDER BY n") == [*map(pytest.approx, expected[:-1]), None]


@pytest.mark.slow
def test_dsir_weights_do_not_depend_on_shards_and_parts(project, request):
    whole = Project(project.folder / "whole")
    for each in (whole, project):
        each.records("data/a.jsonl", numbered(300))
        each.run("{use: dsir, with: {target: n < 90, min_words: 1, buckets: 500}}", source=N)
        request.getfixturevalue("small_shards"), request.getfixturevalue("small_parts")
    assert project.values("SELECT count(DISTINCT shard) FROM documents")[0] > 8
    assert project.everything() == whole.everything()


@pytest.mark.slow
def test_resampling_draws_what_is_like_the_target(project, small_shards):
    rows = [
        {"text": legal(seed, 200 * (seed % 5 == 0)), "n": int(seed % 5 == 0) + (seed % 10 == 0)} for seed in range(200)
    ]
    project.records("data/a.jsonl", rows)
    stages = "{use: dsir, with: {target: n = 2, min_words: 5}}", "{use: resample, where: n < 2}"
    project.run(*stages, source=N)
    assert project.rows("SELECT n, count(*) FROM documents WHERE is_valid GROUP BY n ORDER BY n") == [(1, 18), (2, 20)]
    with pytest.raises(CalveError, match="picks 0 of 200"):
        project.run("{use: dsir, with: {target: n = 3}}", source=N)
