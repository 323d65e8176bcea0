"""The sizes of an ablation."""

from dataclasses import replace

from calve.catalog.errors import UsageError, suggestion
from calve.jobs.spec.amounts import COUNTS, read_amount
from calve.transforms.models.proxy import CURVE_POINTS, Preset

PRESETS = {
    "cpu": Preset(
        layers=2,
        width=64,
        heads=2,
        vocabulary=4096,
        context=32,
        batch=16,
        learning_rate=1e-2,
        initial_spread=0.08,
        tokens=900_000,
        scored_bytes=64_000,
    ),
    "gpu": Preset(
        layers=8,
        width=384,
        heads=6,
        vocabulary=16384,
        context=1024,
        batch=32,
        learning_rate=2e-3,
        initial_spread=0.02,
        tokens=1_001_000_000,
        scored_bytes=2_000_000,
    ),
}
SEEDS = 5
_MOST_SEEDS, _MOST_TOKENS = 100, 2 * 10**10


def preset_of(name: str, tokens: int | str | None) -> Preset:
    """Its tokens are rounded down to whole steps."""
    if name not in PRESETS:
        raise UsageError(f"There is no preset '{name}'. {suggestion(name, PRESETS)}")
    preset = PRESETS[name]
    step = preset.batch * preset.context
    asked = preset.tokens if tokens is None else read_amount(str(tokens), COUNTS)
    if asked is None or not step * CURVE_POINTS <= asked <= _MOST_TOKENS:
        raise UsageError(f"--tokens is a number from {step * CURVE_POINTS:,} to 20B, such as 500k or 2B.")
    return replace(preset, tokens=asked // step * step)


def seeds_from(first: int, count: int | None) -> range:
    count = SEEDS if count is None else count
    if not 2 <= count <= _MOST_SEEDS:
        raise UsageError(f"--seeds is from 2 to {_MOST_SEEDS}. One seed gives no interval.")
    if not 0 <= first < 2**62:
        raise UsageError("--seed is a whole number, 0 or more.")
    return range(first, first + count)
