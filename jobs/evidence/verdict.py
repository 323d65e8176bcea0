"""Puts an ablation's figures into words."""

import string
from collections.abc import Iterator
from dataclasses import replace

from calve.catalog.counting import amount
from calve.jobs.evidence.results import ANSWERS, Ablation, Comparison, Estimate

NO_DIFFERENCE = "no detectable difference"
_RANKING_PARAMETERS, _RANKING_TOKENS = 10**7, 10**9
_MEETS_COPIES = 0.5
_FEW_BYTES = 2000


def worded(ablation: Ablation) -> Ablation:
    """With the `winner`, the `verdict` and the `notes` that follow from its figures."""
    rivals = sorted((arm for arm in ablation.arms if not arm.is_control), key=lambda arm: arm.score.mean)
    controls = {arm.name for arm in ablation.arms if arm.is_control}
    best = rivals[0].name
    own = [each for each in ablation.comparisons if best in (each.first, each.second) and each.first not in controls]
    if ties := [each for each in own if each.better != best]:
        winner, tie = None, max(ties, key=lambda each: each.detectable)
        verdict = (
            f"There is {NO_DIFFERENCE} between {tie.first} and {tie.second}. "
            f"The smallest that this ablation could have seen is {tie.detectable:.4f} bits per byte."
        )
    else:
        winner, closest = best, min(own, key=lambda each: abs(each.difference.mean))
        low, high = sorted([abs(closest.difference.low), abs(closest.difference.high)])
        verdict = (
            f"{best} wins. It beats {_other(closest, best)} by {abs(closest.difference.mean):.4f} bits per byte "
            f"({low:.4f} to {high:.4f}). The smallest difference that this ablation could have seen is "
            f"{closest.detectable:.4f}."
        )
    ablation = replace(ablation, winner=winner, verdict=verdict)
    return replace(ablation, notes=tuple(dict.fromkeys(_notes(ablation, controls))))


def method(ablation: Ablation) -> str:
    return (
        f"Each arm trained a model of {ablation.parameters:,} parameters on {ablation.tokens:,} tokens, with "
        f"{len(ablation.seeds)} seeds. Scores are bits per byte, so lower is better. The intervals are of 95%."
    )


def letter(ablation: Ablation, name: str) -> str:
    return string.ascii_uppercase[[arm.name for arm in ablation.arms].index(name)]


def score_table(ablation: Ablation) -> tuple[list[str], list[list[str]]]:
    """Each arm's scores, and then each difference."""
    names = [each.name + " (answers)" * (each.kind == ANSWERS) for each in ablation.sets]
    means, rows = int(len(names) > 1), []
    for arm in ablation.arms:
        scores = map(with_interval, [*arm.scores.values(), *[arm.score] * means])
        rows.append([letter(ablation, arm.name), *scores, f"{arm.documents:,}", arm.name])
    for each in ablation.comparisons:
        found = (with_interval(one, "+") for one in [*each.differences.values(), *[each.difference] * means])
        rows.append([f"{letter(ablation, each.second)} - {letter(ablation, each.first)}", *found, "", ""])
    return ["", *names, *["mean of the sets"] * means, "documents", "arm"], rows


def with_interval(estimate: Estimate, sign: str = "") -> str:
    return f"{estimate.mean:{sign}.4f} ± {estimate.high - estimate.mean:.4f}"


def would_repeat(name: str, epochs: float) -> str:
    return f"{name} is too small for so many tokens, so each run reads some of its documents {epochs:.2f} times."


def _other(comparison: Comparison, name: str) -> str:
    return comparison.second if comparison.first == name else comparison.first


def _notes(ablation: Ablation, controls: set[str]) -> Iterator[str]:
    arms = {arm.name: arm for arm in ablation.arms}
    for each in ablation.comparisons:
        if each.first in controls:
            outcomes = {
                each.second: "is better than a random drop of the same size, so what it left out matters",
                each.first: "is worse than a random drop of the same size",
                None: "cannot be told from a random drop of the same size",
            }
            yield f"{each.second} {outcomes[each.better]}."
            continue
        if each.is_same_data:
            yield f"{each.first} and {each.second} gave every run the same tokens."
        if each.better not in (None, ablation.winner):
            yield f"{each.better} is better than {_other(each, each.better or '')}."
        wins = [[name for name, found in each.differences.items() if found.sign == sign] for sign in (1, -1)]
        if all(wins) or (any(wins) and each.better is None):
            for name, sets in zip((each.first, each.second), wins, strict=True):
                if sets:
                    yield f"On {', '.join(sets)} alone, {name} is better than {_other(each, name)}."
        pair = arms[each.first], arms[each.second]
        if set(pair[0].dedups) != set(pair[1].dedups) and (read := min(arm.epochs for arm in pair)) < _MEETS_COPIES:
            yield (
                f"{each.first} and {each.second} differ by dedup, but a run reads only {read * 100:.2g}% of the "
                "larger. It seldom meets a document's copy, so this says little about the dedup. Raise --tokens."
            )
    yield from (would_repeat(arm.name, arm.epochs) for arm in ablation.arms if arm.epochs > 1)
    for small in (each for each in ablation.sets if each.scored_bytes < _FEW_BYTES):
        yield f"{small.name} has only {amount(small.scored_bytes, 'bytes')} to score, so it says little of other texts."
    proxies = "The smallest proxies that have been shown to rank data as large models do"
    sizes = "10 to 30 million parameters and 1 to 3 billion tokens"
    if ablation.parameters < _RANKING_PARAMETERS or ablation.tokens < _RANKING_TOKENS:
        yield f"A model this small shows fit to the evaluation texts, and gross damage. {proxies} have {sizes}."
    else:
        yield f"A small model shows fit to the evaluation texts, and gross damage. {proxies} have {sizes}, as this has."
