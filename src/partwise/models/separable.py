"""Separable NMF: the components are samples, the anchors, of which all others are mixtures.

minimise |X - W X[anchors]|² / 2  over  W >= 0  and the choice of anchors
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.fitting import Factorization
from partwise.fitting.restarts import Attempt
from partwise.models.scaling import unit_rows
from partwise.models.search import Search, observe_whole
from partwise.models.weights import alternation
from partwise.models.weights import transform as transform
from partwise.solvers.loop import Callback
from partwise.starts.spa import dense_rows, pick_rows, row_weights

# Scaling every row to sum to 1 is exact without noise, but magnifies the noise of faint rows.
# So faint rows are scaled fully, partly and not at all, and the best fit is kept.
FAINTNESS = (0.0, 0.5, np.inf)
_DEPENDENT = 1e-6  # a row this close to the span of others differs from it by rounding


def separable_nmf(
    X: Any,
    rank: int,
    *,
    allow_negative: bool = False,
    max_iter: int = 2000,
    tol: float = 1e-4,
    seed: Any = 0,
    progress: bool | None = None,
    callback: Callback | None = None,
    warn: bool = True,
) -> Factorization:
    """Fit X (samples, features) with H == X[extras["anchors"]].

    Nothing is random: `seed` is only recorded. The other options are as in `factorize`.

    >>> separable_nmf([[1, 1], [4, 0], [2, 1], [0, 2]], 2).extras["anchors"].tolist()
    [1, 3]
    """
    options: dict[str, Any] = {"max_iter": max_iter, "tol": tol, "seed": seed, "warn": warn}
    options |= {"progress": progress, "callback": callback, "restarts": len(FAINTNESS)}
    observed = observe_whole(X, "separable", allow_negative=allow_negative)
    search = Search("separable", observed, rank, **options)

    @cache
    def fitted(anchors: tuple[int, ...]) -> Attempt:
        B = dense_rows(observed.values, list(anchors)) / observed.scale
        found = search.attempt(lambda: (None, B), lambda AB: alternation(search.matrix, AB, None))
        return replace(found, state=np.array(anchors))

    choices = cache(lambda precision: find_anchors(search, FAINTNESS))

    def attempt(number: int, rng: np.random.Generator) -> Attempt:
        precision = search.matrix.dtype
        found = fitted(tuple(sorted(choices(precision)[number])))
        # A fit close enough to need float64 may owe its anchors to the rounding of float32.
        return found if search.matrix.dtype == precision else attempt(number, rng)

    anchors, record = search.best_of(attempt)
    return search.result(dense_rows(observed.values, anchors), record, extras={"anchors": anchors})


def find_anchors(search: Search, faintness: Sequence[float]) -> list[NDArray]:
    """A choice of anchors for each `faint` of successive projection."""
    matrix = search.matrix
    sums = matrix.cross(np.ones((1, matrix.shape[1]), matrix.dtype))[0]
    scalings = np.array([row_weights(sums, faint) for faint in faintness])
    choices = pick_rows(
        search.rank,
        search.squares,
        scalings,
        rows=lambda picks: _directions(search, picks),
        products=lambda directions: matrix.cross(search.factor(directions)),
    )
    return [_completed(search, *pair) for pair in zip(choices, scalings, strict=True)]


def _directions(search: Search, rows: NDArray) -> NDArray:
    return unit_rows(dense_rows(search.observed.values, rows) / search.observed.scale)


def _completed(search: Search, picks: NDArray, scaling: NDArray) -> NDArray:
    """Past X's own rank projection is blind: take the rows farthest from the anchors' cone."""
    novelty = np.abs(np.diagonal(np.linalg.qr(_directions(search, picks).T, mode="r")))
    independent = np.logical_and.accumulate(novelty > _DEPENDENT)
    anchors = picks[: max(independent.sum(), 1)]
    while len(anchors) < search.rank:
        B = _directions(search, anchors)
        A = search.weights(B).T / search.observed.scale
        cross = search.matrix.cross(search.factor(B))
        misfits = search.squares + np.sum(A * (B @ B.T @ A - 2 * cross), axis=0)
        # A mixture can tie with its own ingredients, but is never longer than all of them.
        scores = (misfits + 1e-4 * search.squares) * scaling**2
        scores[anchors] = -np.inf
        anchors = np.append(anchors, scores.argmax())
    return anchors
