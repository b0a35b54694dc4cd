"""X under a loss that is not compiled: the same sums, by NumPy, a cache-sized tile at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import partwise.sparse as sp
from partwise.caching import cached_property
from partwise.data.matrix import Matrix, Products
from partwise.losses import Loss

_TILE_ENTRIES = 1 << 15


@dataclass(frozen=True, eq=False)
class Tiled(Matrix):
    values: Any  # dense, or CSR
    weights: Any  # None, dense and broadcast to the values' shape, or CSR of the observed entries
    loss: Loss

    dtype = np.dtype(np.float64)
    is_complete = False

    @property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        return self.values.shape

    @property
    def cost(self) -> int:  # type: ignore[override]
        return self.shape[0] * self.shape[1]

    @cached_property
    def T(self) -> "Tiled":
        return Tiled(_transposed(self.values), _transposed(self.weights), self.loss)

    def products(
        self,
        loss: Loss,
        A: NDArray,
        B: NDArray,
        P_factor: NDArray,
        Q_factor: NDArray,
        with_loss: bool,
    ) -> Products:
        n, m = self.shape
        P_out, Q_out, value = np.empty((len(P_factor), n)), np.empty((len(Q_factor), n)), 0.0
        step = max(1, _TILE_ENTRIES // m)
        for start in range(0, n, step):
            rows = slice(start, start + step)
            x, y = _tile(self.values, rows), A[:, rows].T @ B
            w = ~np.isnan(x) * (1.0 if self.weights is None else _tile(self.weights, rows))
            with np.errstate(all="ignore"):
                P, Q = (np.where(w > 0, w * term, 0) for term in loss.terms(x, y))
                P_out[:, rows], Q_out[:, rows] = P_factor @ P.T, Q_factor @ Q.T
                if with_loss:
                    value += float(np.sum(w * loss.divergence(x, y), where=w > 0))
        return P_out, Q_out, value


def _transposed(array: Any) -> Any:
    if array is None:
        return None
    return array.T.tocsr() if sp.issparse(array) else array.T


def _tile(array: Any, rows: slice) -> NDArray:
    tile = array if array.shape[0] == 1 else array[rows]
    return np.asarray(tile.toarray() if sp.issparse(tile) else tile, float)
