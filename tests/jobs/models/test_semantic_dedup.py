"""What `semantic_dedup` must keep apart, and what it must still find, with the default model."""

import json

import pytest
from helpers import ROOT, prose

pytestmark = pytest.mark.models
PARAGRAPHS = [json.loads(line)["original"] for line in (ROOT / "benchmarks/paraphrases.jsonl").read_text().splitlines()]
SHARED = " ".join(PARAGRAPHS[:7])
SHORT = ["Glaciers carve valleys", "Bread needs yeast", "The capital of France is Paris", "The capital of Peru is Lima"]
SYNONYMS = {"and": "plus", "the": "this", "to": "towards", "is": "remains"}


def pairs_folded(project, records):
    project.records("data/a.jsonl", [{"n": n, **record} for n, record in enumerate(records)])
    project.run("{use: semantic_dedup, with: {prefer: n}}", source="columns: {n: n}")
    return project.rows("SELECT a.n, b.n AS kept FROM documents a JOIN documents b ON a.duplicate_of = b.id ORDER BY 1")


def test_texts_that_share_only_their_surroundings_stay(project):
    without_stops, brief = SHARED.replace(".", ""), " ".join(PARAGRAPHS[8].split()[:28])
    layouts = [f"{SHARED} {{}}", f"{{}} {SHARED}", f"{SHARED} {{}} {PARAGRAPHS[7]}", f"{without_stops} {{}} again"]
    texts = [layout.format(f"{text} {n}") for n, layout in enumerate([*layouts, f"{brief} {{}}"]) for text in SHORT]
    folded = pairs_folded(project, [{"text": text} for text in texts])
    assert [(gone, kept) for gone, kept in folded if gone % len(SHORT) != kept % len(SHORT)] == []


def test_chats_with_one_system_prompt_stay_and_a_copy_goes(project):
    def chat(question):
        turns = {"system": SHARED, "user": f"Is it true? {question}.", "assistant": "Yes."}
        return {"messages": [{"role": role, "content": content} for role, content in turns.items()]}

    assert pairs_folded(project, [chat(text) for text in [*SHORT, SHORT[1].upper()]]) == [(4, 1)]


def test_long_texts_of_one_kind_stay_and_copies_go(project):
    original = " ".join(PARAGRAPHS[10:20])
    edited = " ".join(SYNONYMS.get(word, word) for at, word in enumerate(original.split()) if at % 13 != 5)
    same_start = " ".join([*PARAGRAPHS[10:17], *PARAGRAPHS[20:23]])
    texts = [original, prose(1, 60), prose(2, 60), same_start, edited, edited, ""]
    assert pairs_folded(project, [{"text": text} for text in texts]) == [(4, 0), (5, 0)]
