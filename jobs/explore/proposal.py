"""Makes sense of what a user asks to try, before any data is read."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from calve.catalog.errors import Place, UsageError
from calve.catalog.storage import file_sha256
from calve.jobs.explore.rules import Rule, in_place_of, read_rule, stored_rule, typed_rule
from calve.jobs.explore.version_lookups import with_recipes_own
from calve.jobs.explore.view import RecordedStage, SnapshotView

Options = Mapping[str, Mapping[str, Any]]
"""Values by stage and option."""


@dataclass(frozen=True)
class TrialProposal:
    rules: Mapping[str, Rule]
    """By name, in the job's order."""
    stages: Sequence[RecordedStage]
    """The stages that they replace. Empty for a new rule."""
    options: Options
    swept: tuple[str, str] | None

    def read_lookups(self, view: SnapshotView, paths: Mapping[str, Path]) -> dict[str, pa.Table]:
        """A version records only the hashes of its lookups, so a stage that joins one needs that very file again."""
        paths = with_recipes_own(view, paths)
        for stage in view.after(self.stages[0]) + list(self.stages[:1]) if self.stages else []:
            for name, digest in stage.definition.get("lookups", {}).items():
                if name in paths and file_sha256(paths[name]) != digest:
                    raise UsageError(f"{paths[name]} is not the lookup '{name}' that stage '{stage.name}' ran with.")
                if name not in paths and stage.name in self.rules:
                    raise UsageError(f"Stage '{stage.name}' joins a lookup. Give its file: --lookup {name}=PATH")
        if not paths:
            return {}
        from calve.transforms.readers.lookups import read_lookup

        return {name: read_lookup(path, Place(f"--lookup {name}")) for name, path in paths.items()}


def propose(
    view: SnapshotView,
    text: str | None,
    keep: bool,
    settings: Mapping[str, Any],
    sweep: str | bool,
    values: Sequence[Any],
) -> TrialProposal:
    typed = typed_rule(text, keep=keep) if text is not None else None
    if keep and typed is None:
        raise UsageError("--keep goes with a predicate: calve try --keep 'word_count >= 50'")
    options: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, value in settings.items():
        stage, option = _split(key, typed, "--set")
        options[stage][option] = value
    swept = _split(sweep, typed, "--sweep") if isinstance(sweep, str) else None
    names = {*options, *([swept[0]] if swept else []), *([typed.name] if typed else [])}
    if not names:
        raise UsageError(
            "Say what to try: a .sql file, a predicate such as 'word_count < 50', or --set STAGE.OPTION=VALUE."
        )

    rules, stages = _rules(view, typed, names)
    if swept is None and (sweep or values):
        swept = _only_choice(view, rules, stages, options)
    if swept and values:
        rule = rules[swept[0]]
        if swept[1] in set(rule.header.parameters) - {*rule.defaults, *rule.options, *options.get(rule.name, {})}:
            options[rule.name][swept[1]] = values[0]
    if swept and not values:  # Without values, nothing else would notice a wrong name.
        before = view.stage(swept[0]).before if stages else None
        read_rule(rules[swept[0]].having({swept[1]: 0, **options.get(swept[0], {})}), view.columns(before))
    return TrialProposal(rules, stages, dict(options), swept)


def _split(key: str, typed: Rule | None, flag: str) -> tuple[str, str]:
    stage, dot, option = key.rpartition(".")
    if not dot and typed is None:
        raise UsageError(f"{flag} {key}: Write it as STAGE.OPTION=VALUE.")
    return (stage, option) if dot or typed is None else (typed.name, option)


def _rules(view: SnapshotView, typed: Rule | None, names: set[str]) -> tuple[dict[str, Rule], list[RecordedStage]]:
    stored = {stage.name: stored_rule(stage) for stage in view.stages}
    is_from_file = typed is not None and typed.source.place.line is not None
    if typed is not None and not (is_from_file and stored.get(typed.name)):
        if others := names - {typed.name}:
            raise UsageError(f"Try a new rule or a change to stage '{min(others)}', not both at once.")
        return {typed.name: typed}, []
    for name in sorted(names):
        if stored_rule(view.stage(name)) is None:
            raise UsageError(
                f"Stage '{name}' is not a SQL rule, so its options cannot be tried on stored columns. "
                f"Run the job with --set and --branch, and compare with `calve diff`."
            )
    rules = {name: rule for name, rule in stored.items() if rule and name in names}
    if typed is not None:
        rules[typed.name] = in_place_of(rules[typed.name], typed)
    return rules, list(map(view.stage, rules))


def _only_choice(
    view: SnapshotView, rules: Mapping[str, Rule], stages: Sequence[RecordedStage], options: Options
) -> tuple[str, str]:
    choices = [(stage, option) for stage, given in options.items() for option in given]
    if not choices:
        (rule,) = rules.values()
        parameters = rule.header.parameters
        columns = view.columns(stages[0].before if stages else None)
        choices = [(rule.name, name) for name in parameters or read_rule(rule, columns).thresholds]
    if len(choices) == 1:
        return choices[0]
    if not choices:
        raise UsageError("The rule has no threshold to sweep. Give it a parameter, such as :min_words.")
    named = (f"{stage}.{option}" if stages else option for stage, option in choices)
    raise UsageError(f"Say what to sweep: --sweep NAME, where NAME is one of {', '.join(named)}.")
