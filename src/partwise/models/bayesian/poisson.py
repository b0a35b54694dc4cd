"""Counts: X ~ Poisson(W @ H), with Gamma priors (Cemgil, 2009)."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln, xlogy

from partwise import sparse
from partwise.caching import cached_property
from partwise.data import Ratio
from partwise.data.statistics import pair_products
from partwise.kernels.draws import LEAST, split_counts
from partwise.kernels.moments import gamma_moments
from partwise.kernels.threads import run
from partwise.models.bayesian.likelihood import Factors, Likelihood, Priors
from partwise.models.bayesian.prior import Belief, Prior
from partwise.models.statistics import diagonal, over_observed
from partwise.solvers.rules import Multiplicative, Pace, Position

MOST_COUNT = 1e12  # beyond this, rounding blurs the bound by whole nats
_BLOCK = 1 << 16  # entries handled at once, outside the kernels


class Statistics(NamedTuple):
    ratio: Ratio  # of the geometric means
    exposure: NDArray  # the other factor's means, summed over each sample's observed entries


class Poisson(Likelihood):
    def certain(self, factor: NDArray) -> Belief:
        # An entry at zero would get no counts, and so could never leave it.
        mean = np.ascontiguousarray(factor + 0.02 * factor.mean() + LEAST, self.dtype)
        sums = mean.sum(axis=1, dtype=float), np.log(mean).sum(axis=1, dtype=float)
        return Belief(mean, mean, mean, *sums, -np.inf)

    def moved(self, belief: Belief, mean: NDArray) -> Belief:
        gain = mean / belief.mean
        return belief._replace(mean=mean, second=belief.second * gain, memory=belief.memory * gain)

    def statistics(self, side: int, own: Belief, other: Belief) -> Statistics:
        matrix = self.matrices[side]
        ratio = matrix.ratio(own.second, other.second, with_loss=side == 0)
        return Statistics(ratio, over_observed(matrix, other.mean))

    def evidence(self, A: Belief, statistics: Statistics) -> tuple[float, float]:
        # The engine's divergence counts the geometric model's total, and the bound the mean's.
        ratio, exposure = statistics
        excess = _total(A.mean, exposure) - _total(A.second, ratio.denominator)
        return self._saturated - self.observed.scale * (ratio.loss + excess), 1.0

    def update(
        self, own: Belief, statistics: Statistics, prior: Prior, precision: float, momentum: float
    ) -> Belief:
        rank, scale = len(own.mean), self.observed.scale
        # The expected counts are the multiplicative rule, without its denominator.
        undivided = Ratio(statistics.ratio.numerator, np.full((rank, 1), 1 / scale, self.dtype))
        counts = Multiplicative(np.ones(rank, bool)).step(
            Position(own.second, own.memory), undivided, None, Pace(momentum)
        )
        rates = (scale * statistics.exposure + prior.rates[:, None]).astype(self.dtype)
        means, logs, sums = np.empty_like(own.mean), np.empty_like(own.mean), np.zeros((3, rank))
        run(gamma_moments, 100 * means.size, counts.point, rates, prior.shape, means, logs, sums)
        geometric = np.maximum(np.exp(logs, out=logs), LEAST, out=logs)
        return Belief(means, geometric, counts.solved, sums[0], sums[1], sums[2].sum())

    def sweep_cost(self, rank: int) -> float:
        observed, numbers = self.observed, self.observed.numbers
        if not are_counts(observed.values):  # fractions cannot be dealt out
            return np.inf
        return min(numbers.total, 10 * rank * numbers.nonzeros) + 8 * rank * sum(observed.shape)

    def draw(self, factors: Factors, priors: Priors, rng: np.random.Generator) -> Factors:
        tables = [np.ascontiguousarray(factor.T, float) for factor in factors]
        shares = [np.zeros_like(table) for table in tables]
        split_counts(*self._entries, *tables, *shares, rng)
        drawn = list(factors)
        for side, prior in enumerate(priors):
            exposure = over_observed(self.matrices[side], drawn[1 - side])
            rates = self.observed.scale * exposure + prior.rates[:, None]
            values = rng.standard_gamma(prior.shape + shares[side].T) / rates
            drawn[side] = np.ascontiguousarray(np.maximum(values, LEAST), self.dtype)
        return drawn[0], drawn[1]

    def curvature(
        self, side: int, own: Belief, other: Belief, prior: Prior, precision: float
    ) -> NDArray:
        A, B, X = own.mean, other.mean, self.observed.values
        X, pairs = X.T if side else X, pair_products(B)
        if sparse.issparse(X):
            X = sparse.coo_array(X)
            model, rows, columns = np.zeros(X.nnz), X.row, X.col
            for a, b in zip(A, B, strict=True):
                model += a[rows] * b[columns]
            weights = (np.nan_to_num(X.data) / model**2).astype(self.dtype)
            result = sparse.csr_array((weights, (rows, columns)), X.shape) @ pairs.T
        else:
            step = max(1, 16 * _BLOCK // X.shape[1])
            blocks = (slice(start, start + step) for start in range(0, len(X), step))
            result = np.vstack(
                [
                    np.fmax(X[rows], 0, dtype=self.dtype) / (A[:, rows].T @ B) ** 2 @ pairs.T
                    for rows in blocks
                ]
            )
        result = result.T.astype(float)
        result[diagonal(len(A))] += prior.shape / np.square(A, dtype=float)
        return result

    @cached_property
    def _entries(self) -> tuple[NDArray, NDArray, NDArray]:
        X = sparse.csr_array(self.observed.values)
        return X.indptr.astype(int), X.indices.astype(int), np.nan_to_num(X.data).astype(int)

    @cached_property
    def _saturated(self) -> float:
        """The log-likelihood of a model that equals X."""
        total = 0.0
        for block in _blocks(self.observed.values):
            values, times = np.unique(block[block > 0], return_counts=True)
            values = values.astype(float)
            total += times @ (xlogy(values, values) - values - gammaln(values + 1))
        return float(total)


def are_counts(X: Any) -> bool:
    """Whether every observed entry is a whole number, from 0 up."""
    blocks = (block.astype(float, copy=False) for block in _blocks(X))
    return not any(np.any((b < 0) | (np.floor(b) < b) | (b > MOST_COUNT)) for b in blocks)


def _blocks(X: Any) -> list[NDArray]:
    values = X.data if sparse.issparse(X) else X
    return np.array_split(values, 1 + values.size // _BLOCK)


def _total(factor: NDArray, sums: NDArray) -> float:
    if sums.shape[1] == 1:
        return float(factor.sum(axis=1, dtype=float) @ sums[:, 0])
    return float(np.sum(factor * sums, dtype=float))
