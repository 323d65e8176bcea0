"""The languages that a change shrinks. One source may hold many, and lose some of them whole."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow.compute as pc

from calve.jobs.explore.samples import in_parallel
from calve.jobs.explore.view import SnapshotView
from calve.tables.files import ShardFile, read_file


@dataclass(frozen=True)
class Shrinkage:
    """A language's valid documents."""

    before: int
    after: int


def has_languages(view: SnapshotView) -> bool:
    column = view.columns().get("language")
    return column is not None and column.type == "string" and not view.delivered


def census(view: SnapshotView) -> Counter[str]:
    def count(file: ShardFile) -> Counter[str]:
        rows = read_file(file.path, ["language", "is_valid"])
        counted = pc.value_counts(rows["language"].filter(rows["is_valid"]).drop_null())
        return Counter({each["values"]: each["counts"] for each in counted.to_pylist()})

    return sum(in_parallel(count, view.stored().files), Counter())


def shrunk(before: Mapping[str, int], after: Mapping[str, int]) -> dict[str, Shrinkage]:
    """Those that lose the greatest share come first. Of a corpus in one language, the totals say it all."""
    found = {name: Shrinkage(count, after.get(name, 0)) for name, count in before.items() if count > after.get(name, 0)}
    ranked = sorted(found.items(), key=lambda item: (item[1].after / item[1].before, -item[1].before, item[0]))
    return dict(ranked) if len(before) > 1 else {}
