"""Commands in a random order against a model: nothing erased is readable again, and nothing else is lost."""

import json
import random
from dataclasses import dataclass, field

import pyarrow as pa
import pytest
from decoded import decoded
from helpers import Project, prose

import calve

NAMES = [f"Zq{first}{second}xian" for first in ("abel", "ofur", "inga") for second in ("mo", "tesh", "ulp", "wyck")]
# Every third document is a filled-in form, and each file numbers its records from 0.
BODIES = {name: prose(at if at % 3 else "form", 10) for at, name in enumerate(NAMES)}
FORMS = ("{}", "{}\n", "{}\nMirrored by Lexfind.")
STEPS = ("run", "run", "purge", "purge", "rollback", "gc", "export", "derive", "unredacted")


def address(name):
    return f"{name[2:-4]}@example.com"


@dataclass
class Model:
    project: Project
    random: random.Random
    files: dict = field(default_factory=dict)
    versions: dict = field(default_factory=dict)
    """The texts that each should hold, but for the erased, each with the name in it."""
    raw: set = field(default_factory=set)
    pinned: set = field(default_factory=set)
    child: list = field(default_factory=list)
    erased: set = field(default_factory=set)
    is_redacted: bool = False

    @property
    def main(self):
        return list(self.versions)[-1]

    def living(self, documents):
        return sorted(text for name, text in documents if name not in self.erased)

    def run(self, redacts=None):
        chosen = self.random.sample(NAMES, 4)
        own = [(n, self.random.choice(FORMS).format(f"For {n}. {BODIES[n]} Ask {address(n)} today.")) for n in chosen]
        number = self.random.randrange(3)
        self.files[number] = [*own, ("", f"Cover sheet {number}.")]
        records = [{"id": at, "text": text} for at, (_, text) in enumerate(self.files[number])]
        self.project.records(f"data/{number}.jsonl", records)
        redacts = self.is_redacted or self.random.random() < 0.6 if redacts is None else redacts
        result = self.project.run(*["use: pii"] * redacts, accept_loss=True)
        held = [each for documents in self.files.values() for each in documents]
        assert result.stages[0].dropped.get("purged", 0) == sum(name in self.erased for name, _ in held)
        hidden = [(name, text.replace(address(name), "<EMAIL_ADDRESS>")) for name, text in held]
        self.versions[result.version] = hidden if redacts else held
        self.raw |= set() if redacts else {result.version}

    def purge(self):
        version = self.random.choice([each for each in self.versions if not (self.is_redacted and each in self.raw)])
        names = sorted({name for name, _ in self.versions[version]} - self.erased - {""})
        if not names:
            return
        where = f"text LIKE '%{(name := self.random.choice(names))}%'"
        one = self.project.values(f"SELECT min(id) FROM documents WHERE {where}", version)
        arguments, options = ([], {"where": where}) if self.random.random() < 0.5 else (one, {})
        shown = self.project.corpus.purge(*arguments, **options)
        assert self.project.corpus.purge(*arguments, **options, yes=True).documents == shown.documents
        self.erased.add(name)

    def rollback(self):
        version = self.random.choice(list(self.versions))
        if self.is_redacted and version in self.raw:
            if any(name and name not in self.erased for name, _ in self.versions[version]):
                with pytest.raises(calve.UsageError, match="emptied"):
                    self.project.corpus.rollback(version)
            return
        new = self.project.corpus.rollback(version).version
        self.versions[new] = self.versions[version]
        self.raw |= {new} if version in self.raw else set()

    def gc(self):
        keep = self.random.randint(1, 3)
        gone = self.project.corpus.gc(keep_versions=keep, yes=True).versions
        assert set(gone) <= set(list(self.versions)[:-keep]) - self.pinned
        self.versions = {name: held for name, held in self.versions.items() if name not in gone}

    def export(self):
        version = self.random.choice([each for each in self.versions if not (self.is_redacted and each in self.raw)])
        out = f"out/{self.random.random()}"
        path = self.project.corpus.export(out, at=version, format="jsonl", allow_unredacted=True, workers=1).path
        assert sorted(exported_texts(path)) == self.living(self.versions[version])
        assert self.found_in(path, self.erased) == []
        self.pinned.add(version)

    def derive(self):
        job = self.project.write("child.yaml", "corpus: child\nsources: [{name: parent, table: test.documents}]\n")
        self.child_corpus.run(job, workers=1, accept_loss=True)
        self.child = self.versions[self.main]

    def unredacted(self):
        self.run(redacts=True)
        self.derive()
        self.project.corpus.purge(unredacted=True, yes=True)
        self.is_redacted = True

    @property
    def child_corpus(self):
        return calve.Corpus("child", warehouse=self.project.warehouse)

    def found_in(self, folder, words):
        stored = b"".join(decoded(path) for path in folder.rglob("*") if path.is_file()) if words else b""
        return [word for word in words if word.encode() in stored]

    def check(self):
        hidden = NAMES if self.is_redacted else self.erased
        assert self.found_in(self.project.warehouse, [*self.erased, *map(address, hidden)]) == []
        assert [each.name for each in self.project.corpus.log()][::-1] == list(self.versions)
        query = "SELECT text FROM documents WHERE is_valid ORDER BY text"
        for version, held in self.versions.items():
            texts = self.project.values(query, version)
            if self.is_redacted and version in self.raw:
                # A row whose every text is gone may stay, since nothing tells that it was a copy.
                assert len(self.living(held)) <= len(texts) <= len(held)
            else:
                assert texts == self.living(held), version
        if self.child:
            assert self.child_corpus.sql(query).column(0).to_pylist() == self.living(self.child)


def exported_texts(path):
    for file in (path / "data").glob("*.jsonl*"):
        with pa.input_stream(file) as stream:
            yield from (json.loads(line)["text"] for line in stream.read().splitlines())


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.heavy) for seed in range(1, 8))])
def test_nothing_erased_returns_and_nothing_else_is_lost(project, seed):
    model = Model(project, random.Random(seed))
    for step in ("run", *model.random.sample(STEPS, len(STEPS)), *model.random.choices(STEPS[:-1], k=3), "run"):
        print(step)
        getattr(model, step)()
        model.check()
