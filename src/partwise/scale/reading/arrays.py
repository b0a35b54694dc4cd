"""Blocks from npy, HDF5 and Zarr.

A reader gives blocks in the order that is stored, and whether they are the matrix's columns. It
gives None for a file that can only be read whole.
"""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from partwise.errors import InputError
from partwise.files.arrays import groups
from partwise.files.arrays.catalogue import choose, compressed
from partwise.files.arrays.plain import npy_header
from partwise.files.arrays.tenx import genes_among
from partwise.files.formats import first_bytes
from partwise.files.options import Options
from partwise.files.source import open_bytes, reading
from partwise.scale.blocks import ENTRY_BYTES, Blocks, lines_within, runs_within
from partwise.scale.memory import block_bytes, spare

Found = tuple[Blocks, bool] | None

_SMALL_CHUNK = 1 << 20  # bytes


def npy_blocks(path: Path, options: Options, limit: int) -> Found:
    if first_bytes(path).startswith(b"PK") or options.array not in (None, "X"):
        return None
    with open_bytes(path) as file:
        shape, by_column, dtype = npy_header(file)
        offset = file.tell()
    if dtype.hasobject or 0 in shape or len(shape) not in ((2,) if by_column else (2, 3)):
        return None
    count, width = shape[::-1] if by_column else (math.prod(shape[:-1]), shape[-1])
    step = lines_within(width, block_bytes(limit))

    def parts() -> Iterator[np.ndarray]:
        with reading(path, "numpy"), open_bytes(path) as file:
            file.seek(offset)
            for start in range(0, count, step):
                block = np.empty((min(step, count - start), width), dtype)
                if (size := file.readinto(block.view(np.uint8))) < block.nbytes:
                    raise InputError(
                        f"{path} is cut short: it ends in {'column' if by_column else 'row'}"
                        f" {start + size // block[0].nbytes:,} (counted from 0) of {count:,}"
                    )
                yield block

    return Blocks(parts, (count, width), limit), by_column


def group_blocks(path: Path, options: Options, limit: int) -> Found:
    if not _has_groups(path):
        return None
    with groups.open_root(path) as root, _few_chunks_at_once(path):
        entry = choose(path, groups.catalogue_of(path, root), options.array)
        node, (rows, columns) = entry.node, entry.labels()
        if len(entry.shape) != 2 or 0 in entry.shape:
            return None
        if hasattr(node, "dtype"):
            _require_room(path, [node], limit)
            parts, is_turned = _dense_parts(path, node, limit)
        else:
            arrays, is_turned = _sparse_arrays(node)
            _require_room(path, arrays, limit)
            shape = entry.shape[::-1] if is_turned else entry.shape
            parts = _sparse_parts(path, arrays, shape, limit, "column" if is_turned else "row")
        if not hasattr(node, "dtype") and "barcodes" in node:
            rows, genes, kinds = groups.tenx_lists(node)
            kept, columns = genes_among(path, genes, kinds)
            parts = parts if kept is None else (part[:, kept] for part in parts)
        blocks = Blocks.keep(parts, limit)  # so that it is decompressed only once
    labels = (columns, rows) if is_turned else (rows, columns)
    if any(names and len(names) != size for names, size in zip(labels, blocks.shape, strict=True)):
        raise InputError(f"{path} is damaged: it has not one label for each row and column")
    return replace(blocks, row_labels=labels[0], column_labels=labels[1]), is_turned


def stored_bytes(path: Path, array: str | None) -> int | None:
    """What the matrix takes in memory, if the file says so."""
    if not _has_groups(path):
        return None
    with groups.open_root(path) as root:
        node = choose(path, groups.catalogue_of(path, root), array).node
        if hasattr(node, "dtype"):
            return math.prod(node.shape) * max(node.dtype.itemsize, 4)
        return node["data"].shape[0] * ENTRY_BYTES


def _has_groups(path: Path) -> bool:
    return path.is_dir() or first_bytes(path).startswith((b"\x89HDF", b"MATLAB 7.3"))


def _few_chunks_at_once(path: Path) -> AbstractContextManager:
    """Zarr would decode ten. Its `threading.max_workers` would outlast this context."""
    if not path.is_dir():
        return nullcontext()
    return import_module("zarr").config.set({"async.concurrency": 2})


def _require_room(path: Path, arrays: list[Any], limit: int) -> None:
    """A chunk of Zarr, or a compressed one of HDF5, is decoded whole, beside its stored bytes."""
    for array in arrays:
        if array.chunks and (path.is_dir() or array.compression):
            size = math.prod(array.chunks) * array.dtype.itemsize
            spare(limit, 2 * size * (size > _SMALL_CHUNK), f"the chunks of {path}")


def _dense_parts(path: Path, node: Any, limit: int) -> tuple[Iterator[Any], bool]:
    """Bands of whole chunks, across the axis that makes them smaller."""
    chunks = node.chunks or (1, node.shape[1])
    bands = [chunks[axis] * node.shape[1 - axis] * ENTRY_BYTES for axis in (0, 1)]
    axis = int(bands[0] > max(bands[1], 2 * block_bytes(limit)))
    step = lines_within(node.shape[1 - axis], block_bytes(limit))
    if chunks[axis] <= 2 * step:
        step = max(step // chunks[axis], 1) * chunks[axis]

    def parts() -> Iterator[Any]:
        for start in range(0, node.shape[axis], step):
            lines = slice(start, start + step)
            with reading(f"{path}, {('row', 'column')[axis]}s from {start:,},", "an array"):
                yield node[:, lines].T if axis else node[lines]

    return parts(), bool(axis) != ("MATLAB_class" in node.attrs)  # MATLAB stores by column


def _sparse_arrays(node: Any) -> tuple[list[Any], bool]:
    if "MATLAB_sparse" in node.attrs:
        return [node[name] for name in ("data", "ir", "jc")], True
    layout = node.attrs.get("encoding-type", node.attrs.get("h5sparse_format", "csr"))
    return [node[name] for name in ("data", "indices", "indptr")], "csc" in str(layout)


def _sparse_parts(
    path: Path, arrays: list[Any], shape: tuple, limit: int, line: str
) -> Iterator[Any]:
    data, indices, pointers = arrays
    starts = pointers[...].astype(np.int64)
    if len(starts) != shape[0] + 1 or (np.diff(starts) < 0).any():
        raise InputError(f"{path} is damaged: its sparse matrix does not match its shape")
    for lines in runs_within(starts, block_bytes(limit)):
        own = starts[lines.start : lines.stop + 1]
        entries, relative = slice(own[0], own[-1]), (own - own[0]).astype(np.int32)
        with reading(f"{path}, {line}s from {lines.start:,},", "a sparse matrix"):
            size = len(own) - 1, shape[1]
            yield compressed(path, "csr", size, data[entries], indices[entries], relative)
