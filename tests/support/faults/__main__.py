"""Breaks commands at seeded points, and counts the trials. A seed decides the scenario, the fault and its moment."""

# ruff: noqa: E402
import sys
from pathlib import Path

sys.path[0] = str(Path(__file__).resolve().parents[1])

import argparse
import gc
import os
import random
import tempfile
import time
from collections import Counter
from contextlib import ExitStack

from faults import board, scenarios, strikes
from faults.kinds import CASES, FAULTS, TOUR
from faults.servers import ServerProcess
from faults.sites import DISK, S3, Disk, lakes
from faults.trials import Harness


def chosen_cases(options):
    """By seed."""
    if options.trials is None:
        return dict(enumerate(TOUR, options.first))
    cases = [case for case in CASES if options.scenario in case[0] and options.fault in case[1]]
    cases = [case for case in cases if options.on in (None, DISK if DISK in FAULTS[case[1]].sites else S3)]
    seeds, weights = range(options.first, options.first + options.trials), [CASES[case] for case in cases]
    return {seed: random.Random(f"case {seed}").choices(cases, weights)[0] for seed in seeds}


def warm_up(folder):
    """Or every fork would import calve's modules and load its kernels. The tables are no trial's."""
    site = Disk(folder)
    os.chdir(site.project.folder)
    for step in (scenarios.two_versions, scenarios.dedup_job, scenarios.evaluation):
        step(site)
    for act in (scenarios.ablate, scenarios.run, scenarios.export, scenarios.purge, scenarios.gc):
        act(site, 1)
    site.corpus().copy("copy")
    site.corpus().sql("FROM documents")
    gc.collect()
    gc.freeze()


def print_counts(trials):
    for column in ("scenario", "fault", "site"):
        print(f"\n{column:30}{'trials':>8}{'struck':>8}{'stopped':>8}{'failed':>8}")
        for name in sorted({getattr(trial, column) for trial in trials}):
            own = [(1, t.has_struck, t.has_stopped, bool(t.problem)) for t in trials if getattr(t, column) == name]
            print(f"{name:30}" + "".join(f"{sum(values):8}" for values in zip(*own, strict=True)))
    print()
    paying = (trial for trial in trials if scenarios.SCENARIOS[trial.scenario].payments)
    for (name, twice), count in sorted(Counter((trial.scenario, trial.paid_twice) for trial in paying).items()):
        print(f"In {count} trials of `{name}`, {twice} things were paid for twice.")
    print(f"{sum(not trial.problem for trial in trials)} of {len(trials)} trials passed.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", type=int, nargs="?", help="without it, each scenario and each fault has its turn")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--scenario", default="", help="only those with this in their name")
    parser.add_argument("--fault", default="", help="likewise")
    parser.add_argument("--on", choices=[DISK, S3], help="only there")
    parser.add_argument("--verbose", action="store_true", help="print the trials that pass too")
    options, trials = parser.parse_args(), []
    cases = chosen_cases(options)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        os.environ.update({board.VARIABLE: tempfile.mkdtemp(dir=folder), "AWS_EC2_METADATA_DISABLED": "true"})
        servers, sites = stack.enter_context(ServerProcess()).Servers(), {DISK: Disk(folder)}
        os.environ["MODEL_SERVER"] = servers.start_model()
        if any(DISK not in FAULTS[kind].sites for _, kind in cases.values()):
            sites |= stack.enter_context(lakes(folder, servers))
        strikes.shrink_calve()
        warm_up(Path(tempfile.mkdtemp(dir=folder)))
        harness = Harness(sites, servers)
        stack.callback(print_counts, trials)  # After Ctrl-C too.
        for seed, case in cases.items():
            began = time.monotonic()
            trials.append(trial := harness.trial(seed, *case))
            if trial.problem or options.verbose:
                what = f"Seed {seed}, {trial.scenario}, {trial.site}: {trial.fault} at {trial.moment}"
                print(f"{what}, {time.monotonic() - began:.1f} s. {trial.problem or 'Passed.'}", flush=True)
    return any(trial.problem for trial in trials)


if __name__ == "__main__":
    sys.exit(main())
