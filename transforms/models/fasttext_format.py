"""The little of fastText's file format that its prediction-only library leaves out: listing labels, and writing."""

import mmap
import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import numpy.typing as npt

from calve.transforms.models.fasttext_model import LABEL

END_OF_LINE = "</s>"
_MAGIC, _VERSION = 793712314, 12
_SUPERVISED, _SOFTMAX = 3, 3
_HEADER, _COUNTS = struct.Struct("<14id"), struct.Struct("<3i2q")
_ENTRY = struct.Struct("<xqb")


def read_labels(path: Path) -> list[str]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        header = _HEADER.unpack_from(data)
        if header[0] != _MAGIC or header[9] != _SUPERVISED:
            raise ValueError("not a classifier")
        entries, words = _COUNTS.unpack_from(data, _HEADER.size)[:2]
        at, labels = _HEADER.size + _COUNTS.size, []
        for number in range(entries):
            if (end := data.find(b"\0", at)) < 0:
                raise ValueError("cut short")
            if number >= words:
                labels.append(data[at:end].decode().removeprefix(LABEL))
            at = end + _ENTRY.size
        return labels


def word_hash(word: str) -> int:
    """FNV-1a over signed bytes, itself taken as signed."""
    state = 2166136261
    for byte in word.encode():
        state = ((state ^ (byte if byte < 128 else byte + 0xFFFFFF00)) * 16777619) & 0xFFFFFFFF
    return state - (state >> 31 << 32)


def pair_buckets(hashes: npt.NDArray[np.int64], buckets: int) -> npt.NDArray[np.int64]:
    wide = hashes.astype(np.uint64)
    return ((wide[:-1] * np.uint64(116049371) + wide[1:]) % np.uint64(buckets)).astype(np.int64)


def write_linear(path: Path, words: Sequence[str], weights: npt.NDArray[np.float64], labels: tuple[str, str]) -> None:
    """A model of one dimension, whose log odds for the first label are the mean of its features' `weights`.

    Those are the words', and after them those of the buckets of word pairs, if there are any.
    """
    buckets = len(weights) - len(words)
    with path.open("wb") as file:
        ngram = 2 if buckets else 1
        file.write(
            _HEADER.pack(_MAGIC, _VERSION, 1, 5, 1, 1, 5, ngram, _SOFTMAX, _SUPERVISED, buckets, 0, 0, 100, 1e-4)
        )
        file.write(_COUNTS.pack(len(words) + 2, len(words), 2, len(words), -1))
        for kind, names in enumerate((words, [LABEL + label for label in labels])):
            file.writelines(name.encode() + _ENTRY.pack(1, kind) for name in names)
        for matrix in (weights, np.array([0.5, -0.5])):
            file.write(struct.pack("<?2q", False, len(matrix), 1) + matrix.astype("<f4").tobytes())
