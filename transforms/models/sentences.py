"""Cuts a text into sentences, so that a sentence is embedded alike wherever it stands."""

import re

_BREAK = re.compile(r"(?<=[\w)\]\"”’]{3}[.!?])\s+|(?<=[。！？।؟])|\n\s*\n")
_PIECE = re.compile(r"(?:.{1,400}(?: |$)|.{400})")
"""A model pays little heed to the end of a long input, so text without full stops is cut too."""


def sentences_of(text: str) -> list[str]:
    return [piece.strip() for part in _BREAK.split(text) for piece in _PIECE.findall(" ".join(part.split()))]
