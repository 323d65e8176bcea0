"""Starting a project."""

import os
from collections.abc import Sequence
from pathlib import Path

from calve.api.base import PathLike


def init(
    folder: PathLike, *, inputs: Sequence[PathLike] | PathLike, recipe: str = "fineweb", corpus: str | None = None
) -> list[Path]:
    """Looks at the data, and writes a job file and the recipe's rules to edit. Returns the files, the job first."""
    from calve.jobs.new_project import write_project

    paths = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    return write_project(Path(folder), [os.fspath(path) for path in paths], recipe, corpus)
