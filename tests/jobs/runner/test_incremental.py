"""After any edits of the sources and the job, a run gives the rows of a run from scratch.

CALVE_EDIT_SEEDS=50 tries more sequences than the suite has time for.
"""

import os
import random
import shutil
from dataclasses import dataclass, field
from functools import partial

import pytest
from helpers import Project, computed, numbered, prose

from calve.transforms.dedup import signature_files

STEPS = 4
# Each stage in the forms that an edit chooses among. All of them work in any order.
STAGES = {
    "size": ["sql: size.sql", "{sql: size.sql, with: {unit: 7}}", "{sql: size.sql, where: 'n % 2 = 0'}"],
    "keep": [f"keep: n % {modulus} <> 0" for modulus in (3, 5, 7)],
    "banned": ["{name: banned, drop: n IN (SELECT n FROM banned)}"],
    "trim": [f"{{sql: trim.sql, with: {{ending: '{ending}'}}}}" for ending in (" More.", " Less.")],
    "mark": ["python: mark.py:mark"],
    "top": [f"{{sql: top.sql, with: {{most: {most}}}}}" for most in (12, 20)],
    "exact": [f"{{use: exact_dedup, with: {{prefer: {prefer}}}}}" for prefer in ("id", "n DESC")],
    "near": ["use: near_dedup", "{use: near_dedup, with: {prefer: n}}", "{use: near_dedup, with: {ngram: 3}}"],
}
RULES = {
    "size.sql": "-- unit: 1\nSELECT id, length(text) // :unit AS size FROM documents",
    "trim.sql": "SELECT id, replace(text, :ending, '') AS text FROM documents WHERE n % 2 = 1",
    "top.sql": """SELECT id, 'over_quota' AS filter_reason FROM documents
        QUALIFY row_number() OVER (PARTITION BY source ORDER BY n) > :most""",
}
MARK = """
    import calve

    @calve.stage(reads=["text"], writes={{"mark": "{kind}"}}, per="document")
    def mark(document):
        return {{"mark": {convert}(len(document["text"]) % 9)}}
"""


@dataclass
class World:
    project: Project
    generator: random.Random
    files: dict = field(default_factory=dict)
    removed: dict = field(default_factory=dict)
    stages: dict = field(default_factory=dict)
    banned: int = 1
    mark: tuple = ("long", "int")

    def record(self):
        ending = self.generator.choice(["", "", " More.", " Less."])
        return {"text": prose(self.generator.randrange(30), 10) + ending, "n": self.generator.randrange(40)}

    def some_file(self):
        return self.generator.choice(sorted(self.files))

    def write(self):
        for name in self.removed.keys() - self.files.keys():
            (self.project.folder / name).unlink(missing_ok=True)
        for name, records in self.files.items():
            self.project.records(name, records)
        for name, rule in RULES.items():
            self.project.write(name, rule)
        self.project.write("banned.csv", f"n\n{self.banned}\n")
        self.project.write("mark.py", MARK.format(kind=self.mark[0], convert=self.mark[1]))
        folders = sorted({name.partition("/")[0] for name in self.files})
        sources = ", ".join(f"{{path: {folder}, columns: {{n: n}}}}" for folder in folders)
        stages = "".join(f"  - {stage}\n" for stage in self.stages.values())
        return self.project.write(
            "job.yaml", f"sources: [{sources}]\nlookups: {{banned: banned.csv}}\nstages:\n{stages}"
        )


def add_file(world):
    name = f"{world.generator.choice(['one', 'one', 'two'])}/{world.generator.randrange(100)}.jsonl"
    world.files[name] = [world.record() for _ in range(world.generator.choice([2, 5, 14]))]


def remove_file(world):
    if len(world.files) > 1:
        name = world.some_file()
        world.removed[name] = world.files.pop(name)


def restore_files(world):
    world.files = world.removed | world.files


def rename_file(world):
    name = world.some_file()
    world.removed[name] = world.files[name.replace(".", "x.")] = world.files.pop(name)


def edit_lines(world):
    name = world.some_file()
    records = list(world.files[name])
    at = world.generator.randrange(len(records))
    records[at : at + world.generator.randrange(3)] = [world.record() for _ in range(world.generator.randint(1, 3))]
    world.files[name] = records


def shuffle_lines(world):
    name = world.some_file()
    world.files[name] = world.generator.sample(world.files[name], len(world.files[name]))


def set_stage(world):
    name = world.generator.choice(sorted(STAGES))
    world.stages[name] = world.generator.choice(STAGES[name])


def remove_stage(world):
    world.stages.pop(world.generator.choice(sorted(STAGES)), None)


def reorder_stages(world):
    world.stages = dict(world.generator.sample(list(world.stages.items()), len(world.stages)))


def edit_lookup_and_code(world):
    world.banned = world.generator.randrange(40)
    world.mark = world.generator.choice([("long", "int"), ("string", "str"), ("double", "float")])


def roll_back(world):
    world.project.corpus.rollback(world.generator.choice(world.project.corpus.log()).name)


def run_elsewhere(world):
    options = world.generator.choice([{"branch": "trial"}, {"until": "ingest"}])
    world.project.corpus.run(world.write(), workers=1, **options)


def lose_work_files(world):
    for path in sorted(world.project.warehouse.glob("test/documents/work/**/*.*")):
        if world.generator.random() < 0.3:
            path.unlink()


EDITS = [
    *(add_file, add_file, remove_file, remove_file, restore_files, rename_file, edit_lines, shuffle_lines),
    *(set_stage, set_stage, remove_stage, reorder_stages, edit_lookup_and_code),
    *(roll_back, run_elsewhere, lose_work_files),
]


def funnel(result):
    return [(stage.name, stage.documents_in, stage.documents_out, stage.dropped) for stage in result.stages]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("CALVE_EDIT_SEEDS", 2))))
def test_any_edits_give_the_rows_of_a_run_from_scratch(project, small_shards, seed):
    generator = random.Random(seed)
    world = World(project, generator)
    names = [*generator.sample(sorted(STAGES.keys() - {"exact", "near"}), 2), "exact", "near"]
    world.stages = {name: generator.choice(STAGES[name]) for name in names}
    for _ in range(4):
        add_file(world)
    project.corpus.run(world.write(), workers=1)

    done, reasons = [], set()
    for step in range(STEPS):
        for edit in generator.sample(EDITS, generator.randint(1, 3)):
            edit(world)
            done.append(edit.__name__)
        job = world.write()
        plan, result = project.corpus.plan(job), project.corpus.run(job, workers=1, accept_loss=True)
        fresh = Project(project.folder / f"fresh{step}")
        assert funnel(result) == funnel(fresh.corpus.run(job, workers=1)), done
        rows = project.everything()
        assert rows == fresh.everything(), done
        assert (plan.version, plan.changed) == (result.version, result.changed), done
        assert all(computed(result)[stage.name] == 0 for stage in plan.stages if stage.action == "reuse"), done
        reasons |= {row["filter_reason"] for row in rows}
        shutil.rmtree(fresh.folder)
    assert None in reasons and len(reasons) > 1


def test_a_document_comes_back_and_only_new_texts_are_signed(project, small_shards, monkeypatch):
    signed, sign = [], signature_files.signatures_of
    monkeypatch.setattr(
        signature_files, "signatures_of", lambda batch, *rest: signed.append(len(batch)) or sign(batch, *rest)
    )
    run = partial(project.run, "{use: near_dedup, with: {prefer: n DESC}}", source="columns: {n: n}")
    verdict = partial(project.values, "SELECT filter_reason FROM documents WHERE source_id = 'old'")
    project.records("data/a.jsonl", [*numbered(30), {"id": "old", "text": prose(99, 20), "n": 1}])
    run()
    newer = project.records("data/b.jsonl", [{"text": prose(99, 20) + " More.", "n": 2}])
    signed.clear()
    assert (computed(run())["ingest"], sum(signed), verdict()) == (1, 1, ["near_duplicate"])
    newer.unlink()
    signed.clear()
    assert (computed(run())["ingest"], sum(signed), verdict()) == (0, 0, [None])
