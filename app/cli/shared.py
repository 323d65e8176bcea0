"""The command group, and the options that all commands have."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import click

from calve import api
from calve.catalog.errors import Place, UsageError
from calve.cli import display

_Result = TypeVar("_Result")
REF_HELP = "Use this version, tag, branch, VERSION/STAGE, snapshot id or time.  [default: main]"
input_option = click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="[NAME=]PATH",
    help="Read this in place of the job's sources. Repeatable.",
)


def _read_lookups(_context: click.Context, _option: click.Parameter, texts: Sequence[str]) -> dict[str, str]:
    if bad := [text for text in texts if "=" not in text]:
        raise UsageError(f"--lookup {bad[0]}: Write it as NAME=PATH.")
    return dict(text.split("=", 1) for text in texts)


lookup_option = click.option(
    "--lookup",
    "lookups",
    multiple=True,
    callback=_read_lookups,
    metavar="NAME=PATH",
    help="Supply a lookup. Repeatable.",
)
set_option = click.option(
    "--set", "settings", multiple=True, metavar="STAGE.OPTION=VALUE", help="Change a stage's option. Repeatable."
)

workers_option = click.option(
    "--workers", type=click.IntRange(min=1), metavar="N", help="Run this many tasks at once.  [default: one per core]"
)


@dataclass
class GlobalOptions:
    """The options that may stand before or after a command's name."""

    warehouse: str | None = None
    catalog: str | None = None
    corpus: str | None = None
    json: bool = False
    debug: bool = False

    def open(self) -> api.Corpus:
        return api.Corpus(self.corpus, warehouse=self.warehouse, catalog=self.catalog)

    def show(self, result: _Result, for_people: Callable[[_Result], None]) -> None:
        """`result` is a dataclass, or a list of them."""
        if self.json:
            display.print_json(display.as_data(result))
        else:
            for_people(result)


def _global_options() -> list[click.Parameter]:
    def remember(context: click.Context, parameter: click.Parameter, value: Any) -> None:
        if value:
            setattr(context.ensure_object(GlobalOptions), str(parameter.name), value)

    options: dict[str, dict[str, Any]] = {
        "--warehouse": {"metavar": "DIR", "help": "Keep the data here.  [default: $CALVE_WAREHOUSE or ./warehouse]"},
        "--catalog": {"metavar": "NAME", "help": "Use this catalog from PyIceberg's settings, not a --warehouse."},
        "--corpus": {"metavar": "NAME", "help": "Work on this corpus. It may be left out if there is only one."},
        "--json": {"is_flag": True, "help": "Print the result, or the error, as one JSON value."},
        "--debug": {"is_flag": True, "help": "Show an error's traceback."},
    }
    return [click.Option([flag], expose_value=False, callback=remember, **each) for flag, each in options.items()]


class CalveCommand(click.Command):
    """Takes the global options too, and its function gets their values as its first argument."""

    def __init__(self, *, callback: Callable[..., None], params: list[click.Parameter], **others: Any) -> None:
        super().__init__(callback=click.pass_obj(callback), params=[*params, *_global_options()], **others)


def engine_options(command: Callable[..., None]) -> Callable[..., None]:
    options: dict[str, dict[str, Any]] = {
        "--address": {"metavar": "URL", "help": "Use this Ray address or Spark master.  [default: start one here]"},
        "--engine": {
            "metavar": "NAME",
            "help": "Run all work on local, ray, spark or a plug-in's engine.  [default: the job's pools, or local]",
        },
    }
    command = workers_option(command)
    for flag, settings in options.items():
        command = click.option(flag, **settings)(command)
    return command


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="calve", prog_name="calve")
def calve() -> None:
    """Curate LLM training data on Apache Iceberg."""


calve.params += _global_options()
calve.command_class = CalveCommand


def read_settings(texts: Sequence[str]) -> dict[str, Any]:
    """The values of `--set`."""
    from calve.jobs.spec.located_yaml import read_value

    settings = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not equals:
            raise UsageError(f"--set {text}: Write it as STAGE.OPTION=VALUE.")
        settings[key.strip()] = read_value(value, Place(f"--set {key}"))
    return settings
