"""A sparse X, kept by rows and, once that is needed, by columns."""

import weakref
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.caching import cached_property
from partwise.data.matrix import KULLBACK_LEIBLER, SQUARED_ERROR, Matrix, Products
from partwise.data.statistics import MOST_TASKS
from partwise.data.zeros import Zeros
from partwise.kernels.packing import register_width, round_up, table
from partwise.kernels.sparse import GROUP, sparse_pass, sparse_product
from partwise.kernels.survey import survey
from partwise.kernels.threads import run, thread_limit
from partwise.kernels.transposition import count_columns, sort_by_column
from partwise.losses import Beta

_ENTRY_WORK = 64  # the cost of reaching a stored entry, in multiply-adds
_MOST_REGISTERS = 4  # for one row's sums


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
        if values.dtype not in (dtype, np.float32) or not 1e-6 < scale < 1e6:
            values = np.multiply(values, scale, out=np.empty(len(values), dtype), dtype=float)
            scale = 1.0
        if loss.beta <= 0:
            values = np.where(values == 0, np.nan, values)
        indices = X.indices.astype(np.int32, copy=False).view(np.uint32)
        is_complete = zeros is not None and weights is None and not has_gaps
        weights = None if weights is None else _entries(weights.astype(dtype))
        arrays = X.indptr.astype(np.int64), _entries(indices), _entries(values), weights
        return cls(X.shape, np.dtype(dtype), loss, *arrays, scale, zeros, is_complete)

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
        rows = np.empty_like(self.indices)

        def by_column(values: NDArray) -> NDArray:
            out = np.empty_like(values)
            entries = self.starts, self.indices, values
            run(sort_by_column, work, *entries, bounds, places.copy(), rows, out)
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
        arrays = self.starts, self.indices, self.values, self.scale, self._bounds
        run(
            sparse_product(lanes),
            len(self.values) * (_ENTRY_WORK + len(B)),
            *arrays,
            table(B, lanes),
            out,
        )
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
        Q[64 * np.finfo(self.dtype).eps * np.abs(Q_zeros) > np.abs(Q)] = 0
        return P, Q, value + value_zeros

    def divergence(self, A: NDArray, B: NDArray) -> float:
        if not (self.is_complete and self.loss == SQUARED_ERROR):
            return super().divergence(A, B)
        squares = survey(self.values.astype(self.dtype, copy=False)).squares * self.scale**2
        return self.quadratic(B).loss(A, squares)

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
