"""Uneven scales, odd starts and mismatched labels, where a wrong answer would be silent."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_wine

from partwise import NMF, Bregman, InputError, Labelled, factorize, non_negative_factorization

rng = np.random.default_rng(0)
SMALL, MEDIUM = (
    rng.random((n, 3)) @ rng.random((3, m)) + 0.05 * rng.random((n, m))
    for n, m in ((30, 20), (200, 100))
)
FRAME = pd.DataFrame(SMALL).add_prefix("c")
each_loss = pytest.mark.parametrize("loss", [2, 1, 0, 0.5])
each_storage = pytest.mark.parametrize("store", [np.asarray, sp.csr_array])


def close(loss, slack=0.01):
    return pytest.approx(loss, rel=slack)


@each_loss
@each_storage
def test_a_column_unseen_in_training_does_not_disturb_new_rows(loss, store):
    fit = factorize(SMALL * (np.arange(20) != 5), 3, loss=loss)
    np.testing.assert_allclose(fit.transform(store(SMALL)), fit.W, atol=0.02 * fit.W.max())


@each_loss
@pytest.mark.parametrize("fill", [9.97e36, -999, np.inf])
def test_what_has_no_weight_may_hold_anything(loss, fill):
    hidden = np.random.default_rng(1).random(MEDIUM.shape) < 0.05
    fit = factorize(np.where(hidden, fill, MEDIUM), 3, loss=loss, weights=1.0 * ~hidden)
    assert fit.loss == close(factorize(np.where(hidden, np.nan, MEDIUM), 3, loss=loss).loss)


@pytest.mark.parametrize("X", [SMALL, MEDIUM])
def test_weights_that_undo_mixed_units(X):
    units = np.outer(np.logspace(-2, 2, len(X)), np.logspace(-4, 4, X.shape[1]))
    assert factorize(X * units, 3, weights=units**-2).loss == close(factorize(X, 3).loss)


@pytest.mark.parametrize("loss", [2, 1])
def test_a_huge_column_does_not_hide_the_rest(loss):
    X = MEDIUM.copy()
    X[:, 0] *= 1e5
    assert factorize(X, 4, loss=loss).loss < 1.02 * factorize(MEDIUM, 3, loss=loss).loss


@each_loss
def test_a_row_of_tiny_weight_is_still_fitted(loss):
    fit = factorize(MEDIUM, 3, loss=loss, weights=np.r_[1e-50, np.ones(199)][:, None])
    np.testing.assert_allclose(fit.W[0] @ fit.H, MEDIUM[0], atol=0.06)


@pytest.mark.parametrize("beta", [0, 1])
@pytest.mark.parametrize("offset", [-4e-16, 1e-6, -1e-3])
def test_betas_beside_the_special_cases(beta, offset):
    fit = factorize(MEDIUM, 3, loss=beta + offset)
    assert fit.loss == close(factorize(MEDIUM, 3, loss=beta).loss, 0.003)


def test_single_precision_data_on_a_large_offset():
    X = (MEDIUM + 1e4).astype(np.float32)
    fit = factorize(X, 4)
    assert fit.H.dtype == np.float32 and fit.loss < 1.05 * factorize(MEDIUM, 3).loss


@pytest.mark.parametrize("loss", [2, 1])
@pytest.mark.parametrize("size", [8, 20])
def test_the_identity_is_found(loss, size):
    assert factorize(np.eye(size), size, loss=loss).loss < 1e-6


@each_loss
def test_a_start_of_identical_components(loss):
    fit = factorize(SMALL, 3, loss=loss, W=np.ones((30, 3)), H=np.ones((3, 20)))
    assert fit.loss == close(factorize(SMALL, 3, loss=loss).loss)


@pytest.mark.parametrize("seed", range(3))
def test_a_start_in_the_wrong_units(seed):
    draw = np.random.default_rng(seed).random
    fit = factorize(MEDIUM * 1e-12, 3, W=draw((200, 3)), H=draw((3, 100)))
    assert fit.loss * 1e24 == close(factorize(MEDIUM, 3).loss)


@pytest.mark.parametrize("hold", [True, False])
def test_given_components_of_very_different_sizes(hold):
    fit = factorize(MEDIUM, 3)
    assert factorize(MEDIUM, 3, H=fit.H * [[1e-12], [1], [1e12]], hold_H=hold).loss == close(
        fit.loss
    )


def test_labels_are_matched_wherever_they_are_given():
    fit, backwards, weights = factorize(FRAME, 3), FRAME.iloc[:, ::-1], FRAME**-4
    np.testing.assert_allclose(
        fit.transform(backwards, weights=weights), fit.transform(FRAME, weights=weights)
    )
    H = pd.DataFrame(fit.H, columns=FRAME.columns)
    np.testing.assert_allclose(
        non_negative_factorization(backwards, H=H, update_H=False)[0], fit.transform(FRAME)
    )
    numbered = pd.DataFrame(SMALL)
    model = NMF(3).fit(numbered)
    np.testing.assert_allclose(model.transform(numbered.iloc[:, ::-1]), model.transform(numbered))
    with pytest.raises(InputError, match="lacks 'c4'"):
        factorize(backwards, 3, H=H.rename(columns={"c4": "typo"}))


def test_dates_in_a_polars_frame_are_refused():
    with pytest.raises(InputError, match="column 'day'"):
        factorize(pl.DataFrame(SMALL).with_columns(day=pl.date(2020, 1, 1)), 3)


@pytest.mark.parametrize(
    "loss", [Bregman(np.exp, np.exp, np.exp), Bregman(np.log, np.reciprocal, lambda x: -(x**-2))]
)
def test_a_bregman_loss_that_is_not_finite_or_not_convex_is_refused(loss):
    with pytest.raises(InputError, match="Bregman loss must be finite"):
        factorize(1000 * SMALL, 3, loss=loss)


def test_habits_from_scikit_learn():
    model, by_hand = NMF(3).fit(SMALL), NMF(3)
    by_hand.components_, plain = model.components_, model.transform(SMALL)
    np.testing.assert_array_equal(by_hand.transform(SMALL), plain)
    assert model.set_params(alpha_W=0.01).transform(SMALL).sum() < 0.99 * plain.sum()
    fits = []
    for _ in range(2):
        np.random.seed(0)  # noqa: NPY002
        fits.append(NMF(3, init="random").fit_transform(SMALL))
    np.testing.assert_array_equal(*fits)


@pytest.mark.parametrize("loss", ["frobenius", "kl"])
@pytest.mark.parametrize("turned", [False, True])
def test_a_component_for_each_column_fits_exactly_and_soon(loss, turned):
    X = load_wine().data.T if turned else load_wine().data
    fit = factorize(X, 13, loss=loss)
    assert fit.converged and fit.n_iter < 1000
    np.testing.assert_allclose(fit.W @ fit.H, X, rtol=1e-3, atol=1e-3)


def test_numpy_integers_are_counts_like_any_other():
    assert factorize(np.eye(200), np.int8(3), max_iter=np.uint8(255), tol=0).n_iter == 255


@pytest.mark.parametrize("storage", ["dense", "sparse", "stored only"])
def test_lines_with_no_observed_value_are_named(storage):
    X = np.arange(1.0, 21).reshape(5, 4)
    X[3], X[:, 1], X[0, 0] = np.nan, np.nan, np.nan
    unstored = "missing" if storage == "stored only" else "zero"
    X = X if storage == "dense" else sp.csr_array(np.nan_to_num(X) if unstored == "missing" else X)
    with pytest.warns(UserWarning) as caught:
        fit = factorize(Labelled(X, None, list("abcd")), 1, unstored=unstored)
    assert [str(each.message).rpartition(": ")[2] for each in caught] == ["3.", "'b'."]
    assert fit.extras["unobserved_rows"].tolist() == [3]
