"""`NMF` as a replacement for scikit-learn's."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.decomposition
from reference import planted
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import partwise
from partwise import NMF, non_negative_factorization

X = planted(noise=0.2)[0] + 0.01


@parametrize_with_checks([NMF()])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_it_takes_every_parameter_of_its_namesake():
    assert set(sklearn.decomposition.NMF().get_params()) <= set(NMF().get_params())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "parameters",
    [
        {"solver": "cd"},
        {"solver": "cd", "alpha_W": 0.01, "l1_ratio": 0.3},
        *({"solver": "mu", "beta_loss": beta} for beta in (2, 1, 0, 0.5, 3)),
    ],
)
def test_the_plain_solvers_take_scikit_learns_steps(parameters):
    rng = np.random.default_rng(0)
    W, H = rng.random((50, 3)), rng.random((3, 30))
    ours, theirs = (
        kind(3, init="custom", max_iter=20, tol=0, **parameters)
        for kind in (NMF, sklearn.decomposition.NMF)
    )
    found = ours.fit_transform(X, W=W, H=H)
    np.testing.assert_allclose(found, theirs.fit_transform(X, W=W.copy(), H=H.copy()), atol=1e-6)
    np.testing.assert_allclose(ours.components_, theirs.components_, atol=1e-6)
    assert ours.reconstruction_err_ == pytest.approx(theirs.reconstruction_err_)
    assert ours.n_iter_ == theirs.n_iter_ == 20


def test_in_a_grid_search_over_a_pipeline():
    pipeline = make_pipeline(NMF(), LogisticRegression(max_iter=1000))
    search = GridSearchCV(pipeline, {"nmf__n_components": [1, 3]}, cv=3).fit(
        *load_iris(return_X_y=True)
    )
    assert search.best_params_ == {"nmf__n_components": 3} and search.best_score_ > 0.9


def test_frames_pickles_and_files(tmp_path):
    frame = pd.DataFrame(X).add_prefix("gene").rename(index="cell{}".format)
    model = NMF(3).set_output(transform="pandas")
    W = model.fit_transform(frame)
    assert W.index.equals(frame.index) and list(W.columns) == ["nmf0", "nmf1", "nmf2"]
    again = pickle.loads(pickle.dumps(model)).transform(frame.iloc[:, ::-1])
    np.testing.assert_allclose(again, W, atol=0.01)
    model.save(tmp_path / "model.npz")
    np.testing.assert_allclose(partwise.load(tmp_path / "model.npz").transform(frame), again)


def test_the_function_can_hold_h():
    _, W, H = planted()
    found, same, iterations = non_negative_factorization(W @ H, H=H, update_H=False)
    np.testing.assert_allclose(found, W, atol=1e-5)
    assert same is H and iterations > 0


def test_scikit_learns_filters_catch_the_warning():
    with pytest.warns(ConvergenceWarning, match="Maximum number of iterations 2"):
        NMF(3, max_iter=2).fit(X)


def test_an_interrupt_stops_the_caller_and_leaves_the_best_fit(monkeypatch):
    def interrupt(iteration, objective):
        if iteration == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr("partwise.estimators.nmf._print_progress", interrupt)
    model = NMF(3, verbose=1)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X)
    assert model.n_iter_ == 3 and model.components_.shape == (3, 30)


@pytest.mark.parametrize("loss", ["frobenius", "kullback-leibler"])
def test_under_alpha_H_alone_the_fitted_rows_transform_to_their_own_weights(loss):
    rng = np.random.default_rng(0)
    X = rng.gamma(1, size=(60, 3)) @ rng.gamma(1, size=(3, 20)) + rng.random((60, 20))
    options = {"beta_loss": loss, "alpha_H": 0.05, "l1_ratio": 0.5}
    model = NMF(3, **options)
    W = model.fit_transform(X)
    alone = non_negative_factorization(X, H=model.components_, update_H=False, **options)[0]
    for other in (model.transform(X), model.result_.transform(X), alone):
        np.testing.assert_allclose(other, W, atol=0.01 * W.max())
