"""An ablation from its request to its record."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from calve.catalog.counting import amount
from calve.catalog.errors import UsageError
from calve.catalog.refs import Ref
from calve.catalog.storage import fingerprint
from calve.jobs.ablation.arms import MOST_ARMS, Arm, random_drop, read_arm
from calve.jobs.ablation.comparing import arm_result, compare
from calve.jobs.ablation.evaluation import Evaluation, read_evaluations, searched_items
from calve.jobs.ablation.exams import exam_id, exam_of
from calve.jobs.ablation.presets import preset_of, seeds_from
from calve.jobs.ablation.runs import Trainer, run_all
from calve.jobs.ablation.sampling import Sampler
from calve.jobs.ablation.vocabulary import byte_tokenizer, learned_tokenizer, stored_encoder
from calve.jobs.engines.exchanging import scratch_in
from calve.jobs.engines.pools import SHUFFLE, EnginePools
from calve.jobs.engines.protocol import Resources
from calve.jobs.evidence.records import record_ablation
from calve.jobs.evidence.results import Ablation, EvaluationSet
from calve.jobs.evidence.verdict import worded
from calve.jobs.export.store import WorkStore
from calve.jobs.export.tokens import Encoder, tokenizer_files
from calve.jobs.progress import Progress
from calve.tables.corpus import CorpusTables
from calve.transforms.extras import require_installed
from calve.transforms.kernels.overlap import has_grams
from calve.transforms.stages.decontaminate import MIN_WORDS, NGRAM
from calve.transforms.text.tokenizer import find_tokenizer


@dataclass(frozen=True)
class AblationRequest:
    arms: Sequence[Ref]
    evaluations: Sequence[str]
    fields: Sequence[str]
    random_drop: bool
    preset: str | None
    tokenizer: str | None
    tokens: int | str | None
    seeds: int | None
    seed: int


def ablate(corpus: CorpusTables, request: AblationRequest, pools: EnginePools, progress: Progress) -> Ablation:
    if not 2 <= len(request.arms) <= MOST_ARMS:
        raise UsageError(f"An ablation compares 2 to {MOST_ARMS} arms, as in: calve ablate v1 v2 --eval held-out.jsonl")
    seeds = seeds_from(request.seed, request.seeds)
    evaluations = read_evaluations(request.evaluations, request.fields)
    corpus.documents.refresh()
    arms = [read_arm(corpus, each) for each in request.arms]
    pairs = list(itertools.combinations(range(len(arms)), 2))
    rivalries = len(pairs)
    if request.random_drop:
        control, smallest = random_drop(arms)
        pairs.append((len(arms), arms.index(smallest)))
        arms.append(control)
    require_installed("torch", "transformers", extra="models", purpose="An ablation")
    engine, allocation = pools.allocate(Resources(), None, uses_gpu=request.preset != "cpu")
    preset = preset_of(request.preset or ("gpu" if allocation.gpus else "cpu"), request.tokens)
    if request.preset == "gpu" and not allocation.gpus and request.tokens is None:
        raise UsageError(
            "There is no GPU here, and the preset gpu would take weeks. Use --engine ray, or few --tokens."
        )
    for warning in _warnings(evaluations):
        progress.warn(warning)

    sampler_with = partial(Sampler, pools.engine_for(SHUFFLE), searched_items(evaluations), preset)
    with scratch_in(corpus.work_folder) as scratch:
        progress.begin("making the tokenizer", 0)
        store = WorkStore(scratch.claim())
        with stored_encoder(store, _tokenizer(request.tokenizer, arms, store, sampler_with)) as encoder:
            exams = {each.name: exam_of(each, encoder, preset) for each in evaluations}
            sets = {name: exam_id(exam) for name, exam in exams.items()}
            trainer = Trainer(engine, allocation, {sets[name]: exam for name, exam in exams.items()})
            runs, trained = run_all(corpus, arms, seeds, sampler_with(store, encoder), trainer, progress)

    names = [arm.name for arm in arms]
    trainings = [(arm.snapshot_id, [run.run_id for run in own]) for arm, own in zip(arms, runs, strict=True)]
    ablation = Ablation(
        ablation_id=fingerprint(sorted(trainings))[:16],
        winner=None,
        verdict="",
        notes=(),
        arms=tuple(arm_result(arm, own, sets) for arm, own in zip(arms, runs, strict=True)),
        comparisons=tuple(compare((names[a], names[b]), runs[a], runs[b], sets, rivalries) for a, b in pairs),
        sets=tuple(
            EvaluationSet(e.name, e.is_named, e.kind, len(e.items), exams[e.name].whole.bytes) for e in evaluations
        ),
        parameters=runs[0][0].trained.parameters,
        tokens=preset.tokens,
        seeds=tuple(seeds),
        runs_trained=len(trained),
        training_seconds=sum(each.training_seconds for each in trained),
    )
    record_ablation(corpus, ablation := worded(ablation))
    return ablation


def _warnings(evaluations: Sequence[Evaluation]) -> Iterator[str]:
    for each in evaluations:
        if each.unscored > 0:
            yield f"{each.name} has {amount(each.unscored, 'records')} with no text or no answer, left out."
        longest = pa.array([max(item.texts, key=len, default="") for item in each.items], pa.large_string())
        if short := len(longest) - int(has_grams(longest, NGRAM, MIN_WORDS).sum()):
            too_short = f"too short to look for, with under {MIN_WORDS} words"
            if short == len(longest):
                raise UsageError(f"Every item of {each.name} is {too_short}, so they cannot be kept out of the arms.")
            yield f"{each.name} has {amount(short, 'items')} {too_short}. An arm may hold such an item."


def _tokenizer(
    name: str | None, arms: Sequence[Arm], store: WorkStore, sampler_with: Callable[[WorkStore, Encoder], Sampler]
) -> dict[str, bytes]:
    """It is learned from the oldest snapshot, so that a baseline's runs serve for every later rival."""
    if name is not None:
        return tokenizer_files(find_tokenizer(name), (), None)
    oldest = min(arms, key=lambda arm: arm.request.snapshot.sequence_number or 0)
    with stored_encoder(own := WorkStore(store.location / "bytes"), byte_tokenizer()) as encoder:
        # Preference pairs cannot be packed, and the arm's own selection may be there to leave them out.
        unselected = f"{oldest.snapshot_id} where category IS DISTINCT FROM 'dpo'"
        whole = read_arm(oldest.request.corpus, unselected) if oldest.selection else oldest
        return learned_tokenizer(sampler_with(own, encoder), replace(whole, name=oldest.name))
