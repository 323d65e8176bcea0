"""A language model that answers a prompt about each document, on a server or in this process."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal, Protocol

from annotated_types import Interval

from calve.catalog.storage import fingerprint
from calve.transforms.api.models import MAX_ERRORS, Hardware, Item, Output, Runner, Settings, describe_error
from calve.transforms.api.option_marks import Mark, MaxErrors
from calve.transforms.models.prompts import render, variables
from calve.transforms.models.reasoning import endings, fenced_part
from calve.transforms.models.transformer import Count
from calve.transforms.text.chunking import chunks

VERSION = 1
"""Stored outputs are filed under it. Raise it whenever the same document would get another request."""
Address = Annotated[str | None, Mark.UNRECORDED]
Key = Annotated[str | None, Mark.SECRET, Mark.UNRECORDED]
Temperature = Annotated[float, Interval(ge=0, le=2)]
ABORTED = "The generation was aborted."
_WHOLE = (None, "stop", "eos", "eos_token", "stop_sequence", "end_turn")
_CUT_OFF = ("length", "model_length", "max_tokens")
_LASTING = {
    "content_filter": "The server's content filter stopped the answer.",
    "repetition": "The generation was stopped because it repeated itself.",
}


def settings(
    *,
    concurrency: Annotated[int, Interval(ge=1, le=4096)] | None = None,
    timeout: Annotated[float, Interval(gt=0)] | None = None,
    retries: Annotated[int, Interval(ge=0, le=100)] | None = None,
    patience: Annotated[float, Interval(ge=0)] | None = None,
    batch_size: Count | None = None,
    batch_tokens: Count | None = None,
    prefix_caching: bool | None = None,
    speculation: Literal["none", "ngram", "draft_model"] | None = None,
    draft_model: str | None = None,
    context_tokens: Count | None = None,
    retry_errors: bool | None = None,
    max_errors: MaxErrors = MAX_ERRORS,
) -> None:
    """The options that every stage with such a model takes. Some are for a server alone, and some for vLLM."""


@dataclass(frozen=True)
class Sampling:
    max_tokens: int
    temperature: float
    top_p: float
    schema: Mapping[str, Any] | None
    enable_thinking: bool | None = None

    @property
    def template_options(self) -> dict[str, bool]:
        return {} if self.enable_thinking is None else {"enable_thinking": self.enable_thinking}


@dataclass(frozen=True)
class Request:
    id: tuple[str, int]
    prompt: str
    seed: int

    @property
    def piece(self) -> str:
        return fingerprint(self.prompt, self.seed)[:16]


@dataclass(frozen=True)
class Answer:
    id: tuple[str, int]
    text: str = ""
    is_cut_off: bool = False
    error: str | None = None
    is_lasting: bool = False
    is_parsed: bool = False
    """Whether the server gave the reasoning apart, so that the text holds none."""


def answer_to(request: Request, text: str | None, finish_reason: str | None) -> Answer:
    """Only a generation that came to its end, or to `max_tokens`, is a result."""
    if finish_reason in _CUT_OFF:
        return Answer(request.id, text or "", is_cut_off=True)
    if finish_reason in _LASTING:
        return Answer(request.id, error=_LASTING[finish_reason], is_lasting=True)
    if finish_reason in ("abort", "error"):
        return Answer(request.id, error=ABORTED)
    if finish_reason not in _WHOLE:
        return Answer(request.id, error=f"The generation did not come to its end: {finish_reason!s:.40}")
    if text is None:
        return Answer(request.id, error="The model gave no answer.", is_lasting=True)
    return Answer(request.id, text)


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
    """With a schema, a document's output is the one answer as JSON. Otherwise it is a list of generations.

    A generation is stored as the model wrote it, with any reasoning that is in its text.
    """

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
        # Stored outputs are filed under these names, so a new option may count only when it is given.
        sampling = {name: getattr(self.sampling, name) for name in ("max_tokens", "temperature", "top_p", "schema")}
        asking |= {**sampling, **self.sampling.template_options}
        return {"task": "llm", "version": VERSION, "revision": self.backend.revision, **asking}

    def device(self, hardware: Hardware) -> str:
        return self.backend.device(hardware)

    def choices(self, hardware: Hardware, given: Settings) -> Mapping[str, Sequence[Any]]:
        return self.backend.choices(given)

    def load(self, hardware: Hardware, settings: Settings) -> Runner:
        return partial(self._run, self.backend.load(hardware, settings, self.sampling))

    def _run(self, complete: Complete, items: Iterable[Item]) -> Iterator[Sequence[Output]]:
        generations: dict[str, list[Any]] = {}
        """Of the documents in hand, with None for those to come."""
        asked: dict[tuple[str, int], Request] = {}
        finished: list[Output] = []

        def requests() -> Iterator[Request]:
            for item in items:
                try:
                    own = self._requests(item)
                except Exception as error:  # A template can fail in any way, on a NULL for one.
                    finished.append(Output(item.key, error=f"The prompt failed: {describe_error(error)}"))
                    continue
                stored = generations[item.key] = [item.pieces.get(request.piece) for request in own]
                if all(stored):
                    finished.append(Output(item.key, generations.pop(item.key)))
                for request in own:
                    if item.key in generations and not stored[request.id[1]]:  # An error ends its document.
                        asked[request.id] = request
                        yield request

        for answers in complete(requests()):
            pieces = []
            for answer in answers:
                (key, number), request = answer.id, asked.pop(answer.id)
                if answer.error:
                    if generations.pop(key, None):
                        finished.append(Output(key, error=answer.error, is_lasting=answer.is_lasting))
                elif self.sampling.schema is not None:
                    del generations[key]
                    finished.append(_parsed(key, answer, self.sampling.schema))
                else:
                    value = {"text": _storable(answer.text).strip(), "seed": request.seed, "cut_off": answer.is_cut_off}
                    value |= {"parsed": True} if answer.is_parsed else {}
                    if key in generations:
                        generations[key][number] = value
                    if all(generations.get(key, [None])):
                        finished.append(Output(key, generations.pop(key)))
                    else:
                        pieces.append(Output(key, value, piece=request.piece))
            whole = {each.key for each in finished if each.error is None}
            yield [*(each for each in pieces if each.key not in whole), *finished]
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


def _storable(text: str) -> str:
    """JSON can spell half of a surrogate pair, which UTF-8 cannot."""
    return text.encode(errors="replace").decode()


def _parsed(key: str, answer: Answer, schema: Mapping[str, Any]) -> Output:
    from jsonschema import Draft202012Validator

    from calve.transforms.models.rubric import as_columns

    def failed(why: str) -> Output:
        return Output(key, error=why, is_lasting=True)

    for text in (*endings(answer.text), "" if answer.is_cut_off else fenced_part(answer.text) or ""):
        # Some servers take the schema for advice, and their models fence the JSON.
        text = text.strip().removeprefix("```json").strip("`")
        with suppress(ValueError, RecursionError):
            value = json.loads(_storable(json.dumps(json.loads(text), ensure_ascii=False, allow_nan=False)))
            break
    else:
        return failed("The answer was cut off. Raise max_tokens." if answer.is_cut_off else "The answer is not JSON.")
    for problem in Draft202012Validator(schema).iter_errors(value):
        return failed(f"The answer breaks the schema's `{problem.validator}` at {problem.json_path}.")
    try:
        as_columns(value, schema)
    except OverflowError:
        return failed("The answer holds a number that is too large to store.")
    return Output(key, value)
