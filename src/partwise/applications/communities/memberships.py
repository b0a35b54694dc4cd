"""Each node's shares in a given number of communities, and how good a partition they make."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from partwise import sparse
from partwise.applications.communities.network import Network
from partwise.applications.shares import proportions
from partwise.data import Matrix, observe
from partwise.data.weights import with_values
from partwise.fitting import Factorization
from partwise.models.symmetric import symmetric_nmf
from partwise.solvers.loop import iterate
from partwise.solvers.rules import Multiplicative, Position

# Run to convergence, the Poisson model explains each stray edge by a further membership.
POISSON_STEPS = 10
# A connected piece with less of its weight explained than this is in no community.
LEAST_EXPLAINED = 1e-3


def fit_memberships(network: Network, rank: int, **options: Any) -> tuple[NDArray, Factorization]:
    """Shares (nodes, rank), whose rows sum to 1 or are zero, and the symmetric fit behind them."""
    # Adding the mean degree keeps both hubs and dangling chains from taking a community.
    damping = 1 / np.sqrt(network.degrees + network.degrees.mean())
    A = network.adjacency
    damped = with_values(A, A.data * damping[A.indices] * damping.repeat(np.diff(A.indptr)))
    fit = symmetric_nmf(damped, rank, **options)
    poisson = _Poisson.start(network, fit.H / damping)
    run = iterate(poisson, max_iter=POISSON_STEPS, tol=0, progress=False)
    if fit.interrupted or run.interrupted:
        raise KeyboardInterrupt
    edges = (poisson.B * poisson.B.sum(axis=1, keepdims=True)).T.astype(float)
    edges[_unreached(damped, fit.W)] = 0
    return proportions(edges), fit


@dataclass
class _Poisson:
    """Weights as Poisson counts of mean B.T @ B, by EM (Ball, Karrer and Newman, 2011)."""

    matrix: Matrix
    B: NDArray

    @classmethod
    def start(cls, network: Network, B: NDArray) -> "_Poisson":
        matrix = observe(network.adjacency, "kl").pack(np.float32)
        # The multiplicative rule cannot move a zero. A step forgets the overall scale.
        return cls(matrix, np.ascontiguousarray(B / B.mean() + 0.01, np.float32))

    def step(self) -> float:
        ratio = self.matrix.ratio(self.B, self.B)
        rule = Multiplicative(np.ones(len(self.B), bool))
        moved = rule.step(Position.at(self.B), ratio).point
        # The rule changed one side of the product; give half of its rescaling to each.
        self.B = moved * np.sqrt(self.B.sum(axis=1) / moved.sum(axis=1))[:, None]
        return ratio.loss


def _unreached(damped: sparse.csr_array, W: NDArray) -> NDArray:
    """Whether each node lies in a connected piece that no community covers."""
    # The matrix is symmetric, so its strong components are the same, and need no transposed copy.
    count, pieces = connected_components(damped, connection="strong")
    if count == 1:
        return np.zeros(len(W), bool)
    fitted = np.bincount(pieces, (W**2).sum(axis=1))
    strongest = np.zeros(len(fitted))
    np.maximum.at(strongest, pieces, damped.max(axis=1).toarray())
    return (fitted <= LEAST_EXPLAINED * strongest)[pieces]


def mixing(network: Network, clusters: NDArray, rank: int) -> NDArray:
    """The weight between each two of clusters 0 to `rank`. An edge inside one counts twice."""
    edges = network.adjacency.tocoo()
    pairs = clusters[edges.row] * (rank + 1) + clusters[edges.col]
    return np.bincount(pairs, edges.data, (rank + 1) ** 2).reshape(rank + 1, rank + 1)


def description_length(network: Network, shares: NDArray) -> float:
    """Nats for each edge, relative to a random network of the same degrees; lower is better.

    It is the negated variational bound of the degree-corrected planted partition model, in which
    edges inside communities are likelier by one factor, and every node pays for its label.
    """
    unit = network.adjacency.data.mean()
    A, degrees = network.adjacency / unit, network.degrees / unit
    beliefs = np.eye(shares.shape[1])[shares.argmax(axis=1)]
    for _ in range(3):
        neighbours, volumes = A @ beliefs, degrees @ beliefs / degrees.sum()
        inside = np.clip((neighbours * beliefs).sum() / degrees.sum(), 1e-9, 1 - 1e-9)
        chance = np.clip(volumes @ volumes, 1e-9, 1 - 1e-9)
        within, between = inside / chance, (1 - inside) / (1 - chance)
        log_sizes = np.log(beliefs.mean(axis=0) + 1e-300)
        fit = network.edges * (inside * np.log(within) + (1 - inside) * np.log(between))
        labels = (beliefs * (np.log(beliefs + 1e-300) - log_sizes)).sum()
        scores = neighbours * np.log(within / between) + log_sizes
        scores -= (within - between) * np.outer(degrees, volumes)
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        beliefs = (beliefs + odds / odds.sum(axis=1, keepdims=True)) / 2
    # Each community's size is a parameter, priced as in the Bayesian information criterion.
    sizes = (shares.shape[1] - 1) * np.log(len(shares)) / 2
    return float(labels + sizes - fit) / network.edges
