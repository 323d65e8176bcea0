"""`make check-gpu`. It runs calve from this tree, uninstalled, with only torch, transformers, numba and pyarrow."""

import importlib.util
import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
os.environ["HF_HUB_OFFLINE"] = "1"

# As in pyproject.toml: app/ is the package, and the other top-level folders are its subpackages.
_spec = importlib.util.spec_from_file_location(
    "calve", ROOT / "app/__init__.py", submodule_search_locations=[str(ROOT / "app"), str(ROOT)]
)
sys.modules["calve"] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(sys.modules["calve"])
