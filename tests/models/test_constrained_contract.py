"""What every constrained model promises, through the table, the estimators and the commands."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import kl_div
from sklearn.utils.estimator_checks import check_estimator

import partwise
from partwise import ConvergenceWarning, InputError
from partwise.models import lookup

ESTIMATORS = {
    "semi": partwise.SemiNMF,
    "convex": partwise.ConvexNMF,
    "orthogonal": partwise.OrthogonalNMF,
    "symmetric": partwise.SymmetricNMF,
    "separable": partwise.SeparableNMF,
    "min-volume": partwise.MinVolumeNMF,
    "plsa": partwise.PLSA,
}


@pytest.fixture(params=ESTIMATORS)
def model(request):
    return lookup(request.param)


@pytest.fixture
def X():
    """Symmetric, so that it suits every model."""
    rng = np.random.default_rng(0)
    W, noise = rng.dirichlet(np.full(3, 0.2), 40), 0.01 * rng.random((40, 40))
    return W @ W.T + noise + noise.T


def product(fit):
    return np.reshape(fit.extras.get("totals", 1), (-1, 1)) * fit.W @ fit.H


def test_the_loss_is_the_true_one_and_the_largest_component_is_first(model, X):
    fit = model.fit(X, 3)
    true = kl_div(X, product(fit)) if model.name == "plsa" else (X - product(fit)) ** 2 / 2
    assert fit.loss == pytest.approx(true.sum(), rel=1e-6)
    assert fit.converged and fit.model == model.name
    assert (np.diff(fit.extras.get("prior", fit.shares)) <= 0).all()
    assert (np.diff(fit.history) <= 1e-9 * fit.history[0]).all()


@pytest.mark.parametrize("unit", [1e-160, 1e-8, 1e8, 1e160])
def test_units_do_not_matter(model, X, unit):
    scaled = product(model.fit(unit * X, 3)) / unit
    np.testing.assert_allclose(scaled, product(model.fit(X, 3)), atol=2e-3)


@pytest.mark.parametrize(
    "store", [sparse.csr_array, sparse.coo_matrix, np.float32, np.asfortranarray]
)
def test_storage_does_not_matter_and_is_not_changed(model, X, store):
    stored = store(X)
    fit = model.fit(stored, 3)
    np.testing.assert_allclose(product(fit), product(model.fit(X, 3)), atol=2e-3)
    assert fit.W.dtype == fit.H.dtype == stored.dtype
    assert abs(stored - store(X)).max() == 0


TAKE_GAPS = pytest.mark.parametrize(
    "name", ["semi", "orthogonal", "symmetric", "min-volume", "plsa"]
)


@TAKE_GAPS
def test_gaps_are_filled_and_no_weight_is_a_gap(name):
    rng, model = np.random.default_rng(0), lookup(name)
    W = np.eye(3)[np.arange(60) % 3] * rng.uniform(0.5, 2, (60, 1))
    truth = W @ (W.T if name == "symmetric" else rng.random((3, 60)) ** 2)
    is_gap = np.triu(rng.random((60, 60)) < 0.4)
    is_gap |= is_gap.T
    gappy, spoilt = np.where(is_gap, np.nan, truth), np.where(is_gap, 99, truth)
    stored = sparse.csr_array((truth[~is_gap], np.nonzero(~is_gap)))
    ways = [(gappy, {}), (spoilt, {"weights": 5.0 * ~is_gap}), (stored, {"unstored": "missing"})]
    for X, options in ways[: 2 if name == "min-volume" else 3]:
        fit = model.fit(X, 3, **options)
        np.testing.assert_allclose(product(fit), truth, atol=0.03)
        np.testing.assert_allclose(fit.transform(X, **options), fit.W, atol=0.01 * fit.W.max())


@TAKE_GAPS
def test_weights_keep_noisy_entries_from_spoiling_the_fit(name):
    rng, model = np.random.default_rng(0), lookup(name)
    W = np.eye(3)[np.arange(60) % 3] * rng.uniform(0.5, 2, (60, 1))
    truth = W @ (W.T if name == "symmetric" else rng.random((3, 60)) ** 2)
    sigma = np.triu(np.where(rng.random((60, 60)) < 0.2, 0.5, 0.005))
    noise = sigma * rng.random((60, 60))
    X, weights = truth + noise + noise.T, (sigma + sigma.T) ** -2.0
    plain, fit = model.fit(X, 3), model.fit(X, 3, weights=weights)
    assert np.linalg.norm(product(fit) - truth) < np.linalg.norm(product(plain) - truth) / 5
    true = kl_div(X, product(fit)) if name == "plsa" else (X - product(fit)) ** 2 / 2
    assert fit.loss == pytest.approx(np.sum(weights * true), rel=1e-5)


def test_one_triangle_is_enough_for_a_symmetric_fit(X):
    model, is_kept = lookup("symmetric"), np.tri(40, dtype=bool)
    whole = product(model.fit(X, 3, weights=1 + np.eye(40)))
    for half in np.where(is_kept, X, np.nan), sparse.csr_array(X * is_kept):
        np.testing.assert_allclose(
            product(model.fit(half, 3, unstored="missing")), whole, atol=2e-3
        )


def test_one_seed_gives_one_answer(model, X):
    np.testing.assert_array_equal(model.fit(X, 3, seed=5).W, model.fit(X, 3, seed=5).W)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("values", "rank"),
    [(np.zeros((4, 4)), 2), (np.ones((5, 5), int), 3), ([[2]], 1), (np.diag([3, 0, 1, 0]), 3)],
)
def test_degenerate_matrices_are_fitted_exactly(model, store, values, rank):
    np.testing.assert_allclose(product(model.fit(store(values), rank)), values, atol=0.02)


def test_a_saved_model_transforms_reordered_columns(model, X, tmp_path):
    frame = pd.DataFrame(X, columns=[f"c{column}" for column in range(40)])
    estimator = ESTIMATORS[model.name](3)
    W = estimator.fit_transform(frame)
    estimator.save(tmp_path / "model.npz")
    loaded = partwise.load(tmp_path / "model.npz")
    np.testing.assert_allclose(loaded.transform(frame.iloc[:7, ::-1]), W[:7], atol=2e-3 * W.max())
    for name, value in loaded.extras.items():
        np.testing.assert_array_equal(value, getattr(estimator, f"{name}_"))


def test_the_commands_fit_and_transform(model, X, tmp_path, partwise_cli):
    np.save(tmp_path / "X.npy", X)
    fitted = partwise_cli("fit", tmp_path / "X.npy", "--rank", 3, "--model", model.name).out
    again = partwise_cli("transform", fitted / "model.npz", tmp_path / "X.npy").out
    expected = model.fit(X, 3).W
    for folder in fitted, again:
        W = pd.read_csv(folder / "W.csv", index_col=0)
        np.testing.assert_allclose(W, expected, atol=2e-3 * expected.max())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_the_estimator_meets_scikit_learns_checks(model):
    check_estimator(ESTIMATORS[model.name]())


def test_a_fit_that_is_cut_short_says_so(model, X):
    with pytest.warns(ConvergenceWarning):
        assert not model.fit(X, 3, max_iter=2).converged


def test_ctrl_c_keeps_the_best_fit_so_far(model, X):
    def interrupt(iteration, objective):
        if iteration == 3:
            raise KeyboardInterrupt

    fit = model.fit(X, 3, callback=interrupt)
    assert fit.interrupted and fit.n_iter == 3
    assert np.linalg.norm(X - product(fit)) < 0.6 * np.linalg.norm(X)


def test_bad_input_is_named(model, X):
    for rank in (0, 2.5, "3"):
        with pytest.raises(InputError, match="rank must be"):
            model.fit(X, rank)
    with pytest.raises(InputError, match="no option loss"):
        model.fit(X, 3, loss="is")
    if model.name not in ("semi", "convex"):
        with pytest.raises(InputError, match=r"[Nn]egative"):
            model.fit(X - 0.1, 3)
    if model.name in ("convex", "separable"):
        with pytest.raises(InputError, match="missing"):
            model.fit(np.where(X > 0.9, np.nan, X), 3)
    with pytest.raises(InputError, match="no option loss"):
        model.fit(X, 3).transform(X, loss="is")
    if model.name != "plsa":
        with pytest.raises(InputError, match="40 sample"):
            model.fit(X, 41)


def test_an_unknown_model_lists_the_known_ones():
    with pytest.raises(InputError, match="min-volume"):
        lookup("minvol")


def test_the_functions_do_without_scikit_learn():
    script = (
        f"import sys, partwise.models as m; [m.lookup(name).options for name in {[*ESTIMATORS]}];"
        "sys.exit('sklearn' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
