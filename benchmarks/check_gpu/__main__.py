"""Checks calve's model runners on this machine's GPU, or without one on its CPU. Exits with 1 if a check fails."""

import argparse
import gc
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Iterator
from pathlib import Path

import torch
import transformers

from benchmarks.check_gpu import scorers, seeded
from calve.catalog.errors import CalveError
from calve.transforms.api.models import Hardware
from calve.transforms.models.devices import device_name

_ON_A_GPU, _ON_A_CPU = scorers.Scale(None, 32, 4096), scorers.Scale(1, 4, 16)
_MARKS = {True: "ok", False: "FAILED", None: ""}


def has_gpu() -> bool:
    """Also one that torch cannot use, since that must not pass as a machine without any."""
    listed = subprocess.run(["nvidia-smi", "-L"], capture_output=True).stdout if shutil.which("nvidia-smi") else b""
    return torch.cuda.is_available() or (listed.startswith(b"GPU ") and os.environ.get("CUDA_VISIBLE_DEVICES") != "")


def findings(task: str, hardware: Hardware, folder: Path) -> Iterator[scorers.Finding]:
    """An error ends only its own task: time on a GPU is too dear to lose the others."""
    scale = _ON_A_GPU if hardware.gpus else _ON_A_CPU
    try:
        if task == "generate":
            from benchmarks.check_gpu import generation  # It needs packages that come with vLLM.

            yield from generation.check(hardware, scale, folder)
        else:
            yield from scorers.check(task, hardware, scale, folder)
    except Exception:
        yield traceback.format_exc(), False


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(seeded.NAMES))
    only, hardware = parser.parse_args().only, Hardware(torch.get_num_threads(), int(has_gpu()))
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        print(f"{device_name(hardware)}; torch {torch.__version__}; transformers {transformers.__version__}")
    except CalveError as error:
        sys.exit(str(error))
    if not hardware.gpus:
        print("There is no GPU, so this runs on the CPU, with one layer of each model and a few texts.")
    has_vllm, failures = importlib.util.find_spec("vllm") is not None, 0
    for task in [only] if only else seeded.NAMES:
        print(f"\n{task}, with seeded weights of {seeded.NAMES[task]}", flush=True)
        if task == "generate" and not only and not (has_vllm and hardware.gpus):
            print(f"  {'skipped':8}vLLM {'needs a GPU' if has_vllm else 'is not installed'}")
            continue
        with tempfile.TemporaryDirectory() as folder:
            for line, is_met in findings(task, hardware, Path(folder)):
                print(f"  {_MARKS[is_met]:8}{line}", flush=True)
                failures += is_met is False
        gc.collect()
        torch.cuda.empty_cache()
    place = "on the GPU." if hardware.gpus else "on the CPU. Nothing ran on a GPU."
    print(f"\n{f'{failures} of the checks failed' if failures else 'Every check passed'} {place}")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
