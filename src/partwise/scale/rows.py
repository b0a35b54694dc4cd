"""The factor of a block of rows, fitted with H held."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from partwise.caching import cached_property
from partwise.data import Matrix, Quadratic
from partwise.data.dense import Dense
from partwise.kernels.blas import serial_blas
from partwise.solvers.alternation import Alternation, Iterate
from partwise.solvers.block import Block
from partwise.solvers.rules import CoordinateDescent, Position, Updater
from partwise.starts.simple import partner

_SWEEPS = 16
_RIDGE = 1e-6  # of the Gram matrix's diagonal, since components may be dependent
_SUDDEN = 30
_FLOOR = 0.01  # of a row's mean weight, since multiplying cannot leave zero
_CANCELLED = 1e-3  # of X's squares: below this, the Gram form of the error has too few digits


def settled(
    matrix: Matrix,
    updater: Updater,
    B: NDArray,
    A: NDArray | None = None,
    *,
    steps: int,
    gain: float,
    squares: float | None = None,
) -> Iterate:
    """A (rank, n) fitted with B held, until a step gains less than the share `gain` of the loss.

    With `squares`, the sum of those of a complete X, coordinate descent needs only one pass.
    """
    if squares is None:
        rows = Block(matrix, updater, None, Position.at(_guess(matrix, B) if A is None else A), B)
    else:
        quadratic = matrix.quadratic(B)
        start = Position.at(_least_squares(quadratic) if A is None else A)
        rows = _Summarised(matrix, updater, None, start, B, quadratic, squares=squares)
    solver, last = Alternation(rows, B, None, accelerated=True), 0.0
    for _ in range(steps):
        before = solver.best
        solver.step()
        if solver.best is not before:
            gained = before.objective - solver.best.objective
            # One poor step straight after a great one is an overshoot, and not the end.
            if max(gained, last / _SUDDEN) <= gain * before.objective:
                break
            last = gained
    best = solver.best
    if squares is None or best.loss > _CANCELLED * squares:
        return best
    loss = matrix.divergence(best.rows.A, B)
    return best._replace(loss=loss, objective=loss + best.rows.penalty)


def _guess(matrix: Matrix, B: NDArray) -> NDArray:
    """On dense data, least squares costs less than one multiplicative step, and saves many."""
    if not (isinstance(matrix, Dense) and matrix.is_complete):
        return partner(matrix, B)
    quadratic, rule = matrix.quadratic(B), CoordinateDescent(np.ones(len(B), bool), _SWEEPS)
    A = rule.step(Position.at(_least_squares(quadratic)), quadratic).point
    sizes = np.sqrt(quadratic.gram.diagonal())[:, None]
    floors = np.divide(_FLOOR, sizes, out=np.zeros_like(sizes), where=sizes > 0)
    return np.maximum(A, floors * np.mean(A * sizes, axis=0))


def _least_squares(quadratic: Quadratic) -> NDArray:
    """The unconstrained minimum, clipped at zero, with each row at its best size.

    Sweeps from zero would crawl wherever components are nearly parallel.
    """
    G, cross = quadratic.gram, quadratic.cross
    tiny = np.finfo(G.dtype).tiny
    with serial_blas():
        inverse = np.linalg.inv(G + np.diag(_RIDGE * G.diagonal().astype(float) + tiny))
        A = np.maximum(inverse.astype(G.dtype) @ cross, 0)
        along, squares = (np.einsum("ai,ai->i", A, each) for each in (cross, G @ A))
    A *= np.maximum(along, 0) / (squares + tiny)
    return A


@dataclass(frozen=True, eq=False)
class _Summarised(Block):
    """A block whose squared error comes from its statistics, and not from its entries."""

    squares: float = field(kw_only=True)

    @cached_property
    def loss(self) -> float:
        assert isinstance(self.used, Quadratic)
        return self.used.loss(self.A, self.squares)
