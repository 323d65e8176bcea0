"""The memory that ingest takes for one huge file and for very many small ones. Target: under 1.5 GB a process."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from common import arguments, calve, machine, megabytes, print_table, real_texts, write_repeated

LIMIT_MEGABYTES = 1500


def write_small_files(folder: Path, texts: list[str], count: int) -> float:
    chosen = [f"{number} {texts[number % len(texts)][:2000]}" for number in range(count)]
    folder.mkdir()
    for number, text in enumerate(chosen):
        (folder / f"{number}.txt").write_text(text, encoding="utf-8")
    return megabytes(chosen)


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("--gigabytes", type=float, default=5, help="the size of the compressed file")
    parser.add_argument("--files", type=int, default=200_000)
    options = parser.parse_args()
    texts = real_texts(options.data)
    sources = {
        f"One .jsonl.zst of {options.gigabytes:g} GB": lambda folder: write_repeated(
            folder / "all.jsonl.zst", texts, lambda _, size: size >= options.gigabytes * 1e9
        ),
        f"{options.files:,} text files": lambda folder: write_small_files(folder, texts, options.files),
    }
    rows, peaks = [], []
    for name, write in sources.items():
        with tempfile.TemporaryDirectory() as scratch:
            work = Path(scratch)
            size = write(work / "data")
            (work / "job.yaml").write_text("sources: [path: data]\n")
            timed = calve("run", work / "job.yaml", "--warehouse", work / "warehouse", "--json")
            shutil.rmtree(work / "data")
        documents = json.loads(timed.stdout)["stages"][0]["documents_out"]
        peaks.append(timed.peak_megabytes)
        rows.append(
            [name, f"{documents:,}", f"{size:,.0f}", f"{timed.cpu_seconds:.0f}", f"{timed.peak_megabytes:,.0f}"]
        )
    print_table(["Source", "Documents", "Text, MB", "CPU-seconds", "Largest process, MB"], rows)
    print(machine())
    return 0 if max(peaks) < LIMIT_MEGABYTES else 1


if __name__ == "__main__":
    sys.exit(main())
