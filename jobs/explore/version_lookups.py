"""The lookups of a question about a version, which itself records only their hashes."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa

from calve.catalog.errors import Place
from calve.catalog.storage import file_sha256
from calve.jobs.explore.view import SnapshotView
from calve.jobs.spec.named_files import RECIPE_LOOKUPS, missing_file


def with_recipes_own(view: SnapshotView, paths: Mapping[str, Path]) -> dict[str, Path]:
    """Adds those of calve's own tables that the version ran with."""
    for name, path in paths.items():
        if not path.is_file():
            raise missing_file(path, Place(f"--lookup {name}"))
    used = {pair for stage in view.stages for pair in stage.definition.get("lookups", {}).items()}
    return {name: path for name, path in RECIPE_LOOKUPS.items() if (name, file_sha256(path)) in used} | dict(paths)


def query_lookups(view: SnapshotView, paths: Mapping[str, Path]) -> dict[str, pa.Table]:
    from calve.transforms.readers.lookups import for_python, read_lookup

    found = with_recipes_own(view, paths).items()
    return {name: for_python(read_lookup(path, Place(f"--lookup {name}"))) for name, path in found}
