"""The model at the stored entries of a sparse matrix, without forming the rest of it."""

import numpy as np
from numpy.typing import NDArray

from partwise.kernels.board import claimed
from partwise.kernels.host import REGISTER_BYTES
from partwise.kernels.jit import kernel
from partwise.kernels.memory import load
from partwise.kernels.packing import round_up
from partwise.kernels.threads import run
from partwise.kernels.vector import register_lanes, total, zeros

_TASK_ROWS = 32


def model_at(A: NDArray, B: NDArray, starts: NDArray, indices: NDArray) -> NDArray:
    """A.T @ B at the entries of a CSR pattern, in single precision."""
    width = round_up(len(A), REGISTER_BYTES // 4)
    rows, columns = (np.zeros((factor.shape[1], width), np.float32) for factor in (A, B))
    rows[:, : len(A)], columns[:, : len(B)] = A.T, B.T
    out = np.empty(len(indices), np.float32)
    pattern = starts.astype(np.int64, copy=False), indices.astype(np.int32, copy=False)
    run(_dot_products, len(out) * (width + 16), rows, columns, *pattern, out)
    return out


@kernel
def _dot_products(
    board: NDArray, rows: NDArray, columns: NDArray, starts: NDArray, indices: NDArray, out: NDArray
) -> None:
    lanes = register_lanes(rows)
    for task in claimed(board, -(-len(rows) // _TASK_ROWS)):
        for row in range(task * _TASK_ROWS, min((task + 1) * _TASK_ROWS, len(rows))):
            for entry in range(starts[row], starts[row + 1]):
                column, sums = np.int64(indices[entry]), zeros(rows, lanes)
                for a in range(0, rows.shape[1], lanes):
                    sums += load(rows, (row, a), lanes) * load(columns, (column, a), lanes)
                out[entry] = total(sums)
