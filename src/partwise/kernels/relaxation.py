"""Many small weighted fits of one matrix at once, one in each lane of a vector.

The search for an exact factorization needs millions of sweeps over a matrix that is too small to
vectorise along, so it vectorises across attempts instead.
"""

from numpy.typing import NDArray

from partwise.kernels.board import claimed
from partwise.kernels.elementwise import maximum
from partwise.kernels.jit import inlined, kernel
from partwise.kernels.memory import item, load, scratch, store
from partwise.kernels.vector import zeros

LANES = 32
OVERSHOOT = 1.8  # any value below 2 descends; going past the minimum crosses flat valleys sooner


@inlined
def _residuals(X: NDArray, A: NDArray, B: NDArray, team: int, i: int, out: NDArray) -> None:
    for j in range(X.shape[1]):
        residual = zeros(out, LANES) + item(X, (i, j))
        for a in range(A.shape[1]):
            residual -= load(A, (team, a, i, 0), LANES) * load(B, (team, a, j, 0), LANES)
        store(out, (j, 0), residual)


@inlined
def _sweep(X: NDArray, weights: NDArray, A: NDArray, B: NDArray, team: int, row: NDArray) -> None:
    for i in range(X.shape[0]):
        _residuals(X, A, B, team, i, row)
        for a in range(A.shape[1]):
            slope, curvature = zeros(row, LANES), zeros(row, LANES) + 1e-12
            for j in range(X.shape[1]):
                b = load(B, (team, a, j, 0), LANES)
                weighted = b * item(weights, (i, j))
                slope += weighted * load(row, (j, 0), LANES)
                curvature += weighted * b
            old = load(A, (team, a, i, 0), LANES)
            new = maximum(old + OVERSHOOT * slope / curvature, 0)
            store(A, (team, a, i, 0), new)
            for j in range(X.shape[1]):
                change = (new - old) * load(B, (team, a, j, 0), LANES)
                store(row, (j, 0), load(row, (j, 0), LANES) - change)


@kernel
def relax(
    board: NDArray, X: NDArray, weights: NDArray, A: NDArray, B: NDArray, sweeps: int, out: NDArray
) -> None:
    """Improve A (teams, rank, n, LANES) and B (teams, rank, m, LANES) in place.

    `out` (teams, LANES) receives each attempt's weighted sum of squared errors.
    """
    row = scratch(A, (max(X.shape), LANES))
    for team in claimed(board, len(A)):
        for _ in range(sweeps):
            _sweep(X, weights, A, B, team, row)
            _sweep(X.T, weights.T, B, A, team, row)
        squares = zeros(row, LANES)
        for i in range(X.shape[0]):
            _residuals(X, A, B, team, i, row)
            for j in range(X.shape[1]):
                residual = load(row, (j, 0), LANES)
                squares += residual * residual * item(weights, (i, j))
        store(out, (team, 0), squares)
