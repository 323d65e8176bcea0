"""Which corpus the methods work on."""

from __future__ import annotations

import os
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from calve.catalog.connection import Connection
    from calve.tables.corpus import CorpusTables

PathLike = str | os.PathLike[str]
Inputs = Sequence[PathLike] | PathLike
Ref = str | int | datetime


def input_paths(inputs: Inputs) -> list[str]:
    return [os.fspath(path) for path in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]


class CorpusBase:
    def __init__(
        self, name: str | None = None, *, warehouse: PathLike | None = None, catalog: str | None = None
    ) -> None:
        self.name = name
        self._warehouse, self._catalog = warehouse, catalog

    def __repr__(self) -> str:
        return f"Corpus({self.name!r}, warehouse={self._warehouse!r}, catalog={self._catalog!r})"

    def _connect(self, *, create: bool, read_only: bool = False) -> Connection:
        from calve.catalog.connection import connect

        return connect(self._warehouse, self._catalog, create=create, read_only=read_only)

    def _open(self, *, read_only: bool = False) -> tuple[Connection, CorpusTables]:
        from calve.tables.corpus import open_corpus

        connection = self._connect(create=False, read_only=read_only)
        return connection, open_corpus(connection, self.name)
