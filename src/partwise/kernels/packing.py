"""Copies of a matrix in the layouts that the products read."""

from collections.abc import Callable
from functools import cache

import numba
import numpy as np
from numba import types
from numpy.typing import DTypeLike, NDArray

from partwise.kernels.board import claimed
from partwise.kernels.host import PANEL_BYTES, REGISTER_BYTES
from partwise.kernels.jit import kernel
from partwise.kernels.memory import aligned, load_part, store_part, transpose_square
from partwise.kernels.threads import run
from partwise.kernels.vector import cast, register_lanes

_COLUMNS_PER_TASK = 512
_CHUNK_ENTRIES = 1 << 20
_COPY_WORK = 16  # moving a number costs about as much as this many multiply-adds


def panel_width(dtype: DTypeLike) -> int:
    return PANEL_BYTES // np.dtype(dtype).itemsize


def register_width(dtype: DTypeLike) -> int:
    return REGISTER_BYTES // np.dtype(dtype).itemsize


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def panels(source: NDArray, dtype: DTypeLike, scale: float = 1.0) -> NDArray:
    """Pack scale * source so that panels[p, j, lane] is its entry [p * width + lane, j]."""
    width = panel_width(dtype)
    packed = aligned((-(-len(source) // width), source.shape[1], width), dtype)
    if is_readable(source) and 1e-30 < scale < 1e30:  # the scale must fit the source's type too
        _pack(source, packed, scale)
    else:
        step = max(1, _CHUNK_ENTRIES // (width * source.shape[1]))
        for p in range(0, len(packed), step):
            rows = np.ascontiguousarray(source[p * width : (p + step) * width], np.float64)
            _pack(rows, packed[p : p + step], scale)
    return packed


def table(factor: NDArray, multiple: int = 1) -> NDArray:
    """A (rank, n) factor as (1, n, rank), its rows padded with zeros to a `multiple` of entries."""
    width = round_up(len(factor), multiple)
    packed = aligned((1, factor.shape[1], width), factor.dtype)
    if packed.size:
        _pack(factor, packed, 1.0)
    return packed


def is_readable(array: NDArray) -> bool:
    """Whether kernels can read the array as it lies."""
    floats = array.dtype in (np.float32, np.float64)
    return floats and array.itemsize in array.strides and array.flags.aligned


def _pack(source: NDArray, packed: NDArray, scale: float) -> None:
    transposing = source.strides[1] == source.itemsize or source.shape[1] == 1
    lines = source if transposing else source.T
    copy = _packer(source.dtype, packed.dtype)
    run(copy, _COPY_WORK * packed.size, lines, transposing, scale, packed)


@cache
def _packer(source_type: np.dtype, packed_type: np.dtype) -> Callable[..., None]:
    widening = packed_type.itemsize > source_type.itemsize

    def pack(board: NDArray, lines: NDArray, transposing: bool, scale: float, out: NDArray) -> None:
        count, columns, width = out.shape
        lanes = register_lanes(out)
        parts = -(-columns // _COLUMNS_PER_TASK)
        for task in claimed(board, count * parts):
            p, start = task // parts, task % parts * _COLUMNS_PER_TASK
            for j in range(
                start, min(start + _COLUMNS_PER_TASK, columns), lanes if transposing else 1
            ):
                for lane in range(0, width, lanes):
                    i = p * width + lane
                    if transposing:
                        transpose_square(lines, (i, j), out, (p, j, lane), scale)
                    else:
                        x = load_part(lines, (j, i), lanes)
                        if widening:
                            store_part(out, (p, j, lane), cast(x, out) * scale)
                        else:
                            store_part(out, (p, j, lane), x * scale)

    # One signature serves every order and stride, and read-only arrays.
    source = types.Array(numba.from_dtype(source_type), 2, "A", readonly=True)
    packed = numba.from_dtype(packed_type)[:, :, ::1]
    return kernel(pack, types.void(types.int64[::1], source, types.boolean, types.float64, packed))
