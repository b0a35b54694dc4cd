"""A sparse X, kept by rows and, once that is needed, by columns."""

import weakref
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.data.dense import Dense
from partwise.data.matrix import KULLBACK_LEIBLER, SQUARED_ERROR, Matrix, Products, row_sums
from partwise.data.statistics import MOST_TASKS, gram
from partwise.kernels.blas import serial_blas
from partwise.kernels.packing import register_width, round_up, table
from partwise.kernels.sparse import GROUP, sparse_pass, sparse_product
from partwise.kernels.threads import run, thread_limit
from partwise.kernels.transposition import count_columns, sort_by_column
from partwise.losses import Beta

_ENTRY_WORK = 64  # the cost of reaching a stored entry, in multiply-adds
_MOST_REGISTERS = 4  # for one row's sums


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
            Q = _weigh(row_sums(_weigh(Q_factor, v)), u)
            sums = [np.add.reduce(_weigh(F, w), axis=1) for F, w in ((A, u), (B, v))]
            return Q, float(np.dot(*(s.astype(float) for s in sums)))
        with serial_blas():
            Q = _weigh(_weigh(Q_factor, v) @ B.T @ A, u)
        if not with_loss:
            return Q, 0.0
        grams = [gram(F if w is None else F * np.sqrt(w)) for F, w in ((A, u), (B, v))]
        return Q, float(np.sum(grams[0] * grams[1], dtype=float)) / 2


def _weigh(factor: NDArray, weights: NDArray | None) -> NDArray:
    return factor if weights is None else factor * weights


@dataclass(frozen=True, eq=False)
class Sparse(Matrix):
    shape: tuple[int, int]
    dtype: np.dtype
    loss: Beta
    starts: NDArray
    indices: NDArray
    values: NDArray  # times `scale` on the way in; NaN in the gaps
    weights: NDArray | None  # one for each value
    scale: float
    zeros: Zeros | None  # None if only the stored entries are observed
    is_complete: bool
    transpose_of: "weakref.ref[Sparse] | None" = None  # weak, so that no cycle delays freeing both

    @classmethod
    def pack(
        cls,
        X: Any,
        weights: NDArray | None,
        zeros: Zeros | None,
        loss: Beta,
        dtype: Any,
        scale: float,
        *,
        has_gaps: bool,
    ) -> "Sparse":
        """Pack scale * X, a canonical CSR matrix, sharing its arrays where their types allow."""
        values = X.data
        if values.dtype not in (dtype, np.float32) or not 1e-9 < scale < 1e9:
            values, scale = (
                np.multiply(values, scale, out=np.empty(len(values), dtype), dtype=float),
                1.0,
            )
        if loss.beta <= 0:
            values = np.where(values == 0, np.nan, values)
        indices = X.indices.astype(np.int32, copy=False).view(np.uint32)
        is_complete = zeros is not None and weights is None and not has_gaps
        weights = None if weights is None else _entries(weights.astype(dtype))
        starts = X.indptr.astype(np.int64)
        return cls(
            X.shape,
            np.dtype(dtype),
            loss,
            starts,
            _entries(indices),
            _entries(values),
            weights,
            scale,
            zeros,
            is_complete,
        )

    @property
    def cost(self) -> int:  # type: ignore[override]
        return 2 * len(self.values)

    @property
    def T(self) -> "Sparse":
        original = self.transpose_of() if self.transpose_of else None
        return self._transposed if original is None else original

    @cached_property
    def _transposed(self) -> "Sparse":
        bounds, work = self._split(thread_limit()), _ENTRY_WORK * len(self.values)
        counts = np.zeros((len(bounds) - 1, self.shape[1]), np.uint64)
        run(count_columns, work, self.indices, self.starts[bounds], counts)
        starts = np.zeros(self.shape[1] + 1, np.uint64)
        np.cumsum(counts.sum(axis=0), out=starts[1:])
        places = np.cumsum(counts, axis=0) - counts + starts[:-1]
        stored = self.starts[-1]
        rows = np.empty_like(self.indices[:stored])

        def by_column(values: NDArray) -> NDArray:
            out = np.empty_like(values[:stored])
            run(
                sort_by_column,
                work,
                self.starts,
                self.indices,
                values,
                bounds,
                places.copy(),
                rows,
                out,
            )
            return _entries(out)

        return replace(
            self,
            shape=self.shape[::-1],
            starts=starts.view(np.int64),
            values=by_column(self.values),
            weights=None if self.weights is None else by_column(self.weights),
            indices=_entries(rows),
            zeros=self.zeros and self.zeros.T,
            transpose_of=weakref.ref(self),
        )

    def cross(self, B: NDArray) -> NDArray:
        if not self.is_complete:
            return super().cross(B)
        registers = -(-len(B) // register_width(self.dtype))
        rounds = -(-registers // _MOST_REGISTERS)
        lanes = -(-registers // rounds) * register_width(self.dtype)
        out = np.empty((len(B), self.shape[0]), self.dtype)
        arrays = (
            self.starts,
            self.indices,
            self.values,
            self.scale,
            self._bounds,
            table(B, lanes),
            out,
        )
        run(sparse_product(lanes), len(self.values) * (_ENTRY_WORK + len(B)), *arrays)
        return out

    def products(
        self,
        loss: Any,
        A: NDArray,
        B: NDArray,
        P_factor: NDArray,
        Q_factor: NDArray,
        with_loss: bool,
    ) -> Products:
        kernel = sparse_pass(*loss.formula, not self.is_complete, self._width(loss, A, P_factor))
        corrected = Q_factor[:0] if self.is_complete else Q_factor
        P, Q, value = self._run(kernel, loss.beta, A, B, P_factor, corrected, with_loss)
        if self.zeros is None:
            return P, Q, value
        Q_zeros, value_zeros = self.zeros.products(loss, A, B, Q_factor, with_loss)
        if self.is_complete:
            return P, Q_zeros, value + value_zeros
        Q += Q_zeros
        # Where gaps take away a whole sum, what is left of it is rounding.
        Q[64 * np.finfo(self.dtype).eps * Q_zeros > Q] = 0
        return P, Q, value + value_zeros

    def _width(self, loss: Beta, A: NDArray, P_factor: NDArray) -> int:
        """The width to compile for, or 0. Each takes seconds, so only counts get their own."""
        lanes = register_width(self.dtype)
        is_common = loss == KULLBACK_LEIBLER and self.is_complete and self.dtype == np.float32
        is_narrow = len(A) == len(P_factor) <= 2 * lanes
        return round_up(len(A), lanes) if is_common and is_narrow else 0

    def _split(self, tasks: int) -> NDArray:
        """Bounds of rows that share the work evenly, and fall on whole registers."""
        lanes = register_width(self.dtype)
        work = self.starts[::lanes] + GROUP * np.arange(0, len(self.starts), lanes)
        cuts = np.searchsorted(work, np.arange(tasks) * (work[-1] / tasks)) * lanes
        return np.append(cuts, self.shape[0])

    @cached_property
    def _bounds(self) -> NDArray:
        return self._split(min(MOST_TASKS, 1 + len(self.values) // 4096))

    def _run(
        self,
        kernel: Any,
        beta: float,
        A: NDArray,
        B: NDArray,
        P_factor: NDArray,
        Q_factor: NDArray,
        with_loss: bool,
    ) -> Products:
        lanes = register_width(self.dtype)
        other = table(B, lanes)
        tables = [other if factor is B else table(factor, lanes) for factor in (P_factor, Q_factor)]
        outs = [
            np.empty((len(factor), self.shape[0]), self.dtype) for factor in (P_factor, Q_factor)
        ]
        weights = _entries(np.empty(0, self.dtype)) if self.weights is None else self.weights
        losses = np.empty(len(self._bounds) - 1)
        work = len(self.values) * (_ENTRY_WORK + len(A) + len(P_factor) + len(Q_factor))
        run(
            kernel, work, self.starts, self.indices, self.values, weights, self.scale, self._bounds,
            A, other, beta, self.zeros is not None, with_loss, *tables, *outs, losses,
        )  # fmt: skip
        return outs[0], outs[1], float(losses.sum())


def _entries(array: NDArray) -> NDArray:
    """Read-only, as a caller's may be, so that one kernel serves all."""
    array = np.ascontiguousarray(array).view()
    array.flags.writeable = False
    return array
