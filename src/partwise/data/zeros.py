"""What the zeros of a sparse X add to its statistics, found without visiting them if possible."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from partwise.data.dense import Dense
from partwise.data.matrix import KULLBACK_LEIBLER, SQUARED_ERROR, row_sums
from partwise.data.statistics import gram
from partwise.kernels.blas import serial_blas
from partwise.losses import Beta


@dataclass(frozen=True, eq=False)
class Zeros:
    """The unstored entries, where they are zeros and not gaps, with their weights if any."""

    weights: NDArray | None  # (n, 1) or (1, m)

    @property
    def T(self) -> "Zeros":
        return Zeros(None if self.weights is None else self.weights.T)

    def products(
        self, loss: Beta, A: NDArray, B: NDArray, Q_factor: NDArray, with_loss: bool
    ) -> tuple[NDArray, float]:
        """Q_factor @ Q.T and the loss, were every entry of X zero."""
        if loss not in (SQUARED_ERROR, KULLBACK_LEIBLER):
            zeros = Dense.of_zeros((A.shape[1], B.shape[1]), self.weights, loss, A.dtype)
            return zeros.products(loss, A, B, B[:0], Q_factor, with_loss)[1:]
        by_row = self.weights is not None and self.weights.shape[1] == 1
        u, v = (self.weights, None) if by_row else (None, self.weights)
        u = None if u is None else u.T
        if loss == KULLBACK_LEIBLER:
            sums = row_sums(_weigh(Q_factor, v))
            if not with_loss:
                return _weigh(sums, u), 0.0
            own, other = row_sums(_weigh(A, u)), sums if Q_factor is B else row_sums(_weigh(B, v))
            return _weigh(sums, u), float(np.einsum("ai,ai", own, other, dtype=float))
        with serial_blas():
            Q = _weigh(_weigh(Q_factor, v) @ B.T @ A, u)
        if not with_loss:
            return Q, 0.0
        grams = [gram(F if w is None else F * np.sqrt(w)) for F, w in ((A, u), (B, v))]
        return Q, float(np.sum(grams[0] * grams[1], dtype=float)) / 2


def _weigh(factor: NDArray, weights: NDArray | None) -> NDArray:
    return factor if weights is None else factor * weights
