"""Consensus over restarts: do random starts find the same components and the same clusters?

With Z the samples x (restarts * rank) matrix of cluster indicators, the consensus matrix is
Z @ Z.T / restarts. Its sums are taken through Z, so that it is never formed for many samples.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from partwise import sparse
from partwise.caching import cached_property
from partwise.errors import InputError
from partwise.fitting import Factorization
from partwise.fitting.settings import generator, require_count
from partwise.selection.matching import agree, silhouette
from partwise.selection.portion import quiet_fit
from partwise.selection.spreading import Executor, run_all

MOST_LINKED = 1500


@dataclass(frozen=True, eq=False, repr=False)
class Consensus:
    """What several fits from random starts agree on. Components are in the order of `best`.

    `best` is the fit with the lowest of `losses` (restarts,), which include any penalties.
    `components` (rank, features) are the medians of the better half of the restarts, at unit norm.
    `component_stability` (rank,) is each one's silhouette among all the restarts' components.
    `labels` (restarts, samples) is the component that accounts for most of a sample in a restart.
    """

    best: Factorization
    losses: NDArray
    components: NDArray
    component_stability: NDArray
    labels: NDArray

    @property
    def stability(self) -> float:
        """1 if every restart found the same components."""
        return float(self.component_stability.mean())

    @cached_property
    def votes(self) -> NDArray:
        """The share of restarts that put each sample with each component, (samples, rank)."""
        rank = len(self.components)
        return np.column_stack([(self.labels == a).mean(axis=0) for a in range(rank)])

    @property
    def clusters(self) -> NDArray:
        """The component that each sample was put with most often."""
        return self.votes.argmax(axis=1)

    @cached_property
    def dispersion(self) -> float:
        """The mean of 4 (C - 1/2)^2: 1 if each pair of samples is always or never together."""
        restarts, samples = self.labels.shape
        Z = self._indicators()
        mean = np.square(Z.sum(axis=0)).sum() / restarts / samples**2
        mean_square = np.square((Z.T @ Z).data).sum() / restarts**2 / samples**2
        return float(4 * (mean_square - mean) + 1)

    @cached_property
    def silhouette(self) -> float:
        """The mean silhouette width of `clusters` under the distance 1 - C; 0 for a loner."""
        Z, members = self._indicators(), np.eye(len(self.components))[self.clusters]
        distances = members.sum(axis=0) - Z @ (Z.T @ members) / len(self.labels)
        has_company = members.sum(axis=0)[self.clusters] > 1
        return float((silhouette(distances, self.clusters) * has_company).mean())

    @cached_property
    def cophenetic(self) -> float:
        """How well average linkage on 1 - C keeps those distances, on at most 1,500 samples."""
        from scipy.cluster.hierarchy import cophenet, linkage

        C = self.matrix(self.shown())
        distances = 1 - C[np.triu_indices_from(C, 1)]
        if len(distances) == 0 or np.ptp(distances) == 0:
            return 1.0
        return float(cophenet(linkage(distances, "average"), distances)[0])

    def shown(self, most: int = MOST_LINKED) -> NDArray:
        """At most `most` samples, drawn at random, by cluster and the surest first."""
        drawn = np.sort(np.random.default_rng(0).permutation(self.labels.shape[1])[:most])
        votes = self.votes[drawn]
        return drawn[np.lexsort([-votes.max(axis=1), votes.argmax(axis=1)])]

    def matrix(self, samples: ArrayLike | None = None) -> NDArray:
        """C: the share of restarts in which two of `samples` (default all) share a cluster."""
        Z = self._indicators(slice(None) if samples is None else samples).toarray()
        return Z @ Z.T / len(self.labels)

    def __repr__(self) -> str:
        fits = f"{len(self.losses)} restarts at rank {len(self.components)}"
        return f"<Consensus of {fits}: stability {self.stability:.3f}>"

    def _indicators(self, samples: Any = slice(None)) -> Any:
        labels, rank = self.labels[:, samples].T, len(self.components)
        count, restarts = labels.shape
        columns = (labels + rank * np.arange(restarts)).ravel()
        entries = np.ones(labels.size), columns, np.arange(count + 1) * restarts
        return sparse.csr_array(entries, shape=(count, restarts * rank))


def consensus(
    X: Any,
    rank: int,
    *,
    restarts: int = 30,
    seed: Any = 0,
    executor: Executor | None = None,
    **options: Any,
) -> Consensus:
    """Fit X from `restarts` random starts, and measure how far they agree.

    `options` are those of `factorize`, but for `start`: a fixed one would always agree with itself.
    """
    require_count("restarts", restarts)
    if restarts < 2:
        raise InputError(f"a consensus needs at least 2 restarts, not {restarts}")
    fit = partial(quiet_fit, X, rank, **{**options, "start": "random"})
    seeds = generator(seed).integers(2**32, size=restarts).tolist()
    runs = run_all(partial(_summarise, fit), zip(seeds), executor)
    losses, fits, labels = zip(*runs, strict=True)
    # Restarts stuck in poor local minima count against stability, but do not shape the components.
    better_half = np.argsort(losses, kind="stable")[: (restarts + 1) // 2]
    agreement = agree(fits, better_half)
    renumbered = [
        order.argsort().astype(each.dtype)[each]
        for order, each in zip(agreement.orders, labels, strict=True)
    ]
    # Fitting the winner again is cheaper than keeping every restart's W.
    best = fit(seed=seeds[better_half[0]], warn=True)
    return Consensus(
        best, np.array(losses), agreement.components, agreement.stability, np.array(renumbered)
    )


def _summarise(fit: partial[Factorization], seed: int) -> tuple[float, NDArray, NDArray]:
    result = fit(seed=seed)
    amounts = result.W * result.H.sum(axis=1)
    labels = amounts.argmax(axis=1).astype(np.min_scalar_type(len(result.H)))
    return float(result.restart_losses.min()), result.H, labels
