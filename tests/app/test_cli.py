import csv
import io
import json
import os
import pty
import subprocess
import sys

import pyarrow.parquet as pq
import pytest
from helpers import numbered

import calve


def modules_after(*commands):
    """What one process has imported after each of the commands."""
    code = (
        "import json, sys\nfrom calve.cli import main\nfor command in json.loads(sys.argv[1]):\n"
        "    assert main(command) == 0\n    print('\\nloaded:', *sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-P", "-c", code, json.dumps(commands)], text=True)
    return [set(line.split()) for line in printed.splitlines() if line.startswith("loaded:")]


@pytest.mark.slow
def test_a_question_loads_only_what_it_uses(project):
    project.records("data/a.jsonl", numbered(5))
    project.run("keep: length(source_id) > 0 AND source_id < '3'")
    commands = ["--help"], ["log"], ["why", "1"], ["why", "4"], ["try", "length(text) < 9"]
    for_help, for_log, for_kept, _, for_all = modules_after(*commands)
    assert "click" in for_help and not for_help & {"pyiceberg", "rich"}
    assert not for_log & {"pyarrow", "numpy", "duckdb"}
    assert "sqlglot" not in for_kept and "sqlglot" in for_all
    of_runs = {"calve.jobs.engines", "calve.jobs.runner", "calve.jobs.tasks", "calve.transforms.readers"}
    assert not for_all & {"numba", "sqlalchemy", "requests", "pyiceberg.io.pyarrow", *of_runs}


def test_every_public_name_exists():
    assert all(getattr(calve, name).__doc__ for name in calve.__all__)


def test_run_and_log_as_json(project):
    project.records("data/a.jsonl", numbered(5))
    result = project.cli("run", project.job("keep: source_id < '3'"), "--json", "--workers", 1).json
    assert (result["version"], result["snapshot_id"]) == ("v1", str(project.iceberg().current_snapshot().snapshot_id))
    keys = ("name", "documents_in", "documents_out", "documents_computed")
    assert [[stage[key] for key in keys] for stage in result["stages"]] == [["ingest", 5, 5, 5], ["keep", 5, 3, 5]]
    (version,) = project.cli("--json", "log").json
    assert version["stages"] == result["stages"]
    assert result["stages"][0]["snapshot_id"] in project.cli("log").out


def test_the_funnel_goes_to_stdout_and_progress_to_stderr(project):
    project.records("data/a.jsonl", numbered(4))
    outcome = project.cli("run", project.job("keep: source_id < '3'"), "--workers", 1)
    assert "25.0%" in outcome.out and "not_keep 1" in outcome.out and "Published test v1" in outcome.out
    assert "keep ..." in outcome.err
    assert "Nothing changed" in project.cli("run", "job.yaml").out


@pytest.mark.slow
def test_bars_are_drawn_on_a_terminal(project):
    project.records("data/a.jsonl", numbered(4))
    ours, theirs = pty.openpty()
    command = [sys.executable, "-P", "-m", "calve", "run", project.job(), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as run:
        os.close(theirs)
        drawn = b""
        with pytest.raises(OSError):
            while chunk := os.read(ours, 4096):
                drawn += chunk
        assert json.load(run.stdout)["version"] == "v1"
    assert "━" in drawn.decode() and b"ingest" in drawn


@pytest.mark.slow
def test_query_formats_keep_text_as_text(project):
    text = '=cmd()\x1b[2J\x9b[bold]\n,"é\u202e'
    project.records("data/a.jsonl", [text])
    project.run()
    query = "SELECT text, -1 AS n, sum(2) AS n, 0.5 AS half, NULL AS nothing FROM documents GROUP BY ALL"
    table = project.cli("sql", query).out
    assert '=cmd()\\x1b[2J\\x9b[bold]\\n,"é\\u202e' in table and len(table.splitlines()) == 3
    assert project.cli("sql", "SELECT 'infinity'::TIMESTAMP AS end", "--json").json == [{"end": "infinity"}]
    rows = list(csv.reader(io.StringIO(project.cli("sql", query, "--format", "csv").out)))
    assert rows[1] == [f"'{text}", "-1", "2", "0.5", ""]
    line = project.cli("sql", query, "--format", "jsonl").out
    assert json.loads(line) == {"text": text, "n": -1, "n_": 2, "half": 0.5, "nothing": None}
    assert not set(line) & {"\x1b", "\x9b"}
    command = [sys.executable, "-P", "-m", "calve", "sql", "-", "--format", "parquet"]
    parquet = subprocess.check_output(command, input=b"SELECT text FROM documents")
    assert pq.read_table(io.BytesIO(parquet)).to_pylist() == [{"text": text}]


def test_times_with_zones_print(project):
    project.records("data/a.jsonl", ["a"])
    project.run()
    found = project.cli("sql", "SELECT TIMESTAMPTZ '2020-01-01 01:00+01' AS t", "--json").json
    assert found == [{"t": "2020-01-01T00:00:00+00:00"}]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["log"], "no warehouse"), (["run", "finweb"], "'fineweb'"), (["run", "fineweb"], "--input"), (["lgo"], "lgo")],
)
def test_errors_are_json_too(project, arguments, message):
    outcome = project.cli(*arguments, "--json")
    assert outcome.status == 2 and message in outcome.json["error"] and message in outcome.err
    assert not project.warehouse.exists()


def test_a_traceback_only_when_asked(project):
    project.records("data/a.jsonl", ["a"])
    project.job("keep: CAST(text AS INT) > 0")
    plain, debug = (project.cli("run", "job.yaml", "--workers", 1, *flag) for flag in ([], ["--debug"]))
    assert plain.status == debug.status == 1
    assert "Traceback" not in plain.err and "Traceback" in debug.err
    assert "--at run/" in project.cli("sql", "FROM documents").err


def test_the_warehouse_variable_and_the_only_corpus(project, monkeypatch):
    monkeypatch.setenv("CALVE_WAREHOUSE", "elsewhere")
    project.records("data/a.jsonl", ["a"])
    project.write("plain.yaml", "sources: [{path: data}]")
    assert project.cli("run", "plain.yaml", "--corpus", "web", "--workers", 1).status == 0
    assert project.cli("run", "plain.yaml", "--json").json["corpus"] == "web"
    assert (project.folder / "elsewhere/catalog.db").exists()


@pytest.mark.slow
def test_a_script_needs_no_main_guard(project):
    project.records("data/a.jsonl", ["a"])
    script = project.write(
        "go.py", f"import calve\nprint(calve.Corpus().run({str(project.job())!r}, workers=2).version)"
    )
    assert subprocess.check_output([sys.executable, script], text=True) == "v1\n"


def test_a_broken_catalog_file_is_named_and_not_quoted(project):
    project.write(".pyiceberg.yaml", "catalog:\n  lake: {secret: hunter2\n")
    run = project.start("log", "--catalog", "lake", PYICEBERG_HOME=str(project.folder))
    assert (
        run.communicate(timeout=120)[1] == "error: .pyiceberg.yaml is not valid, at line 2.\n" and run.returncode == 2
    )
