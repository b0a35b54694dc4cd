"""One side of the model, rows or columns: its state, and its conditional draws."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise.kernels.blas import serial_blas
from partwise.models.ratings.sketches import described
from partwise.solvers.bundles import Bundles, Noise, Prior, as_table

# Factors are held as w - SHIFT, where w >= 0. The offsets absorb the difference, and the chain
# mixes far faster than it would if they had to undo every move of a factor's mean.
SHIFT = 1.0
STEADINESS = 10.0  # the shape of the Gamma prior on a line's noise precision
MOST_WEIGHT = 1e3  # so that ratings without noise do not freeze the chain
FIRST_PRECISION = 10.0
OVERSHOOT = 0.6  # successive draws then err in opposite ways, and their mean settles sooner


class Lines(NamedTuple):
    """The posterior means for the rows, or for the columns, and the prior for one more."""

    factors: NDArray  # (1 + rank, n): the offset, then w - SHIFT
    weights: NDArray  # (n,): each line's share in the noise precision, which is a product
    patterns: NDArray  # (patterns, n): summed over a line of the other side, they describe it
    coefficients: NDArray  # (1 + rank, patterns + 2): from a description to a prior mean
    precisions: NDArray  # (1 + rank,): of the prior
    typical_weight: NDArray  # a scalar
    fewest: NDArray  # a scalar: the least number of entries in a line that has any
    newcomer: NDArray  # (1 + rank,): the mean factors of the lines with the fewest entries

    def reordered(self, order: NDArray) -> "Lines":
        names = "factors", "coefficients", "precisions", "newcomer"
        return self._replace(**{name: getattr(self, name)[order] for name in names})


def with_ones(factors: NDArray, side: int) -> NDArray:
    """A row of ones meets the other side's offsets, so that offsets are two more components."""
    return np.insert(factors, 1 - side, 1, axis=0)


class Side:
    """The chain's state for the rows (`side` 0) or the columns (1), from `factors` as in Lines."""

    def __init__(self, side: int, factors: NDArray, noise: Noise) -> None:
        self.noise, self.rng = noise, noise.rng
        self.table = as_table(with_ones(factors, side).T)
        self.free = np.delete(np.arange(len(factors) + 1), 1 - side)
        self.precisions, self.ridges = np.full((2, len(factors)), FIRST_PRECISION)
        self.typical_weight, self.weights = 1.0, np.ones(factors.shape[1], np.float32)
        self.prior = Prior(
            as_table(self.table),
            np.full(len(factors) + 1, np.inf, np.float32),
            np.array([-np.inf] * 2 + [-SHIFT] * (len(factors) - 1), np.float32),
        )

    def observe(self, X: Any, patterns: NDArray, fewest: NDArray | None = None) -> None:
        """From now on the lines' entries are the rows of the CSR matrix X."""
        self.entries, self.counts = Bundles(X), np.diff(X.indptr)
        self.fewest = self.counts[self.counts > 0].min() if fewest is None else fewest
        self.descriptions = described(X, patterns, self.fewest)
        self.centre = self.descriptions.mean(axis=0, dtype=float)
        centred = self.descriptions - self.centre
        with serial_blas():
            self.spreads, self.axes = np.linalg.eigh(centred.T @ centred)

    def set_prior(self, coefficients: NDArray, precisions: NDArray) -> None:
        self.coefficients, self.precisions = coefficients, precisions
        padded = np.zeros((self.table.shape[1], coefficients.shape[1]), np.float32)
        padded[self.free], self.prior.precisions[self.free] = coefficients, precisions
        with serial_blas():
            np.matmul(self.descriptions, padded.T, out=self.prior.means)

    def draw_prior(self) -> None:
        """Ridge regression of each factor on the descriptions, with both precisions learnt."""
        rng, count, precisions = self.rng, len(self.counts), self.precisions[:, None]
        with serial_blas():
            sums = (self.table.T @ self.descriptions)[self.free]
        means = sums[:, 0] / count  # the first description is a constant
        sharpness = precisions * np.maximum(self.spreads, 0) + self.ridges[:, None]
        pulls = precisions * (sums - np.outer(sums[:, 0], self.centre)) @ self.axes
        slopes = (pulls + rng.normal(size=pulls.shape) * np.sqrt(sharpness)) / sharpness
        self.ridges = rng.gamma(1 + slopes.shape[1] / 2, 1 / (1e-3 + np.sum(slopes**2, axis=1) / 2))
        coefficients = slopes @ self.axes.T
        levels = rng.normal(means, (count * self.precisions) ** -0.5)
        coefficients[:, 0] += levels - coefficients @ self.centre
        self.set_prior(coefficients, self.precisions)
        deviations = self.table - self.prior.means
        errors = np.einsum("ia,ia->a", deviations, deviations)[self.free]
        self.precisions = rng.gamma(1 + count / 2, 1 / (0.1 + errors / 2))
        self.prior.precisions[self.free] = self.precisions

    def draw_factors(self, table: NDArray, weights: NDArray) -> NDArray:
        """Given the other side's table and weights. The result is each line's squared error."""
        return self.entries.relax(
            self.table, table, self.prior,
            sweeps=1, overshoot=OVERSHOOT, weights=(self.weights, weights), noise=self.noise,
        )  # fmt: skip

    def share_one_weight(self, squares: NDArray) -> None:
        count = self.counts.sum()
        self.weights[:] = self.typical_weight = count / max(squares.sum(), count / MOST_WEIGHT)

    def draw_weights(self, squares: NDArray) -> None:
        rates = STEADINESS / self.typical_weight + squares / 2
        self.weights[:] = self.rng.standard_gamma(STEADINESS + self.counts / 2) / rates

    def draw_typical_weight(self) -> None:
        shape, total = STEADINESS * len(self.weights), STEADINESS * self.weights.sum(dtype=float)
        self.typical_weight = min(total / self.rng.standard_gamma(shape), MOST_WEIGHT)
