"""The card, its lists and `diff` tell one story of two deliveries, and it is the one that their files tell."""

import csv
import re
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from helpers import numbered

import calve

MAPPING = "columns: {n: n}"


def held(folder):
    return {row["id"]: row["text"] for row in pq.read_table(f"{folder}/data").to_pylist()}


def counts_in_card(folder):
    card = Path(folder, "README.md").read_text()
    return tuple(map(int, re.search(r"Rewritten \|\n.*\n\| (\d+) \| (\d+) \| (\d+) \|", card).groups()))


def check_lists(old, new):
    """A recipient who applies them is left with only what the new delivery has."""
    own, now = held(old), held(new)
    for removed in Path(new, "removed.txt").read_text().split():
        del own[removed]
    for row in csv.DictReader(Path(new, "replaced.csv").read_text().splitlines()):
        del own[row["old_id"]]
        own[row["new_id"]] = now[row["new_id"]]
    assert own.items() <= now.items() and len(now) - len(own) == counts_in_card(new)[0]


@pytest.mark.slow
def test_renames_purges_edits_and_selections(project):
    first = project.records("data/a.jsonl", numbered(150))
    project.run(source=MAPPING)
    old = project.corpus.export("old", recipient="acme", where="n != 140")
    project.corpus.purge(where="n BETWEEN 10 AND 119", yes=True)
    first.rename(first.with_name("renamed.jsonl"))
    project.records("data/more.jsonl", numbered(3, 150))
    project.write("edit.sql", "SELECT id, upper(text) AS text FROM documents WHERE n < 2")
    project.run("sql: edit.sql", "drop: n = 5", source=MAPPING)
    new = project.corpus.export("new", recipient="acme", where="n != 141")

    assert counts_in_card("new") == (3 + 1, 110 + 1 + 1, 2)
    check_lists("old", "new")
    tags = [f"export/{each.manifest['export_id']}" for each in (old, new)]
    change = project.corpus.diff(*tags)
    assert (change.total.added, change.total.removed, change.total.rewritten) == counts_in_card("new")
    assert (change.old.documents, change.new.documents) == (149, 41)
    assert "not selected" in project.cli("diff", *tags).out
    assert not Path("old/removed.txt").exists()
    Path("new/removed.txt").write_text("")
    with pytest.raises(calve.VerificationError, match=r"removed\.txt"):
        calve.verify("new")


def test_each_part_of_a_delivery_is_compared_with_its_own_last(project):
    project.records("data/a.jsonl", numbered(10))
    parts = {"train": "n % 2 = 0", "test": "n % 2 = 1"}
    for version, stages in (("old", []), ("new", ["drop: n = 4"])):
        project.run(*stages, source=MAPPING)
        for name, where in parts.items():
            project.corpus.export(f"{version}-{name}", recipient="acme", where=where)
    assert [counts_in_card(f"new-{name}") for name in parts] == [(0, 1, 0), (0, 0, 0)]
    check_lists("old-train", "new-train")


@pytest.mark.slow
def test_a_rollback_and_a_narrower_selection_remove_documents_too(project):
    project.records("data/a.jsonl", numbered(4))
    project.run(source=MAPPING)
    project.corpus.export("first", recipient="acme")
    project.records("data/b.jsonl", numbered(1, 4))
    project.run(source=MAPPING)
    project.corpus.export("second", recipient="acme")
    project.corpus.rollback("v1")
    for name in ("third", "repeat"):
        project.corpus.export(name, recipient="acme")
        assert counts_in_card(name) == (0, 1, 0)
    check_lists("second", "third")
    project.corpus.export("fourth", recipient="acme", where="n > 1")
    assert counts_in_card("fourth") == (0, 2, 0)
    check_lists("third", "fourth")
