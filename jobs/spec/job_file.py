"""Reads a job file or a built-in recipe, and applies the command line's changes to it."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from calve.catalog.errors import Place, UsageError, suggestion
from calve.jobs.spec.job import Job, Lookup, Option, StageSpec
from calve.jobs.spec.located_yaml import Node, read_yaml
from calve.jobs.spec.named_files import RECIPES, missing_file, read_text
from calve.jobs.spec.pools import read_pool, read_resources
from calve.jobs.spec.python_values import FunctionNode, as_job
from calve.jobs.spec.source import input_source, name_and_path, named_sources, path_list, read_source
from calve.tables.columns import INGEST, is_column_name
from calve.tables.table_columns import TABLE_NAMES

JOB_KEYS = ("corpus", "sources", "lookups", "stages", "audits", "exports", "pools")
STAGE_KINDS = ("use", "sql", "python", "keep", "drop")
STAGE_KEYS = (*STAGE_KINDS, "name", "with", "where", "reason", "resources", "pool")

PathLike = str | os.PathLike[str]


def load_job(
    job: PathLike | Mapping[str, Any],
    inputs: Sequence[PathLike] | PathLike | Mapping[str, Any] = (),
    settings: Mapping[str, Any] | None = None,
    *,
    needs_sources: bool = True,
) -> Job:
    if isinstance(job, Mapping):
        root, name, folder = as_job(job), "notebook", Path.cwd()
    else:
        path = _job_path(job)
        root, name, folder = read_yaml(read_text(path, Place(str(job))), str(path)), path.stem, path.absolute().parent
    keys = root.mapping("a job", JOB_KEYS)

    def items(key: str) -> list[Node]:
        return keys[key].items(f"`{key}`") if key in keys else []

    if isinstance(inputs, Mapping) and inputs:
        sources = named_sources(inputs, items("sources"))
    else:
        sources = [read_source(node, folder) for node in items("sources")]
        given = [name_and_path(each) for each in path_list(inputs)]
        sources = [input_source(path, name) for name, path in given] or sources
    if needs_sources and not sources and isinstance(job, Mapping):
        raise UsageError("The job has no sources. Give `inputs`, or add `sources` to the job.")
    if needs_sources and not sources:
        raise UsageError(f"{job} has no sources. Give --input PATH, or add `sources:` to the job file.")
    check_distinct("source", [(source.name, source.place) for source in sources])
    stages = [read_stage(node, folder) for node in items("stages")]
    check_distinct("stage", [(stage.name, stage.body.place) for stage in stages])
    lookups = keys["lookups"].mapping("`lookups`") if "lookups" in keys else {}
    pools = keys["pools"].mapping("`pools`") if "pools" in keys else {}
    for stage in stages:
        if stage.pool is not None and stage.pool not in pools:
            raise stage.body.place.error(f"The job has no pool '{stage.pool}'. {suggestion(stage.pool, pools)}")
    options = {key: Option(value, Place(f"--set {key}"), Path.cwd()) for key, value in (settings or {}).items()}
    return Job(
        name=name,
        folder=folder,
        corpus=keys["corpus"].text("`corpus`") if "corpus" in keys else None,
        sources=tuple(sources),
        lookups={name: read_lookup_file(name, node, folder) for name, node in lookups.items()},
        stages=with_settings(stages, options),
        exports=keys["exports"].mapping("`exports`") if "exports" in keys else {},
        audits=tuple(items("audits")),
        pools=tuple(read_pool(name, node) for name, node in pools.items()),
    )


def _job_path(job: PathLike) -> Path:
    if (path := Path(job)).is_file():
        return path
    if str(job) not in RECIPES:
        neighbours = [str(file) for file in sorted(path.parent.glob("*.y*ml"))]
        hint = suggestion(str(job), [*RECIPES, *neighbours])
        raise UsageError(f"'{job}' is neither a job file nor a built-in recipe. {hint}")
    return RECIPES[str(job)]


def read_stage(node: Node, folder: Path) -> StageSpec:
    keys = node.mapping("a stage", STAGE_KEYS)
    kinds = [key for key in keys if key in STAGE_KINDS]
    if len(kinds) != 1:
        found = f" This one has {' and '.join(kinds)}." if kinds else ""
        raise node.place.error(f"A stage has exactly one of: {', '.join(STAGE_KINDS)}.{found}")
    kind = kinds[0]
    body, raw = keys[kind].sql(f"`{kind}`"), keys[kind].raw
    if isinstance(raw, FunctionNode) and kind != "python":
        raise body.place.error("A function goes under the key 'python'.")
    if "reason" in keys and kind not in ("keep", "drop"):
        raise keys["reason"].place.error("`reason` goes with `keep` or `drop`. Other stages return a filter_reason.")
    default_names = {"use": body.text, "sql": Path(body.text).stem, "python": body.text.rpartition(":")[2]}
    name = keys["name"].text("`name`") if "name" in keys else re.sub(r"[^\w-]", "_", default_names.get(kind, kind))
    if name == INGEST or not re.fullmatch(r"[\w-]+", name):
        raise keys.get("name", node).place.error(
            f"'{name}' cannot name a stage. Use letters, digits, '_' and '-'; '{INGEST}' is calve's own."
        )
    options = keys["with"].mapping("`with`") if "with" in keys else {}
    return StageSpec(
        name=name,
        kind=kind,
        body=body,
        options={key: Option(value.value(), value.place, folder) for key, value in options.items()},
        where=keys["where"].sql("`where`") if "where" in keys else None,
        reason=keys["reason"].text("`reason`") if "reason" in keys else None,
        resources=read_resources(keys["resources"]) if "resources" in keys else None,
        pool=keys["pool"].text("`pool`") if "pool" in keys else None,
        function=raw.transform if isinstance(raw, FunctionNode) else None,
    )


def read_lookup_file(name: str, node: Node, folder: Path) -> Lookup:
    if not is_column_name(name) or name in TABLE_NAMES or name.startswith("calve_"):
        raise node.place.error(f"'{name}' cannot name a lookup. Use a lower-case SQL name that is not one of calve's.")
    path = folder / node.text("a lookup's file")
    if not os.path.isfile(path):
        raise missing_file(path, node.place)
    return Lookup(path, node.place)


def check_distinct(what: str, names: Sequence[tuple[str, Place]]) -> None:
    seen = set()
    for name, place in names:
        if name in seen:
            raise place.error(f"Another {what} is named '{name}'. Give each its own `name:` in the job file.")
        seen.add(name)


def with_recomputations(job: Job, earlier: Mapping[str, int], asked: Collection[str]) -> Job:
    names = [stage.name for stage in job.stages]
    for name in asked:
        if name not in names:
            raise UsageError(f"--recompute {name}: The job has no such stage. {suggestion(name, names)}")
    stages = (replace(each, recomputed=earlier.get(each.name, 0) + (each.name in asked)) for each in job.stages)
    return replace(job, stages=tuple(stages))


def with_settings(stages: Sequence[StageSpec], settings: Mapping[str, Option]) -> tuple[StageSpec, ...]:
    named = {stage.name: stage for stage in stages}
    for key, setting in settings.items():
        name, dot, option = key.partition(".")
        if not dot:
            raise setting.place.error("Write it as STAGE.OPTION=VALUE.")
        if name not in named:
            raise setting.place.error(f"The job has no stage '{name}'. {suggestion(name, named)}")
        named[name] = replace(named[name], options={**named[name].options, option: setting})
    return tuple(named.values())
