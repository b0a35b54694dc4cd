"""The starts that can be asked for by name."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

import partwise.sparse as sp
from partwise.data import Matrix, Observations
from partwise.data.matrix import SQUARED_ERROR
from partwise.starts.flat import is_flat, squared_error_fit
from partwise.starts.simple import filled, partner, random_factor, rescaled
from partwise.starts.spa import dense_rows, successive_projection
from partwise.starts.svd import leading_triplets, nndsvd

Factors = tuple[NDArray, NDArray]
Generator = np.random.Generator


def _random(observed: Observations, matrix: Matrix, rank: int, rng: Generator) -> Factors:
    A, B = random_factor(matrix.T, rank, rng), random_factor(matrix, rank, rng)
    A *= observed.typical * 4 / rank
    A = rescaled(matrix, A, B)
    return A, B if matrix.is_complete else rescaled(matrix.T, B, A)


def _nndsvd(
    fill: str, observed: Observations, matrix: Matrix, rank: int, rng: Generator
) -> Factors:
    A, B = nndsvd(*leading_triplets(matrix, rank, rng))
    if fill == "mean":
        return filled(A, _mean_entry(observed)), filled(B, _mean_entry(observed))
    return _speckled(observed, (A, B), rng) if fill == "random" else (A, B)


def _spa(observed: Observations, matrix: Matrix, rank: int, rng: Generator) -> Factors:
    X = observed.values
    if observed.numbers.gaps:
        X = (
            sp.csr_array((np.nan_to_num(X.data), X.indices, X.indptr), X.shape)
            if sp.issparse(X)
            else np.nan_to_num(X)
        )
    rows = np.maximum(
        dense_rows(X, successive_projection(X, min(rank, X.shape[0]))) / observed.scale, 0
    )
    B = np.ascontiguousarray(filled(rows, rows.mean(axis=1, keepdims=True) / 100), matrix.dtype)
    return partner(matrix, B), B


def _auto(observed: Observations, matrix: Matrix, rank: int, rng: Generator) -> Factors:
    """NNDSVD from a rough SVD: further accuracy costs more than the iterations that it saves."""
    extra = -(rank + 2) % 8 + 2  # kernels pad to whole vectors anyway
    U, V = leading_triplets(matrix, rank, rng, extra=extra, rounds=3 if observed.is_sparse else 2)
    squares = observed.numbers.squares / observed.scale / observed.scale
    if matrix.is_complete and matrix.loss != SQUARED_ERROR and is_flat(U, V, squares):
        return squared_error_fit(matrix, *nndsvd(U, V))
    factors = nndsvd(U, V)
    if not matrix.is_complete:
        A, B = _speckled(observed, factors, rng)
        A = rescaled(matrix, A, B)
        return A, rescaled(matrix.T, B, A)
    return factors if matrix.loss == SQUARED_ERROR else _speckled(observed, factors, rng)


def trivial_start(matrix: Matrix) -> Factors:
    """X itself and the identity: exact, where there is a component for each row or column."""
    if matrix.shape[0] < matrix.shape[1]:
        return trivial_start(matrix.T)[::-1]
    identity = np.eye(matrix.shape[1], dtype=matrix.dtype)
    return np.maximum(matrix.cross(identity), 0), identity


def _speckled(observed: Observations, factors: Factors, rng: Generator) -> Factors:
    """The factors with small random numbers in place of their zeros."""
    size = np.float32(_mean_entry(observed) / 100)
    A, B = (filled(factor, size * (1 - rng.random(factor.shape, np.float32))) for factor in factors)
    return A, B


def _mean_entry(observed: Observations) -> float:
    """X's mean, in the units of a factor."""
    rows, columns = observed.shape
    return observed.typical**0.5 * observed.numbers.nonzeros / (rows * columns)


STARTS: dict[str, Callable[[Observations, Matrix, int, Generator], Factors]] = {
    "auto": _auto,
    "random": _random,
    "nndsvd": partial(_nndsvd, "none"),
    "nndsvda": partial(_nndsvd, "mean"),
    "nndsvdar": partial(_nndsvd, "random"),
    "spa": _spa,
}


def named_start(
    name: str, observed: Observations, matrix: Matrix, rank: int, rng: Generator
) -> Factors:
    """A and B for `matrix`. Components beyond those that the method gives are random and faint."""
    A, B = STARTS[name](observed, matrix, rank, rng)
    if len(A) == rank:
        return A, B
    more_A, more_B = _random(observed, matrix, rank - len(A), rng)
    return np.concatenate([A, more_A / 10]), np.concatenate([B, more_B / 10])
