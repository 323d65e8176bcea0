"""The commands that delete, copy and move."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from calve import functions, wording
from calve.catalog.counting import amount
from calve.catalog.errors import UsageError
from calve.cli.delivery import print_records
from calve.cli.shared import GlobalOptions, calve, engine_options
from calve.terminal import printable, table_lines

if TYPE_CHECKING:
    from calve.jobs.maintenance.copying import Copy
    from calve.jobs.maintenance.corpora import CorpusEntry
    from calve.jobs.maintenance.deletion import Deletion
    from calve.jobs.maintenance.gc import Cleanup
    from calve.jobs.maintenance.purge import Purge, PurgedDocument
    from calve.jobs.maintenance.relocation import Relocation

_LISTED = 20
_NOT_YET = "\nNothing was deleted. To go ahead, run it again with --yes."
_yes = click.option("--yes", is_flag=True, help="Really delete. Without this, only show what would go.")


@calve.command(epilog="Example: calve gc --keep-versions 3 --yes")
@click.option(
    "--keep-versions", type=int, metavar="N", help="Remove the versions before the newest N.  [default: keep all]"
)
@click.option("--older-than", type=float, metavar="DAYS", help="Remove only the versions that are at least this old.")
@click.option("--model-outputs", is_flag=True, help="Also forget all that models have computed. Versions keep theirs.")
@_yes
@engine_options
def gc(shared: GlobalOptions, /, **options: Any) -> None:
    """Delete what no version, export or unfinished run needs."""
    shared.show(shared.open().gc(**options), _print_cleanup)


@calve.command(epilog="Example: calve purge https://example.org/sealed --reason 'order 24-117' --yes")
@click.argument("documents", nargs=-1, metavar="[DOC]...")
@click.option("--where", metavar="SQL", help="Erase the documents for which this is true in any version.")
@click.option("--at", metavar="REF", help="Make --where look at this snapshot alone.")
@click.option("--unredacted", is_flag=True, help="Erase all that has not passed a pii stage, now and after each run.")
@click.option("--reason", metavar="TEXT", help="Record this as the reason for the purge.")
@_yes
@engine_options
def purge(shared: GlobalOptions, /, documents: Sequence[str], **options: Any) -> None:
    """Erase documents from every version, and keep them out.

    A DOC is an id, a URL or a source id. Its copies go too, here and in the corpora that were made from this one.
    """
    shared.show(shared.open().purge(*documents, **options), partial(_print_purge, is_of_texts=options["unredacted"]))


@calve.command(epilog="Example: calve corpora --catalog lake")
def corpora(shared: GlobalOptions, /) -> None:
    """List the corpora, each with its current version."""
    shared.show(functions.corpora(warehouse=shared.warehouse, catalog=shared.catalog), _print_corpora)


@calve.command(epilog="Example: calve delete scratch --yes")
@click.argument("name")
@_yes
@click.option("--accept-loss", is_flag=True, help="Delete it although it has deliveries, purges or derived corpora.")
def delete(shared: GlobalOptions, /, name: str, **options: Any) -> None:
    """Delete a whole corpus, with all its versions and records."""
    if shared.corpus not in (None, name):
        raise UsageError(f"--corpus names '{shared.corpus}', and NAME is '{name}'. Give only the one to delete.")
    shared.show(replace(shared, corpus=name).open().delete(**options), _print_deletion)


@calve.command(epilog="Example: calve copy /backups/warehouse")
@click.argument("destination", required=False)
@click.option("--to-catalog", metavar="NAME", help="Copy into this catalog from PyIceberg's settings, not a folder.")
def copy(shared: GlobalOptions, /, destination: str | None, to_catalog: str | None) -> None:
    """Copy a corpus, with all its versions, to back it up or move it.

    DESTINATION is the folder of another warehouse. Run again, this brings the copy up to date, erasures included.
    """
    shared.show(shared.open().copy(destination, catalog=to_catalog, progress=True), _print_copy)


@calve.command(epilog="Example: calve relocate --warehouse /new/warehouse")
def relocate(shared: GlobalOptions, /) -> None:
    """Make a warehouse work in the folder that it was moved to."""
    shared.show(shared.open().relocate(), _print_relocation)


def _print_corpora(entries: Sequence["CorpusEntry"]) -> None:
    def row(each: "CorpusEntry") -> list[str]:
        documents = "" if each.documents is None else f"{each.documents:,}"
        published = f"{each.published_at:%Y-%m-%d %H:%M}" if each.published_at else ""
        return [each.name, each.version or f"({each.state})", documents, published, f"{each.versions or ''}"]

    header = ["corpus", "version", "documents", "published (UTC)", "versions"]
    lines = table_lines(header, map(row, entries), [False, False, True, False, True])
    print(*(lines if entries else ["There is no corpus. `calve run` makes one."]), sep="\n")


def _print_deletion(result: "Deletion") -> None:
    size = f"{amount(result.files, 'files')}, {result.bytes / 1e6:,.1f} MB"
    print(f"{'Deleted' if result.done else 'Would delete'} the corpus {result.corpus}: {size}.")
    print(*(printable(f"  {folder}") + "\n" for folder in result.folders), sep="", end="")
    if result.versions:
        print(f"Versions that go: {wording.version_names(result.versions)}.")
    if result.model_outputs:
        print(f"That includes {amount(result.model_outputs, 'model outputs')}, which a later run would compute again.")
    if result.losses:
        print("\nNo run can make these again:", *(f"  {loss}" for loss in result.losses), sep="\n")
    if result.exports:
        print("\nThe files of these exports stay:")
        print_records(result.exports)
    if not result.done:
        print(_NOT_YET.replace("--yes", "--yes --accept-loss") if result.losses else _NOT_YET)


def _print_copy(result: "Copy") -> None:
    print(printable(f"The copy of {result.corpus} in {result.destination} is up to date."))
    print(f"Versions: {_some(result.versions) or 'none is published yet'}.")
    print(f"Copied {amount(result.files, 'files')} ({result.bytes / 1e6:,.1f} MB), deleted {result.deleted_files:,}.")
    if result.derived:
        others = printable(_some(result.derived))
        print(f"\nIt carried a purge, which does not reach the corpora made from it there. Copy or purge: {others}.")


def _print_relocation(result: "Relocation") -> None:
    done = f"{amount(len(result.tables), 'tables')} now use" if result.tables else "Nothing had moved. The tables use"
    print(printable(f"{done} the files in {result.warehouse}."))


def _print_cleanup(result: "Cleanup") -> None:
    snapshots, files = amount(result.snapshots, "snapshots"), amount(result.files, "files")
    counts = f"{snapshots}, {files} and {amount(result.texts, 'texts')}"
    print(f"{'Deleted' if result.done else 'Would delete'} {counts}: about {result.bytes / 1e6:,.1f} MB.")
    if result.model_outputs:
        print(f"That includes {amount(result.model_outputs, 'model outputs')}, which a later run would compute again.")
    print(f"Versions that go: {_some(result.versions) or 'none. --keep-versions N and --older-than DAYS choose some'}.")
    print(printable(f"Kept: {_some(result.kept) or 'nothing is published yet'}."))
    if not result.done:
        print(_NOT_YET)


def _print_purge(result: "Purge", is_of_texts: bool) -> None:
    from calve.jobs.maintenance.purge import unmatchable

    if result.snapshots:
        _print_erasure(result, is_of_texts)
    else:
        print(f"No version of {result.corpus} holds any of it.")
    for each in result.derived:
        print(f"\nThe corpus {each.corpus} was made from it.")
        _print_erasure(each, is_of_texts)
    if result.redacted_columns:
        print(f"\n--where may have missed documents. {unmatchable(result.redacted_columns)}")
    if is_of_texts:
        print("\nEvery later run needs a `pii` stage, and ends by erasing what has not passed it.")
    if not result.done:
        print(_NOT_YET if result.snapshots or result.derived else "--yes deletes any files that no version needs.")


def _print_erasure(result: "Purge", is_of_texts: bool) -> None:
    count, copies = len(result.documents), sum(each.is_copy for each in result.documents)
    what = "all unredacted text" if is_of_texts else wording.documents(count)
    print(f"{'Erased' if result.done else 'Would erase'} {what} from {_some(result.versions) or 'unpublished runs'}.")
    print(f"{amount(len(result.snapshots), 'snapshots')} {'got' if result.done else 'would get'} a new id.")
    _print_documents([each for each in result.documents if not each.is_copy])
    if copies:
        print(f"\nCopies and revisions that go with {'it' if count - copies == 1 else 'them'}:")
        _print_documents([each for each in result.documents if each.is_copy])
    staying = {"Similar documents": result.duplicates, "Documents that quote the whole text": result.quoting}
    for which, ids in staying.items():
        if ids:
            print(f"\n{which}, which stay unless named:")
            _print_listed(["id", "origin"], [[each, result.origins.get(each, "")] for each in ids])
    print("\nThese exports hold it, and are not changed:" if result.exports else "\nNo recorded export holds it.")
    if result.exports:
        print_records(result.exports)


def _print_documents(documents: Sequence["PurgedDocument"]) -> None:
    rows = [[each.id, each.source, each.source_id or "", each.origin] for each in documents]
    _print_listed(["id", "source", "source id", "origin"], rows)


def _print_listed(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if rows:
        print("", *table_lines(header, rows[:_LISTED], [False] * len(header)), sep="\n")
    if len(rows) > _LISTED:
        print(f"And {len(rows) - _LISTED:,} more, which --json lists.")


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_LISTED]) + (f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else "")
