"""The memory that one very long document adds to a run, in multiples of its size. Target: at most 10.

A recipe may drop the document early, so the last job takes it through the recipes' stages with no rule between them.
"""

import tempfile
from pathlib import Path

from common import arguments, calve, print_table, real_texts

RECIPES = ("fineweb", "gopher", "c4", "legal", "sft")
STAGES = ("language", "text_signals", "c4_clean", "exact_dedup", "near_dedup", "line_dedup")


def peak_megabytes(job: str, text: str) -> float:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "a.txt").write_text(text, encoding="utf-8")
        (folder / "job.yaml").write_text(f"stages: [{', '.join(f'use: {stage}' for stage in STAGES)}]")
        options = "--input", folder / "a.txt", "--warehouse", folder / "warehouse", "--workers", 1
        return calve("run", job if job in RECIPES else folder / "job.yaml", *options).peak_megabytes


def main() -> None:
    text = "\n".join(real_texts(arguments(__doc__).parse_args().data))
    size, rows = len(text.encode()) / 1e6, []
    for job in (*RECIPES, "no rules"):
        small = min(peak_megabytes(job, text[:20_000]) for _ in range(2))  # The first may compile kernels.
        rows.append([job, f"{size:.0f}", f"{small:.0f}", f"{(peak_megabytes(job, text) - small) / size:.1f}"])
    print_table(["Job", "Document, MB", "Peak on a short one, MB", "Added, in its sizes"], rows)


if __name__ == "__main__":
    main()
