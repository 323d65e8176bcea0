"""Finds what a job's stage names, and checks its options. What it gives decides when the stage must run again."""

import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from calve.catalog.errors import Place, UsageError, suggestion
from calve.catalog.quoting import hide_secrets
from calve.catalog.storage import fingerprint
from calve.jobs.engines.protocol import Resources
from calve.jobs.planning import live_functions
from calve.jobs.planning.code_identity import project_code, without_comments
from calve.jobs.planning.rule_settings import with_options
from calve.jobs.planning.side_inputs import side_inputs
from calve.jobs.spec.job import Job, StageSpec
from calve.jobs.spec.named_files import read_text
from calve.jobs.spec.options import Options, function_options, located, slow_hash
from calve.jobs.spec.pools import read_resources
from calve.jobs.spec.python_values import as_node
from calve.sql.parsing import SqlText
from calve.sql.rule import Tables, compile_filter, compile_rule, read_header
from calve.transforms.api.context import Context
from calve.transforms.api.function import Transform
from calve.transforms.api.operation import Operation
from calve.transforms.installed_stages import installed_stage
from calve.transforms.operations.call import Call, options_of
from calve.transforms.operations.query import Query
from calve.transforms.operations.user_code import PickledCode, UserCode, import_roots, load
from calve.transforms.plugins import STAGES, rule_file


@dataclass(frozen=True)
class LoadedStage:
    make: Callable[[], Operation]
    options: Options
    identity: Any
    record: Mapping[str, Any]
    """What is stored as its definition."""
    place: Place
    description: str = ""
    lookups: tuple[str, ...] = ()
    resources: Resources | None = None
    settings: tuple[str, ...] = ()
    """The names of the options that change only the speed."""


def load_stage(stage: StageSpec, job: Job, tables: Tables) -> LoadedStage:
    name = stage.body.text
    if stage.kind in ("keep", "drop"):
        return _sql(stage, stage.body, {stage.kind: name}, tables)
    if stage.kind == "sql":
        return _sql_file(stage, job.folder / name, {}, tables)
    if stage.function is not None:
        return _live_function(stage, stage.function, job.folder)
    if stage.kind == "python":
        return _user_function(stage, job.folder)
    if name not in STAGES.names():
        raise stage.body.place.error(f"There is no built-in '{name}'. {suggestion(name, STAGES.names())}")
    if path := rule_file(name):
        return _sql_file(stage, path, {"use": name} if STAGES.package(name) == "calve" else {}, tables)
    return _installed(stage, job.folder)


def _sql_file(stage: StageSpec, path: Path, record: Mapping[str, str], tables: Tables) -> LoadedStage:
    source = SqlText(read_text(path, stage.body.place), Place(os.path.relpath(path), 1))
    try:
        return _sql(stage, source, {**record, "sql": source.text}, tables)
    except UsageError as error:
        if stage.kind != "use" or not str(error).startswith(source.place.file):
            raise
        # The mistake is in the job, not in the library's file.
        problem = str(error).removeprefix(source.place.file).partition(": ")[2].partition(" at this point")[0]
        needs = read_header(source).description if problem.startswith("There is no") else ""
        raise stage.body.place.error(f"{problem.rstrip('.')}. {needs}".rstrip()) from None


def _sql(stage: StageSpec, source: SqlText, record: Mapping[str, str], tables: Tables) -> LoadedStage:
    is_filter = stage.kind in ("keep", "drop")
    header = read_header(source, is_predicate=is_filter)
    runs, options = with_options(source, stage.kind, stage.options, tables["documents"].names, stage.body.place)
    try:
        if is_filter:
            reason = stage.reason or (f"not_{stage.name}" if stage.kind == "keep" else stage.name)
            record = {**record, "reason": reason}
            rule = compile_filter(runs, options.values, tables, keep=stage.kind == "keep", reason=reason)
        else:
            rule = compile_rule(runs, options.values, tables)
    except UsageError as error:
        raise UsageError(hide_secrets(str(error), options.secrets)) from None
    make = partial(Query, rule.sql, rule.keys, reads=rule.reads, writes=rule.writes, is_global=not rule.row_local)
    identity = [stage.kind if is_filter else "sql", record.get("reason"), source.canonical()]
    return LoadedStage(make, options, identity, record, source.place, header.description, rule.lookups)


def _user_function(stage: StageSpec, folder: Path) -> LoadedStage:
    file, colon, function = stage.body.text.rpartition(":")
    if not colon or not function.isidentifier():
        raise stage.body.place.error("Name a file and a function in it, such as: python: stages.py:count_citations")
    path = Path(os.path.normpath(folder / file))
    read_text(path, stage.body.place)
    roots = tuple(dict.fromkeys([path.parent, Path(os.path.normpath(folder))]))
    while True:  # Again if the code adds a folder to `sys.path`, since what it imports from there is its own too.
        files = project_code(path, roots)
        modules = tuple(Path(os.path.normpath(path.parent / name)) for name in files if name != path.name)
        code = UserCode(path, function, roots, modules)
        with code.watching() as read_on_import:
            load(code)
        roots = import_roots()
        if roots == code.roots or project_code(path, roots).keys() == files.keys():
            break
    digest = fingerprint({name: without_comments(text) for name, text in files.items()})
    return _called(stage, code, f"{path.name}:{function}", digest, files, [], read_on_import)


def _live_function(stage: StageSpec, transform: Transform, folder: Path) -> LoadedStage:
    name, reach, file = stage.body.text, live_functions.Reach(), folder / "__main__.py"
    pickled = _pickled(stage, transform, {})  # What cannot be pickled cannot be hashed.
    own = live_functions.digest(replace(transform, resources={}), reach)
    imports, roots = live_functions.project_imports(reach)
    files = project_code(file, roots, imports)
    modules = tuple(Path(os.path.normpath(folder / each)) for each in files)
    if settings := live_functions.settings_of(reach, modules):
        pickled = _pickled(stage, transform, settings)
    used = [root for root in roots if any(module.is_relative_to(root) for module in modules)]
    code = PickledCode(
        file, name, (*used, folder), modules, pickled=pickled, cells=tuple(sorted(reach.cells)), original=transform
    )
    digest = fingerprint(own, live_functions.digest(settings, reach), sorted(map(without_comments, files.values())))
    more = [*reach.strings, f"_ = {sorted(reach.names - reach.spelt)!r}"]
    return _called(stage, code, name, digest, reach.sources | files, more, set())


def _pickled(stage: StageSpec, transform: Transform, settings: Mapping[str, Any]) -> bytes:
    try:
        return live_functions.pickled(transform, settings)
    except UsageError as error:
        raise stage.body.place.error(str(error)) from None


def _called(
    stage: StageSpec, code: UserCode, name: str, digest: str, texts: dict[str, str], more: list[str], read: set[Path]
) -> LoadedStage:
    """The `texts` of the code are kept. They and `more` are searched for files, besides those `read` on import."""
    transform = code.transform()
    record: dict[str, Any] = {"python": name, "code_sha256": digest}
    options = function_options(stage.options, transform.function, options_of(transform), stage.body.place)
    sides = side_inputs(code, [*texts.values(), "\n".join(more)], options, transform.untracked, read)
    identity = [
        code.function,
        digest,
        *([sides.hashes, slow_hash(sides.variables)] if sides.hashes or sides.variables else []),
    ]
    record["code"] = texts | {name: f"sha256 {sha}" for name, sha in sides.hashes.items()}
    record["code"] |= {f"${name}": "is set" for name in sides.variables}
    make = partial(Call, replace(code, inputs=sides.declared, tracked=sides.found), options.values)
    return LoadedStage(make, options, identity, record, stage.body.place, *_declared(transform, stage))


def _installed(stage: StageSpec, folder: Path) -> LoadedStage:
    name, place = stage.body.text, stage.body.place
    found = installed_stage(name)
    options = function_options(stage.options, *found.options(), place)
    identity, record = [name, found.version], {"use": name, "version": found.version}
    if not found.is_calves:  # Recorded as a user's function is, so that exports withhold its options and reasons.
        identity, record = [*identity, found.module], {"python": f"{found.module}:{name}", "version": found.version}
    make = partial(found.operation, Context(stage.name, folder), options.values, located(stage.options, options.values))
    settings = tuple(each.name for each in found.settings())
    return LoadedStage(make, options, identity, record, place, *_declared(found.function, stage), settings)


def _declared(function: Any, stage: StageSpec) -> tuple[str, tuple[str, ...], Resources | None]:
    """Its description, the lookups that it takes, and what it asks for."""
    if not isinstance(function, Transform):
        return "", (), None
    asked = read_resources(as_node(function.resources, f"{stage.body.text}.resources")) if function.resources else None
    return (inspect.getdoc(function.function) or "").partition("\n")[0], function.lookups, asked
