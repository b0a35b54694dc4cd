"""What one look at a matrix's numbers can tell."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise.kernels.board import claimed
from partwise.kernels.elementwise import maximum, minimum, where
from partwise.kernels.jit import kernel
from partwise.kernels.memory import load_part, scratch, store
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

    @classmethod
    def of_parts(cls, parts: Iterable[Sequence[float]]) -> "Survey":
        total, least, greatest, nonzeros, negatives, gaps, squares = zip(*parts, strict=True)
        counts = int(sum(nonzeros)), int(sum(negatives)), int(sum(gaps))
        return cls(sum(total), min(least), max(greatest), *counts, sum(squares))


def survey(numbers: NDArray) -> Survey:
    """Survey a contiguous array of float32 or float64."""
    flat = numbers.ravel(order="K").view()
    flat.flags.writeable = False
    found = np.zeros((max(1, -(-flat.size // _TASK)), len(Survey._fields)))
    run(_survey, 16 * flat.size, flat, found)
    return Survey.of_parts(found.tolist())


@kernel
def _survey(board: NDArray, numbers: NDArray, found: NDArray) -> None:
    lanes = panel_lanes(numbers)
    zero, ends = zeros(numbers, lanes), scratch(found, (2, lanes))
    for task in claimed(board, len(found)):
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
            found[task, 0] += total(sizes)
            for slot, vector in enumerate((nonzeros, negatives, gaps, squares)):
                found[task, 3 + slot] += total(vector)
        store(ends, (0, 0), least)
        store(ends, (1, 0), greatest)
        found[task, 1] = np.inf
        for lane in range(lanes):
            found[task, 1] = min(found[task, 1], ends[0, lane])
            found[task, 2] = max(found[task, 2], ends[1, lane])
