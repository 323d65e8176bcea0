"""A user's stage is run again when what it reads changes, and cannot end, hang or garble a run."""

import json
import os
import shutil
import sys
import textwrap

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import computed
from scripted_server import said

import calve

HEAD = """
import ctypes, multiprocessing, os, signal, sqlite3, subprocess, sys, tempfile, time
from pathlib import Path
import calve, duckdb, pyarrow.parquet as pq
HERE = Path(__file__).parent
"""


def stage(project, body, top="", options="", more=""):
    declared = f"@calve.stage(reads=['text'], writes={{'v': 'string'}}, per='document', {more})"
    body = textwrap.indent(textwrap.dedent(body), "    ")
    project.write("own.py", f"{HEAD}{top}\n{declared}\ndef f(document, {options}):\n{body}\n")
    return "python: own.py:f"


@pytest.fixture
def project(project):
    project.records("data/a.jsonl", ["first"])
    return project


def values(project):
    return project.values("SELECT DISTINCT v FROM documents")


def write_edition(project, name):
    project.write("lists/edition.txt", name)
    pq.write_table(pa.table({"v": [name]}), "editions.parquet")
    project.write("lazy_edition.py", f"NAME = '{name}'")
    project.write("common/common_edition.py", f"NAME = '{name}'")
    shutil.rmtree("names", ignore_errors=True)
    project.write(f"names/{name}", "")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("top", "value"),
    [
        ("", "(HERE / 'lists' / 'edition.txt').read_text()"),
        ("", "pq.read_table(HERE / 'editions.parquet')['v'][0].as_py()"),
        ("", """duckdb.sql("SELECT v FROM 'editions.parquet'").fetchall()[0][0]"""),
        ("", "subprocess.check_output('cat lists/edition.txt', shell=True, text=True)"),
        ("ALL = [each.read_text() for each in HERE.glob('l*/*')]", "ALL[0]"),
        ("", "pq.read_table(f'{HERE}/editions.parquet')['v'][0].as_py()"),
        ("", "pq.read_table(str(HERE) + '/' + 'EDITIONS'.lower() + '.parquet')['v'][0].as_py()"),
        ("", "open('lists/%s.txt' % 'EDITION'.lower()).read()"),
        ("", "next(HERE.glob('lists/*.txt')).read_text()"),
        ("", "pq.read_table(os.environ['EDITIONS'])['v'][0].as_py()"),
        ("NAMES = os.listdir('names')", "NAMES[0]"),
        ("import importlib", "importlib.import_module('lazy_' + 'EDITION'.lower()).NAME"),
        ("sys.path.insert(0, str(HERE / 'common'))\nimport common_edition", "common_edition.NAME"),
        ("", "os.environ['EDITION_OF_EN']"),
        ("NOW = os.getenv('EDITION_OF_' + 'en'.upper())", "NOW"),
    ],
)
def test_what_a_stage_reads_is_part_of_its_identity(project, monkeypatch, top, value):
    own = stage(project, f"return {{'v': {value}}}", top)
    monkeypatch.setenv("EDITIONS", "editions.parquet")
    for edition in ("spring", "autumn"):
        write_edition(project, edition)
        monkeypatch.setenv("EDITION_OF_EN", edition)
        project.records(f"data/{edition}.jsonl", [edition])
        project.run(own)
        assert values(project) == [edition]
    assert not project.run(own).changed


def test_a_folder_that_a_stage_adds_to_the_path_is_followed_in_every_run_of_a_process(project, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    top = "sys.path.insert(0, str(HERE / 'common'))\nimport common_edition"
    own = stage(project, "return {'v': common_edition.NAME}", top)
    for edition in ("spring", "autumn", "winter"):
        write_edition(project, edition)
        os.utime("common/common_edition.py", (1e9, 1e9))  # The same size and second, so Python trusts its bytecode.
        project.run(own)
        assert values(project) == [edition]


@pytest.mark.slow
def test_a_folder_that_is_added_to_the_path_in_a_call_is_refused_unless_it_is_untracked(project):
    write_edition(project, "spring")
    body = "sys.path.insert(0, str(HERE / 'common'))\nimport common_edition\nreturn {'v': common_edition.NAME}"
    with pytest.raises(calve.CalveError, match=r"common_edition\.py.* at the top of the file"):
        project.run(stage(project, body))
    project.run(stage(project, body, more="untracked=['common']"))
    assert values(project) == ["spring"]


@pytest.mark.slow
def test_the_plan_names_the_file_and_an_export_does_not(project, monkeypatch):
    monkeypatch.setenv("SEASON", "hunter2")
    write_edition(project, "spring")
    project.run(stage(project, "return {'v': open('lists/edition.txt').read() + os.environ['SEASON'][0]}"))
    write_edition(project, "autumn")
    assert [change.what for change in project.corpus.plan("job.yaml").stages[1].why] == ["lists/edition.txt changed"]
    assert "edition" not in json.dumps(project.corpus.export("out").manifest)
    assert project.values("SELECT count(*) FROM definitions WHERE contains(definition, 'hunter2')") == [0]


READ = "open(HERE / 'stsil'[::-1] / 'txt.noitide'[::-1]).read()"


@pytest.mark.slow
@pytest.mark.parametrize("body", [f"return {{'v': {READ}}}", f"try:\n    {READ}\nexcept BaseException:\n    pass"])
def test_a_file_whose_name_is_computed_is_refused(project, body):
    write_edition(project, "spring")
    with pytest.raises(calve.CalveError, match=r"Stage 'f' failed: it read .*edition\.txt.*untracked"):
        project.run(stage(project, body))


@pytest.mark.slow
def test_a_folder_that_is_listed_in_a_call_is_refused(project):
    write_edition(project, "spring")
    with pytest.raises(calve.CalveError, match=r"it read .*names, and calve could not tell"):
        project.run(stage(project, "return {'v': os.listdir('names')[0]}"))


@pytest.mark.slow
def test_declared_files_may_be_read(project, monkeypatch):
    write_edition(project, "spring")
    project.run(stage(project, f"return {{'v': {READ}}}", options="folder: Path = Path('lists')"))
    body = f"return {{'v': {READ} + os.getenv('TOKEN', '')}}"
    own = stage(project, body, more="untracked=['lists', 'TOKEN']")
    project.run(own)
    write_edition(project, "autumn")
    monkeypatch.setenv("TOKEN", "new")
    assert not project.run(own).changed and values(project) == ["spring"]


@pytest.mark.slow
def test_logs_scratch_files_and_libraries_are_no_inputs(project):
    body = """
        "Its settings are in job.yaml."
        with LOG.open('a') as log, tempfile.NamedTemporaryFile('w+') as scratch:
            log.write('called')
            subprocess.run(['sh', '-c', f'echo hi >{scratch.name}'], env={**os.environ})
            import mimetypes, zoneinfo, ftfy
            mimetypes.init(), zoneinfo.ZoneInfo('Europe/Oslo'), open('/proc/self/status').read()
            return {'v': open(scratch.name).read()}
    """
    own = stage(project, body, top="LOG = HERE / 'calls.txt'")
    project.run(own)
    assert computed(project.run(own, "keep: true"))["f"] == 0
    assert values(project) == ["hi\n"] and (project.folder / "calls.txt").read_text() == "called"


@pytest.mark.slow
def test_recompute_runs_a_stage_again_and_later_runs_keep_that(project):
    stages = stage(project, f"return {{'v': {READ}}}", more="untracked=['lists']"), "keep: v <> ''"
    write_edition(project, "spring")
    project.run("use: text_signals", *stages)
    write_edition(project, "autumn")
    planned = project.corpus.plan("job.yaml", recompute=["f"])
    assert [each.action for each in planned.stages] == ["reuse", "reuse", "compute", "compute"]
    assert not project.corpus.run("job.yaml", workers=1).changed

    assert project.cli("run", "job.yaml", "--recompute", "f", "--workers", 1).status == 0
    assert values(project) == ["autumn"] and not project.corpus.run("job.yaml", workers=1).changed
    project.corpus.gc(yes=True)
    project.run(*stages)
    assert values(project) == ["autumn"]
    with pytest.raises(calve.UsageError, match=r"no such stage\. Did you mean 'keep'"):
        project.run(*stages, recompute=["kep"])


@pytest.mark.slow
def test_recompute_asks_a_model_again_once(project, server):
    judge = f"{{use: judge, with: {{model: m, server: '{server.url}'}}}}"
    for score, options in ((1, {}), (2, {"recompute": ["judge"]}), (3, {})):
        server.answer = lambda prompt, score=score: said(json.dumps({"reason": "So.", "score": score}))
        project.run(judge, **options)
    assert project.values("SELECT judge_score FROM documents") == [2] and len(server.requests) == 2


FORKED = "multiprocessing.get_context('fork').Process(target=time.sleep, args=(600,)).start(); os._exit(0)"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("os._exit(0)", "exited with status 0"),
        ("ctypes.CDLL(None).exit(0)", "exited with status 0"),
        ("ctypes.string_at(0)", "crashed"),
        (FORKED, "exited with status 0"),
    ],
)
def test_a_stage_that_ends_its_process_fails_the_run(project, body, message):
    with pytest.raises(calve.CalveError, match=f"Stage 'f' failed: a worker {message}"):
        project.run(stage(project, body))


def test_a_file_that_ends_the_process_on_import_is_an_error(project):
    with pytest.raises(calve.UsageError, match=r"own.py:\d+: SystemExit"):
        project.run(stage(project, "pass", top="os._exit(0)"))


@pytest.mark.slow
def test_nothing_that_a_file_leaves_running_garbles_or_hangs_the_command(project):
    top = """
import atexit, threading
atexit.register(print, 'bye')
threading.Thread(target=time.sleep, args=(600,)).start()
"""
    command = project.start("run", project.job(stage(project, "os.system('echo hi')", top)), "--json", "--workers", 1)
    assert json.loads(command.communicate(timeout=120)[0])["version"] == "v1" and command.returncode == 0


def test_under_a_debugger_one_worker_means_this_process(project):
    own = stage(project, "return {'v': str(os.getpid())}")
    earlier = sys.gettrace()
    sys.settrace(lambda *_: None)
    try:
        project.run(own)
    finally:
        sys.settrace(earlier)
    assert values(project) == [str(os.getpid())]


@pytest.mark.slow
def test_a_crash_on_import_names_the_file(project):
    run = project.start("run", project.job(stage(project, "return None", top="ctypes.string_at(0)")), "--json")
    out, errors = run.communicate(timeout=120)
    assert run.returncode and not out and "own.py" in errors
