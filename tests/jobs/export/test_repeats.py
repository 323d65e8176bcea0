from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from exported import samples

import calve
from calve.jobs.export.verify import _total_problems

WEB = "source = 'web'"
BY_QUARTER = "[0, 0.3, 2.5, 7][n % 4 + 1]"


def copies(shared, folder="out", part="index"):
    """By each document's `n`."""
    numbers = dict(shared.rows("SELECT id, n FROM documents"))
    return Counter(numbers[row["id"]] for row in samples(folder, part))


@pytest.mark.slow
def test_each_number_is_met_and_copies_lie_apart(shared):
    outcome = shared.cli("export", "out", "--where", WEB, "--repeat", BY_QUARTER, "--workers", 1)
    found = copies(shared)
    for quarter, (wanted, allowed) in enumerate([(0, {0}), (0.3, {0, 1}), (2.5, {2, 3}), (7, {7})]):
        own = [found[n] for n in range(quarter, 300, 4)]
        assert set(own) == allowed and abs(sum(own) - 75 * wanted) < 1
    rows, places = samples("out"), defaultdict(list)
    for place, row in enumerate(rows):
        places[row["id"]].append(place / len(rows))
    assert min(np.diff(own).min() * len(own) for own in places.values() if len(own) > 1) > 0.4
    assert len({(a["id"], b["id"]) for a, b in pairwise(rows)}) > 0.9 * len(rows)

    manifest = shared.corpus.reproduce("out", workers=1).manifest
    repeats = manifest["repeats"]
    assert repeats["asked"]["copies"] == repeats["achieved"]["copies"] == manifest["samples"] == 735
    assert repeats["achieved"]["bytes"] == sum(len(row["text"]) for row in rows)
    assert {each["times"]: each["documents"] for each in repeats["counts"]} == Counter(found.values())
    assert manifest["documents"] == manifest["sources"][0]["documents"] == len(found)
    assert "asked for 735 documents" in outcome.out and "| 7 | 75 |" in Path("out/README.md").read_text()
    repeats["counts"][0]["documents"] += 1
    assert len(list(_total_problems(manifest))) == 2


@pytest.mark.slow
def test_the_seed_settles_fractions_and_a_lost_document_moves_few_others(shared, tokenizer):
    def drawn(folder, where=WEB, **options):
        shared.corpus.export(folder, where=where, repeat="0.1 + n % 2 * 0.8", workers=1, **options)
        return set(copies(shared, folder))

    first = drawn("a")
    assert Counter(n % 2 for n in first) == pytest.approx({0: 15, 1: 135}, abs=0.5)
    assert drawn("b", tokenizer=tokenizer) == first and len(drawn("c", seed=1) ^ first) > 30
    assert len(drawn("d", where=f"{WEB} AND n <> {min(first)}") ^ first) <= 3


@pytest.mark.slow
def test_a_mix_draws_from_the_copies(shared, tokenizer):
    repeat = "CASE WHEN source = 'code' THEN 3 WHEN source = 'web' THEN 1 + n % 2 * 3 END"
    options = {"tokenizer": tokenizer, "repeat": repeat, "workers": 1}
    (web,) = shared.values(f"SELECT sum((strlen(text) + 1) * ({repeat})) FROM documents WHERE is_valid AND {WEB}")
    shared.corpus.export("half", mix="web=1", tokens=int(web) // 2, **options)
    found = copies(shared, "half")
    assert sum(found[n] == 2 for n in range(1, 300, 2)) > 140 and {found[n] for n in range(0, 300, 2)} == {0, 1}

    phases = [{"name": "a", "tokens": 24_000}, {"name": "b", "tokens": 4000}]
    export = shared.corpus.export("out", mix="web=1,code=1", phases=phases, max_epochs=2, **options)
    assert [share["achieved"] for share in export.manifest["mix"]] == pytest.approx(
        [12_000] * 2 + [2000] * 2, rel=0.005
    )
    rows = [row for part in ("index/1-a", "index/2-b") for row in samples("out", part)]
    code = Counter(row["id"] for row in rows if row["source"] == "code")
    assert len(code) == 61 and min(code.values()) == 5 and max(code.values()) == 6
    assert shared.corpus.reproduce("out", workers=1) == export


@pytest.mark.slow
def test_deliveries_count_a_document_once_and_the_manifest_keeps_secrets(project):
    project.records("data/a.jsonl", [{"text": f"Page {n}."} for n in range(6)])
    job = "sources: [{name: web, path: data}]\nstages: [{use: split, with: {test: 0.5}}]\n"
    job += "exports: {one: {repeat: 2.5, by: split}}"
    corpus, out = project.corpus, project.folder / "out"
    corpus.run(path := project.write("job.yaml", job), workers=1)
    outcome = project.cli("export", project.folder / "first", "--job", path, "--readers", 2, "--workers", 1)
    assert "applies to the validation and test sets too" in outcome.err
    first = calve.verify(project.folder / "first", workers=1)
    assert (first.documents, first.manifest["samples"]) == (6, 15)
    second = corpus.export(out, repeat="CASE text WHEN 'Page 3.' THEN 0 ELSE 4 END", readers=4, workers=1)
    (left_out,) = project.values("SELECT id FROM documents WHERE text = 'Page 3.'")
    assert (out / "removed.txt").read_text().split() == [left_out]
    assert "| 0 | 1 | 0 |" in (out / "README.md").read_text()
    assert not any(b"Page 3" in file.read_bytes() for file in out.glob("*.*"))
    assert corpus.reproduce(out, workers=1) == second and [each.documents for each in corpus.exports()] == [5, 6]
    assert [each.digest for each in corpus.purge(where="text = 'Page 3.'", workers=1).exports] == [first.digest]


@pytest.mark.parametrize(
    ("repeat", "message"),
    [
        ("nullif(n, 7)", r"NULL for the document \w+.*coalesce"),
        ("n - 1", "is negative"),
        ("0 / (n - n)", "is NaN"),
        ("1 / (n - n)", "over 1,000"),
        ("1001", "over 1,000"),
        ("n > 3", "a number for each document, but it is a boolean"),
        ("'2'", "but it is a string"),
        ("random()", "repeat.*may not give the same result"),
        ("avg(n)", "one document's number"),
        ("unnest([1, 2])", "one document's number"),
        ("ntile(3) OVER (ORDER BY n)", "one document's number"),
        ("CAST(text AS INT)", "`repeat` failed"),
        ("wieght", "weight"),
        (0, "`repeat` above 0"),
        (1e-9, "no document was drawn"),
    ],
)
def test_a_repeat_that_makes_no_sense_says_why(shared, repeat, message):
    with pytest.raises(calve.CalveError, match=message):
        shared.corpus.export("out", where=WEB, repeat=repeat, workers=1)
    assert not Path("out").exists()
