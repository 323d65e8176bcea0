"""`substring_dedup` cuts the windows that a plain search finds earlier, and no others."""

import random

import numpy as np
import pyarrow as pa
import pytest
from helpers import computed, prose
from hypothesis import given
from hypothesis import strategies as st

import calve
from calve.jobs.explore.edits import text_edits
from calve.transforms.dedup.cuts import without_passages
from calve.transforms.kernels.passages import runs_of

LENGTH = 60
STAGE = f"{{use: substring_dedup, with: {{min_bytes: {LENGTH}}}}}"


def words(start, count):
    return " ".join(f"w{n}" for n in range(start, start + count))


def repeats(texts):
    """Each text's spans that are covered by windows which occur before."""
    first, found = {}, []
    for number, raw in enumerate(text.encode() for text in texts):
        spans = []
        for at in range(len(raw) - LENGTH + 1):
            holder, there = first.setdefault(raw[at : at + LENGTH], (number, at))
            if holder != number or at - there >= LENGTH:
                start = spans.pop()[0] if spans and spans[-1][1] >= at else at
                spans.append((start, at + LENGTH))
        found.append(spans)
    return found


@given(st.lists(st.text("ab", max_size=80) | st.text("abé", min_size=20), min_size=1), st.integers(5, 20))
def test_equal_windows_have_equal_anchors(texts, length):
    ends, anchors, signatures, counts = runs_of(pa.array(texts), length)
    windows, runs = set(), set()
    for row, raw in enumerate(text.encode() for text in texts):
        own, start = slice(ends[row], ends[row + 1]), 0
        for anchor, signature, count in zip(anchors[own], signatures[own], counts[own].tolist(), strict=True):
            runs.add((raw[start : start + count + length - 1], signature))
            windows |= {(raw[at : at + length], anchor) for at in range(start, start + count)}
            start += count
        assert start == max(0, len(raw) - length + 1)
    assert len(windows) == len(dict(windows)) and len(runs) == len(dict(runs)) == len({each for _, each in runs})


@pytest.mark.slow
def test_it_cuts_what_a_plain_search_finds_however_the_corpus_grew(project, small_shards, monkeypatch, tmp_path):
    monkeypatch.setattr("calve.transforms.api.exchange.PART_BYTES", 40_000)
    monkeypatch.setattr("calve.transforms.dedup.passages._SENT_BYTES", 20_000)
    chance, texts = random.Random(1), []
    for number in range(60):
        pieces = [f"{words(number * 100, 12)}. Été {number}."]
        for _ in range(3):
            other = chance.choice([*texts, " ".join(pieces)])
            start = chance.randrange(len(other))
            pieces += [other[start : start + chance.randrange(40, 160)], words(chance.randrange(10**6), 4)]
        texts.append(" ".join(pieces))
    project.records("data/b.jsonl", texts[30:])
    project.run(STAGE)
    project.records("data/a.jsonl", texts[:30])
    project.run(STAGE)
    wanted = [without_passages(text.encode(), spans)[0] for text, spans in zip(texts, repeats(texts), strict=True)]
    lost = [len(text.encode()) - len(left.encode()) for text, left in zip(texts, wanted, strict=True)]
    query = "SELECT text, repeated_passage_bytes FROM documents ORDER BY origin[1], split_part(origin, ':', 2)::INT"
    assert project.rows(query) == list(zip(wanted, lost, strict=True)) and sum(map(bool, lost)) > 40
    fresh = calve.Corpus("test", warehouse=tmp_path / "fresh")
    monkeypatch.undo()
    fresh.run(project.folder / "job.yaml", workers=1)
    assert fresh.sql("SELECT * EXCLUDE (shard) FROM documents ORDER BY id").to_pylist() == project.everything()
    assert not any(computed(project.run(STAGE)).values())


def test_what_it_leaves_alone_and_what_why_shows(project):
    shared = prose(1)
    records = {
        "first": {"text": f"Opening. {shared}"},
        "second": {"text": f"Mine. {shared} Mine too."},
        "copy": {"text": shared},
        "chat": {"messages": [{"role": "user", "content": shared}]},
        "code": {"text": f"# {shared}"},
        "rule": {"text": f"Top\n{'=' * 100}\nBottom"},
    }
    project.records("data/a.jsonl", [{"id": name, **record} for name, record in records.items()])
    project.write("kinds.sql", "SELECT id, 'code' AS content_type FROM documents WHERE source_id = 'code'")
    project.run("sql: kinds.sql", STAGE)
    query = "SELECT source_id, filter_reason, text FROM documents WHERE repeated_passages > 0 ORDER BY 1"
    assert project.rows(query) == [("copy", "only_repeated_passages", shared), ("second", None, "Mine. Mine too.")]
    step = project.corpus.why("second").documents[0].steps[-1]
    assert [each.source_id for each in step.kept_in] == ["first"] and shared[:40] in "".join(step.edits)


def test_a_cut_within_a_long_line_is_shown_where_it_is():
    before, cut, after = words(0, 60), words(100, 60), words(200, 60)
    _, removed, added = text_edits(f"{before} {cut} {after}", f"{before}\n{after}")
    assert removed.startswith(f"-… {words(54, 6)} {cut}") and added == f"+… {words(54, 6)} ¶ {words(200, 6)} …"


def test_a_text_that_repeats_itself_keeps_its_start(project):
    project.records("data/a.jsonl", [f"Start {'ab ' * 5000}end"])
    project.run(STAGE)
    (text,) = project.values("SELECT text FROM documents")
    assert text.startswith(f"Start {'ab ' * (LENGTH // 3 - 1)}") and text.endswith("\nend") and len(text) < 2 * LENGTH


@pytest.mark.parametrize(
    ("texts", "source"),
    [(["Short.", "Short."], ""), ([prose(1), prose(2)], ""), ([prose(1)] * 2, "content_type: code")],
)
def test_a_corpus_with_nothing_to_cut(project, texts, source):
    project.records("data/a.jsonl", texts)
    project.run(STAGE, source=source)
    assert project.rows("SELECT DISTINCT is_valid, repeated_passage_bytes FROM documents") == [(True, 0)]


def test_a_crowd_of_copies_is_shared_out_and_still_cut(project, monkeypatch):
    monkeypatch.setattr("calve.transforms.dedup.passages.CROWD", 20)
    project.records("data/a.jsonl", [f"{words(n * 9, 3)} {words(10**6, 40)} {words(n * 9 + 4, 3)}" for n in range(100)])
    project.run(STAGE)
    assert project.values("SELECT count(*) FROM documents WHERE text LIKE '%w1000020%'") == [1]


@pytest.mark.parametrize(
    ("marked", "left"),
    [
        ("We met yester⟦day. The cut is here. Th⟧en we left.", "We met yesterday. Then we left."),
        ("It is as he ⟦said. The cut is here. The ⟧end came.", "It is as he said. The end came."),
        (f"One wo⟦rd {words(0, 30)} mo⟧re here", "One word\nmore here"),
        ("A.\n\n⟦The cut is here.⟧\n\nB.", "A.\n\nB."),
        ("⟦The cut is here.⟧ B.", "B."),
        ("A.\n⟦The cut is here.⟧", "A."),
        ("A. ⟦One cut.⟧ \n ⟦Another cut.⟧ B.", "A. \n B."),
        ("他们来⟦了。这里是重复的内容。然⟧后走了。", "他们来了。然后走了。"),
        (f"A. ⟦Cut.\n```\n{words(0, 20)}\nb⟧ c\n```\nB.", f"A.\n```\n{words(0, 20)}\nb c\n```\nB."),
        ("A.\n⟦Cut.\n```\nb\n```\nCut.⟧\nB.", "A.\nB."),
        ("x\ty\n⟦1\t2\n3\t4\nThe cut is here.⟧\nB.", "x\ty\n1\t2\n3\t4\nB."),
        (f"So $a ⟦+ b$ {words(0, 30)} $c + ⟧d$ holds", "So $a + b$\n$c + d$ holds"),
        ("A.\n\n~~~\nB. ⟦The cut is here.⟧ C.\n\n~~~\nD.", "A.\n\n~~~\nB. C.\n\n~~~\nD."),
        (f"a⟦{'b' * 80}⟧c", f"a{'b' * 80}c"),
    ],
)
def test_cuts_are_at_the_ends_of_sentences_words_and_blocks(marked, left):
    pieces = [each.encode() for part in marked.split("⟦") for each in part.split("⟧")]
    ends = np.cumsum(list(map(len, pieces))).tolist()
    assert without_passages(b"".join(pieces), list(zip(ends[::2], ends[1::2], strict=False)))[0] == left


@pytest.mark.parametrize(
    "block",
    [
        "~~~\nROWS\n~~~",
        "> ```py\n> a\nROWS\n> ```",
        "    a = 1\n\n    b = 2\n    ROWS",
        "| a | b |\n| - | - |\n| ROWS | 1 |\n| 2 | 3 |",
        "\\begin{align}\nROWS\n\\end{align}",
        "\\[ a +\nROWS \\]",
        "$$\nROWS\n$$",
    ],
)
def test_a_block_goes_whole_or_not_at_all(block):
    block = block.replace("ROWS", words(0, 60))
    text = f"Own.\n\n{prose(1, 2)}\n\n{block}\n\n{prose(2, 2)}\n\nOwn too."
    middle = text.index("w30")
    for span in ((6, middle), (middle, len(text) - 10)):
        left = without_passages(text.encode(), [span])[0]
        assert block in left and len(left) < len(text)
    assert without_passages(text.encode(), [(6, len(text) - 10)])[0] == "Own.\n\nOwn too."


@pytest.mark.slow
@given(st.text("ab é中。.\n$\t`", min_size=8), st.data())
def test_nothing_but_spacing_is_lost_outside_the_span(text, data):
    raw = text.encode()
    start = data.draw(st.integers(0, len(raw) - 8))
    stop = data.draw(st.integers(start + 8, len(raw)))
    left = b"".join(without_passages(raw, [(start, stop)])[0].encode().split())
    before, after = (b"".join(each.split()) for each in (raw[:start], raw[stop:]))
    assert left.startswith(before) and left[len(before) :].endswith(after)
