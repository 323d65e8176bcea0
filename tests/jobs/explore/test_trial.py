"""`try` is held to what a run then does."""

import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from helpers import Project
from varied_pages import varied_pages

import calve

MEASURE = "SELECT id, length(text) AS byte_count, length(text) - 10 AS size, length(text) % 7 AS score FROM documents"
SIZE = """
    -- min_size: 10
    -- max_size: 90
    SELECT id, CASE WHEN size < :min_size THEN 'small' WHEN size > :max_size THEN 'large' END AS filter_reason
    FROM documents
"""
STAGES = [
    "{name: early, drop: source_id = '50'}",
    "sql: measure.sql",
    "sql: size.sql",
    "{name: band, sql: band.sql, with: {cut: 3}}",
    "{name: low, drop: band = 'low' AND size % 2 = 0}",
    "{name: high, keep: score <= 5, where: size > 40}",
]


def fill(project):
    """Document n has size n, and a score of (n + 10) % 7."""
    project.write("measure.sql", MEASURE)
    project.write("size.sql", SIZE)
    project.write("band.sql", "SELECT id, if(score < :cut, 'low', 'high') AS band FROM documents")
    for name, sizes in {"a": range(60), "b": range(60, 100)}.items():
        project.records(f"{name}/x.jsonl", [{"id": str(n), "text": f"{n:03} " + "x" * (n + 6)} for n in sizes])
    return project


def run(project, stages=STAGES, **options):
    return project.run(*stages, inputs=[project.folder / "a", project.folder / "b"], **options)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    project = fill(Project(tmp_path_factory.mktemp("trial")))
    run(project)
    return project


def valid(project, at):
    return {int(n) for n in project.values("SELECT source_id FROM documents WHERE is_valid", at)}


def sizes(trial, group):
    return [int(sample.source_id) for sample in trial.samples[group]]


def test_a_predicate_drops_and_nothing_is_committed(made):
    before = made.iceberg().metadata_location
    trial = made.corpus.try_rule("size < 62", at="v1")
    kept = valid(made, "v1")
    lost = {n for n in kept if n < 62}
    assert (trial.total.documents, trial.total.lost) == (len(kept), len(lost))
    assert trial.total.lost_tokens == pytest.approx(sum(n + 10 for n in lost) / 4, abs=1)
    assert {name: effect.lost for name, effect in trial.sources.items()} == {
        "a": sum(n < 60 for n in lost),
        "b": sum(n >= 60 for n in lost),
    }
    overlap = "SELECT filter_stage, count(*) FROM documents WHERE size < 62 AND NOT is_valid GROUP BY ALL"
    assert trial.overlap == dict(made.rows(overlap, "v1")) and len(trial.overlap) == 3
    assert trial.unjudged == 1
    assert sizes(trial, "lost") == sorted(lost, reverse=True)[:3]
    assert sizes(trial, "kept") == sorted(kept - lost)[:3]
    assert trial.samples["kept"][0].text.startswith(f"{min(kept - lost):03} x")
    assert made.iceberg().metadata_location == before


@pytest.mark.parametrize(
    ("rule", "options", "loses"),
    [
        ("size >= 30", {"keep": True}, lambda n: n < 30),
        ("nullif(size, 31) > 0", {"keep": True}, lambda n: n == 31),
        ("nullif(size, 31) > 0", {}, lambda n: n != 31),
        ("length(text) < 40", {}, lambda n: n < 30),
        ("size < :n", {"settings": {"n": 20}}, lambda n: n < 20),
        ("size BETWEEN 20 AND 30", {"settings": {"min_size": 40}}, lambda n: 20 <= n <= 40),
        ("size = (SELECT max(size) FROM documents)", {}, lambda n: n == 89),
        (
            "WITH d AS (SELECT id, size * 2 AS s FROM documents) SELECT id, 'x' AS filter_reason FROM d WHERE s < 50",
            {},
            lambda n: n < 25,
        ),
    ],
)
def test_kinds_of_rule(made, rule, options, loses):
    trial = made.corpus.try_rule(rule, at="v1", **options)
    lost = set(filter(loses, valid(made, "v1")))
    assert trial.total.lost == len(lost) > 0
    assert set(sizes(trial, "lost")) <= lost and not set(sizes(trial, "kept")) & lost


@pytest.mark.parametrize(
    "settings",
    [
        {"size.min_size": 2},
        {"size.min_size": 30, "size.max_size": 97},
        {"band.cut": 1},
        {"high.max_score": 3.5},
        {"band.cut": 5, "size.max_size": 200},
    ],
    ids=str,
)
def test_settings_do_what_a_run_does(made, settings):
    trial = made.corpus.try_rule(settings=settings, at="v1")
    before, after = valid(made, "v1"), valid(made, run(made, settings=settings).version)
    assert (trial.total.lost, trial.total.gained) == (len(before - after), len(after - before)) != (0, 0)
    assert trial.total.unscored == 0
    assert set(sizes(trial, "gained" if after - before else "lost")) <= after ^ before


def test_a_rule_that_takes_a_columns_name_can_be_tried(project):
    stages, settings = (
        ["sql: measure.sql", "{use: resample, with: {score: score, share: 0.5}}"],
        {"resample.share": 0.2},
    )
    run(fill(project), stages)
    trial = project.corpus.try_rule(settings=settings)
    assert (trial.total.lost, trial.total.gained) == (30, 0)
    assert set(sizes(trial, "lost")) <= valid(project, "v1") - valid(
        project, run(project, stages, settings=settings).version
    )


def test_an_edited_file_is_tried_in_its_stages_place(made, tmp_path):
    edited = Project(tmp_path).write("size.sql", SIZE.replace("WHEN size > :max_size THEN 'large' ", ""))
    trial = made.corpus.try_rule(edited, at="v1")
    large = range(91, 100)
    survivors = [n for n in large if (n + 10) % 7 <= 5 and not ((n + 10) % 7 < 3 and n % 2 == 0)]
    assert (trial.is_new, trial.is_edited, trial.total.lost, trial.total.gained) == (False, True, 0, len(survivors))
    assert sum(trial.caught.values()) == len(large) - len(survivors)


def test_sweeps(made):
    kept = valid(made, "v1")
    sweep = made.corpus.try_rule("size < :n", values=[20, 50], at="v1").sweep
    assert [(p.value, p.effect.lost) for p in sweep.points] == [(n, sum(k < n for k in kept)) for n in (20, 50)]
    sweep = made.corpus.try_rule(sweep="size.min_size", at="v1", samples=0).sweep
    left = {p.value: p.effect.documents - p.effect.lost + p.effect.gained for p in sweep.points}
    assert left[sweep.current] == len(kept) and len(left) > 5
    assert list(left.values()) == sorted(left.values(), reverse=True) and max(left.values()) > len(kept)


@pytest.mark.slow
def test_gained_documents_wait_for_stages_that_cannot_be_replayed(project):
    project.write("listed.csv", "n\n20\n")
    stages = ["sql: measure.sql", "sql: size.sql", "{name: listed, drop: size IN (FROM listed) OR size < 3}"]
    run(fill(project), [*stages, "use: exact_dedup"], top="lookups: {listed: listed.csv}")
    loosened = {"settings": {"size.min_size": 0}}
    trial = project.corpus.try_rule(**loosened)
    assert (trial.total.gained, trial.total.unscored, trial.unscored_by) == (0, 10, ("listed", "exact_dedup"))
    trial = project.corpus.try_rule(**loosened, lookups={"listed": "listed.csv"})
    assert (trial.total.gained, trial.caught, trial.unscored_by) == (7, {"listed": 3}, ())
    with pytest.raises(calve.UsageError, match="--lookup listed=PATH"):
        project.corpus.try_rule(settings={"listed.min_size": 5})
    with pytest.raises(calve.UsageError, match="is not the lookup 'listed'"):
        project.corpus.try_rule(**loosened, lookups={"listed": project.write("other.csv", "n\n21\n")})
    with pytest.raises(calve.UsageError, match="not a SQL rule"):
        project.corpus.try_rule(settings={"exact_dedup.prefer": "id"})


@pytest.mark.slow
def test_later_built_in_stages_are_rehearsed(project, monkeypatch):
    project.records("data/a.jsonl", varied_pages(80))
    stages = [
        "use: text_signals",
        "{name: sized, keep: word_count BETWEEN 60 AND 200}",
        "use: c4_clean",
        "use: near_dedup",
        "use: line_dedup",
        "{use: chunk, with: {size: 400}}",
        "{name: late, drop: length(text) < 150}",
    ]
    project.run(*stages)
    for settings in ({"sized.min_word_count": 10, "sized.max_word_count": 150}, {"sized.min_word_count": 120}):
        trial = project.corpus.try_rule(settings=settings)
        project.run(*stages, settings=settings, branch="tried")
        before, after = (set(project.values("SELECT id FROM documents WHERE is_valid", at)) for at in ("v1", "tried"))
        assert (trial.total.lost, trial.total.gained) == (len(before - after), len(after - before))
        assert before != after and not trial.total.unscored and not trial.unscored_by

    monkeypatch.setattr("calve.jobs.explore.replay.MOST_REHEARSED_ROWS", 10)
    trial = project.corpus.try_rule(settings={"sized.min_word_count": 10})
    let_in = "SELECT count(*) FROM documents WHERE filter_stage = 'sized' AND word_count BETWEEN 10 AND 200"
    assert (trial.total.gained, trial.total.unscored) == (0, *project.values(let_in))
    assert (trial.unscored_by[0], trial.compared_by) == ("c4_clean", ("near_dedup", "line_dedup"))
    assert project.corpus.try_rule(settings={"sized.min_word_count": 120}).compared_by == trial.compared_by


def test_a_lost_documents_copy_comes_back_and_is_not_called_near(project):
    project.records("data/a.jsonl", [{"text": text, "n": n} for n, text in enumerate(["same", "same", "other"])])
    project.run("{name: early, drop: n < 0}", "use: exact_dedup", source="columns: {n: n}")
    trial = project.corpus.try_rule(settings={"early.min_n": 1})
    assert (trial.total.lost, trial.total.gained, list(trial.near)) == (1, 1, ["lost"])
    assert trial.samples["gained"][0].note == "no longer dropped by exact_dedup"


@pytest.mark.slow
def test_no_text_is_read_but_the_samples(project, monkeypatch):
    monkeypatch.setattr("calve.tables.files.ROW_GROUP_BYTES", 200)
    run(fill(project), ["sql: measure.sql", "sql: size.sql"])
    questions = [{"rule": "size < 62"}, {"settings": {"size.min_size": 5}, "sweep": True}]
    answers = [project.corpus.try_rule(**question) for question in questions]
    shown = {sample.text for answer in answers for group in answer.samples.values() for sample in group}
    ruined = 0
    for path in (project.warehouse / "test/content/data").rglob("*.parquet"):
        parquet = pq.ParquetFile(shutil.copy(path, project.folder / "intact.parquet"))
        for group in range(parquet.num_row_groups):
            if shown.isdisjoint(parquet.read_row_group(group)["text"].to_pylist()):
                chunk = parquet.metadata.row_group(group).column(parquet.schema_arrow.names.index("text"))
                with Path(path).open("r+b") as file:
                    file.seek(chunk.data_page_offset)
                    file.write(b"\xff" * chunk.total_compressed_size)
                ruined += parquet.metadata.row_group(group).num_rows
    assert ruined > 70
    assert [project.corpus.try_rule(**question) for question in questions] == answers
    with pytest.raises(calve.CalveError):
        project.corpus.try_rule("length(text) < 62", samples=0)


def test_tokens_without_a_measure_come_from_file_sizes(made):
    trial = made.corpus.try_rule("source = 'b'", at="v1/ingest")
    assert trial.total.lost_tokens == pytest.approx(sum(range(70, 110)) / 4, rel=0.05)
    assert "mean bytes" in trial.token_estimate


@pytest.mark.parametrize(
    ("rule", "options", "message"),
    [
        (None, {}, "Say what to try"),
        ("size", {}, "true or false"),
        ("sise < 3", {}, "no column 'sise' at v1. Did you mean 'size'"),
        ("size < 3", {"at": "v1/early"}, "appears later in v.*, from stage 'measure'"),
        ("missing.sql", {}, "There is no missing.sql"),
        ("size < :n", {}, "--set n=VALUE"),
        ("size < 3", {"settings": {"size.min_size": 1}}, "not both"),
        ("size < 3 OR score > 2", {"sweep": True}, "min_size, max_score"),
        ("source = 'a'", {"sweep": True}, "no threshold"),
        (None, {"settings": {"sise.min_size": 1}}, "Did you mean 'size'"),
        (None, {"sweep": "size.min_sise"}, "Did you mean 'min_size'"),
        (None, {"settings": {"size.min_size": "ten"}}, "should be a number"),
        ("SELECT id, 'x' AS url FROM documents", {}, "cannot return 'url'"),
        ("SELECT id, 'x' AS filter_reason FROM documents, range(2)", {}, "more than once"),
        ("SELECT 'no' AS id, 'x' AS filter_reason", {}, "not one of the documents"),
        ("CAST(text AS INT) > 3", {}, "RULE failed"),
    ],
)
def test_refusals(made, rule, options, message):
    with pytest.raises(calve.CalveError, match=message):
        made.corpus.try_rule(rule, **{"at": "v1", **options})


@pytest.mark.slow
def test_the_command(made, capsys):
    def cli(*arguments):
        return Project(made.folder, capsys).cli("try", *arguments, "--at", "v1", "--warehouse", made.warehouse)

    out = cli("size < 62").out
    assert "dropping the documents where size < 62" in out and "Lost, nearest to size < 62" in out
    assert "Tokens are estimated as byte_count / 4." in out
    assert "keeping the documents where size < 62, and dropping all others" in cli("--keep", "size < 62").out
    out = cli("--set", "size.min_size=2").out
    assert "size.min_size: 10 -> 2" in out and "Gains" in out and "calve run JOB --set size.min_size=2" in out
    assert "Writes band for" in cli("--set", "band.cut=1").out
    curves = [
        cli(*arguments, "--json").json["sweep"]
        for arguments in (["--sweep", "size.min_size=5,20"], ["--set", "size.min_size=5,20", "--sweep"])
    ]
    assert curves[0] == curves[1] and [point["value"] for point in curves[0]["points"]] == [5, 20]
    assert "What is left at each value of min_size" in cli("size < 62", "--sweep", "10,20").out
