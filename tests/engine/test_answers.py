"""Fits whose right answer is known."""

import tracemalloc
import warnings

import numpy as np
import pytest
import reference
import scipy.sparse as sp
import sklearn.decomposition
from reference import planted, relative_error
from scipy.optimize import nnls

from partwise import Bregman, factorize
from partwise.data import observe
from partwise.fitting.transform import project

LOSSES = ["frobenius", "kl", "is"]
BETA = dict(zip(LOSSES, (2, 1, 0), strict=True))
each_loss = pytest.mark.parametrize("loss", LOSSES)


def product(fit):
    return fit.W.astype(float) @ fit.H


@pytest.mark.parametrize("start", ["auto", "random", "nndsvd", "nndsvda", "nndsvdar", "spa"])
@pytest.mark.parametrize("loss", ["frobenius", "kl", 1.5])
def test_planted_factors_are_recovered(loss, start):
    X, _, H = planted()
    found = factorize(X, 3, loss=loss, start=start).H
    cosines = found @ (H / np.linalg.norm(H, axis=1, keepdims=True)).T
    assert cosines.max(axis=0).min() > 0.9999


@pytest.mark.parametrize("loss", ["kl", "is"])
def test_nearly_parallel_components_are_fitted_down_to_the_noise(loss):
    rng = np.random.default_rng(0)
    W, H = rng.random((1000, 10)), rng.random((10, 100))
    X = W @ H * rng.normal(1, 0.005, (1000, 100))
    fit = factorize(X, 10, loss=loss, max_iter=300, tol=0)
    assert fit.loss < 0.92 * reference.loss(X, W, H, BETA[loss])


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("loss", ["frobenius", "kl", "is", 0.5])
@pytest.mark.parametrize("start", ["auto", "nndsvd", "nndsvda", "spa"])
def test_more_components_than_the_data_has(loss, start):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.random((7, 18)) * (rng.random((7, 18)) < 0.05)
        fit = factorize(X, 7, loss=loss, start=start, warn=False)
        np.testing.assert_allclose(product(fit)[X > 0], X[X > 0], atol=1e-3)
        assert fit.loss == pytest.approx(
            reference.loss(X, fit.W, fit.H, BETA.get(loss, loss)), abs=1e-6
        )


@each_loss
def test_a_gap_is_predicted(loss):
    fit = factorize([[1, 2, 3], [2, np.nan, 6], [3, 6, 9]], 1, loss=loss)
    assert product(fit)[1, 1] == pytest.approx(4, rel=1e-4)


def test_unstored_entries_can_be_gaps_while_a_stored_zero_is_observed():
    X = sp.csr_array(np.array([[1.0, 1, 1], [1, 1, 0], [1, 0, 0]]))
    np.testing.assert_allclose(product(factorize(X, 1, unstored="missing")), 1, rtol=1e-4)
    X.data[-1] = 0
    assert product(factorize(X, 1, unstored="missing"))[2].max() < 1e-6


@each_loss
def test_weights_discount_an_outlier_and_count_as_copies(loss):
    X, weights = np.outer([1.0, 2, 3], [1, 2, 3]), np.ones((3, 3))
    X[1, 1], weights[1, 1] = 100, 1e-12
    assert product(factorize(X, 1, loss=loss, weights=weights))[1, 1] == pytest.approx(4, rel=1e-3)
    X = planted(8, 6, noise=0.2)[0] + 0.1
    weighted = factorize(X, 1, loss=loss, weights=np.r_[2, np.ones(7)][:, None], tol=1e-10)
    copied = factorize(np.vstack([X[:1], X]), 1, loss=loss, tol=1e-10)
    np.testing.assert_allclose(weighted.H, copied.H, rtol=1e-4)
    assert weighted.loss == pytest.approx(copied.loss)


@pytest.mark.parametrize("solver", ["auto", "cd", "mu"])
def test_negative_noise_is_fitted_and_not_clipped(solver):
    fit = factorize([[1, 2], [2, 4], [-0.1, -0.2]], 1, allow_negative=True, solver=solver)
    np.testing.assert_allclose(product(fit), [[1, 2], [2, 4], [0, 0]], atol=1e-6)
    assert fit.loss == pytest.approx(0.025)


@each_loss
@pytest.mark.parametrize(
    ("dtype", "scale"),
    [
        (np.float64, 2.0**-400),
        (np.float64, 2.0**400),
        (np.float32, 2.0**-60),
        (np.float32, 2.0**60),
    ],
)
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_units_do_not_matter(loss, dtype, scale, store):
    X = planted(200, 100, noise=0.1)[0].astype(dtype)
    plain, scaled = (factorize(store(X * dtype(s)), 3, loss=loss) for s in (1, scale))
    assert scaled.W.dtype == scaled.H.dtype == dtype
    assert relative_error(product(scaled) / scale, product(plain)) < 2e-3
    assert scaled.loss / scale ** BETA[loss] == pytest.approx(plain.loss, rel=1e-3)


@each_loss
def test_quiet_rows_are_fitted_as_well_as_loud_ones(loss):
    X = planted(200, 100)[0] + 1
    gains = np.where(np.arange(200) % 4, 1, 1e-14)[:, None]
    assert relative_error(product(factorize(X * gains, 4, loss=loss)) / gains, X) < 0.01


@each_loss
def test_double_precision_input_is_fitted_beyond_single_precision(loss):
    X = np.outer(np.linspace(1, 2, 300), np.linspace(1, 5, 100))
    assert relative_error(product(factorize(X, 1, loss=loss, tol=1e-12)), X) < 1e-9


def test_a_tight_single_precision_fit_reports_its_true_error():
    X = planted()[0].astype(np.float32)
    fit = factorize(sp.csr_array(X), 3, tol=1e-9)
    assert relative_error(product(fit), X) < 1e-5
    true = reference.loss(X.astype(float), fit.W, fit.H, 2)
    assert fit.loss == pytest.approx(true, rel=0.05)


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_zeros_under_itakura_saito_are_left_out_and_counted(store):
    X = planted()[0] + 0.5
    gappy = X.copy()
    gappy[7], gappy[:, 9], gappy[20, 20] = 0, 0, 0
    fit = factorize(store(gappy), 4, loss="is")
    assert fit.zeros_left_out == 30 + 49 + 1
    assert not fit.W[7].any() and not fit.H[:, 9].any()
    assert product(fit)[20, 20] == pytest.approx(X[20, 20], rel=0.01)


@each_loss
@pytest.mark.parametrize("X", [np.zeros((5, 4)), sp.csr_array((5, 4))], ids=["dense", "sparse"])
def test_a_matrix_of_zeros(loss, X):
    fit = factorize(X, 2, loss=loss)
    assert fit.converged and not product(fit).any() and fit.loss < 1e-100


@each_loss
def test_a_start_with_zeros_and_a_dead_component_converges_and_is_not_changed(loss):
    X, W, H = planted()
    X, W[10:30, 0], W[:, 2], H[2] = X + 1e-3, 0, 0, 0
    start = W.copy(), H.copy()
    assert relative_error(product(factorize(X, 3, loss=loss, W=W, H=H)), X) < 0.01
    np.testing.assert_array_equal(W, start[0])
    np.testing.assert_array_equal(H, start[1])


@pytest.mark.parametrize("loss", ["frobenius", "kl"])
def test_held_components_come_back_bit_for_bit(loss):
    X, W, H = planted()
    fit = factorize(X, 3, loss=loss, H=H[:1], hold_H=True)
    np.testing.assert_array_equal(fit.H[0], H[0])
    assert relative_error(product(fit), X) < 1e-3
    fit = factorize(X, 3, loss=loss, W=W, hold_W=True)
    np.testing.assert_array_equal(fit.W, W)
    np.testing.assert_allclose(fit.H, H, atol=2e-3)


def test_transform_is_non_negative_least_squares():
    X = planted(noise=0.3)[0]
    fit = factorize(X[:30], 3)
    expected = [nnls(fit.H.T, row)[0] for row in X[30:]]
    np.testing.assert_allclose(fit.transform(X[30:]), expected, atol=1e-4)
    assert fit.transform(X[30:].astype(np.float32)).dtype == np.float32


@pytest.mark.parametrize("rank", [1, 2, 9, 40])
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_projection_is_exact_for_nearly_parallel_components(rank, store):
    rng = np.random.default_rng(rank)
    H = (1 + 0.01 * rng.random((rank, 60))) * 10.0 ** rng.integers(-6, 6, (rank, 1))
    X = (1 + 0.01 * rng.random((150, 60))) * 10.0 ** rng.integers(-9, 9, (150, 1))
    X[5] = 0
    unit = H / H[:, :1]
    expected = np.array([nnls(unit.T, row / (row[0] or 1))[0] for row in X])
    found = project(store(X), H) * H[:, 0] / np.where(X[:, :1], X[:, :1], 1)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_projection_on_dependent_components():
    X, _, H = planted()
    H = np.vstack([H, H[0] + H[1], 0 * H[0]])
    assert relative_error(project(X, H) @ H, X) < 1e-5


@each_loss
def test_a_row_gets_the_same_weights_in_any_company(loss):
    X = planted(noise=0.2)[0] + 0.01
    fit = factorize(X, 3, loss=loss)
    alone = np.vstack([fit.transform(X[[i]]) for i in range(5)])
    assert relative_error(fit.transform(np.vstack([X[:5], 1e9 * X[9:]]))[:5], alone) < 1e-3


def test_components_come_largest_first_with_unit_length():
    fit = factorize(np.diag([2.0, 1, 3]), 3)
    np.testing.assert_allclose(fit.shares, np.array([9, 4, 1]) / 14, atol=1e-6)
    np.testing.assert_allclose(fit.H, np.eye(3)[[2, 0, 1]], atol=1e-6)


@each_loss
def test_more_iterations_or_resuming_never_raise_the_loss(loss):
    X = planted(noise=0.3)[0] + 0.01
    fits = [factorize(X, 5, loss=loss, max_iter=n, tol=0) for n in (1, 2, 5, 10, 20, 40, 80, 160)]
    assert np.all(np.diff([fit.loss for fit in fits]) <= 1e-9)
    for fit in fits:
        resumed = factorize(X, 5, loss=loss, W=fit.W, H=fit.H, max_iter=1, tol=0)
        assert resumed.loss <= fit.loss * (1 + 1e-8)


@pytest.mark.parametrize("solver", ["auto", "mu"])
def test_a_steep_bregman_loss_descends(solver):
    truth = planted(20, 15)[0]
    X, truth = (6 * array / truth.max() for array in (planted(20, 15, noise=0.2)[0], truth))
    steep = Bregman(np.exp, np.exp, np.exp)

    def true_loss(Y):
        return np.sum(np.exp(X) - np.exp(Y) - np.exp(Y) * (X - Y))

    fits = [
        factorize(X, 3, loss=steep, solver=solver, max_iter=n, tol=0) for n in (1, 3, 9, 27, 300)
    ]
    losses = [true_loss(product(fit)) for fit in fits]
    assert np.all(np.diff(losses) <= 0) and losses[-1] < true_loss(truth)
    assert fits[-1].loss == pytest.approx(losses[-1])


def test_positions_do_not_overflow_32_bits():
    X = sp.csr_array(([5.0], ([69_999], [69_999])), shape=(70_000, 70_000))
    for loss in LOSSES:
        fit = factorize(X, 1, loss=loss)
        assert fit.W[-1, 0] * fit.H[0, -1] == pytest.approx(5)
        assert np.count_nonzero(fit.W) == np.count_nonzero(fit.H) == 1


def test_sparse_input_is_transposed_only_once():
    matrix = observe(sp.eye_array(20)).pack(np.float64)
    assert matrix.T.T is matrix


@pytest.mark.parametrize("loss", ["frobenius", "kl", "is", 0.5])
def test_sparse_input_is_never_made_dense(loss):
    X = sp.random_array((6000, 6000), density=0.001, format="csr", rng=0)
    factorize(X[:200], 2, loss=loss, max_iter=1, tol=0)
    tracemalloc.start()
    factorize(X, 2, loss=loss, max_iter=2, tol=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000 * 6000  # a byte an entry


@pytest.mark.parametrize("loss", ["frobenius", "kullback-leibler"])
def test_the_textbook_rule_ends_no_higher_than_scikit_learns(loss):
    rng = np.random.default_rng(0)
    X = rng.gamma(0.5, size=(80, 5)) @ rng.gamma(0.5, size=(5, 40)) + 0.05 * rng.random((80, 40))
    theirs = sklearn.decomposition.NMF(5, solver="mu", beta_loss=loss, max_iter=2000, tol=1e-9)
    fit = factorize(X, 5, loss=loss, solver="mu", warn=False)
    with warnings.catch_warnings(action="ignore"):
        assert fit.loss < 1.05 * theirs.fit(X).reconstruction_err_ ** 2 / 2
