"""The user's own recognizers and lists."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, NotRequired

from pydantic import ConfigDict, StringConstraints, with_config
from typing_extensions import TypedDict

from calve.catalog.errors import CalveError, UsageError
from calve.transforms.pii.kinds import any_word
from calve.transforms.pii.values import DenyList
from calve.transforms.pii.windows import CONTEXT_REACH, Span
from calve.transforms.readers.lookups import read_list

Kind = Annotated[str, StringConstraints(pattern="^[A-Za-z][A-Za-z0-9_]*$", to_upper=True)]
_PATTERN_SECONDS, _PATTERN_SECONDS_PER_CHARACTER = 10, 1e-5


@with_config(ConfigDict(extra="forbid", coerce_numbers_to_str=True))
class Recognizer(TypedDict):
    kind: Kind
    pattern: NotRequired[str]
    deny: NotRequired[list[str] | Path]
    context: NotRequired[list[str]]


def entries(listed: Sequence[str] | Path) -> tuple[str, ...]:
    """A list as it stands in the job, or in a file."""
    lines = read_list(listed).to_pylist() if isinstance(listed, Path) else listed
    return tuple(line.strip() for line in lines if line.strip())


def checked(recognizer: Recognizer) -> Recognizer:
    """The recognizer with its list read. No message quotes the pattern, which may hold a name."""
    import regex

    kind = recognizer["kind"]
    try:
        _compiled(recognizer.get("pattern", ""))
    except regex.error as error:
        raise UsageError(
            f"The pattern for {kind} is not a regular expression: see its character {error.pos}."
        ) from None
    deny = list(entries(recognizer.get("deny", [])))
    if not deny and not recognizer.get("pattern"):
        raise UsageError(f"The recognizer for {kind} finds nothing. Give it a `pattern`, or values to `deny`.")
    return {**recognizer, "deny": deny}


def custom_spans(recognizer: Recognizer, texts: Sequence[str]) -> Iterator[tuple[int, Span]]:
    deny, context = _deny_list(entries(recognizer.get("deny", []))), any_word(recognizer.get("context", []))
    for row, text in enumerate(texts):
        for start, stop in (*_matches(recognizer, text), *(deny.find(text) if deny.phrases else ())):
            if context is None or context.search(text, max(start - CONTEXT_REACH, 0), start):
                yield row, Span(start, stop, recognizer["kind"])


def _matches(recognizer: Recognizer, text: str) -> list[tuple[int, int]]:
    if not (pattern := recognizer.get("pattern")):
        return []
    try:
        limit = _PATTERN_SECONDS + _PATTERN_SECONDS_PER_CHARACTER * len(text)
        return [match.span() for match in _compiled(pattern).finditer(text, timeout=limit) if match[0]]
    except TimeoutError:
        raise CalveError(
            f"the pattern for {recognizer['kind']} backtracks without end. Give its repeats a limit, as in {{1,40}}."
        ) from None


@lru_cache(maxsize=64)
def _compiled(pattern: str) -> Any:
    import regex

    return regex.compile(pattern, regex.MULTILINE)


_deny_list = lru_cache(maxsize=16)(DenyList.of)
