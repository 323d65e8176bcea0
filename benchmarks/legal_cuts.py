"""Lists every line that the `legal` recipe cuts, by kind, and every document that it drops, for a person to read.

It compares the texts as ingested with the texts just before redaction, so it finds a cut whichever stage made it.
Target: every difference is a whole line of a known kind.
"""

import argparse
import re
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from common import print_table

from calve import Corpus
from calve.transforms.text.boilerplate import boilerplate_lines

UNEXPLAINED = "UNEXPLAINED"


def cuts(before: str, after: str) -> Iterator[tuple[str, str]]:
    """The kind and the text of each line that is missing, and of any that is new."""
    lines, left = before.split("\n"), after.split("\n")[::-1]
    kinds = boilerplate_lines(lines)
    for at, line in enumerate(lines):
        if left and line == left[-1] and at not in kinds:
            left.pop()
        else:
            yield kinds.get(at, UNEXPLAINED), line.strip()
    yield from ((UNEXPLAINED, line) for line in left)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("legal", type=Path, help="a file or a folder of legal texts, as plain text")
    parser.add_argument("--all", action="store_true", help="list each line, also those that differ only in numbers")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as warehouse:
        corpus = Corpus("legal", warehouse=warehouse)
        *_, last, _redaction = corpus.run("legal", inputs=options.legal, workers=1).stages
        query = "SELECT origin, filter_stage, filter_reason, text FROM documents ORDER BY id"
        before, after = (corpus.sql(query, at=f"v1/{at}").to_pylist() for at in ("ingest", last.name))
        orders = corpus.sql("SELECT revision_order, count(*) FROM documents WHERE is_valid GROUP BY 1 ORDER BY 1")
    forms: dict[tuple[str, str], list[str]] = defaultdict(list)
    for old, new in zip(before, after, strict=True):
        for kind, line in cuts(old["text"] or "", new["text"] or ""):
            forms[kind, line if options.all else re.sub(r"\d+|\]\(\S*\)", "", line)].append(line)
    print_table(
        ["Kind", "Lines", "Example"],
        [[kind, len(lines), lines[0].replace("|", "\\|")] for (kind, _), lines in sorted(forms.items())],
    )
    totals = Counter(kind for (kind, _), lines in forms.items() for _ in lines)
    print_table(["Kind", "Lines"], [list(each) for each in sorted(totals.items())])
    print_table(["`revision_order`", "Documents"], [list(row.values()) for row in orders.to_pylist()])
    dropped = [[row["origin"], row["filter_stage"], row["filter_reason"]] for row in after if row["filter_reason"]]
    print(f"{len(dropped)} of {len(after)} documents are dropped.")
    if dropped:
        print_table(["Document", "Stage", "Reason"], dropped)
    return 1 if totals[UNEXPLAINED] else 0


if __name__ == "__main__":
    sys.exit(main())
