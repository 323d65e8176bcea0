"""Looks at 16 values in one step, so that a scan costs no guessed branch for each of them.

numba has no vector types, so these are written in LLVM's, which it lowers for any processor. Each reads all 16 values
from `at` on: `buffers` leaves room for that after a text. With numba's bounds checks on, they are checked too.
"""

import hashlib
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy import uint64

from calve.transforms.kernels.jit import Array, inline, intrinsic

LANES = 16
EVERY_LANE = (1 << LANES) - 1
WEIGHTS = tuple(int(weight) | 1 for weight in np.frombuffer(hashlib.shake_128(b"lanes").digest(8 * LANES), "<u8"))
_WORD = ir.IntType(64)


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    assert kind.ndim == 1 and kind.layout == "C"
    fields = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for lane in (0, LANES - 1):
            cgutils.do_boundscheck(context, builder, builder.add(at, _WORD(lane)), fields.nitems)
    vector = ir.VectorType(context.get_data_type(kind.dtype), LANES)
    return builder.bitcast(builder.gep(fields.data, [at]), vector.as_pointer())


def _in_every_lane(builder: Any, value: Any, vector: Any) -> Any:
    first = builder.insert_element(vector(None), builder.trunc(value, vector.element), _WORD(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _call(builder: Any, name: str, result: Any, *given: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in given])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), given)


@intrinsic
def matching(_: Any, values: Any, at: Any, mask: Any, wanted: Any) -> Any:
    """Bit n is set if values[at + n] & mask == wanted."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        lanes = builder.load(_address(context, builder, values, *given[:2]), align=1)
        masks, wanted = (_in_every_lane(builder, value, lanes.type) for value in given[2:])
        equal = builder.icmp_unsigned("==", builder.and_(lanes, masks), wanted)
        return builder.zext(builder.bitcast(equal, ir.IntType(LANES)), _WORD)

    return types.int64(values, types.int64, types.int64, types.int64), emit


@intrinsic
def weighted_sum(_: Any, values: Any, at: Any, count: Any) -> Any:
    """Of the first `count` lanes times WEIGHTS, modulo 2**64. `count` is at most LANES."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        lanes, wide = builder.load(_address(context, builder, values, *given[:2]), align=1), ir.VectorType(_WORD, LANES)
        counted = builder.icmp_unsigned("<", lanes.type([*range(LANES)]), _in_every_lane(builder, given[2], lanes.type))
        terms = builder.mul(builder.zext(builder.select(counted, lanes, lanes.type(None)), wide), wide([*WEIGHTS]))
        return _call(builder, f"llvm.vector.reduce.add.v{LANES}i64", _WORD, terms)

    return types.uint64(values, types.int64, types.int64), emit


@intrinsic
def copy_lanes(_: Any, values: Any, at: Any, out: Any, to: Any) -> Any:
    """Between arrays of unsigned values, of any widths. The two ranges may overlap."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> None:
        lanes = builder.load(_address(context, builder, values, *given[:2]), align=1)
        if values.dtype != out.dtype:
            resize = builder.zext if out.dtype.bitwidth > values.dtype.bitwidth else builder.trunc
            lanes = resize(lanes, ir.VectorType(context.get_data_type(out.dtype), LANES))
        builder.store(lanes, _address(context, builder, out, *given[2:]), align=1)

    return types.void(values, types.int64, out, types.int64), emit


@intrinsic
def add_lanes(_: Any, values: Any, total: Any) -> Any:
    """Adds the first LANES floats to those of `total`, which may be wider."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> None:
        lanes = builder.load(_address(context, builder, values, given[0], _WORD(0)), align=1)
        address = _address(context, builder, total, given[1], _WORD(0))
        sums = builder.load(address, align=1)
        builder.store(builder.fadd(sums, builder.fpext(lanes, sums.type)), address, align=1)

    return types.void(values, total), emit


@intrinsic
def prefetch(_: Any, values: Any, at: Any) -> Any:
    """Starts loading the value at a flat position into the processor's cache."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> None:
        address = builder.gep(context.make_array(values)(context, builder, given[0]).data, [given[1]])
        address = builder.bitcast(address, cgutils.voidptr_t)
        for_reading, keep, as_data = map(cgutils.int32_t, (0, 3, 1))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, for_reading, keep, as_data)

    return types.void(values, types.int64), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set."""
    return types.int64(types.int64), lambda _, builder, __, given: builder.cttz(given[0], cgutils.false_bit)


@intrinsic
def bit_count(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, given: builder.ctpop(given[0])


@inline
def lanes_before(at: int, stop: int) -> int:
    """The bits of the lanes from `at` on that come before `stop`."""
    return (1 << min(stop - at, LANES)) - 1


@inline
def find(values: Array, at: int, stop: int, mask: int, wanted: int) -> int:
    """The first position from `at` on at which value & mask == wanted, or `stop`."""
    while at < stop:
        bits = matching(values, at, mask, wanted)
        if bits:
            return min(at + lowest_bit(bits), stop)
        at += LANES
    return stop


@inline
def skip(values: Array, at: int, mask: int, wanted: int) -> int:
    """The first position from `at` on at which value & mask != wanted. There must be one."""
    bits = matching(values, at, mask, wanted)
    while bits == EVERY_LANE:
        at += LANES
        bits = matching(values, at, mask, wanted)
    return at + lowest_bit(~bits)


@inline
def move(values: Array, at: int, stop: int, to: int) -> None:
    """Copies values[at:stop] to an earlier place."""
    while at + LANES <= stop:
        copy_lanes(values, at, values, to)
        at, to = at + LANES, to + LANES
    for offset in range(stop - at):
        values[uint64(to + offset)] = values[uint64(at + offset)]
