"""Blocks from a Matrix Market file or a 10x folder, whose entries may come in any order."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import partwise.sparse as sp
from partwise.errors import InputError
from partwise.files.arrays import tenx
from partwise.files.options import Options
from partwise.files.source import open_bytes, reading
from partwise.scale.blocks import Blocks
from partwise.scale.memory import block_bytes
from partwise.scale.reading.arrays import Found

_KINDS = [[b"coordinate", field, b"general"] for field in (b"integer", b"real")]
_LINE_GROWTH = 2  # a line takes eight times its room as a Python object; a block may take four


def market_blocks(path: Path, options: Options, limit: int, *, turned: bool = False) -> Found:
    with open_bytes(path) as file:
        if file.readline().lower().split()[2:] not in _KINDS:
            return None
        above, sizes = next(each for each in enumerate(file, 2) if each[1].strip()[:1] not in b"%")
        *shape, count = map(int, sizes.split())
        parts = _entries(path, file, above, count, block_bytes(limit) // _LINE_GROWTH)
        matrices = (sp.coo_array(part, shape=tuple(shape)) for part in parts)
        layers = (sp.csr_array(each.T if turned else each) for each in matrices)
        return Blocks.assemble(layers, _overlaid, limit), False


def tenx_blocks(path: Path, options: Options, limit: int) -> Found:
    matrix, cells, genes, kinds = tenx.read_lists(path, options)
    if (found := market_blocks(matrix, options, limit, turned=True)) is None:
        return None
    tenx.check_lists(path, found[0].shape[::-1], cells, genes)
    kept, names = tenx.genes_among(path, genes, kinds)
    blocks = found[0].map(lambda block, _: block if kept is None else block[:, kept], names)
    return replace(blocks, row_labels=cells), False


def _overlaid(layers: list[Any]) -> Any:
    """Their sum, but that a stored zero stays: it may be an observation."""
    both = sp.vstack(layers, "csr").tocoo()
    return sp.csr_array((both.data, (both.row % layers[0].shape[0], both.col)), layers[0].shape)


def _entries(path: Path, file: Any, above: int, count: int, size: int) -> Iterator[tuple]:
    """Values with their rows and columns, from the lines below the first `above`."""
    found = 0
    while lines := file.readlines(size):
        with reading(f"{path}, from line {above + 1:,},", "Matrix Market"):
            entries = np.loadtxt(lines, "i4,i4,f8", ndmin=1)
        yield entries["f2"], (entries["f0"] - 1, entries["f1"] - 1)
        above, found = above + len(lines), found + len(entries)
    if found != count:
        raise InputError(
            f"{path} declares {count:,} entries, and has {found:,} in its {above:,} lines"
        )
