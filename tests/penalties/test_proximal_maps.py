"""The proximal maps, against general-purpose solvers."""

import numpy as np
import pytest
from scipy.optimize import brentq, isotonic_regression, lsq_linear, nnls

from partwise.kernels import hoyer, proximal
from partwise.penalties.links import differences, laplacian


def problems(count=40):
    rng = np.random.default_rng(0)
    for length in np.resize(np.arange(1, 14), count):
        yield rng.normal(size=length), np.exp(2 * rng.normal(size=length)), 10 ** rng.uniform(-2, 1)


def test_total_variation_matches_its_dual():
    for v, d, strength in problems():
        expected, steps = v, np.diff(np.eye(len(v)), axis=0)
        if len(v) > 1:
            root = np.sqrt(d)
            dual = lsq_linear(
                steps.T / root[:, None], v * root, (-strength, strength), "bvls", 1e-14
            )
            expected = v - steps.T @ dual.x / d
        found = proximal.total_variation(v[None], d[None], np.array([strength]))[0]
        np.testing.assert_allclose(found, expected, atol=1e-9)


def test_unimodal_is_the_best_of_all_peaks():
    def side(v, d, rising):
        return isotonic_regression(v, weights=d, increasing=rising).x if len(v) else v

    for v, d, _ in problems():
        fits = [
            np.r_[side(v[:peak], d[:peak], True), side(v[peak:], d[peak:], False)].clip(0)
            for peak in range(len(v) + 1)
        ]
        expected = min(fits, key=lambda x: d @ (x - v) ** 2)
        found = proximal.unimodal(v[None], d[None], np.array([[0, len(v)]]))[0]
        np.testing.assert_allclose(found, expected, atol=1e-12)


def test_weighted_simplex_matches_a_root_finder():
    for v, d, total in problems():
        shift = brentq(lambda t, v=v, d=d, s=total: (v - t / d).clip(0).sum() - s, -1e6, 1e6)
        found = proximal.simplex(v[:, None], d[:, None], total)[:, 0]
        np.testing.assert_allclose(found, (v - shift / d).clip(0), atol=1e-8)


def test_smoothing_converges_to_the_non_negative_minimum():
    for v, d, strength in problems():
        bends = np.diff(np.eye(len(v)), 2, axis=0)
        system = np.vstack([np.diag(np.sqrt(d)), np.sqrt(strength) * bends])
        expected = nnls(system, np.r_[np.sqrt(d) * v, np.zeros(len(bends))])[0]
        matrix = differences((len(v),), 2)
        diagonal = matrix.diagonal()
        matrix.setdiag(0)
        parts = matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint32), matrix.data
        x = np.zeros((1, len(v)))
        for _ in range(30):
            x = proximal.smooth(v[None], d[None], np.array([strength]), x, *parts, diagonal)
        np.testing.assert_allclose(x[0], expected, atol=1e-6)


@pytest.mark.parametrize("ratio", [1, 1.2, 1.5, np.sqrt(3)])
def test_hoyer_projection_beats_every_point_of_the_cone(ratio):
    angles = np.linspace(0, 2 * np.pi, 7200, endpoint=False)
    plane = np.array([[2, -1, -1] / np.sqrt(6), [0, 1, -1] / np.sqrt(2)])
    radius = np.sqrt(max(1 - ratio**2 / 3, 0))
    cone = ratio / 3 + radius * np.c_[np.cos(angles), np.sin(angles)] @ plane
    cone = cone[(cone >= -1e-12).all(axis=1)]
    points = np.vstack([np.random.default_rng(0).random((20, 3)), np.ones(3), [1, 1, 0]])
    for v, x in zip(points, hoyer.project(points, float(ratio)), strict=True):
        assert x.min() >= 0
        assert x.sum() / np.linalg.norm(x) == pytest.approx(ratio, abs=1e-5)
        assert np.sum((x - v) ** 2) <= v @ v - np.max(cone @ v) ** 2 + 1e-6


def test_difference_and_graph_matrices_give_their_sums():
    rng = np.random.default_rng(0)
    image, links = rng.random((4, 5)), rng.random((20, 20))
    x = image.ravel()
    bends = sum(np.sum(np.diff(image, 2, axis=axis) ** 2) for axis in (0, 1))
    assert x @ differences((4, 5), 2) @ x == pytest.approx(bends)
    np.fill_diagonal(links, 0)
    spread = np.sum(links * (x[:, None] - x) ** 2) / (2 * links.sum() / 20)
    assert x @ laplacian(links, 20) @ x == pytest.approx(spread)
