"""Random starts, and the steps that make any rough start fit to use."""

import numpy as np
from numpy.typing import NDArray

from partwise.data.matrix import SQUARED_ERROR, Matrix
from partwise.solvers.rules import Multiplicative, Position


def random_factor(matrix: Matrix, rank: int, rng: np.random.Generator) -> NDArray:
    """B (rank, m), uniform on (0, 1]."""
    return (1 - rng.random((rank, matrix.shape[1]), np.float32)).astype(matrix.dtype, copy=False)


def rescaled(matrix: Matrix, A: NDArray, B: NDArray) -> NDArray:
    """A after a full multiplicative step, which gives each row its right size: 0 if empty."""
    if matrix.loss == SQUARED_ERROR and matrix.is_complete:
        statistics = matrix.quadratic(B).ratio(A)
    else:
        statistics = matrix.ratio(A, B, with_loss=False)
    return Multiplicative(np.ones(len(A), bool)).step(Position.at(A), statistics).point


def partner(matrix: Matrix, B: NDArray) -> NDArray:
    """An A (rank, n) to go with B, each row of X on its own."""
    sizes = np.abs(B).mean(axis=1, keepdims=True)
    even = np.divide(1 / len(B), sizes, out=np.zeros_like(sizes), where=sizes > 0)
    return rescaled(matrix, np.repeat(even, matrix.shape[0], axis=1), B)


def filled(factor: NDArray, amounts: NDArray | float) -> NDArray:
    """The factor with `amounts` in place of its zeros, from which multiplying cannot escape."""
    return np.maximum(factor, (factor <= 0) * np.asarray(amounts, factor.dtype))
