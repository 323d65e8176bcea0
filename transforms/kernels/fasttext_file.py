"""Reads lid.176.ftz, a quantised fastText classifier with a hierarchical softmax, into plain arrays."""

import heapq
import io
import struct
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from calve.transforms.kernels.hashing import bytes_hash
from calve.transforms.kernels.jit import Array

WIDTH = 16
"""The length of this model's vectors. As a constant, it lets the loops over them be unrolled."""
_CENTROIDS = 256


class FastTextWeights(NamedTuple):
    word_hashes: Array
    """Sorted. `word_rows` has each one's row of `vectors`."""
    word_rows: Array
    bucket_rows: Array
    """The row for each hash bucket of character n-grams, or -1 for those that quantisation pruned."""
    bucket_bits: Array
    """Which buckets have a row. Few do, and unlike the rows, the bits fit in the processor's cache."""
    vectors: Array
    end_of_line_row: int
    shortest_ngram: int
    longest_ngram: int
    children: Array
    """The label tree's inner nodes, root last. Labels are nodes 0, 1, ..., and inner nodes follow them."""
    node_weights: Array


def read_model(path: Path) -> tuple[FastTextWeights, list[str]]:
    data = path.read_bytes()
    file = io.BytesIO(data)

    def take(layout: str) -> tuple[Any, ...]:
        return struct.unpack(f"<{layout}", file.read(struct.calcsize(f"<{layout}")))

    def array(kind: str, *shape: int) -> Array:
        return np.frombuffer(file.read(int(np.prod(shape)) * np.dtype(kind).itemsize), kind).reshape(shape).copy()

    def codebook() -> Array:
        _, parts, part_size, _ = take("4i")
        return array("<f4", parts, _CENTROIDS, part_size)

    buckets, shortest, longest = take("10i3iid")[10:13]
    entries, word_count, label_count, _, kept_buckets = take("3i2q")
    names, counts = [], []
    for _ in range(entries):
        names.append(file.read(data.index(0, file.tell()) - file.tell()))
        counts.append(take("xqx")[0])
    kept = array("<i4", kept_buckets, 2)
    bucket_rows = np.full(buckets, -1, np.int32)
    bucket_rows[kept[:, 0]] = word_count + kept[:, 1]

    _, _, rows, _, code_bytes = take("??qqi")
    codes = array("u1", rows, code_bytes // rows)
    directions = codebook()[np.arange(codes.shape[1]), codes].reshape(rows, WIDTH)
    length_codes = array("u1", rows)
    vectors = directions * codebook()[0, length_codes]
    take("?qq")

    hashes = np.array([bytes_hash(name) for name in names[:word_count]], np.uint64)
    order = np.argsort(hashes)
    tree, weights = _huffman_tree(counts[word_count:]), array("<f4", label_count, WIDTH)
    bits = np.packbits(bucket_rows >= 0, bitorder="little")
    model = FastTextWeights(
        hashes[order], order, bucket_rows, bits, vectors, names.index(b"</s>"), shortest, longest, tree, weights
    )
    return model, [name.decode().removeprefix("__label__") for name in names[word_count:]]


def _huffman_tree(counts: list[int]) -> Array:
    # fastText does not store the tree, so ties must break as its own do: inner nodes first, then later labels.
    heap = [(count, 1, -label, label) for label, count in enumerate(counts)]
    heapq.heapify(heap)
    children: list[tuple[int, int]] = []
    while len(heap) > 1:
        left, right = heapq.heappop(heap), heapq.heappop(heap)
        node = len(counts) + len(children)
        children.append((left[3], right[3]))
        heapq.heappush(heap, (left[0] + right[0], 0, node, node))
    return np.array(children, np.int64)
