"""A table of counts stands in for an ablation's network. It learns which byte follows which."""

from contextlib import contextmanager

import numpy as np
import pytest

from calve.jobs.ablation import ablate
from calve.jobs.engines.local import LocalEngine
from calve.jobs.tasks import proxy_run
from calve.transforms.models.proxy import UNSCORED, Trained, batches_of


def counted(sequences, exams, preset, vocab_size, seed, device, advance):
    rows = batches_of(sequences, preset).reshape(-1, preset.context)
    counts = np.full((vocab_size, vocab_size), 0.01)
    np.add.at(counts, (rows[:, :-1], rows[:, 1:]), 1)
    bits = -np.log2(counts / counts.sum(axis=1, keepdims=True))

    def score(windows):
        scored = windows.labels != UNSCORED
        return float(bits[windows.inputs[scored], windows.labels[scored]].sum() / windows.bytes)

    counted.seen.append((seed, rows.size, sequences))
    scores = {name: score(exam.whole) for name, exam in exams.items()}
    return Trained(counts.size, scores, {name: [each + 2, each + 1, each] for name, each in scores.items()}, 1.0)


@contextmanager
def counts_for_networks():
    in_this_process, counted.seen = LocalEngine.map, []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(proxy_run, "train_proxy", counted)
        patch.setattr(ablate, "require_installed", lambda *_, **__: None)
        patch.setattr(LocalEngine, "map", lambda self, function, tasks, _=None: in_this_process(self, function, tasks))
        yield
