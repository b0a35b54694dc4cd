"""A start for a large dense X: a rough fit of a sample of its lines.

The long side of X has far more lines than it takes to find the other factor, so the slow search
of the first iterations is done on a sample, at a fraction of the cost.
"""

import numpy as np
from numpy.typing import NDArray

from partwise.data import Matrix, Observations
from partwise.fitting.planner import Plan
from partwise.losses import Beta
from partwise.solvers.brief import briefly_fitted
from partwise.starts.named import Factors, named_start
from partwise.starts.simple import filled, partner

_LINES_PER_COMPONENT, _LEAST_SHARE, _GREATEST_SHARE = 12, 1 / 12, 1 / 3
_LEAST_WORK = 7e6  # multiply-adds in a pass; below this, calls cost more than a sample saves
_EVEN_SHARE = 0.3  # of the draws take no account of size, so that no line is given a huge weight
_UNSEEN = 0.01  # of a column's mean: its least entry, as the sample may have missed a use for it


def sample_size(observed: Observations, rank: int) -> int:
    """How many lines to rehearse on, or 0 if that would not pay."""
    if observed.is_sparse or observed.stored * (rank + 6) < _LEAST_WORK:
        return 0
    seen = 1 - (observed.numbers.gaps + observed.zeros_left_out) / (observed.stored + 1)
    lines = max(observed.shape)
    count = max(_LINES_PER_COMPONENT * rank / seen, _LEAST_SHARE * lines)
    return int(count) if count <= _GREATEST_SHARE * lines else 0


def rehearsed(
    name: str,
    observed: Observations,
    matrix: Matrix,
    plan: Plan,
    rank: int,
    rng: np.random.Generator,
) -> Factors:
    """A and B for `matrix`, from a fit of a sample that has the named start."""
    if not (count := sample_size(observed, rank)):
        return named_start(name, observed, matrix, rank, rng)
    axis = int(matrix.shape[0] < matrix.shape[1])
    tall = matrix.T if axis else matrix
    drawn = _drawn(tall, count, rng)
    B = _roughly_fitted(name, observed.lines(axis, *drawn), plan, rank, rng)[1 - axis]
    if plan.rule == "mu":
        sizes = B.mean(axis=0)  # 0 where the sample has nothing, which no multiplying could mend
        least = max(sizes.min(where=sizes > 0, initial=1), _UNSEEN**3 * sizes.mean())
        B = np.maximum(B, _UNSEEN * filled(sizes, least))
    updater, steps = plan.updater(tall, 0, np.ones(rank, bool)), 3 if plan.rule == "mu" else 1
    factors = briefly_fitted(tall, (partner(tall, B), B), (updater, None), most=steps)
    return factors[::-1] if axis else factors


def _roughly_fitted(
    name: str, sample: Observations, plan: Plan, rank: int, rng: np.random.Generator
) -> Factors:
    matrix, free = sample.pack(plan.precisions[0]), np.ones(rank, bool)
    start = rehearsed(name, sample, matrix, plan, rank, rng)
    updaters = plan.updater(matrix, 0, free), plan.updater(matrix, 1, free)
    return briefly_fitted(matrix, start, updaters, most=100, tol=0.01, window=5)


def _drawn(matrix: Matrix, count: int, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
    """Rows, the larger ones more often, and the gains that make their loss stand for all rows'."""
    rows, columns = matrix.shape
    power = max(matrix.loss.beta, 0) if isinstance(matrix.loss, Beta) else 0
    sums = np.abs(matrix.cross(np.ones((1, columns), matrix.dtype))[0], dtype=float)
    sizes = (sums / (sums.max() or 1)) ** (power / 2) + 1e-300
    chances = (1 - _EVEN_SHARE) * sizes / sizes.sum() + _EVEN_SHARE / rows
    # Evenly spaced draws cover rows that are in order, such as frames or pixels, without clumps.
    draws = np.searchsorted(np.cumsum(chances[:-1]), (np.arange(count) + rng.random()) / count)
    chosen, times = np.unique(draws, return_counts=True)
    weights = times / (chances[chosen] * rows)
    # Scaling a row by g weighs its loss by g ** beta.
    return chosen, weights ** (1 / power) if power >= 0.25 else np.ones(len(chosen))
