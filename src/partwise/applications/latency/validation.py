"""Hiding measured pairs: to choose the ridge, and to measure the error beside a baseline."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from partwise.applications.latency.model import LATE_ROUNDS, Delays, random_start, stored, voices

HIDDEN = 0.1  # of the measured pairs
_MOST_HIDDEN = 20_000
_ENOUGH_HIDDEN = 2500  # to tell ridges apart; a small matrix is split several times to reach it
_MOST_SPLITS = 10
_SHARED_ROUNDS = 14
_SAMPLE_HOSTS, _SAMPLE_PER_HOST = 500, 50
_FIRST_RIDGE, _RIDGE_STEP, _MOST_STEPS = 5.0, 1.6, 8


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Delays that were hidden from a fit, its predictions of them, and the baseline's."""

    measured: NDArray
    predicted: NDArray
    baseline: NDArray

    @property
    def errors(self) -> NDArray:
        """|predicted - measured| / measured."""
        return np.abs(self.predicted / self.measured - 1)

    @property
    def baseline_errors(self) -> NDArray:
        return np.abs(self.baseline / self.measured - 1)


class Split:
    """One choice of hidden pairs and of a start, on which settings are compared."""

    def __init__(
        self, delays: NDArray, rank: int, symmetric: bool, rng: np.random.Generator
    ) -> None:
        is_hidden, self.symmetric = hide(delays, rng), symmetric
        self.hidden = stored(np.where(is_hidden, delays, np.nan))
        self.shown = Delays(stored(np.where(is_hidden, np.nan, delays)))
        # The rounds before the last few hardly depend on the ridge, so all trials share them.
        start = random_start(len(delays), rank, rng)
        self.start = self.shown.fit(start, _FIRST_RIDGE, range(_SHARED_ROUNDS))

    def error(self, ridge: float) -> float:
        """A relative error that wild delays cannot decide, and that is steadier than a median."""
        fit = self.shown.fit(self.start, ridge, LATE_ROUNDS)
        predicted = voices([fit], self.hidden, self.symmetric).mean(axis=1)
        errors = np.abs(predicted / self.hidden.data - 1)
        return float(np.sqrt(errors.clip(max=1)).mean() ** 2)


def hide(delays: NDArray, rng: np.random.Generator) -> NDArray:
    """A mask of measured entries. Both ways of a pair go together, as one gives the other away."""
    measured = np.isfinite(delays)
    pairs = np.flatnonzero(np.triu(measured | measured.T))
    count = min(int(np.ceil(HIDDEN * len(pairs))), _MOST_HIDDEN)
    hidden = np.zeros(delays.shape, bool)
    hidden.flat[rng.choice(pairs, count, replace=False)] = True
    return (hidden | hidden.T) & measured


def median_by_sender(delays: NDArray) -> NDArray:
    """The baseline: each host's median delay to the others."""
    ranked, counts = np.sort(delays), np.isfinite(delays).sum(axis=1)  # NaN sorts last
    medians = np.take_along_axis(ranked, np.c_[(counts - 1) // 2, counts // 2], 1).mean(axis=1)
    return np.nan_to_num(medians, nan=np.nanmedian(medians))


def choose_ridge(delays: NDArray, rank: int, symmetric: bool, rng: np.random.Generator) -> float:
    """Walk from a usual ridge for as long as hidden pairs are predicted better."""
    delays = _some_hosts(delays, rng)
    count = min(-(-_ENOUGH_HIDDEN // max(int(HIDDEN * np.isfinite(delays).sum()), 1)), _MOST_SPLITS)
    splits = [Split(delays, rank, symmetric, rng) for _ in range(count)]

    @cache
    def error(step: int) -> float:
        return sum(split.error(_FIRST_RIDGE * _RIDGE_STEP**step) for split in splits)

    way, step = (1 if error(1) < error(0) else -1), 0
    while abs(step) < _MOST_STEPS and error(step + way) < error(step):
        step += way
    below, here, above = (error(step + offset) for offset in (-1, 0, 1))
    bend = below - 2 * here + above
    vertex = np.clip((below - above) / (2 * bend), -0.5, 0.5) if bend > 0 else 0
    return float(_FIRST_RIDGE * _RIDGE_STEP ** (step + vertex))


def _some_hosts(delays: NDArray, rng: np.random.Generator) -> NDArray:
    """The ridge describes hosts, not their number, so a sample of a large network will do."""
    density = np.isfinite(delays).mean()
    count = max(_SAMPLE_HOSTS, int(_SAMPLE_PER_HOST / density))
    kept = np.sort(rng.permutation(len(delays))[:count])
    return delays[np.ix_(kept, kept)]
