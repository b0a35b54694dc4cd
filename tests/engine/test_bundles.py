"""Coordinate steps on bundles of rows, against answers worked out one row at a time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import lsq_linear

from partwise.solvers.bundles import LONG, Bundles, Noise, Prior, as_table


def prior(means, precisions, floors):
    return Prior(as_table(means), np.float32(precisions), np.float32(floors))


@pytest.mark.parametrize("rank", [2, 17])
def test_steps_reach_each_rows_constrained_minimum(rank):
    rng = np.random.default_rng(0)
    lengths = np.r_[0, 1, LONG, LONG + 1, LONG + 50, rng.integers(40, size=31)]
    known = np.arange(LONG + 50) < lengths[:, None]
    X, other = rng.normal(size=known.shape), rng.normal(size=(known.shape[1], rank))
    weights = tuple(rng.uniform(0.5, 2, size).astype(np.float32) for size in X.shape)
    means, own = rng.normal(size=(len(X), rank)), as_table(np.ones((len(X), rank)))
    held_first = prior(means, [np.inf] + [2] * (rank - 1), [-0.1] * rank)

    squares = Bundles(sparse.csr_array(X * known)).relax(
        own, as_table(other), held_first, sweeps=300, overshoot=0.3, weights=weights
    )

    assert (own[:, 0] == 1).all()
    for row, seen in enumerate(known):
        roots = np.sqrt(weights[0][row] * weights[1][seen])
        design = np.r_[roots[:, None] * other[seen, 1:], 2**0.5 * np.eye(rank - 1)]
        target = np.r_[roots * (X[row, seen] - other[seen, 0]), 2**0.5 * means[row, 1:]]
        best = lsq_linear(design, target, (-0.1, np.inf), "bvls").x
        assert_allclose(own[row, 1:rank], best, atol=1e-3)
    assert_allclose(squares, (known * (X - own[:, :rank] @ other.T) ** 2) @ weights[1], rtol=1e-3)


def test_robust_steps_find_the_weighted_median():
    X = np.array([[1.0, 2, 3, 4, 900]])  # weighed by 1 / sqrt(x), the median is 2
    own, flat = as_table(np.ones((1, 1))), prior(np.zeros((1, 1)), [1e-6], [0])
    rows = Bundles(sparse.csr_array(X))
    for _ in range(200):
        rows.relax(own, as_table(np.ones((5, 1))), flat, sweeps=1, overshoot=0, smooth=1e-3)
    assert own[0, 0] == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize("length", [3, LONG + 1])
def test_noisy_steps_sample_the_posterior(length):
    rows, noise = Bundles(sparse.csr_array(np.ones((400, length)))), Noise(np.random.default_rng(0))
    own, other = as_table(np.ones((400, 1))), as_table(np.ones((length, 1)))
    centre, spread = length / (length + 1), (length + 1) ** -0.5
    standard = prior(np.zeros((400, 1)), [1], [-np.inf])
    draws = []
    for _ in range(80):
        rows.relax(own, other, standard, sweeps=1, overshoot=0.6, noise=noise)
        draws.append((own[:, 0] - centre) / spread)
    assert np.mean(draws[20:]) == pytest.approx(0, abs=0.03)
    assert np.std(draws[20:]) == pytest.approx(1, abs=0.03)
