"""Each constrained model, at default settings, against a planted or independent answer."""

from itertools import product

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linear_sum_assignment, minimize, nnls
from scipy.special import kl_div
from sklearn.metrics import adjusted_rand_score

from partwise import InputError, factorize
from partwise.models.convex import WORKING_SET, convex_nmf
from partwise.models.min_volume import min_volume_nmf
from partwise.models.orthogonal import orthogonal_nmf
from partwise.models.plsa import from_plsa, plsa, to_plsa
from partwise.models.semi import semi_nmf
from partwise.models.separable import separable_nmf
from partwise.models.symmetric import symmetric_nmf

SEEDS = pytest.mark.parametrize("seed", range(3))


def worst_angle(found, truth):
    found, truth = (F / np.linalg.norm(F, axis=1, keepdims=True) for F in (found, truth))
    cosines = found @ truth.T
    return np.degrees(np.arccos(min(1, cosines[linear_sum_assignment(-cosines)].min())))


def signed_blobs(rng, count=300, clusters=4):
    labels = rng.integers(clusters, size=count)
    return rng.normal(size=(clusters, 30))[labels] + 0.5 * rng.normal(size=(count, 30)), labels


def mixtures_without_pure_samples(rng, noise, rank=4):
    W = rng.dirichlet(np.full(rank, 0.4), 10_000)
    W, H = W[W.max(axis=1) < 0.75][:600], rng.uniform(0.1, 1, (rank, 50))
    return W @ H + noise * rng.normal(size=(600, 50)), H


@SEEDS
@pytest.mark.parametrize("fit", [semi_nmf, convex_nmf])
def test_clusters_of_signed_data_are_recovered(fit, seed):
    X, labels = signed_blobs(np.random.default_rng(seed))
    result = fit(X, 4)
    assert adjusted_rand_score(labels, result.W.argmax(axis=1)) == 1
    assert result.converged and result.H.min() < 0 <= result.W.min()


def test_semi_reaches_the_bound_of_the_singular_values():
    rng = np.random.default_rng(0)
    X = rng.random((200, 4)) @ rng.normal(size=(4, 100)) + 0.01 * rng.normal(size=(200, 100))
    bound = (np.linalg.svd(X, compute_uv=False)[4:] ** 2).sum() / 2
    assert bound <= semi_nmf(X, 4).loss <= 1.01 * bound


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_convex_components_are_means_of_samples(store):
    X = signed_blobs(np.random.default_rng(0))[0]
    result = convex_nmf(store(X), 4)
    mixing = result.extras["mixing"]
    assert mixing.min() >= 0
    np.testing.assert_allclose(mixing.sum(axis=1), 1)
    np.testing.assert_allclose(result.H, mixing @ X, atol=1e-12)


@pytest.mark.parametrize("features", [6, 300])
def test_convex_is_a_minimum_that_a_general_optimiser_cannot_improve(features):
    rng = np.random.default_rng(0)
    X = rng.random((2, features))[rng.integers(2, size=150)] + rng.normal(size=(150, features)) / 2
    result = convex_nmf(X, 2, tol=1e-7)

    def loss_and_gradient(values):
        A, M = values.reshape(2, 2, -1)
        residual = A.T @ (M @ X) - X
        return (residual**2).sum() / 2, np.ravel([M @ X @ residual.T, A @ residual @ X.T])

    start = np.ravel([result.W.T, result.extras["mixing"]])
    polished = minimize(loss_and_gradient, start, jac=True, bounds=[(0, None)] * len(start),
                        method="L-BFGS-B", options={"maxiter": 100})  # fmt: skip
    assert result.loss <= polished.fun * (1 + 1e-4)
    assert ((result.extras["mixing"] > 0).sum(axis=1).max() > WORKING_SET) == (features == 300)


@SEEDS
def test_orthogonal_recovers_rays_of_very_uneven_length(seed):
    rng = np.random.default_rng(seed)
    labels, H = rng.integers(12, size=2500), rng.random((12, 40)) ** 2
    X = rng.uniform(0.2, 5, (2500, 1)) * (H[labels] + 0.1 * rng.random((2500, 40)))
    result = orthogonal_nmf(X, 12)
    assert ((result.W > 0).sum(axis=1) == 1).all()
    assert adjusted_rand_score(labels, result.W.argmax(axis=1)) == 1


def test_orthogonal_finds_the_best_of_all_partitions():
    X = np.random.default_rng(0).random((9, 4)) ** 2
    splits = (np.array([False, *split]) for split in product([False, True], repeat=8) if any(split))
    best = max(sum(np.linalg.norm(X[side], 2) ** 2 for side in (s, ~s)) for s in splits)
    assert orthogonal_nmf(X, 2).loss == pytest.approx(((X**2).sum() - best) / 2, rel=1e-4)


@SEEDS
@pytest.mark.parametrize("count", [60, 300])
def test_symmetric_recovers_a_planted_factor(seed, count):
    rng = np.random.default_rng(seed)
    W = rng.random((count, 4)) * (rng.random((count, 4)) < 0.5)
    result = symmetric_nmf(W @ W.T, 4)
    assert worst_angle(result.H, W.T) < 0.1
    np.testing.assert_array_equal(result.H, result.W.T)
    np.testing.assert_allclose(result.W @ result.W.T, W @ W.T, atol=2e-3)


@SEEDS
def test_symmetric_recovers_the_blocks_of_a_sparse_graph(seed):
    rng = np.random.default_rng(seed)
    labels = np.arange(900) % 6
    upper = np.triu(rng.random((900, 900)) < np.where(labels == labels[:, None], 0.15, 0.005), 1)
    result = symmetric_nmf(sparse.csr_array(upper | upper.T), 6)
    assert adjusted_rand_score(labels, result.W.argmax(axis=1)) == 1


def test_symmetric_never_makes_a_huge_graph_dense():
    clique = sparse.csr_array(np.ones((5, 5)))
    result = symmetric_nmf(sparse.block_diag([sparse.csr_array((200_000, 200_000)), clique]), 1)
    np.testing.assert_allclose(result.W[-6:, 0], [0, 1, 1, 1, 1, 1], atol=1e-3)


def test_symmetric_settles_on_a_bipartite_graph():
    # The best rank-one fit has entries of 1/2; the eigenvalue -5 makes undamped steps oscillate.
    result = symmetric_nmf(np.kron([[0, 1], [1, 0]], np.ones((5, 5))), 1)
    np.testing.assert_allclose(result.W, np.sqrt(0.5), rtol=1e-2)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_symmetric_names_an_entry_that_breaks_symmetry(store):
    X = np.ones((50, 50))
    X[7, 30] = 1.5
    with pytest.raises(InputError, match=r"X\[7, 30\] is 1.5 but X\[30, 7\] is 1"):
        symmetric_nmf(store(X), 2)
    with pytest.raises(InputError, match="square"):
        symmetric_nmf(store(X[:9]), 2)


@SEEDS
@pytest.mark.parametrize("noise", [0, 0.005])
def test_separable_finds_the_anchors_under_uneven_brightness(seed, noise):
    rng = np.random.default_rng(seed)
    W = np.vstack([np.eye(6), rng.dirichlet(np.ones(6), 400)]) * rng.uniform(0.3, 5, (406, 1))
    order = rng.permutation(406)
    X = (W @ rng.random((6, 60)) + noise * rng.random((406, 60)))[order]
    result = separable_nmf(X, 6)
    assert sorted(order[result.extras["anchors"]]) == list(range(6))
    np.testing.assert_array_equal(result.H, X[result.extras["anchors"]])
    np.testing.assert_allclose(result.W, [nnls(result.H.T, x)[0] for x in X], atol=5e-3)


def test_separable_passes_over_rows_that_are_only_noise():
    rng = np.random.default_rng(0)
    W = np.vstack([np.eye(3), rng.dirichlet(np.full(3, 2), 100), np.zeros((20, 3))])
    X = W @ rng.random((3, 40)) + 0.01 * rng.random((123, 40)) ** 8
    assert sorted(separable_nmf(X, 3).extras["anchors"]) == [0, 1, 2]


def test_separable_finds_more_anchors_than_the_matrix_has_dimensions():
    angles = np.arange(6) * np.pi / 3
    hexagon = 2 + np.cos(angles[:, None] + np.arange(3) * 2 * np.pi / 3)
    X = np.vstack([np.random.default_rng(0).dirichlet(np.ones(6), 50) @ hexagon, hexagon])
    assert sorted(separable_nmf(X, 6).extras["anchors"]) == list(range(50, 56))


@SEEDS
@pytest.mark.parametrize(("noise", "limit"), [(0, 0.3), (0.01, 1.5)])
def test_min_volume_recovers_spectra_with_no_pure_sample(seed, noise, limit):
    X, H = mixtures_without_pure_samples(np.random.default_rng(seed), noise)
    result = min_volume_nmf(X, 4)
    assert result.converged and worst_angle(result.H, H) < limit
    assert worst_angle(separable_nmf(X, 4).H, H) > 5
    assert result.n_iter < 150  # alternating steps alone take many hundreds


def test_min_volume_finds_many_components():
    rng = np.random.default_rng(0)
    W, H = rng.dirichlet(np.full(16, 0.15), 5000), 0.2 + rng.gamma(0.4, size=(16, 60))
    X = W[W.max(axis=1) < 0.7] @ H
    result = min_volume_nmf(X + 0.003 * rng.normal(size=X.shape), 16, max_iter=100, warn=False)
    assert worst_angle(result.H, H) < 1


def test_min_volume_does_not_crush_a_dark_component():
    rng = np.random.default_rng(0)
    W = rng.dirichlet(np.ones(3), 3000)
    H = rng.uniform(0.2, 1, (3, 50)) * [[1], [1], [0.1]]
    X = W[W.max(axis=1) < 0.8] @ H
    assert worst_angle(min_volume_nmf(X + 0.002 * rng.normal(size=X.shape), 3).H, H) < 3


def test_min_volume_reports_its_objective_and_obeys_its_strength():
    X = 1000 * mixtures_without_pure_samples(np.random.default_rng(0), 0.01)[0]
    volumes = []
    for strength in (1, 30):
        fit = min_volume_nmf(X, 4, strength=strength)
        sized = fit.W.mean(axis=0)[:, None] * fit.H
        volumes.append(np.linalg.slogdet(np.eye(4) + sized @ sized.T / fit.settings["delta"])[1])
        objective = fit.loss + fit.settings["volume_weight"] / 2 * volumes[-1]
        assert fit.history[-1] == pytest.approx(objective, rel=1e-3)
    assert volumes[1] < volumes[0] - 0.1
    with pytest.raises(InputError, match="strength"):
        min_volume_nmf(X, 4, strength=0)


@SEEDS
def test_plsa_recovers_topics_and_is_a_fixed_point_of_em(seed):
    rng = np.random.default_rng(seed)
    topics = rng.dirichlet(np.full(80, 0.1), 4)
    X = rng.multinomial(rng.integers(100, 500, 400), rng.dirichlet(np.full(4, 0.3), 400) @ topics)
    result = plsa(sparse.csr_array(X), 4)
    assert worst_angle(result.H, topics) < 4
    ratio = X / np.maximum(result.W @ result.H, 1e-300)
    for before, counts in (result.W, ratio @ result.H.T), (result.H, result.W.T @ ratio):
        after = before * counts
        np.testing.assert_allclose(before, after / after.sum(axis=1, keepdims=True), atol=2e-3)
    np.testing.assert_allclose(result.extras["totals"], X.sum(axis=1), rtol=1e-2)


def test_plsa_and_kl_convert_into_each_other():
    X = np.random.default_rng(0).poisson(3, (20, 10))
    X[4] = 0
    fit = factorize(X, 3, loss="kl")
    aspects = to_plsa(fit.W, fit.H)
    for rows in aspects.mixtures, aspects.topics, aspects.prior[None]:
        np.testing.assert_allclose(rows.sum(axis=1), 1)
    W, H = from_plsa(*aspects)
    np.testing.assert_allclose(W @ H, fit.W @ fit.H, atol=1e-12)
    np.testing.assert_allclose(aspects.prior, fit.W.sum(0) * fit.H.sum(1) / (W @ H).sum())
    assert plsa(X, 3).loss == pytest.approx(kl_div(X, W @ H).sum())


@pytest.mark.parametrize("H", [[[1, -1]], [[1, np.nan]], [[1], [1]]])
def test_only_non_negative_factors_convert_to_plsa(H):
    with pytest.raises(InputError):
        to_plsa([[1]], H)


def test_signed_components_fit_sparse_rows_with_gaps_as_they_do_dense_ones():
    rng = np.random.default_rng(0)
    X = rng.gamma(0.4, size=(120, 3)) @ rng.normal(size=(3, 30)) + rng.normal(0, 0.1, (120, 30))
    X[rng.random(X.shape) < 0.05] = np.nan
    fit, stored = semi_nmf(X, 3), sparse.csr_array(X)
    assert semi_nmf(stored, 3).loss == pytest.approx(fit.loss, rel=1e-3)
    np.testing.assert_allclose(fit.transform(stored), fit.transform(X), atol=1e-3 * fit.W.max())
