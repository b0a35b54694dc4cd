import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scale.planted import FORMS, RANK, in_form, planted
from sklearn.utils.estimator_checks import check_estimator

import partwise
from partwise import InputError, MiniBatchNMF, factorize
from partwise.selection import match_components


def streamed(X, size, model=None, **parameters):
    model = model or MiniBatchNMF(RANK, **parameters)
    for start in range(0, X.shape[0], size):
        model.partial_fit(X[start : start + size])
    return model


def likeness(H, model):
    return match_components(H, model.components_)[1].min()


@pytest.mark.filterwarnings("ignore")
def test_it_follows_scikit_learns_conventions():
    check_estimator(MiniBatchNMF(max_iter=20))


@pytest.mark.parametrize("loss", [2, 1, 0, 1.5, 2.5])
@pytest.mark.parametrize("form", FORMS)
def test_one_pass_comes_close_to_the_batch_fit(loss, form):
    X = in_form(planted(8000)[0], form)
    H = streamed(X, 400, beta_loss=loss).components_
    online = factorize(X, RANK, loss=loss, H=H, hold_H=True).loss
    assert np.sqrt(online / factorize(X, RANK, loss=loss, warn=False).loss) < 1.05


@pytest.mark.parametrize("loss", [2, 1])
def test_a_stream_of_single_rows_that_opens_with_zeros(loss):
    X, H = planted(400)
    X[:3] = 0
    assert likeness(H, streamed(X * 1e-9, 1, beta_loss=loss)) > 0.97


@pytest.mark.parametrize("loss", [2, 1])
def test_forgetting_follows_a_change(loss):
    (before, _), (after, H) = planted(20000), planted(8000, seed=1)
    X = np.vstack([before, after])
    quick, stubborn = (streamed(X, 100, beta_loss=loss, forget_factor=f) for f in (0.5, 1))
    assert likeness(H, quick) > 0.95 > likeness(H, stubborn)


@pytest.mark.parametrize("loss", [2, 1, 0])
def test_a_column_that_is_first_observed_late(loss):
    X, H = planted(12000)
    X[:6000, H.sum(axis=0).argmax()] = np.nan
    assert likeness(H, streamed(X, 200, beta_loss=loss)) > 0.98


def test_fit_is_not_misled_by_sorted_rows():
    X, H = planted(12000)
    X = X[np.argsort(X @ H[0] / np.linalg.norm(X, axis=1))]
    model = MiniBatchNMF(RANK, batch_size=256)
    W = model.fit_transform(X)
    assert likeness(H, model) > 0.99
    assert model.reconstruction_err_ == pytest.approx(np.linalg.norm(X - W @ model.components_))


@pytest.mark.parametrize("loss", [2, 1])
def test_penalties_reach_the_objective_of_the_batch_fit(loss):
    X, _ = planted(6000)
    options = {"beta_loss": loss, "alpha_W": 0.02, "alpha_H": 0.002, "l1_ratio": 0.5}

    def objective(model):
        W, H = model.transform(X), model.components_
        misfit = factorize(X, RANK, loss=loss, W=W, H=H, hold_W=True, max_iter=1, tol=0).loss
        nets = ((0.02 * X.shape[1], W), (0.002 * len(X), H))
        return misfit + sum(size * (F.sum() / 2 + (F**2).sum() / 4) for size, F in nets)

    online = MiniBatchNMF(RANK, batch_size=500, **options).fit(X)
    assert objective(online) < 1.03 * objective(partwise.NMF(RANK, **options).fit(X))


@pytest.mark.parametrize("loss", [2, 1, 0])
def test_one_pass_over_quiet_data_with_nearly_parallel_components(loss):
    rng = np.random.default_rng(0)
    X = rng.random((9000, 8)) @ (1 + rng.random((8, 40))) * rng.gamma(1e5, 1e-5, (9000, 40))
    model = streamed(X, 50, MiniBatchNMF(8, beta_loss=loss))
    online = factorize(X, 8, loss=loss, H=model.components_, hold_H=True, warn=False).loss
    assert np.sqrt(online / factorize(X, 8, loss=loss, warn=False, max_iter=300).loss) < 1.05


def test_memory_does_not_grow_with_the_stream():
    X, _ = planted(5000)
    model = streamed(X, 250)
    sizes = [len(pickle.dumps(model.partial_fit(X[:250]))) for _ in range(100)]
    assert max(sizes[-10:]) < 1.01 * max(sizes[:10]) < X.nbytes / 4


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_small_batches_count_at_once_and_looking_changes_nothing(form):
    X = form(planted(1200)[0])
    watched, seen = MiniBatchNMF(RANK), []
    for start in range(0, 1200, 30):
        seen.append(watched.partial_fit(X[start : start + 30]).components_)
    assert not any(map(np.array_equal, seen, seen[1:]))
    assert np.array_equal(seen[-1], streamed(X, 30).components_)
    error = np.linalg.norm(X[-30:] - watched.result_.W @ seen[-1])
    assert watched.reconstruction_err_ == pytest.approx(error, rel=0.1)


def test_the_caller_may_fill_one_array_again_and_again():
    X, model, buffer = planted(900)[0], MiniBatchNMF(RANK), np.empty((30, 40))
    for batch in np.split(X, 30):
        buffer[:] = batch
        model.partial_fit(buffer)
    assert np.array_equal(model.components_, streamed(X, 30).components_)


def test_zeros_of_dense_batches_stay_observed_among_sparse_ones():
    X, model = np.floor(planted(900)[0]), MiniBatchNMF(RANK, unstored="missing")
    for number, batch in enumerate(np.split(X, 30)):
        full = sp.csr_array(batch + 1)
        full.data -= 1
        model.partial_fit(batch if number % 2 else full)
    assert likeness(streamed(X, 30).components_, model) > 0.999


@pytest.mark.parametrize("loss", [2, 1])
@pytest.mark.parametrize("stop", [400, 5000])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_saved_stream_goes_on_bit_for_bit(tmp_path, loss, stop, form):
    X = form(planted(6000)[0])
    model = streamed(X[:stop], 200, beta_loss=loss)
    model.save(tmp_path / "stream.npz")
    resumed = streamed(X[stop:], 200, MiniBatchNMF.load(tmp_path / "stream.npz"))
    assert np.array_equal(resumed.components_, streamed(X[stop:], 200, model).components_)
    assert resumed.n_steps_ == 30


def test_a_saved_stream_is_also_a_model(tmp_path):
    X = pd.DataFrame(planted(600)[0]).add_prefix("band ")
    model = streamed(X, 200, alpha_W=0.01)
    model.save(tmp_path / "stream.npz")
    shuffled = X.iloc[:, ::-1]
    for loaded in (
        partwise.load(tmp_path / "stream.npz"),
        MiniBatchNMF.load(tmp_path / "stream.npz"),
    ):
        np.testing.assert_allclose(loaded.transform(shuffled), model.transform(X), atol=1e-6)
    factorize(X, 2).save(tmp_path / "fit.npz")
    with pytest.raises(InputError, match="finished fit"):
        MiniBatchNMF.load(tmp_path / "fit.npz")


def test_a_bad_batch_is_named_and_changes_nothing():
    X, _ = planted(900)
    model, bad = streamed(X[:600], 300), X[600:].copy()
    bad[7, 3] = -1
    with pytest.raises(InputError, match="row 7, column 3"):
        model.partial_fit(bad)
    with pytest.raises(ValueError, match="39 features"):
        model.partial_fit(X[600:, 1:])
    assert np.array_equal(model.partial_fit(X[600:]).components_, streamed(X, 300).components_)


def test_a_callers_start_is_used_and_left_alone():
    X, H = planted(300)
    given = H[::-1].copy()
    model = MiniBatchNMF(RANK, init="custom").partial_fit(X, H=given)
    assert np.array_equal(given, H[::-1])
    assert list(match_components(given, model.components_)[0]) == list(range(RANK))
