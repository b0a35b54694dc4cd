"""What one look at a matrix's numbers can tell."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise.kernels.board import claimed
from partwise.kernels.elementwise import maximum, minimum, where
from partwise.kernels.jit import kernel
from partwise.kernels.memory import load_part, store
from partwise.kernels.packing import panel_width
from partwise.kernels.threads import run
from partwise.kernels.vector import panel_lanes, total, zeros

_RUN = 1 << 12  # short enough for single-precision sums
_TASK = 1 << 17


class Survey(NamedTuple):
    """The sum and range of the numbers' sizes, and how many there are of each kind."""

    total: float
    least: float  # zeros aside
    greatest: float
    nonzeros: int
    negatives: int
    gaps: int
    squares: float = 0.0  # their sum, which overflows long before the others do


def survey(numbers: NDArray) -> Survey:
    """Survey a contiguous array of float32 or float64."""
    flat = numbers.ravel(order="K").view()
    flat.flags.writeable = False
    tasks = max(1, -(-flat.size // _TASK))
    sums, ranges = np.zeros((tasks, 5)), np.empty((2, tasks, panel_width(flat.dtype)))
    run(_survey, 16 * flat.size, flat, sums, ranges)
    size, nonzeros, negatives, gaps, squares = sums.sum(axis=0).tolist()
    least, greatest = float(ranges[0].min()), float(ranges[1].max())
    return Survey(size, least, greatest, int(nonzeros), int(negatives), int(gaps), squares)


@kernel
def _survey(board: NDArray, numbers: NDArray, sums: NDArray, ranges: NDArray) -> None:
    lanes = panel_lanes(numbers)
    zero = zeros(numbers, lanes)
    for task in claimed(board, len(sums)):
        least, greatest = zero + np.inf, zero
        stop = min((task + 1) * _TASK, len(numbers))
        for start in range(task * _TASK, stop, _RUN):
            sizes = nonzeros = negatives = gaps = squares = zero
            for at in range(start, min(start + _RUN, stop), lanes):
                x = load_part(numbers, (at,), lanes)
                size = maximum(maximum(x, 0 - x), 0)  # NaN becomes 0
                sizes += size
                squares += size * size
                nonzeros = where(size > 0, nonzeros + 1, nonzeros)
                negatives = where(x < 0, negatives + 1, negatives)
                gaps = where(x == x, gaps, gaps + 1)
                least = where(size > 0, minimum(least, size), least)
                greatest = maximum(greatest, size)
            for slot, vector in enumerate((sizes, nonzeros, negatives, gaps, squares)):
                sums[task, slot] += total(vector)
        store(ranges, (0, task, 0), least)
        store(ranges, (1, task, 0), greatest)
