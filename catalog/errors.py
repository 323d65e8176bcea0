"""calve's errors. Each message says where, what, and what to do next."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass


class CalveError(Exception):
    """The root of calve's errors. Raised as it is when a stage or a check fails (exit status 1)."""

    @property
    def details(self) -> dict[str, object]:
        """What `--json` prints beside the message."""
        return {}


class UsageError(CalveError):
    """A wrong argument, job file, rule or query, found before any work (exit status 2)."""

    place: "Place | None" = None


class ConflictError(CalveError):
    """Another run or another engine changed the corpus first."""


class StorageError(CalveError):
    """The object store or the catalog did not answer. Running again goes on from where this stopped."""


class AccessRefused(StorageError):
    """The object store or the catalog answered, and said no. Trying again does not help."""


class VerificationError(CalveError):
    """An export differs from its manifest. `problems` holds one sentence per difference."""

    def __init__(self, message: str, problems: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.problems = tuple(problems)

    @property
    def details(self) -> dict[str, object]:
        return {"problems": self.problems}


class AuditError(CalveError):
    """A run failed its audits. `problems` holds one text per failure, and `branch` is the REF of what it computed."""

    def __init__(self, message: str, problems: Iterable[str] = (), branch: str = "") -> None:
        super().__init__(message)
        self.problems, self.branch = tuple(problems), branch

    @property
    def details(self) -> dict[str, object]:
        return {"problems": self.problems, "branch": self.branch}


@dataclass(frozen=True)
class Place:
    """Where a user wrote something."""

    file: str
    line: int | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"

    def down(self, lines: int) -> "Place":
        return self if self.line is None else Place(self.file, self.line + lines)

    def error(self, message: str) -> UsageError:
        error = UsageError(f"{self}: {message}")
        error.place = self
        return error


def suggestion(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or all of them when none is near."""
    names = {candidate.lower(): candidate for candidate in valid}
    if nearest := difflib.get_close_matches(name.lower(), names, n=1):
        return f"Did you mean '{names[nearest[0]]}'?"
    return f"Choose from: {', '.join(names.values())}." if names else "There are none to choose from."
