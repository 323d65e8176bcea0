"""Names the hardware that a model runs on."""

import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from calve.catalog.errors import CalveError
from calve.transforms.api.models import Hardware

CPU = "CPU"


@contextmanager
def on_gpu() -> Iterator[None]:
    """Starts CUDA, and words any failure of that or of the block. `torch.cuda.is_available` would hide the reason."""
    import torch

    try:
        torch.cuda.init()
        yield
    except Exception as error:
        raise CalveError(
            f"The stage holds a GPU, but torch {torch.__version__} cannot use it: {str(error).strip()}\n"
            "To run it on the CPU, give the stage `resources: {gpus: 0}`."
        ) from error


def device_name(hardware: Hardware) -> str:
    if not hardware.gpus:
        return cpu_name()
    import torch

    with on_gpu():
        return f"{hardware.gpus:g} x {torch.cuda.get_device_name()}"


def has_bfloat16() -> bool:
    import torch

    with on_gpu():
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))


def cpu_name() -> str:
    with suppress(OSError):
        if found := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return f"{CPU} {found[1]}"
    return f"{CPU} {platform.machine()}"
