"""The command that tries a rule."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

from calve import wording
from calve.catalog.errors import Place
from calve.cli import prose
from calve.cli.prose import heading, say, table
from calve.cli.shared import REF_HELP, GlobalOptions, calve, lookup_option, read_settings, set_option
from calve.wording import documents, rounded, share

if TYPE_CHECKING:
    from calve.jobs.explore.trial import Effect, Point, Sweep, Trial

_BAR = 24
_GROUPS = {
    "lost": ("Lost", "red"),
    "dropped": ("Still dropped", "red"),
    "gained": ("Gained", "green"),
    "unscored": ("Still to be judged", "yellow"),
    "kept": ("Kept", "green"),
    "rewritten": ("With new values", "cyan"),
}
_EXAMPLES = """\b
Examples:
  calve try "word_count < 100"
  calve try sql/short.sql --sweep min_words=30,50,80
  calve try --set gopher_quality.min_words=30"""


@calve.command("try", epilog=_EXAMPLES)
@click.argument("rule", required=False)
@click.option("--keep", is_flag=True, help="Take the predicate as what to keep, not what to drop.")
@set_option
@click.option("--sweep", is_flag=False, flag_value="", metavar="[STAGE.OPTION][=A,B,C]", help="Try several values.")
@click.option("--at", metavar="REF", help=REF_HELP)
@click.option(
    "--samples", type=click.IntRange(0, 1000), metavar="N", help="Show N documents on each side.  [default: 3]"
)
@lookup_option
def try_rule(
    shared: GlobalOptions,
    /,
    settings: Sequence[str],
    sweep: str | None,
    samples: int | None,
    **options: Any,
) -> None:
    """Show what a rule or another threshold would change. Nothing is committed.

    RULE is a .sql file, or a predicate that says which documents to drop.
    """
    if sweep == "" and len(settings) == 1 and "," in settings[0] and "[" not in settings[0]:
        sweep, settings = settings[0], ()
    name, values = _read_sweep(sweep)
    trial = shared.open().try_rule(
        settings=read_settings(settings),
        sweep=name,
        values=values,
        samples=samples if samples is not None else 3 if sweep is None else 0,
        **options,
    )
    shared.show(trial, print_trial)


def _read_sweep(text: str | None) -> tuple[str | bool, list[Any]]:
    from calve.jobs.spec.located_yaml import read_value

    if text is None:
        return False, []
    name, equals, listed = text.partition("=")
    if not equals and text[:1] in set("0123456789.-+"):
        name, listed = "", text
    values = [read_value(value.strip(), Place("--sweep")) for value in listed.split(",") if value.strip()]
    return name.strip() or True, values


def print_trial(trial: "Trial") -> None:
    _print_proposal(trial)
    total = trial.total
    if trial.sweep is None or total.lost or total.gained or total.unscored:
        _print_outcome(trial)
    if trial.sweep is None and (total.lost or total.gained):
        _print_sources(trial.sources, total)
        prose.languages(trial.languages)
    if trial.sweep is None:
        _print_stages(trial)
    else:
        _print_sweep(trial.sweep, trial.is_new)
    for group, chosen in trial.samples.items():
        (title, colour), near = _GROUPS[group], trial.near.get(group)
        nearest = f", nearest to {near.measure} {near.operator} {near.value}" if near else ""
        prose.samples(title + nearest, chosen, colour)
    say()
    if trial.settings and not trial.is_new:
        say(f"To apply it: calve run JOB {wording.set_flags(trial.settings)}", wrap=False, dim=True)
    say(f"Nothing was committed. {trial.token_estimate}", dim=True)


def _print_proposal(trial: "Trial") -> None:
    where = f"{trial.corpus} {trial.version}"
    if trial.kind != "sql" and trial.is_new:
        others = ", and dropping all others" if trial.kind == "keep" else ""
        predicate = " ".join(trial.sql.split())
        say(f"On {where}, {'keeping' if others else 'dropping'} the documents where {predicate}{others}")
    elif trial.is_new:
        say(f"On {where}, with {'the rule' if trial.rule == 'rule' else trial.rule} as a new last stage")
    else:
        edited = f", with the file's SQL in stage {trial.rule}" if trial.is_edited else ""
        say(f"On {where}{edited}{', changing' if trial.settings else ''}")
    for setting in trial.settings:
        old = "" if setting.old is None else f"{wording.shown(setting.old)} -> "
        stage = "" if trial.is_new else f"{setting.stage}."
        say(f"{stage}{setting.option}: {old}{wording.shown(setting.new)}", indent=2)


def _print_outcome(trial: "Trial") -> None:
    total = trial.total
    say()
    for verb, count, tokens, colour in (
        ("Loses", total.lost, total.lost_tokens, "red"),
        ("Gains", total.gained, total.gained_tokens, "green"),
    ):
        if count:
            shares = [
                f" ({text})" if text else "" for text in (share(count, total.documents), share(tokens, total.tokens))
            ]
            counted = "at least " * bool(trial.unscored_by) + documents(count)
            sentence = f"{verb} {counted}{shares[0]} and about {rounded(tokens)} tokens{shares[1]}."
            say(sentence, bold=True, fg=colour)
    if trial.unscored_by:
        say(wording.doubt(total.unscored, trial.unscored_by, trial.compared_by), bold=not (total.lost or total.gained))
    elif total.lost or total.gained:
        say(
            f"The corpus would go from {total.documents:,} to {documents(total.documents - total.lost + total.gained)}."
        )
    else:
        say(f"No document is lost or gained: all {total.documents:,} stay.", bold=True)
    if trial.rewritten:
        say(f"Writes {', '.join(trial.writes)} for {documents(trial.rewritten)}.")


def _print_sources(sources: Mapping[str, "Effect"], total: "Effect") -> None:
    def row(name: str, effect: "Effect") -> list[str]:
        cells = [name, f"{effect.documents:,}"]
        for count, tokens, any_at_all in (
            (effect.lost, effect.lost_tokens, total.lost),
            (effect.gained, effect.gained_tokens, total.gained),
        ):
            figures = [f"{count:,}", share(count, effect.documents), rounded(tokens), share(tokens, effect.tokens)]
            cells += figures if any_at_all else []
        return cells

    header = ["source", "documents"]
    header += ["lost", "%", "tokens", "%"] * bool(total.lost) + ["gained", "%", "tokens", "%"] * bool(total.gained)
    heading("By source")
    table(header, [row(name, effect) for name, effect in sources.items()])


def _print_stages(trial: "Trial") -> None:
    if len(trial.reasons) > 1:
        heading("Lost, by reason")
        table(["reason", "documents", "%"], _counts(trial.reasons, trial.total.lost))
    if trial.overlap:
        count = sum(trial.overlap.values())
        heading(f"Overlap: it would also drop {documents(count)} that other stages drop already")
        rows = [[name, f"{n:,}", share(n, trial.stage_drops.get(name, 0))] for name, n in trial.overlap.items()]
        table(["stage", "documents", "of its drops"], rows)
    elif trial.total.lost:
        heading("Overlap: it would drop nothing that another stage drops")
    if trial.unjudged and (trial.overlap or trial.total.lost):
        say(
            f"Not counted: {documents(trial.unjudged)} dropped before the rule's columns were measured.",
            indent=2,
            dim=True,
        )
    if trial.caught:
        heading(f"Let through, but dropped by another stage: {documents(sum(trial.caught.values()))}")
        table(["stage", "documents", "%"], _counts(trial.caught, sum(trial.caught.values())))


def _counts(counts: Mapping[str, int], whole: int) -> list[list[str]]:
    return [[name, f"{count:,}", share(count, whole)] for name, count in counts.items()]


def _print_sweep(sweep: "Sweep", is_new: bool) -> None:
    effects = [point.effect for point in sweep.points]
    largest = max(max(effect.lost, effect.gained) for effect in effects) or 1
    counts = ["lost", *(name for name in ("gained", "unscored") if any(getattr(each, name) for each in effects))]

    def row(point: "Point") -> list[str]:
        effect = point.effect
        change, tokens = effect.gained - effect.lost, effect.gained_tokens - effect.lost_tokens
        bars = (sign * -(-_BAR * count // largest) for sign, count in (("-", effect.lost), ("+", effect.gained)))
        return [
            wording.shown(point.value),
            *(f"{getattr(effect, name):,}" for name in counts),
            f"{'~' * (not point.is_exact)}{effect.documents + change:,}",
            _signed(change, effect.documents),
            rounded(effect.tokens + tokens),
            _signed(tokens, effect.tokens),
            "".join(bars) or ("now" if point.value == sweep.current and not is_new else ""),
        ]

    header = [sweep.option, *counts, "documents", "%", "tokens", "%", ""]
    heading(f"What is left at each value of {sweep.option if is_new else f'{sweep.stage}.{sweep.option}'}")
    table(header, map(row, sweep.points), left=[len(header) - 1])
    if not all(point.is_exact for point in sweep.points):
        say(
            "~ Some later stages could not be tried. They have yet to judge the unscored, which are not counted,",
            indent=2,
            dim=True,
        )
        say("and one that compares documents may let others in or drop them.", indent=2, dim=True)


def _signed(change: int, whole: int) -> str:
    return f"{change / whole:+.1%}" if change and whole else ""
