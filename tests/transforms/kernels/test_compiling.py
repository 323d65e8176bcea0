"""The first run on a machine waits for the kernels, so no work is done twice in compiling them."""

import gc
import re

import numba
import numpy as np
import pytest
from numba.core import event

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
    monkeypatch.setattr("calve.transforms.kernels.jit._cache_folder", lambda _: str(tmp_path))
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
