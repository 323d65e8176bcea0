import pytest
from helpers import numbered
from installed_packages import installed

import calve

LISTS = """
    import itertools, json
    import calve

    def write(path, samples):
        path.write_text(json.dumps(list(WRITTEN)))

    FORMAT = calve.export_format(suffix=".list", write=write, read=lambda path: json.loads(path.read_text()))
"""


def lists(project, written="samples"):
    return installed(project.folder, "toy", {"calve.formats": "lists = toy:FORMAT"}, LISTS.replace("WRITTEN", written))


@pytest.fixture
def corpus(project):
    chat = {"messages": [{"role": "user", "content": "Why?"}, {"role": "assistant", "content": "So."}], "n": None}
    project.records("data/a.jsonl", [*numbered(6), chat])
    project.run(source="columns: {n: n, half: n / 2}")
    return project.corpus


@pytest.mark.slow
def test_it_has_the_digest_of_any_other_format_and_verifies(project, corpus):
    options = {"columns": "n,half", "by": "category"}
    with lists(project):
        export = corpus.export("out", format="lists", workers=2, **options)
        assert corpus.reproduce("out").digest == corpus.export("plain", **options).digest
    assert export.manifest["folders"][0]["shards"][0]["files"] == ["data/pretrain/part-00000.list"]


def test_without_the_plugin_verify_says_what_it_could_not_check(project, corpus):
    with lists(project):
        corpus.export("out", format="lists", by="category")
    with pytest.raises(calve.VerificationError, match=r"have their checksums, but the samples .* the package toy"):
        calve.verify("out")
    project.write("out/data/sft/part-00000.list", "[]")
    with pytest.raises(calve.VerificationError) as failed:
        calve.verify("out")
    assert failed.value.problems == ("data/sft/part-00000.list was changed",)


@pytest.mark.parametrize(
    ("written", "why"),
    [
        ("itertools.islice(samples, 5)", "it left samples unwritten"),
        ("1 / 0", r"ZeroDivisionError.*toy\.py:\d"),
        ("each | {'text': 'Other.'} for each in samples", "gives back others"),
        ("list(samples) and samples", "given 6 samples, and `read` gives back 0"),
    ],
)
def test_a_format_that_fails_or_stops_early_delivers_nothing(project, corpus, written, why):
    with lists(project, written), pytest.raises(calve.CalveError, match=f"`write` failed on part-00000.list: .*{why}"):
        corpus.export("out", format="lists", where="n >= 0")
    assert not corpus.exports()
