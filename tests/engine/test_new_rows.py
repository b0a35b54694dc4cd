"""A few new rows, which are solved one at a time, and the matching of their columns."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from scipy.optimize import minimize

from partwise import NMF, InputError, factorize
from partwise.data import observe
from partwise.fitting.transform import project
from partwise.losses import Beta
from partwise.solvers.few_rows import newton_weights

rng = np.random.default_rng(0)
H = rng.gamma(0.5, size=(5, 70)) + 0.01
COUNTS = rng.poisson(rng.gamma(0.4, size=(3, 5)) @ H + 0.2).astype(float)


def best_loss(x, beta):
    seen = ~np.isnan(x) & ((x > 0) | (beta > 0))

    def loss(w):
        return Beta(beta).divergence(x[seen], w @ H[:, seen]).sum()

    found = minimize(loss, np.ones(5), bounds=[(1e-12, None)] * 5, options={"ftol": 1e-15})
    return loss, found.fun


@pytest.mark.parametrize("beta", [3, 2, 1.5, 1, 0.5, 0])
@pytest.mark.parametrize("storage", ["dense", "gaps", "sparse", "stored only"])
def test_each_row_is_at_the_minimum_that_scipy_finds(beta, storage):
    X = np.where(rng.random(COUNTS.shape) < 0.3, np.nan, COUNTS) if storage == "gaps" else COUNTS
    given = X if storage in ("dense", "gaps") else sp.csr_array(X)
    unstored = "missing" if storage == "stored only" else "zero"
    W = newton_weights(observe(given, beta, unstored=unstored), H)
    assert W.min() >= 0
    for x, w in zip(np.where(X == 0, np.nan, X) if unstored == "missing" else X, W, strict=True):
        loss, least = best_loss(x, beta)
        assert loss(w) <= least * (1 + 1e-8)


@pytest.mark.parametrize("beta", [2, 1, 0])
def test_empty_rows_dead_components_unreached_columns_and_units(beta):
    held = H * [[1], [0], [1e-90], [1e90], [1]]
    held[:, 0] = 0
    truth = np.array([[1, 0, 2e90, 0, 3], [0, 0, 0, 0, 0], [1e-60, 0, 0, 1e-150, 0]])
    X = truth @ held
    X[:, 0] = 7
    found = project(X, held, loss=beta) @ held
    np.testing.assert_allclose(found, truth @ held, rtol=1e-5)


@pytest.mark.parametrize("beta", [1, 1.3, 1.7])
def test_a_weight_that_overshoots_to_zero_comes_back(beta):
    rng = np.random.default_rng(1)
    held = rng.gamma(0.5, size=(8, 30)) * (rng.random((8, 30)) < 0.2)
    X = rng.gamma(0.1, size=(200, 30)) * (rng.random((200, 30)) < 0.5) * held.any(axis=0)
    together = factorize(X, 8, loss=beta, H=held, hold_H=True, tol=0, max_iter=1000).W
    excesses = []
    for x, w in zip(X, together, strict=True):
        if (alone := newton_weights(observe(x[None], beta), held)) is not None:
            ours, least = (Beta(beta).divergence(x, each @ held).sum() for each in (alone, w))
            excesses.append((ours - least) / np.sum(x**beta))
    assert len(excesses) > 30 and max(excesses) < 1e-8


def test_a_row_alone_is_as_it_is_among_thousands():
    X = rng.poisson(rng.gamma(0.4, size=(8000, 5)) @ H).astype(float)
    assert newton_weights(observe(X, 1), H) is None
    np.testing.assert_allclose(project(X[:1], H, loss=1), project(X, H, loss=1)[:1], atol=2e-3)


@pytest.mark.parametrize("fit", [lambda X: factorize(X, 2), NMF(2).fit], ids=["function", "class"])
@pytest.mark.parametrize(
    "kind", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table], ids=lambda kind: kind.__name__
)
def test_columns_are_chosen_by_name_and_others_may_hold_text(fit, kind):
    columns = dict(zip("abcd", rng.random((4, 9)), strict=True))
    model = fit(kind(columns))
    shuffled = {"note": ["text"] * 9} | {name: columns[name] for name in "dbca"}
    np.testing.assert_allclose(model.transform(kind(shuffled)), model.transform(kind(columns)))
    with pytest.raises(InputError, match=r"lacks columns .* 'd'"):
        model.transform(kind({name: columns[name] for name in "abc"}))
