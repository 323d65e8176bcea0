"""Made-up packages that count as installed, for this process and its workers."""

import sys
import textwrap
from contextlib import contextmanager

import pytest

from calve.transforms import plugins


@contextmanager
def installed(folder, package, entry_points, code=""):
    """`entry_points` gives each group's lines, and `code` is the module of the package's name."""
    info = folder / package / f"{package}-1.0.dist-info"
    info.mkdir(parents=True, exist_ok=True)
    (info / "METADATA").write_text(f"Name: {package}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("".join(f"[{group}]\n{lines}\n" for group, lines in entry_points.items()))
    (info.parent / f"{package}.py").write_text(textwrap.dedent(code))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(info.parent)
        patch.setattr(sys, "dont_write_bytecode", True)  # A test may install other code within the second.
        _forget(package)
        try:
            yield
        finally:
            _forget(package)


def _forget(package):
    sys.modules.pop(package, None)
    plugins._installed.cache_clear()
    plugins._load.cache_clear()
