"""Weighted least squares for a table of few species, by the engine's rule and alternation.

Factors are component-major: X (n, m) ≈ A.T @ B.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.caching import cached_property
from partwise.data.statistics import Quadratic, pair_products
from partwise.solvers.alternation import Alternation
from partwise.solvers.block import Block
from partwise.solvers.loop import Run, iterate
from partwise.solvers.rules import CoordinateDescent, Position

Factors = tuple[NDArray, NDArray]
Push = Callable[[NDArray], NDArray]  # from the other factor, what is added to one's cross product

_SWEEPS = 4


@dataclass(frozen=True, eq=False)
class Weighted:
    """X (n, m) and its weights. At these sizes, packing the factors for the engine's products
    would take longer than the products.
    """

    X: NDArray
    weights: NDArray

    @cached_property
    def T(self) -> "Weighted":
        return Weighted(self.X.T, self.weights.T)

    @cached_property
    def _targets(self) -> NDArray:
        return self.X * self.weights

    def quadratic(self, B: NDArray) -> Quadratic:
        return Quadratic(pair_products(B) @ self.weights.T, B @ self._targets.T, True)

    def divergence(self, A: NDArray, B: NDArray) -> float:
        """Half the weighted squared error."""
        return float(np.sum(self.weights * np.square(self.X - A.T @ B), dtype=float)) / 2


@dataclass(frozen=True, eq=False)
class _Pushed(CoordinateDescent):
    push: Push | None = None

    def statistics(
        self, matrix: Any, own: NDArray, other: NDArray, with_loss: bool = True
    ) -> Quadratic:
        plain = matrix.quadratic(other)
        return Quadratic(plain.gram, plain.cross + self.push(other), True) if self.push else plain


def descend(
    matrix: Any,
    factors: Factors,
    *,
    max_iter: int,
    tol: float,
    pushes: tuple[Push | None, Push | None] = (None, None),
) -> tuple[Factors, Run]:
    """Lower a `Weighted`'s divergence, less the terms whose slopes in A and in B are `pushes`."""
    A, B = (np.ascontiguousarray(factor, matrix.X.dtype) for factor in factors)
    on_A, on_B = (_Pushed(np.ones(len(A), bool), _SWEEPS, push=push) for push in pushes)
    solver = Alternation(Block(matrix, on_A, on_B, Position.at(A), B), B, on_B, accelerated=True)
    run = iterate(solver, max_iter=max_iter, tol=tol, progress=False)
    if run.interrupted:
        raise KeyboardInterrupt
    return (solver.best.rows.A, solver.best.columns.point), run
