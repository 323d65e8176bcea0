"""Sums up the runs of each arm, and of each pair of arms."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from calve.jobs.ablation.arms import Arm, dedups_of, public_name
from calve.jobs.ablation.intervals import detectable, differences, estimate
from calve.jobs.ablation.runs import Run
from calve.jobs.evidence.results import ArmResult, Comparison


def arm_result(arm: Arm, runs: Sequence[Run], sets: Mapping[str, str]) -> ArmResult:
    """`sets` has each evaluation set's hash by its name."""
    curves = {name: zip(*(run.trained.curves[key] for run in runs), strict=True) for name, key in sets.items()}
    return ArmResult(
        name=arm.name,
        public_name=public_name(arm),
        snapshot_id=arm.snapshot_id,
        is_control=arm.kept < 1,
        documents=arm.documents,
        epochs=fmean(run.epochs for run in runs),
        dedups=dedups_of(arm),
        score=estimate(_scores(runs, *sets.values())),
        scores={name: estimate(_scores(runs, key)) for name, key in sets.items()},
        curves={name: tuple(map(fmean, points)) for name, points in curves.items()},
    )


def compare(
    names: tuple[str, str], first: Sequence[Run], second: Sequence[Run], sets: Mapping[str, str], pairs: int
) -> Comparison:
    """It is one of so many `pairs`."""
    means = _scores(first, *sets.values()), _scores(second, *sets.values())
    return Comparison(
        *names,
        estimate(differences(*means), pairs),
        {name: estimate(differences(_scores(first, key), _scores(second, key)), pairs) for name, key in sets.items()},
        detectable(*means, pairs),
        [run.run_id for run in first] == [run.run_id for run in second],
    )


def _scores(runs: Sequence[Run], *keys: str) -> list[float]:
    return [fmean(run.trained.bits_per_byte[key] for key in keys) for run in runs]
