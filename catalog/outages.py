"""Rides out a catalog's short outages, and words the longer ones."""

import re
from collections.abc import Callable
from typing import Any, NoReturn

from pyiceberg import exceptions
from pyiceberg.catalog import Catalog
from tenacity import RetryCallState, retry, retry_if_exception, stop_after_attempt, wait_exponential

from calve.catalog.errors import StorageError
from calve.catalog.s3 import is_outage, outage

_READ_ATTEMPTS = 6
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
    def give_up(state: RetryCallState) -> NoReturn:
        error = state.outcome and state.outcome.exception()
        assert isinstance(error, Exception)
        raise outage(error) if is_outage(error) else unreachable(catalog, error) from None

    return retry(
        retry=retry_if_exception(
            lambda error: is_unreachable(error) or (isinstance(error, OSError) and is_outage(error))
        ),
        stop=stop_after_attempt(_READ_ATTEMPTS if is_read else 1),
        wait=wait_exponential(0.5),
        retry_error_callback=give_up,
    )(method)


def is_unreachable(error: BaseException) -> bool:
    from requests import RequestException
    from sqlalchemy.exc import InterfaceError, OperationalError

    of_rest = exceptions.ServerError, exceptions.ServiceUnavailableError, exceptions.CommitStateUnknownException
    return isinstance(error, (OperationalError, InterfaceError, RequestException, *of_rest))


def unreachable(catalog: str, error: Exception) -> StorageError:
    what = without_passwords(str(getattr(error, "orig", None) or error).strip().partition("\n")[0])
    return StorageError(
        f"Catalog '{catalog}' does not answer ({what}). Finished work is kept: run the command again to go on."
    )
