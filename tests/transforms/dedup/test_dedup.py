"""Dedup by URL, of lines, against another corpus, with a Jaccard check, and by Bloom filters."""

import hashlib
import random
import re

import numpy as np
import plain_twins
import pyarrow as pa
import pytest
from helpers import computed, prose
from hypothesis import given
from hypothesis import strategies as st
from text_strategies import batches

import calve
from calve import CalveError, UsageError
from calve.transforms.dedup.bloom import Filter
from calve.transforms.dedup.methods import Lines, MinHash
from calve.transforms.dedup.repeated_lines import cut_repeats
from calve.transforms.dedup.wording import wording, wording_key
from calve.transforms.kernels import character_classes as classes
from calve.transforms.kernels.characters import fold_table
from calve.transforms.kernels.line_hashes import BLANK, TOO_SHORT, line_hashes
from calve.transforms.kernels.shingles import jaccards, shingle_sets

NOTICE = "This page is the property of its owner."
VERDICTS = """
    SELECT d.source_id, d.filter_reason, kept.source_id AS kept FROM documents d
    LEFT JOIN documents kept ON d.duplicate_of = kept.id WHERE NOT d.is_valid ORDER BY 1
"""


def words(start, stop):
    return " ".join(f"w{n}" for n in range(start, stop))


def named(**texts):
    return [{"id": name, "text": text} for name, text in texts.items()]


def test_url_dedup_keeps_the_preferred_and_those_without_a_url(project):
    urls = {"old": "http://a.org/x/", "new": "https://www.a.org/x?utm_source=y", "else": "http://a.org/x?p=2"}
    urls |= {"none": None, "none2": None, "junk": "n/a", "junk2": "n/a"}
    project.records("data/a.jsonl", [{"id": name, "url": url, "text": name} for name, url in urls.items()])
    project.run("{use: url_dedup, with: {prefer: text}}", "use: canonical_url")
    assert project.rows(VERDICTS) == [("old", "url_duplicate", "new")]
    query = "SELECT canonical_url, domain, url_cluster_size FROM documents WHERE source_id = 'new'"
    assert project.rows(query) == [("a.org/x", "a.org", 2)]


@pytest.mark.slow
def test_line_dedup_keeps_the_first_and_grows_as_from_scratch(project, small_shards, tmp_path):
    stage = "{use: line_dedup, with: {prefer: source_id}}"
    pages = [{"id": f"p{n:02}", "text": f"{prose(n)}\n\n{NOTICE}\n\n}}\n"} for n in range(30)]
    project.records("data/b.jsonl", pages)
    project.run(stage)
    project.records("data/a.jsonl", named(a=f"{NOTICE}\nOwn.\nOwn.", z=f" {NOTICE.upper()} \n"))
    project.records("data/chat.jsonl", [{"id": "chat", "messages": [{"role": "user", "content": NOTICE}]}])
    project.run(stage)
    found = dict(project.rows("SELECT source_id, text FROM documents WHERE is_valid"))
    assert found == {"a": f"{NOTICE}\nOwn.\nOwn.", "chat": NOTICE} | {
        f"p{n:02}": f"{prose(n)}\n\n}}\n" for n in range(30)
    }
    assert project.rows(VERDICTS) == [("z", "only_repeated_lines", None)]
    fresh = calve.Corpus("test", warehouse=tmp_path / "fresh")
    fresh.run("job.yaml", workers=1)
    assert fresh.sql("SELECT * EXCLUDE (shard) FROM documents ORDER BY id").to_pylist() == project.everything()


@pytest.mark.parametrize(
    ("text", "paragraphs", "left"),
    [
        ("x\n\na\nx\n\nb\n\nx\nx\n\n\nc\n\n\nd", False, "a\n\nb\n\nc\n\n\nd"),
        ("a\r\nx\r\nb", False, "a\r\nb"),
        ("a\nx\n \nx\n\n  b", True, "a\nx\n\n  b"),
        ("a", False, None),
    ],
)
def test_cuts_leave_no_gaps(text, paragraphs, left):
    batch = pa.table({"id": ["0", "1", "2"], "text": ["x", text, "\n\nb\nx"], "calve_group": np.zeros(3, np.uint64)})
    found = cut_repeats(batch, Lines(paragraphs, 1), line_hashes(pa.array(["x"]), 1), pa.array(["0"]), "gone")
    assert found["text"].to_pylist() == [None, left, None if paragraphs else "\n\nb"]


@pytest.mark.slow
@given(batches, st.integers(0, 3))
def test_line_kernel_equals_its_twin(lines, min_words):
    def plain(line):
        line = "".join(each for each in line if not plain_twins.has(each, classes.IGNORABLE))
        kinds = "".join(
            "" if plain_twins.has(each, classes.MARK) else "u" if plain_twins.has(each, classes.UNSPACED)
            else "w" if plain_twins.has(each, classes.LETTER | classes.NUMERAL) else " "
            for each in line
        )  # fmt: skip
        if not line.split() or len(re.findall("w+", kinds)) + kinds.count("u") / 2 < min_words:
            return TOO_SHORT if line.split() else BLANK
        return tuple(fold_table()[ord(each)] for each in " ".join(line.split()))

    lines += [f" {line.replace('cat', 'CAT').replace(' ', '  ')}" for line in lines]
    pairs = set(zip(line_hashes(pa.array(lines), min_words).tolist(), map(plain, lines), strict=True))
    assert len(pairs) == len(dict(pairs)) == len({key for _, key in pairs})
    assert all(found == key for found, key in pairs if found <= TOO_SHORT or key in (BLANK, TOO_SHORT))


@pytest.mark.slow
@given(batches, st.integers(1, 3))
def test_jaccard_kernel_equals_its_twin(texts, ngram):
    texts = [f"{text} a b c" for text in texts]
    split = [plain_twins.dedup_words(text, True, signs=True) for text in texts]
    plain = [{tuple(each[at : at + ngram]) for at in range(len(each) - ngram + 1)} for each in split]
    sets = list(shingle_sets(pa.array(texts), ngram, True))
    ends, others = np.cumsum([0, *map(len, sets)]), np.arange(len(sets))
    found = jaccards(np.concatenate(sets), ends[:-1], ends[1:], others * 0, others)
    assert found.tolist() == [len(plain[0] & each) / len(plain[0] | each) for each in plain]


def test_the_jaccard_check_overrules_minhash(project):
    copies = {f"copy{n:02}": words(500, 600) for n in range(30)}
    project.records("data/a.jsonl", named(a=words(0, 100), b=words(5, 105), c=words(30, 130), d="x", **copies))
    project.run("{use: near_dedup, with: {bands: 40, rows: 1, ngram: 1, min_jaccard: 0.9, prefer: source_id}}")
    copies_of_first = [(name, "copy00") for name in list(copies)[1:]]
    assert [(name, kept) for name, _, kept in project.rows(VERDICTS)] == [("b", "a"), *copies_of_first]
    query = "SELECT near_jaccard FROM documents WHERE length(source_id) = 1 ORDER BY source_id"
    assert project.values(query) == [95 / 105, 95 / 105, 75 / 125, None]


@pytest.mark.slow
def test_against_another_corpus_follows_its_versions_unless_one_is_named(project):
    other = calve.Corpus("other", warehouse=project.warehouse)
    project.write("other.yaml", "sources: [{name: docs, path: old}]\nstages: [{drop: text = 'dropped'}]")
    held = [*named(same="same", near=words(0, 200), gone="dropped"), {"id": "page", "text": "1", "url": "a.org/x"}]
    project.records("old/a.jsonl", held)
    other.run("other.yaml", workers=1)
    own = named(same="same", near=words(1, 200), gone="dropped", later="later", twin="later")
    project.records("data/a.jsonl", [*own, {"id": "page", "text": "2", "url": "a.org/x/"}])

    def run(against):
        options = (
            "exact_dedup, with: {prefer: source_id,",
            "url_dedup, with: {",
            "near_dedup, with: {min_jaccard: 0.9,",
        )
        return project.run(*(f"{{use: {each} against: {against}}}}}" for each in options))

    run("other")
    ids = dict(zip(*other.sql("SELECT source_id, id FROM documents").to_pydict().values(), strict=True))
    query = "SELECT source_id, duplicate_of FROM documents WHERE duplicate_in = 'other' AND NOT is_valid"
    assert dict(project.rows(query)) == {name: ids[name] for name in ("same", "near", "page")}
    assert project.values("SELECT source_id FROM documents WHERE is_valid ORDER BY 1") == ["gone", "later"]
    assert not any(computed(run("other")).values())
    project.records("old/b.jsonl", ["later"])
    other.run("other.yaml", workers=1)
    run("other")
    assert project.values("SELECT source_id FROM documents WHERE is_valid") == ["gone"]
    project.run("{use: exact_dedup, with: {against: other@v1}}")
    assert project.values("SELECT count(*) FROM documents WHERE is_valid") == [4]
    with pytest.raises(CalveError, match="own corpus's main"):
        run("test")
    with pytest.raises(UsageError, match=r"job.yaml:4.*no version, tag or branch 'v9'"):
        run("other@v9")


@pytest.mark.heavy
def test_bloom_dedup_keeps_the_first_and_refuses_to_saturate(project, small_shards, monkeypatch):
    monkeypatch.setattr("calve.transforms.api.exchange.PART_BYTES", 2000)
    texts = {f"{n:02}{copy}": words(n * 1000 + len(copy), n * 1000 + 200) for n in range(20) for copy in ("", "b")}
    project.records("data/a.jsonl", named(**texts, short="x", short2="x"))
    project.run("{use: bloom_dedup, with: {prefer: source_id DESC}}")
    assert project.rows(VERDICTS) == [(name, "near_duplicate", None) for name in [*list(texts)[::2], "short"]]
    project.records("data/b.jsonl", named(new="y"))
    project.run("{use: bloom_dedup, with: {against: test@v1}}", accept_loss=True)
    assert project.values("SELECT source_id FROM documents WHERE is_valid") == ["new"]
    with pytest.raises(CalveError, match=r"'bloom_dedup' cannot run: 43 documents .* would saturate"):
        project.run("{use: bloom_dedup, with: {max_megabytes: 0.001}}")


@pytest.mark.heavy
def test_bloom_errors_are_few_and_the_same_every_time():
    shape = Filter.holding(20_000, MinHash(1, 8, 5, True, 1), 0.01)
    hashes = np.random.default_rng(1).integers(2**63, size=(1, 20_000))
    (found,), (again,) = shape.seen(hashes), shape.seen(hashes)
    assert found.tolist() == again.tolist() and 0 < len(found) < 200


@pytest.mark.slow
def test_the_earliest_source_file_and_record_survive(project):
    texts = [prose(n) for n in range(12)]
    project.records("data/old/crawl.jsonl", [*texts, *texts])
    project.records("data/old/crawl2.jsonl", texts)
    project.records("data/new/a.jsonl", texts)

    def survivors(order, options=""):
        sources = ", ".join(f"{{name: {name}, path: data/{name}}}" for name in order)
        job = project.write("two.yaml", f"sources: [{sources}]\nstages: [{{use: exact_dedup{options}}}]")
        project.corpus.run(job, workers=1)
        return set(project.rows("SELECT source, origin FROM documents WHERE is_valid"))

    first = {("old", f"crawl.jsonl:{n}") for n in range(1, 13)}
    assert survivors(["old", "new"]) == survivors(["old", "new"], ", with: {prefer: length(text)}") == first
    assert survivors(["new", "old"]) == {("new", f"a.jsonl:{n}") for n in range(1, 13)}


@pytest.mark.slow
def test_sizes_count_the_copies_of_every_stage(project, small_shards):
    text = prose(1)
    pages = [{"text": text, "url": "a.org/x"}] * 2 + [{"text": text}] * 2 + [{"text": text.upper()}] * 3
    project.records("data/a.jsonl", [*pages, *[{"text": prose(2)}] * 2, *({"text": prose(n)} for n in range(3, 30))])
    marked = "{name: marked, use: near_dedup, with: {mode: mark}}"
    project.run("use: url_dedup", "use: exact_dedup", marked, "use: near_dedup")
    sizes = "url_cluster_size, exact_cluster_size, near_cluster_size, dedup_cluster_size"
    query = f"SELECT DISTINCT {sizes} FROM documents WHERE is_valid ORDER BY ALL"
    assert project.rows(query) == [(1, 1, 1, 1), (1, 2, 2, 2), (2, 4, 7, 7)]


@pytest.mark.parametrize(
    "stage",
    [
        *(f"{kind}_dedup" for kind in ("exact", "url", "near", "line", "substring")),
        pytest.param("bloom_dedup", marks=pytest.mark.heavy),
    ],
)
def test_by_compares_only_within_a_group(project, stage):
    groups = [("a", "b"), ("ab", ""), ("a", None), (None, "a"), (None, None)]
    page = {"text": prose(1, 120), "url": "a.org/x"}
    project.records("data/a.jsonl", [{**page, "id": n, "x": x, "y": y} for n, (x, y) in enumerate(groups * 2)])
    project.run(f"{{use: {stage}, with: {{by: [x, upper(y)]}}}}", source="columns: {x: x, y: y}")
    assert project.values("SELECT source_id FROM documents WHERE is_valid ORDER BY 1") == list("01234")


@pytest.mark.slow
def test_by_holds_in_the_other_corpus_too(project):
    project.records("data/a.jsonl", [{"text": prose(1), "x": "a"}])
    project.run(source="columns: {x: x}")
    project.records("data/a.jsonl", [{"text": prose(1), "x": x} for x in "abc"])
    stages = [f"{{use: {kind}_dedup, with: {{by: x, against: test@v1}}}}" for kind in ("near", "exact")]
    for stage in stages:
        project.run(stage, source="columns: {x: x}")
        assert project.values("SELECT x FROM documents WHERE is_valid ORDER BY 1") == ["b", "c"]
    with pytest.raises(UsageError, match="`by` reads 'y', which test@v1 does not have"):
        project.run(stages[0].replace("by: x", "by: y"), source="columns: {y: x}")


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("The rent is $5. It is due.", "  The rent  is\xa0$5.\r\n\r\nIt\tis due.\n", True),
        ('the Tenant\'s "goods"', "the Ten\xadant’s “goods”", True),
        ("a fine of $1,000", "a fine of $1.000", False),
        ("a fine of $100", "a fine of £100", False),
        ("if x < 5", "if x > 5", False),
        ("5 mW", "5 MW", False),
        ("the Goods", "the goods", False),
        ("lots 1 2", "lots 12", False),
        ("[X] granted [ ] denied", "[ ] granted [X] denied", False),
        ("Granted   Denied\n   X", "Granted   Denied\n            X", False),
        ("Granted\tDenied\nX\t", "Granted\tDenied\n\tX", False),
        ("Item\tDebit\tCredit\nRent\t40\t", "Item\tDebit\tCredit\nRent\t\t40", False),
    ],
)
def test_a_wording_is_all_but_the_setting(one, other, is_same):
    assert (wording(one) == wording(other)) == is_same


def test_exact_dedup_can_ignore_spacing_but_not_a_chats_tools(project):
    said = [{"role": "user", "content": "Go."}, {"role": "assistant", "content": "Gone."}]
    chats = [{"id": name, "messages": said, "tools": [{"name": name}]} for name in ("cut", "paste")]
    project.records("data/a.jsonl", named(a="It is so.", b="It  is\nso.", c="It is so?"))
    project.records("data/b.jsonl", chats)
    project.run("{use: exact_dedup, with: {ignore_spacing: true, prefer: source_id}}")
    assert project.rows(VERDICTS) == [("b", "exact_duplicate", "a")]
    project.run("{use: exact_dedup, with: {ignore_spacing: true, against: test@v1}}", accept_loss=True)
    assert project.values("SELECT count(*) FROM documents WHERE is_valid") == [0]


def test_a_wording_has_the_same_key_when_it_is_hashed_in_stretches(monkeypatch):
    monkeypatch.setattr("calve.transforms.dedup.wording._STRETCH", 3)
    chance = random.Random(0)
    for _ in range(2000):
        text = "".join(chance.choices(["a", "7", "\n", "\r\n", " ", "   ", "\t", "\xad", "\xa0", "“"], k=30))
        assert wording_key(text) == hashlib.sha256(wording(text).encode()).hexdigest()
