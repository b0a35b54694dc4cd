"""The linear mixing model, X ≈ amounts @ spectra, for spectra that are given."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.fitting.transform import project

_BLOCK = 2**16  # values that stay in the cache


def amounts(X: NDArray, spectra: NDArray, **options: Any) -> NDArray:
    """Non-negative least squares, in the coordinates of the spectra's own span."""
    basis = np.linalg.qr(spectra.T).Q
    inside = (X @ basis.astype(X.dtype)).astype(np.float64)
    return project(inside, spectra @ basis, allow_negative=True, warn=False, **options)


def distances(X: NDArray, W: NDArray, H: NDArray) -> NDArray:
    """The norm of each row of X - W @ H."""
    W, H = W.astype(X.dtype), H.astype(X.dtype)
    gaps = (X[rows] - W[rows] @ H for rows in blocks(X))
    return np.sqrt(np.concatenate([np.vecdot(gap, gap) for gap in gaps]), dtype=np.float64)


def blocks(X: NDArray) -> list[slice]:
    """Runs of rows whose intermediate results never reach main memory."""
    step = max(1, _BLOCK // X.shape[1])
    return [slice(start, start + step) for start in range(0, len(X), step)]


def thinned(X: NDArray, most: int) -> NDArray:
    """Evenly spaced rows, as a view."""
    return X[:: -(-len(X) // most)]


def some_rows(X: NDArray, most: int, rng: np.random.Generator) -> NDArray:
    """Random rows, in their order."""
    return X if len(X) <= most else X[np.sort(rng.choice(len(X), most, replace=False))]
