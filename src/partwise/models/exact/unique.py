"""Whether a factorization is the only one of its product, up to order and scale."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from partwise.errors import InputError
from partwise.fitting.settings import generator
from partwise.models.exact.newton import rotate
from partwise.models.exact.scaling import Factors, balance, equalised, relative_error
from partwise.models.exact.search import MOST_ROTATED, rotations
from partwise.models.scaling import unit_rows

ZERO = 1e-9  # of a component's largest entry, after balancing
DISTINCT = 1e-3  # how far a searched witness must be from the original
MOST_HULL_RANK, MOST_HULL_POINTS = 7, 100


@dataclass(frozen=True, eq=False)
class Uniqueness:
    """A verdict with its reason. If it is "not unique", `W` and `H` are a second factorization."""

    verdict: Literal["unique", "not unique", "undecided"]
    reason: str
    W: NDArray | None = field(default=None, repr=False)
    H: NDArray | None = field(default=None, repr=False)


def uniqueness(W: Any, H: Any, *, seed: int = 0) -> Uniqueness:
    """Decide whether W (n, rank) and H (rank, m) are the only non-negative factors of W @ H.

    "unique" rests on a theorem and "not unique" on a witness. Otherwise it is "undecided".
    """
    W, H = _checked(W, H)
    if len(H) <= 1:
        return Uniqueness("unique", "there is no second component to mix with")
    rows, columns = W.any(axis=1), H.any(axis=0)
    # W @ H may be too large to form, so each side is balanced on its own.
    row_scales, column_scales = balance(W[rows], 3)[0], balance(H[:, columns], 3)[1]
    left, right = equalised(W[rows] / row_scales[:, None], H[:, columns] / column_scales)
    left = np.where(left > ZERO * left.max(axis=0), left, 0)
    right = np.where(right > ZERO * right.max(axis=1, keepdims=True), right, 0)
    found = _judge(left, right, generator(seed))
    if found.W is None or found.H is None:
        return found
    W[rows], H[:, columns] = found.W * row_scales[:, None], found.H * column_scales
    return Uniqueness(found.verdict, found.reason, W, H)


def _checked(W: Any, H: Any) -> Factors:
    W, H = np.array(W, dtype=float), np.array(H, dtype=float)
    if W.ndim != 2 or H.ndim != 2 or W.shape[1] != len(H):
        raise InputError(f"W must be (n, rank) and H (rank, m), not {W.shape} and {H.shape}.")
    for name, factor in (("W", W), ("H", H)):
        if not (np.isfinite(factor) & (factor >= 0)).all():
            raise InputError(f"{name} has a negative, missing or infinite entry.")
    if (empty := np.flatnonzero(~(W.any(axis=0) & H.any(axis=1)))).size:
        raise InputError(f"The component at index {empty[0]} is zero: remove it first.")
    return W, H


def _judge(W: NDArray, H: NDArray, rng: np.random.Generator) -> Uniqueness:
    nested = "one component is non-zero wherever another is, so they can trade a part"
    if traded := _trade(W, H):
        return Uniqueness("not unique", f"in W, {nested}", *traded)
    if traded := _trade(H.T, W.T):
        return Uniqueness("not unique", f"in H, {nested}", traded[1].T, traded[0].T)
    if min(np.linalg.matrix_rank(W), np.linalg.matrix_rank(H)) < len(H):
        return Uniqueness("undecided", "the components outnumber the rank of their product")
    if _has_pure_rows(W) and _has_pure_rows(H.T):
        return Uniqueness("unique", "every component has a row and a column to itself")
    # The theorem needs both factors scattered under one scaling of the components.
    for scale in (np.ones(len(H)), H.sum(axis=1), 1 / W.sum(axis=0)):
        if _is_scattered(W * scale) and _is_scattered(H.T / scale):
            return Uniqueness("unique", "both factors are sufficiently scattered")
    for other in chain(_nearby(W, H, rng), rotations(W, H, 2, rng)):
        if _same_product((W, H), other) and _distance(H, other[1]) > DISTINCT:
            return Uniqueness("not unique", "a search found a second factorization", *other)
    return Uniqueness("undecided", "no theorem applies, and a search found no second factorization")


def _trade(W: NDArray, H: NDArray) -> Factors | None:
    """Other factors, if the support of one column of W lies within another's."""
    with np.errstate(divide="ignore", invalid="ignore"):
        room = np.array([np.nanmin(W / column[:, None], axis=0) for column in W.T])
    np.fill_diagonal(room, 0)
    a, c = np.unravel_index(room.argmax(), room.shape)
    if not room[a, c] > 0:
        return None
    W, H = W.copy(), H.copy()
    W[:, c] -= room[a, c] * 0.9 * W[:, a]
    H[a] += room[a, c] * 0.9 * H[c]
    return W, H


def _has_pure_rows(W: NDArray) -> bool:
    return bool(W[np.count_nonzero(W, axis=1) == 1].any(axis=0).all())


def _is_scattered(W: NDArray) -> bool:
    """Whether W's rows, scaled to sum to 1, surround the simplex's inscribed ball.

    Their hull may touch the ball only with the simplex's own sides. A subset of rows can show it.
    """
    from scipy.linalg import null_space
    from scipy.spatial import ConvexHull, QhullError

    rank = W.shape[1]
    if _has_pure_rows(W):
        return True
    if not 3 <= rank <= MOST_HULL_RANK:
        return False
    points = np.unique(W / W.sum(axis=1, keepdims=True), axis=0)
    points = points[np.argsort(-np.sum(points**2, axis=1))[:MOST_HULL_POINTS]]
    plane = null_space(np.ones((1, rank)))
    try:
        sides = ConvexHull(points @ plane).equations
    except QhullError:  # flat, or too nearly so to prove anything
        return False
    clearance = -sides[:, -1] * np.sqrt(rank * (rank - 1))
    own = (-sides[:, :-1] @ plane.T).max(axis=1) > np.sqrt(1 - 1 / rank) - 1e-14
    return bool(np.all(clearance > np.where(own, 1 - ZERO, 1 + ZERO)))


def _nearby(W: NDArray, H: NDArray, rng: np.random.Generator) -> Iterator[Factors]:
    """Candidates from nudging the factors, which return to where they were if they are rigid."""
    if (rank := len(H)) <= MOST_ROTATED:
        for size in np.geomspace(0.05, 1, 10):
            Q = np.eye(rank) + rng.normal(0, size / np.sqrt(rank), (rank, rank))
            yield rotate(W @ Q, np.linalg.solve(Q, H))


def _same_product(first: Factors, second: Factors) -> bool:
    """Compared within the span of both H's, which is exact and never forms an n x m array."""
    basis = np.linalg.qr(np.vstack([first[1], second[1]]).T)[0]
    return relative_error(first[0] @ (first[1] @ basis), second[0], second[1] @ basis) < 1e-12


def _distance(H: NDArray, other: NDArray) -> float:
    """How far the most changed row of `other` points from every row of H."""
    return float(np.sqrt(max(2 - 2 * (unit_rows(other) @ unit_rows(H).T).max(axis=1).min(), 0)))
