"""Semi-NMF: only the weights are non-negative (Ding, Li and Jordan, 2010).

minimise |X - W H|² / 2  over  W >= 0,  with X and H of any sign
"""

from typing import Any

import numpy as np

from partwise.data import Quadratic, observe
from partwise.fitting import Factorization
from partwise.models.orthogonal import clustered
from partwise.models.scaling import unit_rows
from partwise.models.search import Search
from partwise.models.statistics import gram_solve, gram_times
from partwise.models.weights import SignedDescent, alternation
from partwise.models.weights import transform as transform
from partwise.solvers.rules import PLAIN, Pace, Position


def semi_nmf(
    X: Any, rank: int, *, weights: Any = None, unstored: str = "zero", **options: Any
) -> Factorization:
    """Fit X (samples, features) of any sign, from a clustering. The rows of H have length 1.

    `weights`, `unstored` and the `options` (`restarts`, `max_iter`, `tol`, `seed`, `progress`,
    `callback` and `warn`) are as in `factorize`.

    >>> fit = semi_nmf([[2, -2], [1, -1], [-1, 0]], 2)
    >>> fit.H.round(2).tolist()
    [[0.71, -0.71], [-1.0, 0.0]]
    """
    observed = observe(X, weights=weights, unstored=unstored, allow_negative=True)
    search = Search("semi", observed, rank, **options)
    (_, B), record = search.best(
        lambda number, rng: (None, clustered(search, rng)[1]),
        lambda factors: alternation(search.matrix, factors, _LeastSquares(np.ones(rank, bool))),
    )
    return search.result(unit_rows(B.astype(float)), record)


class _LeastSquares(SignedDescent):
    """The exact minimum over a factor of any sign."""

    def step(
        self, position: Position, statistics: Quadratic, other: Any = None, pace: Pace = PLAIN
    ) -> Position:
        old = position.point
        descent = statistics.cross - gram_times(statistics, old)
        solved = old + gram_solve(statistics, descent)
        ahead = solved + old.dtype.type(pace.momentum) * (solved - position.solved)
        moved = ahead - old
        change = np.sum(moved * (gram_times(statistics, moved) / 2 - descent))
        return Position(ahead, solved, float(change))
