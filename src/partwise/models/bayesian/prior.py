"""Beliefs about a factor, and the Gamma priors that are learnt from them."""

from math import exp, lgamma, log, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import digamma, zeta

SHAPES = 0.05, 100.0  # below this, geometric means leave the range of float32


class Belief(NamedTuple):
    """The variational posterior of one factor. Arrays are (rank, n), and sums are (rank,)."""

    mean: NDArray
    second: NDArray  # Poisson: the geometric mean; Gaussian: the variance
    memory: NDArray  # what the next update extrapolates from
    sums: NDArray  # of E[w]
    log_sums: NDArray  # of E[log w]; zeros where the prior's shape is always 1
    entropy: float


class Prior(NamedTuple):
    """Each entry of component a is Gamma(shape, rates[a])."""

    shape: float
    rates: NDArray

    def divergence(self, belief: Belief) -> float:
        """KL(belief || prior): what the factor costs the evidence bound."""
        constant = self.shape * np.log(self.rates).sum() - len(self.rates) * lgamma(self.shape)
        expected = (self.shape - 1) * belief.log_sums.sum() - self.rates @ belief.sums
        return float(-belief.mean.shape[1] * constant - expected - belief.entropy)

    def best_shape(self, belief: Belief) -> float:
        """The shape that suits the belief best, were the rates to move with it."""
        mean = self.rates @ belief.sums / belief.mean.size
        mean_log = np.log(self.rates).mean() + belief.log_sums.sum() / belief.mean.size
        gap = max(log(mean) - mean_log, 1e-6)
        shape = (3 - gap + sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
        shape -= (log(shape) - digamma(shape) - gap) / (1 / shape - zeta(2, shape))  # Newton
        return float(min(max(shape, SHAPES[0]), SHAPES[1]))

    def redrawn(self, factor: NDArray, rng: np.random.Generator) -> "Prior":
        """After a Metropolis step on the log of the shape, given the factor. The means stay."""
        shape = self.shape * exp(3 * rng.standard_normal() / sqrt(factor.size))
        if not SHAPES[0] < shape < SHAPES[1]:
            return self
        relative = factor * (self.rates / self.shape)[:, None]
        fit = (np.log(relative) - relative).sum() / factor.size
        old, new = (a * (log(a) + fit) - lgamma(a) for a in (self.shape, shape))
        is_taken = factor.size * (old - new) < rng.standard_exponential()
        return Prior(shape, self.rates * (shape / self.shape)) if is_taken else self


def best_priors(
    shapes: tuple[float, float], sums: tuple[NDArray, NDArray], sizes: tuple[int, int]
) -> tuple[Prior, Prior]:
    """The rates of both factors that maximise the bound, given each component's sums.

    All components share one prior, so that a needless one costs evidence. But a component can move
    scale between its two halves, which is the same as moving it between their rates. So only the
    product of the two rates is shared, and solving for the rest spares many slow iterations.
    """
    left, right = shapes[0] * sizes[0], shapes[1] * sizes[1]
    masses, gap = sums[0] * sums[1], abs(left - right) / 2
    product = left * right / masses.mean()
    for _ in range(4):
        larger = gap + np.sqrt(gap * gap + product * masses)
        smaller = product * masses / larger
        product *= left * right * len(masses) ** 2 / (larger.sum() * smaller.sum())
    spent = (larger, smaller) if left >= right else (smaller, larger)
    return Prior(shapes[0], spent[0] / sums[0]), Prior(shapes[1], spent[1] / sums[1])
