"""Batch effects as one factor for each batch and gene: X[i, j] ≈ factor[batch[i], j] (W @ H)[i, j].

Factors keep zeros at zero and values non-negative, which shifting the genes would not.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise import sparse
from partwise.selection.portion import quiet_fit

ROUNDS = 4


@dataclass(frozen=True, eq=False)
class Batches:
    """The `names` of the batches, and each sample's place among them."""

    names: NDArray
    codes: NDArray

    def take(self, samples: Any) -> "Batches":
        return Batches(self.names, self.codes[samples])

    def describe(self) -> str:
        return (
            f"Each gene was rescaled in each of {len(self.names)} batches, by the part of its"
            " difference that the batch's mixture of components does not explain."
        )

    @property
    def sizes(self) -> NDArray:
        return np.bincount(self.codes, minlength=len(self.names))

    def sums(self, X: Any) -> NDArray:
        """The column sums of each batch, (batches, columns)."""
        count = len(self.codes)
        entries = np.ones(count, X.dtype), (self.codes, np.arange(count))
        sums = sparse.csr_array(entries, shape=(len(self.names), count)) @ X
        return (sums.toarray() if sparse.issparse(sums) else sums).astype(float)

    def divide(self, X: Any, factors: NDArray) -> Any:
        """X without `factors` (batches, genes)."""
        if not sparse.issparse(X):
            return X / factors[self.codes]
        divided = X.copy()
        divided.data /= factors[self.codes.repeat(np.diff(X.indptr)), X.indices]
        return divided


def batch_factors(X: Any, batches: Batches, rank: int, seed: int) -> NDArray:
    """The factors (batches, genes) that the batches' mixtures of components do not explain.

    Equal means in every batch are the start. They would erase real differences in composition,
    so each round fits the corrected data and puts back what the components account for.
    """
    if not sparse.issparse(X):
        X = np.where(np.isnan(X), np.nanmean(X, axis=0), X)
    observed = batches.sums(X)
    depths = batches.sums(np.asarray(X.sum(axis=1)).reshape(-1, 1))
    factors = _ratios(observed, depths * observed.sum(axis=0) / depths.sum(), batches)
    start: dict[str, NDArray] = {}
    for _ in range(ROUNDS):
        fit = quiet_fit(batches.divide(X, factors), rank, seed=seed, tol=1e-3, **start)
        factors = _ratios(observed, batches.sums(fit.W) @ fit.H, batches)
        start = {"W": fit.W, "H": fit.H}
    return factors


def _ratios(observed: NDArray, expected: NDArray, batches: Batches) -> NDArray:
    # Half an average sample on each side keeps a gene that a batch barely shows near 1.
    prior = 0.5 * observed.mean() / batches.sizes.mean()
    logs = np.log((observed + prior) / (expected + prior))
    return np.exp(logs - np.average(logs, axis=0, weights=batches.sizes))
