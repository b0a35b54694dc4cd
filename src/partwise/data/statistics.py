"""All that an update rule knows of X. Statistics add across blocks of the other factor's samples.

The factor to update is A (rank, n); the other is B (rank, m); X (n, m) is modelled as A.T @ B.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from partwise.kernels.blas import serial_blas
from partwise.kernels.dense import GRAM_PANELS, gram_parts
from partwise.kernels.packing import panel_width, round_up
from partwise.kernels.products import ROWS
from partwise.kernels.threads import run

MOST_TASKS = 64


@dataclass(frozen=True)
class Quadratic:
    """The squared error, whose gradient in A is gram @ A - cross.

    With weights or gaps each sample has a Gram matrix of its own. `gram` is then (pairs, n), and
    holds their lower triangles row by row.
    """

    gram: NDArray
    cross: NDArray
    per_sample: bool = False

    def __add__(self, other: "Quadratic") -> "Quadratic":
        if self.per_sample == other.per_sample:
            return Quadratic(self.gram + other.gram, self.cross + other.cross, self.per_sample)
        shared, varied = (other, self) if self.per_sample else (self, other)
        return Quadratic(triangle(shared.gram) + varied.gram, self.cross + other.cross, True)

    def loss(self, A: NDArray, squares: float) -> float:
        """From one shared Gram matrix and the sum of X's squares. It cancels in a close fit."""
        model = np.einsum("ab,ab", gram(A), self.gram, dtype=float)
        return float((squares + model) / 2 - np.einsum("ai,ai", A, self.cross, dtype=float))

    def ratio(self, A: NDArray) -> "Ratio":
        """The same gradient, split in two."""
        if not self.per_sample:
            with serial_blas():
                return Ratio(self.cross, self.gram @ A)
        rows = pair_places(len(A))
        return Ratio(self.cross, np.array([(self.gram[row] * A).sum(axis=0) for row in rows]))


@dataclass(frozen=True)
class Ratio:
    """Any loss, whose gradient in A is denominator - numerator.

    A (rank, 1) denominator is shared by all samples. `loss` is NaN unless it was asked for.
    """

    numerator: NDArray
    denominator: NDArray
    loss: float = np.nan

    def __add__(self, other: "Ratio") -> "Ratio":
        numerator = self.numerator + other.numerator
        return Ratio(numerator, self.denominator + other.denominator, self.loss + other.loss)

    def ratio(self, A: NDArray) -> "Ratio":
        return self


Statistics = Quadratic | Ratio


def task_size(count: int, multiple: int) -> int:
    """How many of `count` items one task takes. It depends on sizes alone, as results must."""
    return round_up(-(-count // MOST_TASKS), multiple)


def gram(B: NDArray) -> NDArray:
    """B @ B.T, without waking the BLAS's threads, which would fight ours for the cores."""
    rank, count = len(B), -(-B.shape[1] // panel_width(B.dtype))
    panels, side = task_size(count, 2 * GRAM_PANELS), round_up(rank, ROWS)
    parts = np.zeros((-(-count // panels), side, side), B.dtype)
    run(gram_parts, B.size * (rank + 8), B, panels, parts)
    return summed(parts[:, :rank, :rank])


def summed(parts: NDArray) -> NDArray:
    """The sum of the tasks' parts, which a small matrix has just one of."""
    return np.ascontiguousarray(parts[0]) if len(parts) == 1 else np.add.reduce(parts)


def pair_products(B: NDArray) -> NDArray:
    """Every product of two components, in the order of a lower triangle."""
    return np.concatenate([B[a] * B[: a + 1] for a in range(len(B))])


def triangle(symmetric: NDArray) -> NDArray:
    return symmetric[_lower(len(symmetric))][:, None]


@lru_cache
def pair_places(rank: int) -> NDArray:
    """Where a lower triangle, stored row by row, keeps each entry of a symmetric matrix."""
    (rows, columns), places = _lower(rank), np.empty((rank, rank), int)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return places


_lower = lru_cache(np.tril_indices)
