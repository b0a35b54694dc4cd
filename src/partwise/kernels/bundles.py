"""Coordinate steps on the stored entries of a sparse matrix, straight from their residuals.

A Gram matrix for each line costs rank² an entry, and this costs rank. A bundle of lines of like
length fills the lanes of a vector, so that no sum crosses lanes; a long line fills them alone.
Factors are tables, (lines, width), padded with zeros to whole registers.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from partwise.kernels.board import claimed
from partwise.kernels.elementwise import Numbers, maximum, sqrt, where
from partwise.kernels.jit import inlined, kernel
from partwise.kernels.memory import entries, item, load, scratch, store, transpose_square
from partwise.kernels.vector import (
    Lowering,
    Value,
    Vector,
    builtin,
    filled,
    pick,
    register_lanes,
    shuffle,
    total,
    zeros,
)


@builtin
def _columns(typing: Any, square: Vector) -> Lowering:
    """The columns of a square whose rows lie end to end, as a tuple of vectors."""
    side = round(square.lanes**0.5)
    result = types.UniTuple(Vector(square.dtype, side), side)
    low = [lane // 2 + side * (lane % 2) for lane in range(side)]
    high = [lane + side // 2 for lane in low]

    def emit(context: Any, builder: Any, signature: Any, arguments: Sequence[Value]) -> Value:
        rows = [pick(builder, arguments[0], range(i * side, (i + 1) * side)) for i in range(side)]
        for _ in range(side.bit_length() - 1):
            pairs = zip(rows[: side // 2], rows[side // 2 :], strict=True)
            rows = [shuffle(builder, a, b, half) for a, b in pairs for half in (low, high)]
        return context.make_tuple(builder, result, rows)

    return result(square), emit


@inlined
def _gather(table: NDArray, lines: tuple, panel: NDArray, at: int) -> None:
    """panel[:, at + lane] = table[lines[lane]]"""
    lanes = register_lanes(table)
    for a in range(0, table.shape[1], lanes):
        columns = _columns(load(table, (lines, a), lanes))
        for b in range(lanes):
            store(panel, (a + b, at), columns[b])


@inlined
def _model(own: NDArray, panel: NDArray, at: int) -> Numbers:
    lanes = register_lanes(own)
    even = odd = zeros(own, lanes)  # two sums hide the latency of each
    for a in range(0, len(own), 2):
        even += load(own, (a, 0), lanes) * load(panel, (a, at), lanes)
        odd += load(own, (a + 1, 0), lanes) * load(panel, (a + 1, at), lanes)
    return even + odd


@inlined
def robust_weight(x: Numbers, residual: Numbers, smooth: float) -> Numbers:
    """That of the square which touches |residual| / sqrt(x), itself a square below `smooth`."""
    root = x**0.5
    return 1 / (root * maximum(maximum(residual, 0 - residual), smooth * root))


@inlined
def _weigh(work: tuple, length: int, bundle: tuple, smooth: float) -> None:
    """Each entry's weight: robust if `smooth` is above zero, and else that of its column."""
    (_, residuals, weights), (first, indices, values, column_weights) = work, bundle
    lanes = register_lanes(values)
    if smooth == 0:
        for at in range(length):
            weights[at] = item(column_weights, (item(indices, (first + at,)),))
    for at in range(0, length, lanes):
        x, weight = load(values, (first + at,), lanes), load(weights, (at,), lanes)
        if smooth > 0:
            weight = robust_weight(x, load(residuals, (at,), lanes), smooth)
        store(weights, (at,), where(x == x, weight, 0))


@inlined
def _terms(work: tuple, at: int, last: int, step: Numbers, a: int) -> tuple:
    """Take the `step` in one vector of residuals; give weight * b, the residual and b for `a`."""
    panel, residuals, weights = work
    lanes = register_lanes(panel)
    residual = load(residuals, (at,), lanes) - step * load(panel, (last, at), lanes)
    store(residuals, (at,), residual)
    b = load(panel, (a, at), lanes)
    return b * load(weights, (at,), lanes), residual, b


@inlined
def _slopes(work: tuple, length: int, last: int, step: Numbers, a: int) -> tuple:
    """Take the `step` in component `last`; give minus the gradient in `a`, and the curvature."""
    lanes = register_lanes(work[0])
    descent = descent_2 = curvature = curvature_2 = zeros(work[0], lanes)
    for at in range(0, length, 2 * lanes):
        weighted, residual, b = _terms(work, at, last, step, a)
        descent, curvature = descent + weighted * residual, curvature + weighted * b
        weighted, residual, b = _terms(work, at + lanes, last, step, a)
        descent_2, curvature_2 = descent_2 + weighted * residual, curvature_2 + weighted * b
    return descent + descent_2, curvature + curvature_2


@inlined
def _squares(work: tuple, length: int, last: int, step: Numbers) -> Numbers:
    """Take the last step, and give the weighted sum of squared residuals."""
    lanes = register_lanes(work[0])
    squares = zeros(work[0], lanes)
    for at in range(0, length, lanes):
        residual = _terms(work, at, last, step, last)[1]
        squares += residual * residual * load(work[2], (at,), lanes)
    return squares


@inlined
def _spread(sums: Numbers, like: NDArray) -> Numbers:
    """The sum of all lanes, in every lane."""
    return filled(total(sums), register_lanes(like))


@inlined
def relaxed_step(
    old: Numbers, centre: Numbers, noise: Numbers, floor: float, overshoot: float
) -> Numbers:
    """A step to the minimum at `centre`, and the share `overshoot` beyond it.

    With normal `noise` this is Adler's over-relaxed Gibbs step. Draws are clipped at the floor:
    refusing them would be exact, but holds a line that is far from its minimum there for ever.
    """
    return maximum(centre + overshoot * (centre - old) + (1 - overshoot**2) ** 0.5 * noise, floor)


@kernel
def relax(
    board: NDArray,
    lines: NDArray,  # (bundles * lanes,): the line in each lane
    members: NDArray,  # (bundles,): how many lines each holds
    starts: NDArray,  # (bundles + 1,): where its entries begin, a multiple of twice the lanes
    indices: NDArray,
    values: NDArray,  # NaN in the padding
    longest: int,
    own: NDArray,  # changed in place
    other: NDArray,
    own_weights: NDArray,
    other_weights: NDArray,
    means: NDArray,
    precisions: NDArray,
    floors: NDArray,
    sweeps: int,
    overshoot: float,
    smooth: float,
    noise: NDArray,  # standard normal numbers, or zeros
    places: NDArray,  # (bundles,): where in `noise` each begins to read
    squares: NDArray,
) -> None:
    """See `solvers.bundles.Bundles.relax`."""
    lanes, width = register_lanes(own), own.shape[1]
    panel = scratch(own, (width, longest + lanes))  # an odd stride spreads it over the cache
    residuals, weights = scratch(own, (longest,)), scratch(own, (longest,))
    work = panel, residuals, weights
    now, mean = scratch(own, (width, lanes)), scratch(own, (width, lanes))
    rows, by_lane = scratch(own, (lanes, width)), scratch(own, (lanes,))
    for bundle in claimed(board, len(members)):
        first, length = starts[bundle], starts[bundle + 1] - starts[bundle]
        ours, alone = entries(lines, bundle * lanes, lanes), members[bundle] == 1
        _gather(own, ours, now, 0)
        _gather(means, ours, mean, 0)
        for lane in range(lanes):
            by_lane[lane] = own_weights[lines[bundle * lanes + lane]]
        weight = load(by_lane, (0,), lanes)
        for at in range(0, length, lanes):
            _gather(other, entries(indices, first + at, lanes), panel, at)
            x = load(values, (first + at,), lanes)
            store(residuals, (at,), where(x == x, x - _model(now, panel, at), 0))

        step, last, place = zeros(own, lanes), 0, places[bundle]
        for sweep in range(sweeps):
            if sweep == 0 or smooth > 0:
                _weigh(work, length, (first, indices, values, other_weights), smooth)
            for a in range(len(precisions)):
                precision, floor = item(precisions, (a,)), item(floors, (a,))
                if precision == np.inf:
                    continue
                descent, curvature = _slopes(work, length, last, step, a)
                old, z = load(now, (a, 0), lanes), load(noise, (place,), lanes)
                if alone:
                    descent, curvature = _spread(descent, own), _spread(curvature, own)
                    z = filled(item(noise, (place,)), lanes)
                variance = 1 / (weight * curvature + precision)
                descent = weight * descent + precision * (load(mean, (a, 0), lanes) - old)
                centre = old + variance * descent
                new = relaxed_step(old, centre, sqrt(variance) * z, floor, overshoot)
                store(now, (a, 0), new)
                step, last, place = new - old, a, place + lanes

        sums = _squares(work, length, last, step)
        store(by_lane, (0,), _spread(sums, own) if alone else sums)
        for a in range(0, width, lanes):
            transpose_square(now, (a, 0), rows, (0, a), 1.0)
        for lane in range(members[bundle]):
            line = lines[bundle * lanes + lane]
            squares[line] = by_lane[lane]
            for a in range(0, width, lanes):
                store(own, (line, a), load(rows, (lane, a), lanes))
