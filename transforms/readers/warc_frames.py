"""Cuts a WARC or ARC file into records, and finds the next one after damage, where the libraries stop."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass

from calve.transforms.readers.chunks import Chunks, as_file
from calve.transforms.readers.compressed import DamagedMember
from calve.transforms.readers.problems import CUT_SHORT, BadFile, BadRecord
from calve.transforms.readers.raw import Reading

_LONGEST_LINE, _MOST_HEADERS = 64 << 10, 200
_WARC_START = re.compile(rb"WARC/\d\.\d+\r?\n")
_ARC_START = re.compile(
    rb"(?m)^(?=[a-z]+:[^\n]* \d{1,18}\r?\n)"  # Or the search for its length would begin again at each word.
    rb"([a-z]+:[^\n]+?) [\d.:a-f]+ (\d{14}) (\S+) (?:[^\n]* )?(\d{1,18})\r?\n"
)


@dataclass(frozen=True)
class WarcFrame:
    headers: dict[str, str]
    """WARC's, by lower-case name."""
    block: bytes


class _Stream:
    """Bytes that can be put back. Damage that is met while looking ahead is kept for the record that it is in."""

    def __init__(self, chunks: Chunks) -> None:
        self._file, self._front = as_file(chunks), io.BytesIO()
        self._ahead: BadFile | None = None

    def put_back(self, data: bytes) -> None:
        if (at := self._front.tell() - len(data)) < 0:
            self._front = io.BytesIO(data + self._front.read())
        else:  # After one wrong length, the front may hold thousands of records, and must not be copied for each.
            self._front.seek(at)
            self._front.write(data)
            self._front.seek(at)

    def line(self) -> bytes:
        line = self._front.readline(_LONGEST_LINE)
        return (
            line if line.endswith(b"\n") or len(line) == _LONGEST_LINE else line + self._rest().readline(_LONGEST_LINE)
        )

    def read(self, count: int) -> bytes:
        data = self._front.read(count)
        return data if len(data) == count else data + self._rest().read(count - len(data))

    def look_ahead(self) -> tuple[int, bytes]:
        """Passes over line ends. Gives their number and the next line, which is empty at the end or at damage."""
        ends = 0
        try:
            while (line := self.line()) and not line.strip(b"\r\n\0"):
                ends += 1
        except BadFile as error:
            if not ends:
                raise
            self._ahead, line = error, b""
        self.put_back(line)
        return ends, line

    def skip_to(self, start: re.Pattern[bytes]) -> None:
        try:
            while line := self.line():
                if found := start.search(line):
                    self.put_back(line[found.start() :])
                    return
        except DamagedMember as error:
            self._ahead = error

    def _rest(self) -> io.BufferedIOBase:
        if error := self._ahead:
            self._ahead = None
            raise error
        return self._file


def frames(head: bytes, chunks: Chunks, reading: Reading) -> Iterator[WarcFrame | BadRecord]:
    start = _ARC_START if head.lstrip().startswith(b"filedesc://") else _WARC_START
    if not start.search(head):
        raise BadFile("it is not a WARC file")
    stream = _Stream(chunks)
    while True:
        try:
            line = stream.line()
            if not line:
                return
            if line.strip(b"\r\n\0"):
                yield _frame(line, stream, start, reading)
        except (BadRecord, DamagedMember) as error:
            yield error if isinstance(error, BadRecord) else _damaged(str(error))
            stream.skip_to(start)


def _damaged(detail: str) -> BadRecord:
    return BadRecord("damaged_warc_record", detail)


def _frame(line: bytes, stream: _Stream, start: re.Pattern[bytes], reading: Reading) -> WarcFrame:
    opening = start.match(line)
    if opening is None:
        if not line.endswith(b"\n") and b"WARC/1.0\r\n".startswith(line[:7]):
            raise BadFile(CUT_SHORT)
        stream.put_back(line[1:])
        raise _damaged("no record starts where one should")
    headers = _warc_headers(stream) if start is _WARC_START else _arc_headers(opening)
    if start is _WARC_START and not line.endswith(b"\r\n") and headers.get("warc-type") in ("warcinfo", "conversion"):
        return WarcFrame(headers, _lines_before(start, stream, reading))
    if not re.fullmatch(r"[0-9]{1,18}", headers.get("content-length", "")):
        raise _damaged("its Content-Length is missing or not a number")
    length = int(headers["content-length"])
    if length > reading.limits.record_bytes:
        raise reading.too_large()
    block = stream.read(length)
    ends, following = stream.look_ahead()
    if len(block) < length or (following and not start.match(following)):
        # Either its length is wrong, and it may have run into later records, or what follows it is damaged.
        if (swallowed := start.search(block + b"\r\n" * bool(ends) + following)) and swallowed.start() < len(block):
            stream.put_back(block[swallowed.start() :] + b"\r\n" * ends)
            raise _damaged("it is shorter than its Content-Length")
        if len(block) < length:
            raise BadFile(CUT_SHORT)
        if ends < (2 if start is _WARC_START else 1):
            raise _damaged("it does not end where its Content-Length says")
    return WarcFrame(headers, block)


def _lines_before(start: re.Pattern[bytes], stream: _Stream, reading: Reading) -> bytes:
    """For a WET file whose line ends an editor or git has changed, so that its lengths no longer hold."""
    block = bytearray()
    while (line := stream.line()) and not start.match(line):
        block += line
        if len(block) > reading.limits.record_bytes:
            raise reading.too_large()
    stream.put_back(line)
    return bytes(block.removesuffix(b"\n").removesuffix(b"\n"))


def _warc_headers(stream: _Stream) -> dict[str, str]:
    headers: dict[str, str] = {}
    for _ in range(_MOST_HEADERS):
        line = stream.line()
        if not line:
            raise BadFile(CUT_SHORT)
        if _WARC_START.search(line):
            stream.put_back(line)
            break
        if not line.strip():
            return headers
        name, _, value = line.decode(errors="replace").partition(":")
        headers[name.strip().lower()] = value.strip()
    raise _damaged("its headers do not end")


def _arc_headers(line: re.Match[bytes]) -> dict[str, str]:
    url, date, media_type, length = (part.decode(errors="replace") for part in line.groups())
    kind = "warcinfo" if url.startswith("filedesc:") else "response" if url.startswith("http") else "resource"
    moment = f"{date[:4]}-{date[4:6]}-{date[6:8]}T{date[8:10]}:{date[10:12]}:{date[12:]}Z"
    return {
        "warc-type": kind,
        "warc-target-uri": url,
        "warc-date": moment,
        "content-type": media_type,
        "content-length": length,
    }
