import json
import re

import pyarrow as pa
import pytest
from helpers import ROOT, prose
from hypothesis import given
from hypothesis import strategies as st

import calve
from calve.transforms.kernels import overlap
from calve.transforms.stages.decontaminate import decontaminate, prepare

QUESTION = (
    "Renée's bakery sells 1,200 half-price rolls each week, and gives away a tenth of them. "
    "How many rolls are paid for in four weeks?"
)
CODE = "def count_odd_items(all_items):\n    return sum(1 for item in all_items if item % 2 == 1)"
SHORT = "Which small river runs through the capital of Niger?"
CHINESE = "小明每天早上步行到学校需要二十分钟，放学后骑自行车回家需要八分钟，他一周在路上花多少时间？"
ITEMS = [
    {"id": "rolls", "question": QUESTION, "answer": "4320", "source": prose("source")},
    {"id": "odd", "question": CODE, "answer": "Yes"},
    {"id": "river", "question": SHORT, "answer": "I have no comment"},
    {"id": "walk", "question": CHINESE, "answer": " ".join(map(str, range(20)))},
    {"id": "tiny", "question": "Why?", "answer": "Because"},
]


@pytest.fixture
def quiz(project):
    return project.records("quiz.jsonl", ITEMS)


def run(texts, benchmarks, **options):
    batch = pa.table({"text": pa.array(texts, pa.string()), "structure": pa.nulls(len(texts), pa.string())})
    result = decontaminate(batch, benchmarks=benchmarks, **options)
    return [
        {name.removeprefix("contamination_"): value for name, value in row.items()}
        for row in pa.table(result).to_pylist()
    ]


@pytest.mark.parametrize(
    "change",
    [
        str,
        str.upper,
        lambda text: text.replace(" ", " \n\xa0").replace("é", "e\u0301").replace("a", "a\xad"),
        lambda text: re.sub(r"[^\w\s]|_", "", text),
        lambda text: re.sub(r"[^\w\s]|_", " ", text),
    ],
)
def test_items_are_found_whatever_their_case_spacing_and_punctuation(quiz, change):
    rows = run([f"{prose(1)} {change(item['question'])} {prose(2)}" for item in ITEMS[:4]], [quiz])
    # Where words are run together, some n-grams no longer begin and end at a word's edge.
    assert min(row.pop("overlap") for row in rows) > 0.7
    assert rows == [
        {
            "benchmark": "quiz",
            "item": name,
            "matches": [f"quiz:{name}"],
            "filter_reason": "contaminated_quiz",
        }
        for name in ("rolls", "odd", "river", "walk")
    ]


def test_what_is_not_contamination(quiz):
    twelve_words = " ".join(QUESTION.split()[6:18])
    texts = [twelve_words, SHORT.replace("Niger", "Nigeria"), SHORT[6:], "I have no comment. Why? Because", "", None]
    texts += [ITEMS[0]["source"], ITEMS[3]["answer"], CHINESE[:20]]
    clean = {"benchmark": None, "item": None, "overlap": 0, "matches": None, "filter_reason": None}
    assert run(texts, [quiz]) == [clean] * len(texts)
    assert run([], [quiz]) == []
    assert run([twelve_words], [quiz], ngram=12)[0]["item"] == "rolls"
    assert run(["Where does the river Niger end"], [quiz], min_words=4)[0]["item"] is None


def test_overlap_is_the_share_of_words_and_coverage_is_its_threshold(quiz):
    words = QUESTION.split()  # 27 words, counting those that punctuation splits.
    texts = [" ".join(words[-13:]), " ".join(words[-14:]), f"{' '.join(words[:7])} x {' '.join(words[-8:])} {SHORT}"]
    assert [row["overlap"] for row in run(texts[:2], [quiz])] == [13 / 27, 14 / 27]
    rows = run(texts, [quiz], ngram=8, min_coverage=0.5)
    assert [row["matches"] for row in rows] == [None, ["quiz:rolls"], ["quiz:river", "quiz:rolls"]]


def test_cutting(quiz):
    texts = [f"Before.\n“{QUESTION}”\nBetween. {CHINESE}好的", f"{SHORT} - {CODE}", "Clean."]
    assert [(row["text"], row["filter_reason"]) for row in run(texts, [quiz], mode="cut")] == [
        ("Before.\n\nBetween. 好的", None),
        ("", "contaminated_quiz"),
        (None, None),
    ]
    assert run([f"one two {SHORT[:-1]} three four"], [quiz], mode="cut", margin=5)[0]["text"] == "onee four"
    part = " ".join(QUESTION.split()[-9:])
    assert run([f"{part} {SHORT}"], [quiz], mode="cut", ngram=8, min_coverage=0.5)[0]["text"] == f"{part} "


def test_fields_can_be_chosen_and_nested(project):
    item = {"turns": [{"role": "user", "content": QUESTION}], "choices": {"text": ["no", SHORT]}, "hint": CODE}
    path = project.records("deep.jsonl", [{"other": "A first record"}, item])
    for fields, expected in ((None, ["2", "2", "2"]), (["turns.content", "choices"], ["2", "2", None])):
        benchmark = {"path": path, "fields": fields} if fields else path
        assert [row["item"] for row in run([QUESTION, SHORT, CODE], [benchmark])] == expected


def test_the_files_of_a_folder_are_benchmarks_unless_it_is_named(project):
    project.records("evals/a/test.jsonl", [QUESTION])
    project.records("evals/b/test.jsonl", [QUESTION])
    project.records("evals/v1.5.jsonl", [QUESTION])
    project.write("evals/README.md", "About these")
    folder = project.folder / "evals"
    assert run([QUESTION], [folder])[0]["matches"] == ["a/test:1", "b/test:1", "v1.5:1"]
    assert run([QUESTION], [{"path": folder, "name": "all"}])[0]["matches"] == [
        "all:test/1",
        "all:test/1#2",
        "all:v1.5/1",
    ]


ASK = "Read the question below with care, think it through one step at a time, and answer on the last line."


def words_of(number, count=20):
    return " ".join(f"word{number}x{at}" for at in range(count))


@pytest.mark.parametrize(
    "item",
    [
        lambda own: {"question": f"{ASK} What {own}"},
        lambda own: {"question": f"What {own} {ASK}"},
        lambda own: {"instruction": ASK, "question": f"What {own}"},
    ],
)
@pytest.mark.parametrize(("sharing", "others"), [(5, 0), (6, 5), (51, 200)])
def test_a_shared_instruction_is_no_evidence(project, item, sharing, others):
    items = [item(words_of(n)) for n in range(sharing)] + [{"question": words_of(-n)} for n in range(1, others + 1)]
    texts = [ASK, f"{ASK} What {words_of(3, 2)} else? word3x19 {ASK}", " ".join(items[3].values()), words_of(2)]
    rows = run(texts, [project.records("exam.jsonl", items)])
    assert [row["matches"] for row in rows] == [None, None, ["exam:4"], ["exam:3"]]
    assert rows[2]["overlap"] == 1


def test_an_item_with_few_words_of_its_own_must_match_whole(project):
    items = [f"{ASK} Add {n % 10}. {QUESTION} Take away {n // 10}." for n in range(100)]
    rows = run([items[42], f"{ASK} Add 2. {QUESTION}"], [project.records("sums.jsonl", items)])
    assert [row["matches"] for row in rows] == [["sums:43"], None]


def test_a_passage_with_several_questions_and_a_repeated_item_are_still_found(project):
    reading = [{"passage": words_of(n // 20), "question": words_of(-n - 1)} for n in range(40)]
    benchmarks = [project.records("reading.jsonl", reading), project.records("again.jsonl", [QUESTION] * 60)]
    benchmarks += [project.records("asks.jsonl", [f"{ASK} {words_of(n + 9)}" for n in range(9)])]
    benchmarks += [project.records("prompts.jsonl", [ASK])]
    rows = run([words_of(1), QUESTION[20:], ASK], benchmarks)
    assert [(row["benchmark"], len(row["matches"])) for row in rows] == [("reading", 20), ("again", 60), ("prompts", 1)]


def test_planning_builds_no_index(quiz, monkeypatch):
    monkeypatch.delattr(overlap, "grams_of")
    assert prepare([quiz], "drop", 12, 8, 0).pins["benchmarks"]["quiz"]["items"] == 5


def test_short_texts_are_counted(quiz):
    counts = {"fields": ["question", "answer"], "items": 5, "items_skipped": 1, "texts": 10, "texts_skipped": 6}
    prepared = prepare([quiz], "drop", 13, 8, 0)
    assert prepared.pins["benchmarks"] == {"quiz": counts}
    assert re.fullmatch("6 of the 10 texts of 'quiz' are too short.* 1 of its 5 items.", *prepared.warnings)


def test_in_a_job_with_the_documented_report(project, quiz):
    project.records("data/a.jsonl", [f"{QUESTION} {CODE}", f"{prose(1)} {CODE}", prose(2)])
    project.records("code.jsonl", [{"task_id": "Code/0", "prompt": CODE, "note": prose(2)}])
    stage = "{use: decontaminate, with: {benchmarks: [quiz.jsonl, {path: code.jsonl, fields: [prompt]}]}}"
    assert project.run(stage).stages[-1].documents_out == 1
    (report,) = re.findall(r'calve sql "(.*?)"', (ROOT / "docs" / "decontamination.md").read_text(), re.DOTALL)
    assert project.rows(report) == [("code", 2, 1), ("quiz", 2, 2)]
    assert QUESTION not in json.dumps(project.values("SELECT definition FROM definitions"), ensure_ascii=False)

    project.records("code.jsonl", [{"prompt": prose(2)}])
    assert project.run(stage, accept_loss=True).stages[-1].documents_out == 0


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", "[b.jsonl]", "b.jsonl has no test items"),
        ('{"q": "Too short"}', "[quiz.jsonl, b.jsonl]", "Every text of 'b' is too short"),
        ('{"q": "One"}\n{"q": broken}\n{"q": "Three"}', "[b.jsonl]", "Cannot read record 2 of"),
        ("", "[{path: quiz.jsonl, fields: [qestion]}]", "Did you mean 'question'"),
        ("", "[{path: quiz.jsonl, field: [question]}]", "not permitted: 'field'"),
        ("", "[quiz.jsonl, quiz.jsonl]", "Two benchmarks are named"),
        ("", "[]", "`benchmarks` is empty"),
        ("", "[nowhere.jsonl]", "nowhere.jsonl"),
        ("", "[quiz.jsonl], margin: 9", "Add `mode: cut`"),
    ],
)
def test_mistakes_are_found_before_any_work(project, quiz, content, options, message):
    project.records("data/a.jsonl", ["A text."])
    project.write("b.jsonl", content)
    with pytest.raises(calve.UsageError, match=r"job\.yaml:4") as raised:
        project.run("{use: decontaminate, with: {benchmarks: " + options + "}}")
    assert message in str(raised.value)


_TEXTS = st.lists(
    st.lists(st.sampled_from(["abcdefg", "ABCDEFG", "abcd", "efg", "123456", " ", " ", "-", ". "]), max_size=30).map(
        "".join
    ),
    min_size=1,
    max_size=3,
)


@given(_TEXTS, _TEXTS)
def test_the_kernel_agrees_with_a_plain_search(items, others):
    grams = set()
    for words in (re.findall(r"\w+", item.lower()) for item in items):
        size = min(3, len(words))
        grams |= {"".join(words[at : at + size]) for at in range(len(words) - size + 1) if size >= 2}
    grams = {gram for gram in grams if len(gram) >= overlap.OPENING and not gram.isdigit()}
    texts, expected = [*others, *(f"{other} {item.replace('-', '')}" for other in others for item in items)], []
    for row, text in enumerate(texts):
        words = list(re.finditer(r"\w+", text.lower()))
        for first in range(len(words)):
            for last in range(first, len(words)):
                if "".join(word[0] for word in words[first : last + 1]) in grams:
                    expected.append([row, words[first].start(), words[last].end()])
    index = overlap.index_of(overlap.grams_of(pa.array(items), 3, 2))
    assert overlap.find_grams(pa.array(texts), index)[:, [0, 2, 3]].tolist() == expected


def test_a_chat_is_dropped_if_cutting_each_message_would_leave_the_item(project, quiz):
    words = SHORT.split()
    said = {"split": (" ".join(words[:4]), " ".join(words[4:])), "whole": (f"Tell me. {SHORT}", "No.")}
    project.records(
        "data/a.jsonl",
        [
            {"id": name, "messages": [{"role": "user", "content": one}, {"role": "assistant", "content": other}]}
            for name, (one, other) in said.items()
        ],
    )
    project.run("{use: decontaminate, with: {benchmarks: [quiz.jsonl], mode: cut}}")
    assert project.rows("SELECT filter_reason, contains(text, 'Niger') FROM documents ORDER BY source_id") == [
        ("contaminated_quiz", True),
        (None, False),
    ]
