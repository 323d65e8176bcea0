"""Arms as users write them, evaluation files as users have them, and the statistics."""

import random
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import calve
from calve.jobs.ablation import evaluation
from calve.jobs.ablation.arms import split_arm
from calve.jobs.ablation.evaluation import Evaluation, Item, exam_of, read_evaluations, searched_items
from calve.jobs.ablation.intervals import detectable, differences, estimate
from calve.jobs.ablation.presets import PRESETS
from calve.jobs.ablation.vocabulary import byte_tokenizer, stored_encoder
from calve.jobs.export.store import WorkStore
from calve.transforms.models.proxy import UNSCORED


@pytest.mark.parametrize(
    "text, ref, clauses",
    [
        ("2026-03-01 14:30", "2026-03-01 14:30", {}),
        ("v1 WHERE text LIKE '% mix it''s where %'", "v1", {"where": "text LIKE '% mix it''s where %'"}),
        ('v1 where "repeat" > 1 repeat 2', "v1", {"where": '"repeat" > 1', "repeat": "2"}),
        ("v1 where n IN (SELECT 1 where true)", "v1", {"where": "n IN (SELECT 1 where true)"}),
        ("mix mix en=1, fr=2 mix-by language", "mix", {"mix": "en=1, fr=2", "mix_by": "language"}),
    ],
)
def test_an_arm_is_a_ref_and_its_clauses(text, ref, clauses):
    assert split_arm(text) == (ref, clauses)


@pytest.mark.parametrize("text", ["v1 where", "v1 where a where b"])
def test_a_clause_stands_once_with_a_value(text):
    with pytest.raises(calve.UsageError, match="has `where`"):
        split_arm(text)


@pytest.mark.parametrize(
    "name, content, fields, question, target",
    [
        ("a.jsonl", '{"Content": "Some text.", "title": "T"}\n{"Content": ""}', [], None, "Some text."),
        ("a.txt", "Some text.", [], None, "Some text."),
        ("a.csv", "Question;Answer\nWhy?;Because.\n", [], "Why?", "Because."),
        ("a.csv", "Question,Best Answer,Incorrect Answers\nWhy?,Because.,No\n", [], "Why?", "Because."),
        (
            "a.json",
            '[{"question": "Which?", "choices": ["x", "y"], "answer": "B"}]',
            [],
            "Which?\n\nA. x\nB. y",
            "B. y",
        ),
        ("a.jsonl", '{"en": "Cat", "fr": "Chat"}', ["body", "EN, fr"], "Cat", "Chat"),
        ("a.jsonl", '{"en": "Cat", "fr": "Chat"}', ["fr"], None, "Chat"),
    ],
)
def test_a_file_is_texts_or_questions(project, name, content, fields, question, target):
    (found,) = read_evaluations([project.write(name, content)], fields)
    assert [(found.name, item.question, item.target) for item in found.items] == [("a", question, target)]


@pytest.mark.parametrize(
    "content, message",
    [
        ("", "a.jsonl has no text"),
        ('{"text": " "}', "a.jsonl has no text"),
        ('{"en": "Cat", "n": 1}', "has no text. Name .* with --fields. It has: en, n"),
        ('{"text": "a"}\n{"text": "b', "Cannot read record 2"),
        ('{"text": "a"}\n{"question": "b", "answer": "c"}', "both texts and questions"),
        ('{"text": "%s"}' % ("x" * 101), "over 100 characters"),
    ],
)
def test_a_file_that_cannot_be_scored_is_refused(project, content, message, monkeypatch):
    monkeypatch.setattr(evaluation, "MOST_CHARACTERS", 100)
    with pytest.raises(calve.UsageError, match=message):
        read_evaluations([project.write("a.jsonl", content)], [])


def test_a_folders_documents_are_one_set_and_its_other_files_each_one(project):
    project.records("evals/many.jsonl", ["One.", "Two."])
    for name in ("a.txt", "b.md", "README.md"):
        project.write(f"evals/{name}", f"In {name}.")
    found = read_evaluations([project.folder / "evals"], [])
    assert [(each.name, len(each.items)) for each in found] == [("many", 2), ("evals", 2)]
    assert searched_items(found) == searched_items(found[::-1]) and searched_items(found).texts.num_rows == 4


@pytest.mark.parametrize("question", [None, "A long question, which is never scored itself?"])
def test_each_byte_of_a_target_is_scored_once_after_the_byte_before_it(tmp_path, question):
    generator = random.Random(1)
    texts = [" ".join(f"é{generator.random()}" for _ in range(words)) for words in (1, 3, 200)] + ["x" * 31, "語" * 700]
    items = Evaluation("set", [Item(question, text, ()) for text in texts])
    with stored_encoder(WorkStore(tmp_path), byte_tokenizer()) as encoder:
        whole = exam_of(items, encoder, PRESETS["cpu"]).whole
        capped = exam_of(items, encoder, replace(PRESETS["cpu"], scored_bytes=1000))
    scored, first = whole.labels != UNSCORED, 256 if question is None else ord("\n")
    pairs = [pair for text in texts for pair in zip([first, *text.encode()], text.encode(), strict=False)]
    assert sorted(zip(whole.inputs[scored].tolist(), whole.labels[scored].tolist(), strict=True)) == sorted(pairs)
    assert whole.bytes == len(pairs) and 0 < capped.glance.bytes <= capped.whole.bytes < 3000


def test_an_interval_is_that_of_a_paired_t_test():
    first, second = [3.1, 3.3, 3.0, 3.4], [3.15, 3.42, 3.01, 3.47]
    for pairs, level in ((1, 0.95), (5, 0.99)):
        found = estimate(differences(first, second), pairs)
        assert (found.low, found.high) == pytest.approx(stats.ttest_rel(second, first).confidence_interval(level))


def test_noise_seldom_wins_and_a_difference_said_to_be_detectable_mostly_does():
    trials = np.random.default_rng(0).normal(size=(1000, 2, 5))
    assert 0.03 < np.mean([estimate(differences(*each)).sign != 0 for each in trials]) < 0.07
    size = np.mean([detectable(*each) for each in trials])
    assert 0.7 < np.mean([estimate(differences(first, second + size)).sign == 1 for first, second in trials]) < 0.85


def test_sets_with_one_stem_get_names_that_hold_no_path(project):
    paths = [project.records(name, ["One.", "Two."]) for name in ("a/x.jsonl", "b/x.jsonl", "b/x.json", "b/y.jsonl")]
    assert [each.name for each in read_evaluations([*paths, paths[0]], [])] == ["a/x", "x (2)", "x (3)", "y"]
