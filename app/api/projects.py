"""Starting a project."""

from pathlib import Path

from calve.api.base import Inputs, PathLike, input_paths


def init(folder: PathLike, *, inputs: Inputs, recipe: str = "fineweb", corpus: str | None = None) -> list[Path]:
    """Looks at the data, and writes a job file and the recipe's rules to edit. Returns the files, the job first."""
    from calve.jobs.sources.new_project import write_project

    return write_project(Path(folder), input_paths(inputs), recipe, corpus)
