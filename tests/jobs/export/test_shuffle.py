"""However many parts the shuffle has, and whether documents or only their addresses travel, the files are the same."""

import pickle
from dataclasses import replace

import pytest
from exported import contents, make_corpus

import calve
from calve.jobs.engines.local import LocalEngine
from calve.jobs.export import build, formats, write

PHASES = [{"name": "main", "tokens": 30_000, "mix": {"web": 3, "code": 1}}, {"name": "end", "tokens": 900}]
EXPORTS = {
    "text": {"by": ["category"], "columns": ["n", "weight", "day"], "readers": 2, "shard_size": "8KB"},
    "tokens": {"format": "mds", "tokenizer": True, "by": ["category"], "readers": 2},
    "repeats": {
        "tokenizer": True,
        "sequence_length": 64,
        "mix": "web=1,code=2,chat=0.1",
        "max_epochs": 9,
        "readers": 3,
    },
    "best fit": {
        "tokenizer": True,
        "sequence_length": 64,
        "packing": "best-fit",
        "repeat": "0.4 + coalesce(n, 1) % 3 / 2",
        "mix": "web=9,code=1",
        "max_epochs": 2,
        "readers": 3,
    },
    "phases": {"format": "jsonl", "tokenizer": True, "phases": PHASES, "mix": {"web": 1}, "max_epochs": 4},
}


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("calve.jobs.sources.placement.SMALLEST_SHARD", 20_000)
        return make_corpus(tmp_path_factory.mktemp("sharded"))


@pytest.fixture
def tasks(monkeypatch):
    """Those that write shards. Every task goes through pickle, as on a cluster."""
    real, found = LocalEngine.map, []

    def pickling(engine, function, tasks, allocation=None):
        found.extend(task for task in tasks if isinstance(task, write.WriteTask))
        return real(engine, *pickle.loads(pickle.dumps((function, tasks))), allocation)

    monkeypatch.setattr(LocalEngine, "map", pickling)
    return found


@pytest.mark.slow
@pytest.mark.parametrize("name", EXPORTS)
def test_several_parts_give_the_files_of_one(sharded, tmp_path, monkeypatch, tasks, name):
    options = EXPORTS[name] | ({"tokenizer": sharded.folder / "tokenizer"} if "tokenizer" in EXPORTS[name] else {})
    sharded.corpus.export(tmp_path / "one", workers=1, **options)
    monkeypatch.setattr("calve.transforms.api.exchange.PART_BYTES", 15_000)
    sharded.corpus.export(tmp_path / "addresses", workers=1, **options)
    assert all(path.endswith(".arrow") for task in tasks for path in task.spills.values())
    tasks.clear()
    monkeypatch.setattr(build, "MOST_MAPPED", 1)
    monkeypatch.setattr("calve.tables.files.ROW_GROUP_BYTES", 2000)
    monkeypatch.setattr("calve.jobs.export.mixing._FILE_ROWS", 100)
    sharded.corpus.export(tmp_path / "documents", workers=2 if name in ("text", "best fit") else 1, **options)
    assert len({path for task in tasks for path in task.spills.values() if path.endswith(".parquet")}) > 2
    assert contents(tmp_path / "one") == contents(tmp_path / "addresses") == contents(tmp_path / "documents")


def test_a_writer_opens_only_the_parts_of_its_own_range(shared, small_parts, monkeypatch, tasks):
    monkeypatch.setattr(build, "MOST_MAPPED", 0)
    shared.corpus.export("out", tokenizer=shared.folder / "tokenizer", sequence_length=64, readers=8, where="n < 90")
    opened = [sorted(task.spills) for task in tasks]
    parts = [part for own in opened for part in own]
    assert parts == sorted(parts) and len(set(parts)) > 2 * len(opened) and len(parts) < len(set(parts)) + len(opened)


def test_an_attempt_that_dies_leaves_the_shard_of_one_that_ended(shared, monkeypatch):
    real, format = build.write_shard, formats.find_format("jsonl")

    def overtaken(task):
        results = []

        def dying(paths, *_):
            with paths[0].open("wb") as file:
                patch.undo()
                results.append(real(task))
                file.write(b"half")
            raise KeyboardInterrupt

        with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(write, "find_format", lambda _: replace(format, write=dying))
            real(task)
        return results[0]

    monkeypatch.setattr(build, "write_shard", overtaken)
    assert shared.corpus.export("out", format="jsonl", readers=2) == calve.verify("out")
