"""An overview that may leave the curator's hands."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from calve.catalog.quoting import WITHHELD
from calve.jobs.disclosure.gate import Clearance, Definition, clearance, public_result, source_aliases, withholding
from calve.jobs.disclosure.public_job import public_sql
from calve.jobs.evidence.records import ablations_of
from calve.jobs.explore.difference import Difference
from calve.jobs.explore.histograms import Histogram
from calve.jobs.explore.overview import FilterSummary, GroupCount, Overview, overview
from calve.jobs.explore.samples import Sample
from calve.jobs.explore.turns import Turn
from calve.jobs.explore.view import SnapshotView

_LARGEST_MEASURE = 1_000_000
_ROLES = ("system", "developer", "user", "assistant", "tool")
_LANGUAGE = re.compile(r"[a-z]{2,3}([-_][A-Za-z0-9]{2,4})*|[\d,]+ others")


def public_overview(view: SnapshotView, *, text: bool, allow_unredacted: bool) -> Overview:
    """Without `text`, it holds nothing that a document's author wrote."""
    cleared = Clearance() if allow_unredacted else clearance(view.corpus, view.snapshot)
    with withholding(cleared.is_guarded):
        whole = overview(view, text=text, old_text=not cleared.is_guarded or _is_cleared(view.previous()))
    if text and not cleared.is_guarded:
        return whole
    definitions = {stage.name: stage.definition for stage in view.stages}
    jobs = (each.stages[0].definition for each in (view, view.previous()) if each and each.stages)
    names = dict.fromkeys(source["name"] for job in jobs for source in job.get("sources", ()))
    aliases = source_aliases(view.corpus, list(names))
    return replace(
        whole,
        funnel=[public_result(result, definitions[result.name]) for result in whole.funnel],
        mixes={column: [_share(column, each, aliases) for each in shares] for column, shares in whole.mixes.items()},
        verdicts=[_verdicts(each, definitions[each.result.name], cleared, aliases) for each in whole.verdicts],
        change=whole.change and _change(whole.change, cleared, aliases),
        ablations=ablations_of(view.corpus, view.snapshot, is_public=True),
    )


def _is_cleared(view: SnapshotView | None) -> bool:
    """Whether its valid documents may be quoted."""
    return view is not None and clearance(view.corpus, view.snapshot).shows(None)


def _share(column: str, share: GroupCount, aliases: Mapping[str, str]) -> GroupCount:
    if share.name is None or column == "source":
        return replace(share, name=share.name and aliases.get(share.name, share.name))
    return share if _LANGUAGE.fullmatch(share.name) else replace(share, name=WITHHELD)


def _verdicts(
    whole: FilterSummary, definition: Definition, cleared: Clearance, aliases: Mapping[str, str]
) -> FilterSummary:
    result = public_result(whole.result, definition)

    def shown(samples: Sequence[Sample]) -> list[Sample]:
        notes = (each.note if each.note in result.dropped else None for each in samples)
        return [replace(_sample(each, cleared, aliases), note=note) for each, note in zip(samples, notes, strict=True)]

    def chart(histogram: Histogram) -> Histogram:
        return histogram if "use" in definition else replace(histogram, measure=public_sql(histogram.measure))

    description = whole.description if "use" in definition else ""
    return FilterSummary(
        result, description, list(map(chart, whole.histograms)), shown(whole.dropped), shown(whole.kept)
    )


def _sample(whole: Sample, cleared: Clearance, aliases: Mapping[str, str]) -> Sample:
    """Its measures stay. Other values may be from before the redaction, and a file may be named after a party."""
    measures = {
        public_sql(name): value
        for name, value in whole.values.items()
        if isinstance(value, int | float) and abs(value) < _LARGEST_MEASURE
    }
    bare = Sample(whole.id, aliases.get(whole.source, whole.source), None, measures, whole.filter_stage)
    if not cleared.shows(whole.filter_stage) or (whole.emptied_by and not cleared.shows(whole.emptied_by)):
        return replace(bare, text=f"{WITHHELD} It was not redacted. `calve why {whole.id}`")
    return replace(
        bare, text=whole.text, url=whole.url, turns=list(map(_turn, whole.turns)), emptied_by=whole.emptied_by
    )


def _turn(whole: Turn) -> Turn:
    """Redaction leaves the names of roles and tools alone."""
    role = whole.role if whole.role in _ROLES else "other"
    return replace(whole, role=role, calls=[("a tool", given) for _, given in whole.calls])


def _change(change: Difference, cleared: Clearance, aliases: Mapping[str, str]) -> Difference:
    """Rules may quote documents, and files may be named after them."""
    by_stage: Counter[tuple[str, str | None]] = Counter()
    for each in change.reasons:
        by_stage[each.kind, each.stage] += each.documents
    reasons = tuple(
        replace(change.reasons[0], kind=kind, stage=stage, reason=None, documents=count, description=stage or "sources")
        for (kind, stage), count in by_stage.items()
    )
    job = dict.fromkeys(
        replace(each, what=each.what if each.what in ("is new", "is gone") else "changed", diff="")
        for each in change.job
    )
    samples = {
        kind: [_sample(each, cleared, aliases) for each in chosen if each.text is not None]
        for kind, chosen in change.samples.items()
    }
    sources = {aliases.get(name, name): counts for name, counts in change.sources.items()}
    return replace(change, reasons=reasons, job=tuple(job), samples=samples, sources=sources, languages={})
