"""Writes a project to edit: a job file that maps the user's data, and copies of a recipe's rules."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from calve.catalog.errors import UsageError, suggestion
from calve.jobs.sources.survey import MappingProposal, survey
from calve.jobs.spec.named_files import RECIPE_LOOKUPS, RECIPES
from calve.jobs.spec.source import name_and_path
from calve.sql.raw_fields import field_sql
from calve.tables.corpus import check_corpus_name
from calve.transforms.plugins import rule_file

_USE = re.compile(r"\buse: (\w+)")


def write_project(folder: Path, inputs: Sequence[str], recipe: str, corpus: str | None) -> list[Path]:
    if recipe not in RECIPES:
        raise UsageError(f"There is no recipe '{recipe}'. {suggestion(recipe, RECIPES)}")
    corpus = corpus or re.sub(r"[^a-z0-9_]|^(?=[0-9]|$)", "_", folder.resolve().name.lower())
    check_corpus_name(corpus)
    stages = RECIPES[recipe].read_text("utf-8")
    rules = {name: path for name in _USE.findall(stages) if (path := rule_file(name))}
    stages = _USE.sub(lambda use: f"sql: sql/{use[1]}.sql" if use[1] in rules else use[0], stages)
    proposals = [(name, proposal) for name, path in map(name_and_path, inputs) for proposal in survey(path)]
    if not proposals:
        raise UsageError(f"There is no document or record that calve can read in: {', '.join(inputs)}")
    job = "\n".join([f"corpus: {_scalar(corpus)}", "", "sources:", *_source_lines(proposals, folder), "", stages])
    files = {folder / "job.yaml": job} | {
        folder / f"sql/{name}.sql": path.read_text("utf-8") for name, path in rules.items()
    }
    files |= {folder / path.name: path.read_text("utf-8") for path in RECIPE_LOOKUPS.values() if path.name in stages}
    if taken := next(filter(os.path.lexists, files), None):
        raise UsageError(f"{taken} exists, and calve never overwrites. Choose another folder.")
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    return list(files)


def _source_lines(proposals: Sequence[tuple[str | None, MappingProposal]], folder: Path) -> Iterator[str]:
    names: set[str] = set()
    for number, (name, proposal) in enumerate(proposals, 1):
        if (name or proposal.source.name) in names:
            name = f"{name or 'source'}-{number}"
        names.add(name or proposal.source.name)
        path = os.path.expanduser(proposal.path)
        if "://" not in path and not os.path.isabs(path):
            path = os.path.relpath(path, folder.resolve())
        yield _comment(f"Found: {'; '.join(proposal.holds)}.", "  ")
        yield f"  - path: {_scalar(path)}"
        yield f"    name: {_scalar(name)}" if name else f"    # name: web  # Without one, exports say source-{number}."
        if proposal.fields:
            yield "    fields:"
            yield from (f"      {field}: {_scalar(field_sql(raw))}" for field, raw in proposal.fields.items())
        if proposal.others:
            yield _comment(
                f"Kept in `metadata`, unless `columns` takes them: {', '.join(proposal.others[:20])}", "    "
            )
        if "license" not in proposal.fields:
            yield "    # license: CC-BY-4.0"


def _comment(text: str, indent: str) -> str:
    return f"{indent}# {''.join(each if each.isprintable() else '?' for each in text)}"


def _scalar(text: str) -> str:
    return text if re.fullmatch(r"[\w./][\w./*-]*", text) else json.dumps(text, ensure_ascii=not text.isprintable())
