"""Finds names and places with a model of the user's choice: a spaCy pipeline, or a transformers token classifier."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import lru_cache
from itertools import chain
from pathlib import Path

from calve.catalog.errors import UsageError
from calve.transforms.extras import require, require_installed
from calve.transforms.hub import ModelFiles
from calve.transforms.pii.kinds import LOCATION, ORGANIZATION, PERSON
from calve.transforms.pii.windows import Span

_KINDS = {
    **dict.fromkeys(["PER", "PERSON"], PERSON),
    **dict.fromkeys(["LOC", "LOCATION", "GPE", "FAC"], LOCATION),
    **dict.fromkeys(["ORG", "ORGANIZATION"], ORGANIZATION),
}
_SPACY_SCORE = 0.85
"""spaCy gives no scores. This is the one that Presidio gives its matches."""
_LONGEST_PIECE = 1500
_PIECE_ENDS = tuple(re.compile(end, re.DOTALL) for end in (r".*\n\n", r".*(?:\w{4}[.!?]\s|。)", r".*\n", r".*\s"))

_Tag = Callable[[str], Iterable[tuple[int, int, str, float]]]


def kinds_of(model: ModelFiles) -> set[str]:
    """The kinds that it can find. This loads no weights."""
    is_spacy = (model.here() / "config.cfg").is_file()
    try:
        about = json.loads((model.here() / ("meta.json" if is_spacy else "config.json")).read_bytes())
        labels = [*chain(*about["labels"].values())] if is_spacy else [*about["id2label"].values()]
    except (OSError, ValueError, KeyError, TypeError):
        raise UsageError(
            f"{model.here()} is neither a spaCy pipeline nor a transformers model for token classification."
        ) from None
    if not is_spacy:
        require_installed("torch", "transformers", extra="ner", purpose="This model")
    return {kind for label in labels if (kind := _kind(label))}


def name_spans(text: str, model: ModelFiles, kinds: Collection[str], least: float) -> Iterator[Span]:
    # One piece at a time: in a batch, a text's scores would depend on its neighbours, and so on its shard.
    for offset, piece in _pieces(text):
        for start, stop, label, score in _tagger(model)(piece) if any(map(str.isalpha, piece)) else ():
            if (kind := _kind(label)) in kinds and score >= least:
                yield Span(offset + start, offset + stop, kind)


def _kind(label: str) -> str:
    return _KINDS.get(label.upper().rpartition("-")[2], "")


def _pieces(text: str) -> Iterator[tuple[int, str]]:
    start = 0
    while start < len(text):
        stop = start + _LONGEST_PIECE
        if stop < len(text):
            ends = (end.match(text, start + _LONGEST_PIECE // 2, stop) for end in _PIECE_ENDS)
            stop = next((end.end() for end in ends if end), stop)
        yield start, text[start:stop]
        start = stop


@lru_cache(maxsize=1)
def _tagger(model: ModelFiles) -> _Tag:
    return _spacy(model.here()) if (model.here() / "config.cfg").is_file() else _transformers(model.here())


def _spacy(folder: Path) -> _Tag:
    import spacy

    pipeline = spacy.load(folder, exclude=["tagger", "morphologizer", "attribute_ruler", "lemmatizer"])
    return lambda text: [(name.start_char, name.end_char, name.label_, _SPACY_SCORE) for name in pipeline(text).ents]


def _transformers(folder: Path) -> _Tag:
    # Not through Presidio's recognizer for these models, which takes a failure for a text without names.
    transformers = require("transformers", extra="ner", purpose="This model")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    pipeline = transformers.pipeline("token-classification", str(folder), aggregation_strategy="first", stride=32)
    pipeline.tokenizer.model_max_length = min(pipeline.tokenizer.model_max_length, 512)
    return lambda text: [(name["start"], name["end"], name["entity_group"], name["score"]) for name in pipeline(text)]
