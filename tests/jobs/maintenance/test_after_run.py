"""An order holds across versions, later runs and derived corpora, and reaches nothing else."""

import json
import textwrap

import pytest
from decoded import files_with
from helpers import numbered, prose

import calve

SECRET = "Xanthippe"
URL = "https://example.org/sealed"
EMAIL = "jane.roe@example.com"


def lease(tenant, **fields):
    return {"id": tenant.lower(), "text": f"Lease for {tenant}. {prose(1, 30)}", **fields}


def derive(project, name, *sources, stages="[]", **options):
    listed = ", ".join(f"{{name: s{at}, {source}}}" for at, source in enumerate(sources))
    corpus = calve.Corpus(name, warehouse=project.warehouse)
    corpus.run(
        project.write(f"{name}.yaml", f"corpus: {name}\nsources: [{listed}]\nstages: {stages}\n"), workers=1, **options
    )
    return corpus


def texts(corpus):
    return sorted(corpus.sql("SELECT text FROM documents WHERE is_valid").column(0).to_pylist())


@pytest.mark.slow
def test_a_dropped_copy_goes_and_another_of_its_template_stays(project):
    sealed, stranger = lease(SECRET), lease("Tomas")
    mirror = {"id": "mirror", "text": sealed["text"].replace("river", "stream", 2) + "\nMirrored by Lexfind."}
    project.records("data/a.jsonl", [sealed, mirror, stranger, *numbered(3)])
    project.run("use: near_dedup")
    assert project.values("SELECT count(duplicate_of) FROM documents") == [2]
    ids = dict(project.rows("SELECT source_id, id FROM documents"))

    before = project.everything()
    asked, copies, staying = project.cli("purge", sealed["id"]).out.replace("Similar", "Copies").split("Copies")
    assert ids[sealed["id"]] in asked and ids["mirror"] in copies and ids["tomas"] in staying
    assert project.everything() == before

    project.corpus.purge(sealed["id"], yes=True)
    project.records("data/b.jsonl", [lease("Ingrid") | {"text": prose(5)}, {"text": sealed["text"] + "\n"}])
    assert project.run("use: near_dedup").stages[0].dropped == {"purged": 3}
    assert files_with(project.warehouse, SECRET) == []
    assert sorted(project.values("SELECT source_id FROM documents WHERE is_valid")) == [*"012", "ingrid", "tomas"]


@pytest.mark.slow
def test_where_looks_at_every_version_and_stage(project):
    project.write("hide.sql", "SELECT id, text[11:] AS text FROM documents")
    for seed in (1, 2):
        project.records("data/a.jsonl", [f"{SECRET} {prose(seed)}", *numbered(5)])
        project.run("sql: hide.sql")
    where = f"text LIKE '%{SECRET}%'"
    assert len(project.corpus.purge(where=where, at="v1/ingest").documents) == 1
    assert project.corpus.purge(where=where, yes=True).versions == ("v1", "v2")
    assert files_with(project.warehouse, SECRET) == files_with(project.warehouse, prose(1)) == []
    nothing = project.cli("purge", "--where", where, "--yes")
    assert (nothing.status, "No version of test holds any" in nothing.out) == (0, True)


@pytest.mark.slow
def test_it_reaches_derived_corpora_and_no_other(project):
    others = numbered(3)
    project.records("data/a.jsonl", [lease(SECRET), *others])
    project.records("own/a.jsonl", ["Its own."])
    project.write("loud.sql", "SELECT id, upper(reverse(text)) AS text FROM documents")
    project.run()
    child = derive(project, "child", "table: test.documents", stages="[sql: loud.sql]")
    grandchild = derive(project, "grandchild", "table: child.documents", "path: own")
    unrelated = derive(project, "unrelated", "path: data")
    grandchild.export("out", recipient="north")

    result = project.corpus.purge(SECRET.lower(), yes=True)
    assert [(each.corpus, len(each.documents), len(each.exports)) for each in result.derived] == [
        ("child", 1, 0),
        ("grandchild", 1, 1),
    ]
    assert "It was purged" in project.cli("why", result.derived[0].documents[0].id, "--corpus=child").err
    loud = sorted(each["text"][::-1].upper() for each in others)
    assert (texts(child), texts(grandchild), len(texts(unrelated))) == (loud, sorted([*loud, "Its own."]), 4)

    project.records("own/b.jsonl", [lease(SECRET)["text"] + "\n"])
    assert grandchild.run("grandchild.yaml", workers=1).stages[0].dropped == {"purged": 1}
    for form in (SECRET, SECRET[::-1].upper()):
        assert all("unrelated" in path.parts for path in files_with(project.warehouse, form))


@pytest.mark.slow
def test_it_reaches_past_a_corpus_that_has_forgotten_where_it_came_from(project):
    project.records("data/a.jsonl", [lease(SECRET), *numbered(3)])
    project.records("own/a.jsonl", numbered(3, 10))
    project.run()
    derive(project, "child", "table: test.documents")
    grandchild = derive(project, "grandchild", "table: child.documents")
    derive(project, "child", "path: own", accept_loss=True).gc(keep_versions=1, yes=True)
    project.corpus.purge(SECRET.lower(), yes=True)
    assert files_with(project.warehouse, SECRET) == [] and len(texts(grandchild)) == 3


@pytest.mark.slow
@pytest.mark.parametrize("named", [[URL], ["--where", f"text LIKE '%{SECRET}%'"]])
def test_a_derived_corpus_loses_what_gc_has_taken_from_its_parent(project, named):
    project.records("data/a.jsonl", [lease(SECRET, url=URL), *numbered(5)])
    project.run()
    child = derive(project, "child", "table: test.documents")
    project.records("data/a.jsonl", numbered(5))
    project.run()
    project.corpus.gc(keep_versions=1, yes=True)
    assert project.cli("purge", *named, "--corpus=test", "--yes").status == 0
    assert files_with(project.warehouse, SECRET) == [] and len(texts(child)) == 5
    project.records("data/b.jsonl", [lease(SECRET)["text"]])
    assert project.run().stages[0].dropped == {"purged": 1}


@pytest.mark.slow
def test_unredacted_stands_for_every_column_and_every_later_run(project):
    letter = {"id": EMAIL, "url": f"https://example.org/?to={EMAIL}", "text": f"Write to {EMAIL}. {prose(1)}"}
    letter |= {"sender": EMAIL, "copy_to": EMAIL}
    project.records("data/a.jsonl", [letter, letter | {"text": "Short."}, *numbered(4)])
    project.write("head.sql", "SELECT id, text[:40] AS opening FROM documents")
    stages, source = ("sql: head.sql", "drop: length(text) < 10", "use: pii"), "columns: {sender: sender}"
    project.run(source=source)
    project.run(*stages, source=source)
    valid = [row for row in project.everything() if row["is_valid"]]
    project.corpus.purge(unredacted=True, yes=True)
    assert files_with(project.warehouse, EMAIL) == []
    assert [row for row in project.everything() if row["is_valid"]] == valid

    for refused in (
        lambda: project.corpus.rollback("v1"),
        lambda: project.corpus.export("out", at="v1", allow_unredacted=True),
        lambda: derive(project, "child", "table: test.documents, at: v1"),
        lambda: project.run(source=source),
        lambda: project.run(*stages, source=source, until="head"),
    ):
        with pytest.raises(calve.UsageError, match="purge --unredacted"):
            refused()

    project.records(f"data/{EMAIL}.jsonl", [letter | {"text": f"Or to {EMAIL}. {prose(2)}"}])
    with pytest.raises(calve.CalveError):
        project.run("drop: CAST(text AS INT) > 0", *stages, source=source)
    assert files_with(project.warehouse, EMAIL) == []
    result = project.run(*stages, source=source)
    assert files_with(project.warehouse, EMAIL) == []
    assert sum(row["is_valid"] and row["text"] > "" for row in project.everything(result.snapshot_id)) == 6
    assert not project.run(*stages, source=source).changed
    assert project.corpus.rollback("v2").changed


@pytest.mark.slow
def test_unredacted_reaches_what_a_derived_corpus_read_before_pii(project):
    project.records("data/a.jsonl", [f"Write to {EMAIL}.", *numbered(2)])
    project.records("own/a.jsonl", ["Its own: ann@example.org"])
    project.run()
    child = derive(project, "child", "table: test.documents", "path: own")
    project.run("use: pii")
    with pytest.raises(calve.UsageError, match="'child' is not wholly redacted"):
        project.corpus.purge(unredacted=True, yes=True)
    child.run("child.yaml", workers=1)
    before = texts(child)
    project.corpus.purge(unredacted=True, yes=True)
    assert files_with(project.warehouse, EMAIL) == []
    assert texts(child) == before and "Its own: ann@example.org" in before


@pytest.mark.slow
def test_a_document_is_known_by_what_pii_left_unless_others_look_the_same(project):
    def letter(name, address, seed):
        return f"Dear {name}. {prose(seed, 4)} Write to {address} today. {prose(seed + 1, 4)}"

    forms = [{"id": at, "text": letter("customer", f"{name}@example.com", 5)} for at, name in enumerate(("ann", "bob"))]
    project.records("data/a.jsonl", [*forms, {"id": 2, "text": letter(SECRET, EMAIL, 1)}])
    project.run("use: pii")
    project.corpus.purge(unredacted=True, yes=True)
    assert len(project.corpus.purge("0", "2", yes=True).documents) == 2
    project.records("data/b.jsonl", [letter(SECRET, EMAIL, 1) + "\n", letter("Tomas", EMAIL, 1)])
    project.run("use: pii")
    assert project.values("SELECT origin FROM documents ORDER BY 1") == ["a.jsonl:2", "b.jsonl:2"]


def test_chats_that_share_a_long_system_prompt_are_not_copies(project):
    def chat(name, words):
        return {
            "id": name,
            "messages": [{"role": "system", "content": prose(1, 40)}, {"role": "user", "content": words}],
        }

    project.records("data/a.jsonl", [chat("one", "I want to cancel."), chat("other", "I want a refund.")])
    project.write(
        "fold.sql",
        """
        SELECT id, nullif(min(id) OVER (), id) AS duplicate_of,
            CASE WHEN id > min(id) OVER () THEN 'near_duplicate' END AS filter_reason
        FROM documents
        """,
    )
    project.run("sql: fold.sql")
    result = project.corpus.purge("one")
    assert ([each.source_id for each in result.documents], len(result.duplicates)) == (["one"], 1)


def test_a_purge_lists_what_is_similar_without_a_dedup_and_takes_a_broken_line(project):
    def lease(tenant):
        return f"Lease for {tenant}.\n{prose(1, 14)}\n{prose(2, 14)}"

    texts = {"one": lease(SECRET), "other": lease("Tomas Reed"), **{f"n{at}": prose(at) for at in range(3, 200)}}
    lines = [json.dumps({"id": name, "text": text}) for name, text in texts.items()]
    project.write("data/a.jsonl", "\n".join([*lines[:2], lines[0][:200], *lines[2:]]))
    project.run()
    result = project.corpus.purge("one", yes=True)
    assert [each.origin for each in result.documents] == ["a.jsonl:1", "a.jsonl:3"]
    assert [result.origins[each].partition(": ")[2] for each in result.duplicates] == ["a.jsonl:2"]
    project.write("data/b.jsonl", "\n".join([lines[0][:300], *lines[2:]]))
    project.run()
    assert project.values(f"SELECT count(*) FROM documents WHERE contains(text, '{SECRET}')") == [0]


@pytest.mark.slow
def test_a_redacted_delivery_stays_out_and_a_digest_that_quotes_it_is_listed(project):
    sealed = f"In re {SECRET}, at {EMAIL}. {prose(1, 4)}"
    digest = {"id": "digest", "text": f"{prose(2, 30)} It reads {sealed} {prose(3)}"}
    form = {"id": "form", "text": sealed.replace(SECRET, "Xanthippa")}
    project.records("data/a.jsonl", [{"id": "sealed", "text": sealed}, digest, form])
    project.run("use: pii")
    ids = dict(project.rows("SELECT source_id, id FROM documents"))
    delivered = project.values("SELECT text FROM documents WHERE source_id = 'sealed'")
    assert ids["digest"] in project.cli("purge", "sealed").out.partition("quote the whole text")[2]
    project.corpus.purge("sealed", yes=True)
    project.records("data/b.jsonl", delivered)
    assert project.run("use: pii").stages[0].dropped == {"purged": 2}
    assert sorted(project.values("SELECT source_id FROM documents")) == ["digest", "form"]


@pytest.mark.slow
def test_a_document_that_holds_the_text_in_another_field_is_listed(project):
    sealed = f'In re "{SECRET}".\n{prose(1, 4)}\n{prose(2, 4)}'
    fields = {
        "nested": {"source_pages": [{"html": "<p>" + sealed.replace("\n", "</p>\n<p>") + "</p>"}]},
        "mapped": {"context": sealed},
        "stranger": {"context": prose(3, 8), "note": f"See {SECRET}."},
    }
    others = [{"id": name, "text": prose(10 + at), **own} for at, (name, own) in enumerate(fields.items())]
    project.records("data/a.jsonl", [{"id": "sealed", "text": sealed}, *others])
    project.run(source="columns: {passage: context}")
    ids = dict(project.rows("SELECT source_id, id FROM documents"))
    found = project.corpus.purge("sealed")
    assert (set(found.quoting), found.duplicates) == ({ids["nested"], ids["mapped"]}, ())


@pytest.mark.slow
def test_a_copy_with_any_labels_between_its_lines_is_listed_and_so_is_an_excerpt(project):
    sealed = f"In re {SECRET}. {prose(1, 20)}"
    lines = textwrap.wrap(sealed, 60)
    alike = {
        "speaker": {"text": "\n".join(f"Ann says> {line}" for line in lines)},
        "cues": {"text": "\n".join(f"cue {7 * n}b {line}" for n, line in enumerate(lines))},
        "excerpt": {"text": sealed[: len(sealed) // 4]},
        "scan": {"text": prose(2), "ocr": [{"confidence": 0.9, "line": line} for line in lines]},
        "nested": {"text": prose(3), "raw": json.dumps({"body": "\n".join(lines)})},
    }
    others = [{"id": "a line", "text": f"{prose(4, 20)} {lines[2]}"}, {"id": "other", "text": prose(5, 20)}]
    records = [{"id": "sealed", "text": sealed}, *others, *({"id": name, **each} for name, each in alike.items())]
    project.records("data/a.jsonl", records)
    project.run()
    names, found = dict(project.rows("SELECT id, source_id FROM documents")), project.corpus.purge("sealed")
    assert [each.source_id for each in found.documents] == ["sealed"]
    assert {names[each] for each in (*found.duplicates, *found.quoting)} == set(alike)


@pytest.mark.slow
def test_where_says_that_a_redacted_value_cannot_be_matched(project):
    records = [{"id": 1, "text": f"Write to {EMAIL}.", "email": EMAIL, "team": "north"}, *numbered(2, 10)]
    project.records("data/a.jsonl", records)
    project.run("use: pii", source="columns: {email: email, team: team}")
    project.corpus.purge(unredacted=True, yes=True)
    failed = project.cli("purge", "--where", f"email = '{EMAIL}'", "--yes")
    assert failed.status and "Values of email were redacted" in failed.err and EMAIL not in failed.err
    assert project.cli("purge", "--where", "team = 'south' OR pii_count > 9").status == 0
    partial = project.cli("purge", "--where", f"email = '{EMAIL}' OR origin = 'a.jsonl:1'")
    assert "Would erase 1 document" in partial.out and "Values of email were redacted" in partial.out


def test_unredacted_covers_mapped_numbers_and_dates(project):
    project.records("data/a.jsonl", [{"text": "A note.", "ssn": 536904417, "dob": "1982-07-04", "pages": 3}])
    project.run("use: pii", source="columns: {ref: ssn, day: CAST(dob AS DATE), pages: pages}")
    project.corpus.purge(unredacted=True, yes=True)
    assert [(row["ref"], row["day"], row["pages"]) for row in project.everything("v1/ingest")] == [(None, None, 3)]
    with pytest.raises(calve.UsageError, match="Values of ref were redacted"):
        project.corpus.purge(where="ref = 536904417")
