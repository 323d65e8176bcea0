import pytest
from helpers import Project

import calve
from calve.jobs.explore.difference import Counts
from calve.jobs.explore.edits import text_edits

LONG = "One two three four five six.\n[menu]\nSeven eight \x1b[31mnine."
PAGES = {"long": LONG, "copy": LONG + "\n[menu]", "short": "Too short.", "plain": "Nothing here needs any cleaning."}
STAGES = [
    "sql: measure.sql",
    "{name: enough, keep: words >= :least AND url LIKE 'https%', with: {least: 4}, reason: few_words}",
    "sql: clean.sql",
    "{use: exact_dedup, with: {prefer: source_id DESC}}",
]


def write_pages(project, name, pages):
    project.records(name, [{"id": key, "url": f"https://example.org/{key}", "text": t} for key, t in pages.items()])


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """v2 has another threshold and measure. v3 is v2 from a renamed file, with a record edited, gone and new."""
    project = Project(tmp_path_factory.mktemp("history"))
    project.write("measure.sql", "SELECT id, len(split(text, ' ')) AS words, 'nan'::DOUBLE AS odd FROM documents")
    project.write("clean.sql", "SELECT id, replace(text, chr(10) || '[menu]', '') AS text FROM documents")
    write_pages(project, "data/a.jsonl", PAGES)
    project.run(*STAGES)
    measure = (
        "SELECT id, len(split(text, ' ')) + (source_id = 'plain')::INT AS words,\n'nan'::DOUBLE AS odd, 1 AS later"
    )
    project.write("measure.sql", measure + " FROM documents")
    project.run(*STAGES, settings={"enough.least": 2})
    (project.folder / "data/a.jsonl").unlink()
    pages = {
        "fresh": "A page that is new.",
        "plain": "Nothing here needs any work.",
        "copy": PAGES["copy"],
        "long": LONG,
    }
    write_pages(project, "data/b.jsonl", pages)
    project.run(*STAGES, settings={"enough.least": 2})
    return project


def story(project, key, at="v1"):
    (found,) = project.corpus.why(key, at=at).documents
    return found


def test_why_names_the_values_that_tripped_the_rule(history):
    short = story(history, "short")
    assert (short.origin, short.filter_stage, short.filter_reason) == ("a.jsonl:3", "enough", "few_words")
    assert [step.effect for step in short.steps] == ["added", "measured", "dropped", "skipped", "skipped"]
    (cause,) = short.steps[2].causes
    assert (cause.condition, cause.option, cause.values) == ("words < 4", "least", {"words": 2})
    assert {story(history, key).id for key in (short.id, short.id.upper(), short.url)} == {short.id}


def test_why_shows_edits_and_the_duplicate(history):
    copy = story(history, "copy")
    assert [step.effect for step in copy.steps] == ["added", "measured", "passed", "rewrote", "dropped"]
    assert copy.steps[3].edits == ["@ line 2", "-[menu]", "@ line 4", "-[menu]"]
    assert copy.duplicate_of.source_id == "long" and copy.duplicate_of.text == copy.text


def test_why_finds_a_document_by_the_origin_that_it_shows(history):
    found = story(history, "long")
    assert found.origin.startswith("a.jsonl:") and story(history, found.origin).id == found.id


def test_why_says_where_a_missing_document_is(history):
    with pytest.raises(calve.UsageError, match="v2 has one: use --at v2"):
        history.corpus.why("short")
    with pytest.raises(calve.UsageError, match=r"is 'nothing'\.$"):
        history.corpus.why("nothing")


def test_edits_of_a_long_line_show_only_the_changed_places():
    words = [f"word{n}" for n in range(100)]
    edits = text_edits("\n" + " ".join(words), " ".join([*words[:50], "<EMAIL>", *words[51:]]))
    assert edits[0] == "@ line 2" and edits[3] == "@ 1 blank line removed"
    assert edits[2] == "+… " + " ".join([*words[44:50], "<EMAIL>", *words[51:57]]) + " …"


def test_diff_of_a_changed_job(history):
    difference = history.corpus.diff("v1", "v2")
    assert (difference.old.documents, difference.new.documents) == (2, 3)
    assert difference.total == difference.sources["docs"] == Counts(added=1, rescored=1)
    assert [(r.kind, r.stage, r.reason, r.documents) for r in difference.reasons] == [
        ("added", "enough", "few_words", 1)
    ]
    assert (difference.rescored_columns, difference.added_columns) == ({"words": 1}, ("later",))
    assert difference.samples["rescored"][0].values == {"words": {"old": 5, "new": 6}}
    measure, enough = difference.job
    assert "+'nan'::DOUBLE AS odd, 1 AS later" in measure.diff and enough.what == "least: 4 -> 2"
    assert history.corpus.diff("v2", "v1").total == Counts(removed=1, rescored=1)
    assert history.corpus.diff("v2", "v2").total == Counts()
    assert history.corpus.diff("v1/ingest", "v1").total == Counts(removed=2, rewritten=1)


def test_diff_matches_documents_across_a_renamed_dump(history):
    difference = history.corpus.diff()
    assert (difference.old.version, difference.new.version, difference.renamed) == ("v2", "v3", 3)
    assert difference.total == Counts(added=1, removed=1, rewritten=1)
    found = {kind: [sample.source_id for sample in samples] for kind, samples in difference.samples.items()}
    assert found == {"added": ["fresh"], "removed": ["short"], "rewritten": ["plain"]}
    assert difference.samples["rewritten"][0].edits[-1] == "+Nothing here needs any work."
    assert [change.what for change in difference.job] == ["1 new file: docs/b.jsonl", "1 removed file: docs/a.jsonl"]


def test_diff_does_not_pair_unrelated_records_that_share_a_number(project):
    project.records(
        "one/a.jsonl", [{"id": 1, "text": "Apples."}, {"id": 2, "text": "Twice."}, {"id": 3, "text": "Twice."}]
    )
    project.records("two/a.jsonl", [{"id": 1, "text": "Pears."}])
    project.records("renumbered/a.jsonl", [{"id": 7, "text": "Twice."}, {"id": 8, "text": "Apples."}])
    for source in ("one", "two", "renumbered"):
        project.run(inputs=project.folder / source)
    assert project.corpus.diff("v1", "v2").total == Counts(added=1, removed=3)
    assert project.corpus.diff("v1", "v3").total == Counts(removed=1)
    with pytest.raises(calve.UsageError, match="No version comes before v1"):
        project.corpus.diff(new="v1")


def test_columns_and_where_they_appeared(history):
    entries = {entry.name: (entry.type, entry.stage) for entry in history.corpus.columns()}
    assert (entries["later"], entries["text"]) == (("long", "measure"), ("string", "ingest"))
    assert "later" not in [entry.name for entry in history.corpus.columns(at="v1")]
    for ask in (
        lambda: history.corpus.sql("SELECT later FROM documents", at="v1"),
        lambda: history.corpus.sql("SELECT d.later FROM documents FOR VERSION AS OF 'v1' d"),
        lambda: history.corpus.try_rule("later > 0", at="v1"),
    ):
        with pytest.raises(calve.UsageError, match="first appeared in v2, from stage 'measure': use --at v2"):
            ask()


def test_the_commands_keep_text_as_text(history, capsys):
    def cli(*arguments):
        return Project(history.folder, capsys).cli(*arguments, "--warehouse", history.warehouse)

    why = cli("why", "copy", "--at", "v1").out
    assert "Dropped from test v1 by exact_dedup" in why and "-[menu]" in why and "It duplicates" in why
    assert "words = 2, and the rule drops words < 4 (least)" in cli("why", "short", "--at", "v1").out
    diff = cli("diff", "v1/ingest", "v1").out
    assert "2 removed, 1 rewritten." in diff and "now dropped by enough: few_words" in diff
    for out in (why, diff, cli("try", "words > 0").out):
        assert "\x1b" not in out and r"\x1b[31mnine" in out
    assert cli("diff", "v1", "v2", "--json").json["new"]["snapshot_id"] == str(history.corpus.log()[1].snapshot_id)
    assert cli("why", "long", "--json").json["documents"][0]["is_valid"] is True
    assert "SHA-256 of the text as ingested." in cli("columns").out
