"""The commands that explain a document, and a difference between versions."""

from dataclasses import astuple
from typing import TYPE_CHECKING, Any

import click

from calve import wording
from calve.cli import prose
from calve.cli.prose import heading, say, table
from calve.cli.shared import REF_HELP, GlobalOptions, calve
from calve.wording import documents

if TYPE_CHECKING:
    from calve.jobs.explore.difference import Difference
    from calve.jobs.explore.explanation import DocumentHistory, Explanation, StageEffect

_SHOWN_VALUES = 3
_SHOWN_COLUMNS = 8
_EDIT_LINES = 20
_STEP_STYLES: dict[str, dict[str, Any]] = {"dropped": {"fg": "red", "bold": True}, "passed": {"dim": True}}
_COLOURS = {"added": "green", "removed": "red", "rewritten": "yellow", "rescored": "cyan"}


@calve.command(epilog="Example: calve why https://example.org/tides")
@click.argument("document", metavar="DOC")
@click.option("--at", metavar="REF", help=REF_HELP)
def why(shared: GlobalOptions, document: str, at: str | None) -> None:
    """Show what each stage did to a document. DOC is its id, an id's start, a URL, a source id or a file."""
    shared.show(shared.open().why(document, at=at), print_stories)


def print_stories(found: "Explanation") -> None:
    if found.matches > 1:
        first = f" Here are the first {len(found.documents)}." if found.matches > len(found.documents) else ""
        say(f"{documents(found.matches)} match.{first}")
    for story in found.documents:
        if found.matches > 1:
            say()
        _print_story(story, f"{found.corpus} {found.version}")


def _print_story(story: "DocumentHistory", version: str) -> None:
    if story.is_valid:
        say(f"Kept in {version}", bold=True, fg="green")
    else:
        say(f"Dropped from {version} by {story.filter_stage}: {story.filter_reason}", bold=True, fg="red")
    facts = {
        "id": story.id,
        "source": story.source,
        "origin": story.origin,
        "source id": story.source_id,
        "url": story.url,
    }
    for name, value in (facts | {"licence": story.license, "made of": story.parent_id}).items():
        if value is not None:
            say(f"{name:<10} {value}", indent=2, wrap=False)

    reached = [step for step in story.steps if step.effect != "skipped"]
    if reached:
        heading("Stages")
    width = max((len(step.stage) for step in reached), default=0) + 2
    for step in reached:
        _print_step(step, story, width)
    if skipped := [step.stage for step in story.steps if step.effect == "skipped"]:
        say(f"Never reached: {', '.join(skipped)}", indent=2, dim=True)
    for step in reached:
        prose.samples(f"What {step.stage} cut survives in", step.kept_in, "yellow")
    if story.duplicate_of:
        prose.samples("It duplicates", [story.duplicate_of], "yellow")
    if story.text is not None:
        heading(f"Text, before {story.emptied_by} emptied it" if story.emptied_by else "Text")
        prose.excerpt(story.text, indent=2, lines=6)


def _print_step(step: "StageEffect", story: "DocumentHistory", width: int) -> None:
    first = dict(list(step.values.items())[:_SHOWN_VALUES])
    more = f", and {len(step.values) - len(first)} more" if len(step.values) > len(first) else ""
    verbs = {
        "added": "made" if story.parent_id else "read",
        "dropped": f"dropped: {story.filter_reason}",
        "rewrote": "rewrote the text",
        "passed": "passed",
    }
    effect = "; ".join(filter(None, [verbs.get(step.effect), wording.values(first) + more]))
    say(f"{step.stage:<{width}}{effect}", indent=2, wrap=False, **_STEP_STYLES.get(step.effect, {}))
    for cause in step.causes:
        option = f" ({cause.option})" if cause.option else ""
        test = f"the rule drops {cause.condition}{option}" if cause.condition else ""
        say(", and ".join(filter(None, [wording.values(cause.values), test])), indent=2 + width, fg="red")
    prose.edits(step.edits, indent=2 + width, most=_EDIT_LINES)


@calve.command(epilog="Example: calve diff v1 v2")
@click.argument("old", metavar="[A]", required=False)
@click.argument("new", metavar="[B]", required=False)
@click.option(
    "--samples", type=click.IntRange(0, 1000), default=3, metavar="N", help="Show N of each kind.  [default: 3]"
)
def diff(shared: GlobalOptions, old: str | None, new: str | None, samples: int) -> None:
    """Compare the documents and the jobs of two versions.

    A and B are REFs. By default B is main, and A is the version before it.
    """
    difference = shared.open().diff(old, new, samples=samples)
    shared.show(difference, print_difference)


def print_difference(difference: "Difference") -> None:
    old, new = difference.old, difference.new
    say(f"{new.corpus} {old.version} -> {new.version}: {old.documents:,} -> {documents(new.documents)}", bold=True)
    counts = [f"{count:,} {kind}" for kind, count in vars(difference.total).items() if count]
    say(f"{', '.join(counts)}." if counts else "No document was added, removed, rewritten or rescored.")
    if difference.renamed:
        say(f"{documents(difference.renamed)} with a new id matched by source id and ingested text.", dim=True)

    if difference.job or difference.added_columns or difference.removed_columns:
        heading("The job")
    width = max(len(name) for name in ["columns", *(change.stage for change in difference.job)]) + 2
    for change in difference.job:
        say(f"{change.stage:<{width}}{change.what}", indent=2, wrap=False)
        prose.edits(change.diff.splitlines(), indent=2 + width, most=2 * _EDIT_LINES)
    for what, names in (("new", difference.added_columns), ("gone", difference.removed_columns)):
        if names:
            more = f", and {len(names) - _SHOWN_COLUMNS} more" if len(names) > _SHOWN_COLUMNS else ""
            say(f"{'columns':<{width}}{what}: {', '.join(names[:_SHOWN_COLUMNS])}{more}", indent=2, wrap=False)

    if difference.sources:
        heading("By source")
        rows = [[name, *(f"{n:,}" for n in astuple(each))] for name, each in difference.sources.items()]
        table(["source", *vars(difference.total)], rows)
    prose.languages(difference.languages)
    if difference.reasons:
        heading("By reason")
        rows = [[each.kind, f"{each.documents:,}", each.description] for each in difference.reasons]
        table(["change", "documents", "why"], rows, left=(0, 2))
    if difference.rescored_columns:
        heading("Rescored, by column")
        table(["column", "documents"], [[name, f"{n:,}"] for name, n in difference.rescored_columns.items()])
    for kind, chosen in difference.samples.items():
        prose.samples(kind.capitalize(), chosen, _COLOURS[kind])
