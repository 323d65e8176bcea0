"""Names the hardware that a model runs on."""

import platform
import re
from contextlib import suppress
from pathlib import Path

from calve.transforms.models.contract import Hardware

CPU = "CPU"


def has_cuda(hardware: Hardware) -> bool:
    if not hardware.gpus:
        return False
    import torch

    return bool(torch.cuda.is_available())


def device_name(hardware: Hardware) -> str:
    if has_cuda(hardware):
        import torch

        return f"{hardware.gpus:g} x {torch.cuda.get_device_name()}"
    return cpu_name()


def cpu_name() -> str:
    with suppress(OSError):
        if found := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return f"{CPU} {found[1]}"
    return f"{CPU} {platform.machine()}"
