"""One topic for each document, by the likelihood of its words.

The largest weight is a fair first guess. But squared error heeds a topic's commonest terms, and
a multinomial model of each cluster's words hears the rare ones too.
"""

import numpy as np
from numpy.typing import NDArray

from partwise import sparse
from partwise.applications.topics.batches import Counts, batches, by_row
from partwise.applications.topics.weighting import distinct_terms
from partwise.kernels.packing import register_width, table
from partwise.kernels.words import reassign

SMOOTHING = 0.1  # Added to each count. More would drain the small clusters into the large.
MOST_ROUNDS = 6
SETTLED = 0.002  # The share of documents that may still be moving.


def refine(damped: Counts, shares: NDArray) -> NDArray:
    """Each document's cluster, starting from its largest share."""
    clusters, rank = shares.argmax(axis=1), shares.shape[1]
    counts = table(pool(damped, clusters, rank), register_width(np.float32))[0]
    counts += SMOOTHING
    tables = counts, np.log(counts), np.einsum("ja->a", counts, dtype=float)[:rank], SMOOTHING
    sizes = np.bincount(clusters[distinct_terms(damped) > 0], minlength=rank)
    log_priors = _log_priors(shares)
    for _ in range(MOST_ROUNDS):
        moves = sum(
            reassign(*_arrays(batch), log_priors[rows], *tables, sizes, clusters[rows])
            for rows, batch in batches(damped)
        )
        if moves <= SETTLED * len(clusters):
            break
    return clusters


def assign(damped: Counts, shares: NDArray, counts: NDArray) -> NDArray:
    """The likeliest cluster of each new document, by the clusters' `counts` (rank, terms)."""
    smoothed = counts + SMOOTHING
    log_rates = np.log(smoothed.T / smoothed.sum(axis=1), dtype=np.float32, order="C")
    log_priors = _log_priors(shares)
    return by_row(damped, lambda batch, rows: (batch @ log_rates + log_priors[rows]).argmax(axis=1))


def pool(damped: Counts, clusters: NDArray, rank: int) -> NDArray:
    """The sum of each cluster's rows, (rank, terms)."""
    counts = np.zeros((rank, damped.shape[1]), np.float32)
    for rows, batch in batches(damped):
        owners = clusters[rows].astype(batch.indices.dtype).repeat(np.diff(batch.indptr))
        counts += sparse.coo_array((batch.data, (owners, batch.indices)), counts.shape).toarray()
    return counts


def _log_priors(shares: NDArray) -> NDArray:
    """The shares decide where the words say little."""
    return np.log(shares + 0.01, dtype=np.float32, order="C")


def _arrays(batch: sparse.csr_array) -> tuple[NDArray, NDArray, NDArray]:
    """In one set of types, so that the kernel is compiled once."""
    kinds = (batch.indptr, np.int64), (batch.indices, np.int32), (batch.data, np.float32)
    starts, indices, values = (np.require(array, kind, ["C", "W"]) for array, kind in kinds)
    return starts, indices, values
