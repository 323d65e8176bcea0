"""How often a user has asked for each stage to be computed again. The count is part of the stage's identity.

So a recomputation is work like any other: it resumes if it is killed, and no later run goes back to the old results.
"""

from collections.abc import Mapping

from pyiceberg.table import Table
from pyiceberg.table.update import SetPropertiesUpdate

from calve.catalog.commits import commit

_PREFIX = "calve.recomputed."


def recomputations(table: Table) -> dict[str, int]:
    return {key.removeprefix(_PREFIX): int(count) for key, count in table.properties.items() if key.startswith(_PREFIX)}


def store_recomputations(table: Table, counts: Mapping[str, int]) -> None:
    stored = recomputations(table)
    if raised := {_PREFIX + name: str(count) for name, count in counts.items() if count > stored.get(name, 0)}:
        commit(table, lambda: [SetPropertiesUpdate(updates=raised)])
