"""A record's fields, while a chat is being made of them."""

from collections.abc import Mapping
from typing import Any


class Fields:
    """They go by lower-case name. Those that the chat does not take stay in `metadata`."""

    def __init__(self, record: Mapping[str, Any], keys: Mapping[str, str], are_printed: bool) -> None:
        self._record, self._keys = record, keys
        self.are_printed = are_printed
        self.taken: list[str] = []

    def find(self, *names: str) -> str | None:
        """The first that holds something, or else the first that is an empty text, as a blank cell is."""
        present = [name for name in names if self.get(name) is not None]
        return next((name for name in present if self.get(name) != ""), present[0] if present else None)

    def has(self, *names: str) -> str | None:
        name = self.find(*names)
        return name if self.get(name) != "" else None

    def get(self, name: str | None) -> Any:
        return self._record[self._keys[name]] if name and name in self._keys else None

    def take(self, name: str | None) -> Any:
        if name and name in self._keys:
            self.taken.append(self._keys[name])
        return self.get(name)
