"""Rides out a catalog's short outages, and words the longer ones."""

import re
import time
from collections.abc import Callable
from functools import wraps
from typing import Any

from pyiceberg import exceptions
from pyiceberg.catalog import Catalog

from calve.catalog.errors import StorageError
from calve.catalog.s3 import is_outage, outage

PAUSES = (0.5, 1, 2, 4, 8)
_READS = ("load_table", "list_tables", "list_namespaces")
# These may have taken effect although no answer came, so only the next run can tell how to go on.
_WRITES = ("commit_table", "create_table", "create_namespace")
_PASSWORD = re.compile(r"(?<=://)([^/:@\s]*):[^/\s]*@|\b(password)=[^&\s]+")


def without_passwords(text: str) -> str:
    return _PASSWORD.sub(lambda match: f"{match[2]}=***" if match[2] else f"{match[1]}:***@", text)


def guard(catalog: Catalog) -> Catalog:
    """Changes the object itself, because its tables call it too."""
    for name in (*_READS, *_WRITES):
        setattr(catalog, name, _guarded(getattr(catalog, name), catalog.name, is_read=name in _READS))
    return catalog


def _guarded(method: Callable[..., Any], catalog: str, *, is_read: bool) -> Callable[..., Any]:
    @wraps(method)
    def call(*arguments: Any, **options: Any) -> Any:
        pauses = iter(PAUSES if is_read else ())
        while True:
            try:
                return method(*arguments, **options)
            except Exception as error:
                if not is_unreachable(error) and not (isinstance(error, OSError) and is_outage(error)):
                    raise
                if (pause := next(pauses, None)) is None:
                    raise outage(error) if is_outage(error) else unreachable(catalog, error) from None
            time.sleep(pause)

    return call


def is_unreachable(error: Exception) -> bool:
    from requests import RequestException
    from sqlalchemy.exc import InterfaceError, OperationalError

    of_rest = exceptions.ServerError, exceptions.ServiceUnavailableError, exceptions.CommitStateUnknownException
    return isinstance(error, (OperationalError, InterfaceError, RequestException, *of_rest))


def unreachable(catalog: str, error: Exception) -> StorageError:
    what = without_passwords(str(getattr(error, "orig", None) or error).strip().partition("\n")[0])
    return StorageError(
        f"Catalog '{catalog}' does not answer ({what}). Finished work is kept: run the command again to go on."
    )
