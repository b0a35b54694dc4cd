"""Rows as shares of their totals."""

import numpy as np
from numpy.typing import NDArray


def proportions(rows: NDArray) -> NDArray:
    """Each row scaled to sum to 1. A row of zeros stays one."""
    totals = rows.sum(axis=1, keepdims=True)
    return rows / np.where(totals > 0, totals, 1)
