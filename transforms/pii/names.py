"""Finds names and places with a model of the user's choice: a spaCy pipeline, or a transformers token classifier."""

import importlib.util
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path

from calve.catalog.errors import UsageError
from calve.catalog.storage import file_sha256, fingerprint
from calve.transforms.extras import require
from calve.transforms.pii.kinds import LOCATION, ORGANIZATION, PERSON
from calve.transforms.pii.windows import Span

_KINDS = {
    **dict.fromkeys(["PER", "PERSON"], PERSON),
    **dict.fromkeys(["LOC", "LOCATION", "GPE", "FAC"], LOCATION),
    **dict.fromkeys(["ORG", "ORGANIZATION"], ORGANIZATION),
}
_HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>[\w./-]+))?")
_OTHER_FORMATS = ["*.h5", "*.msgpack", "*.ot", "*.onnx", "*.onnx_data", "*.tflite", "*.whl", "onnx/*", "coreml/*"]
_SPACY_SCORE = 0.85
"""spaCy gives no scores. This is the one that Presidio gives its matches."""
_LONGEST_PIECE = 1500
_PIECE_ENDS = tuple(re.compile(end, re.DOTALL) for end in (r".*\n\n", r".*(?:\w{4}[.!?]\s|。)", r".*\n", r".*\s"))

_Tag = Callable[[str], Iterable[tuple[int, int, str, float]]]


@dataclass(frozen=True)
class Model:
    folder: Path
    revision: str
    """Its commit on the hub, or else a hash of its files."""


def find_model(name: str, job_folder: Path) -> Model:
    """`name` is a folder, an installed spaCy pipeline, or `OWNER/MODEL[@REVISION]` on the hub."""
    folder: Path | None = (job_folder / Path(name).expanduser()).absolute()
    if not name or not (folder and folder.is_dir()):
        folder = _installed(name)
    if folder:
        files = (file for file in folder.rglob("*") if file.is_file() and "/." not in f"/{file.relative_to(folder)}")
        return Model(folder, fingerprint({str(file.relative_to(folder)): file_sha256(file) for file in files}))
    if match := _HUB_NAME.fullmatch(name):
        return _download(match["repository"], match["revision"])
    raise UsageError(
        f"There is no model '{name}'. Give a folder, a spaCy pipeline that is installed, "
        "or a name on the Hugging Face hub, such as dslim/bert-base-NER."
    )


def _installed(name: str) -> Path | None:
    package = importlib.util.find_spec(name) if name.isidentifier() else None
    configs = sorted(Path(package.origin).parent.glob(f"{name}-*/config.cfg")) if package and package.origin else []
    return configs[-1].parent if configs else None


def _download(repository: str, revision: str | None) -> Model:
    from huggingface_hub import snapshot_download

    try:
        folder = Path(snapshot_download(repository, revision=revision, ignore_patterns=[*_OTHER_FORMATS, "*.bin"]))
        if not any(folder.glob("*.safetensors")):
            snapshot_download(repository, revision=folder.name, ignore_patterns=_OTHER_FORMATS)
    except Exception as error:  # The client lets errors of its HTTP library through.
        problem = str(error).strip().partition("\n")[0]
        raise UsageError(
            f"'{repository}' is not a folder, and cannot be fetched from the Hugging Face hub: {problem} "
            "Check the name, or log in with `hf auth login`."
        ) from None
    return Model(folder, folder.name)


def kinds_of(model: Model) -> set[str]:
    """The kinds that it can find. This loads no weights."""
    is_spacy = (model.folder / "config.cfg").is_file()
    try:
        about = json.loads((model.folder / ("meta.json" if is_spacy else "config.json")).read_bytes())
        labels = [*chain(*about["labels"].values())] if is_spacy else [*about["id2label"].values()]
    except (OSError, ValueError, KeyError, TypeError):
        raise UsageError(
            f"{model.folder} is neither a spaCy pipeline nor a transformers model for token classification."
        ) from None
    for module in () if is_spacy else ("torch", "transformers"):
        if importlib.util.find_spec(module) is None:
            require(module, extra="ner", purpose="This model")
    return {kind for label in labels if (kind := _kind(label))}


def name_spans(text: str, model: Model, kinds: Collection[str], least: float) -> Iterator[Span]:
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
def _tagger(model: Model) -> _Tag:
    return _spacy(model.folder) if (model.folder / "config.cfg").is_file() else _transformers(model.folder)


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
