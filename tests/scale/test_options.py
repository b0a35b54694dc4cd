"""Weights and penalties mean the same in blocks and on a device as in an ordinary fit."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scale.planted import RANK, in_form, planted

import partwise
from partwise import L1, L2, InputError, factorize

pytestmark = pytest.mark.filterwarnings("ignore:These rows")  # SIZES leaves some out

X = planted(2000, columns=24)[0]
SIZES = np.random.default_rng(0).gamma(1, 1, X.shape) * (np.arange(2000) > 600)[:, None]


@pytest.fixture(params=["blocks", "device"])
def place(request):
    if request.param == "blocks":
        return {"memory": "1MB"}
    return {"device": "cuda" if pytest.importorskip("torch").cuda.is_available() else "cpu"}


@pytest.mark.parametrize("weights", [SIZES, SIZES[:, :1], SIZES[-1:]], ids=["all", "rows", "lines"])
def test_weights(place, weights):
    fit, whole = (factorize(X, RANK, weights=1e3 * weights, **each) for each in (place, {}))
    assert fit.loss == pytest.approx(np.sum(500 * weights * (X - fit.W @ fit.H) ** 2), rel=1e-5)
    assert fit.loss < 1.01 * whole.loss


@pytest.mark.parametrize("weights", [sp.csr_array(SIZES * (SIZES > 0.5)), SIZES[:, :1]])
def test_weights_on_sparse_blocks(weights):
    values, options = in_form(X, "sparse"), {"loss": "kl", "weights": weights}
    fit, whole = (factorize(values, RANK, memory=size, **options) for size in ("1MB", None))
    assert fit.loss == pytest.approx(whole.loss, rel=0.01)


def test_weights_are_matched_by_label_across_blocks():
    table, weights = (pd.DataFrame(each).rename("row {}".format) for each in (X, SIZES))
    options = {"memory": "1MB", "tol": 0, "max_iter": 2}
    fits = [factorize(table, RANK, weights=each, **options) for each in (weights, weights[::-1])]
    assert np.allclose(fits[0].H, fits[1].H, atol=1e-4)
    with pytest.raises(InputError, match="weights has shape"):
        factorize(X[:1500], RANK, weights=SIZES, memory="1MB")


@pytest.mark.parametrize(
    ("loss", "penalties"),
    [
        (2, {"penalty_W": L1(0.05), "penalty_H": L2(0.05)}),
        (1, {"penalty_W": L2(0.05), "penalty_H": L1(0.05)}),
        (2, {"penalty_H": [partwise.TotalVariation(0.02), partwise.SumToOne()]}),
    ],
)
def test_penalties(place, loss, penalties):
    fit, whole = (factorize(X, RANK, loss=loss, **penalties, **each) for each in (place, {}))
    assert fit.history[-1] > 1.05 * fit.loss
    assert fit.history[-1] == pytest.approx(whole.history[-1], rel=0.005)
    np.testing.assert_allclose(fit.W @ fit.H, whole.W @ whole.H, atol=0.01 * X.max())
    for W in (fit.transform(X), fit.transform(X, **place)):
        np.testing.assert_allclose(W, fit.W, atol=0.01 * fit.W.max())


def has_one_peak(row):
    peak, steps = row.argmax(), np.diff(row)
    return steps[:peak].min(initial=0) >= 0 >= steps[peak:].max(initial=0)


@pytest.mark.parametrize(
    ("loss", "constraint", "holds"),
    [
        (2, partwise.SumToOne(), lambda row: np.isclose(row.sum(), 1)),
        (1, partwise.Unimodal(), has_one_peak),
    ],
)
def test_a_constraint_alone(place, loss, constraint, holds):
    fit, whole = (factorize(X, RANK, loss=loss, penalty_H=constraint, **at) for at in (place, {}))
    assert all(map(holds, fit.H)) and fit.loss < 1.05 * whole.loss


@pytest.mark.parametrize(("loss", "on_W", "on_H"), [(2, 0.02, 0.002), (1, 0.02, 0.002)])
def test_scikit_learns_penalties(place, loss, on_W, on_H):
    def objective(**options):
        model = partwise.NMF(RANK, beta_loss=loss, alpha_W=on_W, alpha_H=on_H, l1_ratio=0.5)
        W = model.fit_transform(X, **options)
        nets = ((on_W * X.shape[1], W), (on_H * len(X), model.components_))
        return model.result_.loss + sum(k * (F.sum() / 2 + (F**2).sum() / 4) for k, F in nets)

    assert objective(**place) == pytest.approx(objective(), rel=0.005)


@pytest.mark.parametrize("alphas", [{"alpha_W": 0.05, "alpha_H": 0}, {"alpha_H": 0.005}])
def test_the_norms_that_one_penalty_holds_are_like_those_in_memory(alphas):
    fit, whole = (
        partwise.NMF(RANK, l1_ratio=0.5, **alphas).fit(X, memory=size) for size in ("1MB", None)
    )
    assert fit.result_.history[-1] == pytest.approx(whole.result_.history[-1], rel=0.1)


def test_one_huge_entry_does_not_hide_the_rest(place):
    spiked = X.astype(np.float32)
    spiked[1234, 5] = 1e7
    fit, whole = (factorize(spiked, RANK + 1, **each) for each in (place, {}))
    assert fit.loss < 1.05 * whole.loss


def test_a_bregman_loss_of_unnamed_functions_in_blocks():
    loss = partwise.Bregman(lambda x: x * x, lambda x: 2 * x, lambda x: 2 + 0 * x)
    fit = factorize(X[:600], RANK, loss=loss, memory="1MB", tol=0.01)
    assert fit.loss == pytest.approx(2 * factorize(X[:600], RANK).loss, rel=0.05)
