"""The command that compares versions by training on them."""

from typing import TYPE_CHECKING, Any

import click

from calve.cli.shared import CalveCommand, GlobalOptions, calve, engine_options
from calve.terminal import printable, table_lines

if TYPE_CHECKING:
    from calve.jobs.evidence.results import Ablation

_EVAL = "--eval"


class _WithManyEvaluations(CalveCommand):
    """click gives an option one value, but a shell's `--eval evals/*.jsonl` has many."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spelled: list[str] = []
        for word in args:
            spelled += [_EVAL, word] if spelled[-2:-1] == [_EVAL] and not word.startswith("-") else [word]
        return super().parse_args(ctx, spelled)


@calve.command(cls=_WithManyEvaluations, epilog='Example: calve ablate v2 "v2 where score > 3" --eval held-out.jsonl')
@click.argument("arms", nargs=-1, metavar="REF REF...")
@click.option(_EVAL, multiple=True, metavar="[NAME=]PATH...", help="Measure on these held-out texts and question sets.")
@click.option(
    "--fields",
    multiple=True,
    metavar="NAMES",
    help="Read TEXT, QUESTION,ANSWER or QUESTION,CHOICES,ANSWER. Repeatable.",
)
@click.option("--random-drop", is_flag=True, help="Add an arm that drops as many documents at random.")
@click.option("--preset", metavar="cpu|gpu", help="Train at this size.  [default: gpu if there is one]")
@click.option("--tokens", metavar="N", help="Train each run on this many tokens.  [default: the preset's]")
@click.option("--seeds", type=int, metavar="N", help="Train each arm this many times.  [default: 5]")
@click.option("--seed", type=int, default=0, metavar="N", help="Count the seeds from this one.")
@click.option("--tokenizer", metavar="NAME", help="Use this tokenizer.  [default: learn a small one]")
@engine_options
def ablate(shared: GlobalOptions, /, arms: tuple[str, ...], **options: Any) -> None:
    """Train a small model on each version, and say which is better."""
    shared.show(shared.open().ablate(*arms, progress=True, **options), print_ablation)


def print_ablation(result: "Ablation") -> None:
    from calve.jobs.evidence.verdict import method, score_table

    header, rows = score_table(result)
    print(*table_lines(header, rows, [False, *[True] * (len(header) - 2), False], cut=False), sep="\n")
    print("", method(result), "", printable(result.verdict), *map(printable, result.notes), sep="\n")
