"""Gives calve's readers changed files, each under a cap on memory and CPU time. It needs Linux.

    python tests/support/fuzz.py TRIALS [FIRST_SEED] [--only PATTERN] [--keep FOLDER]

A trial passes if it gives rows, counts a bad record or file, or raises a CalveError.
"""

import argparse
import io
import json
import os
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from contextlib import suppress
from functools import partial
from pathlib import Path

import pyarrow as pa
from fuzzing.mutations import built, mutated
from fuzzing.seeds import seeds
from fuzzing.watching import LOG, Noted, note, read_watched, watched

from calve.catalog.errors import CalveError, Place
from calve.transforms.html.extractors import whole_page, with_resiliparse
from calve.transforms.html.reserving_tags import reserving_tags
from calve.transforms.opt_outs import robots_txt, site_files, tdm_file
from calve.transforms.readers import lookups, memory_cap
from calve.transforms.readers.mapping import FieldMapping, map_records
from calve.transforms.readers.problems import Limits
from calve.transforms.readers.raw import Reading, ReadOptions
from calve.transforms.readers.records import file_records

URLS = ("https://example.org/", "https://example.org/a/" + "ab" * 40 + "?q=%2F/é")
# A small limit on records makes a small cap for the readers that have a process of their own.
OPTIONS = ReadOptions(limits=Limits(record_bytes=8 << 20))
_TO_WARM_UP = 600


def source(path, is_cut):
    def parsed(records):
        for record in records:
            yield from parsed(record.parse(Reading(OPTIONS))) if record.parse else [record]

    reading, mapping = Reading(OPTIONS, piece_bytes=300 * is_cut), FieldMapping()
    records = list(parsed(file_records(io.BytesIO(path.read_bytes()), path.name, reading)))
    rows = [row for row in map_records(records, mapping, Counter()) if isinstance(row, dict)]
    pa.Table.from_pylist(rows, mapping.schema).validate(full=True)
    for page in (row["text"] for row in rows if row.get("text_format") == "html"):
        texts = [with_resiliparse(page.encode()), whole_page(page.encode())]
        pa.array([*texts, *reserving_tags(pa.chunked_array([[page]]))], pa.string())
    return "bad records" if any(row.get("filter_reason") for row in rows) else "rows" if rows else "no rows"


def lookup(path, _is_cut):
    lookups.for_python(lookups.read_lookup(path, Place("job.yaml"), [])).validate(full=True)
    return "rows"


def list_(path, _is_cut):
    lookups.read_list(path).validate(full=True)
    return "rows"


def opt_outs(path, _is_cut):
    file = site_files.LocalFile(str(path), f"{path.parent.name}/{path.name}")
    rows = [row for table in site_files.read_files([file], ["GPTBot", "CCBot", "*"]) for row in table.to_pylist()]
    for row in (row for row in rows if row["rules"]):
        is_tdm = "tdmrep.json" in row["address"]
        list(map((tdm_file.reservations if is_tdm else robots_txt.refusals)(row["rules"]), URLS))
    return "rows" if any(row["rules"] for row in rows) else "bad records"


USES = {"source": source, "lookup": lookup, "list": list_, "opt_outs": opt_outs}


def attempt(use, path, data, seconds, *, is_cut=False):
    def ask(child, request, file):
        if request != "more":
            request = (partial(read_watched, request[0], seconds), *request[1:])
        kind, value = real_ask(child, request, file)
        if kind == "died" and not isinstance(memory_cap._death(value, 0), memory_cap.OverMemory):
            note("failed", f"the reader's own process ended with status {value}")
            raise Noted
        return kind, value

    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    real_ask, memory_cap._ask = memory_cap._ask, ask
    try:
        with watched(seconds):
            return USES[use](path, is_cut)
    except CalveError:
        return "clear error"
    finally:
        memory_cap._ask = real_ask


def work(options, folder):
    """Sound files come first, which also gets all imports and compiling done."""
    files = [(key, node) for key, node in seeds().items() if re.search(options.only, " ".join(key))]
    for (use, name), node in files:
        outcome = attempt(use, folder / name, built(node), _TO_WARM_UP)
        assert outcome == "rows" or name.startswith("real/"), f"the sound file {name} gave {outcome}"
    weights = [0.1 if name.startswith("real/") else 1 for (_, name), _ in files]  # Most of a real file is plain text.
    for seed in range(options.first, options.first + options.trials):
        chance = random.Random(seed)
        (use, name), node = chance.choices(files, weights)[0]
        for _ in range(chance.choice([1, 1, 2, 3])):
            node = mutated(node, chance)
        note("trial", [seed, f"{use} {name}"])
        path = Path(options.keep, str(seed), name) if options.keep else folder / name
        with suppress(Noted):
            note("passed", attempt(use, path, built(node), options.seconds, is_cut=chance.random() < 0.25))


def fuzz(trials, first=0, *, only="", keep="", seconds=10):
    """For each kind of note and each thing noted, its trials. A process that dies is followed by another."""
    found, end = defaultdict(lambda: defaultdict(list)), first + trials
    while first < end:
        with tempfile.TemporaryDirectory() as folder:
            log = Path(folder, "log")
            log.touch()
            arguments = [end - first, first, "--only", only, "--keep", keep, "--seconds", seconds, "--work-in", folder]
            # Arrow's own allocator and idle threads would reserve addresses that they never use.
            quiet = {"ARROW_DEFAULT_MEMORY_POOL": "system", "MALLOC_ARENA_MAX": "1", "OPENBLAS_NUM_THREADS": "1"}
            environment = os.environ | quiet | {LOG: str(log), "NUMBA_BOUNDSCHECK": "1"}
            status = subprocess.run([sys.executable, __file__, *map(str, arguments)], env=environment).returncode
            trial = None
            for kind, what in map(json.loads, log.read_text().splitlines()):
                if kind == "trial":
                    trial = tuple(what)
                elif trial not in found[kind][what][-1:]:
                    found[kind][what].append(trial)
        if trial is None:
            raise RuntimeError(f"No trial began: {dict(found)}")
        if status:
            found["failed"][f"the process ended with status {status}"].append(trial)
        first = trial[0] + 1
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("trials", type=int)
    parser.add_argument("first", type=int, nargs="?", default=0)
    parser.add_argument("--only", default="", help="a pattern for the files to change, such as pdf or lookup")
    parser.add_argument("--keep", default="", help="a folder for each trial's file")
    parser.add_argument("--seconds", type=float, default=10, help="the cap on a trial's CPU time")
    parser.add_argument("--work-in", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.work_in:
        return work(options, options.work_in)
    found = fuzz(options.trials, options.first, only=options.only, keep=options.keep, seconds=options.seconds)
    for kind in ("passed", "stopped", "hidden", "failed"):
        for what, trials in sorted(found[kind].items()):
            some = "" if kind == "passed" else ": " + ", ".join(f"{seed} ({name})" for seed, name in trials[:3])
            print(f"{kind:7} {len(trials):6}  {what}{some}")
    return bool(found["failed"] or found["hidden"])


if __name__ == "__main__":
    sys.exit(main())
