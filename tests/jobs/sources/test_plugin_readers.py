import gzip

import pytest
from helpers import computed
from installed_packages import installed
from source_files import zipped

import calve
from calve.transforms.plugins import READERS
from calve.transforms.readers.names import BUILT_IN_FORMATS

LINES = """
    import datetime, sys
    import calve

    print("Imported.")

    @calve.reader(version=VERSION)
    def read(file):
        file.seek(0)
        for line in file.read().decode().splitlines():
            print(line)
            if line.startswith("!"):
                exec(line[1:])
            yield [line] if line == "list" else {"text": f"{line} VERSION", "day": datetime.date(2020, 1, 2)}
"""


def lines(project, version=1, entries="lines = toy:read"):
    return installed(project.folder, "toy", {"calve.readers": entries}, LINES.replace("VERSION", str(version)))


def texts(project):
    return sorted(project.values("SELECT text FROM documents WHERE is_valid"))


def test_each_built_in_format_has_an_entry():
    assert READERS.names() == sorted(BUILT_IN_FORMATS) and all(callable(READERS.load(n)) for n in BUILT_IN_FORMATS)


@pytest.mark.parametrize("workers", [1, 2])
def test_it_reads_the_files_of_its_suffix_however_they_are_packed(project, workers):
    project.write("data/a.LINES", "plain\n")
    project.write("data/b.lines.gz", gzip.compress(b"compressed"))
    project.write("data/c.zip", zipped({"d.lines": b"archived", "e.txt": b"A text."}))
    project.write("data/f.xml", "<a/>")
    with lines(project, entries="lines = toy:read\nxml = toy:read"):
        outcome = project.cli("run", project.job(), "--workers", workers, "--json")
    assert outcome.json["version"] == "v1"
    assert texts(project) == ["<a/> 1", "A text.", "archived 1", "compressed 1", "plain 1"]
    assert project.rows("SELECT origin, metadata FROM documents WHERE text = 'archived 1'") == [
        ("c.zip/d.lines:1", '{"day":"2020-01-02"}')
    ]


def test_a_sources_format_names_it_or_overrules_it(project):
    project.write("data/a.txt", "one")
    project.write("data/b.lines", "two")
    project.write("data/c.zip", zipped({"d": b"three"}))
    with lines(project):
        project.run(source="format: lines")
        assert texts(project) == ["one 1", "three 1", "two 1"]
        project.run(source="format: text")
        assert texts(project) == ["one", "three", "two"]
    with pytest.raises(calve.UsageError, match="`format` cannot be 'lines'"):
        project.run(source="format: lines")


@pytest.mark.slow
def test_installing_it_or_raising_its_version_reads_again_only_what_it_may_read(project, monkeypatch):
    monkeypatch.setattr("calve.jobs.sources.placement.SMALLEST_SHARD", 1)  # A task for each file.
    project.write("data/a.lines", "one")
    project.write("data/b.zip", zipped({"c.lines": b"two"}))
    project.records("data/d.jsonl", ["three"])
    assert computed(project.run())["ingest"] == 3 and texts(project) == ["one", "three", "two"]
    for version, again in (1, 2), (1, 0), (2, 2):
        with lines(project, version):
            assert computed(project.run(accept_loss=True))["ingest"] == again
        assert texts(project) == [f"one {version}", "three", f"two {version}"]
    assert project.corpus.export("out").manifest["job"]["sources"][0]["readers"] == {"lines": 2}


def test_a_broken_one_troubles_only_the_sources_that_need_it(project):
    project.records("data/a.jsonl", ["one"])
    with lines(project, entries="lines = toy:nothing"):
        project.run()
        project.write("data/b.lines", "two")
        with pytest.raises(calve.UsageError, match="The reader 'lines' of the package toy cannot be loaded"):
            project.run()


def test_a_value_error_is_damage_and_what_came_before_can_be_salvaged(project):
    project.write("data/a.lines", "one\n!raise ValueError('it has a hole')\ntwo")
    with lines(project):
        with pytest.raises(calve.CalveError, match=r"Cannot read a\.lines after record 1.*it has a hole"):
            project.run()
        project.run(salvage=True)
    assert texts(project) == ["one 1"]


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("!{}['a']", "KeyError: 'a'"),
        ("!sys.exit()", "SystemExit"),
        ("list", "must yield a dict for each record, but gave a list"),
    ],
)
def test_any_other_failure_is_the_readers_and_is_never_salvaged(project, line, why):
    project.write("data/a.lines", f"one\n{line}")
    with lines(project), pytest.raises(calve.CalveError, match=rf"The reader 'lines' failed on a\.lines: .*{why}"):
        project.run(salvage=True)


@pytest.mark.slow
def test_a_worker_with_another_version_refuses(project):
    project.write("data/a.lines", "one")
    with lines(project):
        READERS.load("lines")
        project.write("toy/toy.py", LINES.replace("VERSION", "2"))
        with pytest.raises(calve.CalveError, match="A worker has version 2 of the reader 'lines', but the run 1"):
            project.run(workers=2)
