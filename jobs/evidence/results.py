"""What an ablation found. Every score is in bits per byte, so lower is better."""

from dataclasses import dataclass

from calve.catalog.printing import printed

TEXTS, ANSWERS = "texts", "answers"


@dataclass(frozen=True)
class Estimate:
    """A mean over the seeds, and its 95% interval."""

    mean: float
    low: float
    high: float

    @property
    def sign(self) -> int:
        """0 if the interval holds nought."""
        return (self.low > 0) - (self.high < 0)


@dataclass(frozen=True)
class EvaluationSet:
    name: str
    is_named: bool
    """By the user. Others never read a name that is a file's."""
    kind: str
    """`texts`, or `answers`, of which each is scored after its question."""
    items: int
    scored_bytes: int


@dataclass(frozen=True)
class ArmResult:
    name: str
    """As it was given."""
    public_name: str
    """What others read. A tag may be named after a customer, and SQL may quote documents."""
    snapshot_id: int
    is_control: bool
    """Whether it is the arm that drops documents at random."""
    documents: int
    """Before those that overlap the evaluation texts are kept out."""
    epochs: float
    """How much of the arm one run read. For a mix, how much of its scarcest group."""
    dedups: tuple[str, ...]
    """A hash for each dedup stage that changed it."""
    score: Estimate
    """The mean of the evaluation sets."""
    scores: dict[str, Estimate]
    curves: dict[str, tuple[float, ...]]
    """At even steps of the training, on a part of each set."""


@dataclass(frozen=True)
class Comparison:
    """A difference is the second arm's score less the first's, seed by seed."""

    first: str
    second: str
    difference: Estimate
    differences: dict[str, Estimate]
    detectable: float
    """The smallest true difference that it would have seen four times in five."""
    is_same_data: bool

    @property
    def better(self) -> str | None:
        return {1: self.first, -1: self.second}.get(self.difference.sign)


@printed
@dataclass(frozen=True)
class Ablation:
    """`winner` is the arm, as it was given, that beat every other one, or None."""

    ablation_id: str
    winner: str | None
    verdict: str
    notes: tuple[str, ...]
    arms: tuple[ArmResult, ...]
    comparisons: tuple[Comparison, ...]
    sets: tuple[EvaluationSet, ...]
    parameters: int
    tokens: int
    """Of each run."""
    seeds: tuple[int, ...]
    runs_trained: int
    """By this command. The others were stored."""
    training_seconds: float
    """That those runs spent on their steps, added up."""
