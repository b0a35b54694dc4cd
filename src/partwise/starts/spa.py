"""Successive projection: find the rows of which all the others are mixtures."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise import sparse
from partwise.errors import InputError


def successive_projection(X: Any, rank: int, *, faint: float = 0.05) -> NDArray[np.intp]:
    """Indices of `rank` distinct rows of X, each the farthest from the span of those before it.

    X is (rows, columns), dense or CSR, without NaN. Rows are compared as if scaled to sum to 1,
    so that a bright mixture does not pass for a pure row. That magnifies noise, so no row is
    divided by less than `faint` times the mean row sum; `faint=inf` compares rows as they are.

    Each pick costs one product with X: only the residual's row norms are kept.
    """
    if rank > X.shape[0]:
        raise InputError(f"Cannot pick {rank} different rows out of {X.shape[0]}: lower the rank.")
    X = moderated(X)[0]
    sums = (X if X.min() >= 0 else abs(X)) @ np.ones(X.shape[1], X.dtype)
    return pick_rows(
        rank,
        squared_row_norms(X),
        row_weights(sums, faint)[None],
        rows=lambda picks: dense_rows(X, picks),
        products=lambda directions: (X @ directions[0].astype(X.dtype))[None],
    )[0]


def pick_rows(
    rank: int,
    squares: NDArray,
    weights: NDArray,
    *,
    rows: Callable[[NDArray], NDArray],
    products: Callable[[NDArray], NDArray],
) -> NDArray[np.intp]:
    """Picks (scalings, rank) under each of several `weights` (scalings, rows), in the same passes.

    `squares` are X's squared row norms, `rows(i)` is X[i], and `products(D)` is D @ X.T.
    """
    remaining, each = squares * weights**2, np.arange(len(weights))
    picks = np.empty((len(weights), rank), np.intp)
    picks[:, 0] = remaining.argmax(axis=1)
    for step in range(rank - 1):
        latest = rows(picks[:, step])
        if not step:
            bases = np.zeros((len(weights), rank, latest.shape[1]))
        for row, basis in zip(latest, bases, strict=True):
            basis[step] = _new_direction(row, basis[:step])
        remaining -= (products(bases[:, step]) * weights) ** 2
        remaining[each, picks[:, step]] = -np.inf
        picks[:, step + 1] = remaining.argmax(axis=1)
    return picks


def moderated(X: Any) -> tuple[Any, float]:
    """X / unit and the unit, in floats whose squares stay in range. X is copied only if need be."""
    X = X if X.dtype in (np.float32, np.float64) else X.astype(np.float64)
    size = max(float(X.max()), -float(X.min()))
    limit = float(np.finfo(X.dtype).max) ** 0.4
    return (X, 1.0) if size == 0 or 1 / limit < size < limit else (X / size, size)


def row_weights(sums: NDArray, faint: float) -> NDArray:
    """One over each row's sum, limited for faint rows, and 0 for a row of zeros."""
    sums = np.abs(sums, dtype=np.float64)
    sums = np.maximum(sums, min(sums.max(), faint * float(sums.mean())))
    return np.divide(1, sums, out=np.zeros_like(sums), where=sums > 0)


def squared_row_norms(X: Any) -> NDArray:
    """The sum of squares of each row of dense or CSR X, in double precision."""
    if sparse.issparse(X):
        squares = np.square(X.data, dtype=np.float64)
        return sparse.csr_array((squares, X.indices, X.indptr), X.shape) @ np.ones(X.shape[1])
    return np.einsum("ij,ij->i", X, X, dtype=np.float64)


def dense_rows(X: Any, rows: Any) -> NDArray:
    """These rows of dense or CSR X, as a new float64 array."""
    return (X[rows].toarray() if sparse.issparse(X) else X[rows]).astype(np.float64)


def _new_direction(row: NDArray, basis: NDArray) -> NDArray:
    """The unit vector that `row` adds to an orthonormal basis, or zeros if it adds nothing."""
    # einsum, because the BLAS would wake its threads to compete with the kernels'.
    length = np.sqrt(np.einsum("j,j", row, row))
    for _ in range(2):  # one pass of Gram-Schmidt loses orthogonality on nearly dependent rows
        row = row - np.einsum("a,aj", np.einsum("aj,j", basis, row), basis)
    left = np.sqrt(np.einsum("j,j", row, row))
    return row / left if left > 1e-12 * length else np.zeros_like(row)
