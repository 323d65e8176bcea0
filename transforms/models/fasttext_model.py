"""Any fastText classifier, through the library."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from calve.catalog.errors import CalveError
from calve.transforms.api.models import Hardware, Item, Output, Runner, Settings, describe_error
from calve.transforms.hub import ModelFiles
from calve.transforms.models.devices import cpu_name

VERSION = 1
"""Stored outputs are filed under it. Raise it whenever the same text would get another."""
LABEL = "__label__"
_TOKEN = re.compile(r"\w+|[^\w\s\x00]")
_MOST_LABELS = 32
_GROUP = 512


def tokens_of(text: str) -> list[str]:
    """How `calve train` prepares a text: in lower case, with each punctuation mark on its own."""
    return _TOKEN.findall(text.lower())


@dataclass(frozen=True)
class FastText:
    files: ModelFiles
    file: str
    """Within `files`. Empty if that is the file."""
    is_normalised: bool
    reads = ("text",)
    runs_on = "cpu"

    @property
    def name(self) -> str:
        return self.files.name

    def identity(self) -> Mapping[str, Any]:
        found = {"revision": self.files.revision, "file": self.file, "normalised": self.is_normalised}
        return {"task": "fasttext", "version": VERSION, **found}

    def device(self, hardware: Hardware) -> str:
        return cpu_name()

    def choices(self, hardware: Hardware, given: Settings) -> Mapping[str, Sequence[Any]]:
        return {}

    def load(self, hardware: Hardware, settings: Settings) -> Runner:
        import fasttext

        try:
            return partial(self._run, fasttext.load_model(str(self.files.here() / self.file)))
        except (ValueError, MemoryError) as error:
            raise CalveError(f"'{self.name}' is not a fastText model ({error}).") from error

    def _run(self, model: Any, items: Iterable[Item]) -> Iterator[Sequence[Output]]:
        stream = iter(items)
        while group := list(itertools.islice(stream, _GROUP)):
            yield [self._predict(model, item) for item in group]

    def _predict(self, model: Any, item: Item) -> Output:
        text = item.fields["text"] or ""
        line = " ".join(tokens_of(text) if self.is_normalised else text.strip().splitlines())
        try:
            labels, scores = model.predict(line, k=_MOST_LABELS)
        except (ValueError, RuntimeError) as error:
            return Output(item.key, error=describe_error(error))
        return Output(item.key, {a.removeprefix(LABEL): float(b) for a, b in zip(labels, scores, strict=True)})
