"""The CPU that `fineweb` takes on each engine. Target: Ray and Spark take at most 1.5 times the local engine's.

Ray's and Spark's daemons hide their children's time, so this counts the whole machine's. It needs an idle Linux.
Start-up is what a job with no stages takes for one document.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from common import Bench, calve, machine, print_table
from speed_recipe import grown, on_real_text, run

MOST = 1.5


def busy_seconds() -> float:
    user, nice, system, _idle, _waiting, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")


def start_up(work: Path, engine: str) -> float:
    (work / "one.txt").write_text("One document.")
    (work / "empty.yaml").write_text("corpus: empty\nsources: [{name: docs, path: one.txt}]\nstages: []")
    before = busy_seconds()
    calve("run", work / "empty.yaml", "--warehouse", work / engine, "--engine", engine)
    return busy_seconds() - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that has the real text in web/")
    parser.add_argument("--megabytes", type=float, default=2000)
    parser.add_argument("--engines", nargs="+", default=["ray", "spark"])
    given, rows, costs, kept = parser.parse_args(), [], [], set()
    with tempfile.TemporaryDirectory() as work:
        bench = Bench(given.data, Path(work), given.megabytes, seed=0)
        corpus = grown(bench)
        on_real_text(bench)
        for engine in ("local", *given.engines):
            fixed, before = start_up(bench.work, engine), busy_seconds()
            timed = run(bench, corpus.folder, "--engine", engine)
            costs.append((whole := busy_seconds() - before) - fixed)
            kept.add(json.loads(timed.stdout)["stages"][-1]["documents_out"])
            seconds = (f"{each:.0f}" for each in (timed.wall_seconds, whole, fixed))
            rows.append([engine, *seconds, f"{costs[-1] / costs[0]:.2f}"])
    print(f"{machine()}. {corpus.megabytes:,.0f} MB of text. Documents kept: {kept}.\n")
    print_table(["Engine", "Seconds", "CPU-seconds", "Of those, start-up", "The rest, against local"], rows)
    sys.exit(len(kept) > 1 or max(costs) > MOST * costs[0])


if __name__ == "__main__":
    main()
