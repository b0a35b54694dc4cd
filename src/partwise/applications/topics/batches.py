"""Counts that are one sparse matrix or, beyond a memory limit, blocks of rows on disk."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise import sparse
from partwise.scale import Blocks

Counts = Any  # A csr_array, or Blocks of them.


def batches(counts: Counts) -> Iterable[tuple[slice, sparse.csr_array]]:
    return [(slice(None), counts)] if sparse.issparse(counts) else counts.located()


def mapped(counts: Counts, function: Callable[[sparse.csr_array], sparse.csr_array]) -> Counts:
    """`function` of each batch. It keeps the rows."""

    def in_order(batch: sparse.csr_array, _rows: slice | None = None) -> sparse.csr_array:
        # Derived matrices share their indices, so SciPy must never find a reason to sort them.
        result = function(batch)
        result.sort_indices()
        return result

    return in_order(counts) if sparse.issparse(counts) else counts.map(in_order)


def kept(counts: Counts) -> Counts:
    """Blocks are mapped anew on each pass, unless they are kept."""
    return counts if sparse.issparse(counts) else Blocks.keep(counts, counts.memory)


def summed(counts: Counts, function: Callable[[sparse.csr_array], Any]) -> Any:
    return sum(function(batch) for _, batch in batches(counts))


def by_row(counts: Counts, function: Callable[[sparse.csr_array, slice], NDArray]) -> NDArray:
    """One value for each document, from `function(batch, rows)`."""
    return np.concatenate([function(batch, rows) for rows, batch in batches(counts)])


def some_rows(alike: list[Counts], count: int, seed: int) -> list[sparse.csr_array]:
    """The same random rows of each: `count` at most, and no more than the memory limit allows."""
    if sparse.issparse(alike[0]):
        rows = np.sort(np.random.default_rng(seed).permutation(alike[0].shape[0])[:count])
        return [each[rows] for each in alike]
    count = min(count, alike[0].sample().values.shape[0])
    return [each.sample(count, seed).values for each in alike]
