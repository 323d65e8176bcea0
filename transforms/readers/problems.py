"""What readers raise, and the limits that they keep to."""

from dataclasses import dataclass

DEEPEST_NESTING = 200
"""Python's own limit on recursion is not far beyond."""
CUT_SHORT = "it ends in the middle of a record"


class BadRecord(Exception):
    """One record cannot be read. It becomes a dropped row with this `reason`, and reading goes on."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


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
