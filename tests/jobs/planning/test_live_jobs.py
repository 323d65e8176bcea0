"""Jobs as dicts, with functions from a notebook's cells and rows from memory."""

import functools
import importlib
import linecache
import os
import subprocess
import sys
import textwrap
import threading

import polars as pl
import pyarrow as pa
import pytest
from helpers import computed, numbered, prose

import calve
from calve import CalveError, UsageError
from calve.jobs.planning.live_functions import Reach, digest
from calve.jobs.planning.plan import plan_job
from calve.jobs.sources import frames
from calve.jobs.spec.job_file import load_job

ROWS = pa.Table.from_pylist(numbered(6))
CELL = """
    import dataclasses, functools, re, calve
    WORDS, LEAST = {"river", "garden", "stone"}, 1

    @dataclasses.dataclass
    class Counter:
        pattern: re.Pattern
        def count(self, text):
            return sum(word in WORDS for word in self.pattern.findall(text))

    @functools.cache
    def depth(n):
        return 1 + depth(n - 1) if n else 0

    COUNTER = Counter(re.compile("[a-z]+"))

    @calve.stage(reads=["text"], writes={"nature": "long"}, per="document")
    def nature(document, times: int = 1):
        return {"nature": max(LEAST, COUNTER.count(document["text"])) * times + depth(2)}
"""


def cell(source, **given):
    """Runs it as IPython would, under a name that is no file's."""
    source, name = textwrap.dedent(source), f"<cell-{len(linecache.cache)}-{os.urandom(4).hex()}>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    space = {"__name__": "__main__", **given}
    exec(compile(source, name, "exec"), space)
    return space


def definition(function):
    return plan_job(load_job({"stages": [function]}, {"docs": ROWS})).stages[0].definition_id


@pytest.mark.slow
def test_a_cells_function_runs_and_is_reused_until_it_is_edited(project):
    def run(source):
        stages = [{"keep": "n < 5"}, {"python": cell(source)["nature"], "with": {"times": 10}}]
        job = {"sources": [{"name": "docs", "columns": {"n": "n"}}], "stages": stages}
        return computed(project.corpus.run(job, inputs={"docs": ROWS}, workers=1))

    assert run(CELL) == {"ingest": 6, "keep": 6, "nature": 5}
    wanted = [max(1, sum(map(row["text"].count, (" river", " garden", " stone")))) * 10 + 2 for row in numbered(5)]
    assert project.values("SELECT nature FROM documents WHERE is_valid ORDER BY n") == wanted
    assert not any(run(f"\n\n    # Moved down.{CELL}").values())
    assert run(CELL.replace("depth(2)", "depth(3)")) == {"ingest": 0, "keep": 0, "nature": 5}
    assert "depth(3)" in project.corpus.diff().job[0].diff


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("}, 1", "}, 2"),
        ('"stone"', '"stones"'),
        ("[a-z]", "[a-y]"),
        ("1 + depth", "2 + depth"),
        ("in WORDS", "not in WORDS"),
        ("int = 1", "int = 2"),
    ],
)
def test_all_that_it_reaches_counts(old, new):
    assert old in CELL and digest(cell(CELL)["nature"], Reach()) != digest(
        cell(CELL.replace(old, new))["nature"], Reach()
    )


def test_another_session_gives_the_same_hash():
    script = (
        f"{textwrap.dedent(CELL)}\nfrom calve.jobs.planning.live_functions import *\nprint(digest(nature, Reach()))"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": "7"}, text=True
    )
    assert printed.strip() == digest(cell(CELL)["nature"], Reach())


@pytest.mark.slow
def test_its_files_variables_and_modules_count(project, monkeypatch):
    monkeypatch.syspath_prepend(project.folder)
    source = """
        import os, calve, notebook_marks
        SETTINGS = {"list": "lists/spam.txt"}

        @calve.stage(reads=["text"], writes={"mark": "string"}, per="document")
        def mark(document):
            from late_marks import END
            return {"mark": open(SETTINGS["list"]).read() + os.environ["SEASON"] + notebook_marks.mark() + END}
    """
    files = {
        "lists/spam.txt": "a",
        "notebook_marks.py": "MORE = ''\ndef mark(): return MORE + 'b'",
        "late_marks.py": "END = 'c'",
    }
    for name, text in files.items():
        project.write(name, text)
    monkeypatch.setenv("SEASON", "-")
    function = cell(source)["mark"]
    ids = [definition(function), definition(function)]
    for name, text in files.items():
        project.write(name, f"{text[:-1]}2'" if name.endswith(".py") else "a2")
        ids.append(definition(function))
    monkeypatch.setenv("SEASON", "+")
    ids.append(definition(function))
    sys.modules["notebook_marks"].MORE = "!"
    assert ids[0] == ids[1] and len({*ids, definition(function)}) == 6
    project.corpus.run({"stages": [function]}, inputs={"docs": ROWS}, workers=1)
    assert project.values("SELECT DISTINCT mark FROM documents") == ["a2+!b2c2"]
    project.write("notebook_marks.py", "MORE = 'edited'\ndef mark(): return MORE")
    with pytest.raises(UsageError, match=r"old values.*importlib\.reload\(notebook_marks\)"):
        definition(function)
    importlib.reload(sys.modules["notebook_marks"])
    project.corpus.run({"stages": [function]}, inputs={"docs": ROWS}, workers=1)
    assert project.values("SELECT DISTINCT mark FROM documents") == ["a2+editedc2"]
    project.write("notebook_marks.py", "def mark(: return")
    with pytest.raises(UsageError, match=r"notebook_marks\.py:1: SyntaxError"):
        definition(function)
    assert sys.modules.pop("notebook_marks") is function.function.__globals__["notebook_marks"]


@pytest.mark.slow
def test_a_file_that_it_did_not_name_stops_the_run_and_an_error_has_its_line(project):
    source = """
        import calve

        @calve.stage(reads=["text"], writes={"mark": "string"}, per="document")
        def mark(document):
            return {"mark": open(document["text"]).read()}
    """
    project.write("there.txt", "a")
    for name, message in (("there.txt", "could not tell when that changes"), ("gone.txt", r"\(at <cell-.*>:6\)")):
        with pytest.raises(CalveError, match=message):
            project.corpus.run({"stages": [cell(source)["mark"]]}, inputs={"a": pa.table({"text": [name]})}, workers=1)


def test_categories_are_read_as_their_values(project):
    frame = pl.DataFrame({"text": ["A.", "B."], "kind": pl.Series(["x", None], dtype=pl.Categorical)})
    project.corpus.run({}, inputs={"docs": frame}, workers=1)
    assert project.values("SELECT metadata ->> 'kind' FROM documents ORDER BY text") == ["x", None]


@pytest.mark.slow
def test_what_is_costly_is_loaded_once_for_each_worker(project, small_shards):
    def load(size):
        if not size:
            raise ValueError("no size")
        return f"{os.urandom(8).hex()} {size}"

    @calve.stage(reads=["text"], writes={"model": "string"}, loads={"model": load}, resources={"workers": 1})
    def score(batch, model, size: int = 3):
        return {"model": [model] * batch.num_rows}

    rows = {"docs": pa.table({"text": list(map(prose, range(40)))})}
    project.corpus.run({"stages": [score]}, inputs=rows, workers=2)
    ((shards, models),) = project.rows("SELECT count(DISTINCT shard), list(DISTINCT model) FROM documents")
    assert shards > 2 and len(models) == 1 and models[0].endswith(" 3")
    with pytest.raises(CalveError, match="'score' failed: it could not load 'model': ValueError: no size"):
        project.corpus.run({"stages": [score]}, inputs=rows, settings={"score.size": 0}, workers=1)


@pytest.mark.slow
def test_a_function_can_ask_for_a_gpu(project, monkeypatch):
    monkeypatch.setattr("calve.jobs.engines.local.visible_gpus", list)
    asking = calve.stage(reads=["text"], writes={}, resources={"gpus": 1})(lambda batch: None)
    with pytest.raises(UsageError, match="asks for 1 CPU and 1 GPU, but this machine"):
        project.corpus.run({"stages": [{"name": "asking", "python": asking}]}, inputs={"docs": ROWS}, workers=1)


@pytest.mark.slow
def test_frames_give_the_rows_of_a_file_and_only_new_ones_are_read(project, monkeypatch):
    monkeypatch.setattr(frames, "PART_BYTES", 1000)
    monkeypatch.setattr("calve.jobs.sources.placement.SMALLEST_SHARD", 1000)
    rows = [{**row, "tags": ["a", "b"], "url": None} for row in numbered(20)]
    run = functools.partial(project.corpus.run, {"stages": []}, workers=1)
    query = "SELECT source_id, text, metadata, split_part(origin, ':', 2) FROM documents ORDER BY 1"
    run(inputs={"docs": project.records("a.jsonl", rows)})
    wanted = project.rows(query)
    run(inputs={"docs": pl.DataFrame(rows[:17])})
    assert 3 <= computed(run(inputs={"docs": pl.DataFrame(rows)}))["ingest"] < 10 and project.rows(query) == wanted
    run(inputs={"docs": pa.concat_tables(pa.Table.from_pylist(part) for part in (rows[:7], rows[7:]))})
    assert project.rows(query) == wanted


LOCK = threading.Lock()


@pytest.mark.parametrize(
    ("job", "inputs", "message"),
    [
        ({"stage": []}, {"a": ROWS}, r"job\['stage'\]: 'stage' is not a key of a job. Did you mean 'stages'"),
        ({"stages": [{"keep": "nn > 1"}]}, {"a": ROWS}, r"job\['stages'\]\[0\]\['keep'\]: .*'nn'"),
        ({"stages": [len]}, {"a": ROWS}, r"job\['stages'\]\[0\].*Declare what it reads"),
        ({"sources": [{"path": ROWS}]}, (), "cannot hold a Table. Give data in `inputs`"),
        ({}, (), "The job has no sources"),
        ({}, ROWS, "need a source's name"),
        ({}, {"a": [1]}, r"inputs\['a'\]: This is a list, and an input is a path"),
        ({}, {"a": pl.DataFrame({"text": ["A."], "odd": [object()]})}, "The column 'odd' cannot be read"),
        ({}, {"a": ROWS.slice(0, 0)}, "It has no rows"),
        ({}, {"a": pa.table({"essay": [prose(1)], "n": [1]})}, "has no field named text.*'fields': {'text': 'essay'}"),
        (
            {"stages": [calve.stage(reads=[], writes={})(lambda batch: LOCK)]},
            {"a": ROWS},
            "uses 'LOCK', which cannot be sent to a worker",
        ),
        (
            {"stages": [calve.stage(reads=[], writes={}, loads={"model": dict})(lambda batch: None)]},
            {"a": ROWS},
            "no parameter of that name",
        ),
    ],
)
def test_mistakes_are_named_before_any_work(project, job, inputs, message):
    with pytest.raises(UsageError, match=message):
        project.corpus.run(job, inputs=inputs, workers=1)
    assert not project.warehouse.exists()
