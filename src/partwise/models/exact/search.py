"""Searches for an exact factorization of a given inner size. A failure proves nothing."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from partwise.kernels.relaxation import LANES, relax
from partwise.kernels.threads import run
from partwise.models.exact.newton import polish, rotate
from partwise.models.exact.scaling import Factors, balance
from partwise.starts.spa import successive_projection

MOST_UNKNOWNS = 4000  # entries of W and H, which polishing puts in one dense system
MOST_ROTATED = 40  # the rank, whose square is the size of that system when rotating

TEAMS, SWEEPS, TEMPERATURE = 2, 60, 0.3
ROUNDS, ROUNDS_WORK = 1000, 4e6  # at effort 1; fewer where rounds x n x m x rank would be more
ROTATIONS = 10
PROMISING = 1e-3  # the weighted relative error from which polishing is worth its cost


def rotations(W: NDArray, H: NDArray, effort: float, rng: np.random.Generator) -> Iterator[Factors]:
    """Candidates with the product of W and H (any signs) and its rank as their inner size."""
    if not 1 < len(H) <= MOST_ROTATED:
        return
    for attempt in range(int(np.ceil(ROTATIONS * effort))):
        left, right = (H.T, W.T) if attempt % 2 else (W, H)
        # Start from rows of the product that are far apart; the jitter varies which ones.
        jitter = rng.uniform(1 / (1 + attempt // 2), 1, (len(left), 1))
        directions = np.linalg.qr(left)[0] / (left @ right.sum(axis=1))[:, None]
        Q = left[successive_projection(directions * jitter, len(H), faint=np.inf)]
        left, right = rotate(left @ np.linalg.pinv(Q), Q @ right)
        yield (right.T, left.T) if attempt % 2 else (left, right)


def annealed(X: NDArray, rank: int, effort: float, rng: np.random.Generator) -> Iterator[Factors]:
    """Candidates from many chains, each of which keeps redrawing one component and refitting.

    Small entries weigh more. They are what separates an exact factorization from the many near
    misses, and plain squared error hardly sees them.
    """
    if sum(X.shape) * rank > MOST_UNKNOWNS:
        return
    rows, columns = balance(X)
    X = X / np.outer(rows, columns)
    weights = (X + max(X[X > 0].min(), 1e-3)) ** -1.5
    weights /= np.sum(weights * X**2)
    A, B = (rng.random((TEAMS, rank, size, LANES), np.float32) ** 3 for size in X.shape)
    B *= 2 / rank
    errors, threshold = np.full((TEAMS, LANES), np.inf, np.float32), PROMISING**2
    for _ in range(int(np.ceil(effort * min(ROUNDS, ROUNDS_WORK / (X.size * rank))))):
        new_A, new_B, new_errors = _redrawn(X, weights, A, B, rng)
        accept = new_errors < errors * np.exp(TEMPERATURE * rng.exponential(size=errors.shape))
        for old, new in ((A, new_A), (B, new_B)):
            np.copyto(old, new, where=accept[:, None, None])
        errors[accept] = new_errors[accept]
        team, lane = np.unravel_index(errors.argmin(), errors.shape)
        if errors[team, lane] < threshold:
            W, H = A[team, ..., lane].T.astype(float), B[team, ..., lane].astype(float)
            W, H = polish(X, weights, W, H)
            yield W * rows[:, None], H * columns
            # That was a near miss: ask for more next time, and make its chain move on.
            threshold, errors[team, lane] = max(threshold / 2, 1e-11), np.inf


def _redrawn(
    X: NDArray, weights: NDArray, A: NDArray, B: NDArray, rng: np.random.Generator
) -> tuple[NDArray, NDArray, NDArray]:
    """Copies of the chains with one component replaced and all refitted, and their errors."""
    teams, rank, m, lanes = B.shape
    A, B, errors = A.copy(), B.copy(), np.empty((teams, lanes), np.float32)
    team, lane = np.indices(errors.shape)
    component = rng.integers(rank, size=errors.shape)
    A[team, component, :, lane] = 0
    B[team, component, :, lane] = rng.random((teams, lanes, m), np.float32)
    X, weights = (np.ascontiguousarray(array, np.float32) for array in (X, weights))
    run(relax, errors.size * SWEEPS * X.size * rank, X, weights, A, B, SWEEPS, errors)
    return A, B, errors
