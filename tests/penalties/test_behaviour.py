"""What users are promised of penalties: units, no escape, planted answers, storage and refusals."""

import re
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from partwise import NMF, InputError, factorize, load
from partwise.penalties import (
    L1,
    L2,
    ElasticNet,
    Fixed,
    Graph,
    Smoothness,
    Sparseness,
    SumToOne,
    TotalVariation,
    Unimodal,
    parse,
)
from partwise.selection import match_components, sparseness

rng = np.random.default_rng(0)
NOISY = rng.random((30, 3)) @ rng.random((3, 20)) + 0.05 * rng.random((30, 20))
MANUAL = Path(__file__).parents[2] / "docs" / "penalties.md"


def similarity(truth, found):
    return match_components(truth, found)[1].mean()


def planted(H, samples, noise):
    rng = np.random.default_rng(1)
    X = rng.gamma(0.5, size=(samples, len(H))) @ H
    return X + rng.normal(0, noise, X.shape)


@pytest.mark.parametrize("loss", ["frobenius", "kl"])
@pytest.mark.parametrize("side", ["penalty_W", "penalty_H"])
@pytest.mark.parametrize("penalty", [L1(0.05), L2(0.05)])
def test_a_strength_means_the_same_at_any_scale_and_size(penalty, side, loss):
    options = {side: penalty, "loss": loss, "tol": 1e-9, "max_iter": 5000}
    fit = factorize(NOISY, 3, **options)
    for X in (1000 * NOISY, 1e-20 * NOISY, np.vstack([NOISY, NOISY])):
        assert similarity(fit.H, factorize(X, 3, **options).H) > 1 - 1e-4


@pytest.mark.parametrize("penalty", [L1(0.05), TotalVariation(0.05), ElasticNet(0.5)])
def test_long_runs_do_not_fade_a_penalty(penalty):
    short, long = (factorize(NOISY, 3, penalty_H=penalty, max_iter=n, tol=0) for n in (150, 1000))
    assert long.loss == pytest.approx(short.loss, rel=0.01)
    assert long.loss > 2 * factorize(NOISY, 3).loss
    assert np.mean(long.H == 0) == pytest.approx(np.mean(short.H == 0), abs=0.04)


def test_l1_is_a_soft_threshold_at_its_share_of_the_rms():
    X = np.array([[3.0, 0.2], [1.0, 2.0]])
    fit = factorize(X, 2, H=np.eye(2), hold_H=True, penalty_W=L1(0.25), tol=1e-10)
    threshold = 0.25 * np.sqrt(np.mean(X**2)) * np.sqrt(2)  # rms(H_a) is 1 / sqrt(2)
    np.testing.assert_allclose(fit.W, (X - threshold).clip(0), atol=1e-6)


def test_a_lone_elastic_net_holds_the_other_norms():
    start = factorize(NOISY, 3)
    H = start.H * [[1], [2], [3]]
    fit = factorize(NOISY, 3, W=start.W / [1, 2, 3], H=H, penalty_W=ElasticNet(0.3, 0.2))
    np.testing.assert_allclose(np.linalg.norm(fit.H, axis=1), [1, 2, 3])
    assert fit.history[-1] == pytest.approx(fit.loss + 0.3 * fit.W.sum() + 0.1 * np.sum(fit.W**2))


def test_two_elastic_nets_reach_scikit_learns_objective():
    from sklearn.decomposition import NMF as Reference

    options = {"alpha_W": 0.01, "l1_ratio": 0.5, "tol": 1e-8, "max_iter": 5000}
    objectives = []
    for model in (NMF(3, **options), Reference(3, **options)):
        W, H = model.fit_transform(NOISY), model.components_
        nets = (size * 0.005 * (A.sum() + np.sum(A**2) / 2) for A, size in ((W, 20), (H, 30)))
        objectives.append(np.sum((NOISY - W @ H) ** 2) / 2 + sum(nets))
    assert objectives[0] <= objectives[1] * (1 + 1e-4)


def test_sum_to_one_is_solved_for_and_not_divided_by():
    fit = factorize([[0.9, 0.3]], 2, H=np.eye(2), hold_H=True, penalty_W=SumToOne())
    np.testing.assert_allclose(fit.W, [[0.8, 0.2]])


@pytest.mark.parametrize("loss", ["frobenius", "kl"])
@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_constraints_hold_on_large_single_precision_and_sparse_input(loss, unit):
    X = sp.random_array((300, 200), density=0.3, rng=0, dtype=np.float32) * np.float32(unit)
    options = {"loss": loss, "max_iter": 30, "tol": 0}
    fit = factorize(X, 4, penalty_W=SumToOne(), penalty_H=Sparseness(0.4), **options)
    np.testing.assert_allclose(fit.W.sum(axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(sparseness(fit.H), 0.4, atol=1e-4)
    assert fit.history[-1] < fit.history[0]
    fit = factorize(X, 4, penalty_H=[SumToOne(), Sparseness(0.4)], **options)
    np.testing.assert_allclose(fit.H.sum(axis=1), 1, atol=1e-5)


def test_a_held_component_is_exempt_and_counts_in_the_sum():
    W = np.full((30, 1), 0.25)
    fit = factorize(NOISY, 3, W=W, hold_W=[0], penalty_W=[SumToOne(), TotalVariation(0.01)])
    assert np.array_equal(fit.W[:, :1], W)
    np.testing.assert_allclose(fit.W.sum(axis=1), 1, atol=1e-6)


def test_fixed_entries_come_back_exactly_and_choose_the_order():
    H = np.kron(np.eye(3), np.ones(10)) + 0.1
    fixed = np.full(H.shape, np.nan)
    fixed[:, ::10] = H[:, ::10]
    fit = factorize(planted(H, 50, 0), 3, penalty_H=Fixed(fixed))
    assert np.array_equal(fit.H[:, ::10], H[:, ::10])
    np.testing.assert_allclose(fit.H, H, atol=1e-3)


def test_labelled_matrices_are_matched_to_X_by_name():
    names, shuffled = [f"c{j}" for j in range(20)], np.random.default_rng(0).permutation(20)
    fixed = pd.DataFrame(np.where(np.eye(3, 20), 0, np.nan), columns=names)
    links = pd.DataFrame(np.eye(20, k=1), names, names)
    fits = [
        factorize(
            pd.DataFrame(NOISY, columns=names),
            3,
            penalty_H=[Fixed(fixed.iloc[:, order]), Graph(1, links.iloc[order, order[::-1]])],
        )
        for order in (np.arange(20), shuffled)
    ]
    assert not fits[1].H.diagonal().any()
    np.testing.assert_array_equal(fits[0].H, fits[1].H)


def steps():
    return np.repeat(np.random.default_rng(0).integers(0, 3, (3, 8)), 18, axis=1).astype(float)


def stripes():
    return np.array([np.kron(np.eye(3)[[a, a, a]], np.ones((4, 4))).ravel() for a in range(3)])


def humps():
    return np.exp(-(((np.arange(144) - np.array([[30], [70], [110]])) / 20) ** 2))


@pytest.mark.parametrize(
    ("H", "penalty", "noise"),
    [
        (steps(), TotalVariation(0.1), 1.5),
        (stripes(), TotalVariation(0.05, (12, 12)), 0.8),
        (humps(), Smoothness(30), 0.6),
        (humps(), Unimodal(), 0.6),
        (humps(), Graph(3, sp.eye_array(144, k=1)), 0.6),
        (np.kron(np.eye(3, 12), np.ones(12)), Sparseness(0.775), 0.5),
    ],
)
def test_the_right_penalty_halves_the_error_in_noisy_parts(H, penalty, noise):
    X = planted(H, 30, noise)
    plain, penalised = (factorize(X, 3, penalty_H=p, allow_negative=True) for p in (None, penalty))
    assert 1 - similarity(H, penalised.H) < (1 - similarity(H, plain.H)) / 2


def test_a_graph_of_neighbours_is_built_from_the_data():
    groups = np.repeat(np.eye(3), 20, axis=0)
    X = (groups @ humps() + np.random.default_rng(0).normal(0, 0.5, (60, 144))).clip(0)
    plain, linked = (factorize(X, 3, penalty_W=p).W.reshape(3, 20, 3) for p in (None, Graph(3)))
    assert linked.std(axis=1).mean() < plain.std(axis=1).mean() / 2


@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_neighbours_depend_neither_on_units_nor_on_empty_rows(store):
    X = np.vstack([np.random.default_rng(0).random((30, 40)) ** 12, np.zeros((3, 40))])
    one, tiny = (factorize(store(X * unit), 3, penalty_W=Graph(1)) for unit in (1, 1e-20))
    np.testing.assert_allclose(tiny.H, one.H, atol=1e-3)
    assert not one.W[30:].any()


@pytest.mark.parametrize("penalty", [L1(0.1), SumToOne(), ElasticNet(0.5, 0.5)])
def test_a_stored_model_gives_a_row_its_fitted_weights_in_any_company(penalty, tmp_path):
    fit = factorize(NOISY, 3, penalty_W=penalty, tol=1e-7)
    fit.save(tmp_path / "model.npz")
    for rows in (slice(None), slice(4, 5)):
        W = load(tmp_path / "model.npz").transform(NOISY[rows])
        np.testing.assert_allclose(W, fit.W[rows], atol=2e-3 * fit.W.max())


def test_the_estimator_keeps_the_fitted_strength_and_drops_the_graph():
    model = NMF(3, penalty_W=L1(0.1), tol=1e-8)
    W = model.fit_transform(NOISY)
    np.testing.assert_allclose(model.transform(NOISY[4:5]), W[4:5], atol=2e-3 * W.max())
    model = NMF(3, penalty_W=Graph(1, sp.eye_array(30, k=1))).fit(NOISY)
    assert model.transform(NOISY[:5]).shape == (5, 3)


def test_penalties_with_arrays_are_stored(tmp_path):
    from partwise.penalties import restore

    links, fixed = sp.eye_array(30, k=1), np.where(np.eye(3, 20), 0, np.nan)
    factorize(NOISY, 3, penalty_W=Graph(1, links), penalty_H=Fixed(fixed)).save(tmp_path / "m.npz")
    stored = load(tmp_path / "m.npz")
    (graph,), (held,) = (
        restore(stored.settings[k], stored.extras, k) for k in ("penalty_W", "penalty_H")
    )
    assert np.array_equal(graph.affinity.toarray(), links.toarray())
    assert np.array_equal(held.values, fixed, equal_nan=True)


@pytest.mark.parametrize("loss", ["frobenius", "kl"])
@pytest.mark.parametrize(
    "penalty",
    [
        L1(1e3),
        TotalVariation(1e3),
        Smoothness(1e3),
        Sparseness(1),
        Sparseness(0),
        Unimodal(),
        SumToOne(),
    ],
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_extremes_stay_finite(penalty, loss):
    gappy = np.where(np.arange(30)[:, None] == 7, np.nan, NOISY)
    for X in (np.zeros((5, 4)), NOISY[:1], NOISY[:, :1], gappy):
        fit = factorize(X, 2, loss=loss, penalty_W=penalty, max_iter=30, tol=0)
        assert np.isfinite(fit.W @ fit.H).all()
        assert min(fit.W.min(), fit.H.min()) >= 0


def test_the_manuals_table_is_what_the_planner_allows():
    examples = {
        "L1": L1(0.01),
        "L2": L2(0.01),
        "TotalVariation": TotalVariation(0.01),
        "Smoothness": Smoothness(0.1),
        "Graph": Graph(0.1, sp.eye_array(30, k=1)),
        "Sparseness": Sparseness(0.3),
        "SumToOne": SumToOne(),
        "Unimodal": Unimodal(),
        "Fixed": Fixed(np.where(np.eye(30, 3), 0, np.nan)),
    }
    section = MANUAL.read_text(encoding="utf-8").split("## What combines")[1].split("\n## ")[0]
    rows = [re.split(r"\s*\|\s*", line)[1:-1] for line in section.splitlines() if line[:1] == "|"]
    names = rows[0][1:]
    says = {
        (row[0], name): cell for row in rows[2:] for name, cell in zip(names, row[1:], strict=True)
    }
    assert names == list(examples)
    for first, second in combinations(names, 2):
        try:
            factorize(NOISY, 3, penalty_W=[examples[first], examples[second]], max_iter=1, tol=0)
            allowed = "yes"
        except InputError:
            allowed = "no"
        assert says[first, second] == says[second, first] == allowed, (first, second)


@pytest.mark.parametrize(
    ("penalty", "message"),
    [
        (0.1, "not a penalty"),
        ([L1(0.1), L1(0.2)], "each kind once"),
        ([L1(0.1), SumToOne()], "use SumToOne alone"),
        (TotalVariation(0.1, (5, 5)), "X has 30 samples"),
        (Graph(1, np.eye(4)), "must be 30 x 30"),
        (Graph(1, -np.ones((30, 30))), "row 0, column 0"),
        (Fixed(-np.eye(30, 3)), "row 0, column 0"),
        (Fixed(np.zeros((3, 30))), r"W has shape \(30, 3\)"),
        ([Fixed(np.full((30, 3), 0.5)), SumToOne()], "row 0 of W cannot sum to one"),
        ([Fixed(np.resize([1.0, 0], (30, 3))), Unimodal()], "from being unimodal"),
    ],
)
def test_refusals_name_the_cause(penalty, message):
    with pytest.raises(InputError, match=message):
        factorize(NOISY, 3, penalty_W=penalty)


def test_command_line_text():
    assert parse("L1:0.1") == L1(0.1)
    assert parse("tv:0.5:28x14") == TotalVariation(0.5, (28, 14))
    assert parse("sum-to-one:columns") == SumToOne(axis=0)
    assert parse("unimodal") == Unimodal()
    assert parse("elastic-net:1:2") == ElasticNet(1, 2)
    assert parse(r"graph:2:C:\links.csv", read=str).affinity == r"C:\links.csv"
    for text, message in [
        ("l1", "write l1:STRENGTH"),
        ("l2:x", "'x' is not"),
        ("sparseness:2", "0 to 1"),
    ]:
        with pytest.raises(InputError, match=message):
            parse(text)


def test_the_command_line_applies_and_stores_penalties(tmp_path, partwise_cli):
    np.save(tmp_path / "X.npy", NOISY)
    options = (
        "--rank",
        3,
        "--penalty-W",
        "sum-to-one",
        "--penalty-H",
        "unimodal",
        "--penalty-H",
        "l1:0.01",
    )
    fit = partwise_cli("fit", tmp_path / "X.npy", *options)
    new = partwise_cli(
        "transform", fit.out / "model.npz", tmp_path / "X.npy", "--out", tmp_path / "new"
    )
    W = np.loadtxt(new.out / "W.csv", delimiter=",", skiprows=1, usecols=(1, 2, 3))
    np.testing.assert_allclose(W.sum(axis=1), 1, atol=1e-6)
    assert [p["kind"] for p in load(fit.out / "model.npz").settings["penalty_H"]] == [
        "unimodal",
        "l1",
    ]


@pytest.mark.parametrize("loss", ["frobenius", "kl"])
@pytest.mark.parametrize("penalty_W", [None, L1(0.05)])
@pytest.mark.parametrize("penalty_H", [L1(0.1), L2(0.2), ElasticNet(300, 3)])
def test_new_rows_shrink_under_a_penalty_on_H_as_the_fitted_ones_did(
    loss, penalty_W, penalty_H, tmp_path
):
    rng = np.random.default_rng(0)
    X = 1e3 * rng.poisson(5 * rng.gamma(0.5, size=(60, 3)) @ rng.gamma(0.5, size=(3, 30)))
    model = NMF(3, beta_loss=loss, penalty_W=penalty_W, penalty_H=penalty_H, tol=1e-7)
    W = model.fit_transform(X)
    model.result_.save(path := tmp_path / "model.npz")
    for placed in model.transform(X[:9]), load(path).transform(X[:9]):
        np.testing.assert_allclose(placed, W[:9], atol=0.003 * W[:9].max())
