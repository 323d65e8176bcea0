"""Finds the keys to a table's objects. A REST catalog may vend them for one table and a short time."""

import os
import pickle
import time
from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any

from pyiceberg.catalog import Catalog
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.io.pyarrow import PyArrowFileIO
from pyiceberg.table import Table
from pyiceberg.typedef import Identifier, Properties

from calve.catalog import s3
from calve.catalog.outages import guard, patient
from calve.catalog.s3 import Access, S3Path
from calve.catalog.storage import is_in_s3, to_path

_KEY, _EXPIRY = "s3.access-key-id", "s3.session-token-expires-at-ms"
_ASSUMED_SECONDS = 900
"""For keys that come without an expiry. It is the shortest session that AWS grants."""
_VARIABLES = {"access_key": "AWS_ACCESS_KEY_ID", "secret_key": "AWS_SECRET_ACCESS_KEY"}


class _RenewingFileIO(PyArrowFileIO):
    """For PyIceberg's own reads and writes, which may come hours after the table was loaded, or in a worker."""

    def __init__(self, folder: S3Path) -> None:
        super().__init__()
        self._folder = folder
        self.fs_by_scheme = lambda *_: folder.file_system

    def __reduce__(self) -> tuple[Any, ...]:
        return _RenewingFileIO, (self._folder,)


def renew_vended(catalog: Catalog) -> Catalog:
    """Changes the object itself, because a table that is refreshed calls it too."""
    load = catalog.load_table

    def load_table(identifier: str | Identifier) -> Table:
        table = load(identifier)
        if is_in_s3(table.location()) and _has_vended_keys(table):
            s3.remember(_folder(table), _vended(table))
            table.io = _RenewingFileIO(_folder(table))
        return table

    catalog.load_table = load_table  # type: ignore[method-assign]
    return catalog


def remember_keys(table: Table) -> None:
    """Lets this process, and the workers that it gives tasks, reach the table's objects."""
    if not is_vended(table):
        s3.remember(_folder(table), Access(_options(table)))


def client_options(table: Table) -> Mapping[str, Any]:
    remember_keys(table)
    return _folder(table).client_options


def is_vended(table: Table) -> bool:
    return isinstance(table.io, _RenewingFileIO)


def _has_vended_keys(table: Table) -> bool:
    return table.io.properties.get(_KEY) not in (None, table.catalog.properties.get(_KEY))


def _folder(table: Table) -> S3Path:
    folder = to_path(table.location())
    assert isinstance(folder, S3Path)
    return folder


def _vended(table: Table) -> Access:
    catalog, expiry = table.catalog, table.io.properties.get(_EXPIRY)
    renewal = partial(_renewed, catalog.name, pickle.dumps(catalog.properties), table.name())
    return Access(
        _options(table), pickle.dumps(renewal), int(expiry) / 1000 if expiry else time.time() + _ASSUMED_SECONDS
    )


def _renewed(catalog: str, properties: bytes, name: Identifier) -> Access:
    """Every catalog that vends keys does so with the table. Only some have an endpoint for the keys alone."""
    return _vended(_rest_catalog(catalog, properties).load_table(name))


@lru_cache(maxsize=4)
def _rest_catalog(name: str, properties: bytes) -> Catalog:
    connect = patient(RestCatalog, name, "connect", is_repeatable=True)
    return guard(connect(name, **pickle.loads(properties) | {"snapshot-loading-mode": "refs"}))


def _options(table: Table) -> bytes:
    own = tuple((key, value) for key, value in table.io.properties.items() if key.startswith(("s3.", "client.")))
    options = _as_pyiceberg_would(own, _folder(table).bucket)
    keys = {option: os.environ.get(variable) for option, variable in _VARIABLES.items()}
    if all(keys.values()) and not any(options[name] for name in ("access_key", "role_arn", "anonymous")):
        # pyarrow finds these itself, but another machine does not have them.
        options = {**options, **keys, "session_token": os.environ.get("AWS_SESSION_TOKEN")}
    return pickle.dumps(options)


@lru_cache(maxsize=32)
def _as_pyiceberg_would(properties: tuple[tuple[str, Any], ...], bucket: str) -> Properties:
    """The options of the client that PyIceberg makes. pyarrow tells them only to pickle."""
    options: Properties = PyArrowFileIO(dict(properties)).fs_by_scheme("s3", bucket).__reduce__()[1][0]
    return options
