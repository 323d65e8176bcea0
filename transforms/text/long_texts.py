"""Takes a very long text as UTF-8, a stretch at a time, since one emoji makes a str four times as large."""

import io
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

STRETCH_BYTES = 1 << 20


def stretches(data: bytes) -> Iterator[str]:
    """Each but the last ends with a line."""
    start = 0
    while end := data.find(b"\n", start + STRETCH_BYTES) + 1:
        yield data[start:end].decode()
        start = end
    yield data[start:].decode()


def lines_of(data: bytes) -> list[str]:
    lines = [""]
    for stretch in stretches(data):
        lines[-1:] = stretch.split("\n")
    return lines


def encoded(parts: Iterable[str], separator: bytes = b"") -> bytes:
    out = io.BytesIO()
    for at, part in enumerate(parts):
        out.writelines((separator if at else b"", part.encode()))
    return out.getvalue()


def as_array(texts: Sequence[str | bytes | None]) -> pa.Array:
    """A long text is a batch of its own, and is then not copied."""
    if len(texts) == 1 and isinstance(texts[0], bytes):
        offsets = pa.array([0, len(texts[0])], pa.int32()).buffers()[1]
        return pa.Array.from_buffers(pa.string(), 1, [None, offsets, pa.py_buffer(texts[0])])
    return pa.array(texts, pa.string())
