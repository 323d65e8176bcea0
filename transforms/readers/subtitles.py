"""What is said in SubRip and WebVTT files, a cue on each line."""

import re
from html import unescape

_CUE = re.compile(r"^[\d:.,]+ *--> *[\d:.,]+.*((?:\n(?![^\n]*-->|\d+\n[^\n]*-->).+)*)", re.MULTILINE)
_VOICE = re.compile(r"<v(?:\.[^ <>]*)? ([^<>]+)>")
_MARKUP = re.compile(
    r"<(s|rt)>[^<]*+</\1>|</?(?:[biuvc]|ruby|rt)(?:\.[\w.-]+)?>|</?(?:font|lang)\b[^<>]*>|<[\d:.]+>"
    r"|\{(?:\\|[cfpsy]:)[^{}]*\}",
    re.IGNORECASE,
)
_SPACE = re.compile(r"(?:\\[hN]|<br ?/?>)+")
_WORD_TIMES = re.compile(r"<\d+:[\d:.]+>")


def subtitle_text(text: str) -> str:
    # Automatic captions, which time each word, roll: a cue repeats the last line of the one before.
    is_rolling, cues, last = _WORD_TIMES.search(text) is not None, [], None
    for cue in _CUE.findall(re.sub(r"\r\n?", "\n", text)):
        plain = unescape(_SPACE.sub(" ", _MARKUP.sub("", _VOICE.sub(r"\1: ", cue))))
        lines = filter(None, map(str.strip, plain.split("\n")))
        said = []
        for line in lines:
            said += [line] * (line != last or not is_rolling)
            last = line
        cues.append(" ".join(said))
    return "\n".join(filter(None, cues))
