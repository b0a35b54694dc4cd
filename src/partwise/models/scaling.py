"""The sizes of components, found without squaring numbers that could leave the range."""

import numpy as np
from numpy.typing import NDArray


def row_sizes(H: NDArray) -> NDArray:
    """Each row's greatest size as a column, or 1 for a row of zeros."""
    sizes = np.abs(H).max(axis=1, keepdims=True)
    return np.where(sizes > 0, sizes, 1)


def unit_rows(H: NDArray) -> NDArray:
    """H with each row that is not zero scaled to length 1."""
    H = H / row_sizes(H)
    return H / np.sqrt(np.maximum(np.einsum("aj,aj->a", H, H), 1))[:, None]


def largest_first(W: NDArray, H: NDArray) -> NDArray:
    """The order of the components by their size in W @ H."""
    W, H = (F / (np.abs(F).max() or 1) for F in (W, H))
    return np.argsort(-np.einsum("ia,ia->a", W, W) * np.einsum("aj,aj->a", H, H), kind="stable")
