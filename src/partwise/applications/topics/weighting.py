"""Counts into the matrix that is factorized."""

import numpy as np
from numpy.typing import NDArray

from partwise import sparse
from partwise.applications.topics.batches import Counts, by_row, mapped, summed
from partwise.data.weights import with_values

HALF_WEIGHT_TERMS = 10


def damp(counts: sparse.csr_array) -> sparse.csr_array:
    """1 + log(count), since a word once used is likely to be used again. Fractions stay."""
    return with_values(counts, np.minimum(counts.data, 1 + np.log(np.maximum(counts.data, 1))))


def document_frequency(counts: Counts) -> NDArray:
    return summed(counts, lambda batch: np.bincount(batch.indices, minlength=batch.shape[1]))


def distinct_terms(counts: Counts) -> NDArray:
    return by_row(counts, lambda batch, _: np.diff(batch.indptr))


def tf_idf(damped: sparse.csr_array, idf: NDArray) -> sparse.csr_array:
    """Rows of unit length, or of zeros."""
    weighted = with_values(damped, damped.data * idf[damped.indices])
    return _divide_rows(weighted, np.sqrt(squared_lengths(weighted)))


def squared_lengths(rows: sparse.csr_array) -> NDArray:
    return with_values(rows, rows.data**2) @ np.ones(rows.shape[1], rows.dtype)


def balance(weighted: Counts) -> Counts:
    """Weigh documents so that small topics are found beside large ones.

    Each row is divided by the root of its total similarity to all documents: the normalised-cut
    weighting of Xu, Liu and Gong (2003). A few short documents, which resemble little, would then
    win a topic of their own, so those with few terms count for less.
    """
    totals = summed(weighted, lambda batch: batch.sum(axis=0))

    def weigh(batch: sparse.csr_array) -> sparse.csr_array:
        shortness = 1 + HALF_WEIGHT_TERMS / np.diff(batch.indptr).clip(1)
        return _divide_rows(batch, np.sqrt(batch @ totals * shortness))

    return mapped(weighted, weigh)


def _divide_rows(matrix: sparse.csr_array, divisors: NDArray) -> sparse.csr_array:
    by_entry = np.repeat(divisors.astype(matrix.dtype), np.diff(matrix.indptr))
    return with_values(matrix, matrix.data / by_entry)
