"""The commands that write and check exports."""

from typing import TYPE_CHECKING, Any

import click

from calve.api.delivery import verify as verify_export
from calve.cli import display
from calve.cli.shared import REF_HELP, Shared, calve, shared_options
from calve.terminal import printable

if TYPE_CHECKING:
    from calve.jobs.manifest import Export


@calve.command(epilog="Example: calve export out --at v1 --format jsonl --columns language,word_count")
@click.argument("folder", metavar="DIR")
@click.option("--at", metavar="REF", help=REF_HELP)
@click.option("--format", type=click.Choice(["parquet", "jsonl"]), default="parquet", show_default=True)
@click.option("--columns", default="", metavar="A,B", help="Columns besides id, text, source, url and license.")
@click.option("--seed", type=int, default=0, metavar="N", show_default=True, help="Decides the documents' order.")
@shared_options
@click.pass_obj
def export(shared: Shared, /, folder: str, columns: str, **options: Any) -> None:
    """Write a snapshot's valid documents, with a manifest."""
    result = shared.open().export(folder, columns=columns.replace(",", " ").split(), progress=True, **options)
    display.print_json(_export_data(result)) if shared.json else _print_export("Exported", result)


@calve.command(epilog="Example: calve verify out")
@click.argument("folder", metavar="DIR")
@shared_options
@click.pass_obj
def verify(shared: Shared, folder: str) -> None:
    """Check an export against its manifest, offline."""
    result = verify_export(folder)
    display.print_json(_export_data(result)) if shared.json else _print_export("Verified", result)


def _export_data(export: "Export") -> dict[str, Any]:
    keys = ("corpus", "version", "snapshot_id", "format", "documents", "digest", "files")
    return {"path": str(export.path), **{key: export.manifest[key] for key in keys}}


def _print_export(verb: str, export: "Export") -> None:
    manifest = export.manifest
    source = " ".join(filter(None, [manifest["corpus"], manifest["version"], f"(snapshot {export.snapshot_id})"]))
    files = len(manifest["files"])
    size = f"{export.documents:,} documents in {files:,} {manifest['format']} file{'s' * (files != 1)}"
    print(printable(f"{verb} {export.path}: {size}, from {source}."))
    print(printable(f"Digest: {export.digest}"))
