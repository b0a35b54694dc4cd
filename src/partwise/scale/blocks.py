"""A matrix that is met one block of rows at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import partwise.sparse as sp
from partwise.data import Labelled
from partwise.errors import InputError
from partwise.scale.memory import Size, block_bytes, limit_of, spare
from partwise.scale.shelf import Shelf

ENTRY_BYTES = 8  # a double, or a single and its index
_SORTED_ROW_BYTES = 12, 32  # dense and sparse: what a part that spans all rows holds of each


@dataclass(frozen=True, eq=False)
class Blocks:
    """Consecutive rows of X, as arrays or CSR arrays, which can be gone through again and again.

    `factorize` takes it in place of X, and stays within `memory` bytes.
    """

    parts: Callable[[], Iterator[Any]]
    shape: tuple[int, int]
    memory: int
    row_labels: list[str] | None = None
    column_labels: list[str] | None = None

    def __iter__(self) -> Iterator[Any]:
        return self.parts()

    def located(self) -> Iterator[tuple[slice, Any]]:
        """Each block, after the rows that it holds."""
        start = 0
        for block in self:
            yield slice(start, start := start + block.shape[0]), block

    @classmethod
    def of(cls, X: Any, memory: Size | None = None, *labels: list[str] | None) -> "Blocks":
        """An array, perhaps mapped from a file, or a CSR array."""
        limit = limit_of(memory)
        runs = runs_of(X, block_bytes(limit))
        return cls(lambda: (X[rows] for rows in runs), X.shape, limit, *labels)

    @classmethod
    def keep(
        cls,
        blocks: Iterable[Any],
        memory: Size | None = None,
        row_labels: list[str] | None = None,
        column_labels: list[str] | None = None,
    ) -> "Blocks":
        """Go through `blocks` once, and keep them on disk in pieces that suit the limit."""
        limit, shelf, kept, count = limit_of(memory), Shelf(), [], 0
        for block in _regrouped(_of_one_width(blocks), block_bytes(limit)):
            kept.append(shelf.put(block))
            count, width = count + block.shape[0], block.shape[1]
        if not count:
            raise InputError("there are no rows to fit")
        return cls(
            lambda: (each.get() for each in kept), (count, width), limit, row_labels, column_labels
        )

    @classmethod
    def assemble(cls, parts: Iterable[Any], join: Callable[[list], Any], limit: int) -> "Blocks":
        """From parts that each have something of every row; `join` unites a run of rows."""
        shelf, kept, starts, width, count = Shelf(), [], np.zeros(1, np.int64), 0, 0
        for part in parts:
            count, each = part.shape[0], _SORTED_ROW_BYTES[sp.issparse(part)]
            spare(limit, count * each, f"{count:,} rows that are not stored in order")
            if sp.issparse(part):
                starts = starts + part.indptr
            width += part.shape[1]
            kept.append(shelf.put(part))
        size = block_bytes(limit)
        runs = runs_within(starts, size) if len(starts) > 1 else _even_runs(count, width, size)
        pieces = ([each.get(whole=False)[rows].copy() for each in kept] for rows in runs)
        return cls.keep(map(join, pieces), limit)

    def map(
        self, function: Callable[[Any, slice], Any], column_labels: list[str] | None = None
    ) -> "Blocks":
        """`function(block, rows)` in place of each block. It may change only the columns."""

        def parts() -> Iterator[Any]:
            return (function(block, rows) for rows, block in self.located())

        width = len(column_labels) if column_labels else next(parts()).shape[1]
        labels = column_labels or (self.column_labels if width == self.shape[1] else None)
        return replace(self, parts=parts, shape=(self.shape[0], width), column_labels=labels)

    def transposed(self) -> "Blocks":
        """The same matrix in blocks of its columns, sorted out on disk."""
        strips = (sp.csr_array(X.T) if sp.issparse(X) else np.ascontiguousarray(X.T) for X in self)
        blocks = Blocks.assemble(strips, _side_by_side, self.memory)
        return replace(blocks, row_labels=self.column_labels, column_labels=self.row_labels)

    def sample(self, rows: int | None = None, seed: Any = 0) -> Labelled:
        """Random rows, in order: as many as are asked for, or as suit the limit."""
        rng, count = np.random.default_rng(seed), self.shape[0]
        if rows is None:
            stored = sum(block.size + block.shape[0] for block in self)
            rows = max(2 * block_bytes(self.memory) * count // (ENTRY_BYTES * stored), 1)
        chosen = np.sort(rng.choice(count, min(rows, count), replace=False))
        pieces = [
            block[chosen[slice(*chosen.searchsorted([here.start, here.stop]))] - here.start]
            for here, block in self.located()
        ]
        labels = self.row_labels and [self.row_labels[row] for row in chosen]
        return Labelled(stacked(pieces), labels, self.column_labels)


def stacked(blocks: list[Any]) -> Any:
    """The blocks one above the other, in a new array."""
    if any(map(sp.issparse, blocks)):
        return sp.vstack([X if sp.issparse(X) else _all_stored(X) for X in blocks], format="csr")
    return np.concatenate(blocks)


def _all_stored(X: np.ndarray) -> Any:
    """Its zeros are observed, even where what is not stored is a gap."""
    starts = np.arange(len(X) + 1) * X.shape[1]
    return sp.csr_array((X.ravel(), np.tile(np.arange(X.shape[1]), len(X)), starts), X.shape)


def runs_within(starts: np.ndarray, size: int) -> list[slice]:
    """Runs of rows of about `size` bytes. `starts` is like a CSR array's `indptr`."""
    before = (starts[:-1].astype(np.int64) + np.arange(len(starts) - 1)) * ENTRY_BYTES // size
    cuts = [0, *(np.flatnonzero(np.diff(before)) + 1).tolist(), len(before)]
    return list(map(slice, cuts[:-1], cuts[1:]))


def runs_of(X: Any, size: int) -> list[slice]:
    """Runs of rows of an array or a CSR array, of about `size` bytes."""
    return (
        runs_within(X.indptr, size) if sp.issparse(X) else _even_runs(X.shape[0], X.shape[1], size)
    )


def _even_runs(count: int, width: int, size: int) -> list[slice]:
    step = lines_within(width, size)
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def lines_within(length: int, size: int) -> int:
    """How many dense lines of this length take about `size` bytes."""
    return max(1, size // ((length + 1) * ENTRY_BYTES))


def _side_by_side(pieces: list[Any]) -> Any:
    return sp.hstack(pieces, "csr") if sp.issparse(pieces[0]) else np.hstack(pieces)


def _of_one_width(blocks: Iterable[Any]) -> Iterator[Any]:
    count, width = 0, None
    for block in blocks:
        block = sp.csr_array(block) if sp.issparse(block) else np.asarray(block)
        if block.ndim != 2 or block.shape[1] != (width := width or block.shape[1]):
            raise InputError(
                f"the block that starts at row {count} (counted from 0) has shape {block.shape},"
                f" where rows of {width or 'equally many'} columns are needed"
            )
        count += block.shape[0]
        if block.shape[0]:
            yield block


def _regrouped(blocks: Iterable[Any], size: int) -> Iterator[Any]:
    """Join small blocks and cut large ones, so that each has about `size` bytes."""
    waiting: list[Any] = []
    held = 0
    for block in blocks:
        weight = (block.size + block.shape[0]) * ENTRY_BYTES
        if waiting and held + weight > size:
            yield stacked(waiting) if len(waiting) > 1 else waiting[0]
            waiting, held = [], 0
        if weight > 2 * size:
            yield from (block[rows].copy() for rows in runs_of(block, size))
        else:
            waiting.append(block if sp.issparse(block) else np.ascontiguousarray(block))
            held += weight
    if waiting:
        yield stacked(waiting)
