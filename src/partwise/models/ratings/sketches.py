"""Summaries of a CSR matrix whose unstored entries are unknown."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.data import observe
from partwise.data.weights import with_values
from partwise.starts.svd import leading_triplets

PATTERNS = 40  # singular vectors of which entries exist
SHRINKAGE = 5  # an offset is estimated as if its line had so many more entries at zero
START_SPREAD = 0.3


def shrunken_offsets(X: Any) -> list[NDArray]:
    """An offset for each row and one for each column, whose sums approximate the entries."""
    entries, offsets = X.tocoo(), [np.zeros(size) for size in X.shape]
    for side in 5 * (1, 0):
        own, other = entries.coords[side], entries.coords[1 - side]
        sums = np.bincount(own, entries.data - offsets[1 - side][other], X.shape[side])
        offsets[side] = sums / (np.bincount(own, minlength=X.shape[side]) + SHRINKAGE)
    return offsets


def spectral_start(X: Any, rank: int, rng: np.random.Generator) -> list[NDArray]:
    """Factors of any sign, from the singular vectors of what offsets leave. There may be fewer.

    From a random start, learnt priors shrink the factors before they have found anything.
    """
    entries, (of_rows, of_columns) = X.tocoo(), shrunken_offsets(X)
    rest = with_values(X, entries.data - of_rows[entries.row] - of_columns[entries.col])
    return [START_SPREAD * V * np.sqrt(V.shape[1]) for V in _singular_vectors(rest, rank, rng)]


def entry_patterns(X: Any, rng: np.random.Generator) -> list[NDArray]:
    """Singular vectors of the normalised pattern of entries, for the rows and for the columns."""
    roots = [np.sqrt(np.maximum(np.diff(M.indptr), 1)) for M in (X, X.T.tocsr())]
    vectors = _singular_vectors(_existence(X).multiply(1 / roots[1]), PATTERNS, rng)
    # Scaled so that the other side's descriptions are about 1 in size.
    scaled = zip(vectors, roots, X.shape[::-1], strict=True)
    return [(V * np.sqrt(others) / root).astype(np.float32) for V, root, others in scaled]


def described(X: Any, patterns: NDArray, fewest: NDArray) -> NDArray:
    """(n, patterns + 2): a constant, how many entries each row has, and which."""
    activity = np.log1p(np.maximum(np.diff(X.indptr), fewest))
    columns = np.ones((X.shape[0], 1)), activity[:, None], _existence(X) @ patterns.T
    return np.hstack(columns, dtype=np.float32)


def _existence(X: Any) -> Any:
    """One for each stored entry, over the root of the number in its row."""
    counts = np.diff(X.indptr)
    return with_values(X, np.repeat(np.maximum(counts, 1) ** -0.5, counts).astype(np.float32))


def _singular_vectors(X: Any, count: int, rng: np.random.Generator) -> list[NDArray]:
    matrix = observe(X, allow_negative=True).pack(np.float32)
    vectors = leading_triplets(matrix, min(count, *X.shape), rng)
    return [V / (np.linalg.norm(V, axis=1, keepdims=True) + 1e-30) for V in vectors]
