"""Convex NMF: each component is a weighted mean of samples (Ding, Li and Jordan, 2010).

    minimise |X - W M X|² / 2  over  W, M >= 0  with the rows of M summing to 1

Samples resemble each other, so gradient steps on M crawl. Here each component in turn is solved
exactly over the few samples that matter most to it. No samples x samples matrix is formed.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from partwise import sparse
from partwise.data import Quadratic
from partwise.fitting import Factorization
from partwise.models.orthogonal import clustered
from partwise.models.search import Search, nesterov, observe_whole
from partwise.models.weights import descent
from partwise.models.weights import transform as transform
from partwise.solvers.alternation import Leader
from partwise.solvers.rules import Pace, Position

WORKING_SET = 32


def convex_nmf(X: Any, rank: int, **options: Any) -> Factorization:
    """Fit X (samples, features) of any sign, with H == extras["mixing"] @ X.

    `options` are `restarts`, `max_iter`, `tol`, `seed`, `progress`, `callback` and `warn`, as in
    `factorize`.

    >>> convex_nmf([[4, 0], [1, 1], [0, 2]], 2).extras["mixing"].round(2).tolist()
    [[1.0, 0.0, 0.0], [0.0, 0.0, 1.0]]
    """
    search = Search("convex", observe_whole(X, "convex", allow_negative=True), rank, **options)

    def start(number: int, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
        A = clustered(search, rng)[0]
        return A, A / np.maximum(np.square(A, dtype=float).sum(axis=1, keepdims=True), 1e-300)

    (_, M), record = search.best(start, lambda factors: _Convex(search, *factors))
    M = np.where(M.any(axis=1, keepdims=True), M, 1.0)  # a component that X gives nothing to fit
    mixing = (M / M.sum(axis=1, keepdims=True)).astype(search.observed.dtype)
    return search.result(mixing @ search.observed.values, record, extras={"mixing": mixing})


class _Convex:
    """The rows of M may have any sum meanwhile, since A can make up for it. B is M @ X."""

    def __init__(self, search: Search, A: NDArray, M: NDArray) -> None:
        self.search, self.A, self.M = search, Position.at(search.factor(A)), M
        self.B = self.earlier_B = search.matrix.T.cross(search.factor(M)).astype(float)
        self.leader, self.latest, self.streak = Leader((A, M), np.inf, np.inf), np.inf, 0

    def is_stationary(self, tol: float) -> bool:
        return True  # each step is exact over the samples that the gradient favours

    def step(self) -> float:
        search, momentum = self.search, nesterov(self.streak)
        ahead = self.B + momentum * (self.B - self.earlier_B)
        statistics = search.matrix.quadratic(search.factor(ahead))
        self.A = descent(search.rank).step(self.A, statistics, None, Pace(momentum))
        found = search.matrix.T.quadratic(self.A.point)
        gram, cross = found.gram.astype(float), found.cross.astype(float)
        self.earlier_B, (self.M, self.B) = self.B, self._components(ahead, Quadratic(gram, cross))
        objective = search.total + float(np.sum(self.B * (gram @ self.B / 2 - cross)))
        self.streak = self.streak + 1 if objective < self.latest else 0
        self.latest = objective
        if objective < self.leader.objective:
            self.leader = Leader((self.A.point, self.M), objective, objective)
        return self.leader.objective

    def _components(self, B: NDArray, statistics: Quadratic) -> tuple[NDArray, NDArray]:
        """New M and B, by HALS from `B` with each component kept in the cone of the samples."""
        search, gram, cross = self.search, statistics.gram, statistics.cross
        reach = 1 / np.where(gram.diagonal() > 0, gram.diagonal(), np.inf)
        working, rest = self._split(B + reach[:, None] * (cross - gram @ B) - self.B)
        blends = search.matrix.T.cross(search.factor(rest.reshape(2 * len(B), -1)))
        blends = blends.reshape(len(B), 2, -1).astype(float)
        M = self.M.copy()
        for a, rows in enumerate(working):
            samples = search.rows(rows)
            amounts = _nearest_in_cone(
                samples, blends[a], B[a] + reach[a] * (cross[a] - gram[a] @ B)
            )
            if not amounts.any():
                B[a] = self.B[a]
                continue
            M[a] = amounts[-2:] @ rest[a]
            M[a, rows] = amounts[:-2]
            B[a] = amounts[:-2] @ samples + amounts[-2:] @ blends[a]
        return M, B

    def _split(self, wanted: NDArray) -> tuple[NDArray, NDArray]:
        """Each component's working set, for the move `wanted`, and two blends of the other samples.

        One blend is as M has it and one is a gradient step on, so a component can hold any number.
        """
        search, M = self.search, self.M
        pull = search.matrix.cross(search.factor(wanted))
        stepped = np.maximum(M + pull / np.where(search.squares > 0, search.squares, 1), 0)
        size = min(WORKING_SET, M.shape[1])
        working = np.argpartition((M + stepped) * np.sqrt(search.squares), -size)[:, -size:]
        rest = np.stack([M, stepped], axis=1)
        np.put_along_axis(rest, working[:, None], 0, axis=2)
        return working, rest


def _nearest_in_cone(samples: Any, blends: NDArray, target: NDArray) -> NDArray:
    """The amounts >= 0 of the rows of `samples`, then of `blends`, that best make `target`."""
    count = samples.shape[0]
    others = np.vstack([blends, target]).T
    own = samples @ samples.T
    products = np.empty((count + 2, count + 3))
    products[:count, :count] = own.toarray() if sparse.issparse(own) else own
    products[:count, count:], products[count:, count:] = samples @ others, blends @ others
    products[count:, :count] = products[:count, count:-1].T
    lengths = np.sqrt(products.diagonal())
    scales = 1 / np.where(lengths > 0, lengths, np.inf)
    # The ridge lets the rows be dependent, as they are when they outnumber the features.
    gram = products[:, :-1] * scales * scales[:, None] + 1e-11 * np.eye(count + 2)
    root = np.linalg.cholesky(gram)
    goal = solve_triangular(root, products[:, -1] * scales, lower=True, check_finite=False)
    return nnls(root.T, goal, maxiter=100 * count)[0] * scales
