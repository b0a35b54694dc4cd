"""A new host's vector, from its delays to a few hosts whose vectors are known."""

import numpy as np
from numpy.typing import NDArray

from partwise.applications.latency.model import SMOOTH
from partwise.data.statistics import Quadratic, pair_products, triangle
from partwise.kernels.bundles import robust_weight
from partwise.solvers.rules import CoordinateDescent, Position

_ROUNDS, _STEPS = 12, 20
_SHRINKAGE = 0.02  # towards a round covariance, which keeps it invertible


def place(delays: NDArray, peers: NDArray, landmarks: NDArray, noise: float) -> NDArray:
    """Vectors (new hosts, rank) for which vectors @ `landmarks`.T ≈ `delays` (new hosts, hosts).

    A few delays cannot fix a long vector. The rest comes from the mean and covariance of `peers`
    (hosts, rank), the vectors of the same kind, weighed against errors of the size `noise`.
    """
    rank, mean, noise = peers.shape[1], peers.mean(axis=0), max(noise, SMOOTH)
    covariance = np.atleast_2d(np.cov(peers.T))
    covariance += (_SHRINKAGE * covariance.trace() / rank + 1e-9) * np.eye(rank)
    precision = noise * np.linalg.inv(covariance)
    prior = Quadratic(triangle(precision), (precision @ mean)[:, None], per_sample=True)

    is_used = np.isfinite(delays).any(axis=0)
    X, B = delays[:, is_used].T, landmarks[is_used].T
    rule = CoordinateDescent(np.ones(rank, bool), sweeps=20)
    position = Position.at(np.repeat(mean[:, None], len(delays), axis=1))
    for _ in range(_ROUNDS):
        weights = np.nan_to_num(robust_weight(X, X - B.T @ position.point, noise))
        fit = Quadratic(pair_products(B) @ weights, B @ np.nan_to_num(weights * X), per_sample=True)
        statistics = fit + prior
        for _ in range(_STEPS):
            position = rule.step(position, statistics)
    return position.point.T
