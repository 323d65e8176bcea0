"""Says how two stored definitions of a stage differ."""

import difflib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

Definition = Mapping[str, Any]
_File = TypeVar("_File")
_LONGEST_VALUE = 80
# What `code` and each source's file list already tell.
_DIGESTS = ("code_sha256", "files", "files_sha256")


@dataclass(frozen=True)
class Change:
    what: str
    diff: str = ""
    """Lines that start with '+', '-' or the like."""


def changes_between(before: Definition, after: Definition) -> list[Change]:
    return [change for key, old, new in _differing(before, after) for change in _changes(key, old, new)]


def option_changes(before: Definition, after: Definition) -> list[Change]:
    return list(_changes("with", before.get("with"), after.get("with")))


def changed_files(before: Mapping[_File, str], after: Mapping[_File, str]) -> dict[str, set[_File]]:
    """Given each file's hash: those that are `new`, `changed` and `removed`, where there are any."""
    kinds = {
        "new": after.keys() - before.keys(),
        "changed": {file for file in before.keys() & after.keys() if before[file] != after[file]},
        "removed": before.keys() - after.keys(),
    }
    return {kind: files for kind, files in kinds.items() if files}


def _changes(key: str, old: Any, new: Any) -> Iterator[Change]:
    if key == "sql":
        yield Change("its SQL changed", _diff(old, new))
    elif key == "code":
        yield from (Change(f"{file} changed", _diff(a, b)) for file, a, b in _differing(old, new))
    elif key in ("with", "pins"):
        yield from (_value_change(name, a, b, "(default)") for name, a, b in _differing(old, new))
    elif key == "lookups":
        yield from (Change(f"lookup '{name}' changed") for name, a, b in _differing(old, new) if a and b)
    elif key == "sources":
        yield from _source_changes(*({source["name"]: source for source in each} for each in (old, new)))
    elif key == "purged_keys":
        yield Change("documents were purged")
    elif key not in _DIGESTS:
        yield _value_change(key, old, new, "(none)")


def _source_changes(before: Definition, after: Definition) -> Iterator[Change]:
    for name, old, new in _differing(before, after):
        if old is None or new is None:
            yield Change(f"source '{name}' {'is new' if old is None else 'was removed'}")
        else:
            yield from (Change(f"source '{name}': {change.what}") for change in changes_between(old, new))


def _differing(before: Definition | None, after: Definition | None) -> Iterator[tuple[str, Any, Any]]:
    before, after = before or {}, after or {}
    return ((key, before.get(key), after.get(key)) for key in {**after, **before} if before.get(key) != after.get(key))


def _value_change(name: str, old: Any, new: Any, absent: str) -> Change:
    texts = [
        v if isinstance(v, str) else absent if v is None else json.dumps(v, ensure_ascii=False) for v in (old, new)
    ]
    if all("sha256" in text for text in texts):
        return Change(f"{name}: its files changed")
    if any(len(text) > _LONGEST_VALUE or "\n" in text for text in texts):
        return Change(f"{name} changed", _diff(*texts))
    return Change(f"{name}: {texts[0]} -> {texts[1]}")


def _diff(old: str | None, new: str | None) -> str:
    lines = difflib.unified_diff((old or "").splitlines(), (new or "").splitlines(), lineterm="", n=2)
    return "\n".join(list(lines)[2:])
