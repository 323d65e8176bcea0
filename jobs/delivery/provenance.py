"""What an artifact says of the job that made it, less whatever could name a person, a secret or a path."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import sqlglot
from pyiceberg.table.refs import MAIN_BRANCH, SnapshotRefType
from pyiceberg.table.snapshots import Snapshot
from sqlglot.tokenizer_core import TokenType

from calve.catalog.errors import CalveError, UsageError
from calve.catalog.refs import resolve, version_of
from calve.sql.parsing import DIALECT
from calve.tables import history
from calve.tables.corpus import CorpusTables
from calve.tables.side_tables import load_definitions

WITHHELD = "(withheld)"
# A rule that reads one of these is likely to quote what it is looking for.
_IDENTIFYING = {"text", "structure", "id", "source_id", "origin", "url", "metadata"}
_STRINGS = {kind for kind in TokenType if kind.name.endswith("STRING")}
_PRIVATE_OPTION = re.compile(r"allow|deny|block|key|secret|password|recognizers|words|domains|url|endpoint|prompt")
_LOCAL_PATH = re.compile(r"(^|[\s'\"=(])(~|\.\.|file:/*|[A-Za-z]:)?[/\\][\w.-]+[/\\]")
_SQL_KEYS = ("sql", "keep", "drop", "where")


def provenance(corpus: CorpusTables, snapshot: Snapshot) -> dict[str, Any]:
    stages = history.lineage(corpus.documents, snapshot)
    ids = [history.definition_id(stage) or "" for stage in stages]
    definitions = load_definitions(corpus.definitions, ids)
    if not stages or any(each not in definitions for each in ids) or "sources" not in definitions[ids[0]]:
        raise CalveError(
            f"Snapshot {snapshot.snapshot_id} has no whole record of a job, so its manifest could not say how it was "
            "made. Export a version from `calve log`."
        )
    funnel = [
        {
            "stage": each.name,
            "definition_id": id,
            "documents_in": each.documents_in,
            "documents_out": each.documents_out,
        }
        for each, id in zip(map(history.stage_result, stages), ids, strict=True)
    ]
    sources = list(map(_source, definitions[ids[0]]["sources"]))
    return {"job": {"sources": sources, "stages": [_stage(definitions[each]) for each in ids[1:]]}, "funnel": funnel}


def check_redacted(corpus: CorpusTables, snapshot: Snapshot) -> None:
    """Refuses a stage from before a `pii` stage of its job, and anything without one if `main` has one."""
    table = corpus.documents
    definitions = load_definitions(corpus.definitions, {history.definition_id(s) or "" for s in table.snapshots()})
    lines = {
        name: {stage.snapshot_id: stage for stage in history.lineage(table, resolve(table.metadata, name))}
        for name, ref in table.metadata.refs.items()
        if ref.snapshot_ref_type == SnapshotRefType.BRANCH or "/" not in name
    }

    def redactions(stages: Iterable[Snapshot]) -> list[Snapshot]:
        return [each for each in stages if is_redaction(definitions.get(history.definition_id(each) or "", {}))]

    own = redactions(history.lineage(table, snapshot))
    start = history.before_compaction(table, snapshot).snapshot_id
    missing = [] if own else redactions(lines[MAIN_BRANCH].values())
    if version_of(table.metadata, start) is None:
        later = (stage for line in lines.values() if start in line for stage in redactions(line.values()))
        missing += [stage for stage in later if stage not in own]
    if missing:
        raise UsageError(
            f"This snapshot is from before the job's stage '{history.stage_name(missing[0])}', so it holds personal "
            "data that the job removes. Export a later one, or give --allow-unredacted."
        )


def is_redaction(definition: Mapping[str, Any]) -> bool:
    return definition.get("use") == "pii" and definition.get("with", {}).get("mode") != "mark"


def public_sql(text: str, *, always: bool = False) -> str:
    """The SQL, but if it reads what identifies a document, then without its strings and comments."""
    tokens = sqlglot.tokenize(text, DIALECT)
    words = [token.text.lower() for token in tokens if token.token_type not in _STRINGS]
    # Every rule returns `id`. Only one that compares it can name a document.
    read = {
        word for word, after in zip(words, [*words[1:], ""], strict=True) if word != "id" or after not in (",", "from")
    }
    if not (always or read & _IDENTIFYING or _LOCAL_PATH.search(text)):
        return text
    pieces, done = [], 0
    for token in tokens:
        gap = text[done : token.start]
        pieces.append(gap if gap.isspace() or not gap else "\n" if "\n" in gap else " ")
        is_hidden = token.token_type in _STRINGS and token.text
        pieces.append(f"'{WITHHELD}'" if is_hidden else text[token.start : token.end + 1])
        done = token.end + 1
    return "".join(pieces).strip()


def _source(record: Mapping[str, Any]) -> dict[str, Any]:
    return {key: public_sql(value, always=True) if key == "where" else _public(value) for key, value in record.items()}


def _stage(definition: Mapping[str, Any]) -> dict[str, Any]:
    """A user's code is named by its hash: it is theirs to hand over or not."""
    is_built_in = "use" in definition
    rules = {key: definition[key] for key in _SQL_KEYS if key in definition}
    shown = {key: text if is_built_in and key == "sql" else public_sql(text) for key, text in rules.items()}
    body = " ".join(text for key, text in rules.items() if key != "where")
    hides_strings = "python" in definition or (not is_built_in and WITHHELD in public_sql(f"{body}\n'?'"))
    options = {
        name: _public(value, hide_strings=hides_strings or _PRIVATE_OPTION.search(name) is not None)
        for name, value in definition.get("with", {}).items()
    }
    rest = {key: _public(value) for key, value in definition.items() if key != "code"}
    return rest | shown | ({"with": options} if options else {})


def _public(value: Any, *, hide_strings: bool = False) -> Any:
    if isinstance(value, dict):
        if "sha256" in value and ("file" in value or "folder" in value):
            return {"sha256": value["sha256"]}
        return WITHHELD if hide_strings else {key: _public(item) for key, item in value.items()}
    if isinstance(value, list):
        items = [_public(item, hide_strings=hide_strings) for item in value]
        return WITHHELD if hide_strings and WITHHELD in items else items
    return WITHHELD if isinstance(value, str) and (hide_strings or _LOCAL_PATH.search(value)) else value
