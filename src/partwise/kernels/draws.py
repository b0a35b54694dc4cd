"""The random draws of Gibbs sampling. They run on one thread, so one seed gives one chain."""

import math

import numpy as np
from numpy.typing import NDArray

from partwise.kernels.jit import inlined, kernel
from partwise.kernels.moments import BLOCK, conditional

LEAST = 1e-15  # of a factor's entries: it keeps the product of two within float32


@inlined
def _is_taken(ratio: float, power: float, uniform: float) -> bool:
    """Whether uniform < ratio ** power. A bound from below spares most of the powers."""
    return uniform < 1 - abs(power) * (max(ratio, 1 / ratio) - 1) or uniform < ratio**power


@kernel
def draw_factor(
    gram: NDArray, cross: NDArray, shape: float, sweeps: int, A: NDArray, rng: np.random.Generator
) -> None:
    """Redraw A (rank, n) from prod(w ** (shape - 1)) exp(cross' w - w' gram w / 2) on w > 0.

    Each entry is proposed from its truncated normal, and the power decides whether it is taken.
    """
    n, terms = A.shape[1], np.empty((2, BLOCK), A.dtype)
    for start in range(0, n, BLOCK):
        count = min(BLOCK, n - start)
        for turn in range(sweeps * len(A)):
            a = turn % len(A)
            conditional(gram, cross, A, a, start, count, terms)
            for i in range(count):
                spread = 1 / math.sqrt(terms[0, i])
                edge = -terms[1, i] * spread
                if edge < 0:
                    excess = rng.standard_normal() - edge
                    while excess < 0:
                        excess = rng.standard_normal() - edge
                else:  # propose from the exponential that is rejected least (Robert, 1995)
                    peak = 2 / (edge + math.sqrt(edge * edge + 4))
                    excess = rng.standard_exponential() / (edge + peak)
                    while (excess - peak) ** 2 > 2 * rng.standard_exponential():
                        excess = rng.standard_exponential() / (edge + peak)
                new = max(spread * excess, LEAST)
                if _is_taken(new / A[a, start + i], shape - 1, rng.random()):
                    A[a, start + i] = new


@inlined
def _log_gain(own: NDArray, added: NDArray, t: float, shape: float, rate: float) -> float:
    """What the log-density of a Gamma prior gains, from `own` to own + t * added."""
    logs = total = 0.0
    product = 1.0
    for i in range(len(own)):
        product *= max(1 + t * added[i] / own[i], 0.0)
        total += added[i]
        if not 1e-100 < product < 1e100:  # one logarithm serves many entries
            logs, product = logs + math.log(product), 1.0
    return (shape - 1) * (logs + math.log(product)) - rate * t * total


@kernel
def shear(
    A: NDArray, B: NDArray, shapes: tuple[float, float], rates: NDArray, rng: np.random.Generator
) -> None:
    """For each a and some b, add t A[a] to A[b] and take t B[b] from B[a], in place.

    That keeps A.T @ B, so only the Gamma priors, with `rates` (2, rank), bear on t. It is drawn by
    slice sampling (Neal, 2003). Draws of one factor given the other crawl in this direction.
    """
    rank = len(A)
    for a in range(rank if rank > 1 else 0):
        b = (a + 1 + int(rng.random() * (rank - 1))) % rank
        low, high = -np.inf, np.inf
        for i in range(A.shape[1]):
            low = max(low, -A[b, i] / A[a, i])
        for j in range(B.shape[1]):
            high = min(high, B[a, j] / B[b, j])
        level = -rng.standard_exponential()
        while True:
            t = low + rng.random() * (high - low)
            gain = _log_gain(A[b], A[a], t, shapes[0], rates[0, b])
            if not gain + _log_gain(B[a], B[b], -t, shapes[1], rates[1, a]) < level:
                break
            low, high = (t, high) if t < 0 else (low, t)
        for i in range(A.shape[1]):
            A[b, i] = max(A[b, i] + t * A[a, i], LEAST)
        for j in range(B.shape[1]):
            B[a, j] = max(B[a, j] - t * B[b, j], LEAST)


@kernel
def split_counts(
    starts: NDArray,
    columns: NDArray,
    counts: NDArray,
    W: NDArray,
    V: NDArray,
    by_row: NDArray,
    by_column: NDArray,
    rng: np.random.Generator,
) -> None:
    """Deal each count of a CSR matrix among the components, in proportion to W[i] * V[j].

    W is (n, rank) and V is (m, rank); `by_row` and `by_column`, shaped alike, gain the shares.
    """
    rank = W.shape[1]
    running = np.empty(rank)
    for i in range(len(W)):
        for entry in range(starts[i], starts[i + 1]):
            j, left, whole = columns[entry], counts[entry], 0.0
            for a in range(rank):
                whole += W[i, a] * V[j, a]
                running[a] = whole
            if left <= 6 * rank:  # one by one is then cheaper than a binomial for each component
                for _ in range(left):
                    point, chosen = rng.random() * whole, 0
                    for a in range(rank - 1):
                        chosen += running[a] < point
                    by_row[i, chosen] += 1
                    by_column[j, chosen] += 1
                continue
            for a in range(rank - 1, -1, -1):
                share = left
                if a and left:
                    share = rng.binomial(left, min(W[i, a] * V[j, a] / running[a], 1.0))
                by_row[i, a] += share
                by_column[j, a] += share
                left -= share
