"""The arms of an ablation: each a snapshot, and what an export would select of it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from calve.catalog.counting import amount
from calve.catalog.errors import UsageError, suggestion
from calve.catalog.quoting import WITHHELD
from calve.catalog.refs import Ref, version_of, versions
from calve.catalog.storage import fingerprint
from calve.jobs.disclosure.gate import source_aliases
from calve.jobs.disclosure.public_job import public_sql, wording_for
from calve.jobs.export.options import read_options
from calve.jobs.export.provenance import source_names
from calve.jobs.export.request import ExportRequest, bind
from calve.sql.query import run_query
from calve.tables import history
from calve.tables.corpus import CorpusTables
from calve.tables.schemas import columns_at
from calve.tables.side_tables import definitions_of

MOST_ARMS = 20
_DROPPED = ", dropped at random"
_CLAUSE = re.compile(r"""'[^']*'|"[^"]*"|[()]|(?<=\s)(where|mix[_-]by|mix|repeat)(?=\s|\Z)""", re.IGNORECASE)


@dataclass(frozen=True)
class Group:
    """Of a mix. An arm that has none is one group."""

    documents: int
    mean_repeat: float
    most_repeats: int


@dataclass(frozen=True)
class Arm:
    name: str
    selection: dict[str, str]
    request: ExportRequest
    groups: dict[str, Group]
    versions: tuple[int, ...]
    """The snapshots that its name stands on: its own, and that of the version whose stage it is."""
    kept: float = 1
    """Under 1 for the arm that drops documents at random."""

    @property
    def snapshot_id(self) -> int:
        return self.request.snapshot.snapshot_id

    @property
    def documents(self) -> int:
        return round(self.kept * sum(group.documents for group in self.groups.values()))


def split_arm(text: str) -> tuple[str, dict[str, str]]:
    """`v2 mix web=3,code=1 where score > 2` gives the ref, and each clause by its keyword."""
    keywords, depth = [], 0
    for match in _CLAUSE.finditer(text):
        depth += {"(": 1, ")": -1}.get(match[0], 0)
        keywords += [match] if match[1] and not depth else []
    ends = [*(match.start() for match in keywords), len(text)]
    clauses: dict[str, str] = {}
    for match, end in zip(keywords, ends[1:], strict=True):
        key, value = match[1].lower().replace("-", "_"), text[match.end() : end].strip()
        if key in clauses or not value:
            problem = "twice" if value else "with nothing after it"
            raise UsageError(f"The arm '{text}' has `{key}` {problem}. A column of that name needs double quotes.")
        clauses[key] = value
    return text[: ends[0]].strip(), clauses


def read_arm(corpus: CorpusTables, given: Ref) -> Arm:
    ref, selection = split_arm(given) if isinstance(given, str) else (given, {})
    table = corpus.documents
    snapshot = history.before_compaction(table, history.published_snapshot(table, ref))
    history.check_not_blanked(snapshot, ref)
    try:
        request = bind(corpus, snapshot, read_options(selection), {})
    except UsageError as error:
        raise UsageError(f"In the arm '{given}': {error}") from None
    version = table.snapshot_by_name(str(ref).rpartition("/")[0])
    held = (snapshot.snapshot_id, *([version.snapshot_id] if version else []))
    return Arm(str(given), selection, request, _census(str(given), request), held)


def random_drop(arms: Sequence[Arm]) -> tuple[Arm, Arm]:
    """The largest arm, less as many documents at random as the smallest lacks; and that smallest."""
    largest, smallest = (pick(arms, key=lambda arm: arm.documents) for pick in (max, min))
    if largest.documents == smallest.documents:
        raise UsageError(f"Every arm has {amount(largest.documents, 'documents')}, so there is no drop to imitate.")
    return replace(largest, name=largest.name + _DROPPED, kept=smallest.documents / largest.documents), smallest


def public_name(arm: Arm) -> str:
    """By its version, and as much of its selection as a manifest would show."""
    corpus, snapshot, mix = arm.request.corpus, arm.request.snapshot, arm.request.options.mix
    metadata, aliases = corpus.documents.metadata, source_aliases(corpus, source_names(corpus, snapshot))
    known, wording = set(versions(metadata)), wording_for(columns_at(corpus.documents, snapshot), aliases)
    names = [n for n, ref in metadata.refs.items() if ref.snapshot_id == arm.snapshot_id and n.split("/")[0] in known]
    given = arm.name.partition(" ")[0].rstrip(",")
    words = [
        given if given in names else version_of(metadata, arm.snapshot_id) or min(names, default=str(arm.snapshot_id))
    ]
    if mix:
        is_public = WITHHELD not in public_sql(f"{arm.request.options.mix_by}\n= 'a group'", wording)
        words += ["mix", ",".join(f"{group if is_public else WITHHELD}={weight:g}" for group, weight in mix.items())]
    words += [f"{key} {public_sql(sql, wording)}" for key, sql in arm.selection.items() if key != "mix"]
    return " ".join(words) + _DROPPED * (arm.kept < 1)


def dedups_of(arm: Arm) -> tuple[str, ...]:
    corpus = arm.request.corpus
    stages = history.lineage(corpus.documents, arm.request.snapshot)
    found = zip(map(history.stage_result, stages), definitions_of(corpus, stages), strict=True)
    return tuple(
        fingerprint(definition["use"], definition.get("with"), definition.get("where"))[:16]
        for result, definition in found
        if definition.get("use", "").endswith("_dedup") and (result.dropped or len(set(result.text_bytes or ())) > 1)
    )


def _census(name: str, request: ExportRequest) -> dict[str, Group]:
    corpus, options = request.corpus, request.options
    valid = options.model_copy(update={"where": f"is_valid AND ({options.where or 'true'}\n)"})
    selection = bind(corpus, request.snapshot, valid, {}).selection
    # A `repeat` that is out of bounds stays in, for the export to refuse in its own words.
    times = "CASE WHEN mix_repeat BETWEEN 0 AND 1e6 THEN mix_repeat ELSE 1 END"
    query = f"""SELECT mix_group, count(*), avg({times}), CAST(ceil(max({times})) AS BIGINT) FROM ({selection.sql})
        WHERE mix_group IS NOT NULL AND {times} > 0 GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 100000"""
    with run_query(corpus.connection, corpus, query, request.snapshot.snapshot_id) as reader:
        rows = zip(*(column.to_pylist() for column in reader.read_all().columns), strict=True)
    groups = {group: Group(*counts) for group, *counts in rows}
    if not groups:
        raise UsageError(f"The arm '{name}' has no valid documents, so there is nothing to train on.")
    if missing := [group for group in selection.groups or () if group not in groups]:
        raise UsageError(f"The arm '{name}' has no documents of '{missing[0]}'. {suggestion(missing[0], groups)}")
    return {group: groups[group] for group in selection.groups or groups}
