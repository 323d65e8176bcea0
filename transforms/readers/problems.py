"""What readers raise, and the limits that they keep to."""

from dataclasses import dataclass
from typing import Any

DEEPEST_NESTING = 200
"""Python's own limit on recursion is not far beyond."""
CUT_SHORT = "it ends in the middle of a record"
XML_ERRORS = (SyntaxError, LookupError, ValueError)
"""What ElementTree raises. The last two are for an encoding that it does not know."""
_NESTS = {dict, list}


class BadRecord(Exception):
    """One record cannot be read. It becomes a dropped row with this `reason`, and reading goes on."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason

    def __reduce__(self) -> tuple[Any, ...]:
        return BadRecord, (self.reason, str(self))


class BadFile(Exception):
    """The rest of a file cannot be read. That fails the run, unless the source asks for salvage."""


@dataclass(frozen=True)
class Limits:
    """All are sizes and none is a time, so that results do not depend on the machine."""

    record_bytes: int = 128 << 20
    nesting: int = 100
    archive_depth: int = 3
    expansion: int = 500
    """How many times its own size a file may unpack to, beyond a first `2 * record_bytes`."""

    @property
    def values(self) -> int:
        """The most in one record. Each takes tens of bytes in memory, though it may take two in the file."""
        return max(self.record_bytes // 32, 1 << 20)

    def too_large(self) -> BadRecord:
        return BadRecord("record_too_large", f"it is over the limit record_bytes: {self.record_bytes}")

    def too_many_values(self) -> BadRecord:
        return BadRecord("record_too_large", f"it has over the {self.values:,} values that record_bytes allows")


def is_deeper(value: Any, limit: int) -> bool:
    if limit and type(value) is dict and _NESTS.isdisjoint(map(type, value.values())):  # As most records are.
        return False
    level = [value] if type(value) in _NESTS else []
    for _ in range(limit):
        level = [
            item for each in level for item in (each.values() if type(each) is dict else each) if type(item) in _NESTS
        ]
        if not level:
            break
    return bool(level)
