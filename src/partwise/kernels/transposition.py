"""A counting sort that turns compressed rows into compressed columns, on several threads."""

from numpy.typing import NDArray

from partwise.kernels.board import claimed
from partwise.kernels.jit import kernel
from partwise.kernels.memory import item


@kernel
def count_columns(board: NDArray, indices: NDArray, cuts: NDArray, counts: NDArray) -> None:
    """Count the entries of each column, between each pair of `cuts`."""
    for task in claimed(board, len(counts)):
        tally = counts[task]
        for entry in range(cuts[task], cuts[task + 1]):
            tally[item(indices, (entry,))] += 1


@kernel
def sort_by_column(
    board: NDArray,
    starts: NDArray,
    indices: NDArray,
    values: NDArray,
    bounds: NDArray,
    places: NDArray,
    rows: NDArray,
    sorted_values: NDArray,
) -> None:
    """Move each entry to the next of its task's `places` for its column."""
    for task in claimed(board, len(places)):
        following = places[task]
        for row in range(bounds[task], bounds[task + 1]):
            for entry in range(starts[row], starts[row + 1]):
                column = item(indices, (entry,))
                place = following[column]
                following[column] = place + 1
                rows[place], sorted_values[place] = row, item(values, (entry,))
