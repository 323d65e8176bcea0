"""Repairs the encoding, characters and line breaks of text."""

import re
import unicodedata
from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import Any, AnyStr, Literal

import pyarrow as pa
import pyarrow.compute as pc

from calve.transforms.api.function import stage
from calve.transforms.notation import without_small_digits
from calve.transforms.text import long_texts
from calve.transforms.text.garbling import WESTERN, trailing_bytes
from calve.transforms.text.reflow import join_wrapped, joined_lines

VERSION = 3
_Form = Literal["NFC", "NFKC"]
_Step = Callable[[Any], Any]
"""From a str to a str, or for a long text from UTF-8 to UTF-8."""
_JOINED_FORMATS: dict[str, tuple[str | None, ...]] = {"pdf": ("pdf",), "text": ("pdf", "text", None), "never": ()}
_MOST_PASSES = 8

# These three patterns also run in Arrow, to pass over clean rows, so they have no look-around.
_LINE_END = "\r\n?|[\v\f\x85\u2028\u2029]"
_CONTROL = "[\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\xad\ufeff\ufffe\uffff]"
_MOJIBAKE = "|".join(
    [
        f"(?:[Â-ß]{WESTERN}|[à-ï]{WESTERN}{{2}}|[ð-ô]{WESTERN}{{3}})+|[\x80-\x9f]|â€|[a-z.,:] ?[ÂÃ] ",
        f"вЂ|(?:[РС]{trailing_bytes('cp1251')}){{3}}",
        f"[a-z][ĂÄĹ]{trailing_bytes('cp1250')}",
        f"‚Ä|[A-Za-z]√{trailing_bytes('mac-roman')}",
    ]
)
_DAMAGE = "|".join([_MOJIBAKE, _LINE_END, _CONTROL])
# Correct text that happens to be valid UTF-8 too: the last letter of "IRMÃ”" or "Fuß“", Czech "ÚŽ" or "těž", "5 Å²".
_INNOCENT = re.compile("(?:(?<=[A-ZÀ-Þ])[Ã-Þ]|ß)[\xa0\xad’”“»«›‹…–—®™]|[Ç-Ý][ŠŽšž]|(?<=[0-9 ])Å[²³]")
_MARK_RUN = re.compile(r"(?:[^\w\s\x00-\xff]|[\uff9e\uff9f]){200,}+")


@stage(reads=["text", "text_format"], writes={"text": "string"})
def normalize(
    batch: pa.Table,
    *,
    form: Literal["NFC", "NFKC", "none"] = "NFC",
    mojibake: bool = True,
    controls: bool = True,
    line_ends: bool = True,
    join_lines: Literal["pdf", "text", "never"] = "pdf",
) -> dict[str, Any]:
    rows = zip(batch["text"], batch["text_format"].to_pylist(), _matches(batch["text"], _DAMAGE), strict=True)
    results: list[str | bytes | None] = []
    for stored, text_format, damaged in rows:
        # Mojibake comes first, because it is partly made of control characters.
        repairs: list[_Step] = [_fix_mojibake] if mojibake else []
        repairs += [_fix_returns if text_format == "code" else _fix_line_ends] if line_ends else []
        repairs += [_remove_controls] if controls else []
        later: list[_Step] = [] if form == "none" else [partial(_compose, form=form)]
        joins = text_format in _JOINED_FORMATS[join_lines]
        if stored.is_valid and len(data := stored.as_buffer()) > long_texts.STRETCH_BYTES:
            text, repairs = data.to_pybytes(), [*map(_by_stretches, repairs)]
            later = [*map(_by_stretches, later), *[_join_wrapped_bytes] * joins]
        else:
            text, later = stored.as_py(), [*later, *[join_wrapped] * joins]
        result = _settled(text, repairs + later if damaged else later, repairs + later)
        results.append(None if result == text else result)
    return {"text": long_texts.as_array(results)}


def _by_stretches(step: _Step) -> _Step:
    """No step but the joining looks beyond a line."""
    return lambda data: long_texts.encoded(map(step, long_texts.stretches(data)))


def _join_wrapped_bytes(data: bytes) -> bytes:
    return long_texts.encoded(joined_lines(long_texts.lines_of(data)), b"\n")


def _settled(text: AnyStr, first_pass: list[_Step], later_passes: list[_Step]) -> AnyStr:
    """One step can make work for another, as when a removed character stood between a letter and its accent."""
    for attempt in range(_MOST_PASSES):
        before = text
        for step in later_passes if attempt else first_pass:
            text = step(text)
        if text == before:
            break
    return text


def _matches(column: pa.ChunkedArray, pattern: str) -> list[bool]:
    found: list[bool] = pc.match_substring_regex(column.cast(pa.large_string()), pattern).to_pylist()
    return found


def _fix_mojibake(text: str) -> str:
    """Only lines that show a sign of it go to ftfy, which is slow and now and then sees it in correct text."""
    if text.isascii():
        return text
    lines = text.split("\n")
    for index, suspect in enumerate(_matches(pa.array(lines, pa.large_string()), _MOJIBAKE)):
        if suspect and _is_garbled(lines[index]):
            lines[index] = _decoded_again(lines[index])
    return "\n".join(lines)


def _is_garbled(line: str) -> bool:
    return not all(_INNOCENT.fullmatch(line, *sign.span()) for sign in re.finditer(_MOJIBAKE, line))


def _decoded_again(line: str) -> str:
    """One decoding at a time, since ftfy would go on to decode what is innocent in the restored text."""
    from ftfy import apply_plan, fix_encoding_and_explain

    fixed, steps = fix_encoding_and_explain(line)
    plan = [(action, parameter) for action, parameter in steps or ()]
    for at, (action, _) in enumerate(plan[:-1], 1):
        if action in ("decode", "apply") and not _is_garbled(partly := apply_plan(line, plan[:at])):
            return partly
    return fixed


def _fix_returns(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _fix_line_ends(text: str) -> str:
    text = _fix_returns(text)
    for end in "\v\f\x85\u2028\u2029":
        text = text.replace(end, "\n")
    return text


def _remove_controls(text: str) -> str:
    if "\x1b" in text:
        text = re.sub("\x1b\\[[0-9;]{0,40}[mK]", "", text)  # A terminal's colours.
    return re.sub(f"{_CONTROL}+", _in_place_of_controls, text)


def _in_place_of_controls(match: re.Match[str]) -> str:
    if match[0].endswith("\xad") and match.string.startswith("\n", match.end()):
        return "\xad"  # At the end of a line a soft hyphen shows, and tells that the word goes on.
    return " " if any(map(str.isspace, match[0])) else ""  # Field and record separators part words.


def _compose(text: str, form: _Form) -> str:
    if text.isascii() or unicodedata.is_normalized(form, text):
        return text
    text = without_small_digits(text) if form == "NFKC" else text
    return unicodedata.normalize(form, _MARK_RUN.sub(partial(_sort_marks, form=form), text))


def _sort_marks(match: re.Match[str], form: _Form) -> str:
    """unicodedata takes quadratic time over a long run of marks that are out of order."""
    apart = "".join(unicodedata.normalize("NFD" if form == "NFC" else "NFKD", mark) for mark in match[0])
    runs = groupby(apart, key=lambda mark: unicodedata.combining(mark) > 0)
    return "".join("".join(sorted(run, key=unicodedata.combining)) for _, run in runs)
