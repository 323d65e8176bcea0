"""A throwaway project to run jobs in, and made-up documents."""

import json
import os
import random
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

from pyiceberg.catalog.sql import SqlCatalog

import calve
from calve.cli import main
from calve.transforms.plugins import STAGES, rule_file

LIBRARY = {name: path for name in STAGES.names() if (path := rule_file(name))}
BUILT_INS = [name for name in STAGES.names() if name not in LIBRARY]
ROOT = Path(__file__).resolve().parents[2]
REAL_DATA = Path(os.environ.get("CALVE_TEST_DATA", ROOT.parent / "shared" / "data"))
_WORDS = """
    the of and to that with have river stone winter market garden teacher village morning bridge letter harvest
    window forest engine question history people walked carried opened built found remembered quiet narrow bright
    early heavy small because before under between through while never always often
"""


def prose(seed, sentences=8):
    generator = random.Random(seed)
    return " ".join(" ".join(generator.choices(_WORDS.split(), k=12)).capitalize() + "." for _ in range(sentences))


def numbered(count, start=0):
    return [{"id": str(n), "text": f"Document {n}. {prose(n, 2)}", "n": n} for n in range(start, start + count)]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@dataclass
class Project:
    folder: Path
    capsys: object = None

    @property
    def warehouse(self):
        return self.folder / "warehouse"

    @property
    def corpus(self):
        return calve.Corpus("test", warehouse=self.warehouse)

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode())
        return path

    def records(self, name, records):
        rows = ({"text": record} if isinstance(record, str) else record for record in records)
        return self.write(name, "".join(json.dumps(row) + "\n" for row in rows).encode())

    def job(self, *stages, source="", top=""):
        """Writes job.yaml. Its stages start on line 4."""
        head = f"corpus: test\nsources: [{{name: docs, path: data, {source}}}]\nstages:\n"
        return self.write("job.yaml", head + "".join(f"  - {stage}\n" for stage in stages) + top)

    def run(self, *stages, source="", top="", workers=1, **options):
        return self.corpus.run(self.job(*stages, source=source, top=top), workers=workers, **options)

    def rows(self, query, at=None):
        return [tuple(row.values()) for row in self.corpus.sql(query, at=at).to_pylist()]

    def values(self, query, at=None):
        return [value for (value,) in self.rows(query, at)]

    def everything(self, at=None):
        return self.corpus.sql("SELECT * EXCLUDE (shard) FROM documents ORDER BY id", at=at).to_pylist()

    def iceberg(self, table="documents"):
        """The table through PyIceberg alone."""
        return SqlCatalog("calve", uri=f"sqlite:///{self.warehouse}/catalog.db").load_table(f"test.{table}")

    def cli(self, *arguments):
        self.capsys.readouterr()
        status = main(list(map(str, arguments)))
        return Outcome(status, *self.capsys.readouterr())

    def start(self, *arguments, **environment):
        command = [sys.executable, "-P", "-m", "calve", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=self.folder, env=os.environ | environment, **pipes)


def computed(result):
    return {stage.name: stage.documents_computed for stage in result.stages}


def stored_bytes(folder):
    """Every file's bytes, with Parquet decoded, to search for what must not be there."""
    import pyarrow.parquet as pq

    files = [path for path in folder.rglob("*") if path.is_file()]
    decoded = [repr(pq.ParquetFile(path).read().to_pylist()).encode() for path in files if path.suffix == ".parquet"]
    return b"".join([*(path.read_bytes() for path in files), *decoded])
