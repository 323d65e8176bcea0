"""A worker's one model, and trials of its speed."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from calve.catalog.errors import CalveError
from calve.transforms.api.models import Hardware, Infer, Item, Output, Runner, Settings

WARM_UP_DOCUMENTS = 4


@dataclass(frozen=True)
class Loaded:
    runner: Runner
    device: str
    settings: Settings
    """The values of those that can be tuned."""
    is_tuned: bool


_loaded: dict[str, Loaded] = {}


def load_model(infer: Infer, hardware: Hardware, profiles: Mapping[str, Settings]) -> Loaded:
    """The job's settings come first, then the device's profile, and then the defaults."""
    key = repr([infer.model_id, hardware, infer.settings, profiles])
    if key not in _loaded:
        _loaded.clear()
        model = infer.model
        device = model.device(hardware)
        defaults = {name: values[0] for name, values in model.choices(hardware, infer.settings).items()}
        settings = {**defaults, **profiles.get(device, {}), **infer.settings}
        tunable = {name: settings[name] for name in defaults}
        _loaded[key] = Loaded(model.load(hardware, settings), device, tunable, device in profiles)
    return _loaded[key]


@dataclass(frozen=True)
class TrialTask:
    infer: Infer
    hardware: Hardware
    items: Sequence[Item]


@dataclass(frozen=True)
class Tried:
    device: str
    choices: Mapping[str, Sequence[object]]
    settings: Settings
    seconds: float = 0
    outputs: Sequence[Output] = ()
    failure: str | None = None


def try_settings(task: TrialTask) -> Tried:
    model = task.infer.model
    about = model.device(task.hardware), model.choices(task.hardware, task.infer.settings)
    try:
        loaded = load_model(task.infer, task.hardware, {})
        # On other documents than the timed ones, or a cache of prefixes would hold the answers.
        list(loaded.runner(task.items[:WARM_UP_DOCUMENTS]))
        began = time.perf_counter()
        outputs = [
            output for found in loaded.runner(task.items[WARM_UP_DOCUMENTS:]) for output in found if not output.piece
        ]
        return Tried(*about, loaded.settings, time.perf_counter() - began, outputs)
    except CalveError as error:
        return Tried(*about, {}, failure=str(error))
