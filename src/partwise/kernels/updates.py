"""The two update rules, each fused with its extrapolation.

Factors are (rank, samples), so a vector holds one component of many samples. The formulas are
plain functions, which also serve tensors.
"""

from collections.abc import Callable
from functools import cache

from numpy.typing import NDArray

from partwise.kernels.board import claimed
from partwise.kernels.elementwise import Numbers, maximum, minimum, tiny, where
from partwise.kernels.jit import inlined, kernel
from partwise.kernels.memory import (
    CACHE_LINE,
    item,
    load,
    load_part,
    prefetch,
    scratch,
    store,
    store_part,
)
from partwise.kernels.vector import filled, panel_lanes, total, wide_lanes, zeros

SETTLED = 0.01  # sweeps stop once one moves this share of the first one's squared distance
LIFT = 0.5  # of an even share; without it small entries take hundreds of iterations to grow
FLOOR = 1e-12  # times the lift: the share of its sample that an entry keeps
VANISHING = 1e-30  # the share at which an entry that is falling fast becomes zero
LARGEST_RATIO = 1e12


@inlined
def coordinate_step(a: Numbers, descent: Numbers, reach: Numbers) -> Numbers:
    """The exact minimum along one coordinate; `reach` is the inverse of the curvature."""
    return maximum(a + descent * reach, 0)


@inlined
def linear_extrapolation(new: Numbers, old: Numbers, momentum: float) -> Numbers:
    return maximum(new + momentum * (new - old), 0)


@inlined
def multiplicative_step(
    a: Numbers,
    numerator: Numbers,
    denominator: Numbers,
    mass: Numbers,
    exponent: float,
    lift: float,
) -> Numbers:
    """a (numerator / denominator) ** exponent, kept away from zero.

    `mass`, the sum over components of a * numerator, makes the floor free of units. An entry that
    should grow does so as if it had the share `lift` of it more. With no lift this is the
    textbook rule, but that an entry reaches zero before it is so small as to slow the processor.
    """
    inverse = 1 / maximum(denominator, tiny(a))
    ratio = minimum(maximum(numerator, 0) * inverse, LARGEST_RATIO) ** exponent
    whole = minimum(mass * inverse, 1 / tiny(a))
    boost = lift * whole * minimum(maximum(ratio - 1, 0), 1)
    vanishing = where(ratio < 0.5, VANISHING * whole, 0) + tiny(a)
    return maximum(a * ratio + boost - vanishing, minimum(FLOOR * lift * whole, a))


@inlined
def geometric_extrapolation(new: Numbers, old: Numbers, momentum: Numbers) -> Numbers:
    growth = minimum(new / (old + tiny(old)), LARGEST_RATIO)
    return new * minimum(maximum(1 + momentum * (growth - 1), 0.5), 2)


@inlined
def tempered(momentum: float, a: Numbers, new: Numbers, old: Numbers) -> Numbers:
    """The momentum, halved for entries whose step from `a` runs against their drift from `old`."""
    return where((new - a) * (new - old) > 0, a * 0 + momentum, momentum / 2)


@inlined
def pair(a: int, b: int) -> int:
    """Where a symmetric matrix keeps entry (a, b) in its lower triangle, row by row."""
    high = max(a, b)
    return high * (high + 1) // 2 + min(a, b)


@inlined
def _shared_entry(gram: NDArray, a: int, b: int) -> Numbers:
    return filled(item(gram, (a, b)), wide_lanes(gram))


@inlined
def _own_entry(grams: NDArray, a: int, b: int) -> Numbers:
    return load(grams, (pair(a, b), 0), wide_lanes(grams))


@inlined
def _descent(now: NDArray, a: int, quadratic: tuple) -> Numbers:
    """Minus the gradient along component a."""
    (entry, gram, target), lanes = quadratic, wide_lanes(now)
    descent = load(target, (a, 0), lanes)
    for b in range(len(now)):
        descent -= entry(gram, a, b) * load(now, (b, 0), lanes)
    return descent


@inlined
def _minimise(now: NDArray, a: int, quadratic: tuple) -> Numbers:
    """Move component a to its minimum, and return the squared distance in the Gram's metric."""
    curvature = quadratic[0](quadratic[1], a, a)
    reach = where(curvature > tiny(curvature), 1 / curvature, 0)
    old = load(now, (a, 0), wide_lanes(now))
    new = coordinate_step(old, _descent(now, a, quadratic), reach)
    store(now, (a, 0), new)
    return (new - old) * (new - old) * curvature


@inlined
def _fetch(source: NDArray, start: int, block: NDArray) -> None:
    for a in range(len(block)):
        store(block, (a, 0), load_part(source, (a, start), wide_lanes(block)))


@inlined
def _request(array: NDArray, a: int, start: int) -> None:
    for i in range(start, start + wide_lanes(array), CACHE_LINE // array.itemsize):
        prefetch(array, (a, i))


@cache
def coordinate_descent(per_sample: bool) -> Callable[..., None]:
    """HALS, with one (rank, rank) Gram matrix or with a (pairs, samples) array of them."""
    entry = _own_entry if per_sample else _shared_entry

    def descend(
        board: NDArray,
        point: NDArray,
        previous: NDArray,
        gram: NDArray,
        cross: NDArray,
        free: NDArray,  # the components to update
        sweeps: int,
        momentum: float,
        task_samples: int,
        solved: NDArray,
        extrapolated: NDArray,
        changes: NDArray,  # in the loss, from `point` to `extrapolated`
    ) -> None:
        lanes, (rank, samples) = wide_lanes(point), point.shape
        now, target = scratch(point, (rank, lanes)), scratch(point, (rank, lanes))
        grams = scratch(point, (len(gram) if per_sample else 0, lanes))
        quadratic = entry, grams if per_sample else gram, target
        for task in claimed(board, len(changes)):
            change = 0.0
            for i in range(task * task_samples, min((task + 1) * task_samples, samples), lanes):
                _fetch(point, i, now)
                _fetch(cross, i, target)
                _fetch(gram, i, grams)
                first_move = 0.0
                for sweep in range(sweeps):
                    moved = zeros(point, lanes)
                    for a in free:
                        if sweep == 0:  # the processor cannot follow this many streams by itself
                            _request(previous, a, i)
                            _request(solved, a, i)
                            _request(extrapolated, a, i)
                            _request(point, a, i + lanes)
                            _request(cross, a, i + lanes)
                        moved += _minimise(now, a, quadratic)
                    move = total(moved)
                    if sweep == 0:
                        first_move = move
                    if move <= SETTLED * first_move:
                        break
                for a in range(rank):
                    new = load(now, (a, 0), lanes)
                    ahead = linear_extrapolation(new, load_part(previous, (a, i), lanes), momentum)
                    store_part(solved, (a, i), new)
                    store_part(extrapolated, (a, i), ahead)
                    store(now, (a, 0), (ahead + load_part(point, (a, i), lanes)) * 0.5)
                # A quadratic changes by the step times its gradient at the step's middle. Unlike
                # the difference of two losses, this does not cancel.
                for a in free:
                    step = load_part(extrapolated, (a, i), lanes) - load_part(point, (a, i), lanes)
                    change -= total(step * _descent(now, a, quadratic))
            changes[task] = change

    return kernel(descend)


@kernel
def multiply(
    board: NDArray,
    point: NDArray,
    previous: NDArray,
    numerator: NDArray,
    denominator: NDArray,  # (rank, samples), or (rank, 1) if all samples share it
    is_free: NDArray,
    exponent: float,
    lift: float,
    momentum: float,
    task_samples: int,
    solved: NDArray,
    extrapolated: NDArray,
) -> None:
    lanes, (rank, samples) = panel_lanes(point), point.shape
    for task in claimed(board, -(-samples // task_samples)):
        start = task * task_samples
        for i in range(start, min(start + task_samples, samples), lanes):
            mass = zeros(point, lanes)
            for a in range(rank):
                above = maximum(load_part(numerator, (a, i), lanes), 0)
                mass += load_part(point, (a, i), lanes) * above
            for a in range(rank):
                now = new = ahead = load_part(point, (a, i), lanes)
                if is_free[a]:
                    if denominator.shape[1] == samples:
                        below = load_part(denominator, (a, i), lanes)
                    else:
                        below = filled(item(denominator, (a, 0)), lanes)
                    above = load_part(numerator, (a, i), lanes)
                    old = load_part(previous, (a, i), lanes)
                    new = multiplicative_step(now, above, below, mass, exponent, lift)
                    ahead = geometric_extrapolation(new, old, tempered(momentum, now, new, old))
                store_part(solved, (a, i), new)
                store_part(extrapolated, (a, i), ahead)
