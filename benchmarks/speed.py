"""Runs calve, its last release and its peers on the same real text, and prints the figures for docs/performance.md."""

import argparse
import sys
import tempfile
from pathlib import Path

import speed_minhash
import speed_recipe
import speed_release
import speed_warc
from common import ROUNDS, Bench, machine, print_table

PARTS = {
    "fineweb": speed_recipe.against_datatrove,
    "minhash": speed_minhash.against_daft_and_rensa,
    "warc": speed_warc.against_datatrove,
    "workers": speed_recipe.two_workers,
    "growth": speed_recipe.ten_times_the_text,
    "warehouse": speed_recipe.warehouse_size,
    "release-fineweb": speed_release.fineweb,
    "release-five-stages": speed_release.five_stages,
    "release-near-dedup": speed_release.near_dedup,
    "release-warc": speed_release.warc,
    "release-commands": speed_release.commands,
    "release-first-run": speed_release.first_run,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, help="a folder with web/, html/wcxb/ and labelled/wcxb_main_content.jsonl.zst"
    )
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument(
        "--gigabytes", type=float, default=1, help="of text, and of HTML; growth also runs ten times it"
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="a ratio is the median of so many")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options.data, Path(scratch), options.gigabytes * 1000, options.seed, options.rounds)
        figures = [figure for part in options.only for figure in PARTS[part](bench)]
    print(f"{machine()}\n")
    print_table(
        ["Work", "Measured", "Target", "Met"],
        [[each.work, each.measured, each.target, "yes" if each.is_met else "**no**"] for each in figures],
    )
    return 0 if all(figure.is_met for figure in figures) else 1


if __name__ == "__main__":
    sys.exit(main())
