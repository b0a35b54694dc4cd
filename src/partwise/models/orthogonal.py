"""Orthogonal NMF: each sample takes one component, so the columns of W are orthogonal.

    minimise |X - W H|² / 2  over  W, H >= 0  with at most one non-zero in each row of W

It is k-means with rays for centres: a cluster's samples share a direction, not a position.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.data import Matrix, Observations, observe
from partwise.fitting import Factorization
from partwise.models.scaling import unit_rows
from partwise.models.search import Search
from partwise.models.statistics import over_observed
from partwise.models.weights import observe_new
from partwise.solvers.alternation import Leader

_SEEDING_ROWS = 40  # for each component, and at least 25 times as many in all
_START_STEPS = 8
_SHRINKAGE = 0.1  # the weight of a column's mean in a seed, beside its row's greatest weight


def orthogonal_nmf(
    X: Any,
    rank: int,
    *,
    weights: Any = None,
    unstored: str = "zero",
    restarts: int = 4,
    **options: Any,
) -> Factorization:
    """Cluster the rows of X (samples, features) by direction. The rows of H have length 1.

    `weights`, `unstored` and the `options` (`restarts`, `max_iter`, `tol`, `seed`, `progress`,
    `callback` and `warn`) are as in `factorize`.

    >>> orthogonal_nmf([[1, 0], [9, 1], [0, 2], [1, 8]], 2).W.argmax(axis=1).tolist()
    [0, 0, 1, 1]
    """
    observed = observe(X, weights=weights, unstored=unstored)
    search = Search("orthogonal", observed, rank, restarts=restarts, **options)
    (_, B), record = search.best(
        lambda number, rng: (None, _seeds(search, rng)),
        lambda factors: _Rays(search, Leader(factors, np.inf, np.inf)),
    )
    H = unit_rows(B.astype(float))
    return search.result(H, record, W=_nearest_weights(observed, search.matrix, H))


def transform(
    result: Factorization, X: Any, *, weights: Any = None, unstored: str | None = None
) -> NDArray:
    """Each row's length along its nearest ray, and zero for the other rays."""
    observed = observe_new(result, X, weights, unstored)
    W = _nearest_weights(observed, observed.pack(np.float64), result.H)
    return np.ascontiguousarray(W, observed.dtype)


def _nearest_weights(observed: Observations, matrix: Matrix, H: NDArray) -> NDArray:
    A = _nearest(matrix, np.ascontiguousarray(H, matrix.dtype))[0]
    return A.T.astype(float) * observed.scale


def _projections(matrix: Matrix, B: NDArray) -> tuple[NDArray, NDArray]:
    """Each row's best multiple of each ray of length 1, and the squared error that it removes."""
    cross = np.maximum(matrix.cross(B), 0)
    lengths = cross if matrix.is_complete else _divided(cross, over_observed(matrix, B * B))
    return lengths, lengths * cross


def _nearest(matrix: Matrix, B: NDArray) -> tuple[NDArray, NDArray]:
    """A, with each row given to one ray, and the squared error that this removes from the row."""
    lengths, gains = _projections(matrix, B)
    A, chosen = np.zeros_like(lengths), (gains.argmax(axis=0), np.arange(matrix.shape[0]))
    A[chosen] = lengths[chosen]
    return A, gains[chosen]


def _divided(sums: NDArray, totals: NDArray) -> NDArray:
    return sums / np.where(totals > 0, totals, 1)


@dataclass(eq=False)
class _Rays:
    """Give each sample to its nearest ray, and turn each ray by one step of the power method."""

    search: Search
    leader: Leader
    settled: bool = False

    def step(self) -> float:
        if self.settled:  # the loop wants to see ten quiet iterations; they need no work
            return self.leader.objective
        matrix, before = self.search.matrix, self.leader.objective
        A, gains = _nearest(matrix, self.search.factor(self.leader.factors[1]))
        misfits = self.search.squares - gains
        self._reseed(A, misfits)
        B = matrix.T.cross(A)
        B = B if matrix.is_complete else _divided(B, over_observed(matrix.T, A * A))
        loss = float(misfits.sum()) / 2
        self.leader = Leader((A, unit_rows(B)), loss, loss)
        self.settled = before - loss <= 1e-2 * self.search.tol * loss
        return loss

    def is_stationary(self, tol: float) -> bool:
        return True  # a clustering has no gradient to ask

    @staticmethod
    def _reseed(A: NDArray, misfits: NDArray) -> None:
        """Give each empty cluster one of the samples that are fitted worst."""
        empty = np.flatnonzero(~A.any(axis=1))
        if len(empty):
            worst = np.argsort(-misfits, kind="stable")[: len(empty)]
            A[:, worst] = 0
            A[empty, worst] = 1


def clustered(search: Search, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    """A and B of a rough clustering, as a start for models of data of any sign."""
    rays = _Rays(search, Leader((None, _seeds(search, rng)), np.inf, np.inf))
    for _ in range(_START_STEPS):
        rays.step()
    return rays.leader.factors


def _seeds(search: Search, rng: np.random.Generator) -> NDArray:
    """Greedy k-means++ on a sample of the rows, with distances to rays."""
    count, rank = search.matrix.shape[0], search.rank
    sample: Any = np.arange(count)
    matrix = search.matrix
    if count > 2 * (wanted := _SEEDING_ROWS * max(rank, 25)):
        sample = np.sort(rng.choice(count, wanted, replace=False))
        matrix = search.observed.rows(sample).pack(matrix.dtype)
    squares = misfits = search.squares[sample]
    seeds = []
    for _ in range(rank):
        odds = np.cumsum(np.maximum(misfits, 0) + 1e-300)
        picks = np.searchsorted(odds, rng.random(4 + int(2 * np.log(rank))) * odds[-1])
        rows = search.rows(sample[picks]) if matrix.is_complete else _filled(matrix, picks)
        trials = unit_rows(search.factor(rows))
        outcomes = np.minimum(misfits, squares - _projections(matrix, trials)[1])
        choice = outcomes.sum(axis=1).argmin()
        misfits = outcomes[choice]
        seeds.append(trials[choice])
    return np.array(seeds)


def _filled(matrix: Matrix, rows: NDArray) -> NDArray:
    """These rows, with the column's mean wherever they have a gap or little weight."""
    chosen = np.zeros((len(rows) + 1, matrix.shape[0]), matrix.dtype)
    chosen[np.arange(len(rows)), rows] = chosen[-1] = 1
    sums, weights = matrix.T.cross(chosen), over_observed(matrix.T, chosen)
    pull = _SHRINKAGE * weights[:-1].max(axis=1, keepdims=True)
    return _divided(sums[:-1] + pull * _divided(sums[-1], weights[-1]), weights[:-1] + pull)
