"""Where compiled kernels are kept. It imports no numba, so that a driver can look there."""

import hashlib
import os
import re
import sys
from functools import cache
from pathlib import Path


def _sources(path: Path, found: dict[Path, str]) -> dict[Path, str]:
    """The text of a file, and of every file of this folder that it leads to by imports."""
    found[path] = path.read_text(encoding="utf-8")
    for imported in re.findall(r"^from calve\.transforms\.kernels\b((?:[^(\n]|\([^)]*\))*)", found[path], re.MULTILINE):
        for name in re.findall(r"\w+", imported):
            other = Path(__file__).with_name(f"{name}.py")
            if other not in found and other.is_file():
                _sources(other, found)
    return found


@cache
def _key(file: Path) -> str:
    # numba watches only the file that defines a function, so it would keep callers of a changed kernel.
    sources = "".join(sorted(_sources(file, {}).values()))
    return hashlib.sha256(f"{sources}{os.environ.get('NUMBA_BOUNDSCHECK')}{sys.version}".encode()).hexdigest()[:16]


def cache_folder(file: Path) -> Path:
    root = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(root, "calve", f"kernels-{_key(file)}")


def awaits_compiling(module: str) -> bool:
    """Whether no kernel of this module is kept, although one could be."""
    folder = cache_folder(Path(__file__).with_name(f"{module}.py"))
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK) and not any(folder.glob(f"*/{module}.*.nbc"))
