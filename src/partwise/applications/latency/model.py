"""Delays as products of outgoing and incoming vectors, fitted by least absolute errors.

Errors count in units of the root of the delay: absolute errors would neglect short paths, and
relative ones would let a few of them decide. A ridge holds each host's vectors near those of the
average host, which is all that can be said of a host with few measurements.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import partwise.sparse as sp
from partwise.kernels.entries import model_at
from partwise.kernels.updates import linear_extrapolation
from partwise.solvers.bundles import Bundles, Prior, as_table

Vectors = tuple[NDArray, NDArray]  # outgoing and incoming, each (hosts, rank)

SMOOTH = 0.015  # errors below this count as squares, which keeps their weights finite
ROUNDS = range(26)
LATE_ROUNDS = range(26, 34)  # enough to adapt a fit to more data, or to another ridge
SWEEPS = 3
MOMENTUM = 0.45
OVERSHOOT = 0.15
COOLING = 0.65


def stored(delays: NDArray) -> sp.csr_array:
    """The measured entries of `delays`, which is NaN elsewhere."""
    is_measured = np.isfinite(delays)
    places = np.flatnonzero(is_measured)
    entries = delays.take(places).astype(np.float32), places % delays.shape[1]
    return sp.csr_array((*entries, np.r_[0, is_measured.sum(axis=1).cumsum()]), delays.shape)


class Delays:
    """Measurements for fitting: a CSR matrix (hosts, hosts) of delays near 1."""

    def __init__(self, measured: Any) -> None:
        self.ways = Bundles(measured), Bundles(measured.T.tocsr())

    def fit(self, vectors: Vectors, ridge: float, rounds: range) -> Vectors:
        """Go through the given rounds, of which the early ones are nearer to least squares."""
        rank = vectors[0].shape[1]
        solved, ahead = ([as_table(way) for way in vectors] for _ in range(2))
        ridges, floors = np.full(rank, ridge, np.float32), np.zeros(rank, np.float32)
        prior = Prior(as_table(solved[0]), ridges, floors)
        for number in rounds:
            smooth = max(COOLING**number, SMOOTH)
            momentum = 0 if number == rounds[-1] else MOMENTUM
            for way in (1, 0):
                table, other = ahead[way], ahead[1 - way]
                prior.means[:] = np.einsum("ia->a", table) / len(table)
                self.ways[way].relax(
                    table, other, prior, sweeps=SWEEPS, overshoot=OVERSHOOT, smooth=smooth
                )
                ahead[way] = linear_extrapolation(table, solved[way], momentum)
                solved[way] = table
        return solved[0][:, :rank], solved[1][:, :rank]


def random_start(hosts: int, rank: int, rng: np.random.Generator) -> Vectors:
    outgoing, incoming = rng.random((2, hosts, rank), np.float32) * (2 / rank**0.5)
    return outgoing, incoming


def voices(fits: list[Vectors], pairs: Any, symmetric: bool) -> NDArray:
    """What each fit predicts for the entries of the CSR matrix `pairs`, (entries, voices).

    Where delays are symmetric, a fit's prediction for the way back is a second voice.
    """
    fits = fits + [fit[::-1] for fit in fits if symmetric]
    return np.column_stack([model_at(A.T, B.T, pairs.indptr, pairs.indices) for A, B in fits])
