"""The weights that go with given components: non-negative least squares.

The constrained models' components can be nearly parallel or, with mixed signs, nearly opposite.
Coordinate descent from zero crawls there, so where the answer cannot be solved exactly, it starts
from the clipped least-squares solution.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.data import Matrix, Observations, observe
from partwise.fitting import Factorization
from partwise.models.scaling import row_sizes
from partwise.models.statistics import gram_solve
from partwise.solvers.alternation import Alternation
from partwise.solvers.block import Block
from partwise.solvers.least_squares import exact_weights
from partwise.solvers.loop import iterate
from partwise.solvers.rules import CoordinateDescent, Position, Updater

_TOL = 1e-7


class SignedDescent(CoordinateDescent):
    """HALS whose residual is the length of a step, which statistics of any sign allow."""

    def residual(self, own: NDArray, statistics: Any, other: NDArray) -> float:
        moved = self.step(Position.at(own), statistics, other).point - own
        return float(np.abs(moved).sum() / (np.abs(own).sum() or 1))


def transform(
    result: Factorization, X: Any, *, weights: Any = None, unstored: str | None = None
) -> NDArray:
    """The W >= 0 that brings W @ H closest to X."""
    observed = observe_new(result, X, weights, unstored)
    return np.ascontiguousarray(best_weights(observed, result.H), observed.dtype)


def observe_new(result: Factorization, X: Any, weights: Any, unstored: str | None) -> Observations:
    """Check new rows, whose entries mean by default what those of the fit did."""
    settings = result.settings
    unstored, signed = unstored or settings.get("unstored", "zero"), settings.get("allow_negative")
    loss = settings["loss"]
    return observe(X, loss, weights=weights, unstored=unstored, allow_negative=bool(signed))


def best_weights(observed: Observations, H: NDArray, matrix: Matrix | None = None) -> NDArray:
    """W (samples, rank) in X's units. `matrix` is `observed`, if that has been packed."""
    if observed.is_complete and (W := exact_weights(observed, H)) is not None:
        return W
    matrix = observed.pack(np.float64) if matrix is None else matrix
    sizes = row_sizes(H).astype(float)
    solver = alternation(matrix, (None, H / sizes), None)
    run = iterate(solver, max_iter=2000, tol=_TOL, negligible=_TOL * observed.size, progress=False)
    if run.interrupted:
        raise KeyboardInterrupt
    return solver.best.rows.A.T * (observed.scale / sizes.T)


def alternation(
    matrix: Matrix, factors: tuple, updater: Updater | None, row_updater: Updater | None = None
) -> Alternation:
    """Coordinate descent for A, by turns with `updater` for B, or with B held. A may be None."""
    B = np.ascontiguousarray(factors[1], matrix.dtype)
    A = _first_weights(matrix, B) if factors[0] is None else factors[0].astype(B.dtype, copy=False)
    rows = Block(matrix, row_updater or descent(len(B)), updater, Position.at(A), B)
    return Alternation(rows, B, updater, accelerated=True)


def _first_weights(matrix: Matrix, B: NDArray) -> NDArray:
    found = matrix.quadratic(B)
    A = np.maximum(gram_solve(found, found.cross), 0)
    return descent(len(B)).step(Position.at(A), found).point


def descent(rank: int, sweeps: int = 4) -> SignedDescent:
    """HALS with no component held."""
    return SignedDescent(np.ones(rank, bool), sweeps)
