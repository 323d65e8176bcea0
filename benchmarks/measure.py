"""Runs a command, then prints its CPU-seconds and the peak bytes of its largest process and of all of them together.

It is a program of its own because a child starts with its parent's peak memory. It reads /proc, so it needs Linux.
"""

import resource
import subprocess
import sys
from contextlib import suppress
from pathlib import Path


def resident_bytes(pid: int) -> int:
    """Of a process and its descendants."""
    with suppress(OSError):  # It has just ended.
        children = "".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")).split()
        own = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * resource.getpagesize()
        return own + sum(resident_bytes(int(child)) for child in children)
    return 0


if __name__ == "__main__":
    process, together = subprocess.Popen(sys.argv[1:]), 0
    while process.returncode is None:
        together = max(together, resident_bytes(process.pid))
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.1)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"\n{usage.ru_utime + usage.ru_stime} {usage.ru_maxrss * 1024} {together}")
    sys.exit(process.returncode)
