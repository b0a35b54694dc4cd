"""A dense X, packed once in panels along its longer side."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise.caching import cached_property
from partwise.data.matrix import KULLBACK_LEIBLER, Matrix, Products, row_sums
from partwise.data.statistics import MOST_TASKS, summed
from partwise.kernels.dense import dense_pass
from partwise.kernels.host import PANEL_BYTES
from partwise.kernels.packing import panel_width, panels, round_up
from partwise.kernels.products import ROWS
from partwise.kernels.threads import run
from partwise.losses import Beta

_TILE_BYTES = 8 << 10  # tiles of terms share the first-level cache with the factors
_FACTOR_BYTES = 32 << 10
_TASK_COLUMNS = 64
_PARTIAL_COLUMNS = 2048  # in all groups' sums together
_TASK_WORK = 400_000


@dataclass(frozen=True, eq=False)
class Dense(Matrix):
    shape: tuple[int, int]
    loss: Beta
    values: NDArray  # panels, with NaN in the gaps
    weights: NDArray  # panels; an axis of length 1 is broadcast
    is_complete: bool
    rows_in_lanes: bool

    @classmethod
    def pack(
        cls,
        X: NDArray,
        weights: NDArray | None,
        loss: Beta,
        dtype: Any,
        scale: float,
        *,
        has_gaps: bool,
    ) -> "Dense":
        """Pack scale * X. `weights` are two-dimensional, and broadcast to X's shape."""
        tall = X.shape[0] >= X.shape[1]
        values = panels(X if tall else X.T, dtype, scale)
        if loss.beta <= 0 and has_gaps:
            for panel in values:
                panel[panel == 0] = np.nan
        is_complete = weights is None and not has_gaps
        return cls(X.shape, loss, values, _pack_weights(weights, tall, dtype), is_complete, tall)

    @classmethod
    def of_zeros(
        cls, shape: tuple[int, int], weights: NDArray | None, loss: Beta, dtype: Any
    ) -> "Dense":
        """A matrix of zeros, in the memory of one panel."""
        tall = shape[0] >= shape[1]
        values = np.zeros((1, min(shape), panel_width(dtype)), dtype)
        return cls(shape, loss, values, _pack_weights(weights, tall, dtype), weights is None, tall)

    @property
    def dtype(self) -> np.dtype:  # type: ignore[override]
        return self.values.dtype

    @property
    def cost(self) -> int:  # type: ignore[override]
        return self.shape[0] * self.shape[1]

    @cached_property
    def T(self) -> "Dense":
        return replace(self, shape=self.shape[::-1], rows_in_lanes=not self.rows_in_lanes)

    def cross(self, B: NDArray) -> NDArray:
        if not self.is_complete:
            return super().cross(B)
        return self._run(dense_pass(), 2.0, B[:0], B[:0], B, B[:0], False)[0]

    def products(
        self,
        loss: Any,
        A: NDArray,
        B: NDArray,
        P_factor: NDArray,
        Q_factor: NDArray,
        with_loss: bool,
    ) -> Products:
        if self.is_complete and loss == KULLBACK_LEIBLER:  # Q is all ones
            kernel = dense_pass(*loss.formula, False)
            P, _, value = self._run(kernel, 1.0, A, B, P_factor, Q_factor[:0], with_loss)
            return P, row_sums(Q_factor), value
        kernel = dense_pass(*loss.formula, True)
        return self._run(kernel, loss.beta, A, B, P_factor, Q_factor, with_loss)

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
        n, for_rows, dtype = self.shape[0], self.rows_in_lanes, self.values.dtype
        shape, model = (self.shape, (A, B)) if for_rows else (self.shape[::-1], (B, A))
        ranks = len(P_factor), len(Q_factor)
        cut = _cut(shape, self.values.shape[2], len(A), ranks, for_rows)
        losses = np.empty(cut.tasks)
        if for_rows:
            outs = [np.empty((1, k, n), dtype) for k in ranks]
        else:
            outs = [
                np.zeros((len(losses), round_up(k, ROWS), round_up(n, ROWS)), dtype) for k in ranks
            ]
        long, short, P, Q = [np.ascontiguousarray(F, dtype) for F in (*model, P_factor, Q_factor)]
        run(
            kernel, cut.work, self.values, self.weights, shape, long, short, beta, for_rows,
            with_loss, cut.task, cut.tile, P, Q, *outs, losses,
        )  # fmt: skip
        P, Q = [summed(out[:, :k, :n]) for out, k in zip(outs, ranks, strict=True)]
        return P, Q, sum(losses.ravel().tolist()) if with_loss else 0.0


class _Cut(NamedTuple):
    """How a pass is cut up. Shapes are in panels and columns."""

    work: int
    tasks: tuple[int, int]  # how many, each way
    task: tuple[int, int]
    tile: tuple[int, int]


@lru_cache
def _cut(
    shape: tuple[int, int], lanes: int, rank: int, ranks: tuple[int, int], for_rows: bool
) -> _Cut:
    """For a model of this `rank`, whose terms multiply factors of those `ranks`."""
    count, columns = -(-shape[0] // lanes), shape[1]
    work = count * lanes * columns * (rank + sum(ranks) + 8)
    wanted = min(1 + work // _TASK_WORK, MOST_TASKS)
    if for_rows:
        task, tile = (-(-count // wanted), columns), (1, _TILE_BYTES // PANEL_BYTES)
    else:  # each group of panels has sums of its own, so it is the columns that are cut finely
        groups = min(wanted, max(2, _PARTIAL_COLUMNS // columns))
        task = -(-count // groups), round_up(-(-columns * groups // wanted), _TASK_COLUMNS)
        most = min(max(_FACTOR_BYTES // (PANEL_BYTES * max(rank, *ranks)), 4), 8)
        tile = -(-task[0] // -(-task[0] // most)), ROWS if rank else _TASK_COLUMNS
    return _Cut(work, (-(-count // task[0]), -(-columns // task[1])), task, tile)


def _pack_weights(weights: NDArray | None, tall: bool, dtype: Any) -> NDArray:
    if weights is None:
        return np.ones((1, 1, panel_width(dtype)), dtype)
    weights = weights if tall else weights.T
    if len(weights) == 1:
        weights = np.repeat(weights, panel_width(dtype), axis=0)
    return panels(weights, dtype)
