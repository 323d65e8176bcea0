"""The first run on a machine waits for the kernels, so no work is done twice in compiling them."""

import gc
import re

import numba
import numpy as np
import pytest
from helpers import BUILT_INS, prose
from numba.core import event

from calve.jobs.engines.local import LocalEngine
from calve.jobs.tasks.compile_ahead import compile_kernels, uncompiled
from calve.transforms.kernels.jit import inline, kernel, step


@inline
def _doubled(value):
    return 2 * value


@step
def _sum_from(values, start):
    total = 0
    for at in range(start, len(values)):
        total += _doubled(values[at])
    return total


@step
def _value_at(values, at):
    return values[at] + _sum_from(values, 2)


def _sums(values, start, at):
    return _sum_from(values, 0), _sum_from(values, 1), _sum_from(values, start), _value_at(values, at)


def test_a_step_is_translated_once_and_only_the_kernel_is_optimised(tmp_path, monkeypatch):
    monkeypatch.setattr("calve.transforms.kernels.jit.cache_folder", lambda _: tmp_path)
    optimised, run = [], (manager := numba.core.codegen.ll.ModulePassManager).run
    monkeypatch.setattr(manager, "run", lambda self, code, *rest: (optimised.append(str(code)), run(self, code, *rest)))
    sums, values = kernel(_sums), np.arange(1, 5)
    with event.install_recorder("numba:run_pass") as passes:
        assert sums(values, 3, 0) == (20, 18, 8, 15)

    started = [each.data for _, each in passes.buffer if each.is_start and each.data["module"] == __name__]
    lowered = sorted(each["qualname"] for each in started if each["name"].startswith("native_lowering"))
    assert lowered == ["_doubled", "_sum_from", "_sums", "_value_at"]
    assert sum(bool(re.search("define.*_sum_from", code)) for code in optimised) == 1
    assert gc.isenabled()

    # The other tests of kernels count on this.
    with pytest.raises(IndexError):
        sums(values, 0, 4)


@pytest.mark.slow
def test_the_workers_share_out_the_compiling_and_a_later_run_has_none(project, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    stages, shared_out = ["c4_clean", "near_dedup"], []

    def note_compiled(engine, function, tasks, *rest):
        yield from map_tasks(engine, function, tasks, *rest)
        if function is compile_kernels:
            shared_out.append((tasks, set((tmp_path / "cache").rglob("*.nbc"))))

    map_tasks = LocalEngine.map
    monkeypatch.setattr(LocalEngine, "map", note_compiled)
    for name in "ab":
        project.records(f"data/{name}.jsonl", [prose(ord(name))])
        project.run(*(f"use: {stage}" for stage in stages), workers=2)
    ((tasks, ahead),) = shared_out
    assert tasks == stages
    # One that was compiled for other types than a shard's would have a second file.
    kept = {file for file in (tmp_path / "cache").rglob("*.nbc") if file.name.startswith(("c4_lines.", "minhash."))}
    assert len(kept) == 2
    assert kept <= ahead


@pytest.mark.slow
def test_each_stages_sample_reaches_the_kernel_that_is_looked_for(monkeypatch, tmp_path):
    with monkeypatch.context() as on_a_new_machine:
        on_a_new_machine.setenv("NUMBA_CACHE_DIR", str(tmp_path))
        stages = uncompiled(BUILT_INS)
    for stage in stages:
        compile_kernels(stage)
    assert len(stages) == 7
    assert uncompiled(BUILT_INS) == []
