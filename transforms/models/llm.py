"""A language model that answers a prompt about each document, on a server or in this process."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal, Protocol

from annotated_types import Interval

from calve.catalog.storage import fingerprint
from calve.transforms.chunking import chunks
from calve.transforms.models.contract import Hardware, Item, Output, Runner, Settings, describe_error
from calve.transforms.models.prompts import render, variables
from calve.transforms.models.transformer import Count
from calve.transforms.option_marks import Mark

VERSION = 1
"""Stored outputs are filed under it. Raise it whenever the same document would get another request."""
Address = Annotated[str | None, Mark.UNRECORDED]
Key = Annotated[str | None, Mark.SECRET, Mark.UNRECORDED]
Temperature = Annotated[float, Interval(ge=0, le=2)]


def settings(
    *,
    concurrency: Annotated[int, Interval(ge=1, le=4096)] | None = None,
    timeout: Annotated[float, Interval(gt=0)] | None = None,
    retries: Annotated[int, Interval(ge=0, le=100)] | None = None,
    batch_size: Count | None = None,
    batch_tokens: Count | None = None,
    prefix_caching: bool | None = None,
    speculation: Literal["none", "ngram", "draft_model"] | None = None,
    draft_model: str | None = None,
    context_tokens: Count | None = None,
) -> None:
    """The options that every stage with such a model takes: three for a server, and the rest for vLLM."""


@dataclass(frozen=True)
class Sampling:
    max_tokens: int
    temperature: float
    top_p: float
    schema: Mapping[str, Any] | None


@dataclass(frozen=True)
class Request:
    id: tuple[str, int]
    prompt: str
    seed: int


@dataclass(frozen=True)
class Answer:
    id: tuple[str, int]
    text: str = ""
    is_cut_off: bool = False
    error: str | None = None


Complete = Callable[[Iterable[Request]], Iterator[Sequence[Answer]]]


class Backend(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def revision(self) -> str: ...

    @property
    def runs_on(self) -> str: ...

    def device(self, hardware: Hardware) -> str: ...

    def choices(self, given: Settings) -> Mapping[str, Sequence[Any]]: ...

    def load(self, hardware: Hardware, settings: Settings, sampling: Sampling) -> Complete: ...


@dataclass(frozen=True)
class Llm:
    """With a schema, a document's output is the one answer as JSON. Otherwise it is a list of generations."""

    backend: Backend
    prompt: str
    sampling: Sampling
    seed: int
    count: int = 1
    chunk_size: int | None = None

    @property
    def name(self) -> str:
        return self.backend.name

    @property
    def reads(self) -> tuple[str, ...]:
        return variables(self.prompt)

    @property
    def runs_on(self) -> str:
        return self.backend.runs_on

    def identity(self) -> Mapping[str, Any]:
        asking = {"prompt": self.prompt, "seed": self.seed, "count": self.count, "chunk_size": self.chunk_size}
        return {"task": "llm", "version": VERSION, "revision": self.backend.revision, **asking, **vars(self.sampling)}

    def device(self, hardware: Hardware) -> str:
        return self.backend.device(hardware)

    def choices(self, hardware: Hardware, given: Settings) -> Mapping[str, Sequence[Any]]:
        return self.backend.choices(given)

    def load(self, hardware: Hardware, settings: Settings) -> Runner:
        return partial(self._run, self.backend.load(hardware, settings, self.sampling))

    def _run(self, complete: Complete, items: Iterable[Item]) -> Iterator[Sequence[Output]]:
        asked: dict[str, list[Request]] = {}
        answered: dict[str, dict[int, Answer]] = {}
        finished: list[Output] = []

        def requests() -> Iterator[Request]:
            for item in items:
                try:
                    own = self._requests(item)
                except Exception as error:  # A template can fail in any way, on a NULL for one.
                    finished.append(Output(item.key, error=f"The prompt failed: {describe_error(error)}"))
                    continue
                if own:
                    asked[item.key], answered[item.key] = own, {}
                else:
                    finished.append(Output(item.key, []))
                yield from own

        for answers in complete(requests()):
            for answer in answers:
                key, number = answer.id
                answered[key][number] = answer
                if len(answered[key]) == len(asked[key]):
                    finished.append(self._output(key, asked.pop(key), answered.pop(key)))
            yield finished.copy()
            finished.clear()
        yield finished

    def _requests(self, item: Item) -> list[Request]:
        pieces: list[Mapping[str, Any]] = [{}]
        if self.chunk_size and "text" in item.fields:
            pieces = [{"text": piece} for piece in chunks(item.fields["text"] or "", self.chunk_size)]
        prompts = [render(self.prompt, {**item.fields, **piece}) for piece in pieces for _ in range(self.count)]
        return [
            Request((item.key, number), prompt, int(fingerprint(self.seed, item.key, number)[:7], 16))
            for number, prompt in enumerate(prompts)
        ]

    def _output(self, key: str, requests: Sequence[Request], answers: Mapping[int, Answer]) -> Output:
        if error := next((answers[at].error for at in sorted(answers) if answers[at].error), None):
            return Output(key, error=error)
        if self.sampling.schema is not None:
            return _parsed(key, answers[0], self.sampling.schema)
        generations = [
            {"text": _storable(answers[at].text).strip(), "seed": request.seed, "cut_off": answers[at].is_cut_off}
            for at, request in enumerate(requests)
        ]
        return Output(key, generations)


def _storable(text: str) -> str:
    """JSON can spell half of a surrogate pair, which UTF-8 cannot."""
    return text.encode(errors="replace").decode()


def _parsed(key: str, answer: Answer, schema: Mapping[str, Any]) -> Output:
    from jsonschema import Draft202012Validator

    from calve.transforms.models.rubric import as_columns

    # Some servers take the schema for advice, and their models fence the JSON.
    text = answer.text.strip().removeprefix("```json").strip("`")
    try:
        value = json.loads(_storable(json.dumps(json.loads(text), ensure_ascii=False, allow_nan=False)))
    except (ValueError, RecursionError):
        cut = "The answer was cut off. Raise max_tokens." if answer.is_cut_off else "The answer is not JSON."
        return Output(key, error=cut)
    for problem in Draft202012Validator(schema).iter_errors(value):
        return Output(key, error=f"The answer breaks the schema's `{problem.validator}` at {problem.json_path}.")
    try:
        as_columns(value, schema)
    except OverflowError:
        return Output(key, error="The answer holds a number that is too large to store.")
    return Output(key, value)
