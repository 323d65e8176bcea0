"""Runs datatrove's FineWeb text pipeline. Needs datatrove's environment, so it imports nothing from calve.

peer_datatrove.py verdicts INPUT.jsonl MODEL OUT.json    each document's first failed filter
peer_datatrove.py speed INPUT.jsonl MODEL OUT.json       CPU-seconds of the filters and MinHash dedup
"""

import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from datatrove.data import Document
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline import dedup, filters
from datatrove.pipeline.dedup.minhash import MinhashConfig
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import JsonlWriter
from fasttext.FastText import _FastText


def fineweb_filters(model: str) -> dict[str, Any]:
    """The filters of datatrove's FineWeb example, under the names of calve's stages."""
    language = filters.LanguageFilter(languages=["en"])
    language.model._model = _FastText(model)  # It has no option for a model file.
    return {
        "english": language,
        "gopher_repetition": filters.GopherRepetitionFilter(),
        "gopher_quality": filters.GopherQualityFilter(),
        "c4_quality": filters.C4QualityFilter(filter_no_terminal_punct=False),
        "fineweb_quality": filters.FineWebQualityFilter(),
    }


def verdict(steps: dict[str, Any], text: str) -> dict[str, Any]:
    document = Document(text=text, id="")
    for stage, step in steps.items():
        result = step.filter(document)
        kept, reason = result if isinstance(result, tuple) else (result, "not_english")
        if not kept:
            return {"stage": stage, "reason": reason, "text": None}
    return {"stage": None, "reason": None, "text": document.text}


def verdicts(source: Path, model: str) -> list[dict[str, Any]]:
    steps = fineweb_filters(model)
    with source.open("rb") as lines:
        return [verdict(steps, json.loads(line)["text"]) for line in lines]


def speed(source: Path, model: str) -> dict[str, float]:
    steps = fineweb_filters(model)
    # Loading spaCy and the model stays off the clock, or a small sample would understate datatrove.
    for step in steps.values():
        step.filter(Document(text="This is the first sentence that the filters see.", id=""))
    config = MinhashConfig(num_buckets=14, hashes_per_bucket=8, n_grams=5)
    signatures = dedup.MinhashDedupSignature
    with tempfile.TemporaryDirectory() as work:
        read = JsonlReader(str(source.parent), glob_pattern=source.name)
        kept, out = JsonlWriter(f"{work}/kept", compression=None), JsonlWriter(f"{work}/out", compression=None)
        passes = [
            ([read, *steps.values(), kept, signatures(f"{work}/signatures", config=config)], 1),
            ([dedup.MinhashDedupBuckets(f"{work}/signatures", f"{work}/buckets", config=config)], 14),
            ([dedup.MinhashDedupCluster(f"{work}/buckets", f"{work}/remove", config=config)], 1),
            ([JsonlReader(f"{work}/kept"), dedup.MinhashDedupFilter(f"{work}/remove"), out], 1),
        ]
        start = time.process_time()
        for number, (pipeline, tasks) in enumerate(passes):
            executor = LocalPipelineExecutor(pipeline, tasks=tasks, workers=1, logging_dir=f"{work}/log{number}")
            # Executor.run copies the pipeline, and a loaded fastText model cannot be copied.
            for rank in range(tasks):
                executor._run_for_rank(rank)
        seconds = time.process_time() - start
        survivors = sum(len(path.read_bytes().splitlines()) for path in Path(work, "out").iterdir())
    return {"cpu_seconds": seconds, "kept": survivors}


if __name__ == "__main__":
    mode, source, model, out = sys.argv[1:]
    result = verdicts(Path(source), model) if mode == "verdicts" else speed(Path(source), model)
    Path(out).write_text(json.dumps(result))
