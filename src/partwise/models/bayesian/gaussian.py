"""Real values: X ~ Normal(W @ H, noise), with a learnt noise level.

The variational fit needs exponential priors. Gibbs sampling takes Gamma priors of any shape.
"""

from math import log, pi

import numpy as np
from numpy.typing import NDArray

from partwise.caching import cached_property
from partwise.data import Matrix, Quadratic
from partwise.data.statistics import triangle
from partwise.kernels.draws import draw_factor
from partwise.kernels.moments import BLOCK, normal_moments
from partwise.kernels.threads import run
from partwise.models.bayesian.likelihood import Factors, Likelihood, Priors
from partwise.models.bayesian.prior import Belief, Prior
from partwise.models.statistics import diagonal, over_observed

_LEAST_NOISE = 1e-10  # of the mean square; Gram matrices cannot resolve much less
_SINGLE_NOISE = 1e-3  # and in single precision, with a wide margin
_PUSH = 0.9  # overshooting by the whole step would never settle
_SWEEPS = 3  # draws of a factor for one pass over X, since its components are correlated


class Gaussian(Likelihood):
    fixed_shape = 1.0

    def certain(self, factor: NDArray) -> Belief:
        mean = np.ascontiguousarray(factor + 1e-6 * (factor.mean() or 1), self.dtype)
        return Belief(mean, np.zeros_like(mean), mean, mean.sum(axis=1), np.zeros(1), -np.inf)

    def moved(self, belief: Belief, mean: NDArray) -> Belief:
        return belief._replace(mean=mean, memory=belief.memory + (mean - belief.mean))

    def statistics(self, side: int, own: Belief, other: Belief) -> Quadratic:
        expected = triangular(self.matrices[side], other.mean)
        expected.gram[diagonal(len(own.mean))] += over_observed(self.matrices[side], other.second)
        return expected

    def evidence(self, A: Belief, statistics: Quadratic) -> tuple[float, float]:
        doubt = np.sum(statistics.gram[diagonal(len(A.mean))] * A.second)
        squares = max(self._squares + excess(A.mean, statistics).sum() + doubt, 0)
        variance = max(squares, self._least_squares) / self.count
        normaliser = log(2 * pi * variance) + 2 * log(self.observed.scale)
        return -(self.count * normaliser + squares / variance) / 2, 1 / variance

    def update(
        self, own: Belief, statistics: Quadratic, prior: Prior, precision: float, momentum: float
    ) -> Belief:
        centres, means, variances = own.memory.copy(), own.mean.copy(), np.empty_like(own.mean)
        entropies = np.zeros(-(-means.shape[1] // BLOCK))
        density, work = _density(statistics, prior, precision), means.size * (400 + len(means))
        run(normal_moments, work, *density, _PUSH * momentum, centres, means, variances, entropies)
        return Belief(means, variances, centres, means.sum(axis=1), own.log_sums, entropies.sum())

    def for_sampling(self, precision: float) -> Likelihood:
        is_noisy = self.count / precision > _SINGLE_NOISE * self._squares
        return Gaussian(self.observed, np.float32) if is_noisy else self

    def sweep_cost(self, rank: int) -> float:
        statistics = self.observed.stored * (1 if self.observed.is_complete else rank) / 100
        return rank * (4 * _SWEEPS * sum(self.observed.shape) + statistics)

    def draw(self, factors: Factors, priors: Priors, rng: np.random.Generator) -> Factors:
        drawn = list(factors)
        for side, prior in enumerate(priors):
            statistics = triangular(self.matrices[side], drawn[1 - side])
            squares = self._squares + excess(drawn[side], statistics).sum(dtype=float)
            precision = rng.gamma(self.count / 2, 2 / max(squares, self._least_squares))
            density = _density(statistics, prior, precision)
            draw_factor(*density, prior.shape, _SWEEPS, drawn[side], rng)
        return drawn[0], drawn[1]

    def curvature(
        self, side: int, own: Belief, other: Belief, prior: Prior, precision: float
    ) -> NDArray:
        gram = precision * self.statistics(side, own, other).gram
        result = np.broadcast_to(gram, (len(gram), own.mean.shape[1])).copy()
        result[diagonal(len(own.mean))] = 1 / own.second  # stiffer where zero is near
        return result

    @cached_property
    def _squares(self) -> float:
        """The sum of X's squares."""
        A, B = (np.zeros((1, size), self.dtype) for size in self.observed.shape)
        return 2 * self.matrices[0].divergence(A, B)

    @property
    def _least_squares(self) -> float:
        return _LEAST_NOISE * (self._squares or 1)


def triangular(matrix: Matrix, other: NDArray) -> Quadratic:
    """The engine's statistics, with a shared Gram matrix as one column of its lower triangle."""
    statistics = matrix.quadratic(other)
    gram = statistics.gram if statistics.per_sample else triangle(statistics.gram)
    return Quadratic(gram, statistics.cross, True)


def excess(A: NDArray, statistics: Quadratic) -> NDArray:
    """Each sample's sum of squared errors, less the sum of its squares."""
    gram, result = statistics.gram, -2 * np.einsum("ai,ai->i", A, statistics.cross)
    for a, last in enumerate(diagonal(len(A))):
        below = gram[last - a : last]
        mixed = below[:, 0] @ A[:a] if gram.shape[1] == 1 else np.einsum("bi,bi->i", below, A[:a])
        result += A[a] * (gram[last] * A[a] + 2 * mixed)
    return result


def _density(statistics: Quadratic, prior: Prior, precision: float) -> tuple[NDArray, NDArray]:
    """The quadratic and linear terms of a factor's log-density, given the other factor."""
    gram = float(precision) * statistics.gram
    rates = prior.rates[:, None].astype(gram.dtype)
    gram[diagonal(len(rates))] += 1e-12 * rates**2  # for a sample with nothing observed
    return gram, float(precision) * statistics.cross - rates
