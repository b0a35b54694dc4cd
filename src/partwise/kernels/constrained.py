"""The steps on either side of a proximal map, and descent that keeps each sample's sum.

Gram matrices come as lower triangles: (pairs, samples), or (pairs, 1) if all samples share one.
"""

import numpy as np
from numpy.typing import NDArray

from partwise.kernels.board import claimed
from partwise.kernels.elementwise import Numbers, maximum, minimum
from partwise.kernels.jit import inlined, kernel
from partwise.kernels.memory import item, load, load_part, scratch, store, store_part
from partwise.kernels.updates import SETTLED, geometric_extrapolation, linear_extrapolation, pair
from partwise.kernels.vector import filled, panel_lanes, total, zeros

TASK = 256  # samples; a multiple of every vector's width


@inlined
def _gradient(point: NDArray, gram: NDArray, cross: NDArray, a: int, out: NDArray) -> None:
    """Row a of gram @ point - cross."""
    for i in range(len(out)):
        out[i] = -cross[a, i]
    for b in range(len(point)):
        entries, other = gram[pair(a, b)], point[b]
        if len(entries) == len(out):
            for i in range(len(out)):
                out[i] += entries[i] * other[i]
        else:
            shared = entries[0]
            for i in range(len(out)):
                out[i] += shared * other[i]


@kernel
def descended(
    point: NDArray, weights: NDArray, gram: NDArray, cross: NDArray, first: int
) -> NDArray:
    """A row of `point` for each of `weights`, from `first` on, less its gradient over them."""
    target = np.empty_like(weights)
    for line in range(len(weights)):
        row = target[line]
        _gradient(point, gram, cross, first + line, row)
        for i in range(len(row)):
            row[i] = point[first + line, i] - row[i] / weights[line, i]
    return target


@kernel
def change(old: NDArray, new: NDArray, gram: NDArray, cross: NDArray) -> float:
    """In the squared error: the step times the gradient at its middle, which does not cancel."""
    middle, slope = np.empty(old.shape), np.empty(old.shape[1])
    for a in range(len(old)):
        for i in range(len(slope)):
            middle[a, i] = (np.float64(old[a, i]) + new[a, i]) / 2
    result = 0.0
    for a in range(len(old)):
        _gradient(middle, gram, cross, a, slope)
        for i in range(len(slope)):
            result += (np.float64(new[a, i]) - old[a, i]) * slope[i]
    return result


@kernel
def multiplicative_model(
    point: NDArray,
    numerator: NDArray,
    denominator: NDArray,  # like `point`, or (rank, 1)
    faintest: NDArray,  # (rank,): the least that an entry counts as
    lightest: NDArray,  # (rank,): the least that the larger of the two terms counts as
    length: float,
) -> tuple[NDArray, NDArray]:
    """The weights and the minimum of the quadratic on which a multiplicative step rests."""
    weights, target = np.empty(point.shape), np.empty(point.shape)
    stride = int(denominator.shape[1] > 1)
    for a in range(len(point)):
        for i in range(point.shape[1]):
            above, below = np.float64(numerator[a, i]), denominator[a, i * stride]
            weight = max(above, below, lightest[a]) / (max(point[a, i], faintest[a]) * length)
            weights[a, i], target[a, i] = weight, point[a, i] - (below - above) / weight
    return weights, target


@kernel
def extrapolated(new: NDArray, old: NDArray, momentum: float, geometric: bool) -> NDArray:
    """The engine's two rules for momentum, in one pass."""
    ahead, lanes = np.empty_like(new), panel_lanes(new)
    for a in range(len(new)):
        for i in range(0, new.shape[1], lanes):
            now, before = load_part(new, (a, i), lanes), load_part(old, (a, i), lanes)
            if geometric:
                store_part(ahead, (a, i), geometric_extrapolation(now, before, momentum))
            else:
                store_part(ahead, (a, i), linear_extrapolation(now, before, momentum))
    return ahead


@kernel
def lifted(new: NDArray, old: NDArray, is_open: NDArray, least: NDArray) -> NDArray:
    """`new`, at no less than `least` (rank,), where it `is_open`; elsewhere `old`, of its type."""
    result = np.empty_like(old)
    for a in range(len(new)):
        for i in range(new.shape[1]):
            result[a, i] = max(new[a, i], least[a]) if is_open[a, i] else old[a, i]
    return result


@inlined
def _add(array: NDArray, a: int, amount: Numbers) -> None:
    store(array, (a, 0), load(array, (a, 0), panel_lanes(array)) + amount)


@inlined
def _trade(a: int, b: int, x: NDArray, slope: NDArray, grams: NDArray, free: NDArray) -> Numbers:
    """Move the best amount from b to a, and return its square in the Gram's metric."""
    n = panel_lanes(x)
    curvature = load(grams, (pair(a, a), 0), n) + load(grams, (pair(b, b), 0), n)
    curvature = maximum(curvature - 2 * load(grams, (pair(a, b), 0), n), 1e-300)
    shift = (load(slope, (b, 0), n) - load(slope, (a, 0), n)) / curvature
    shift = minimum(maximum(shift, 0 - load(x, (a, 0), n)), load(x, (b, 0), n))
    shift *= load(free, (a, 0), n) * load(free, (b, 0), n)
    _add(x, a, shift)
    _add(x, b, 0 - shift)
    for c in range(len(x)):
        _add(slope, c, shift * (load(grams, (pair(a, c), 0), n) - load(grams, (pair(b, c), 0), n)))
    return shift * shift * curvature


@kernel
def exchange(
    board: NDArray, point: NDArray, gram: NDArray, cross: NDArray, is_free: NDArray, sweeps: int
) -> None:
    """Coordinate descent over pairs of components, in place. `is_free` is 1 or 0 for each entry."""
    lanes, (rank, samples) = panel_lanes(point), point.shape
    x, slope = scratch(point, (rank, lanes)), scratch(point, (rank, lanes))
    free, grams = scratch(point, (rank, lanes)), scratch(point, (len(gram), lanes))
    for entry in range(len(gram)):
        store(grams, (entry, 0), filled(item(gram, (entry, 0)), lanes))
    for task in claimed(board, -(-samples // TASK)):
        for i in range(task * TASK, min((task + 1) * TASK, samples), lanes):
            for entry in range(len(gram) if gram.shape[1] > 1 else 0):
                store(grams, (entry, 0), load_part(gram, (entry, i), lanes))
            for a in range(rank):
                store(x, (a, 0), load_part(point, (a, i), lanes))
                store(free, (a, 0), load_part(is_free, (a, i), lanes))
                store(slope, (a, 0), 0 - load_part(cross, (a, i), lanes))
            for a in range(rank):
                for b in range(rank):
                    _add(slope, a, load(grams, (pair(a, b), 0), lanes) * load(x, (b, 0), lanes))
            first_move = 0.0
            for sweep in range(sweeps):
                moved = zeros(point, lanes)
                for a in range(rank):
                    for b in range(a):
                        moved += _trade(a, b, x, slope, grams, free)
                first_move = first_move if sweep else total(moved)
                if total(moved) <= SETTLED**2 * first_move:
                    break
            for a in range(rank):
                store_part(point, (a, i), load(x, (a, 0), lanes))
