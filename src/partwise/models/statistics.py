"""Sums over X's observed entries that models need, beside those of the engine's rules."""

import numpy as np
from numpy.typing import NDArray

from partwise.data import Matrix, Quadratic
from partwise.data.matrix import SQUARED_ERROR, row_sums
from partwise.data.statistics import pair_places


def over_observed(matrix: Matrix, rows: NDArray) -> NDArray:
    """For each sample, the weighted sums of `rows` (any, m) over its entries: (any, n or 1)."""
    if matrix.is_complete:
        return row_sums(rows)
    A, B = (np.ones((1, size), matrix.dtype) for size in matrix.shape)
    return matrix.products(SQUARED_ERROR, A, B, rows[:0], rows, False)[1]


def diagonal(rank: int) -> NDArray:
    """Where the diagonal lies in a lower triangle that is stored row by row."""
    return pair_places(rank).diagonal()


def gram_times(statistics: Quadratic, A: NDArray) -> NDArray:
    """Each sample's Gram matrix times its column of A."""
    return statistics.ratio(A).denominator


def gram_solve(statistics: Quadratic, right: NDArray) -> NDArray:
    """The inverse of that, with just enough ridge to allow unused and repeated components."""
    rank, gram = len(right), statistics.gram
    grams = gram.T[:, pair_places(rank)] if statistics.per_sample else gram.copy()
    sizes = np.einsum("...aa->...a", grams)  # a view
    sizes += np.finfo(gram.dtype).eps ** (2 / 3) * sizes + (sizes == 0)
    if statistics.per_sample:
        return np.ascontiguousarray(np.linalg.solve(grams, right.T[:, :, None])[:, :, 0].T)
    return gram_times(Quadratic(np.linalg.inv(grams), right), right)
