"""S3 requests for each further shard of a stage, counted by a proxy before a real server. Target: constant.

It needs the extra `postgres`, and the programs of `make install-programs`.
"""

import itertools
import json
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

from common import HERE, print_table

import calve
from calve.jobs.sources import placement

sys.path.insert(0, str(HERE.parent / "tests" / "support"))
from lakehouse import read_configuration, running_lakehouse, s3_proxy

SHARDS = (8, 16, 32)
STAGES = {
    "ingest": None,
    "a rule": {"keep": "length(id) > 0"},
    "a signal": {"use": "text_signals"},
    "near dedup": {"use": "near_dedup"},
}


def main() -> None:
    placement.LARGEST_SHARD = 1  # A shard for each file.
    counted: dict[str, list[Counter[str]]] = {name: [] for name in STAGES}
    with (
        tempfile.TemporaryDirectory() as name,
        running_lakehouse(Path(name, "lake"), "postgres", "s3") as lake,
        s3_proxy(lake.environment["AWS_ENDPOINT_URL"]) as proxy,
    ):
        os.environ.update(lake.environment, PYICEBERG_CATALOG__LAKE__S3__ENDPOINT=proxy.url)
        read_configuration()
        for shards in SHARDS:
            Path(name, "data").mkdir(exist_ok=True)
            for number in range(shards):
                Path(name, "data", f"{number}.txt").write_text(" ".join(f"w{number}x{n}" for n in range(50)))
            for at, stage in enumerate(STAGES):
                stages = list(STAGES.values())[1 : at + 1]
                Path(name, "job.yaml").write_text(json.dumps({"stages": stages}))
                proxy.requests.clear()
                corpus = calve.Corpus(f"of_{shards}", catalog="lake")
                corpus.run(Path(name, "job.yaml"), inputs=Path(name, "data"), workers=1)
                # Heartbeats go by the clock, not by the shard.
                own = (method for method, path in proxy.requests if "/runs/" not in path and "/_lock/" not in path)
                counted[stage].append(Counter(own))
    rows, is_constant = [], True
    for stage, counts in counted.items():
        steps = [
            (b.total() - a.total()) / (m - n) for (n, a), (m, b) in itertools.pairwise(zip(SHARDS, counts, strict=True))
        ]
        writes = (counts[-1]["PUT"] - counts[-2]["PUT"]) / (SHARDS[-1] - SHARDS[-2])
        rows.append([stage, *(f"{each:g}" for each in (*steps, writes))])
        is_constant &= max(steps) - min(steps) < 0.5
    print_table(
        ["Stage", *(f"From {n} to {m} shards" for n, m in itertools.pairwise(SHARDS)), "Of those, writes"], rows
    )
    sys.exit(not is_constant)


if __name__ == "__main__":
    main()
