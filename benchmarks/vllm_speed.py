"""On a GPU: a `synthesize` stage's speed under each setting that `calve tune` tries, beside the untuned ones."""

import json
import sys
import tempfile
from pathlib import Path

from common import arguments, print_table

import calve
from calve.jobs.engines.local import visible_gpus
from calve.jobs.models.tuning import describe


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--draft-model")
    options = parser.parse_args()
    if not visible_gpus():
        sys.exit("This benchmark needs an NVIDIA GPU.")
    with tempfile.TemporaryDirectory() as name:
        given = {"model": options.model, "draft_model": options.draft_model, "max_tokens": 512}
        Path(name, "job.yaml").write_text(json.dumps({"stages": [{"use": "synthesize", "with": given}]}))
        corpus = calve.Corpus("web", warehouse=Path(name, "warehouse"))
        tuning = corpus.tune("synthesize", job=Path(name, "job.yaml"), inputs=options.data, sample=1024)
    first = tuning.trials[0].documents_per_second
    rows = [
        [describe(each.settings), each.refused or f"{each.documents_per_second / first:.2f}"] for each in tuning.trials
    ]
    print(f"{tuning.device}; the first trial did {first:.1f} documents a second\n")
    print_table(["Settings", "Times the first"], rows)


if __name__ == "__main__":
    main()
