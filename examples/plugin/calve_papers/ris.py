"""Reads the abstracts in RIS files, which reference managers export."""

from collections.abc import Iterator
from typing import IO

import calve

FIELDS = {"ID": "id", "TI": "title", "AB": "text", "UR": "url", "PY": "year"}


@calve.reader(version=1)
def read(file: IO[bytes]) -> Iterator[dict[str, str]]:
    record: dict[str, str] = {}
    tag = ""
    for line in (data.decode("utf-8-sig") for data in file):
        if line[2:5] == "  -":  # A line without a tag continues the one before it.
            tag, line = line[:2], line[5:]
        if tag == "ER":
            yield record
            record, tag = {}, ""
        elif name := FIELDS.get(tag):
            record[name] = f"{record.get(name, '')} {line.strip()}".strip()
    if tag:
        raise ValueError("it ends in the middle of a record")
