"""The best weights for one sample at a time, with the other factor held, by Newton's method.

Each step minimises the loss's quadratic model over non-negative weights, and is halved until the
loss falls. A vector holds one component of many features, so a single sample wastes no lanes.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

from numpy.typing import NDArray

from partwise.kernels.board import claimed
from partwise.kernels.elementwise import maximum, tiny, where
from partwise.kernels.jit import inlined, kernel
from partwise.kernels.memory import load, load_part, scratch, store
from partwise.kernels.pivoting import exchange
from partwise.kernels.products import ROWS, gather, inner
from partwise.kernels.updates import LIFT, multiplicative_step, pair
from partwise.kernels.vector import filled, panel_lanes, total, zeros

_OPENING_STEPS = 10  # are multiplicative: from far off, Newton's steps overshoot or crawl
_MOST_STEPS = 200
_SETTLED = 1e-11  # of the sample's mass: a step that promises less is the last
_DAMPING = 1e-9  # beside the curvature, for components that are alike
_SLOPES = 2  # rows of a panel's terms that come before the curvatures: p and q


@inlined
def _fill(terms_out: NDArray, x_row: tuple, a: NDArray, B: NDArray, formula: tuple) -> float:
    """Put in each panel the terms p and q, and B times the curvature. Return the loss."""
    (X, i, scale), (divergence, terms, beta), lanes = x_row, formula, panel_lanes(B)
    misfit = zeros(B, lanes)
    for panel in range(len(B)):
        x = load_part(X, (i, panel * lanes), lanes) * scale
        y = reach = zeros(B, lanes)
        for c in range(len(a)):
            y += a[c] * load(B, (panel, c, 0), lanes)
            reach += load(B, (panel, c, 0), lanes)
        # Left out: gaps, zeros that would make the loss infinite, and what no component reaches.
        counted = where(x == x if beta > 0 else x > 0, reach, 0) > 0
        x, y = where(counted, x, 1), where(counted, y + tiny(y), 1)
        p, q = terms(x, y, beta)
        misfit += divergence(x, y, beta)
        curvature = where(counted, maximum(((beta - 1) * q + (2 - beta) * p) / y, 0), 0)
        store(terms_out, (panel, 0, 0), where(counted, p, 0))
        store(terms_out, (panel, 1, 0), where(counted, q, 0))
        for c in range(len(a)):
            store(terms_out, (panel, _SLOPES + c, 0), curvature * load(B, (panel, c, 0), lanes))
    return total(misfit)


@inlined
def _multiply(a: NDArray, before: NDArray, sums: NDArray) -> None:
    """A step of the rule that fits use, which leads to their minimum where there are several."""
    mass = 0.0
    for c in range(len(a)):
        mass += before[c] * max(sums[c, 0], 0)
    for c in range(len(a)):
        now, above, below = filled(before[c], 1), filled(sums[c, 0], 1), filled(sums[c, 1], 1)
        a[c] = total(multiplicative_step(now, above, below, filled(mass, 1), 1.0, LIFT / len(a)))


@inlined
def _is_held_back(sums: NDArray, rank: int) -> bool:
    """Whether some weight should still grow: next to a model of zero, the curvature stops it."""
    growing = 0
    for c in range(rank):
        growing += not sums[c, 0] <= 1.001 * sums[c, 1]
    return growing > 0


@inlined
def _step(a: NDArray, sums: NDArray, room: tuple) -> float:
    """Move to the minimum of the quadratic model, and return the gain as a share of the mass.

    Row c of `sums` is the gradient's two parts along component c, and then the Hessian's row.
    """
    (units, gram, target, chosen, x, wrong, lower), rank = room, len(a)
    lanes, mass, gain = panel_lanes(x), 1e-300, 0.0
    for c in range(rank):
        mass += a[c] * sums[c, 1]
    for c in range(rank):
        ample = a[c] + mass / (sums[c, 1] + 1e-300)  # a weight that would explain all of the sample
        curvature = sums[c, _SLOPES + c] + _DAMPING * sums[c, 1] / ample
        units[c] = curvature**-0.5 if curvature > 0 else 0
    for c in range(rank):
        aim = units[c] * (sums[c, 0] - sums[c, 1])
        for d in range(rank):
            gram[c, d] = 1 + _DAMPING if c == d else units[c] * units[d] * sums[c, _SLOPES + d]
            aim += gram[c, d] * a[d] / units[d] if units[d] else 0
        store(target, (c, 0), filled(aim, lanes))
        store(chosen, (c, 0), filled(1.0 if a[c] > 0 else 0.0, lanes))
    if exchange(gram, target, chosen, x, wrong, lower):
        return 1.0
    for c in range(rank):
        new = units[c] * max(x[c, 0], 0)
        gain += (sums[c, 0] - sums[c, 1]) * (new - a[c])
        a[c] = new
    return abs(gain) / mass


@cache
def newton(divergence: Any, terms: Any) -> Callable[..., None]:
    """The kernel for one formula. A sample that does not settle gets NaN."""

    def solve(
        board: NDArray,
        X: NDArray,  # (samples, features), with NaN in the gaps
        factor: NDArray,  # (rank, features); rows of like size
        beta: float,
        out: NDArray,  # (samples, rank)
    ) -> None:
        lanes, (rank, features) = panel_lanes(X), factor.shape
        panels, side = -(-features // lanes), -(-(rank + _SLOPES) // ROWS) * ROWS
        B, T = scratch(X, (panels, rank, lanes)), scratch(X, (panels, rank + _SLOPES, lanes))
        sums, before, block = scratch(X, (1, side, side)), scratch(X, (rank,)), (rank, lanes)
        room = (
            scratch(X, (rank,)), scratch(X, (rank, rank)), scratch(X, block), scratch(X, block),
            scratch(X, block), scratch(X, block), scratch(X, (pair(rank, 0), lanes)),
        )  # fmt: skip
        gather(factor, (0, panels), B)
        for i in claimed(board, len(X)):
            a, size, least, gain = out[i], 0.0, math.inf, 1.0
            for j in range(features):
                size = X[i, j] if X[i, j] > size else size
            for c in range(rank):
                a[c] = 1 / rank
            for step in range(_MOST_STEPS if size else 0):
                loss = _fill(T, (X, i, 1 / size), a, B, (divergence, terms, beta))
                if not loss <= least:
                    for c in range(rank):
                        a[c] = (a[c] + before[c]) / 2
                    continue
                least, is_opening = loss, step < _OPENING_STEPS
                for c in range(rank):
                    before[c] = a[c]
                    for d in range(side):
                        sums[0, c, d] = 0
                inner(B, panels, T, (0, 0), (0, _SLOPES + (0 if is_opening else rank)), sums, 0)
                gain = 1.0 if is_opening else _step(a, sums[0], room)
                if gain < _SETTLED and not _is_held_back(sums[0], rank):
                    break
                if is_opening or gain < _SETTLED:
                    _multiply(a, before, sums[0])
                    least, gain = math.inf, 1.0
            for c in range(rank):
                a[c] *= size if gain < _SETTLED or not size else math.nan

    return kernel(solve)
