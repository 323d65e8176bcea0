"""Which planted copies semantic_dedup finds, and which distinct texts it drops.

Targets: 90 of 97 reworded copies that MinHash misses, and no distinct text, whatever wording it shares with others.

Reworded texts are real ones with words swapped, dropped and reordered. Rewritten ones are the model-written pairs in
paraphrases.jsonl, which share their meaning and hardly a phrase.
"""

import gzip
import json
import random
import re
import sys
import tempfile
from pathlib import Path

from common import HERE, arguments, as_jsonl, print_table, real_texts

import calve
from calve.transforms.readers.records import read_records

REWORDED = 100
SYNONYMS = """
    said/stated says/states also/additionally but/yet because/since about/regarding many/numerous people/individuals
    help/assist use/employ big/large show/demonstrate get/obtain make/create new/fresh very/quite however/nevertheless
    often/frequently begin/start important/significant need/require told/informed whole/entire maybe/perhaps that/which
"""
SWAPS = dict(pair.split("/") for pair in SYNONYMS.split())
PREAMBLE = """
This document is supplied by the archive for reference only, and it is not legal advice. The archive has taken care to
copy it faithfully, but gives no warranty that the copy is complete, current or free of errors. Readers who mean to rely
on it should compare it with the official record, and should consult a qualified lawyer in their own jurisdiction.
Neither the archive nor its staff, volunteers or sponsors shall be liable for any loss that arises from its use.

You may read, print and share this document for research, teaching and private study, provided that this notice stays
with it. You may not sell it, present it as your own work, or suggest that the archive endorses you or your use of it.
Some passages may belong to third parties, whose rights are not affected by this notice. Page numbers, footnotes and
tables may have moved when the original was converted, and images, seals and signatures have been left out.

The names of private persons appear as they do in the public record. If you believe that a document should be corrected
or withdrawn, write to the archive's office, give the title and the date on which you read it, and explain your reasons.
Requests are answered in the order in which they arrive, usually within thirty working days. The archive may change
these terms at any time by publishing a new version of them. By reading on, you confirm that you have understood this
notice, that you accept it in full, and that you are old enough to do so under the law of the place where you live.
""".strip()
QUERY = """
    SELECT CAST(gone.source_id AS INT) AS gone, CAST(kept.source_id AS INT) AS kept, gone.filter_stage
    FROM documents gone JOIN documents kept ON gone.duplicate_of = kept.id
"""


def reworded(text: str, generator: random.Random) -> str:
    """Neighbouring sentences change places, common words get synonyms, and a tenth of the words go."""
    sentences = re.split(r"(?<=[.!?])\s+", text)
    order = sorted(range(len(sentences)), key=lambda at: at + generator.uniform(0, 2))
    words = " ".join(sentences[at] for at in order).split()
    return " ".join(SWAPS.get(word, word) for word in words if generator.random() > 0.1)


def dropped_from(folder: Path, records: bytes, *jobs: list[dict]) -> list[list[tuple[int, int, str]]]:
    """For each job's stages: which document went, for which, and at what stage."""
    folder.mkdir()
    (folder / "texts.jsonl").write_bytes(records)
    corpus, found = calve.Corpus("mixed", warehouse=folder / "warehouse"), []
    for stages in jobs:
        (folder / "job.yaml").write_text(json.dumps({"stages": stages}))
        corpus.run(folder / "job.yaml", inputs=folder / "texts.jsonl", accept_loss=True)
        found.append([tuple(row.values()) for row in corpus.sql(QUERY).to_pylist()])
    return found


def finds_copies(folder: Path, pairs: list[tuple[str, str]], others: list[str]) -> bool:
    options = [{}, {"threshold": 0.8}]
    jobs = ([{"use": "near_dedup"}, {"use": "semantic_dedup", "with": given}] for given in options)
    results = dropped_from(folder / "copies", as_jsonl([*(text for pair in pairs for text in pair), *others]), *jobs)
    kinds, rows, shares = (range(REWORDED), range(REWORDED, len(pairs))), [], []
    for given, dropped in zip(options, results, strict=True):
        caught = {gone // 2: stage for gone, kept, stage in dropped if gone // 2 == kept // 2 < len(pairs)}
        stages_by_kind = ([caught.get(pair) for pair in kind] for kind in kinds)
        counts = [(own.count("semantic_dedup"), len(own) - own.count("near_dedup")) for own in stages_by_kind]
        wrong = sum(stage == "semantic_dedup" for _, _, stage in dropped) - sum(found for found, _ in counts)
        shares.append(counts[0][0] / counts[0][1])
        rows.append([given or "The defaults", *(f"{found} of {missed}" for found, missed in counts), wrong])
    print_table(["Options", "Reworded", "Rewritten", "Other documents dropped"], rows)
    return shares[0] >= 90 / 97


def keeps_distinct_texts(folder: Path, legal: list[str], web: list[str]) -> bool:
    openings = (text.split()[:16] for text in web if text.isascii())
    short = {" ".join(words[:8]): " ".join(words[8:]) for words in openings}
    turns = (zip(("system", "user", "assistant"), (PREAMBLE, *each), strict=True) for each in short.items())
    chats = ({"id": n, "messages": [{"role": a, "content": b} for a, b in own]} for n, own in enumerate(turns))
    sets = {
        "Eight words behind the preamble": as_jsonl(f"{PREAMBLE} {text}" for text in short),
        "Eight words before it, as an ending": as_jsonl(f"{text} {PREAMBLE}" for text in short),
        "Chats of 16 words, with it as the system prompt": "".join(json.dumps(each) + "\n" for each in chats).encode(),
        "Legal documents behind it": as_jsonl(f"{PREAMBLE}\n\n{text}" for text in legal),
        "Legal documents as they are": as_jsonl(legal),
    }
    rows = []
    for number, (name, records) in enumerate(sets.items()):
        (dropped,) = dropped_from(folder / f"distinct-{number}", records, [{"use": "semantic_dedup"}])
        rows.append([name, records.count(b"\n"), len(dropped)])
    print_table(["Distinct texts", "Documents", "Dropped"], rows)
    return not any(count for _, _, count in rows)


def legal_texts(folder: Path) -> list[str]:
    contracts = (gzip.decompress(path.read_bytes()).decode() for path in sorted(folder.glob("*/*.txt.gz")))
    others = (record.fields["text"] for path in sorted(folder.glob("*.json*")) for record in read_records(path))
    return list(dict.fromkeys([*contracts, *others]))


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("legal", type=Path, help="a folder with cuad_contracts/, opinions_* and us_code_*")
    parser.add_argument("--documents", type=int, default=800, help="real texts to plant the copies among")
    parser.add_argument("--only", choices=["copies", "distinct"])
    options = parser.parse_args()
    generator = random.Random(0)
    real = generator.sample(real_texts(options.data), options.documents + REWORDED)
    pairs = [(text, reworded(text, generator)) for text in real[:REWORDED]]
    pairs += [tuple(json.loads(line).values()) for line in (HERE / "paraphrases.jsonl").read_text().splitlines()]
    with tempfile.TemporaryDirectory() as name:
        is_met = [
            options.only == "distinct" or finds_copies(Path(name), pairs, real[REWORDED:]),
            options.only == "copies" or keeps_distinct_texts(Path(name), legal_texts(options.legal), real),
        ]
    sys.exit(not all(is_met))


if __name__ == "__main__":
    main()
