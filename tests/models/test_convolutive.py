"""Convolutive NMF against plain loops and planted patterns."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import kl_div
from sklearn.utils.estimator_checks import check_estimator

import partwise
from partwise.models.convolutive import convolutive_nmf, reconstruct, unfolded


def stamped(W, H):
    """The model, by laying each pattern down at each time."""
    X = np.zeros((len(W) + H.shape[1], H.shape[2]))
    for time, strengths in enumerate(W):
        X[time : time + H.shape[1]] += np.tensordot(strengths, H, 1)
    return X[: len(W)]


def onsets(rng, times):
    return (rng.random((times, 2)) < 0.05) * rng.uniform(0.5, 1.5, (times, 2))


@pytest.fixture(scope="module")
def planted():
    rng = np.random.default_rng(0)
    H = rng.random((2, 6, 30)) * (rng.random((2, 6, 30)) < 0.3)
    W = onsets(rng, 300) * [3, 1]
    return stamped(W, H), H / np.linalg.norm(H, axis=(1, 2), keepdims=True)


@pytest.mark.parametrize(("times", "width"), [(20, 4), (20, 1), (3, 5)])
def test_the_model_is_a_sum_of_delayed_patterns(times, width):
    rng = np.random.default_rng(0)
    W, H = rng.random((times, 2)), rng.random((2, width, 7))
    np.testing.assert_allclose(reconstruct(W, H), stamped(W, H))


@pytest.mark.parametrize("container", [np.array, sp.csr_array])
@pytest.mark.parametrize("loss", ["frobenius", "kl", 1.5])
def test_planted_patterns_are_recovered(planted, loss, container):
    X, H = planted
    fit = convolutive_nmf(container(X), 2, width=6, loss=loss, restarts=3)
    assert fit.converged
    np.testing.assert_allclose(fit.H, H, atol=0.01)
    assert (np.diff(fit.history) <= 0).all()


def test_the_loss_is_true_and_the_fit_is_stationary(planted):
    X = planted[0][:80] + np.random.default_rng(1).random((80, 30)) / 5
    fit = convolutive_nmf(X, 2, width=4, loss="kl", tol=1e-9, max_iter=20000)
    assert fit.loss == pytest.approx(kl_div(X, stamped(fit.W, fit.H)).sum())
    rng = np.random.default_rng(2)
    for _ in range(20):
        W, H = (factor * rng.uniform(0.999, 1.001, factor.shape) for factor in (fit.W, fit.H))
        assert kl_div(X, stamped(W, H)).sum() > fit.loss


def test_gaps_are_filled_from_the_patterns(planted):
    X = planted[0]
    hidden = np.random.default_rng(1).random(X.shape) < 0.2
    model = partwise.ConvolutiveNMF(2, width=6, restarts=3)
    filled = model.inverse_transform(model.fit_transform(np.where(hidden, np.nan, X)))
    assert np.linalg.norm((filled - X)[hidden]) < 0.02 * np.linalg.norm(X[hidden])


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_a_saved_model_finds_onsets_in_a_new_sequence(planted, tmp_path, unit):
    X, H = planted
    partwise.ConvolutiveNMF(2, width=6, restarts=3).fit(unit * X).save(tmp_path / "model.npz")
    W = onsets(np.random.default_rng(5), 100)
    found = partwise.load(tmp_path / "model.npz").transform(unit * stamped(W, H))
    np.testing.assert_allclose(found / unit, W, atol=0.03)


def test_unfolding_gives_plain_factors_of_the_same_model(planted):
    fit = convolutive_nmf(planted[0], 2, width=6)
    plain = unfolded(fit)
    np.testing.assert_allclose(plain.W @ plain.H, stamped(fit.W, fit.H), atol=1e-12)


@pytest.mark.parametrize("loss", ["kl", 0.5, "is"])
def test_a_feature_that_no_pattern_has_leaves_the_onsets_alone(planted, loss):
    X = np.pad(planted[0][:100] + 0.01, [(0, 0), (1, 0)])
    fit = convolutive_nmf(X, 2, width=6, loss=loss, max_iter=50, tol=0)
    with_hum = X + (np.arange(X.shape[1]) == 0)
    onsets = fit.transform(X)
    np.testing.assert_allclose(fit.transform(with_hum), onsets, atol=0.02 * onsets.max())


def test_zeros_give_zeros():
    fit = convolutive_nmf(np.zeros((10, 4)), 2, width=3)
    assert np.abs(reconstruct(fit.W, fit.H)).max() < 1e-12
    assert np.isfinite(fit.transform(np.ones((5, 4)))).all()


@pytest.mark.parametrize(
    ("width", "message"), [(0, "width must be a whole number"), (10**12, "rank x width can be")]
)
def test_a_bad_width_is_refused(planted, width, message):
    with pytest.raises(ValueError, match=message):
        convolutive_nmf(planted[0], 2, width=width)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_it_is_a_scikit_learn_estimator():
    ordered = ["check_methods_sample_order_invariance", "check_methods_subset_invariance"]
    expected = dict.fromkeys(ordered, "the rows are a sequence")
    check_estimator(partwise.ConvolutiveNMF(width=3), expected_failed_checks=expected)
