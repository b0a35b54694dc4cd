"""Variational updates: the moments and entropy of each entry's Gamma or truncated normal."""

import math

from numpy.typing import NDArray

from partwise.kernels.board import claimed
from partwise.kernels.elementwise import log, where
from partwise.kernels.jit import inlined, kernel
from partwise.kernels.memory import load_part, scratch, store_part
from partwise.kernels.updates import pair
from partwise.kernels.vector import between, panel_lanes, total

BLOCK = 128  # samples in one task

_LOG_ROOT_2PI = math.log(2 * math.pi) / 2


@kernel
def gamma_moments(
    board: NDArray,
    counts: NDArray,
    rates: NDArray,
    prior_shape: float,
    means: NDArray,
    logs: NDArray,
    sums: NDArray,
) -> None:
    """E[w] and E[log w] under Gamma(prior_shape + counts, rates), all (rank, n).

    `rates` may be (rank, 1). `sums` (3, rank) gains the totals of those two and of the entropy.
    The digamma and log-gamma functions are Stirling's series six steps on, arranged so that their
    large terms cancel on paper and not in floating point.
    """
    lanes, n = panel_lanes(counts), counts.shape[1]
    for a in claimed(board, len(counts)):
        for i in range(0, n, lanes):
            shape = load_part(counts, (a, i), lanes) + prior_shape
            rate = shape * 0 + rates[a, 0]
            if rates.shape[1] > 1:
                rate = load_part(rates, (a, i), lanes)
            z = shape + 6
            r = 1 / z
            s = r * r
            # The product of (shape + j) / z over the six steps, and its logarithmic derivative.
            product, slope = shape * r, r
            for j in range(1, 6):
                term = (shape + j) * r
                product, slope = product * term, slope * term + product * r
            digamma_rest = r * -0.5 - s * (1 / 12 - s * (1 / 120 - s * (1 / 252))) - slope / product
            stirling_rest = r * (1 / 12 - s * (1 / 360 - s * (1 / 1260)))
            mean, log_ratio = shape / rate, log(z / rate)
            expected_log = log_ratio + digamma_rest
            entropy = log_ratio - 0.5 * log(z * product * product) + (1 - shape) * digamma_rest
            entropy += stirling_rest + (_LOG_ROOT_2PI - 6)
            store_part(means, (a, i), mean)
            store_part(logs, (a, i), expected_log)
            inside = between(0, n - i, lanes)
            sums[0, a] += total(where(inside, mean, 0))
            sums[1, a] += total(where(inside, expected_log, 0))
            sums[2, a] += total(where(inside, entropy, 0))


@inlined
def conditional(
    gram: NDArray, cross: NDArray, A: NDArray, a: int, start: int, count: int, out: NDArray
) -> None:
    """Component a's precisions (out[0]) and linear terms (out[1]), given the other components.

    `gram` holds lower triangles: (pairs, n), or (pairs, 1) if the samples share one.
    """
    precision, pull, stop = out[0], out[1], start + count
    own = cross[a, start:stop]
    for i in range(count):
        pull[i] = own[i]
    for b in range(len(A)):
        other = A[b, start:stop]
        if gram.shape[1] == 1:
            shared = gram[pair(a, b), 0]
            for i in range(count):
                if a == b:
                    precision[i] = shared
                else:
                    pull[i] -= shared * other[i]
        else:
            varied = gram[pair(a, b), start:stop]
            for i in range(count):
                if a == b:
                    precision[i] = varied[i]
                else:
                    pull[i] -= varied[i] * other[i]


@inlined
def _positive_normal(z: float) -> tuple[float, float, float]:
    """The mean, variance and entropy of a normal of mean z and variance 1, given that it is > 0."""
    if z > 7:
        return z, 1.0, _LOG_ROOT_2PI + 0.5
    if z > -10:
        mass = math.erfc(-z / math.sqrt(2)) / 2
        hazard = math.exp(-z * z / 2 - _LOG_ROOT_2PI) / mass
        entropy = _LOG_ROOT_2PI + 0.5 + math.log(mass) - z * hazard / 2
        return z + hazard, 1 - hazard * (z + hazard), entropy
    tail = 0.0  # far out, the terms above cancel; Laplace's continued fraction does not
    for depth in range(9, 1, -1):
        tail = depth / (tail - z)
    mean = 1 / (tail - z)
    return mean, mean * (tail - mean), 0.5 - math.log(mean - z) - z * mean / 2


@kernel
def normal_moments(
    board: NDArray,
    gram: NDArray,
    cross: NDArray,
    overshoot: float,
    centres: NDArray,
    means: NDArray,
    variances: NDArray,
    entropies: NDArray,
) -> None:
    """One sweep of mean-field updates for the density exp(cross' w - w' gram w / 2) on w >= 0.

    `centres` (of the normals before truncation) and `means` are updated in place; each centre goes
    past its target by the share `overshoot`. `entropies` (tasks,) gains the total entropy.
    """
    n, terms = means.shape[1], scratch(means, (2, BLOCK))
    for task in claimed(board, len(entropies)):
        start = task * BLOCK
        count = min(BLOCK, n - start)
        for a in range(len(means)):
            conditional(gram, cross, means, a, start, count, terms)
            precision = spread = log_spread = 0.0
            for i in range(start, start + count):
                if terms[0, i - start] != precision:
                    precision = terms[0, i - start]
                    spread = 1 / math.sqrt(precision)
                    log_spread = math.log(spread)
                target = terms[1, i - start] / precision
                centres[a, i] = target + overshoot * (target - centres[a, i])
                mean, variance, entropy = _positive_normal(centres[a, i] / spread)
                means[a, i], variances[a, i] = mean * spread, variance / precision
                entropies[task] += entropy + log_spread
