"""From WARC files to shuffled GPT-2 tokens, beside datatrove's FineWeb pipeline, and how well each extracts."""

import io
import itertools
import json
import shutil
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from statistics import fmean

from common import Bench, Figure, as_jsonl, calve, datatrove, median_round, megabytes, print_table
from grow_corpus import variants
from labelled_pages import labelled_pages, with_calve, word_f1
from warcio import StatusAndHeaders, WARCWriter

from calve.transforms.text.tokenizer import MODEL_FILE, find_tokenizer

TOKENIZER = "openai-community/gpt2"


def write_warc(path: Path, pages: Sequence[str]) -> None:
    """As Common Crawl does: a gzip member for each response, with its type identified."""
    with path.open("wb") as file:
        writer = WARCWriter(file, gzip=True)
        for number, page in enumerate(pages):
            record = writer.create_warc_record(
                f"https://example.org/{path.name}/{number}",
                "response",
                io.BytesIO(page.encode()),
                warc_headers_dict={"WARC-Identified-Payload-Type": "text/html"},
                http_headers=StatusAndHeaders("200 OK", [("Content-Type", "text/html; charset=utf-8")], "HTTP/1.1"),
            )
            writer.write_record(record)


def with_calve_commands(source: Path, work: Path, python: object = sys.executable) -> tuple[float, int, int]:
    """CPU-seconds, documents and tokens."""
    shutil.rmtree(work, ignore_errors=True)
    options = ["--warehouse", work / "warehouse", "--workers", 1]
    run = calve("run", "fineweb", "--input", source, *options, python=python)
    export = calve("export", work / "out", "--format", "megatron", "--tokenizer", TOKENIZER, *options, python=python)
    manifest = json.loads((work / "out" / "manifest.json").read_text())
    return run.cpu_seconds + export.cpu_seconds, manifest["documents"], manifest["tokens"]


def row(name: str, size: float, pages: int, seconds: float, kept: int, tokens: int, f1: float) -> list[str]:
    speed = f"{size:,.0f}", f"{seconds:.1f}", f"{size / seconds:.3g}"
    return [name, *speed, f"{kept / pages:.1%}", f"{tokens / pages:,.0f}", f"{f1:.3f}"]


@cache
def crawl(bench: Bench) -> list[Path]:
    """A file for each copy of the labelled pages."""
    pages, folder = [page for page, _ in labelled_pages(bench.data)], bench.work / "crawl"
    folder.mkdir()
    copies = max(1, round(bench.megabytes / megabytes(pages)))
    for number, copy in enumerate(itertools.islice(variants(pages, bench.seed, is_html=True), copies)):
        write_warc(folder / f"{number:03}.warc.gz", copy)
    return sorted(folder.iterdir())


def against_datatrove(bench: Bench) -> Iterator[Figure]:
    pages, wanted = zip(*labelled_pages(bench.data), strict=True)
    first, copies, size = crawl(bench)[0], len(crawl(bench)), megabytes(pages)
    folder, work = first.parent, bench.work / "from-crawl"
    with_calve_commands(first, work)  # It compiles the kernels if the machine has not yet.
    tokenizer = find_tokenizer(TOKENIZER).files[MODEL_FILE]
    ((seconds, documents, tokens), theirs), spread = median_round(
        lambda: (with_calve_commands(folder, work), datatrove("warc", first, tokenizer)),
        lambda pair: copies * pair[1]["cpu_seconds"] / pair[0][0],
        bench.rounds,
    )

    (bench.work / "pages.jsonl").write_bytes(as_jsonl(pages))
    our_f1 = fmean(map(word_f1, map(with_calve, pages), wanted))
    their_f1 = fmean(map(word_f1, datatrove("extract", bench.work / "pages.jsonl"), wanted))
    rows = [
        row("calve", copies * size, copies * len(pages), seconds, documents, tokens, our_f1),
        row("datatrove", size, len(pages), theirs["cpu_seconds"], theirs["kept"], theirs["tokens"], their_f1),
    ]
    print_table(["WARC to tokens", "HTML, MB", "CPU-seconds", "MB per CPU-second", "Kept", "Tokens a page", "F1"], rows)
    ratio = copies * theirs["cpu_seconds"] / seconds
    measured = f"{ratio:.1f} times datatrove ({spread}); extraction F1 {our_f1:.3f} against {their_f1:.3f}"
    yield Figure("WARC to a tokenised export, per CPU-second", measured, "20 times", ratio >= 20)
