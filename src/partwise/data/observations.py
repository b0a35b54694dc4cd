"""The boundary of the engine: X and its weights are checked here once, and packed from here."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

import partwise.sparse as sp
from partwise.caching import cached_property
from partwise.data.checks import checked, row_blocks
from partwise.data.conversion import as_labelled
from partwise.data.dense import Dense
from partwise.data.labelled import Labelled
from partwise.data.matrix import SQUARED_ERROR, Matrix
from partwise.data.sparse import Sparse
from partwise.data.tiled import Tiled
from partwise.data.weights import aligned, at_entries, replaced, sampled, unweighted, with_values
from partwise.data.zeros import Zeros
from partwise.errors import InputError
from partwise.kernels.survey import Survey
from partwise.losses import Beta, Bregman, Loss, as_loss

_SINGLE_RANGE = 1e20  # either side of 1, this leaves float32 room for sums and inverses
_SWAMPED = 1e-7  # an offset, or a few huge entries, can leave the rest below float32's resolution
_CANCELLED, _MOST_TO_VISIT = 1e-13, 1 << 27


@dataclass(frozen=True, eq=False)
class Observations:
    """Checked input. Solvers see X / `scale` and weights / `weight_scale`, free of units."""

    values: Any  # an array or a canonical CSR array
    # None, or an array that broadcasts to X; for sparse X a row, a column, or a CSR of its pattern.
    weights: Any
    stored_only: bool  # the entries that a sparse X does not store are gaps
    loss: Loss
    allow_negative: bool
    numbers: Survey
    zeros_left_out: int  # they count as gaps where they would make the loss infinite
    scale: float
    weight_scale: float
    row_labels: list[str] | None
    column_labels: list[str] | None

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def dtype(self) -> np.dtype:
        """The type of the factors that the caller gets."""
        return np.dtype(np.float32 if self.values.dtype.str[1:] == "f4" else np.float64)

    @property
    def is_sparse(self) -> bool:
        return sp.issparse(self.values)

    @property
    def stored(self) -> int:
        return self.values.nnz if self.is_sparse else self.values.size

    @property
    def is_complete(self) -> bool:
        """Whether every entry is observed, with weight 1."""
        has_gaps = self.stored_only or self.numbers.gaps or self.zeros_left_out
        return self.weights is None and not has_gaps

    @property
    def size(self) -> float:
        """Roughly the packed loss of a useless fit. Rounding is in proportion to it."""
        count = max(self.numbers.nonzeros, 1)
        if self.weights is not None and self._sample[0].size:
            x, w = self._sample
            return count * float(np.mean(w * self._useless_loss(x)))
        if self.loss == SQUARED_ERROR and 1e-15 < self.scale <= self.numbers.greatest < 1e15:
            return max(self.numbers.squares / self.scale**2, 1) / 2
        return count * float(self._useless_loss(np.array([self.typical]))[0])

    @cached_property
    def bulk(self) -> float:
        """The part of `size` that is worth explaining: less a few huge entries, or an offset."""
        x, w = self._sample
        if not x.size:
            return self.size
        losses = self._useless_loss(x)
        least, greatest = self.numbers.least, self.numbers.greatest
        # A constant X is all offset, and that is then all there is to explain.
        if greatest / 2 < least < greatest and self.numbers.nonzeros == math.prod(self.shape):
            losses = self.loss.divergence(x, np.full_like(x, self.typical))
        middle = len(x) // 2
        median = float(np.partition(w * losses, middle)[middle])
        return min(self.size, 4 * median * self.numbers.nonzeros)

    @cached_property
    def _sample(self) -> tuple[NDArray, NDArray]:
        """Some packed entries that are not zero, and their weights."""
        x, w = sampled(self.values, self.weights)
        counted = (x > 0) & (w > 0)
        return x[counted] / self.scale, w[counted] / self.weight_scale

    def _useless_loss(self, x: NDArray) -> NDArray:
        with np.errstate(all="ignore"):
            return 4 * self.loss.divergence(x, x / 2)

    @property
    def typical(self) -> float:
        """The mean size of the packed entries that are not zero; 1 but under a Bregman loss."""
        return _mean_size(self.numbers) / self.scale

    @property
    def loss_unit(self) -> float:
        """What a loss of 1 on the packed matrix is in the caller's units."""
        power = self.loss.beta if isinstance(self.loss, Beta) else 0
        with np.errstate(over="ignore"):
            return float(np.float64(self.scale) ** power) * self.weight_scale

    @property
    def suits_single_precision(self) -> bool:
        if not isinstance(self.loss, Beta):
            return False
        beta = self.loss.beta
        if 0 < abs(beta * (beta - 1)) < 0.02:  # the general formula cancels near 0 and 1
            return False
        if self.weights is not None:
            weights = checked(Labelled(self.weights), "weights", negatives=None)
            if weights.greatest > weights.least * _SINGLE_RANGE**0.5:
                return False
        small = self.numbers.least / self.scale >= _SINGLE_RANGE ** (-1 / max(1, 1 - beta))
        large = self.numbers.greatest / self.scale <= _SINGLE_RANGE ** (1 / max(2, beta))
        return large and (small or beta == 2) and not 0 < self.bulk < _SWAMPED * self.size

    def pack(self, dtype: DTypeLike) -> Matrix:
        X, weights = self.values, None if self.weights is None else self.weights / self.weight_scale
        if not isinstance(self.loss, Beta):
            if self.stored_only and weights is None:
                weights = with_values(X, np.ones(X.nnz))
            return Tiled(X, weights, self.loss)
        has_gaps = bool(self.numbers.gaps or self.zeros_left_out)
        if not sp.issparse(X):
            return Dense.pack(X, weights, self.loss, dtype, 1 / self.scale, has_gaps=has_gaps)
        zeros = None
        if not self.stored_only and self.loss.beta > 0:
            zeros = Zeros(None if weights is None else weights.astype(dtype))
        if weights is not None:
            weights = weights.data if sp.issparse(weights) else at_entries(weights, X)
        return Sparse.pack(X, weights, zeros, self.loss, dtype, 1 / self.scale, has_gaps=has_gaps)

    def with_values(self, values: Any) -> "Observations":
        """The same entries and weights, with other numbers that need no checking."""
        numbers = checked(Labelled(values), "X", negatives=None)
        zeros, scale = _zeros_and_scale(values, numbers, self.stored_only, self.loss)
        return replace(self, values=values, numbers=numbers, zeros_left_out=zeros, scale=scale)

    def within(self, rows: NDArray | None, columns: NDArray | None) -> "Observations":
        """X with zeros outside the chosen rows and columns; None chooses all."""
        values = self.values if rows is None else replaced(self.values, ~rows[:, None], 0)
        values = values if columns is None else replaced(values, ~columns[None], 0)
        return replace(self.with_values(values), scale=self.scale)

    def rows(self, rows: slice) -> "Observations":
        """Some of the rows, in the units of the whole. The survey stays that of the whole."""
        weights = self.weights
        if weights is not None and weights.shape[0] > 1:
            weights = weights[rows]
        return replace(self, values=self.values[rows], weights=weights, row_labels=None)

    def lines(self, axis: int, chosen: NDArray, gains: NDArray) -> "Observations":
        """Some rows (axis 0) or columns (axis 1) of a dense X, each times its gain."""
        weights = self.weights
        if weights is not None and weights.shape[axis] > 1:
            weights = weights.take(chosen, axis)
        values = self.values.take(chosen, axis).astype(self.dtype, copy=False)
        values *= np.expand_dims(gains.astype(self.dtype), 1 - axis)
        return replace(self, weights=weights).with_values(values)

    def divergence(self, A: NDArray, B: NDArray) -> float:
        """The loss of A.T @ B on the packed scale, in double precision."""
        A, B = np.ascontiguousarray(A, float), np.ascontiguousarray(B, float)
        if self.is_sparse:  # it is read where it lies
            loss = self.pack(np.float64).divergence(A, B)
            # The sum over unstored zeros is a difference, which a nearly exact fit cancels.
            cancels = not self.stored_only and loss < _CANCELLED * self.size
            if not cancels or math.prod(self.shape) > _MOST_TO_VISIT:
                return loss
        loss = 0.0
        for rows in row_blocks(np.broadcast_to(0, self.shape), 256 * self.shape[1]):
            block = self.rows(rows)
            block = replace(block, values=block.values.toarray()) if self.is_sparse else block
            loss += block.pack(np.float64).divergence(np.ascontiguousarray(A[:, rows]), B)
        return loss

    def require_entries(self) -> None:
        """Refuse to learn from nothing."""
        if self.weights is not None and not self.weights.max():
            raise InputError("the weights are all zero, so there is nothing to fit")
        if self.numbers.gaps == (self.stored if self.stored_only else math.prod(self.shape)):
            raise InputError("X has no observed entry: every one is missing")


def observe(
    X: Any,
    loss: Any = "frobenius",
    *,
    weights: Any = None,
    unstored: str = "zero",
    allow_negative: bool = False,
) -> Observations:
    """Check X, and say what is wrong with it and where."""
    loss, data = as_loss(loss), as_labelled(X)
    if unstored not in ("zero", "missing"):
        raise InputError(f"unstored must be 'zero' or 'missing', not {unstored!r}")
    values, stored_only = data.values, unstored == "missing" and sp.issparse(data.values)
    weight_scale = 1.0
    if weights is not None:
        values, weights, stored_only = aligned(data, weights, stored_only)
        hint = "weights are non-negative"
        found = checked(Labelled(weights), "weights", negatives=hint, gaps=False)
        weight_scale = _mean_size(found)
        if found.nonzeros < weights.size:  # what has no weight may hold anything, such as 1e37
            values = replaced(values, unweighted(weights), np.nan)
    hint = "if negative entries are noise, allow them (allow_negative=True, --allow-negative)"
    if loss != SQUARED_ERROR:
        hint, allow_negative = "only the squared error can fit negative entries", False
    numbers = checked(replace(data, values=values), "X", negatives=None if allow_negative else hint)
    if isinstance(loss, Bregman) and numbers.nonzeros:
        loss.check(np.array([numbers.least, _mean_size(numbers), numbers.greatest]))
    zeros, scale = _zeros_and_scale(values, numbers, stored_only, loss)
    return Observations(
        values,
        weights,
        stored_only,
        loss,
        allow_negative,
        numbers,
        zeros,
        scale,
        weight_scale,
        data.row_labels,
        data.column_labels,
    )


def _zeros_and_scale(
    values: Any, numbers: Survey, stored_only: bool, loss: Loss
) -> tuple[int, float]:
    if not isinstance(loss, Beta):
        return 0, 1.0
    entries = values.nnz if stored_only else math.prod(values.shape)
    return (entries - numbers.nonzeros - numbers.gaps) * (loss.beta <= 0), _mean_size(numbers)


def _mean_size(numbers: Survey) -> float:
    if not numbers.nonzeros:
        return 1.0
    return max(min(numbers.total / numbers.nonzeros, numbers.greatest), 1e-300)
