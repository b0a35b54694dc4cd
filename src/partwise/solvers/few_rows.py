"""The exact weights of a few rows, where the other factor is held."""

import numpy as np
from numpy.typing import NDArray

from partwise.data import Observations
from partwise.data.matrix import KULLBACK_LEIBLER
from partwise.kernels.newton import newton
from partwise.kernels.threads import run
from partwise.losses import Beta

_CONVEX_STEPS, _OTHER_STEPS = 10, 40  # that a row usually takes
# A fit of all rows together costs at least these multiply-adds, and these passes over H.
_OVERHEAD, _PASSES = 1.2e8, 50


def newton_weights(observed: Observations, H: NDArray) -> NDArray | None:
    """The W >= 0 that brings W @ H closest to X, or None if a fit of all rows would be quicker."""
    loss, X, (rows, columns), rank = observed.loss, observed.values, observed.shape, len(H)
    # Under KL all the zeros of a sparse X act as a single column, since their loss is linear.
    lumps = observed.is_sparse and (observed.stored_only or loss == KULLBACK_LEIBLER)
    columns = min(columns, observed.stored + 1) if lumps else columns
    # Below beta 0 the loss levels off as the model grows, so a long step can strand it there.
    if not isinstance(loss, Beta) or loss.beta < 0 or observed.weights is not None:
        return None
    steps = _CONVEX_STEPS if loss.beta >= 1 else _OTHER_STEPS
    if (work := rows * steps * rank**2 * (columns + 8 * rank)) > _OVERHEAD + _PASSES * H.size:
        return None
    sizes = np.add.reduce(H, axis=1, keepdims=True, dtype=float) / H.shape[1] + 1e-300
    if observed.is_sparse:
        X, H = _dense(observed, H, lumps)
    W = np.empty((rows, rank))
    X, B = np.divide(X, observed.scale, dtype=float, order="C"), np.divide(H, sizes, order="C")
    run(newton(*loss.formula), work, X, B, loss.beta, W)
    W *= observed.scale / sizes.T
    return W.astype(observed.dtype, copy=False) if np.isfinite(W.sum()) else None


def _dense(observed: Observations, H: NDArray, lumps: bool) -> tuple[NDArray, NDArray]:
    """A sparse X as an array, and H. If it `lumps`, one last column stands for all empty ones."""
    X = observed.values
    if not lumps:
        return X.toarray(), H
    used, places = np.unique(X.indices, return_inverse=True)
    values = np.full((X.shape[0], len(used) + 1), np.nan if observed.stored_only else 0.0)
    values[np.repeat(np.arange(X.shape[0]), np.diff(X.indptr)), places] = X.data
    is_empty = np.ones(X.shape[1], H.dtype)
    is_empty[used] = 0
    return values, np.column_stack([H[:, used], np.einsum("aj,j->a", H, is_empty)])
