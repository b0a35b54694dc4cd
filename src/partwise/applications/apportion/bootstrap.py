"""How the profiles vary when blocks of consecutive samples are drawn again."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from partwise.applications.apportion.model import Model, Solution
from partwise.selection import match_components

MAPPED = 0.6  # the least correlation of contributions at which a factor is the same one


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """`profiles` (resamples, rank, species), NaN where a factor was not found again."""

    profiles: NDArray
    block: int

    @property
    def mapped(self) -> NDArray:
        """For each factor, the share of resamples in which it was found again."""
        return np.isfinite(self.profiles[:, :, 0]).mean(axis=0)

    def percentile(self, percent: float) -> NDArray:
        """(rank, species), over the resamples in which the factor was found."""
        result, found = np.full(self.profiles.shape[1:], np.nan), self.mapped > 0
        result[found] = np.nanpercentile(self.profiles[:, found], percent, axis=0)
        return result


def resample(
    model: Model, base: Solution, count: int, block: int | None, rng: np.random.Generator
) -> Bootstrap:
    rank, n = base.A.shape
    block = block or block_length(base.A)

    def refit(own: np.random.Generator) -> NDArray:
        firsts = own.integers(n, size=-(-n // block))
        rows = np.add.outer(firsts, np.arange(block)).ravel()[:n] % n
        drawn, reference = model.of_samples(rows), base.A[:, rows]
        # The base alone would hide another solution; a random start alone often misses the best.
        starts = (reference, base.B), drawn.random_start(rank, own)
        found = min(map(drawn.fit, starts), key=lambda run: run.objective)
        order, correlation = match_components(reference, found.A, "correlation")
        return np.where(correlation[:, None] >= MAPPED, found.B[order], np.nan)

    return Bootstrap(np.array(model.run_all(refit, rng.spawn(count))) * model.units, block)


def block_length(contributions: NDArray) -> int:
    """The best length for a first-order autoregression with the factors' median autocorrelation."""
    n = contributions.shape[1]
    centred = contributions - contributions.mean(axis=1, keepdims=True)
    lagged = (centred[:, 1:] * centred[:, :-1]).sum(axis=1)
    rho = np.median(lagged / np.maximum(np.square(centred).sum(axis=1), 1e-300)).clip(0, 0.99)
    length = (2 * rho / (1 - rho**2)) ** (2 / 3) * (1.5 * n) ** (1 / 3)
    return int(np.clip(round(length), 1, max(n // 10, 1)))
