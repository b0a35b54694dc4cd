"""Several fits err in different places. Their median is better, and one more fit condenses it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import partwise.sparse as sp
from partwise.applications.latency.model import LATE_ROUNDS, Delays, Vectors, voices

_TARGETS_PER_HOST = 350
_CONDENSING_RIDGE = 0.2  # times the fits' own: their median has little noise left


def median(fits: list[Vectors], pairs: Any, symmetric: bool, least: float) -> NDArray:
    """For the entries of the CSR matrix `pairs`. None is shorter than the `least` measured."""
    ranked = np.sort(voices(fits, pairs, symmetric))  # several times as fast as np.median
    middle = ranked.shape[1] // 2
    return np.maximum((ranked[:, middle] + ranked[:, -1 - middle]) / 2, least)


def condense(
    fits: list[Vectors], ridge: float, symmetric: bool, least: float, rng: np.random.Generator
) -> Vectors:
    """One pair of vectors for each host, which reproduces the median of the fits."""
    targets = _even_sample(len(fits[0][0]), rng)
    targets.data = median(fits, targets, symmetric, least)
    return Delays(targets).fit(fits[0], _CONDENSING_RIDGE * ridge, LATE_ROUNDS)


def _even_sample(hosts: int, rng: np.random.Generator) -> sp.csr_array:
    """Pairs of different hosts, as many from each host as to each."""
    steps = 1 + rng.permutation(hosts - 1)[:_TARGETS_PER_HOST]
    columns = ((np.arange(hosts)[:, None] + steps) % hosts).ravel()
    entries = np.ones(len(columns), np.float32), columns, np.arange(hosts + 1) * len(steps)
    return sp.csr_array(entries, (hosts, hosts))
