import json

import pytest
from decoded import files_with, plain_rows
from helpers import numbered, prose

import calve

pytestmark = pytest.mark.usefixtures("small_shards")
SECRET = "Xanthippe"
SEALED = {"id": f"case-{SECRET}", "url": f"https://example.org/{SECRET}", "text": f"{SECRET} v. Doe. {prose(7, 12)}"}
SEALED |= {"party": SECRET}
STAGES = ("sql: tidy.sql", "{name: short, drop: length(text) < 150}", "use: near_dedup")
EMAIL = "jane.roe@example.com"


@pytest.fixture
def sealed(project):
    """Three versions. The second and third have the sealed case, in two forms."""
    project.write("tidy.sql", "SELECT id, text || ' End.' AS text, text[:9] AS opening FROM documents")
    project.records("data/a.jsonl", numbered(30))
    project.run(*STAGES)
    project.records("data/b.jsonl", [*numbered(10, 30), SEALED])
    project.run(*STAGES)
    project.records("data/b.jsonl", [SEALED | {"text": f"Amended: {SECRET} won. {prose(8, 12)}"}, *numbered(10, 30)])
    project.run(*STAGES)
    return project


@pytest.mark.slow
def test_it_shows_before_it_erases(sealed):
    before = files_with(sealed.warehouse, SECRET)
    shown = sealed.cli("purge", SEALED["url"])
    assert "Would erase 2 documents from v2, v3." in shown.out and "--yes" in shown.out
    assert before and files_with(sealed.warehouse, SECRET) == before


@pytest.mark.slow
@pytest.mark.parametrize("named", [[SEALED["url"]], [SEALED["id"]], ["--where", "text LIKE 'Amended%'"]])
def test_nothing_of_the_document_is_left_and_all_else_is(sealed, named):
    refs = ("v1", "v2", "v2/ingest", "v3/short", "main")
    others = {ref: [row for row in sealed.everything(ref) if SECRET not in row["text"]] for ref in refs}
    first = sealed.corpus.log()[-1]
    assert sealed.cli("purge", *named, "--yes").status == 0
    assert files_with(sealed.warehouse, SECRET) == []
    assert {ref: sealed.everything(ref) for ref in refs} == others
    assert plain_rows(sealed, "v2") == [(row["id"], row["text"]) for row in others["v2"]]
    assert sealed.corpus.log()[-1] == first


@pytest.mark.slow
def test_it_is_recorded_and_old_ids_are_withdrawn(sealed):
    old = sealed.corpus.log()[0].snapshot_id
    result = sealed.corpus.purge(SEALED["id"], reason="order 24-117", yes=True)
    new = sealed.corpus.log()[0].snapshot_id
    ((reason, documents, snapshots),) = sealed.rows("SELECT reason, documents, snapshots FROM purges")
    assert (reason, documents) == ("order 24-117", [each.id for each in result.documents])
    assert json.loads(snapshots)[str(old)] == str(new) != str(old)
    with pytest.raises(calve.UsageError, match=f"withdrawn by `calve purge`. {new}"):
        sealed.everything(old)
    assert sealed.corpus.purge(SEALED["id"], yes=True).snapshots == {}
    assert sealed.values("SELECT count(*) FROM purges") == [1]


@pytest.mark.slow
def test_the_counts_are_those_of_a_run_without_it(sealed):
    sealed.corpus.purge(SEALED["id"], yes=True)
    rerun, replayed = sealed.run(*STAGES).stages, sealed.corpus.log()[1].stages
    for stage, other in zip(rerun, replayed, strict=True):
        assert (stage.documents_in, stage.documents_out) == (other.documents_in, other.documents_out)
        assert (stage.dropped, stage.notes) == (other.dropped, other.notes)
    assert rerun[0].documents_computed == 11
    assert set(sealed.values("SELECT reasons FROM source_files WHERE path = 'b.jsonl'")) == {'{"purged":1}'}


@pytest.mark.slow
def test_it_stays_out_when_the_source_comes_back_renamed_and_reordered(sealed):
    sealed.corpus.purge(SEALED["id"], yes=True)
    sealed.records("dump/all.jsonl", [*reversed(numbered(40)), {"text": SEALED["text"]}])
    outcome = sealed.cli("run", "job.yaml", "--input", "dump", "--workers", 1)
    assert "41 records read = 40 rows written + 1 counted (purged 1)" in outcome.out
    sealed.records("data/c.jsonl", [{"id": SEALED["id"], "text": SEALED["text"].replace("v. Doe", "v. Roe")}])
    sealed.run(*STAGES)
    assert files_with(sealed.warehouse, SECRET) == []


@pytest.mark.slow
def test_a_file_that_held_nothing_else_loses_its_name(project):
    project.write(f"data/{SECRET} v. Doe.txt", prose(1, 40))
    project.write("data/other.txt", prose(2, 40))
    stages = ("{use: chunk, with: {size: 500}}",)
    project.run(*stages)
    (piece,) = project.values(f"SELECT max(id) FROM documents WHERE parent_id IS NOT NULL AND origin LIKE '{SECRET}%'")
    assert len(project.corpus.purge(piece, yes=True).documents) == 1
    assert files_with(project.warehouse, SECRET) == files_with(project.warehouse, prose(1, 1)) == []
    project.run(*stages)
    assert files_with(project.warehouse, SECRET) == []
    assert project.values("SELECT DISTINCT origin FROM documents") == ["other.txt:1"]


@pytest.mark.slow
def test_it_lists_the_exports_that_held_it(sealed):
    corpus = sealed.corpus
    corpus.export("early", at="v1", recipient="north")
    corpus.export("held", at="v2", recipient="south")
    corpus.export("picked", at="v2", recipient="west", where="url IS NULL")
    assert [each.recipient for each in corpus.purge(SEALED["id"], yes=True).exports] == ["south"]
    corpus.reproduce("early")
    corpus.reproduce("picked")
    calve.verify("held")
    with pytest.raises(calve.VerificationError, match="withdrawn by `calve purge`"):
        corpus.reproduce("held")


@pytest.mark.slow
def test_a_second_delivery_says_what_went(sealed):
    corpus = sealed.corpus
    (document,) = sealed.values(f"SELECT id FROM documents WHERE source_id = '{SEALED['id']}'")
    first = corpus.export("first", recipient="south")
    corpus.purge(SEALED["url"], reason="order 7", yes=True)
    second = corpus.export("second", recipient="south")
    assert document in (second.path / "removed.txt").read_text()
    old, new = (f"export/{each.manifest['export_id']}" for each in (first, second))
    assert old in sealed.cli("exports").out
    assert corpus.diff(old, new).total.removed == 1
    assert document in sealed.cli("sql", "SELECT count(*) FROM documents", "--at", old).err
    for name in (document, SEALED["url"]):
        assert "It was purged on" in (said := sealed.cli("why", name).err) and "order 7" in said
    assert "purged" not in sealed.cli("why", "another").err


@pytest.mark.slow
def test_branches_and_unfinished_runs_are_purged_too(sealed):
    sealed.run("{name: loud, sql: tidy.sql}", branch="idea")
    sealed.write(
        "fails.sql",
        "SELECT id, CASE WHEN source_id = '39' THEN error(text) ELSE text || '!' END AS text FROM documents",
    )
    with pytest.raises(calve.CalveError):
        sealed.run(*STAGES, "sql: fails.sql")
    sealed.corpus.purge(SEALED["url"], yes=True)
    assert files_with(sealed.warehouse, SECRET) == []
    assert len(sealed.everything("idea")) == 40


@pytest.mark.slow
@pytest.mark.parametrize("step", ["amend_listings", "carry_out", "sweep"])
def test_one_that_was_cut_short_is_finished_by_running_it_again(sealed, monkeypatch, step):
    def die(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(f"calve.jobs.maintenance.erasure.{step}", die)
        assert sealed.cli("purge", SEALED["url"], "--yes").status == 130
    assert len(sealed.everything()) in (40, 41)
    assert sealed.cli("purge", SEALED["url"], "--yes").status == 0
    assert files_with(sealed.warehouse, SECRET) == []
    assert (
        sealed.values("SELECT count(*) FROM purges") == sealed.values("SELECT max(excluded) FROM source_files") == [1]
    )


def test_wrong_names_erase_nothing(project):
    project.records("data/a.jsonl", numbered(3))
    project.records("more/a.jsonl", [{"id": "1", "text": "Another text."}])
    project.corpus.run(project.job(), inputs=["data", "more"], workers=1)
    for arguments, message in [
        (["2", "nothing"], "No version has a document whose id, URL or source id is 'nothing'"),
        (["1"], "different documents in data, more"),
        (["--where", "colour = 1"], "no column 'colour'"),
        (["--unredacted"], "No version has a `pii` stage"),
        ([], "Say what to purge"),
    ]:
        outcome = project.cli("purge", *arguments, "--yes")
        assert (outcome.status, message in outcome.err) == (2, True), outcome.err
    assert len(project.everything()) == 4


def test_a_source_id_that_each_file_repeats_takes_no_other_document_along(project):
    for name in "ab":
        project.records(f"data/{name}.jsonl", [{"id": n, "text": f"Record {n} of {name}."} for n in range(2)])
    project.run()
    with pytest.raises(calve.UsageError, match="different documents in docs"):
        project.corpus.purge("1", yes=True)
    project.corpus.purge(where="text = 'Record 1 of a.'", yes=True)
    project.run()
    assert project.values("SELECT origin FROM documents ORDER BY 1") == ["a.jsonl:1", "b.jsonl:1", "b.jsonl:2"]


@pytest.mark.slow
def test_unredacted_text_goes_from_every_version(project):
    letters = [f"Write to {EMAIL} today. {prose(1)}", f"{EMAIL} is short."]
    project.records("data/a.jsonl", [*letters, *numbered(20), {"body_": EMAIL}])
    project.run()
    project.corpus.export("raw", recipient="north")
    stages = ("{name: short, drop: length(text) < 50}", "use: pii")
    project.run(*stages)
    delivered = project.corpus.export("redacted", recipient="south")

    result = project.corpus.purge(unredacted=True, yes=True)
    assert [each.recipient for each in result.exports] == ["north"]
    assert files_with(project.warehouse, EMAIL) == []
    assert project.values("SELECT count(*) FROM documents WHERE text <> ''", "v1") == [20]
    assert project.corpus.export("again").digest == delivered.digest
    project.corpus.reproduce("redacted")

    assert not project.run(*stages).changed
    project.run(*stages, "use: exact_dedup")
    assert files_with(project.warehouse, EMAIL) == []
    # A stage before the redaction needs the texts, so they are read from the sources again, and erased again.
    project.run("{name: short, drop: length(text) < 10}", "use: pii")
    assert project.values("SELECT count(*) FROM documents WHERE is_valid AND text LIKE '%<EMAIL_ADDRESS>%'") == [2]
    assert files_with(project.warehouse, EMAIL) == []


def test_work_that_is_filed_after_a_purge_by_a_run_from_before_it_is_not_reused(project, monkeypatch):
    """As by the workers of a driver that has lost its lease, and never wakes."""
    project.records("data/a.jsonl", numbered(3))
    project.run()
    project.records("data/b.jsonl", numbered(5))
    before = set(project.warehouse.rglob("*"))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("calve.jobs.runner.ingest.append_once", lambda *_: 1 / 0)
        project.run()
    late = {path: path.read_bytes() for path in set(project.warehouse.rglob("*")) - before if path.is_file()}
    project.corpus.purge("1", yes=True)
    for path, data in late.items():
        project.write(path, data)
    project.run()
    assert sorted(project.values("SELECT source_id FROM documents")) == ["0", "0", "2", "2", "3", "4"]
