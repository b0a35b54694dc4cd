"""Minimum-volume NMF: of the components that fit, those that enclose the samples most tightly.

    minimise |X - W H|² / 2 + λ / 2 * log det(I + D H Hᵀ D / δ)  over  W, H >= 0

D holds the means of W's columns, so each component counts at the size of its mean contribution.
Scaling H's rows to sum to 1 instead would let the volume crush a dark component. λ follows the
noise: under it, the volume's pull balances that of the samples which noise has pushed outside.

An alternating step holds the weights still, so samples inside the cone resist any move of its
faces, and the volume shrinks very slowly. The fit therefore starts from the tightest cone.
"""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise.data import Quadratic, gram, observe
from partwise.errors import InputError
from partwise.fitting import Factorization, factorize
from partwise.models.orthogonal import clustered
from partwise.models.scaling import unit_rows
from partwise.models.search import Search
from partwise.models.separable import find_anchors
from partwise.models.weights import SignedDescent, alternation
from partwise.models.weights import transform as transform
from partwise.solvers.alternation import Alternation
from partwise.solvers.rules import PLAIN, Pace, Position
from partwise.starts.corners import tightest_cone
from partwise.starts.svd import leading_triplets

# Each times the square of X's weakest wanted singular value. More weight would merge components.
LEAST_WEIGHT, MOST_WEIGHT, DELTA = 1e-4, 0.03, 1e-3
FINEST = 1e-8  # likewise: the least noise that the cone is fitted to
POINTS_PER_FACE = 800  # a cone round a sample is a little too tight, which the alternation mends


def min_volume_nmf(
    X: Any,
    rank: int,
    *,
    strength: float = 1.0,
    weights: Any = None,
    allow_negative: bool = False,
    tol: float = 1e-5,
    **options: Any,
) -> Factorization:
    """Fit X (samples, features), which needs no pure sample. The rows of H have length 1.

    `strength` multiplies the weight λ that is set from X; settings["volume_weight"] and
    settings["delta"] record λ and δ. `weights` and the `options` (`restarts`, `max_iter`, `seed`,
    `progress`, `callback` and `warn`) are as in `factorize`.
    """
    if not (isinstance(strength, Real) and 0 < float(strength) < np.inf):
        raise InputError(f"strength must be a number above 0, not {strength!r}")
    observed = observe(X, weights=weights, allow_negative=allow_negative)
    search = Search("min-volume", observed, rank, tol=tol, **options)
    whole = search if observed.is_complete else _completed(search)
    span = _Span.of(whole)
    weight = min(max(span.noise, LEAST_WEIGHT * span.weakest), MOST_WEIGHT * span.weakest)
    volume = _Volume(strength * weight, DELTA * span.weakest / observed.shape[0])

    def solver(factors: tuple) -> Alternation:
        columns, rows = (rule(np.ones(rank, bool), 4, volume=volume) for rule in (_ForB, _ForA))
        return alternation(search.matrix, factors, columns, rows)

    def start(number: int, rng: np.random.Generator) -> tuple:
        rows = clustered(whole, rng)[1] if number else whole.rows(*find_anchors(whole, [0.5]))
        B = np.maximum(whole.factor(rows), 0)
        # The cone takes no heed of H >= 0. Where that binds, clipping can leave it the worse start.
        solvers = (solver((None, each)) for each in (span.tightened(whole, B), B))
        return min(solvers, key=lambda each: each.step()).leader.factors

    (_, B), record = search.best(start, solver)
    settings: dict[str, Any] = {
        "strength": float(strength),
        "volume_weight": volume.weight * observed.loss_unit,
        "delta": volume.delta * observed.scale * observed.scale,
    }
    return search.result(unit_rows(B.astype(float)), record, **settings)


def _completed(search: Search) -> Search:
    """A stand-in with no gaps or weights: a plain fit, plus residuals as large as they weigh."""
    observed = search.observed
    if observed.is_sparse:
        raise InputError("the min-volume model takes gaps and weights only in a dense X")
    fit = factorize(observed, search.rank, progress=False, warn=False)
    if fit.interrupted:
        raise KeyboardInterrupt
    model, is_seen = fit.W @ fit.H, ~np.isnan(observed.values)
    weights = 1 if observed.weights is None else observed.weights / observed.weight_scale
    model += np.where(is_seen, observed.values - model, 0) * np.sqrt(weights / is_seen.mean())
    stand_in = replace(observe(model, allow_negative=True), scale=observed.scale)
    return Search(search.model, stand_in, search.rank)


@dataclass(frozen=True, eq=False)
class _Span:
    """X's leading right singular vectors, as the rows of `basis`, and the noise beside them."""

    basis: NDArray  # fewer than the rank, if X has fewer dimensions
    weakest: float  # the least of their squared singular values
    noise: float  # what noise adds to each of those

    @classmethod
    def of(cls, search: Search) -> "_Span":
        """Noise is judged by the strongest direction left out, as real misfit is far from white."""
        (n, m), rank = search.matrix.shape, search.rank
        count = min(rank + 1, n, m)
        U, V = leading_triplets(search.matrix, count, np.random.default_rng(0), extra=5, rounds=2)
        squares = np.vecdot(U, U) * np.vecdot(V, V)
        # White noise of variance v adds n * v to each, and (sqrt(n) + sqrt(m))² * v at most.
        noise = squares[rank:].sum() / (1 + np.sqrt(m / n)) ** 2
        real = np.flatnonzero(squares[:rank] >= 1e-10 * squares.max())
        return cls(unit_rows(V[real]), float(squares[real].min()) or 1.0, float(noise))

    def tightened(self, search: Search, B: NDArray) -> NDArray:
        """The tightest cone from the guess B, or B itself if X spans too little to have one."""
        if not 1 < len(B) == len(self.basis) or not self.basis.any(axis=1).all():
            return B
        n = search.matrix.shape[0]
        step = -(-n // (POINTS_PER_FACE * len(B)))
        points = search.matrix.cross(search.factor(self.basis)).T[::step]
        noise = np.sqrt(max(self.noise, FINEST * self.weakest) / n)
        corners = tightest_cone(points.astype(float), (B @ self.basis.T).astype(float), noise)
        return search.factor(unit_rows(np.maximum(corners @ self.basis, 0)))


class _Volume(NamedTuple):
    """weight / 2 * log det(I + D G D / delta), with G = B @ B.T and A's means on D's diagonal."""

    weight: float
    delta: float

    def value(self, A: NDArray, G: NDArray) -> float:
        return self.weight / 2 * np.linalg.slogdet(self._matrix(_means(A), G))[1]

    def tangent(self, A: NDArray, G: NDArray) -> NDArray:
        """The matrix whose product with B is the gradient in B."""
        means = _means(A)
        inverse = np.linalg.inv(self._matrix(means, G))
        return self.weight / self.delta * inverse * np.outer(means, means)

    def slope(self, A: NDArray, G: NDArray) -> NDArray:
        """The gradient in A, (rank, 1): it is the same for every sample."""
        means = _means(A)
        pulls = np.linalg.inv(self._matrix(means, G)) * G @ means
        return self.weight / (self.delta * A.shape[1]) * pulls[:, None]

    def _matrix(self, means: NDArray, G: NDArray) -> NDArray:
        return np.eye(len(G)) + G * np.outer(means, means) / self.delta


def _means(A: NDArray) -> NDArray:
    return np.add.reduce(A, axis=1).astype(float) / A.shape[1]


@dataclass(frozen=True, eq=False, kw_only=True)
class _WithVolume(SignedDescent):
    """HALS with the volume's tangent added to the statistics, and taken out of the loss again."""

    volume: _Volume


class _ForA(_WithVolume):
    def step(
        self, position: Position, statistics: Quadratic, other: Any = None, pace: Pace = PLAIN
    ) -> Position:
        old = position.point
        slope = self.volume.slope(old, gram(other)).astype(old.dtype)
        new = super().step(
            position, replace(statistics, cross=statistics.cross - slope), None, pace
        )
        return _less(new, np.sum(slope[:, 0] * (new.point - old).sum(axis=1)))

    def penalty(self, own: NDArray, other: NDArray) -> float:
        return self.volume.value(own, gram(other.astype(float)))


class _ForB(_WithVolume):
    def step(
        self, position: Position, statistics: Quadratic, other: Any = None, pace: Pace = PLAIN
    ) -> Position:
        old = position.point
        tangent = self.volume.tangent(other, gram(old)).astype(old.dtype)
        new = super().step(position, statistics + Quadratic(tangent, 0 * old), None, pace)
        return _less(new, np.sum((new.point - old) * (tangent @ (new.point + old))) / 2)


def _less(position: Position, added: Any) -> Position:
    assert position.change is not None
    return position._replace(change=position.change - float(added))
