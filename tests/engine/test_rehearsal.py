"""Large dense fits, which start from a sample of their lines."""

import numpy as np
import pytest

from partwise import factorize
from partwise.data import observe
from partwise.fitting.rehearsal import sample_size


def planted(rows=6000, columns=150, rank=4):
    rng = np.random.default_rng(0)
    W, H = (rng.gamma(0.4, size=shape) + 0.01 for shape in ((rows, rank), (rank, columns)))
    return W @ H, rng


@pytest.mark.parametrize("loss", [2, 1, 0.1, 0])
@pytest.mark.parametrize("form", ["tall", "wide", "gaps", "row weights", "integers"])
def test_a_few_iterations_reach_the_loss_of_the_planted_truth(loss, form):
    truth, rng = planted()
    truth = 1000 * (truth.T if form == "wide" else truth)
    X = truth * rng.gamma(100, 0.01, truth.shape)
    weights = rng.random((len(X), 1)) if form == "row weights" else None
    if form == "gaps":
        X[rng.random(X.shape) < 0.4] = np.nan
    elif form == "integers":
        X = np.ceil(X).astype(np.int32)
    observed = observe(X, loss, weights=weights)
    assert sample_size(observed, 4)
    fit = factorize(X, 4, loss=loss, weights=weights, max_iter=25, tol=0)
    misfit = observed.loss.divergence(X.astype(float), truth) * (1 if weights is None else weights)
    assert fit.loss < 1.05 * np.nansum(misfit)


def test_a_component_of_two_rows_is_found():
    X, rng = planted(rank=3)
    X[[1234, 4321]] = rng.gamma(0.4, size=150)
    assert sample_size(observe(X, 1), 4)
    for seed in range(3):
        fit = factorize(X, 4, loss=1, seed=seed, warn=False)
        assert np.linalg.norm(fit.W[1234] @ fit.H - X[1234]) < 0.05 * np.linalg.norm(X[1234])


def test_a_column_that_the_sample_misses_is_fitted_from_the_first_iteration():
    X, rng = planted()
    X[:, :20] = 0
    X[rng.choice(len(X), 20), np.arange(20)] = 1
    fit = factorize(X, 4, loss="kl", max_iter=1, tol=0)
    assert (fit.W @ fit.H)[X > 0].min() > 1e-9
