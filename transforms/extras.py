"""Imports of packages that the base install lacks."""

import importlib.util
from typing import Any

from calve.catalog.errors import UsageError


def require(module: str, *, extra: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UsageError(
            f'{purpose} needs the {module} package. In calve\'s folder, run: pip install ".[{extra}]"'
        ) from error


def require_installed(*modules: str, extra: str, purpose: str) -> None:
    """Like `require`, without the seconds that importing takes."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            require(module, extra=extra, purpose=purpose)
