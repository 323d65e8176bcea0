"""What the `legal` recipe keeps of statutes, opinions and contracts, beside `fineweb`, and what it takes out of them.

Targets: 95% kept; the notice on every statute gone; no statute lost as a duplicate; case names intact; planted contact
details removed.
"""

import argparse
import gzip
import random
import re
import shutil
import sys
import tempfile
from pathlib import Path

from common import print_table

from calve import Corpus

NOTICE = "This file is generated from historical government data"
CASE_NAME = re.compile(r"\b[A-Z][\w.]+ v\. [A-Z][\w.]+")


def plant(folder: Path) -> list[str]:
    """Puts an address and a number, each of its own, into every contract."""
    generator, values = random.Random(1), []
    layouts = ["({}) {}-{}", "{}-{}-{}", "+1 {} {} {}", "{}.{}.{}"]
    for number, path in enumerate(sorted(folder.glob("*.txt.gz"))):
        parts = generator.choice([212, 415, 617, 312]), generator.randint(220, 899), generator.randint(1000, 9999)
        email, phone = f"counsel.{number}@firm{number}-example.com", generator.choice(layouts).format(*parts)
        lines = gzip.decompress(path.read_bytes()).decode().split("\n")
        lines.insert(generator.randrange(len(lines)), f"Notices {number} go to {email}, or by telephone to {phone}.")
        path.write_bytes(gzip.compress("\n".join(lines).encode()))
        values += [email, phone]
    return values


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("legal", type=Path, help="a folder with cuad_contracts/, opinions_* and us_code_*")
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(shutil.copytree(parser.parse_args().legal, Path(scratch, "legal"), copy_function=shutil.copyfile))
        values = plant(data / "cuad_contracts")
        corpora = {name: Corpus(name, warehouse=Path(scratch, "warehouse")) for name in ("legal", "fineweb")}
        kept = {name: corpus.run(name, inputs=data).stages[-1].documents_out for name, corpus in corpora.items()}
        query = "SELECT origin, is_valid, duplicate_of, text FROM documents ORDER BY id"
        before, after = (corpora["legal"].sql(query, at=at).to_pylist() for at in ("v1/ingest", "v1"))

    def measures(rows: list[dict[str, str]]) -> dict[str, int]:
        texts = [row["text"] for row in rows if row["is_valid"]]
        opinions = [row["text"] for row in rows if row["is_valid"] and row["origin"].startswith("opinions")]
        return {
            "Documents": len(texts),
            "Statutes": sum(row["is_valid"] and row["origin"].startswith("us_code") for row in rows),
            "Statutes with the notice": sum(NOTICE in text for text in texts),
            "Case names in opinions": sum(len(CASE_NAME.findall(text)) for text in opinions),
            "Planted contact details": sum(any(value in text for text in texts) for value in values),
        }

    old, new = measures(before), measures(after)
    print_table(["", "As ingested", "After `legal`"], [[name, old[name], new[name]] for name in old])
    print(", ".join(f"`{name}` keeps {count / len(before):.1%}" for name, count in kept.items()))
    are_intact = all(old[name] == new[name] for name in ("Statutes", "Case names in opinions"))
    are_gone = all(old[name] and not new[name] for name in ("Statutes with the notice", "Planted contact details"))
    return 0 if kept["legal"] >= 0.95 * len(before) and are_intact and are_gone else 1


if __name__ == "__main__":
    sys.exit(main())
