"""Pulling on the profiles until Q has risen by a set amount: displacement and rotation.

A pull of strength s in the direction C (rank, species) minimises Q - 2 s sum(C * profiles), where
a profile is a row of B times the mean of its contributions. That is linear in each factor, so the
usual rule solves it. Outliers keep the weights that they have in the base solution.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from partwise.applications.apportion.descent import Factors, Weighted, descend
from partwise.applications.apportion.model import Model, Solution
from partwise.selection import similarities

_PRECISION = 3e-3  # ten iterations that gain less than this share of the rise end a fit
_CLOSE = 1.15  # a rise within this factor of the one wanted ends the search
_MOST_TRIALS = 14


@dataclass(frozen=True, eq=False)
class Displacement:
    """The least and greatest value of each profile entry at which Q is `rise` above its minimum.

    `lower` and `upper` are (rank, species), NaN for weak species. `swaps` counts, for each factor,
    the displacements in which it came to resemble another factor more than itself.
    """

    lower: NDArray
    upper: NDArray
    rise: float
    swaps: NDArray
    largest_drop: float  # in Q; more than a trifle means that the base was not the minimum


@dataclass(frozen=True, eq=False)
class _Trial:
    factors: Factors
    strength: float
    rise: float
    reach: float  # sum(C * profiles)


class Puller:
    def __init__(self, model: Model, base: Solution) -> None:
        self.base = base
        weights = model.weights(base.factors)
        self.matrix = Weighted(model.X, weights)
        self.q = 2 * self.matrix.divergence(*base.factors)
        self.curvature = np.maximum(np.square(base.A) @ weights, 1e-300)
        self.rises = [0.0]  # of every trial

    def pull(self, direction: NDArray, rise: float) -> tuple[Factors, float]:
        """The furthest factors found within about `rise`, and sum(C * profiles) at that rise."""
        inner = _Trial(self.base.factors, 0.0, 0.0, float((direction * self.base.B).sum()))
        outer = None
        # With all else held, this strength would give the rise. Free, the fit yields sooner.
        strength = np.sqrt(rise / (direction**2 / self.curvature).sum()) / 3
        for _ in range(_MOST_TRIALS):
            if inner.reach == 0 and (direction <= 0).all():  # all that is pulled down is at zero
                return inner.factors, 0.0
            nearest = inner if inner.strength else outer or inner
            trial = self._try(direction, strength, nearest, rise)
            if rise / _CLOSE <= trial.rise <= rise * _CLOSE:
                # Along the path, Q rises by twice the strength for each unit of reach.
                reach = trial.reach + (rise - trial.rise) / (2 * strength)
                return trial.factors, reach
            inner, outer = (trial, outer) if trial.rise < rise else (inner, trial)
            strength *= np.sqrt(rise / max(trial.rise, rise / 25))
            if outer and not inner.strength * 1.02 < strength < outer.strength / 1.02:
                if outer.strength < 1.05 * inner.strength:
                    break
                strength = np.sqrt(max(inner.strength, outer.strength / 25) * outer.strength)
        if outer is None:
            return inner.factors, inner.reach
        # The fit leaps across the rise, so Q is taken as straight between the two sides.
        return inner.factors, np.interp(rise, [inner.rise, outer.rise], [inner.reach, outer.reach])

    def _try(self, direction: NDArray, strength: float, start: _Trial, rise: float) -> _Trial:
        force = strength * direction
        pushes = (
            lambda B: (force * B).sum(axis=1, keepdims=True) / len(self.matrix.X),
            lambda A: force * A.mean(axis=1, keepdims=True),
        )
        tol = _PRECISION * rise / max(self.q, rise)
        # The fit moves about in proportion to the strength, but creeps there if left to itself.
        ratio = strength / start.strength if start.strength else 0
        A, B = (
            np.maximum(old + ratio * (new - old), 0)
            for old, new in zip(self.base.factors, start.factors, strict=True)
        )
        (A, B), _ = descend(self.matrix, (A, B), max_iter=1000, tol=tol, pushes=pushes)
        risen = 2 * self.matrix.divergence(A, B) - self.q
        self.rises.append(risen)
        return _Trial((A, B), strength, risen, float(A.mean(axis=1) @ (direction * B).sum(axis=1)))


def displace(model: Model, base: Solution, species: NDArray, rise: float) -> Displacement:
    """Displace the entries of each profile for the given `species`, down and up."""
    puller, rank = Puller(model, base), len(base.B)

    def bound(entry: tuple[int, int, int]) -> tuple[float, NDArray]:
        (sign, factor, column), direction = entry, np.zeros(base.B.shape)
        direction[factor, column] = sign
        (A, _), reach = puller.pull(direction, rise)
        return max(sign * reach, 0), similarities(base.A, A).argmax(axis=1) != np.arange(rank)

    entries = list(product((-1, 1), range(rank), species))
    values, swapped = zip(*model.run_all(bound, entries), strict=True)
    bounds, swaps = np.full((2, *base.B.shape), np.nan), np.sum(swapped, axis=0)
    bounds[:, :, species] = np.reshape(values, (2, rank, -1))
    lower, upper = np.minimum(bounds[0], base.B), np.maximum(bounds[1], base.B)
    return Displacement(lower * model.units, upper * model.units, rise, swaps, -min(puller.rises))


def sharpening(base: Solution) -> NDArray:
    """The direction in which each species gathers in the factors that have most of it."""
    totals = np.maximum(base.B.sum(axis=0), 1e-12)
    shares = base.B / totals
    return (shares - np.square(shares).sum(axis=0)) / totals


def rotate(model: Model, base: Solution, direction: NDArray, percent: float) -> Solution:
    """The solution furthest in `direction` at which Q has risen by about `percent`."""
    if not direction.any():
        return base
    factors, _ = Puller(model, base).pull(direction, percent / 100 * max(base.objective, 1))
    return model.solution(factors, base.converged)
