"""An export's README.md: a dataset card, with the header that Hugging Face's `datasets` reads."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

import yaml

from calve.catalog.counting import amount
from calve.jobs.disclosure.gate import PII, is_text_only
from calve.jobs.evidence.results import Ablation
from calve.jobs.evidence.verdict import method, score_table
from calve.jobs.export import chat_losses, unknown_tokens
from calve.jobs.export.card_opt_outs import RULE, STAGE, OptOutFigures
from calve.jobs.export.card_statistics import Figures
from calve.jobs.export.changes import REMOVED, REPLACED, Changes
from calve.tables.export_manifest import CHECKSUMS, DATA, SIGNATURE, Manifest, is_best_fit

CARD = "README.md"
_TREATMENTS = {
    "redact": "Each value that it found was replaced by the name of its kind.",
    "pseudonymize": "Each value that it found was replaced by a pseudonym.",
    "drop": "Each document in which it found a value was left out.",
    "mark": "It only counted the values that it found, and removed none.",
}
_NEVER_FOUND = "anything else that a text tells of a person, such as their health, beliefs or history"
_REFUSALS = {"robots_txt": "robots.txt", "tdm": "TDMRep", "noai": "noai"}
_READ_BY_DATASETS = ("parquet", "jsonl", "iceberg", "webdataset")
_FEATURES = {"string": "string", "long": "int64", "double": "float64", "float": "float64", "boolean": "bool"}
_FEATURES |= {name: name for name in ("uint8", "uint16", "int32")}


def title(manifest: Manifest) -> str:
    """With some of the digest, since one version may be delivered in several selections, or again after a purge."""
    return f"{manifest['corpus']} {manifest['version'] or manifest['snapshot_id']} ({manifest['digest'][:8]})"


def unit_of(manifest: Manifest) -> str:
    return "tokens" if "tokens" in manifest else "bytes"


def summary(manifest: Manifest) -> str:
    size = amount(manifest["tokens"], "tokens") if "tokens" in manifest else amount(manifest["bytes"], "bytes of text")
    samples = amount(manifest["samples"], "samples", kind=manifest["format"])
    return f"{amount(manifest['documents'], 'documents')}, {size}, as {samples}."


def card_text(manifest: Manifest, figures: Figures, changes: Changes | None, ablations: Sequence[Ablation]) -> bytes:
    blocks = [
        f"---\n{yaml.safe_dump(_header(manifest), sort_keys=False)}---",
        f"# {_text(title(manifest))}",
        summary(manifest),
        *_identity(manifest),
        *_contents(manifest),
        *_curation(manifest, figures),
        *_ablations(ablations),
        "## Changes since the last delivery",
        *_changes(changes),
        "## Checking it",
        *_checking(manifest),
    ]
    return ("\n\n".join(blocks) + "\n").encode()


def _header(manifest: Manifest) -> dict[str, Any]:
    header: dict[str, Any] = {"pretty_name": title(manifest)}
    if manifest["format"] not in _READ_BY_DATASETS:
        return header
    folders = manifest["folders"]
    is_split = manifest["options"].get("by") == ["split"] and "phases" not in manifest["options"]
    is_split &= all(folder["columns"] == folders[0]["columns"] for folder in folders)
    configs: dict[str, dict[str, Any]] = {}
    for folder in folders:
        name = str(PurePosixPath(folder["path"]).relative_to(DATA)).replace("/", "-")
        config, split = ("default", re.sub(r"\W", "_", name)) if is_split else (name.strip(".") or "default", "train")
        pattern = f"{folder['path']}/*{PurePosixPath(folder['shards'][0]['files'][0]).suffix}"
        entry = configs.setdefault(config, {"config_name": config, "data_files": []})
        entry["data_files"].append({"split": split, "path": pattern})
        if manifest["format"] == "jsonl":
            # JSON has no types, and `datasets` would guess them from the first lines, where a column may be all null.
            entry["features"] = [{"name": column["name"], **_feature(column["type"])} for column in folder["columns"]]
    return header | {"configs": list(configs.values())}


def _feature(kind: str) -> dict[str, Any]:
    if kind == "messages":
        return {"list": [{"name": name, "dtype": "string"} for name in ("role", "content")]}
    if kind.startswith("list<"):
        inner = _feature(kind[5:-1])
        return {"list": inner.get("dtype", inner)}
    return {"dtype": kind if kind == "json" else _FEATURES.get(kind, "string")}


def _identity(manifest: Manifest) -> Iterator[str]:
    options, tokenizer = manifest["options"], manifest["tokenizer"]
    rows = {
        "Digest": manifest["digest"],
        "Snapshot": manifest["snapshot_id"],
        "Table UUID": manifest["table_uuid"],
        "Creator": options.get("creator"),
        "Licence": options.get("license"),
        "URL": options.get("url"),
        "Selection": options.get("where"),
        "Repeat": options.get("repeat"),
        "Shuffle seed": str(options["seed"]),
        "Sequence length": options.get("sequence_length"),
    }
    if tokenizer:
        origin = f"{tokenizer['name']} at {tokenizer['revision']}; " if tokenizer["name"] else ""
        rows["Tokenizer"] = f"{origin}its files are in tokenizer/"
        ends = [
            f"{role.upper()} {tokenizer[f'{role}_id']}"
            for role in ("bos", "eos")
            if tokenizer[f"{role}_id"] is not None
        ]
        rows["Token ids"] = ", ".join([tokenizer["dtype"], f"below {tokenizer['vocab_size']:,}", *ends])
    yield _table(["", ""], ([name, str(value)] for name, value in rows.items() if value is not None))


def _contents(manifest: Manifest) -> Iterator[str]:
    unit = unit_of(manifest)
    heading, total = unit.capitalize(), manifest[unit]
    yield "## Contents"
    rows = ([each["path"], len(each["shards"]), each["samples"], each[unit]] for each in manifest["folders"])
    yield _table(["Folder", "Shards", "Samples", heading], rows)
    columns = {tuple(column.values()): None for folder in manifest["folders"] for column in folder["columns"]}
    yield _table(["Column", "Type", "Holds"], columns)
    yield "The files in index/ say which documents each sample holds."
    if is_best_fit(manifest):
        yield (
            "The samples were packed by best fit, so only documents longer than a sample are cut. "
            f"{cell(manifest['padding'] / (manifest['padding'] + total))} of the positions are padding, which ends a "
            "sample and counts in the last of its `seq_lengths`. Train only where `assistant_masks` is 1."
        )
    yield from chat_losses.sentences(manifest)
    yield from unknown_tokens.sentences(manifest)
    for key, name in (("source", "Source"), ("license", "Licence")):
        yield f"## {name}s"
        yield _table(
            [name, "Documents", heading, "Share"],
            ([e[key] or "(none given)", e["documents"], e[unit], e[unit] / total] for e in manifest[f"{key}s"]),
        )
    if "repeats" in manifest:
        yield "## Repeats"
        yield repeats_summary(manifest)
        rows = ([e["times"], e["documents"], e[unit], e[unit] / total] for e in manifest["repeats"]["counts"])
        yield _table(["Times in the export", "Documents", heading, "Share"], rows)
    if manifest["mix"]:
        yield "## Mix"
        yield _table(*mix_table(manifest))


def repeats_summary(manifest: Manifest) -> str:
    unit, repeats = unit_of(manifest), manifest["repeats"]
    asked, achieved = (
        f"{amount(repeats[key]['copies'], 'documents')} ({amount(repeats[key][unit], unit)})"
        for key in ("asked", "achieved")
    )
    rest = ", from which the mix was drawn" if manifest["mix"] else ""
    return f"Counting every copy, the repeats asked for {asked} and gave {achieved}{rest}."


def mix_table(manifest: Manifest) -> tuple[list[str], list[list[Any]]]:
    mix, unit = manifest["mix"], unit_of(manifest)
    totals = {share["phase"]: sum(each["achieved"] for each in mix if each["phase"] == share["phase"]) for share in mix}
    header = ["Phase", "Group", "Weight", "Share", f"Asked {unit}", f"Achieved {unit}", "Epochs"]
    rows = [
        [
            *(each["phase"], each["group"], each["weight"], each["achieved"] / totals[each["phase"]]),
            *(each["asked"], each["achieved"], f"{each['achieved'] / each['available']:.2f}"),
        ]
        for each in mix
    ]
    start = 1 if mix[0]["phase"] is None else 0
    return header[start:], [row[start:] for row in rows]


def _curation(manifest: Manifest, figures: Figures) -> Iterator[str]:
    yield "## How it was made"
    yield "These stages made the snapshot. manifest.json has their rules and options."
    rows = ([each["stage"], each["documents_in"], each["documents_out"]] for each in manifest["funnel"])
    yield _table(["Stage", "Documents in", "Documents out"], rows)

    yield "## Personal data"
    yield from _personal_data(manifest, figures)

    yield "## Opt-outs"
    if figures.opt_outs:
        yield from _opt_out_policy(manifest["job"]["stages"])
        yield from _opt_out_counts(figures.opt_outs)
    else:
        yield "The job did not check whether the documents' owners have reserved their rights."

    yield "## Benchmark contamination"
    searches = [stage for stage in manifest["job"]["stages"] if stage.get("use") == "decontaminate"]
    if names := [name for stage in searches for name in stage["pins"]["benchmarks"]]:
        yield f"The job searched for {_text(', '.join(names))}."
    if not searches:
        yield "The job did not search for overlap with benchmarks."
    elif not figures.contamination:
        yield "No document overlapped them."
    else:
        overlaps = ([name, *counts] for name, counts in figures.contamination.items())
        yield _table(["Benchmark", "Documents that overlapped it", "Of those, exported"], overlaps)


def _personal_data(manifest: Manifest, figures: Figures) -> Iterator[str]:
    from calve.transforms.pii.kinds import DESCRIPTIONS

    stages = [stage for stage in manifest["job"]["stages"] if stage.get("use") == PII]
    if not stages:
        yield "Nothing was searched for. The documents may hold names, addresses and any other personal data."
        return
    for stage in stages:
        options = stage.get("with", {})
        mode = options.get("mode") or ("pseudonymize" if "key" in options else "redact")
        scope = "some of the documents" if "where" in stage else "every document"
        parts = "only the text" if is_text_only(stage) else "the text and the columns"
        yield f"The stage {_text(stage['name'])} searched {parts} of {scope}. {_TREATMENTS[mode]}"
    found = {name.removeprefix("pii_").upper(): counts for name, counts in figures.pii.items() if name != "pii_count"}
    rows = ([DESCRIPTIONS.get(kind, kind), *counts] for kind, counts in found.items())
    yield _table(["Looked for", "Values found in this export's documents", "Documents"], rows)
    others = [words for kind, words in DESCRIPTIONS.items() if kind not in found]
    yield (
        f"**Not looked for, and so still in the documents:** {'; '.join([*others, _NEVER_FOUND])}. "
        "No detector finds every value of its kind."
    )


def _opt_out_policy(stages: Sequence[dict[str, Any]]) -> Iterator[str]:
    unread: set[str] = set()
    for stage in stages:
        name, options = _text(stage["name"]), stage.get("with", {})
        scope = "some of the documents" if "where" in stage else "every document"
        if stage.get("use") == STAGE:
            files = "and its site's robots.txt and tdmrep.json" if options.get("robots") else "but no robots.txt"
            unread = set() if options.get("robots") else {"robots_txt"}
            agents = _text(", ".join(stage["pins"]["agents"]))
            yield f"For {scope}, the stage {name} read its own headers and tags, {files}. It asked for: {agents}."
        elif stage.get("use") == RULE:
            honoured = " or ".join(
                words for option, words in _REFUSALS.items() if options[option] and option not in unread
            )
            refused = f"dropped what is refused by {honoured}" if honoured else "honoured no refusal"
            unknown = "kept" if options["keep_unknown"] else "dropped"
            yield f"The stage {name} judged {scope}. It {refused}, and {unknown} what has no evidence."
    if not any(stage.get("use") == RULE for stage in stages):
        yield f"The job does not use {_text(RULE)}. The counts show what its own rules left."


def _opt_out_counts(figures: OptOutFigures) -> Iterator[str]:
    header = ["Documents", "Of those, exported"]
    yield _table(["Verdict", *header], ([kind, *each] for kind, each in figures.verdicts.items()))
    if figures.refusals:
        yield _table(["Refused by", *header], ([kind, *each] for kind, each in figures.refusals.items()))
    if figures.dates[0]:
        yield "The evidence on the exported documents dates from {} to {}.".format(*figures.dates)
    for which, domains in (("exported", figures.exported_domains), ("refused", figures.refused_domains)):
        if domains is None:
            yield f"The largest {which} domains are withheld."
        elif domains:
            yield _table([f"Largest {which} domains", "Documents"], domains)


def _ablations(ablations: Sequence[Ablation]) -> Iterator[str]:
    if ablations:
        yield "## Ablations"
        yield "These are all the comparisons by training in which this snapshot took part, newest first."
    for each in ablations:
        yield f"### {_text(' against '.join(arm.name for arm in each.arms))}"
        yield _table(*score_table(each))
        yield _text(" ".join([each.verdict, method(each), *each.notes]))


def _changes(changes: Changes | None) -> Iterator[str]:
    if changes is None:
        yield "No other version was delivered before this one."
        return
    yield f"That was {changes.since.version or changes.since.snapshot_id}, with digest {changes.since.digest}."
    yield _table(["Documents added", "Removed", "Rewritten"], [[changes.added, changes.removed, changes.rewritten]])
    yield (
        f"{REMOVED} has the id of every removed document, as in that delivery's index/. {REPLACED} has the old and the "
        "new id of every document whose text or id has changed."
    )


def _checking(manifest: Manifest) -> Iterator[str]:
    commands = [f"sha256sum -c {CHECKSUMS}"]
    if manifest["public_key"]:
        yield "KEY.pub is the maker's public key. Get it by another route than this folder."
        commands.append(f"openssl pkeyutl -verify -pubin -inkey KEY.pub -rawin -in {CHECKSUMS} -sigfile {SIGNATURE}")
    yield "```sh\n" + "\n".join(commands) + "\n```"
    yield f"`calve verify .{' --key KEY.pub' * bool(manifest['public_key'])}` also checks the counts and the digest."


def cell(value: Any) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:.2%}" if isinstance(value, float) else str(value)


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines = [header, ["---"] * len(header), *([_text(cell(value)) for value in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _text(value: str) -> str:
    """Names and licences come from the data, and must not become markup."""
    one_line = "".join(char if char.isprintable() else " " for char in value)
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])", r"\\\g<0>", one_line)
