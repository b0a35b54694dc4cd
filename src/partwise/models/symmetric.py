"""Symmetric NMF, of similarities or of a graph's adjacency matrix.

    minimise |X - W Wᵀ|² / 2  over  W >= 0

A step is HALS on a Gauss-Newton model of this quartic, so it costs one product with X.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise import sparse
from partwise.data import Quadratic, observe
from partwise.data.weights import with_values
from partwise.errors import InputError
from partwise.fitting import Factorization
from partwise.fitting.restarts import AGREEMENT
from partwise.models.search import Search, nesterov
from partwise.models.statistics import diagonal, gram_times
from partwise.models.weights import descent
from partwise.models.weights import transform as transform
from partwise.solvers.alternation import Leader
from partwise.solvers.rules import Pace, Position, optimality_residual
from partwise.starts.spa import successive_projection

_ASYMMETRY = 1e-5  # of the largest entry: the rounding of a similarity computed in float32
_LEAST_DAMPING, _FIRST_DAMPING, _MOST_DAMPING = 1e-3, 0.3, 1e4
_SPARE, _GROWING_STEPS = 0.3, 20


def symmetric_nmf(
    X: Any,
    rank: int,
    *,
    weights: Any = None,
    unstored: str = "zero",
    restarts: int = 4,
    **options: Any,
) -> Factorization:
    """Fit a symmetric X (nodes, nodes), dense or sparse. H is W.T.

    `weights`, `unstored` and the `options` (`restarts`, `max_iter`, `tol`, `seed`, `progress`,
    `callback` and `warn`) are as in `factorize`. A pair may be observed one way only.

    >>> symmetric_nmf([[4, 2], [2, 1]], 1).W.round(3).tolist()
    [[2.0], [1.0]]
    """
    observed = observe(X, weights=weights, unstored=unstored)
    search = Search("symmetric", observed, rank, restarts=restarts, **options)
    _require_symmetry(search)
    B, record = search.best(
        # The two kinds of start fall into different traps, so restarts take them by turns.
        lambda number, rng: _random(search, rank, rng) if number % 2 else _pruned(search, rng),
        lambda B: _Symmetric(search, B),
    )
    # Most of a sparse graph's loss is beyond any fit, so starts are compared by what they explain.
    losses = record["restart_losses"]
    margin = AGREEMENT * min(losses.min(), search.total - losses.min()) + 1e-8 * search.total
    record["restarts_at_best"] = int(np.sum(losses <= losses.min() + margin))
    H = B.astype(float) * np.sqrt(observed.scale)
    return search.result(H, record, W=H.T)


def _require_symmetry(search: Search) -> None:
    observed = search.observed
    X, (rows, columns) = observed.values, observed.shape
    if rows != columns:
        raise InputError(
            f"the symmetric model needs a square matrix of similarities, not {rows} x {columns}"
        )
    # Unequal products with random vectors betray asymmetry, without a transposed copy of X.
    probes = search.factor(np.random.default_rng(0).standard_normal((2, rows)))
    matrix, limit = search.matrix, _ASYMMETRY * observed.numbers.greatest
    betrayed = np.abs(matrix.cross(probes) - matrix.T.cross(probes)).max() * observed.scale > limit
    if betrayed or not matrix.is_complete:
        skew = _skew(X.astype(float, copy=False), observed.stored_only)
        i, j = divmod(int(skew.argmax()), columns)
        if skew[i, j] > limit:
            raise InputError(
                f"X is not symmetric: X[{i}, {j}] is {X[i, j]:g} but X[{j}, {i}] is {X[j, i]:g} "
                "(counted from 0); to ignore direction, fit (X + X.T) / 2"
            )


def _skew(X: Any, stored_only: bool) -> Any:
    """X - X.T where both are observed, and zero elsewhere."""
    if not sparse.issparse(X):
        return np.nan_to_num(X - X.T, copy=False)
    if stored_only:
        X = X * with_values(X, np.ones(X.nnz)).T
    skew = sparse.csr_array(X - X.T)
    return with_values(skew, np.nan_to_num(skew.data))


class _Point(NamedTuple):
    position: Position
    statistics: Quadratic
    fitted: NDArray  # gram @ B: the gradient is twice this less the cross product
    objective: float


class _Symmetric:
    def __init__(self, search: Search, B: NDArray) -> None:
        self.search, self.rule = search, descent(len(B), sweeps=2)
        self.best = self._measured(Position.at(search.factor(B)))
        self.damping, self.streak = _FIRST_DAMPING, 0

    @property
    def leader(self) -> Leader:
        return Leader(self.best.position.point, self.best.objective, self.best.objective)

    def step(self) -> float:
        pace = Pace(nesterov(self.streak))
        trial = self._measured(self.rule.step(self.best.position, self._model(), None, pace))
        if trial.objective < self.best.objective:
            self.best, self.streak = trial, self.streak + 1
            self.damping = max(0.8 * self.damping, _LEAST_DAMPING)
        else:
            self.damping = min(self.damping * (2 if self.streak else 8), _MOST_DAMPING)
            self.streak = 0
        return self.best.objective

    def is_stationary(self, tol: float) -> bool:
        if self.damping == _MOST_DAMPING:  # no step, however short, lowers the objective
            return True
        B, statistics = self.best.position.point, self.best.statistics
        return optimality_residual(B, statistics, self.rule.is_free) <= tol**0.5 / 3

    def _model(self) -> Quadratic:
        """The same gradient, under a ridge and twice the curvature, since both factors move."""
        position, found, fitted, _ = self.best
        rank, gram = len(fitted), 2 * found.gram
        places = diagonal(rank) if found.per_sample else (np.arange(rank),) * 2
        sizes = gram[places]
        ridge = self.damping * float(sizes.sum()) / (2 * sizes.size)
        gram[places] = sizes + ridge
        return Quadratic(gram, found.cross + fitted + ridge * position.point, found.per_sample)

    def _measured(self, position: Position) -> _Point:
        matrix = self.search.matrix
        found = matrix.quadratic(position.point)
        if not matrix.is_complete:  # a node's row and its column may differ in gaps and weights
            both = found + matrix.T.quadratic(position.point)
            found = Quadratic(both.gram / 2, both.cross / 2, per_sample=True)
        fitted = gram_times(found, position.point)
        excess = np.einsum("ai,ai->", position.point, fitted / 2 - found.cross, dtype=float)
        return _Point(position, found, fitted, self.search.total + float(excess))


def _random(search: Search, rank: int, rng: np.random.Generator) -> NDArray:
    """Skewed draws give each component a few nodes of its own to grow from."""
    B = search.factor(rng.random((rank, search.matrix.shape[0])) ** 4)
    found = search.matrix.quadratic(B)
    return B * np.sqrt(np.sum(B * found.cross) / np.sum(B * gram_times(found, B)))


def _pruned(search: Search, rng: np.random.Generator) -> NDArray:
    """Grow spare components and keep the most distinct, so that no cluster is overlooked."""
    solver = _Symmetric(search, _random(search, search.rank + 1 + int(_SPARE * search.rank), rng))
    for _ in range(_GROWING_STEPS):
        solver.step()
    B = solver.leader.factors
    return B[successive_projection(B, search.rank, faint=np.inf)]
