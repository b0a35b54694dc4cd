"""Exact non-negative least squares for many samples that share one Gram matrix.

Block principal pivoting (Kim and Park, 2011) guesses which entries are positive, solves for those,
and exchanges all that prove wrong. Each lane of a vector follows its own guess.
"""

from numpy.typing import NDArray

from partwise.kernels.board import claimed
from partwise.kernels.elementwise import Numbers, maximum, where
from partwise.kernels.jit import inlined, kernel
from partwise.kernels.memory import item, load, load_part, scratch, store, store_part
from partwise.kernels.updates import pair
from partwise.kernels.vector import panel_lanes, total, zeros

_CHANCES = 3  # exchanges that may fail to cut the wrong guesses, before they go one at a time
_ROUNDING = 1e-12  # of the largest cross product: a gradient this small is zero


@inlined
def _row(block: NDArray, a: int) -> Numbers:
    return load(block, (a, 0), panel_lanes(block))


@inlined
def _solve(gram: NDArray, cross: NDArray, chosen: NDArray, lower: NDArray, x: NDArray) -> None:
    """Solve gram @ x = cross on the `chosen` entries, by Cholesky; the others are zero."""
    for a in range(len(x)):
        forward = _row(cross, a)
        for b in range(a + 1):
            rest = zeros(x, panel_lanes(x)) + item(gram, (a, b))
            for c in range(b):
                rest -= _row(lower, pair(a, c)) * _row(lower, pair(b, c))
            if b < a:
                rest *= _row(lower, pair(b, b))
                forward -= rest * _row(x, b)
            else:  # the diagonal is kept inverted, and a zero there takes the entry out
                rest = where(_row(chosen, a) > 0, rest**-0.5, 0)
                store(x, (a, 0), forward * rest)
            store(lower, (pair(a, b), 0), rest)
    for a in range(len(x) - 1, -1, -1):
        back = _row(x, a)
        for b in range(a + 1, len(x)):
            back -= _row(lower, pair(b, a)) * _row(x, b)
        store(x, (a, 0), back * _row(lower, pair(a, a)))


@inlined
def _mark_wrong(
    gram: NDArray, cross: NDArray, chosen: NDArray, x: NDArray, wrong: NDArray
) -> Numbers:
    """Mark the negative entries, and the zeros that should grow; return their number."""
    count = size = zeros(x, panel_lanes(x))
    for a in range(len(x)):
        size = maximum(size, maximum(_row(cross, a), 0 - _row(cross, a)))
    for a in range(len(x)):
        gradient = _ROUNDING * size - _row(cross, a)
        for b in range(len(x)):
            gradient += item(gram, (a, b)) * _row(x, b)
        mark = where(where(_row(chosen, a) > 0, _row(x, a), gradient) < 0, count * 0 + 1, 0)
        store(wrong, (a, 0), mark)
        count += mark
    return count


@inlined
def exchange(
    gram: NDArray, cross: NDArray, chosen: NDArray, x: NDArray, wrong: NDArray, lower: NDArray
) -> float:
    """Mend the guess `chosen` until x is the minimum, and return how many entries are still wrong.

    `gram` is positive definite, with a unit diagonal. The others are panels; the last two are room.
    """
    rank, one = len(x), zeros(x, panel_lanes(x)) + 1
    fewest, chances, count = one * (rank + 1), one, one
    for _ in range(20 * rank):
        _solve(gram, cross, chosen, lower, x)
        count = _mark_wrong(gram, cross, chosen, x, wrong)
        if total(count) == 0:
            break
        chances = where(count < fewest, _CHANCES + 1, chances - 1)
        fewest = where(count < fewest, count, fewest)
        allowed = where(chances > 0, count, 1)
        for a in range(rank - 1, -1, -1):
            flip = where(allowed > 0, _row(wrong, a), 0)
            store(chosen, (a, 0), where(flip > 0, 1 - _row(chosen, a), _row(chosen, a)))
            allowed -= flip
    return total(count)


@kernel
def pivot(board: NDArray, gram: NDArray, cross: NDArray, out: NDArray, unsolved: NDArray) -> None:
    """Minimise over out >= 0, (rank, samples). Task t takes one panel, and sets unsolved[t]."""
    lanes, rank = panel_lanes(cross), len(cross)
    target, x = scratch(cross, (rank, lanes)), scratch(cross, (rank, lanes))
    chosen, wrong = scratch(cross, (rank, lanes)), scratch(cross, (rank, lanes))
    lower, one = scratch(cross, (pair(rank, 0), lanes)), zeros(cross, lanes) + 1
    for task in claimed(board, len(unsolved)):
        for a in range(rank):
            store(target, (a, 0), load_part(cross, (a, task * lanes), lanes))
            store(chosen, (a, 0), where(_row(target, a) > 0, one, 0))
        unsolved[task] = exchange(gram, target, chosen, x, wrong, lower)
        for a in range(rank):
            store_part(out, (a, task * lanes), maximum(_row(x, a), 0))
