"""What `decontaminate` finds of planted test items, what it flags in clean text, and how fast it is.

Targets: 99% of planted GSM8K and HumanEval items; under 0.1% of web text and no legal text flagged; half the speed of
`near_dedup`'s signatures.
"""

import argparse
import random
import re
import sys
from pathlib import Path

import pyarrow as pa
from common import best_cpu_seconds, machine, megabytes, print_table, real_texts

from calve.transforms.dedup.signatures import signatures_of
from calve.transforms.readers.records import read_records
from calve.transforms.selection.benchmark_items import read_items
from calve.transforms.stages.decontaminate import decontaminate
from calve.transforms.stages.near_dedup import near_dedup

PLANTED = {"gsm8k_test.jsonl": "question", "HumanEval.jsonl.gz": "prompt"}


def disguised(text: str, generator: random.Random) -> str:
    """Each sign is dropped, swapped or set apart, and each word's case and each gap's width are chosen anew."""
    text = re.sub(r"[^\w\s]", lambda sign: generator.choice(["", f" {sign[0]} ", generator.choice(",;:-’.")]), text)
    words = (generator.choice([str.upper, str.lower, str.title])(word) for word in text.split())
    return "".join(word + generator.choice([" ", " ", "  ", "\n", "\t", "\xa0"]) for word in words)


def planted(item: str, page: str, generator: random.Random) -> str:
    at = page.find(" ", generator.randrange(len(page) + 1)) + 1
    return f"{page[:at]} {disguised(item, generator)}{page[at:]}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with web/, domains/legal/ and evals/")
    data = parser.parse_args().data
    web, generator = real_texts(data / "web"), random.Random(1)
    files = (path for path in sorted((data / "domains" / "legal").rglob("*")) if path.is_file())
    legal = [record.fields["text"] for path in files for record in read_records(path)]
    items = read_items([data / "evals"])

    def flagged(texts: list[str]) -> list[str]:
        found = decontaminate(pa.table({"text": texts}), benchmarks=items)["contamination_benchmark"]
        return list(filter(None, found))

    rows, recalls = [], []
    for name, field in PLANTED.items():
        texts = [
            planted(r.fields[field], generator.choice(web), generator) for r in read_records(data / "evals" / name)
        ]
        found = flagged(texts).count(name.partition(".")[0])
        recalls.append(found / len(texts))
        rows.append([f"Each `{field}` of {name}, planted", len(texts), found, f"{recalls[-1]:.2%}"])
    false = {"Web text": (len(web), len(flagged(web))), "Legal text": (len(legal), len(flagged(legal)))}
    rows += [[name, count, found, f"{found / count:.2%}"] for name, (count, found) in false.items()]
    print_table(["Documents", "Count", "Flagged", "Share"], rows)

    batches = [pa.table({"id": web[at : at + 1000], "text": web[at : at + 1000]}) for at in range(0, len(web), 1000)]
    signature = near_dedup().signature
    ours = best_cpu_seconds(lambda: [decontaminate(batch, benchmarks=items) for batch in batches])
    signing = best_cpu_seconds(lambda: [signatures_of(batch, signature) for batch in batches])
    rates = f"decontaminate {megabytes(web) / ours:.0f}, signatures {megabytes(web) / signing:.0f}"
    print(f"MB per CPU-second: {rates}; ratio {signing / ours:.2f}. {machine()}")
    is_clean = false["Web text"][1] < len(web) / 1000 and not false["Legal text"][1]
    return 0 if min(recalls) >= 0.99 and is_clean and signing / ours >= 0.5 else 1


if __name__ == "__main__":
    sys.exit(main())
