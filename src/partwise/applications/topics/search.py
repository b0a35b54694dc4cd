"""Several factorizations, and the choice among them.

Squared error would often sooner halve a large topic than find a small one, so the lowest loss is
a poor guide. Every other attempt therefore fits spare topics and merges the most alike, and the
attempts are judged by how well their clusters divide the documents. They are short, and see only
some documents and the commonest terms. The winner then goes on with all of them.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise import sparse
from partwise.applications.shares import proportions
from partwise.applications.topics import clusters
from partwise.applications.topics.batches import Counts, by_row, some_rows
from partwise.applications.topics.weighting import document_frequency, squared_lengths
from partwise.data import gram
from partwise.fitting import Factorization, factorize
from partwise.fitting.transform import project
from partwise.selection import Rank, RankSurvey, resolve_rank
from partwise.selection.ranks import candidates

SHORT, FINAL = 12, 15  # Iterations. Clusters settle long before the loss does.
FEWEST_DOCUMENTS, DOCUMENTS_A_TOPIC = 2500, 120
FEWEST_TERMS, TERMS_A_TOPIC = 5000, 150
SURVEYING = 25  # Iterations. Ranks differ less than starts do, so their fits must be closer.
SURVEYED_TOPICS = 30  # What the sample for "auto" must serve.
AFFORDABLE = 6_000_000  # Stored counts times topics, over all attempts.
KEPT_MODULARITY = 0.95


@dataclass(frozen=True, eq=False)
class Attempt:
    """The rows of `H` and of `shares` sum to 1."""

    H: NDArray
    shares: NDArray
    clusters: NDArray
    modularity: float
    is_refined: bool


class Sample(NamedTuple):
    X: sparse.csr_array
    damped: sparse.csr_array
    columns: NDArray


def search(X: Counts, damped: Counts, rank: int, attempts: int | None, seed: int) -> Attempt:
    """The best of several fits of X, the weighted form of the counts `damped`."""
    sample = _sample(X, damped, rank, seed)
    attempts = attempts or int(np.clip(AFFORDABLE // (sample.X.nnz * rank), 4, 8))
    ranks = rank, _with_spare(sample.X, rank)
    fits = (
        _fit(sample.X, ranks[number % 2], start="nndsvd" if number < 2 else "random", seed=own)
        for number, own in enumerate(np.random.default_rng(seed).integers(2**31, size=attempts))
    )
    best = max(fits, key=lambda fit: _judge(fit, rank, sample.X, sample.damped).modularity)
    H = np.zeros((len(best.H), X.shape[1]), np.float32)
    H[:, sample.columns] = best.H
    return _judge(_fit(X, len(H), FINAL, H=H), rank, X, damped)


def choose_rank(X: Counts, damped: Counts, rank: Rank, seed: int) -> tuple[int, RankSurvey | None]:
    """The number of topics whose clusters divide the documents best.

    Held-out error is no guide: a topic for each running story goes on lowering it.
    """
    named = candidates(rank)
    if named and len(named) == 1:
        return named[0], None
    X, damped, _ = _sample(X, damped, named[-1] if named else SURVEYED_TOPICS, seed)

    def trial(count: int, own_seed: int) -> tuple[float, NDArray]:
        fit = _fit(X, _with_spare(X, count), SURVEYING, start="random", seed=own_seed)
        attempt = _judge(fit, count, X, damped)
        return 1 - attempt.modularity, attempt.H

    return resolve_rank(X, rank, seed=seed, trial=trial, repeats=3, criterion="1 - modularity")


def _sample(X: Counts, damped: Counts, rank: int, seed: int) -> Sample:
    X, damped = some_rows([X, damped], max(FEWEST_DOCUMENTS, DOCUMENTS_A_TOPIC * rank), seed)
    commonest = np.argsort(-document_frequency(X), kind="stable")
    columns = np.sort(commonest[: max(FEWEST_TERMS, TERMS_A_TOPIC * rank)])
    return Sample(X[:, columns], damped[:, columns], columns)


def _with_spare(X: Counts, rank: int) -> int:
    return max(rank, min(rank + max(rank // 3, 2), *X.shape))


def _fit(X: Counts, rank: int, iterations: int = SHORT, **options: Any) -> Factorization:
    fit = factorize(X, rank, max_iter=iterations, warn=False, **options)
    if fit.interrupted:
        raise KeyboardInterrupt
    return fit


def _merge(fit: Factorization, rank: int) -> NDArray:
    """Join the two topics nearest in angle, until `rank` are left."""
    masses = fit.H * fit.W.sum(axis=0)[:, None]
    masses = masses[: max(rank, np.count_nonzero(masses.any(axis=1)))]  # Any dead ones come last.
    products = gram(masses).astype(float)
    groups = np.eye(len(masses))
    while len(groups) > rank:
        between = groups @ products @ groups.T
        cosines = between / np.sqrt(np.outer(between.diagonal(), between.diagonal()))
        np.fill_diagonal(cosines, -1)
        kept, joined = np.unravel_index(cosines.argmax(), cosines.shape)
        groups[kept] += groups[joined]
        groups = np.delete(groups, joined, axis=0)
    return proportions(sparse.csr_array(groups.astype(masses.dtype)) @ masses)


def _judge(fit: Factorization, rank: int, X: Counts, damped: Counts) -> Attempt:
    if len(fit.H) > rank:
        H = _merge(fit, rank)
        shares = proportions(by_row(X, lambda batch, _: project(batch, H)))
    else:
        H, shares = proportions(fit.H), proportions(fit.W * fit.H.sum(axis=1))
    largest, refined = shares.argmax(axis=1), clusters.refine(damped, shares)
    before, after = modularity(X, largest), modularity(X, refined)
    # Where topics show faintly, small clusters have too few words to be modelled, and drain away.
    if after < KEPT_MODULARITY * before:
        return Attempt(H, shares, largest, before, is_refined=False)
    return Attempt(H, shares, refined, after, is_refined=True)


def modularity(X: Counts, found: NDArray) -> float:
    """Newman's modularity of clusters in the graph of products between the rows of X.

    The weight between two clusters is the product of their sums, less the self-links, so the graph
    itself is never formed.
    """
    rank = found.max() + 1
    sums = clusters.pool(X, found, rank)
    selves = np.bincount(found, by_row(X, lambda batch, _: squared_lengths(batch)), rank)
    between = gram(sums) - np.diag(selves)
    between /= max(between.sum(), 1e-9)
    return float(between.trace() - np.square(between.sum(axis=0)).sum())
