"""The text of a PDF, through PDFium."""

import ctypes
import math
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import pairwise
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

from calve.transforms.readers.page_furniture import Line, Page, line_spacing, without_furniture
from calve.transforms.readers.problems import BadRecord, Limits

# PDFium puts one of these in place of a hyphen together with the line end after it.
_HYPHEN_MARKS = "\x02\ufffe"
_LINE = re.compile(f"[^\r\n{_HYPHEN_MARKS}]+[{_HYPHEN_MARKS}]?")
_STREAM = re.compile(rb"stream(?<!endstream)\r?\n")
_IMAGE = re.compile(rb"/Subtype\s*/Image")
_MOST_FILTERS = 4
_ALEF_LAM = re.compile("[\u0622\u0623\u0625\u0627]\u0644")
_SENTENCE_END = re.compile(r"[.!?:;。！？।؟][\"'”’)\]]?$")


def pdf_text(data: bytes, limits: Limits) -> str:
    """One line of text for each printed line, and a blank line between paragraphs."""
    _check_streams(data, limits)
    try:
        with closing(pdfium.PdfDocument(data)) as document:
            pages = _read_pages(document, limits)
            body = without_furniture(pages)
            # A scan with stamped page numbers has no text. Without images, what looked like furniture is all there is.
            if not any(body) and not _has_images(document):
                body = [page.lines for page in pages]
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise BadRecord("encrypted_pdf", "the PDF needs a password") from None
        raise BadRecord("damaged_pdf", str(error)) from None
    if not any(body):
        raise BadRecord("image_only_pdf", "no page has text; a scan needs OCR first")
    text = "".join(_with_breaks([_reading_order(lines) for lines in body], line_spacing(pages)))
    if len(text.encode()) > limits.record_bytes:
        raise _too_large(limits)
    return text


def _too_large(limits: Limits) -> BadRecord:
    return BadRecord("record_too_large", f"the PDF has more than {limits.record_bytes:,} bytes of text")


def _check_streams(data: bytes, limits: Limits) -> None:
    """PDFium unpacks a page's streams whole, however large they are. It does not unpack images to find text."""
    at = 0
    while stream := _STREAM.search(data, at):
        end = data.find(b"endstream", stream.end())
        before, at = at, len(data) if end < 0 else end
        if _IMAGE.search(data, max(before, data.rfind(b"obj", before, stream.start())), stream.start()):
            continue
        content = data[stream.end() : at]
        with suppress(zlib.error):
            for _ in range(_MOST_FILTERS):
                content = zlib.decompressobj().decompress(content, limits.record_bytes + 1)
                if len(content) > limits.record_bytes:
                    raise BadRecord("record_too_large", f"the PDF unpacks to more than {limits.record_bytes:,} bytes")


def _read_pages(document: Any, limits: Limits) -> list[Page]:
    pages, characters = [], 0
    for number in range(len(document)):
        with closing(document[number]) as page, closing(page.get_textpage()) as text:
            characters += text.count_chars()
            if characters > limits.record_bytes:
                raise _too_large(limits)
            pages.append(_measure(text, page.get_bbox()))
    return pages


def _has_images(document: Any) -> bool:
    for number in range(len(document)):
        with closing(document[number]) as page:
            if any(True for _ in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])):
                return True
    return False


def _characters(text: Any) -> str:
    """One item for each of PDFium's characters, so that an index into it finds the character's place."""
    count = text.count_chars()
    units = (ctypes.c_ushort * (2 * count + 1))()
    if count and raw.FPDFText_GetText(text, 0, count, units) == count + 1:
        found = bytes(units)[: 2 * count].decode("utf-16-le", "surrogatepass")
        if len(found) == count:
            return found
    return "".join(chr(min(raw.FPDFText_GetUnicode(text, index), 0x10FFFF)) for index in range(count))


def _mend_ligatures(text: Any, characters: str) -> str:
    """In turning right-to-left text around, PDFium also turns the two letters of Arabic's lam-alef glyph."""

    def mended(pair: re.Match[str]) -> str:
        return pair[0][::-1] if _origin(text, pair.start()) == _origin(text, pair.start() + 1) else pair[0]

    return _ALEF_LAM.sub(mended, characters)


def _measure(text: Any, box: tuple[float, float, float, float]) -> Page:
    """Finds each line's place, with the page turned so that most of its text is upright."""
    found = []
    turns: Counter[int] = Counter()
    matrix = raw.FS_MATRIX()
    for match in _LINE.finditer(_mend_ligatures(text, _characters(text))):
        line = match[0].rstrip()
        if not (words := _printable(line)):
            continue
        first, last = match.start() + len(line) - len(line.lstrip()), match.start() + len(line) - 1
        # The ends are often bullets or footnote marks, and PDFium gives no size to the spaces that it adds.
        middle = (first + last) // 2
        middle = last - len(line[middle - match.start() :].lstrip()) + 1
        raw.FPDFText_GetMatrix(text, middle, matrix)
        size = abs(raw.FPDFText_GetFontSize(text, middle)) * math.hypot(matrix.c, matrix.d)
        points = [_origin(text, middle), *_corners(text, first), *_corners(text, last)]
        if not all(map(math.isfinite, (size, matrix.a, matrix.b, *(value for point in points for value in point)))):
            raise BadRecord("damaged_pdf", "some text has no place on the page")
        turns[round(math.atan2(matrix.b, matrix.a) / (math.pi / 2)) % 4] += len(words)
        found.append((words, max(size, 1.0), points, _is_artifact(text, first) and _is_artifact(text, last)))

    turn = max(turns, key=turns.__getitem__, default=0)
    (x0, y0), (x1, y1) = _turned(box[0], box[1], turn), _turned(box[2], box[3], turn)
    left, top = min(x0, x1), max(y0, y1)
    lines = []
    for words, size, points, is_artifact in found:
        (_, baseline), *corners = (_turned(x, y, turn) for x, y in points)
        across = [x - left for x, _ in corners]
        lines.append(Line(words, min(across), max(across), top - baseline, size, is_artifact))
    return Page(lines, abs(y1 - y0))


def _is_artifact(text: Any, index: int) -> bool:
    drawn = raw.FPDFText_GetTextObject(text, index)
    for number in range(raw.FPDFPageObj_CountMarks(drawn) if drawn else 0):
        name = (ctypes.c_ushort * 9)()
        raw.FPDFPageObjMark_GetName(raw.FPDFPageObj_GetMark(drawn, number), name, ctypes.sizeof(name), ctypes.c_ulong())
        if bytes(name) == "Artifact\0".encode("utf-16-le"):
            return True
    return False


def _printable(line: str) -> str:
    if line and line[-1] in _HYPHEN_MARKS:
        line = line[:-1] + "-"
    if line.isascii():
        return line.replace("\0", "").rstrip()
    return line.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace").replace("\0", "").rstrip()


def _origin(text: Any, index: int) -> tuple[float, float]:
    x, y = ctypes.c_double(), ctypes.c_double()
    raw.FPDFText_GetCharOrigin(text, index, x, y)
    return x.value, y.value


def _corners(text: Any, index: int) -> list[tuple[float, float]]:
    left, bottom, right, top = text.get_charbox(index)
    return [(left, bottom), (right, top)]


def _turned(x: float, y: float, quarters: int) -> tuple[float, float]:
    return [(x, y), (y, -x), (-x, -y), (-y, x)][quarters]


def _reading_order(lines: list[Line]) -> list[Line]:
    """Top to bottom on a page of one column. Elsewhere the order of drawing, which follows columns and cells."""
    if not lines:
        return lines
    downward = sorted(lines, key=lambda line: line.baseline)
    widest = max(lines, key=lambda line: line.right - line.left)
    stacked = all(below.baseline - above.baseline > 0.8 * below.size for above, below in pairwise(downward))
    return downward if stacked and all(_overlap(line, widest) for line in lines) else lines


def _overlap(one: Line, other: Line) -> bool:
    return one.left < other.right and other.left < one.right


def _with_breaks(pages: Sequence[list[Line]], spacing: float) -> Iterator[str]:
    before: Line | None = None
    room = 0.0
    for lines in pages:
        for index, line in enumerate(lines):
            if before:
                drop = line.baseline - before.baseline if index else -math.inf
                yield _separator(before, line, drop, room, spacing)
            yield line.text
            near = lines[max(0, index - 4) : index + 5]
            room = max(other.right for other in near if other is line or _overlap(line, other)) - line.right
            before = line


def _separator(before: Line, line: Line, drop: float, room: float, spacing: float) -> str:
    """`drop` is the way down from one baseline to the next, and `room` is the width that `before` left unused."""
    size = max(before.size, line.size)
    if abs(drop) < 0.5 * size:
        return " "
    if drop > 1.25 * spacing * size or abs(before.size - line.size) > 0.15 * size:
        return "\n\n"
    words = line.text.lstrip()
    next_word = (line.right - line.left) * (len(words.split(maxsplit=1)[0]) + 1) / len(words)
    stopped_short = room > next_word + 2 * size
    if drop < 0:  # A new column or page, where no gap can show.
        return "\n\n" if stopped_short and not words[0].islower() else "\n"
    indented = 0.8 * size < line.left - before.left < 6 * size and not words[0].islower()
    return "\n\n" if (stopped_short or indented) and _SENTENCE_END.search(before.text[-2:]) else "\n"
