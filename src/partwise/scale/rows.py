"""The factor of a block of rows, fitted with H held."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from partwise.data import Matrix, Quadratic, gram
from partwise.data.dense import Dense
from partwise.solvers.alternation import Alternation, Iterate
from partwise.solvers.block import Block
from partwise.solvers.rules import CoordinateDescent, Position, Updater
from partwise.starts.simple import partner

_SWEEPS, _ROUNDS = 16, 3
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
        start = Position.at(np.zeros((len(B), matrix.shape[0]), B.dtype) if A is None else A)
        rows = _Summarised(matrix, updater, None, start, B, matrix.quadratic(B), squares=squares)
    solver = Alternation(rows, B, None, accelerated=True)
    for _ in range(steps):
        before = solver.best
        solver.step()
        if solver.best is not before and solver.best.objective >= (1 - gain) * before.objective:
            break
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
    position = Position.at(np.zeros_like(quadratic.cross))
    for _ in range(_ROUNDS):
        position = rule.step(position, quadratic)
    sizes = np.sqrt(quadratic.gram.diagonal())[:, None]
    mean = np.mean(position.point * sizes, axis=0)
    return position.point + mean * np.divide(_FLOOR, sizes, out=0 * sizes, where=sizes > 0)


@dataclass(frozen=True, eq=False)
class _Summarised(Block):
    """A block whose squared error comes from its statistics, and not from its entries."""

    squares: float = field(kw_only=True)

    @cached_property
    def loss(self) -> float:
        assert isinstance(self.used, Quadratic)
        if not self.A.any():
            return self.squares / 2
        model = np.einsum("ab,ab", gram(self.A), self.used.gram, dtype=float)
        shared = np.einsum("ai,ai->a", self.A, self.used.cross).sum(dtype=float)
        return float((self.squares + model) / 2 - shared)
