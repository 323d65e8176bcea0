"""Imports of packages that the base install lacks."""

import importlib
from typing import Any

from calve.catalog.errors import UsageError


def require(module: str, *, extra: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UsageError(
            f'{purpose} needs the {module} package. In calve\'s folder, run: pip install ".[{extra}]"'
        ) from error
