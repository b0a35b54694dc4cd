"""Convolutive NMF: each component is a pattern of `width` consecutive rows.

    X[t] ≈ sum over a and lag of  W[t - lag, a] * H[a, lag]

With W's columns repeated at every lag this is plain NMF of rank `rank * width`. So the engine
gives the statistics, and those of W are the sums over its copies: each step is an exact
multiplicative one, not the usual average of one update for each lag.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from partwise.data import Matrix, Ratio, observe
from partwise.errors import InputError
from partwise.fitting import Factorization
from partwise.fitting.problem import standard_form
from partwise.fitting.settings import MOST_COMPONENTS, require_count
from partwise.losses import Beta
from partwise.models.course import Course
from partwise.models.weights import observe_new
from partwise.solvers.alternation import Alternation
from partwise.solvers.block import Block
from partwise.solvers.loop import iterate
from partwise.solvers.rules import PLAIN, Multiplicative, Pace, Position

_SCOUTING_ROUNDS, _SCOUTING_ITERATIONS = 3, 10
_MARGIN_LEVEL = 0.3
_LIFT, _REVIVAL = 1e-3, 0.03
_TRANSFORM_TOL = 1e-5
_SETTLED_TOL = 1e-6  # tighter, since a run that starts near its end has no momentum


def convolutive_nmf(
    X: Any,
    rank: int,
    *,
    width: int = 8,
    loss: Any = "frobenius",
    weights: Any = None,
    unstored: str = "zero",
    **options: Any,
) -> Factorization:
    """Fit X (times, features) with W (times, rank) and H (rank, width, features).

    W says when each pattern starts, and `reconstruct(W, H)` is the model. Each pattern has
    length 1, and the largest comes first. NaN is a gap. `options` are `restarts`, `max_iter`,
    `tol`, `seed`, `progress`, `callback` and `warn`, as in `factorize`.
    """
    require_count("rank", rank)
    require_count("width", width)
    if 2 * rank * width > MOST_COMPONENTS:  # the start doubles the width
        raise InputError(f"rank x width can be at most {MOST_COMPONENTS // 2:,}")
    observed = observe(X, loss, weights=weights, unstored=unstored)
    if not isinstance(observed.loss, Beta):
        raise InputError("the convolutive model takes 'frobenius', 'kl', 'is' or a number (beta)")
    course = Course("convolutive", observed, rank, span=2 * width, **options)
    (A, B), record = course.best(
        lambda number, rng: _start(course.matrix, rank, width, rng),
        lambda factors: _solver(course.matrix, *map(course.factor, factors), learn=True),
    )
    if record["converged"]:
        A = _settled(course, course.factor(A), course.factor(B))
    record["loss"] = observed.divergence(unfold(A, width), B)
    W, H = standard_form(A, B.reshape(rank, -1), observed.scale, observed.dtype)
    return course.factorization(W, H.reshape(rank, width, -1), record, width=width)


def transform(
    result: Factorization, X: Any, *, weights: Any = None, unstored: str | None = None
) -> NDArray:
    """When the fitted patterns start in another sequence: W (times, rank)."""
    rank, width, features = result.H.shape
    observed = observe_new(result, X, weights, unstored)
    # A feature that no pattern has would add only a constant to the loss, often an infinite one.
    if not (reached := result.H.max(axis=(0, 1)) > 0).all():
        observed = observed.within(None, reached)
    tol = min(result.settings["tol"] or 1, _TRANSFORM_TOL)
    course = Course(result.model, observed, rank, span=width, tol=tol)
    B = np.array(result.H.reshape(-1, features), course.matrix.dtype)
    A = np.full((rank, observed.shape[0]), features / (B.sum() or 1), B.dtype)
    found = course.attempt(
        lambda: (A, B), lambda AB: _solver(course.matrix, *map(course.factor, AB), learn=False)
    )
    if found.run.interrupted:
        raise KeyboardInterrupt
    return np.multiply(found.state[0].T, observed.scale, dtype=float).astype(observed.dtype)


def _settled(course: Course, A: NDArray, B: NDArray) -> NDArray:
    """The onsets for the final patterns, as closely as `transform` would find them."""
    solver, tol = _solver(course.matrix, A, B, learn=False), min(course.tol, _SETTLED_TOL)
    floor = course.observed.size * course.tol
    if iterate(
        solver, max_iter=course.max_iter, tol=tol, negligible=floor, progress=False
    ).interrupted:
        raise KeyboardInterrupt
    return solver.best.rows.A


def reconstruct(W: NDArray, H: NDArray) -> NDArray:
    """The model (times, features) of W (times, rank) and H (rank, width, features)."""
    return unfold(np.asarray(W).T, H.shape[1]).T @ H.reshape(-1, H.shape[2])


def unfolded(result: Factorization) -> Factorization:
    """The same fit as plain NMF, with a component for each pattern and lag, in that order."""
    _, width, features = result.H.shape
    return replace(result, W=unfold(result.W.T, width).T, H=result.H.reshape(-1, features))


def unfold(A: NDArray, width: int) -> NDArray:
    """(rank, times) to (rank * width, times): each row delayed by every lag."""
    delayed = sliding_window_view(np.pad(A, [(0, 0), (width - 1, 0)]), A.shape[1], axis=1)
    return np.array(delayed[:, ::-1], order="C").reshape(-1, A.shape[1])


def _fold(terms: NDArray, rank: int, times: int) -> NDArray:
    """The adjoint of `unfold`. One column stands for all times."""
    by_lag = np.broadcast_to(terms, (len(terms), times)).reshape(rank, -1, times)
    total = by_lag[:, 0].copy()
    for lag in range(1, min(by_lag.shape[1], times)):
        total[:, :-lag] += by_lag[:, lag, lag:]
    return total


class _Onsets(Multiplicative):
    def statistics(
        self, matrix: Matrix, own: NDArray, other: NDArray, with_loss: bool = True
    ) -> Ratio:
        delayed = unfold(own, len(other) // len(own))
        ratio = super().statistics(matrix, delayed, other, with_loss).ratio(delayed)
        return Ratio(
            _fold(ratio.numerator, *own.shape), _fold(ratio.denominator, *own.shape), ratio.loss
        )

    def step(
        self, position: Position, statistics: Any, other: Any = None, pace: Pace = PLAIN
    ) -> Position:
        """The rule lifts an entry by a share of its sample, but here a whole time may be zero."""
        surplus = np.maximum(statistics.numerator - statistics.denominator, 0)
        urge = surplus / np.where(surplus > 0, statistics.numerator, 1)
        recent = unfold(position.point.mean(axis=0)[None], len(other) // len(urge)).mean(axis=0)
        least = _REVIVAL * pace.length * urge * recent
        revived = position._replace(point=np.maximum(position.point, least))
        return super().step(revived, statistics, other, pace)


class _Patterns(Multiplicative):
    def statistics(
        self, matrix: Matrix, own: NDArray, other: NDArray, with_loss: bool = True
    ) -> Ratio:
        return matrix.ratio(own, unfold(other, len(own) // len(other)), with_loss=with_loss)


def _solver(matrix: Matrix, A: NDArray, B: NDArray, *, learn: bool) -> Alternation:
    onsets = _Onsets(np.ones(len(A), bool), 1.0, _LIFT / len(B))
    patterns = _Patterns(np.ones(len(B), bool), 1.0, _LIFT / len(B)) if learn else None
    rows = Block(matrix, onsets, patterns, Position.at(A), B)
    return Alternation(rows, B, patterns, accelerated=True)


def _start(
    matrix: Matrix, rank: int, width: int, rng: np.random.Generator
) -> tuple[NDArray, NDArray]:
    """Give each pattern margins, fit briefly, and keep its strongest stretch; a few times.

    From a random start a pattern settles at any offset, and one that hangs over the edge of its
    window stays cut off.
    """
    (times, features), margin = matrix.shape, width // 2
    A = (rng.random((rank, times), matrix.dtype) + 0.1) / (rank * width)
    B = rng.random((rank, width, features), matrix.dtype) + 1
    for _ in range(_SCOUTING_ROUNDS):
        wide = rng.random((rank, width + 2 * margin, features), matrix.dtype) + 1
        wide *= _MARGIN_LEVEL * B.mean(axis=1, keepdims=True)
        wide[:, margin : margin + width] = B
        earlier = np.pad(A, [(0, 0), (0, margin)], "mean")[:, margin:]
        solver = _solver(matrix, earlier.copy(), wide.reshape(-1, features), learn=True)
        if iterate(solver, max_iter=_SCOUTING_ITERATIONS, tol=0, progress=False).interrupted:
            raise KeyboardInterrupt
        A, B = _cropped(solver.best.rows.A, solver.best.columns.point.reshape(wide.shape), width)
    return A, B.reshape(-1, features)


def _cropped(A: NDArray, B: NDArray, width: int) -> tuple[NDArray, NDArray]:
    """The strongest `width` rows of each pattern, with A delayed to match and lifted off zero."""
    offsets = sliding_window_view(np.square(B).sum(axis=2), width, 1).sum(axis=2).argmax(axis=1)
    delayed, patterns = unfold(A, B.shape[1]).reshape(*B.shape[:2], -1), np.arange(len(A))
    A = delayed[patterns, offsets] + A.mean(axis=1, keepdims=True) / 10
    return A, B[patterns[:, None], offsets[:, None] + np.arange(width)]
