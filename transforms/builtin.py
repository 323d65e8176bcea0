"""The transforms that a job names with `use:`.

A version stands for the code in a stage's fingerprint. Raise it whenever the same input would give another result.
"""

from collections.abc import Callable

from calve.transforms.c4_clean import c4_clean
from calve.transforms.contract import Transform
from calve.transforms.dedup import Dedup, MinHash, exact_dedup, near_dedup
from calve.transforms.language import language
from calve.transforms.text_signals import text_signals

TRANSFORMS: dict[str, Transform] = {"language": language, "text_signals": text_signals, "c4_clean": c4_clean}
DEDUPS: dict[str, Callable[..., Dedup]] = {"exact_dedup": exact_dedup, "near_dedup": near_dedup}
VERSIONS = {"language": 1, "text_signals": 1, "c4_clean": 1, "exact_dedup": 1, "near_dedup": MinHash.version}
