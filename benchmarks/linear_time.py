"""Runs every built-in transform that needs no download on hostile texts of two sizes.

Target: four times the text takes under eight times as long.
Each is a whole stage of a real run, in this process, so a tenth of a second is mostly its commit.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from common import machine, print_table

from calve import Corpus
from calve.transforms.plugins import STAGES, rule_file

GROWTH, WORST_RATIO, NOISE_SECONDS = 4, 8, 0.3
UNITS = {
    "one word": "a",
    "emoji": "😀",
    "digits": "7",
    "@ signs": "@",
    "addresses' pieces": "a@a.",
    "dotted digits": "1.",
    "spaced digits": "12 ",
    "spaces": " ",
    "line breaks": "\n",
    "brackets": "[(<",
    "accents": "e\u0301\u0301\u0301",
    "one phrase": "one two three four five six seven eight nine ten eleven twelve thirteen ",
}
OPTIONS = {
    "decontaminate": {"benchmarks": ["items.jsonl"], "mode": "cut"},
    "url_lists": {"domains": ["example.org"], "words": ["spam"], "fragments": ["ab"]},
    "word_lists": {"lists": {"some": ["one two", "a"]}},
    "dsir": {"target": "text <> ''", "min_words": 0},
    "control_tokens": {"column": "source"},
}
FOR_CHATS = ("chat_dedup", "chat_signals", "chat_template", "control_tokens")
WITH_A_MODEL = """
    classify cluster_weights embed fasttext fineweb_edu judge perplexity semantic_dedup synthesize topic toxicity
""".split()  # noqa: SIM905


def seconds(work: Path, name: str, text: str) -> float:
    """An empty text goes along."""
    answers = ([{"role": "user", "content": each}, {"role": "assistant", "content": each}] for each in ("", text))
    records = [{"messages": each} for each in answers] if name in FOR_CHATS else [{"text": ""}, {"text": text}]
    if "url" in name:
        records = [{"text": "A page.", "url": url} for url in ("", f"https://example.org/{text}?{text}")]
    (work / "data.jsonl").write_text("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records))
    source = {"path": "data.jsonl", **({"text_format": "html"} if name == "extract" else {})}
    job = {"sources": [source], "stages": [{"use": name, "with": OPTIONS.get(name, {})}]}
    if name == "chat_dedup":
        job["stages"].insert(0, {"use": "chat_signals"})
    if name == "stop_words":
        (work / "languages.csv").write_text("language,script,stop_words\nen,Latn,a one two\n")
        (work / "english.sql").write_text("SELECT id, 'en' AS language, 'Latn' AS script FROM documents")
        job |= {"lookups": {"languages": "languages.csv"}, "stages": [{"sql": "english.sql"}, *job["stages"]]}
    (work / "job.yaml").write_text(json.dumps(job))
    with tempfile.TemporaryDirectory() as warehouse:
        ingest, *_, stage = Corpus(warehouse=warehouse).run(work / "job.yaml", workers=1).stages
    assert ingest.documents_out, f"{name}: {ingest.dropped}"
    return stage.seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        default=[name for name in STAGES.names() if not rule_file(name) and name not in WITH_A_MODEL],
        help="the transforms; by default all",
    )
    parser.add_argument("--word-megabytes", type=float, default=10)
    parser.add_argument("--megabytes", type=float, default=1, help="the larger size of the other texts")
    options, rows, are_linear = parser.parse_args(), [], True
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        (work / "items.jsonl").write_text(json.dumps({"question": UNITS["one phrase"] * 2}))
        for name in options.names:
            seconds(work, name, "Café, at jane@example.com or 212-555-0187. " * 300)
            times = {}
            for kind, unit in UNITS.items():
                size = options.word_megabytes if kind == "one word" else options.megabytes
                count = int(size * 1e6 / len(unit.encode()))
                times[kind] = seconds(work, name, unit * (count // GROWTH)), seconds(work, name, unit * count)
            slowest = max(times, key=lambda kind: times[kind][1])
            steepest = max(times, key=lambda kind: times[kind][1] / max(times[kind][0], NOISE_SECONDS / GROWTH))
            ratio = times[steepest][1] / max(times[steepest][0], NOISE_SECONDS / GROWTH)
            are_linear &= ratio < WORST_RATIO
            rows.append([f"`{name}`", slowest, f"{times[slowest][1]:.1f}", steepest, f"{ratio:.1f}"])
            print(*rows[-1], file=sys.stderr)
    print_table(["Transform", "Slowest on", "Seconds", "Steepest on", f"Time for {GROWTH} times the text"], rows)
    print(machine())
    return 0 if are_linear else 1


if __name__ == "__main__":
    sys.exit(main())
