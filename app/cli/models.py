"""The commands that train, tune and fetch models."""

import shlex
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from calve import functions
from calve.catalog.counting import amount
from calve.cli.shared import REF_HELP, GlobalOptions, calve, engine_options, input_option, read_settings, set_option
from calve.terminal import printable, table_lines

if TYPE_CHECKING:
    from calve.jobs.models.fetching import Fetched
    from calve.jobs.models.language_fitting import FittedLanguages
    from calve.jobs.models.training import TrainedModel
    from calve.jobs.models.tuning import Tuning


@calve.command(epilog="Example: calve train models/edu --score judge_score --at labelled")
@click.argument("folder", metavar="DIR")
@click.option("--positive", metavar="SQL", help="Take the good examples from this query's `text`.")
@click.option("--negative", metavar="SQL", help="Take the bad examples from this query's `text`.")
@click.option("--score", metavar="COLUMN|SQL", help="Instead, learn this column, or a query's `text` and `score`.")
@click.option("--at", metavar="REF", help=REF_HELP)
@click.option(
    "--kind",
    type=click.Choice(["fasttext", "transformer"]),
    default="fasttext",
    show_default=True,
    help="Train this kind of model.",
)
@click.option("--base", metavar="MODEL", help="Start a transformer from this encoder.  [default: MiniLM]")
@click.option("--epochs", type=int, metavar="N", help="Train a transformer for this many passes.  [default: 3]")
@click.option("--held-out", type=float, default=0.2, show_default=True, metavar="SHARE", help="Test on this share.")
@click.option("--seed", type=int, default=0, metavar="N", help="Pick the held-out texts and order the rest by this.")
def train(shared: GlobalOptions, /, folder: str, **options: Any) -> None:
    """Train a classifier on the rows of queries."""
    shared.show(shared.open().train(folder, progress=True, **options), _print_trained)


def _print_trained(result: "TrainedModel") -> None:
    source = f"{result.version} (snapshot {result.snapshot_id})" if result.version else f"snapshot {result.snapshot_id}"
    left_out = f" Left out {amount(result.left_out, 'rows')} as empty, repeated or contradictory."
    trained = f"Trained {result.path} on {amount(result.examples, 'texts')} of {source}."
    print(printable(trained + left_out * bool(result.left_out)))
    measured = ", ".join(f"{name} {value:.3f}" for name, value in result.figures.items() if value is not None)
    print(f"On {amount(result.held_out, 'held-out texts')}: {measured}.")
    if not result.is_better_than_chance:
        print(
            f"The model is no better than chance, as far as these texts can show (p = {result.p_value:.2f}). "
            "Do not filter with it. Check the labels, or train on more texts."
        )
        return
    stage = "fasttext" if result.kind == "fasttext" else "classify"
    print(printable(f"Score with the stage: {{use: {stage}, with: {{model: {result.path}}}}}"))


@calve.command("fit-languages", epilog="Example: calve fit-languages mine.csv --corpus reference")
@click.argument("path", metavar="FILE")
@click.option("--where", default="is_valid", show_default=True, metavar="SQL", help="Fit to these documents.")
@click.option("--at", metavar="REF", help=REF_HELP)
@click.option("--base", metavar="FILE", help="Take the other languages' rows from this table.  [default: calve's]")
@click.option("--min-texts", default=50, show_default=True, metavar="N", help="Fit the languages that have N texts.")
def fit_languages(shared: GlobalOptions, /, path: str, **options: Any) -> None:
    """Fit each language's quality limits to your own good texts."""
    shared.show(shared.open().fit_languages(path, **options), _print_fitted)


def _print_fitted(result: "FittedLanguages") -> None:
    rows = [[name, f"{count:,}", "fitted"] for name, count in result.fitted.items()]
    rows += [[name, f"{count:,}", "too few texts: left as it was"] for name, count in result.too_few.items()]
    print(*table_lines(["language", "texts", ""], rows, [False, True, False]), sep="\n")
    print("", printable(f"Use it in a job file with: lookups: {{languages: {result.path}}}"), sep="\n")


@calve.command(epilog="Example: calve tune toxicity --job job.yaml")
@click.argument("stage")
@click.option("--job", default="job.yaml", show_default=True, metavar="JOB", help="Take the stage from this job.")
@input_option
@set_option
@click.option(
    "--sample", type=click.IntRange(min=1), default=256, show_default=True, metavar="N", help="Time N documents."
)
@click.option(
    "--tolerance", type=float, default=0.1, show_default=True, help="Let outputs move by this share of their spread."
)
@engine_options
def tune(shared: GlobalOptions, /, stage: str, settings: Sequence[str], **options: Any) -> None:
    """Find a model stage's fastest settings, and save them."""
    shared.show(shared.open().tune(stage, settings=read_settings(settings), progress=True, **options), _print_tuning)


@calve.command(epilog="Example: calve fetch job.yaml models/")
@click.argument("job")
@click.argument("folder", metavar="[DIR]", required=False)
@set_option
def fetch(shared: GlobalOptions, job: str, folder: str | None, settings: Sequence[str]) -> None:
    """Download a job's models and tokenizers, to run it offline."""
    found = functions.fetch(job, folder, settings=read_settings(settings))
    shared.show(found, partial(_print_fetched, job, folder))


def _print_fetched(job: str, folder: str | None, found: Sequence["Fetched"]) -> None:
    if not found:
        return print("The job needs no download.")
    rows = [
        [each.name, each.used_by, f"{each.bytes / 1e6:,.1f}", "fetched" if each.is_from_hub else "local: copy it too"]
        for each in found
    ]
    print(*table_lines(["name", "used by", "MB", ""], rows, [False, False, True, False], cut=False), sep="\n")
    cache = f"HF_HUB_CACHE={shlex.quote(str(Path(folder).absolute()))} " if folder else ""
    return print(
        "", printable(f"To run with no network: {cache}HF_HUB_OFFLINE=1 calve run {shlex.quote(job)}"), sep="\n"
    )


def _print_tuning(result: "Tuning") -> None:
    from calve.jobs.models.tuning import describe

    rows = [
        [
            describe(trial.settings),
            "" if trial.documents_per_second is None else f"{trial.documents_per_second:,.1f}",
            "" if trial.drift is None else f"{trial.drift:.3f}",
            trial.refused or "",
        ]
        for trial in result.trials
    ]
    header = ["settings", "documents/s", "drift", "refused"]
    print(*table_lines(header, rows, [False, True, True, False], cut=False), sep="\n")
    print("", printable(f"Saved for {result.model} on {result.device}: {describe(result.settings)}."), sep="\n")
