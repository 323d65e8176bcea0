"""Has a stage's kernels compiled before its turn, by giving it one sentence."""

from collections.abc import Container

import pyarrow as pa

from calve.transforms.dedup.signatures import signatures_of
from calve.transforms.installed_stages import installed_stage
from calve.transforms.kernels.cache_folders import awaits_compiling

_KERNELS = {
    "text_signals": "counts",
    "extract": "html_outline",
    "redpajama_signals": "redpajama",
    "c4_clean": "c4_lines",
    "language": "fasttext_predict",
    "language_and_script": "langid_predict",
    "near_dedup": "minhash",
}
"""The stages with large kernels, in the order in which workers take them, and the module of each one's main kernel."""


def uncompiled(stages: Container[object]) -> list[str]:
    return [stage for stage, module in _KERNELS.items() if stage in stages and awaits_compiling(module)]


def compile_kernels(stage: str) -> None:
    function = installed_stage(stage).function
    sample = pa.table({"id": ["1"], "text": ["<p>This is a plain sentence in English.</p>"], "text_format": ["html"]})
    if stage == "near_dedup":
        signatures_of(sample, function().signature)
    else:
        function(sample)
