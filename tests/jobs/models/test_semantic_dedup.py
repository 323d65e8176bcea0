"""What `semantic_dedup` must keep apart, and what it must still find, with the default model."""

import json

import pytest
from helpers import ROOT, prose

from calve.transforms.hub import download
from calve.transforms.models.legibility import Legibility

pytestmark = pytest.mark.models
PARAGRAPHS = [json.loads(line)["original"] for line in (ROOT / "benchmarks/paraphrases.jsonl").read_text().splitlines()]
SHARED = " ".join(PARAGRAPHS[:7])
SHORT = ["Glaciers carve valleys", "Bread needs yeast", "The capital of France is Paris", "The capital of Peru is Lima"]
SYNONYMS = {"and": "plus", "the": "this", "to": "towards", "is": "remains"}
FOREIGN = [
    *("วันนี้อากาศร้อนมากและฝนไม่ตกเลย", "รัฐบาลประกาศขึ้นภาษีรถยนต์ในปีหน้า", "ថ្ងៃនេះអាកាសធាតុក្តៅណាស់", "መንግስት አዲስ የግብር ህግ አወጣ።"),
    *(
        "Η κυβέρνηση ανακοίνωσε νέους φόρους.",
        "Вчера шёл сильный снег.",
        "정부는 세금을 인상할 계획입니다.",
        "熊猫喜欢吃竹子。",
    ),
]
FINNISH = [
    "Hallitus ilmoitti tiistaina korottavansa polttoaineveroa ensi vuoden alusta, ja oppositio arvosteli päätöstä.",
    "Kalakeittoon tarvitaan perunoita, porkkanaa, sipulia sekä tuoretta lohta, joka lisätään kattilaan viimeisenä.",
]
NOTES = "SELECT semantic_note FROM documents ORDER BY n"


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


def test_what_the_model_cannot_read_stays_and_is_marked(project):
    behind_english = [f"{SHARED} {' '.join([text] * 8)}. {SHARED}" for text in FOREIGN[:2]]
    assert pairs_folded(project, [{"text": text} for text in [*FOREIGN, *behind_english]]) == []
    assert project.values(NOTES) == [*["unreadable"] * len(FOREIGN), None, "unreadable_difference"]


def test_a_language_that_is_read_in_fragments_is_not_judged(project):
    project.records("data/a.jsonl", [{"n": n, "text": " ".join([text] * 4)} for n, text in enumerate(FINNISH)])
    project.run("{use: semantic_dedup, with: {prefer: n, threshold: 0.5}}", source="columns: {n: n}")
    assert project.values(NOTES) == [None, "unreadable_difference"]


def test_a_multilingual_model_reads_other_languages():
    reader = Legibility(download("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", None).path)
    assert [text for text in FOREIGN + FINNISH if not (reader.can_read(text) and reader.knows_words(text))] == []


def test_short_opposites_and_close_copies_stay_with_their_cosine(project):
    pairs = [
        ("Aspirin is safe to take during pregnancy.", "Taking aspirin while pregnant is not safe."),
        ("How do I turn a list into a set?", "How do I turn a set into a list?"),
        ("The result of the match made me feel 😀", "The result of the match made me feel 😢"),
        (PARAGRAPHS[0], f"{PARAGRAPHS[0]} Share this article."),
    ]
    assert pairs_folded(project, [{"text": text} for pair in pairs for text in pair]) == []
    assert project.values(NOTES) == [None, "too_little_evidence"] * len(pairs)
    assert project.values("SELECT n FROM documents WHERE semantic_similarity > 0.9 ORDER BY n") == [1, 3, 5, 7]
