"""Running medians of many rows at once, one row to a lane. SciPy takes the rows one by one."""

import numpy as np
from numpy.typing import NDArray

from partwise.kernels.elementwise import maximum, minimum, where
from partwise.kernels.jit import kernel
from partwise.kernels.memory import load, scratch, store
from partwise.kernels.packing import register_width, table
from partwise.kernels.vector import register_lanes


def running_medians(rows: NDArray, reach: int) -> NDArray:
    """The median of the entries within `reach` of each, along rows mirrored at their ends."""
    count, length = rows.shape
    lanes = table(rows.astype(np.float32, copy=False), register_width(np.float32))[0]
    places = np.arange(-reach, length + reach) % (2 * length)
    medians = np.empty((length, lanes.shape[1]), np.float32)
    _slide(lanes, np.minimum(places, 2 * length - 1 - places), medians)
    return medians.T[:count]


@kernel
def _slide(values: NDArray, places: NDArray, medians: NDArray) -> None:
    """Keep the window sorted: with no branch, drop the oldest value and insert the newest."""
    lanes, size = register_lanes(values), len(places) - len(medians) + 1
    window = scratch(values, (size + 1, lanes))
    for row in range(0, values.shape[1], lanes):
        window[:] = np.inf
        for step in range(len(places)):
            newest = load(values, (places[step], row), lanes)
            oldest = load(values, (places[max(step - size, 0)], row), lanes)
            if step < size:
                oldest = load(window, (size, 0), lanes)
            lower = minimum(newest, -np.inf)
            for slot in range(size):
                kept = load(window, (slot, 0), lanes)
                kept = where(kept < oldest, kept, load(window, (slot + 1, 0), lanes))
                store(window, (slot, 0), minimum(maximum(lower, newest), kept))
                lower = kept
            if step >= size - 1:
                store(medians, (step - size + 1, row), load(window, (size // 2, 0), lanes))
