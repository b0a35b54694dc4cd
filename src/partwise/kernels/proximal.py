"""Proximal maps: each finds the x that minimises sum(d * (x - v)**2) / 2 and one more term.

All take float64 arrays of shape (lines, length), and return a new array. All but `simplex` treat
each line by itself. The weights d are positive.
"""

import numpy as np

from partwise.kernels.jit import inlined, kernel

MOST_SWEEPS = 200
PANEL = 256  # columns at a time, so that inner loops run across them in vectors


@kernel
def simplex(v: np.ndarray, d: np.ndarray, total: float) -> np.ndarray:
    """Subject to x >= 0, and to each *column* summing to `total`.

    x is max(v - shift / d, 0). Each shift rises as entries drop out, until none does (Michelot).
    """
    x = np.empty_like(v)
    shift, mass, give = np.empty(PANEL), np.empty(PANEL), np.empty(PANEL)
    for first in range(0, v.shape[1], PANEL):
        width = min(PANEL, v.shape[1] - first)
        columns, rose = slice(first, first + width), 1
        shift[:] = -np.inf
        while rose:
            mass[:], give[:], rose = -total, 0.0, 0
            for line in range(len(v)):
                values, weights = v[line, columns], d[line, columns]
                for i in range(width):
                    is_kept = values[i] * weights[i] > shift[i]
                    mass[i] += is_kept * values[i]
                    give[i] += is_kept / weights[i]
            for i in range(width):
                rose += mass[i] / give[i] > shift[i]
                shift[i] = max(shift[i], mass[i] / give[i])
        for line in range(len(v)):
            values, weights, out = v[line, columns], d[line, columns], x[line, columns]
            for i in range(width):
                out[i] = max(values[i] - shift[i] / weights[i], 0.0)
    return x


@kernel
def total_variation(v: np.ndarray, d: np.ndarray, strength: np.ndarray) -> np.ndarray:
    """Plus strength[line] * sum(abs(diff(x))), exactly and in linear time.

    Dynamic programming (Johnson 2013). The derivative of the best cost so far, as a function of
    the latest x, is piecewise linear; a two-ended queue holds its knots and their changes of
    slope. Each step clips it to +-strength, and the clipping points bound the previous x.
    """
    n = v.shape[1]
    x = np.empty_like(v)
    knot, bend = np.empty(2 * n), np.empty(2 * n)
    lowest, highest = np.empty(n), np.empty(n)
    for line in range(len(v)):
        limit, first, last = strength[line], n, n - 1
        for i in range(n):
            weight, pull = d[line, i], d[line, i] * v[line, i]
            carried = limit if i > 0 else 0.0
            level = limit if i < n - 1 else 0.0

            slope, offset = weight, -pull - carried
            while first <= last and slope * knot[first] + offset < -level:
                slope += bend[first]
                offset -= bend[first] * knot[first]
                first += 1
            lowest[i], low_slope = (-level - offset) / slope, slope

            slope, offset = weight, -pull + carried
            while first <= last and slope * knot[last] + offset > level:
                slope -= bend[last]
                offset += bend[last] * knot[last]
                last -= 1
            highest[i] = (level - offset) / slope

            first, last = first - 1, last + 1
            knot[first], bend[first] = lowest[i], low_slope
            knot[last], bend[last] = highest[i], -slope
        x[line, n - 1] = lowest[n - 1]
        for i in range(n - 2, -1, -1):
            x[line, i] = min(max(x[line, i + 1], lowest[i]), highest[i])
    return x


@inlined
def _rise(v: np.ndarray, d: np.ndarray, runs: np.ndarray, start: np.ndarray) -> None:
    """Non-negative rising fits to every prefix of v, by pooling adjacent violators.

    The fit to v[:i + 1] ends in a run from start[i] at level[i], and gain[i + 1] is how much
    closer it is than zero.
    """
    level, weight, gain = runs[0], runs[1], runs[2]
    gain[0] = 0.0
    for i in range(len(v)):
        mass, total, begin = d[i] * v[i], d[i], i
        while begin > 0 and level[begin - 1] * total >= mass:
            mass += level[begin - 1] * weight[begin - 1]
            total += weight[begin - 1]
            begin = start[begin - 1]
        level[i], weight[i], start[i] = mass / total, total, begin
        gain[i + 1] = gain[begin] + max(mass, 0.0) ** 2 / total


@inlined
def _unroll(x: np.ndarray, level: np.ndarray, start: np.ndarray, end: int) -> None:
    while end > 0:
        for i in range(start[end - 1], end):
            x[i] = max(level[end - 1], 0.0)
        end = start[end - 1]


@kernel
def unimodal(v: np.ndarray, d: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """Subject to x >= 0 rising over its first entries and falling over the rest (Stout 2008).

    turns[line] holds the fewest and the most entries that may rise.
    """
    n = v.shape[1]
    x = np.empty_like(v)
    runs, start = np.empty((2, 3, n + 1)), np.empty((2, n), np.int64)
    level, gain = runs[:, 0], runs[:, 2]
    for line in range(len(v)):
        _rise(v[line], d[line], runs[0], start[0])
        _rise(v[line, ::-1], d[line, ::-1], runs[1], start[1])
        split = turns[line, 0]
        for i in range(split, turns[line, 1] + 1):
            if gain[0, i] + gain[1, n - i] > gain[0, split] + gain[1, n - split]:
                split = i
        _unroll(x[line], level[0], start[0], split)
        _unroll(x[line, ::-1], level[1], start[1], n - split)
    return x


@kernel
def smooth(
    v: np.ndarray,
    d: np.ndarray,
    strength: np.ndarray,
    near: np.ndarray,
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    diagonal: np.ndarray,
) -> np.ndarray:
    """Plus strength[line] * x @ R @ x / 2 with x >= 0, by over-relaxed sweeps from `near`.

    R is semidefinite, and comes as its diagonal and the rest in CSR form. Every sweep descends.
    """
    x = np.maximum(near, 0.0)
    for line in range(len(v)):
        y, stiffness = x[line], strength[line]
        step = d[line] + stiffness * diagonal
        relaxation = 2 / (1 + np.sqrt(1 - (1 - np.mean(d[line] / step)) ** 2))
        step = relaxation / step
        first = 0.0
        for sweep in range(MOST_SWEEPS):
            moved = 0.0
            for i in range(len(y)):
                bend = diagonal[i] * y[i]
                for link in range(indptr[i], indptr[i + 1]):
                    bend += data[link] * y[indices[link]]
                slope = d[line, i] * (y[i] - v[line, i]) + stiffness * bend
                change = max(-step[i] * slope, -y[i])
                y[i] += change
                moved -= change * slope
            first = moved if sweep == 0 else first
            if moved <= 1e-2 * (2 - relaxation) ** 2 * first:
                break
    return x
