"""Runs datatrove's FineWeb pipeline. Needs datatrove's environment, so it imports nothing from calve.

peer_datatrove.py verdicts INPUT.jsonl MODEL OUT.json              each document's first failed filter
peer_datatrove.py extract PAGES.jsonl MODEL OUT.json               each page's main content
peer_datatrove.py speed INPUT.jsonl MODEL OUT.json                 CPU-seconds of the filters and MinHash dedup
peer_datatrove.py warc INPUT.warc.gz MODEL TOKENIZER.json OUT.json  the same, from pages to shuffled tokens
"""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from datatrove.data import Document
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline import dedup, filters
from datatrove.pipeline.dedup.minhash import MinhashConfig
from datatrove.pipeline.extractors import Trafilatura
from datatrove.pipeline.readers import JsonlReader, WarcReader
from datatrove.pipeline.tokens import DocumentTokenizer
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


def extracted(source: Path, _model: str) -> list[str]:
    extractor = Trafilatura(favour_precision=True)
    return [extractor.extract(json.loads(line)["text"]) or "" for line in source.read_bytes().splitlines()]


def from_text(source: Path, model: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as work:
        read = JsonlReader(str(source.parent), glob_pattern=source.name)
        seconds = timed_pipeline([read], model, JsonlWriter(f"{work}/out", compression=None), work)
        survivors = sum(len(path.read_bytes().splitlines()) for path in Path(work, "out").iterdir())
    return {"cpu_seconds": seconds, "kept": survivors}


def from_warc(source: Path, model: str, tokenizer_file: str) -> dict[str, float]:
    """Without the example's URL filter, token counter and PII formatter, for which `fineweb` has no stage."""
    with tempfile.TemporaryDirectory() as work:
        read, extractor = WarcReader(str(source.parent), glob_pattern=source.name), Trafilatura(favour_precision=True)
        extractor.extract("<p>This is the first page that it sees.</p>")
        out = DocumentTokenizer(f"{work}/out", tokenizer_name_or_path=tokenizer_file, eos_token="<|endoftext|>")
        seconds = timed_pipeline([read, extractor], model, out, work)
        tokens, ends = (next(Path(work, "out").glob(name)).stat().st_size for name in ("*.ds", "*.index"))
    return {"cpu_seconds": seconds, "kept": ends // 8, "tokens": tokens // 2}


def timed_pipeline(first: list[Any], model: str, last: Any, work: str) -> float:
    steps = fineweb_filters(model)
    # Loading spaCy and the model stays off the clock, or a small sample would understate datatrove.
    for step in steps.values():
        step.filter(Document(text="This is the first sentence that the filters see.", id=""))
    config = MinhashConfig(num_buckets=14, hashes_per_bucket=8, n_grams=5)
    kept = JsonlWriter(f"{work}/kept", compression=None)
    passes = [
        ([*first, *steps.values(), kept, dedup.MinhashDedupSignature(f"{work}/signatures", config=config)], 1),
        ([dedup.MinhashDedupBuckets(f"{work}/signatures", f"{work}/buckets", config=config)], 14),
        ([dedup.MinhashDedupCluster(f"{work}/buckets", f"{work}/remove", config=config)], 1),
        ([JsonlReader(f"{work}/kept"), dedup.MinhashDedupFilter(f"{work}/remove"), last], 1),
    ]
    start = cpu_seconds()
    for number, (pipeline, tasks) in enumerate(passes):
        executor = LocalPipelineExecutor(pipeline, tasks=tasks, workers=1, logging_dir=f"{work}/log{number}")
        # Executor.run copies the pipeline, and a loaded fastText model cannot be copied.
        for rank in range(tasks):
            executor._run_for_rank(rank)
    return cpu_seconds() - start


def cpu_seconds() -> float:
    """With the ended children's, since extraction runs in one."""
    return sum(os.times()[:4])


if __name__ == "__main__":
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    mode, source, *others, out = sys.argv[1:]
    function = {"verdicts": verdicts, "extract": extracted, "speed": from_text, "warc": from_warc}[mode]
    Path(out).write_text(json.dumps(function(Path(source), *others)))
