"""How concentrated each component is."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from partwise.models.scaling import unit_rows


def sparseness(rows: ArrayLike) -> NDArray:
    """Hoyer's sparseness of each row: 0 if its entries are all equal, 1 if at most one is not 0."""
    magnitudes = unit_rows(np.abs(np.atleast_2d(np.asarray(rows, float))))
    root = np.sqrt(magnitudes.shape[1])
    if root == 1:
        return np.ones(len(magnitudes))
    return ((root - magnitudes.sum(axis=1)) / (root - 1)).clip(0, 1)
