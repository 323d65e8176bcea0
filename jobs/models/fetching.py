"""Gathers what a job would download, in the layout of the Hugging Face cache."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from calve.catalog.errors import Place, UsageError
from calve.catalog.storage import user_path
from calve.jobs.spec.job import Job, StageSpec
from calve.jobs.spec.options import expand_variables, located
from calve.transforms.hub import find_model
from calve.transforms.installed_stages import installed_stage
from calve.transforms.plugins import STAGES, rule_file
from calve.transforms.text.tokenizer import MODEL_FILE, find_tokenizer

_NAMING = ("model", "draft_model", "tokenizer")


@dataclass(frozen=True)
class Fetched:
    """A model or a tokenizer. One that is not from the hub stays where it is, and must travel with the job."""

    name: str
    used_by: str
    path: str
    is_from_hub: bool
    bytes: int


def fetch(job: Job, cache: Path | None) -> Iterator[Fetched]:
    wanted = [(stage.name, *each) for stage in job.stages for each in _named_by(stage)]
    for name, node in job.exports.items():
        if tokenizer := node.mapping("an export").get("tokenizer"):
            wanted.append((f"export {name}", "tokenizer", tokenizer.text("`tokenizer`"), tokenizer.place))
    for user, option, name, place in wanted:
        try:
            if option == "tokenizer":
                files = list(find_tokenizer(name, job.folder, cache).files.values())
                path = next(file for file in files if file.name == MODEL_FILE or len(files) == 1).parent
                is_from_hub = not (job.folder / user_path(name)).exists()
            else:
                found = find_model(name, job.folder, cache)
                path, is_from_hub = found.path, found.repository is not None
                files = [file for file in (path, *path.rglob("*")) if file.is_file()]
        except UsageError as error:
            raise place.error(str(error)) from None
        yield Fetched(name, user, str(path), is_from_hub, sum(file.stat().st_size for file in files))


def _named_by(stage: StageSpec) -> Iterator[tuple[str, str, Place]]:
    name = stage.body.text
    if stage.kind != "use" or name not in STAGES.names() or rule_file(name):
        return
    defaults = {each.name: each.default for each in installed_stage(name).options()[1]}
    is_served = "server" in stage.options and stage.options["server"].value is not None
    for name in () if is_served else _NAMING:
        option = stage.options.get(name)
        value = option.value if option else defaults.get(name)
        if isinstance(value, str):
            place = option.place if option else stage.body.place
            yield name, located(stage.options, {name: expand_variables(value, place, {})})[name], place
