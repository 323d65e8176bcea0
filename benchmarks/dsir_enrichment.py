"""How much DSIR, aimed at half of some legal files, enriches the other half in a mix with web text. Target: 5 times."""

import sys
import tempfile
from pathlib import Path

from common import arguments, print_table

import calve

JOB = """
sources: [{{name: web, path: '{web}'}}, {{name: legal, path: '{legal}'}}]
stages:
  - {{use: chunk, with: {{size: 4000}}}}
  - {{sql: sides.sql}}
  - {{use: dsir, with: {{target: is_target}}}}
  - {{use: resample, with: {{share: 0.05}}, where: NOT is_target}}
"""
# By the parent, so that no part of a target document is among those to be found.
SIDES = "SELECT id, source = 'legal' AND hash_fraction(raw_content_id, 0) < 0.5 AS is_target FROM documents"
SHARE = """
    SELECT count(*) AS total, avg(CAST(source = 'legal' AS INT)) AS share
    FROM documents WHERE is_valid AND NOT is_target
"""


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("legal", type=Path, help="a folder of legal texts")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "job.yaml").write_text(JOB.format(web=options.data.absolute(), legal=options.legal.absolute()))
        (folder / "sides.sql").write_text(SIDES)
        corpus = calve.Corpus("mixed", warehouse=folder / "warehouse")
        corpus.run(folder / "job.yaml")
        before, after = (corpus.sql(SHARE, at=at).to_pylist()[0] for at in ("v1/dsir", "v1"))
    rows = [[name, f"{row['total']:,}", f"{row['share']:.1%}"] for name, row in (("The mix", before), ("Drawn", after))]
    print_table(["", "Chunks", "Legal"], rows)
    print(f"Enriched {after['share'] / before['share']:.1f} times.")
    sys.exit(after["share"] < 5 * before["share"])


if __name__ == "__main__":
    main()
