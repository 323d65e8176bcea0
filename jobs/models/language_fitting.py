"""Fits the table `languages` to reference texts in a snapshot."""

import csv
import io
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from heapq import heappush, heappushpop
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
import pyarrow as pa

from calve.catalog.errors import Place, UsageError
from calve.catalog.refs import Ref, version_of
from calve.jobs.models.language_limits import COLUMNS, common_words, fitted_limits, least_score
from calve.jobs.spec.named_files import RECIPE_LOOKUPS
from calve.sql.query import run_query
from calve.tables import history
from calve.tables.corpus import CorpusTables
from calve.tables.schemas import columns_at
from calve.transforms.readers.lookups import for_python, read_lookup

MOST_TEXTS = 1000
MOST_CHARACTERS = 20_000
_NEEDED = ("language", "script", "language_score", "language_model")

Key = tuple[str, str]
_Sample = list[tuple[int, str, float, bool]]


@dataclass(frozen=True)
class FittedLanguages:
    """A table in the file `path`. The two mappings count reference texts, by names such as fr_Latn."""

    path: str
    snapshot_id: int
    version: str | None
    fitted: Mapping[str, int]
    too_few: Mapping[str, int]
    """These keep the row that they had, or stay without one."""


def fit_languages(
    corpus: CorpusTables, path: Path, at: Ref | None, where: str, base: Path | None, min_texts: int
) -> FittedLanguages:
    if path.suffix != ".csv" or path.exists():
        raise UsageError(f"Give a new file whose name ends in .csv, not {path}. calve never overwrites.")
    if min_texts < 2:
        raise UsageError("--min-texts is 2 or more.")
    rows = _rows_of(base or RECIPE_LOOKUPS["languages"])
    snapshot = history.published_snapshot(corpus.documents, at)
    if not {column.name for column in columns_at(corpus.documents, snapshot)}.issuperset(_NEEDED):
        raise UsageError("The texts have no language yet. Run a job with the stage `language_and_script` on them.")
    samples, counts = _samples(corpus, snapshot.snapshot_id, where)
    enough = {key for key, count in counts.items() if count >= min_texts}
    if not enough:
        most = max(counts.values(), default=0)
        raise UsageError(f"No language has {min_texts} texts: the most is {most}. Add texts, or lower --min-texts.")
    for key in enough:
        _, texts, scores, is_named = zip(*sorted(samples[key]), strict=True)
        reference = pa.array(texts, pa.large_string())
        rows[key] = rows.get(key, {"language": key[0], "script": key[1]}) | {
            **fitted_limits(reference, common_words(reference)),
            "min_model_score" if any(is_named) else "min_score": least_score(np.array(scores)),
            "basis": f"{len(texts)} texts of {corpus.name} at snapshot {snapshot.snapshot_id}",
        }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(as_csv([rows[key] for key in sorted(rows, key=str)]), "utf-8-sig")
    fitted, too_few = (
        {"_".join(key): counts[key] for key in sorted(keys)} for keys in (enough, counts.keys() - enough)
    )
    version = version_of(corpus.documents.metadata, snapshot.snapshot_id)
    return FittedLanguages(str(path), snapshot.snapshot_id, version, fitted, too_few)


def as_csv(rows: Iterable[Mapping[str, Any]]) -> str:
    rows, text = list(rows), io.StringIO()
    names = dict.fromkeys([*COLUMNS, *(name for row in rows for name in row)])
    writer = csv.DictWriter(text, list(names), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def _rows_of(path: Path) -> dict[Key, dict[str, Any]]:
    table = for_python(read_lookup(path, Place("--base")))
    if not {"language", "script"}.issubset(table.column_names):
        raise UsageError(f"{path} is not a table of languages: it needs the columns `language` and `script`.")
    return {(row["language"], row["script"]): row for row in table.to_pylist()}


def _samples(corpus: CorpusTables, snapshot_id: int, where: str) -> tuple[dict[Key, _Sample], Counter[Key]]:
    """Each language's texts with the highest hashes, which do not depend on the order of reading."""
    query = f"""
        SELECT language, script, left(text, {MOST_CHARACTERS}) AS text, language_score, language_model IS NOT NULL
        FROM documents
        WHERE language <> 'zxx' AND script IS NOT NULL AND language_score IS NOT NULL AND text <> '' AND ({where}\n)
    """
    samples: dict[Key, _Sample] = defaultdict(list)
    counts: Counter[Key] = Counter()
    with run_query(corpus.connection, corpus, query, snapshot_id) as batches:
        for batch in batches:
            columns = (column.to_pylist() for column in batch.columns)
            for language, script, text, score, is_named in zip(*columns, strict=True):
                counts[language, script] += 1
                keep = heappush if counts[language, script] <= MOST_TEXTS else heappushpop
                keep(samples[language, script], (crc32(text.encode()), text, score, is_named))
    return samples, counts
