"""Word F1 and speed of `extract`, beside bare Resiliparse and Trafilatura, and its time on hostile pages."""

import argparse
import os
import time
from collections.abc import Callable
from pathlib import Path
from statistics import fmean

import trafilatura
from common import machine, megabytes, print_table
from labelled_pages import labelled_pages, with_calve, word_f1
from resiliparse.extract.html2text import extract_plain_text

HOSTILE = {
    "Nested elements": "<div>word ",
    "Nested tables": "<table><tr><td>word ",
    "Unclosed formatting": "<p><b id={}>word ",
    "Distinct attributes": "<i a{}>word </i>",
    "Paragraphs": "<p>This is paragraph {} of a page that is very much longer than any page should be.</p>",
}


EXTRACTORS: dict[str, Callable[[str], str]] = {
    "Resiliparse": lambda html: extract_plain_text(html, main_content=True),
    "Trafilatura": lambda html: trafilatura.extract(html) or "",
    "calve": with_calve,
}


def timed(function: Callable[[str], str], html: str) -> tuple[str, float]:
    started = time.process_time()
    return function(html), time.process_time() - started


def compare(pages: list[tuple[str, str]]) -> None:
    scores: dict[str, list[float]] = {name: [] for name in EXTRACTORS}
    seconds = dict.fromkeys(EXTRACTORS, 0.0)
    for function in EXTRACTORS.values():
        function(pages[0][0])
    for html, wanted in pages:
        for name, function in EXTRACTORS.items():
            text, spent = timed(function, html)
            scores[name].append(word_f1(text, wanted))
            seconds[name] += spent
    size = megabytes(html for html, _ in pages)
    rows = [
        [
            name,
            *(f"{fmean(part):.3f}" for part in (f1[::2], f1[1::2], f1)),
            f"{size / seconds[name]:.1f}",
            f"{seconds['Trafilatura'] / seconds[name]:.1f}",
        ]
        for name, f1 in scores.items()
    ]
    print(f"{len(pages)} pages, {size:.0f} MB; {machine()}; load {os.getloadavg()[0]:.1f}\n")
    print_table(["", "F1, tuning half", "F1, held-out half", "F1, all", "MB per CPU-second", "x Trafilatura"], rows)


def hostile() -> None:
    counts = (2_000, 20_000, 200_000)
    rows = [
        [name, *(f"{timed(with_calve, ''.join(map(unit.format, range(count))))[1]:.3f}" for count in counts)]
        for name, unit in HOSTILE.items()
    ]
    print_table(["CPU-seconds for a page of", *(f"{count:,}" for count in counts)], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with html/wcxb/ and labelled/wcxb_main_content.jsonl.zst")
    parser.add_argument("--pages", type=int, help="use only this many pages")
    options = parser.parse_args()
    compare(labelled_pages(options.data, options.pages))
    hostile()


if __name__ == "__main__":
    main()
