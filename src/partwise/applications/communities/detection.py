"""Finding communities, and the result."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.applications.communities.memberships import (
    description_length,
    fit_memberships,
    mixing,
)
from partwise.applications.communities.network import Network
from partwise.applications.communities.reading import read_network
from partwise.caching import cached_property
from partwise.errors import InputError
from partwise.fitting import Factorization
from partwise.selection import Rank, RankSurvey, resolve_rank
from partwise.selection.ranks import candidates

MOST_AUTOMATIC = 100


@dataclass(frozen=True, eq=False)
class Communities:
    """Hard and overlapping memberships. Communities count from 1, the largest first.

    `shares` (nodes, rank) is the part of each node's edges that each community explains. `fit` is
    the symmetric factorization that they came from, with its components in its own order.
    """

    network: Network
    shares: NDArray
    overlap: float
    fit: Factorization
    survey: RankSurvey | None

    @property
    def nodes(self) -> list[str]:
        return self.network.nodes

    @property
    def rank(self) -> int:
        return self.shares.shape[1]

    @cached_property
    def clusters(self) -> NDArray:
        """Each node's community of largest share, or 0 if no community reaches it."""
        return np.where(self.shares.any(axis=1), self.shares.argmax(axis=1) + 1, 0)

    @cached_property
    def members(self) -> NDArray:
        """(nodes, rank): whether a share is at least `overlap` times the node's largest."""
        least = self.overlap * self.shares.max(axis=1, keepdims=True)
        return (self.shares >= least) & (self.shares > 0)

    @property
    def sizes(self) -> NDArray:
        """The number of nodes in each cluster."""
        return np.bincount(self.clusters, minlength=self.rank + 1)[1:]

    @cached_property
    def mixing(self) -> NDArray:
        """(rank, rank): the weight between each two clusters; an edge inside one counts twice."""
        return mixing(self.network, self.clusters, self.rank)[1:, 1:]

    @property
    def volumes(self) -> NDArray:
        """The sum of the degrees in each cluster."""
        return np.bincount(self.clusters, self.network.degrees, self.rank + 1)[1:]

    @property
    def inside(self) -> NDArray:
        """The share of each cluster's volume that stays inside it; NaN for an empty cluster."""
        return self.mixing.diagonal() / np.where(self.volumes > 0, self.volumes, np.nan)

    @property
    def modularity(self) -> float:
        """Newman's modularity of the clusters."""
        total = self.network.degrees.sum()
        return float(self.mixing.trace() / total - ((self.volumes / total) ** 2).sum())

    def __repr__(self) -> str:
        return f"<Communities: {len(self.nodes):,} nodes in {self.rank} communities>"

    def leaders(self, count: int) -> list[list[str]]:
        """For each community, the members that hold most of its edges."""
        held = self.shares * self.members * self.network.degrees[:, None]
        tops = np.argsort(-held, axis=0, kind="stable")[:count].T
        return [[self.nodes[at] for at in top if held[at, c]] for c, top in enumerate(tops)]


def communities(
    edges: Any,
    rank: Rank = "auto",
    *,
    overlap: float = 0.5,
    restarts: int | None = None,
    max_iter: int = 2000,
    seed: int = 0,
    **reading: Any,
) -> Communities:
    """Find `rank` communities, or choose their number from a range or with "auto".

    `edges` is a file or a data frame with rows of source, target and optionally weight; a list of
    such rows; or an adjacency matrix. Direction is ignored, and a pair's weights add up.
    `source=`, `target=` and `weight=` name columns, and `weight=False` counts each linked pair
    once. A file also takes `sheet`, `encoding`, `header` and `decimal`, as `partwise.read` does.

    A node belongs to every community in which its share is at least `overlap` times its largest.
    `restarts` defaults to the rank, within 2 to 10, and falls to 2 on large networks.

    >>> triangles = ["ab", "bc", "ca", "cd", "de", "ef", "fd", "dg", "ge"]
    >>> communities(triangles, 2).clusters.tolist()
    [2, 2, 2, 1, 1, 1, 1]
    """
    if not 0 < overlap <= 1:
        raise InputError(f"overlap must be above 0 and at most 1, not {overlap}")
    network = read_network(edges, **reading)
    trial = cache(partial(_trial, network))
    if candidates(rank) is None:
        rank = _worth_surveying(lambda rank: trial(rank, seed)[0], len(network.nodes))
    criterion = "Description length (nats an edge)"
    rank, survey = resolve_rank(
        network.adjacency, rank, seed=seed, repeats=3, trial=trial, criterion=criterion
    )
    if rank > len(network.nodes):
        raise InputError(f"{len(network.nodes):,} nodes cannot form {rank:,} communities")
    restarts = _affordable_restarts(network, rank) if restarts is None else restarts
    shares, fit = fit_memberships(network, rank, restarts=restarts, max_iter=max_iter, seed=seed)
    sizes = np.bincount(shares[shares.any(axis=1)].argmax(axis=1), minlength=rank)
    found = Communities(network, shares[:, np.argsort(-sizes, kind="stable")], overlap, fit, survey)
    _warn_of_leftovers(found)
    return found


def _trial(network: Network, rank: int, seed: int) -> tuple[float, NDArray]:
    effort = {"restarts": max(1, _affordable_restarts(network, rank) // 4), "max_iter": 40}
    shares, fit = fit_memberships(network, rank, seed=seed, progress=False, warn=False, **effort)
    return description_length(network, shares), fit.H


def _worth_surveying(length: Callable[[int], float], nodes: int) -> list[int]:
    """Ranks that climb well past the best so far, and then close in on it.

    With far too few communities the curve is rough, so a rise or two must not end the climb.
    """
    ranks, largest = [1], min(nodes, MOST_AUTOMATIC)
    while ranks[-1] < min(2 * min(ranks, key=length) + 6, largest):
        ranks.append(min(math.ceil(1.5 * ranks[-1]), largest))
    while True:
        at = ranks.index(best := min(ranks, key=length))
        between = {(best + other) // 2 for other in ranks[max(at - 1, 0) : at + 2]} - set(ranks)
        if not between:
            return ranks
        ranks = sorted([*ranks, *between])


def _affordable_restarts(network: Network, rank: int) -> int:
    """Poor local minima multiply with the rank."""
    work = rank * (network.adjacency.nnz + rank * len(network.nodes))
    return int(np.clip(min(rank, 2e7 // work), 2, 10))


def _warn_of_leftovers(found: Communities) -> None:
    if outside := int((found.clusters == 0).sum()):
        warnings.warn(
            f"{outside:,} of {len(found.nodes):,} nodes have no path to any of the {found.rank} "
            "communities, and are in cluster 0",
            stacklevel=3,
        )
    if empty := int((found.sizes == 0).sum()):
        warnings.warn(
            f"{empty} of the {found.rank} communities are no node's main one; try a lower rank",
            stacklevel=3,
        )
