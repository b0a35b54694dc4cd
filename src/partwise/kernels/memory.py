"""Loading and storing vectors along an array's last axis, which must be contiguous.

With NUMBA_BOUNDSCHECK=1 every lane that is read or written is checked.
"""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numpy.typing import DTypeLike, NDArray

from partwise.kernels.host import REGISTER_BYTES
from partwise.kernels.vector import (
    I32,
    Lowering,
    Value,
    Vector,
    builtin,
    call,
    convert,
    lanes_below,
    shuffle,
    splat,
)

CACHE_LINE = 64
INDEX = cgutils.intp_t

Place = Sequence[Value]  # an index for each axis


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray:
    """An uninitialised array that starts on a cache line, so that no vector straddles two."""
    buffer = np.empty(prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, buffer, -buffer.ctypes.data % CACHE_LINE)


@builtin
def scratch(typing: Any, like: Any, shape: Any) -> Lowering:
    """`aligned`, inside a kernel: an uninitialised array of the same type as `like`."""
    result = types.Array(like.dtype, len(shape), "C")

    def emit(context: Any, builder: Any, signature: Any, arguments: Sequence[Value]) -> Value:
        sizes = _integers(context, builder, arguments[1], shape)
        strides = [INDEX(like.dtype.bitwidth // 8)]
        for size in reversed(sizes):
            strides.insert(0, builder.mul(strides[0], size))
        owner = context.nrt.meminfo_alloc_aligned(builder, strides[0], CACHE_LINE)
        array = context.make_array(result)(context, builder)
        data = builder.bitcast(context.nrt.meminfo_data(builder, owner), array.data.type)
        context.populate_array(
            array, data=data, shape=sizes, strides=strides[1:], itemsize=strides[-1], meminfo=owner
        )
        return array._getvalue()

    return result(like, shape), emit


def _integers(context: Any, builder: Any, values: Value, kinds: Any) -> list[Any]:
    """Unpack a tuple of integers, or of tuples of them."""
    return [
        _integers(context, builder, value, kind)
        if isinstance(kind, types.BaseTuple)
        else context.cast(builder, value, kind, types.intp)
        for value, kind in zip(cgutils.unpack_tuple(builder, values), kinds, strict=True)
    ]


class _Access:
    """Emits the loads and stores of one array."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Value) -> None:
        self.context, self.builder, self.kind = context, builder, kind
        self.array = context.make_array(kind)(context, builder, value)
        self.shape = cgutils.unpack_tuple(builder, self.array.shape)
        self.element = context.get_value_type(kind.dtype)
        self.alignment = kind.dtype.bitwidth // 8

    def pointer(self, index: Place, lanes: int, *, checked: bool = True) -> Value:
        builder = self.builder
        if config.BOUNDSCHECK and checked:
            last = [*index[:-1], builder.add(index[-1], INDEX(lanes - 1))]
            for position, size in zip([*index, *last], 2 * self.shape, strict=True):
                cgutils.do_boundscheck(self.context, builder, position, size)
        item = cgutils.get_item_pointer(self.context, builder, self.kind, self.array, list(index))
        return builder.bitcast(item, ir.VectorType(self.element, lanes).as_pointer())

    def item(self, index: Place) -> Value:
        return self.builder.load(self.builder.bitcast(self.pointer(index, 1), self.array.data.type))

    def load(self, index: Place, lanes: int) -> Value:
        return self.builder.load(self.pointer(index, lanes), align=self.alignment)

    def store(self, index: Place, vector: Value) -> None:
        self.builder.store(vector, self.pointer(index, vector.type.count), align=self.alignment)

    def load_parts(self, places: Sequence[Place], lanes: int) -> list[Value]:
        builder, kind = self.builder, ir.VectorType(self.element, lanes)
        results = [cgutils.alloca_once(builder, kind) for _ in places]
        with self._whole_or_cut(places, lanes) as (whole, cut):
            with whole:
                for place, result in zip(places, results, strict=True):
                    builder.store(self.load(place, lanes), result)
            with cut:
                for place, result in zip(places, results, strict=True):
                    arguments = *self._masked(place, lanes), kind(None)
                    builder.store(call(builder, "llvm.masked.load.{}.p0", kind, *arguments), result)
        return [builder.load(result) for result in results]

    def store_parts(self, places: Sequence[Place], vectors: Sequence[Value]) -> None:
        lanes = vectors[0].type.count
        with self._whole_or_cut(places, lanes) as (whole, cut):
            with whole:
                for place, vector in zip(places, vectors, strict=True):
                    self.store(place, vector)
            with cut:
                for place, vector in zip(places, vectors, strict=True):
                    arguments = vector, *self._masked(place, lanes)
                    call(self.builder, "llvm.masked.store.{}.p0", ir.VoidType(), *arguments)

    def _whole_or_cut(self, places: Sequence[Place], lanes: int) -> Any:
        """Masks are kept for the edge, as masked loads can stop the processor's prefetching.

        The places must be in rising order, so that the last is the nearest to the edge.
        """
        fits = self.builder.icmp_signed(">=", self._room(places[-1]), INDEX(lanes))
        return self.builder.if_else(fits, likely=True)

    def _masked(self, index: Place, lanes: int) -> tuple[Value, Value, Value]:
        mask = lanes_below(self.builder, self._room(index), lanes)
        return self.pointer(index, lanes, checked=False), I32(self.alignment), mask

    def _room(self, index: Place) -> Value:
        """How many entries, from this one on, lie within the array."""
        count = self.builder.sub(self.shape[-1], index[-1])
        for position, size in zip(index[:-1], self.shape, strict=False):
            within = self.builder.icmp_unsigned("<", position, size)
            count = self.builder.select(within, count, INDEX(0))
        return count


def _loader(*, masked: bool) -> Any:
    def load(typing: Any, array: Any, index: Any, lanes: Any) -> Lowering:
        rows = max(len(kind) if isinstance(kind, types.BaseTuple) else 1 for kind in index)

        def emit(context: Any, builder: Any, signature: Any, arguments: Sequence[Value]) -> Value:
            access = _Access(context, builder, array, arguments[0])
            axes = _integers(context, builder, arguments[1], index)
            places = list(
                zip(*(a if isinstance(a, list) else [a] * rows for a in axes), strict=True)
            )
            if masked:
                parts = [access.load_parts([place], lanes.literal_value)[0] for place in places]
            else:
                parts = [access.load(place, lanes.literal_value) for place in places]
            while len(parts) > 1:
                pairs, both = zip(parts[::2], parts[1::2], strict=True), 2 * parts[0].type.count
                parts = [shuffle(builder, a, b, range(both)) for a, b in pairs]
            return parts[0]

        return Vector(array.dtype, rows * lanes.literal_value)(array, index, lanes), emit

    return builtin(load)


def _storer(*, masked: bool = False, adds: bool = False) -> Any:
    def store(typing: Any, array: Any, index: Any, vector: Vector) -> Lowering:
        def emit(context: Any, builder: Any, signature: Any, arguments: Sequence[Value]) -> None:
            access = _Access(context, builder, array, arguments[0])
            value = convert(builder, arguments[2], access.element)
            place = _integers(context, builder, arguments[1], index)
            if adds:
                value = builder.fadd(access.load(place, vector.lanes), value)
            if masked:
                access.store_parts([place], [value])
            else:
                access.store(place, value)

        return types.void(array, index, vector), emit

    return builtin(store)


# load(array, (i, j), lanes) is array[i, j : j + lanes]. If i is a tuple of rows, their pieces
# come end to end. The `_part` forms stop at the array's edge, and read zeros beyond it.
load, load_part = _loader(masked=False), _loader(masked=True)
store, store_part, accumulate = _storer(), _storer(masked=True), _storer(adds=True)


@builtin
def item(typing: Any, array: Any, index: Any) -> Lowering:
    """array[index], without the test for negative indices."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Sequence[Value]) -> Value:
        place = _integers(context, builder, arguments[1], index)
        return _Access(context, builder, array, arguments[0]).item(place)

    return array.dtype(array, index), emit


@builtin
def prefetch(typing: Any, array: Any, index: Any) -> Lowering:
    """Ask for the cache line of array[index], without waiting. It may lie outside the array."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Sequence[Value]) -> None:
        place = _integers(context, builder, arguments[1], index)
        pointer = _Access(context, builder, array, arguments[0]).pointer(place, 1, checked=False)
        pointer = builder.bitcast(pointer, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, I32, I32, I32])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [pointer, I32(0), I32(3), I32(1)])  # to read, in every level, as data

    return types.void(array, index), emit


@builtin
def consecutive(typing: Any, start: Any, stop: Any, count: Any) -> Lowering:
    """`count` numbers from `start`, in which stop - 1 stands in for any beyond it."""
    result = types.UniTuple(types.intp, count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, arguments: Sequence[Value]) -> Value:
        last = builder.sub(arguments[1], INDEX(1))
        numbers = [builder.add(arguments[0], INDEX(i)) for i in range(len(result))]
        clamped = [builder.select(builder.icmp_signed("<", n, last), n, last) for n in numbers]
        return context.make_tuple(builder, result, clamped)

    return result(types.intp, types.intp, count), emit


@builtin
def entries(typing: Any, array: Any, start: Any, count: Any) -> Lowering:
    """array[start : start + count], as a tuple."""
    result = types.UniTuple(array.dtype, count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, arguments: Sequence[Value]) -> Value:
        access = _Access(context, builder, array, arguments[0])
        places = [[builder.add(arguments[1], INDEX(i))] for i in range(len(result))]
        return context.make_tuple(builder, result, [access.item(place) for place in places])

    return result(array, types.intp, count), emit


@builtin
def transpose_square(typing: Any, source: Any, at: Any, target: Any, to: Any, scale: Any) -> Any:
    """Copy a square, one of the target's registers wide, transposed and times `scale`.

    `at` and `to` index its corners. Whatever lies outside the source is zero, and whatever lies
    outside the target is dropped.
    """
    side = REGISTER_BYTES * 8 // target.dtype.bitwidth
    wider = max(source.dtype, target.dtype)
    low = [lane // 2 + side * (lane % 2) for lane in range(side)]
    high = [lane + side // 2 for lane in low]

    def emit(context: Any, builder: Any, signature: Any, arguments: Sequence[Value]) -> None:
        def places(corner: Value, kind: Any) -> list[list[Value]]:
            *outer, row, column = _integers(context, builder, corner, kind)
            return [[*outer, builder.add(row, INDEX(i)), column] for i in range(side)]

        reader = _Access(context, builder, source, arguments[0])
        writer = _Access(context, builder, target, arguments[2])
        factor = splat(builder, context.cast(builder, arguments[4], scale, wider), side)
        rows = reader.load_parts(places(arguments[1], at), side)
        rows = [builder.fmul(convert(builder, row, factor.type.element), factor) for row in rows]
        rows = [convert(builder, row, writer.element) for row in rows]
        for _ in range(side.bit_length() - 1):
            pairs = zip(rows[: side // 2], rows[side // 2 :], strict=True)
            rows = [shuffle(builder, a, b, half) for a, b in pairs for half in (low, high)]
        writer.store_parts(places(arguments[3], to), rows)

    return types.void(source, at, target, to, scale), emit
