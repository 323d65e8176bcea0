"""Joins the lines of hard-wrapped paragraphs again."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from statistics import median

_WIDEST = 200  # A longer line was not wrapped.
_USUAL_WIDTH = 40  # A shorter line before a capital is more often a heading, or part of an address.
_WIDE = "\u2e80-\u303f\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\uff00-\uff60\U00020000-\U0003ffff"
_DOUBLE_WIDTH = re.compile(f"[{_WIDE}\uac00-\ud7af]")
_UNSPACED = re.compile(f"[{_WIDE}\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff]")  # Also Thai, Lao, Tibetan, Burmese, Khmer.
_FENCE = re.compile(r" {0,3}(?:```|~~~)")
_NOT_PROSE = re.compile(
    r"^\s*(?:#|>|\||//|/\*|\$ |<[/!a-z]|(?:import|from) [\w.]+(?: import | as |;?$))"  # Markup, comments, prompts.
    r"|[{}]\s*$|\w\([^()]*\)[;:]\s*$(?<!\(s\)[;:])|[\w\])] [-+*:=!]?= |\S\t|\.{6}|^[\W_]*$"  # Code, tables, rules.
)
_ITEM = re.compile(
    r"\s*(?:[•●○◦▪■‣·\uf0a7\uf0b7]|[-*+–] |\[\d{1,3}\] |\d{1,2}(?:\.\d{1,2})+\.? +[^a-z ]"
    r"|(?:\d{1,2}|[A-Za-z]|[ivx]{2,5}|[IVX]{2,5})[.)] |(?P<bracketed>\((?:\d{1,2}|[A-Za-z]|[ivx]{2,5})\) )"
    r"|[\d一二三四五六七八九十]{1,3}、|（[\d一二三四五六七八九十]{1,3}）|第[\d一二三四五六七八九十百]{1,5}[章条條节節]\s)"
)
_SENTENCE_END = re.compile(r"[.!?:。！？：।؟][\"'”’)\]」]?$")
_HYPHENS = "-\u2010\u00ad"
_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*")
_KEEP_HYPHEN = frozenset({"non", "self", "well", "cross", "half", "quasi", "third"})
_CONJUNCTIONS = frozenset({"and", "or", "und", "oder", "och", "eller"})


@dataclass(frozen=True)
class _Spelling:
    """What the text itself says about its hyphens."""

    words: frozenset[str]
    splits_words: bool


def join_wrapped(text: str) -> str:
    return "\n".join(joined_lines(text.split("\n")))


def joined_lines(lines: list[str]) -> list[str]:
    if not (candidates := list(_candidates(lines, _USUAL_WIDTH))):
        return lines
    # Lines that break in mid-sentence show how wide the column is.
    widths = [_width(lines[index]) for index in candidates if lines[index + 1].lstrip()[0].islower()]
    if len(widths) >= 5 and (narrow := 0.7 * median(widths)) < _USUAL_WIDTH:
        candidates = list(_candidates(lines, narrow))
    wraps = {index for index in candidates if _is_full(lines, index)}
    spelling = _spelling(lines, [(lines[index], lines[index + 1]) for index in wraps])
    joined, pieces = [], []
    for index, line in enumerate(lines):
        if index - 1 in wraps:
            line = line.lstrip()
        pieces.append(_with_joint(line.rstrip(), lines[index + 1], spelling) if index in wraps else line)
        if index not in wraps:
            joined.append("".join(pieces))
            pieces.clear()
    # Joining loses the width that told these breaks from wraps. A blank line keeps a second run from joining them.
    kept = set(_candidates(joined, _USUAL_WIDTH))
    return [line + "\n" if index in kept else line for index, line in enumerate(joined)]


def _candidates(lines: list[str], shortest: float) -> Iterator[int]:
    fenced = False
    for index in range(len(lines) - 1):
        if _FENCE.match(lines[index]):
            fenced = not fenced
        elif not fenced and _may_wrap(lines[index], lines[index + 1], shortest):
            yield index


def _may_wrap(line: str, following: str, shortest: float) -> bool:
    """Judges by these two lines alone."""
    if len(line) > _WIDEST:
        return False
    line, following = line.rstrip(), following[:_WIDEST].rstrip()
    if not line or not following:
        return False
    start = following.lstrip()
    mid_sentence = (start[0].islower() and not _SENTENCE_END.search(line[-2:])) or _UNSPACED.match(line[-1])
    if _width(line.lstrip()) < (8 if mid_sentence and _ends_in_hyphen(line) else 24 if mid_sentence else shortest):
        return False
    if _NOT_PROSE.search(line) or _NOT_PROSE.search(following) or _FENCE.match(following):
        return False
    # Indentation marks code or a new paragraph, unless it hangs under a list item or is a slight, even margin.
    indent, own_indent = following[: -len(start)], line[: -len(line.lstrip())]
    if indent and not _ITEM.match(line) and (indent != own_indent or len(indent.expandtabs(4)) >= 4):
        return False
    if len(own_indent.expandtabs(4)) >= 4 and not indent and re.search(r"\w[(\[_]|\w\.\w\w", line):
        return False
    if item := _ITEM.match(following):
        # "within thirty / (30) days" is a sentence, and "the buyer; and / (b) the seller" is a list.
        in_sentence = line[-1].isalpha() and not re.search(r"[;,] \w+$", line[-8:]) and not _ITEM.match(line)
        return bool(item["bracketed"]) and in_sentence
    is_heading = line.isupper() and not following.isupper() and not start[0].islower()
    return not is_heading


def _is_full(lines: list[str], index: int) -> bool:
    """Whether the next word would not have fitted. Letters differ in width, so there is some slack."""
    line, start = lines[index].rstrip(), lines[index + 1][:_WIDEST].lstrip()
    if _ends_in_hyphen(line) and start[0].islower():
        return True
    near = [line]
    for step in (-1, 1):
        for at in (index + step, index + 2 * step):
            if not 0 <= at < len(lines) or not lines[at] or len(lines[at]) > _WIDEST:
                break
            near.append(lines[at].rstrip())
    word = 1 if _UNSPACED.match(start) else len(start.split(maxsplit=1)[0])
    share = 0.85 if _SENTENCE_END.search(line[-2:]) else 0.55 if start[0].islower() or line.isupper() else 0.7
    return len(lines[index + 1]) <= _WIDEST and _width(line) + 1 + word >= share * max(map(_width, near))


def _width(line: str) -> int:
    return len(line) if line.isascii() else len(line) + len(_DOUBLE_WIDTH.findall(line))


def _ends_in_hyphen(line: str) -> bool:
    return line[-1] in _HYPHENS and line[-2:-1].isalnum()


def _halves(line: str, following: str) -> tuple[str, str]:
    """The words on each side of a hyphen at the end of a line."""
    left, right = _WORD.match(line[-2::-1]), _WORD.match(following.lstrip())
    return left[0][::-1] if left else "", right[0] if right else ""


def _spelling(lines: list[str], wraps: list[tuple[str, str]]) -> _Spelling:
    broken = [_halves(line.rstrip().lower(), after.lower()) for line, after in wraps if _ends_in_hyphen(line.rstrip())]
    words = Counter(chain.from_iterable(_WORD.findall(line.lower()) for line in lines) if broken else ())
    words.subtract(half for halves in broken for half in halves)
    known = frozenset(+words)
    # A typesetter's hyphens split words. A word processor's, by default, are the author's own.
    votes = sum((left + right in known) - (f"{left}-{right}" in known) for left, right in broken if left and right)
    return _Spelling(known, votes >= 0)


def _with_joint(line: str, following: str, spelling: _Spelling) -> str:
    """The line, with an ending that the next line can follow directly."""
    first = following.lstrip()[0]
    if line.endswith("\u00ad"):
        return line[:-1]
    if not _ends_in_hyphen(line):
        dash = line[-1] in "—–/" and line[-2:-1].isalnum()
        return line if dash or (_UNSPACED.match(line[-1]) and _UNSPACED.match(first)) else line + " "
    left, right = _halves(line, following)
    if not left or not right or (right[0].isupper() and not left.isupper()):
        return line
    capitals, left, right = left.isupper(), left.lower(), right.lower()
    if f"{left}-{right}" in spelling.words:
        return line
    if left + right in spelling.words:
        return line[:-1]
    if right in _CONJUNCTIONS:  # "pre- and post-closing"
        return line + " "
    both_are_words = min(len(left), len(right)) > 2 and {left, right} <= spelling.words
    compound = both_are_words or left in _KEEP_HYPHEN or "-" in left + right or len(left) == 1
    return line if compound or (capitals and first.islower()) or not spelling.splits_words else line[:-1]
