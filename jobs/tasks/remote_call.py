"""How a function gets to a worker of any engine, and its result or its error back."""

import time
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from calve.catalog import s3
from calve.catalog.errors import AccessRefused, CalveError, StorageError
from calve.catalog.quoting import IS_WITHHOLDING

Outcome = tuple[Any, BaseException | None]
_PAUSES = (1, 5)


@dataclass(frozen=True)
class RemoteCall:
    function: Callable[[Any], Any]
    clients: Mapping[str, s3.Access] = field(repr=False)
    is_withholding: bool

    @staticmethod
    def of(function: Callable[[Any], Any]) -> "RemoteCall":
        return RemoteCall(function, s3.known_clients(), IS_WITHHOLDING.get())

    def __call__(self, task: Any) -> Outcome:
        """An error is returned and not raised, so that no engine wraps it or tries the task again."""
        s3.adopt_clients(self.clients)
        token = IS_WITHHOLDING.set(self.is_withholding)
        try:
            return self._with_retries(task), None
        except Exception as error:
            is_expected = isinstance(error, CalveError | OSError)
            failure = error if is_expected else RuntimeError(f"{type(error).__name__}: {error}")
            failure.add_note(f"In a worker:\n{traceback.format_exc()}")
            return None, failure
        finally:
            IS_WITHHOLDING.reset(token)

    def _with_retries(self, task: Any) -> Any:
        for pause in _PAUSES:
            try:
                return self.function(task)
            except AccessRefused:
                if not s3.distrust_vended():
                    raise
            except StorageError:
                time.sleep(pause)
        return self.function(task)


@dataclass(frozen=True)
class Isolated:
    """A function that should not be called in the driver's process, even where others are."""

    function: Callable[[Any], Any]

    def __call__(self, task: Any) -> Any:
        return self.function(task)


def unpack(outcome: Outcome) -> Any:
    result, error = outcome
    if error is not None:
        raise error
    return result
