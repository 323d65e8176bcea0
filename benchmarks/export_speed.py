"""A tokenised, shuffled and mixed MDS export, beside the bare tokenizer and two peers.

Targets: under 2 GB a process; a third or more of the bare tokenizer's speed; faster than MDSWriter and datatrove;
shards within 2% of each other in tokens, and a mix within 0.5% of its weights. Run infra/install-consumers first.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import common
from common import arguments, best_cpu_seconds, calve, machine, megabytes, print_table, real_texts, write_repeated

from calve.transforms.text.tokenizer import MODEL_FILE, find_tokenizer

TOKENIZER = "openai-community/gpt2"
MIX = {"first": 0.6, "second": 0.3, "third": 0.1}


def bare_rate(texts: list[str]) -> float:
    """Text in memory to ids in memory, on one thread, with a warm cache."""
    import tokenizers

    tokenizers.set_max_threads(1)
    tokenizer = find_tokenizer(TOKENIZER)
    batches = [texts[at : at + 1000] for at in range(0, len(texts), 1000)]
    return megabytes(texts) / best_cpu_seconds(lambda: [len(tokenizer.encode(batch)) for batch in batches])


def spread(folder: Path) -> tuple[int, float]:
    (shards,) = (each["shards"] for each in json.loads((folder / "manifest.json").read_text())["folders"])
    return len(shards), max(each["tokens"] for each in shards) / min(each["tokens"] for each in shards) - 1


def main() -> int:
    parser = arguments(__doc__)
    parser.add_argument("--gigabytes", type=float, default=10)
    parser.add_argument("--sample-megabytes", type=float, default=100)
    options = parser.parse_args()
    texts = real_texts(options.data)
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        size = sum(
            write_repeated(
                work / name / "a.jsonl.zst", texts[at::3], lambda size, _: size >= options.gigabytes * 1e9 / 3
            )
            for at, name in enumerate(MIX)
        )
        (work / "job.yaml").write_text(f"sources: {[{'path': name} for name in MIX]}\n")
        calve("run", work / "job.yaml", "--warehouse", work / "warehouse")
        for name in MIX:
            shutil.rmtree(work / name)
        export = ["--warehouse", work / "warehouse", "--format", "mds", "--tokenizer", TOKENIZER, "--readers", 8]
        timed = calve("export", work / "whole", *export)
        shards, unevenness = spread(work / "whole")
        shutil.rmtree(work / "whole")
        weights = ",".join(f"{name}={weight}" for name, weight in MIX.items())
        where = f"hash_fraction(id, 0) < {min(1, 100 / size)}"
        mixed = calve(
            "export", work / "mixed", *export, "--mix", weights, "--max-epochs", 2, "--where", where, "--json"
        )
        miss = max(abs(each["achieved"] / each["asked"] - 1) for each in json.loads(mixed.stdout)["mix"])

        source, file = work / "sample" / "a.jsonl.zst", find_tokenizer(TOKENIZER).files[MODEL_FILE]
        sample = write_repeated(source, texts, lambda size, _: size >= options.sample_megabytes * 1e6)
        mds = common.run_peer(common.HERE.parent / ".venv-consumers/bin/python", "peer_export.py", "mds", source, file)
        datatrove = common.run_peer(common.peer_python(), "peer_export.py", "datatrove", source, file)
    bare, ours = bare_rate(texts), size / timed.cpu_seconds
    peers = {
        "MDSWriter, unshuffled": sample / mds["cpu_seconds"],
        "datatrove's DocumentTokenizer": sample / datatrove["cpu_seconds"],
    }
    at_best = 1 / ((mds["cpu_seconds"] - mds["tokenising_seconds"]) / sample + 1 / bare)
    rates = {"calve": ours, "The bare tokenizer": bare, **peers, "MDSWriter, if it had that tokenizer": at_best}
    print_table(
        ["Tool", "MB of text per CPU-second", "calve's speed against it"],
        [[name, f"{rate:.1f}", f"{ours / rate:.2f}"] for name, rate in rates.items()],
    )
    print(f"{size / 1e3:.1f} GB of text in {timed.wall_seconds:.0f} s; largest process {timed.peak_megabytes:,.0f} MB.")
    print(f"{shards} shards, within {unevenness:.4%} in tokens. A mix of 100 MB is within {miss:.4%}. {machine()}")
    is_fast = ours >= bare / 3 and ours > max(peers.values())
    return 0 if is_fast and timed.peak_megabytes < 2000 and unevenness <= 0.02 and miss <= 0.005 else 1


if __name__ == "__main__":
    sys.exit(main())
