"""The commands that write, list, check and copy exports."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from calve import functions
from calve.catalog.counting import amount
from calve.catalog.errors import UsageError
from calve.cli import display
from calve.cli.shared import REF_HELP, GlobalOptions, calve, engine_options, workers_option
from calve.terminal import printable, table_lines

if TYPE_CHECKING:
    from calve.jobs.export.records import ExportRecord
    from calve.tables.export_manifest import Export

_key = click.option("--key", metavar="FILE", help="Require a signature that matches this public key.")
_node = click.option("--node", metavar="I/N", help="Take only the share of node I of N, counting from 0.")


@calve.command(epilog="Example: calve export out --at v1 --format mds --tokenizer openai-community/gpt2 --readers 8")
@click.argument("folder", metavar="DIR")
@click.option("--at", metavar="REF", help=REF_HELP)
@click.option(
    "--format",
    metavar="NAME",
    help="Write parquet, jsonl, mds, webdataset, megatron, iceberg or a plug-in's format.  [default: parquet]",
)
@click.option("--job", metavar="FILE", help="Take the options from this job file's `exports:`. Flags replace them.")
@click.option("--name", metavar="NAME", help="Choose one of the job's exports, if it has several.")
@click.option("--where", metavar="SQL", help="Export only the documents for which this is true.")
@click.option("--columns", metavar="A,B", help="Add these columns to each sample.")
@click.option("--by", metavar="A,B", help="Make a folder for each value of these columns, such as split.")
@click.option("--seed", type=int, metavar="N", help="Shuffle with this seed.  [default: 0]")
@click.option("--readers", type=int, metavar="N", help="Make the number of shards a multiple of N.  [default: 1]")
@click.option("--shard-size", metavar="SIZE", help="Keep each shard under about this size.  [default: 512MB]")
@click.option("--location", metavar="URL", help="Prepare an Iceberg export to be read from this place.")
@click.option("--tokenizer", metavar="NAME", help="Write tokens, by this tokenizer from the hub or from a path.")
@click.option("--special-token", "special_tokens", multiple=True, metavar="TOKEN", help="Add this token. Repeatable.")
@click.option("--bos", metavar="TOKEN", help="Start documents with this, or `none`.  [default: as the tokenizer does]")
@click.option("--eos", metavar="TOKEN", help="End documents with this, or `none`.  [default: the tokenizer's]")
@click.option("--chat-template", metavar="FILE", help="Write chats with this Jinja template, not the tokenizer's.")
@click.option(
    "--template-date", metavar="YYYY-MM-DD", help="Give a chat template this date.  [default: the snapshot's day]"
)
@click.option("--sequence-length", type=int, metavar="N", help="Pack the tokens into samples of this length.")
@click.option(
    "--packing", metavar="NAME", help="Pack end-to-end, or by best-fit, which cuts fewer texts.  [default: end-to-end]"
)
@click.option("--as-text", is_flag=True, help="Write text. The tokenizer only counts, for the mix and the shards.")
@click.option("--repeat", metavar="SQL", help="Export each document this many times, such as 0, 0.5 or 3.")
@click.option("--tokens", metavar="N", help="Export this many tokens, such as 500M or 10B.")
@click.option("--mix", metavar="A=W,B=W", help="Give each group a weight, such as web=0.7,code=0.3.")
@click.option("--mix-by", metavar="SQL", help="Form the mix's groups by this expression.  [default: source]")
@click.option("--max-epochs", type=float, metavar="N", help="Let a mix use a group up to N times.  [default: 1]")
@click.option("--recipient", metavar="NAME", help="Record who gets it, for `calve exports`.")
@click.option("--sign", metavar="FILE", help="Sign the export with this private key.")
@click.option("--license", metavar="TEXT", help="State the export's own licence in its card and Croissant file.")
@click.option("--url", metavar="URL", help="State the export's home page there too.")
@click.option("--creator", metavar="NAME", help="State who made the export there too.")
@click.option("--allow-unredacted", is_flag=True, help="Export a snapshot that the job's pii stage has not passed.")
@click.option("--allow-unknown-tokens", is_flag=True, help="Export documents of which the tokenizer loses much.")
@engine_options
def export(shared: GlobalOptions, /, folder: str, **options: Any) -> None:
    """Write a snapshot as shards to train on, with a manifest. DIR may be an s3:// URL."""
    given = {name: value for name, value in options.items() if value is not False and value != ()}
    result = shared.open().export(folder, progress=True, **given)
    if shared.json:
        return display.print_json(_export_data(result))
    _print_export("Exported", result)
    if result.manifest["public_key"]:
        print("Signature: made.")
    if "repeats" in result.manifest:
        from calve.jobs.export.card import repeats_summary

        print(repeats_summary(result.manifest))
    if result.manifest["mix"]:
        from calve.jobs.export.card import cell, mix_table

        header, rows = mix_table(result.manifest)
        numeric = [name not in ("Phase", "Group") for name in header]
        print("", *table_lines(header, ([cell(value) for value in row] for row in rows), numeric), sep="\n")
    return None


@calve.command(epilog="Example: calve exports --recipient acme")
@click.option("--recipient", metavar="NAME", help="List only what this recipient got.")
def exports(shared: GlobalOptions, recipient: str | None) -> None:
    """List who got which export."""
    records = shared.open().exports(recipient=recipient)
    shared.show(records, print_records if records else lambda _: print("No export is recorded."))


def print_records(records: "Iterable[ExportRecord]") -> None:
    header = ["exported (UTC)", "recipient", "version", "format", "documents", "tokens", "ref", "digest", "path"]
    rows = (
        [
            f"{each.exported_at:%Y-%m-%d %H:%M}",
            each.recipient or "",
            each.version or str(each.snapshot_id),
            each.format,
            f"{each.documents:,}",
            f"{each.tokens:,}" if each.tokens else "",
            f"export/{each.export_id}",
            each.digest[:16],
            each.path,
        ]
        for each in records
    )
    print(*table_lines(header, rows, [name in ("documents", "tokens") for name in header]), sep="\n")


@calve.command(epilog="Example: calve verify out --key maker.pub")
@click.argument("folder", metavar="DIR")
@_key
@_node
@click.option("--reproduce", is_flag=True, help="Also build the samples again from the warehouse, and compare.")
@workers_option
def verify(
    shared: GlobalOptions, folder: str, key: str | None, node: str | None, reproduce: bool, workers: int | None
) -> None:
    """Check an export against its manifest and a key. DIR may be an s3:// URL."""
    if reproduce and node:
        raise UsageError("--reproduce needs the whole export, not one --node's share.")
    if reproduce:
        result = shared.open().reproduce(folder, key=key, workers=workers, progress=True)
    else:
        result = functions.verify(folder, key=key, node=node, workers=workers, progress=True)
    if shared.json:
        return display.print_json(
            _export_data(result) | {"signature": _signature(result, key), "reproduced": reproduce}
        )
    _print_export(f"Verified node {node}'s share of" if node else "Verified", result)
    _print_signature(result, key)
    if reproduce:
        print("Reproduced: the warehouse gives the same samples.")
    return None


@calve.command(epilog="Example: calve stage s3://deliveries/law-v3 /scratch/law --node 0/8 --key maker.pub")
@click.argument("source", metavar="FROM")
@click.argument("destination", metavar="TO")
@_key
@_node
def stage(shared: GlobalOptions, source: str, destination: str, key: str | None, node: str | None) -> None:
    """Copy an export between folders and S3, checking each file."""
    result = functions.stage_export(source, destination, key=key, node=node, progress=True)
    if shared.json:
        return display.print_json(_export_data(result.export) | {"copied": result.copied, "kept": result.kept})
    _print_export(f"Staged node {node}'s share at" if node else "Staged", result.export)
    _print_signature(result.export, key)
    return print(f"Files: {result.copied:,} copied, {result.kept:,} already there.")


@calve.command(epilog="Example: calve keygen keys/maker")
@click.argument("file", metavar="FILE")
def keygen(shared: GlobalOptions, file: str) -> None:
    """Make a key pair for signing exports. FILE gets the private key, and FILE.pub the public one."""
    from calve.jobs.export.manifest_signature import generate_keys

    private, public = generate_keys(Path(file))
    if shared.json:
        display.print_json({"private_key": str(private), "public_key": str(public)})
    else:
        print(printable(f"Keep {private} secret, and give {public} to whoever verifies your exports."))


def _signature(export: "Export", key: str | None) -> str:
    return "trusted" if key else "unchecked" if export.manifest["public_key"] else "none"


def _print_signature(export: "Export", key: str | None) -> None:
    verdicts = {"trusted": f"made with {key}", "unchecked": "present, but only --key shows whose it is", "none": "none"}
    print(printable(f"Signature: {verdicts[_signature(export, key)]}."))


def _export_data(export: "Export") -> dict[str, Any]:
    keys = (
        "export_id",
        "corpus",
        "version",
        "snapshot_id",
        "format",
        "documents",
        "samples",
        "tokens",
        "digest",
        "mix",
    )
    shards = sum(len(folder["shards"]) for folder in export.manifest["folders"])
    found = {key: export.manifest.get(key) for key in keys}
    return {"path": str(export.path), **found, "shards": shards, "files": export.manifest["files"]}


def _print_export(verb: str, export: "Export") -> None:
    data = _export_data(export)
    source = " ".join(filter(None, [data["corpus"], data["version"], f"(snapshot {export.snapshot_id})"]))
    tokens = f", {amount(data['tokens'], 'tokens')}," if data["tokens"] else ""
    shards = amount(data["shards"], "shards", kind=data["format"])
    size = f"{amount(export.documents, 'documents')}{tokens} in {shards}"
    print(printable(f"{verb} {export.path}: {size}, from {source}."))
    print(printable(f"Digest: {export.digest}"))
