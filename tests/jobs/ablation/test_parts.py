"""Arms as users write them, evaluation files as users have them, and the statistics."""

import random
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import calve
from calve.jobs.ablation import evaluation
from calve.jobs.ablation.arms import split_arm
from calve.jobs.ablation.evaluation import Evaluation, Item, read_evaluations, searched_items
from calve.jobs.ablation.exams import exam_of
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
        ("a.txt", "A <p> is a paragraph.", [], None, "A <p> is a paragraph."),
        ("a.html", "<html><nav><a href=/>Home</a></nav><main><p>Some <b>text</b>.</main>", [], None, "Some text."),
        ("a.jsonl", '{"html": "<p>Some <b>text</b>.</p>"}', [], None, "Some text."),
        ("a.csv", "Question;Answer\nWhy?;Because.\n", [], "Why?", "Because."),
        ("a.csv", "Question,Best Answer,Incorrect Answers\nWhy?,Because.,No\n", [], "Why?", "Because."),
        (
            "a.json",
            '[{"question": "Which?", "choices": ["x", "y"], "answer": "B"}]',
            [],
            "Which?",
            "y",
        ),
        ("a.jsonl", '{"en": "Cat", "fr": "Chat"}', ["EN, fr"], "Cat", "Chat"),
        ("a.jsonl", '{"en": "Cat", "fr": "Chat"}', ["fr"], None, "Chat"),
    ],
)
def test_a_file_is_texts_or_questions(project, name, content, fields, question, target):
    (found,) = read_evaluations([str(project.write(name, content))], fields)
    assert [(found.name, item.question, item.target) for item in found.items] == [("a", question, target)]


@pytest.mark.parametrize(
    "content, message",
    [
        ("", "a.jsonl has no text"),
        ('{"text": " "}', "a.jsonl has no text"),
        ('{"en": "Cat", "n": 1}', "has no text. Its fields are: en, n"),
        ('{"text": "a"}\n{"text": "b', "Cannot read record 2"),
        ('{"text": "a"}\n{"question": "b", "answer": "c"}', "both texts and questions"),
        ('{"text": "%s"}' % ("x" * 101), "over 100 bytes"),
    ],
)
def test_a_file_that_cannot_be_scored_is_refused(project, content, message, monkeypatch):
    monkeypatch.setattr(evaluation, "MOST_BYTES", 100)
    with pytest.raises(calve.UsageError, match=message):
        read_evaluations([str(project.write("a.jsonl", content))], [])


def test_a_folders_documents_are_one_set_and_its_other_files_each_one(project):
    project.records("evals/many.jsonl", ["One.", "Two."])
    for name in ("a.txt", "b.md", "README.md"):
        project.write(f"evals/{name}", f"In {name}.")
    found = read_evaluations(["evals"], [])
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


def test_a_set_has_the_name_that_it_is_given_or_one_that_tells_it_apart(project):
    for name in ("a/x.jsonl", "b/x.jsonl", "b/k=y.jsonl"):
        project.records(name, ["One.", "Two.", {"title": "No text"}])
    found = read_evaluations(["a/x.jsonl", "b/x.jsonl", "a/x.jsonl", "b/k=y.jsonl", "both=b"], [])
    assert [each.name for each in found] == ["a/x.jsonl", "b/x.jsonl", "k=y", "both"]
    assert [(each.is_named, len(each.items), each.unscored) for each in found[2:]] == [(False, 2, 1), (True, 4, 2)]


@pytest.mark.parametrize(
    "choices, answers, fields, outcome",
    [
        ("xyz", [0, 1], ["ctx,endings,label"], ["x", "y"]),
        ("xyz", ["3", "1"], ["ctx,endings,label"], ["z", "x"]),
        ("123", [0, 2], ["ctx,endings,label"], ["1", "3"]),
        ("xyz", [1, 2], ["ctx,endings,label"], "from 0 or from 1"),
        ("xyz", [0, 3], ["ctx,endings,label"], "could name more than one option"),
        ("xyz", [0, 1], ["ctx,endings"], "'endings' is a list"),
        ("xyz", [0, 1], ["ctx,typo"], "No evaluation file has the fields"),
    ],
)
def test_an_answer_that_is_a_position_counts_as_the_file_shows(project, choices, answers, fields, outcome):
    project.records("a.jsonl", [{"ctx": "So", "endings": list(choices), "label": each} for each in answers])
    if isinstance(outcome, str):
        with pytest.raises(calve.UsageError, match=outcome):
            read_evaluations(["a.jsonl"], fields)
    else:
        assert [item.target for item in read_evaluations(["a.jsonl"], fields)[0].items] == outcome
