"""A start for data that varies little about its row and column means, and has less noise still.

Its components are nearly parallel, so multiplicative steps crawl. But every loss then weighs the
entries much as the squared error does, whose solver does not.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.data.matrix import SQUARED_ERROR
from partwise.solvers.brief import briefly_fitted
from partwise.solvers.rules import CoordinateDescent
from partwise.starts.simple import filled

_CONTRAST = 0.2  # the relative spread about the best rank-one fit, below which data is flat
_NOISE = 0.1  # beside that spread, in squares
_SAMPLED_LINES = 64


def is_flat(U: NDArray, V: NDArray, squares: float) -> bool:
    """Judged from U.T @ V, X's leading singular triplets, and the sum of X's squares."""
    energies = np.einsum("ai,ai->a", U, U).astype(float) * np.einsum("ai,ai->a", V, V)
    if not squares - energies.sum() < _NOISE * energies[1:].sum():
        return False  # the loss is then mostly noise, and soon as low as it gets
    u, v = (F[:, :: max(1, F.shape[1] // _SAMPLED_LINES)].astype(float) for F in (U, V))
    first, rest = np.outer(u[0], v[0]), np.einsum("ai,aj->ij", u[1:], v[1:])
    return bool(first.all() and np.mean((rest / first) ** 2) < _CONTRAST**2)


def squared_error_fit(matrix: Any, A: NDArray, B: NDArray) -> tuple[NDArray, NDArray]:
    """A and B, improved under the squared error, and positive. `matrix` must be complete."""
    rule = CoordinateDescent(np.ones(len(A), bool), sweeps=16)
    squared = replace(matrix, loss=SQUARED_ERROR)
    factors = briefly_fitted(squared, (A, B), (rule, rule), most=500, tol=1e-3)
    A, B = (filled(F, 1e-6 * F.mean()) for F in factors)
    return A, B
