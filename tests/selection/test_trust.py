import tracemalloc
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.cluster.hierarchy import cophenet, linkage
from scipy.spatial.distance import squareform
from sklearn.metrics import adjusted_rand_score, silhouette_samples, silhouette_score

from partwise import L1, Fixed, InputError, Unimodal, factorize
from partwise.selection import bootstrap, consensus, match_components, similarities, sparseness
from partwise.selection.matching import agree


def clustered(samples, features=12, seed=0):
    rng = np.random.default_rng(seed)
    groups = rng.integers(3, size=samples)
    X = np.kron(np.eye(3), np.ones(features // 3))[groups] + 0.2 * rng.random((samples, features))
    return X, groups


def test_matching_is_the_best_of_all_pairings():
    rng = np.random.default_rng(0)
    for _ in range(20):
        A, B = rng.random((4, 6)), rng.random((5, 6))
        scores = np.corrcoef(A, B)[:4, 4:]
        best = max(permutations(range(5), 4), key=lambda order: scores[range(4), order].sum())
        order, similarity = match_components(A, B, "correlation")
        assert tuple(order) == best
        np.testing.assert_allclose(similarity, scores[range(4), best])


def test_a_dead_component_is_like_nothing():
    assert similarities([[0, 0], [3e200, 4e200]], [[4, 3]]).ravel() == pytest.approx([0, 0.96])


def test_stability_is_the_silhouette_of_the_matched_components():
    rng = np.random.default_rng(0)
    truth = rng.random((3, 20)) ** 4
    orders = [np.arange(3), *(rng.permutation(3) for _ in range(5))]
    fits = [(truth + 0.3 * rng.random(truth.shape))[order] for order in orders]
    widths = silhouette_samples(np.vstack(fits), np.hstack(orders), metric="cosine")
    expected = [widths[np.hstack(orders) == a].mean() for a in range(3)]
    np.testing.assert_allclose(agree(fits).stability, expected)


def test_consensus_measures_agree_with_the_full_matrix():
    found = consensus(np.random.default_rng(0).random((40, 30)), 9, restarts=12)
    C = np.mean([labels[:, None] == labels for labels in found.labels], axis=0)
    np.testing.assert_allclose(found.matrix(), C)
    assert found.dispersion == pytest.approx(np.mean(4 * (C - 0.5) ** 2))
    assert found.dispersion < 0.95
    expected = silhouette_score(1 - C, found.clusters, metric="precomputed")
    assert found.silhouette == pytest.approx(expected)
    distances = squareform(1 - C)
    expected = cophenet(linkage(distances, "average"), distances)[0]
    assert found.cophenetic == pytest.approx(expected, abs=0.01)  # ties are broken by order
    assert found.best.loss == found.losses.min()


def test_penalised_restarts_are_compared_with_their_penalties():
    found = consensus(np.random.default_rng(0).random((20, 15)), 5, restarts=4, penalty_H=L1(0.1))
    assert found.best.loss < found.losses.min() == pytest.approx(found.best.history[-1])


@pytest.mark.parametrize("rank", [1, 3])
def test_identical_runs_are_perfectly_stable(rank):
    X = clustered(30)[0]
    start = factorize(X, rank)
    found = consensus(X, rank, restarts=20, W=start.W, H=start.H)
    measures = [found.stability, found.cophenetic, found.dispersion, found.silhouette]
    assert measures == pytest.approx([1, 1, 1, 1])


def test_many_samples_need_no_square_array():
    X, groups = clustered(100_000, 6)
    consensus(X[:2000], 3, restarts=2).cophenetic  # noqa: B018 (compiles and imports)
    tracemalloc.start()
    found = consensus(X, 3, restarts=5)
    measures = [found.cophenetic, found.dispersion, found.silhouette]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6
    assert min(measures) > 0.99
    assert adjusted_rand_score(groups, found.clusters) == 1
    np.testing.assert_array_equal(found.clusters, found.best.W.argmax(axis=1))


def test_restarts_spread_over_dask_workers():
    distributed = pytest.importorskip("distributed")
    X = clustered(50)[0]
    cluster = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.Client(host="127.0.0.1", **cluster) as client:
        spread = consensus(X, 3, restarts=3, executor=client)
    np.testing.assert_array_equal(spread.losses, consensus(X, 3, restarts=3).losses)


def test_bootstrap_intervals_cover_the_planted_components():
    def draw(samples, seed):
        rng = np.random.default_rng(seed)
        W = rng.gamma(2, size=(samples, 2)) * (rng.random((samples, 2)) < 0.6)
        return W @ H + 0.05 * rng.standard_normal((samples, 12))

    H = np.random.default_rng(0).random((2, 12)) + 0.2
    H[0, :2] = H[1, 2:4] = 0
    planted = H / np.linalg.norm(H, axis=1, keepdims=True)
    covered = []
    for seed in range(1, 9):
        X = draw(150, seed)
        found = bootstrap(X, factorize(X, 2, allow_negative=True))
        truth = planted[match_components(found.H, planted)[0]]
        covered.append(((found.lower <= truth) & (truth <= found.upper))[truth > 0.05])
        assert (found.recovered == 1).all()
    assert 0.84 < np.concatenate(covered).mean() < 0.97


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_the_bootstrap_allows_for_the_bias_that_many_rows_of_counts_leave(store):
    rng = np.random.default_rng(0)
    H = rng.gamma(0.7, size=(3, 24)) * (rng.random((3, 24)) < 0.8)
    X = store(rng.poisson(6 * rng.gamma(0.4, 2.5, (2000, 3)) @ H))
    found = bootstrap(X, factorize(X, 3, loss="kl"), resamples=30)
    truth = (H / np.linalg.norm(H, axis=1, keepdims=True))[match_components(found.H, H)[0]]
    assert ((found.lower <= truth) & (truth <= found.upper))[truth > 0.02].mean() > 0.8


def test_refits_keep_the_penalties_of_the_fit():
    X = clustered(60)[0]
    fit = factorize(X, 3, penalty_H=L1(0.3))
    assert (fit.H == 0).any() and bootstrap(X, fit, resamples=5).upper[fit.H == 0].max() < 1e-6
    with pytest.raises(InputError, match="Unimodal on W"):
        bootstrap(X, factorize(X, 3, penalty_W=Unimodal()))


def test_refits_hold_the_entries_that_were_fixed_by_name():
    X = pd.DataFrame(clustered(60)[0]).add_prefix("c")
    fixed = Fixed(pd.DataFrame(np.where(np.eye(3, 12), 0, np.nan)).add_prefix("c").iloc[:, ::-1])
    found = bootstrap(X, factorize(X, 3, penalty_H=fixed), resamples=5, penalty_H=fixed)
    assert not found.upper.diagonal().any() and found.upper[:, ::-1].diagonal().any()


def test_blocks_widen_the_intervals_of_correlated_rows():
    X = (1 + np.random.default_rng(0).random((30, 8))).repeat(10, axis=0)
    fit = factorize(X, 1, loss="kl")
    single, blocked = (bootstrap(X, fit, resamples=60, block=size) for size in (1, 20))
    assert (blocked.upper - blocked.lower).mean() > 2 * (single.upper - single.lower).mean()


def test_a_held_component_has_no_interval_and_the_others_do():
    X = clustered(30)[0]
    known = {"H": X[:1], "hold_H": True}
    found = bootstrap(X, factorize(X, 3, **known), resamples=5, **known)
    assert ((found.upper - found.lower).max(axis=1) > 1e-6).tolist() == [False, True, True]


def test_the_bootstrap_refuses_a_fit_of_other_data():
    X = clustered(30)[0]
    with pytest.raises(InputError, match="shape"):
        bootstrap(X[:20], factorize(X, 2))
    with pytest.raises(InputError, match="same order"):
        bootstrap(pd.DataFrame(X).iloc[:, ::-1], factorize(pd.DataFrame(X), 2))


def test_sparseness():
    rows = [[2, 2, 2, 2], [0, 5, 0, 0], [1, 1, 0, 0], [0, 0, 0, 0]]
    assert sparseness(rows) == pytest.approx([0, 1, 2 - np.sqrt(2), 1])


def test_the_bootstrap_takes_the_options_of_a_fit_in_blocks():
    X = np.random.default_rng(0).random((30, 6))
    fit = factorize(X, 2, memory="20MB")
    intervals = bootstrap(X, fit, resamples=3, memory="20MB")
    assert np.array_equal(intervals.upper, bootstrap(X, fit, resamples=3).upper)
