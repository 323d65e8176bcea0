"""Makes the export that one run trains on.

An export with a budget draws documents in the order of a hash, after tokenising them all. Here only those at the start
of that order are tokenised, so the cost follows the budget and not the corpus.
"""

import math
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from calve.catalog.errors import UsageError
from calve.catalog.storage import remove_folder
from calve.jobs.ablation.arms import Arm
from calve.jobs.engines.protocol import Engine
from calve.jobs.export.build import BuildContext, build, group_sizes
from calve.jobs.export.request import ExportRequest
from calve.jobs.export.shuffle import FOR_THE_DRAW
from calve.jobs.export.store import WorkStore
from calve.jobs.export.tokens import Encoder
from calve.jobs.progress import Progress
from calve.jobs.tasks.proxy_run import uncontaminated
from calve.sql.duck import quote_text
from calve.tables.export_manifest import content_digest
from calve.transforms.models.proxy import Preset
from calve.transforms.selection.benchmark_items import Items

_PILOT_DOCUMENTS = 200
_FEWEST_CANDIDATES = 30
"""Of fewer, a seed might draw none that fits."""
_MARGIN = 1.4
"""For the error of a pilot's estimate."""
_SLACK = 1.02
"""Whole documents never quite fill a budget."""
_MOST_EPOCHS = 400


@dataclass(frozen=True)
class Sampler:
    engine: Engine
    held_out: Items
    preset: Preset
    store: WorkStore
    """It holds the tokenizer, and a folder for each export."""
    encoder: Encoder

    def place(self) -> BuildContext:
        own = self.store.location / uuid.uuid4().hex
        return BuildContext(self.engine, Progress(), own / "scratch", self.store, WorkStore(own))


@dataclass(frozen=True)
class Sample:
    shards: list[str]
    digest: str
    epochs: float


def group_tokens(sampler: Sampler, arm: Arm) -> dict[str, float]:
    """About how many tokens each group has, repeats included. It does not depend on the seeds that are still to run."""
    shares = {name: min(1, _PILOT_DOCUMENTS / (arm.kept * group.documents)) for name, group in arm.groups.items()}
    while True:
        place = sampler.place()
        sizes = group_sizes(_request(sampler, arm, 0, shares, None), sampler.encoder, place)
        remove_folder(place.scratch)
        if not (lacking := [name for name in shares if not sizes.get(name)]):
            return {name: sizes[name] / shares[name] * group.mean_repeat for name, group in arm.groups.items()}
        if any(shares[name] == 1 for name in lacking):
            raise UsageError(
                f"The arm '{arm.name}' has nothing left to train on: its documents overlap the evaluation texts, which "
                "are kept out, or they give no tokens. Evaluate on texts that are not in the corpus."
            )
        shares |= {name: min(1, shares[name] * 8) for name in lacking}


def draw_sample(sampler: Sampler, arm: Arm, tokens: Mapping[str, float], seed: int) -> Sample:
    """`tokens` are those of `group_tokens`."""
    needed, mix = sampler.preset.tokens, arm.request.options.mix or dict.fromkeys(arm.groups, 1)
    weights = {name: mix[name] / math.fsum(mix.values()) for name in arm.groups}
    if any(needed * weights[name] > _MOST_EPOCHS * tokens[name] for name in weights):
        raise UsageError(
            f"The arm '{arm.name}' is far too small: it would be read over {_MOST_EPOCHS} times. Lower --tokens."
        )
    # Each group's part must have room for a few of its documents.
    least = (
        4 * tokens[name] / (arm.kept * g.documents * g.mean_repeat) / weights[name] for name, g in arm.groups.items()
    )
    budget, margin = math.ceil(max(needed * _SLACK, *least)), _MARGIN
    while True:
        # A document's copies are spread over the whole order, so the start of it holds more documents.
        wanted = {name: budget * weights[name] * group.most_repeats for name, group in arm.groups.items()}
        shares = {
            name: min(1, max(margin * wanted[name] / tokens[name], _FEWEST_CANDIDATES / (arm.kept * group.documents)))
            for name, group in arm.groups.items()
        }
        place = sampler.place()
        built = build(_request(sampler, arm, seed, shares, budget), sampler.encoder, place)
        remove_folder(place.scratch)
        available = {each["group"]: each["available"] for each in built.contents["mix"]}
        if any(shares[name] < 1 and available[name] < wanted[name] for name in wanted):
            margin *= 2
        elif built.contents["tokens"] < needed:
            budget *= 2
        else:
            assert isinstance(place.store, WorkStore)
            names = (name for shard in built.folders[0]["shards"] for name in shard["files"])
            epochs = max(needed * weights[name] * shares[name] / available[name] for name in weights)
            return Sample([str(place.store.location / name) for name in names], content_digest(built.folders), epochs)


def _request(sampler: Sampler, arm: Arm, seed: int, shares: Mapping[str, float], budget: int | None) -> ExportRequest:
    limits = " ".join(f"WHEN {quote_text(name)} THEN {float(share):e}" for name, share in shares.items())
    query = f"""SELECT * FROM ({arm.request.selection.sql})
        WHERE hash_fraction({FOR_THE_DRAW.key}, {seed}) < CASE mix_group {limits} END
            AND hash_fraction('drop:' || id, {seed}) < {float(arm.kept):e}"""
    selection = replace(arm.request.selection, sql=query, screen=partial(uncontaminated, sampler.held_out))
    changes = {"tokenizer": sampler.encoder.tokenizer.name, "sequence_length": sampler.preset.context}
    options = arm.request.options.model_copy(update=changes | {"seed": seed, "tokens": budget, "max_epochs": 1000})
    return replace(arm.request, options=options, selection=selection)
