"""The parts of a DOCX file, each as a stream of XML events."""

import posixpath
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple
from xml.parsers import expat

from calve.transforms.readers.archives import member_chunks
from calve.transforms.readers.chunks import sound
from calve.transforms.readers.problems import BadRecord, Limits

Settings = dict[str, str]
Event = tuple[str, str, str, Settings]
"""'start', 'end' or 'text'; the element's name, or the text; its parent's name; its attributes."""

# Deleted text, the second copy of a drawing, former formatting, and the readings above ruby text.
_SKIPPED = {"del", "moveFrom", "Fallback", "rt", "tblStylePr"}
_SKIPPED |= {f"{owner}PrChange" for owner in ("p", "r", "tc", "tr", "tbl", "sect")}
_PIECE = 1 << 16  # Events take many times the room of their XML.


class Relation(NamedTuple):
    kind: str
    part: str


@dataclass
class UnpackBudget:
    """What a file, with all that is packed in it, may yet unpack to."""

    limits: Limits
    spent: int = 0

    def spend(self, size: int) -> None:
        self.spent += size
        if self.spent > self.limits.record_bytes:
            raise BadRecord("record_too_large", f"the document unpacks to more than {self.limits.record_bytes:,} bytes")


@dataclass(frozen=True)
class Package:
    archive: zipfile.ZipFile
    allowance: UnpackBudget

    def chunks(self, name: str) -> Iterator[bytes]:
        member = self.archive.getinfo(name)
        if member.flag_bits & 1:
            raise BadRecord("encrypted_docx", "the document needs a password")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise BadRecord("damaged_docx", "a part is compressed in a way that Word does not use")
        self.allowance.spend(member.file_size)  # zipfile stops at this size, even if it is a lie.
        return sound(member_chunks(self.archive, member))

    def events(self, name: str) -> Iterator[Event]:
        """An element that Word does not show has only its start."""
        events: list[Event] = []
        path, skipping, deepest = [""], 0, self.allowance.limits.nesting

        def start(tag: str, attributes: Settings) -> None:
            nonlocal skipping
            if len(path) + skipping > deepest:
                raise BadRecord("nested_too_deeply", f"the XML is more than {deepest} levels deep")
            if skipping:
                skipping += 1
                return
            local = tag.rpartition(":")[2]
            events.append(("start", local, path[-1], {key.rpartition(":")[2]: v for key, v in attributes.items()}))
            if local in _SKIPPED:
                skipping = 1
            else:
                path.append(local)

        def end(_: str) -> None:
            nonlocal skipping
            if skipping:
                skipping -= 1
            else:
                events.append(("end", path.pop(), path[-1], {}))

        def refuse(*_: object) -> None:
            raise BadRecord("damaged_docx", "the XML has a DTD")

        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartDoctypeDeclHandler, parser.StartElementHandler, parser.EndElementHandler = refuse, start, end
        parser.CharacterDataHandler = lambda text: None if skipping else events.append(("text", text, path[-1], {}))
        fed, waiting = 0, bytearray()
        for chunk in self.chunks(name):
            for at in range(0, len(chunk), _PIECE):
                waiting += chunk[at : at + _PIECE]
                # expat reads an unfinished tag from its start with each piece, so a long one gets longer pieces.
                if len(waiting) >= min(fed - parser.CurrentByteIndex, 64 * _PIECE):
                    parser.Parse(waiting)
                    fed += len(waiting)
                    waiting.clear()
                    yield from events
                    events.clear()
        parser.Parse(waiting, True)
        yield from events

    def relations(self, part: str) -> dict[str, Relation]:
        """The parts that this one points to, by id."""
        folder, name = posixpath.split(part)
        index, present = posixpath.join(folder, "_rels", f"{name}.rels"), set(self.archive.namelist())
        found = {}
        for _, _, _, attributes in self.events(index) if index in present else ():
            target = posixpath.normpath(posixpath.join(folder, attributes.get("Target", ""))).lstrip("/")
            if target in present:
                found[attributes.get("Id", "")] = Relation(attributes.get("Type", "").rpartition("/")[2], target)
        return found


def integer(text: str | None, default: int = 0) -> int:
    return int(text) if text and text.removeprefix("-").isdecimal() and len(text) < 10 else default


def is_on(value: str | None) -> bool:
    """An element without a value switches its setting on."""
    return value not in (None, "0", "false", "off")
