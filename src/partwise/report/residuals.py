"""What a fit leaves unexplained, measured a block of rows at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.data import Observations, observe
from partwise.fitting import Factorization
from partwise.kernels.blas import serial_blas
from partwise.scale import Blocks
from partwise.scale.observer import Observer
from partwise.storage.paging import let_go, row_runs

BLOCK_ENTRIES = 1 << 16
DRAWING_BYTES = 128  # that the report's charts and tables take for each entry of W
SAMPLED_ENTRIES = 4000


@dataclass(frozen=True, eq=False)
class Residuals:
    """Weighted sums of squares over the observed entries, and a sample of those entries.

    `rows` (2, samples) and `columns` (2, features) hold the sums for X - W @ H, then for X.
    `sample` (2, count) holds observed values, then fitted ones. Unstored zeros are not sampled.
    Under a memory limit, `rows` may be of every `step`-th sample only.
    """

    rows: NDArray
    columns: NDArray
    sample: NDArray
    step: int = 1

    @property
    def relative_error(self) -> float:
        return float(relative(self.columns.sum(axis=1)))

    def thinned(self, fit: Factorization) -> Factorization:
        """The fit with only the samples that `rows` has, labelled by their places in the whole."""
        if self.step == 1:
            return fit
        W, step = fit.W, self.step
        runs = row_runs(W, BLOCK_ENTRIES)
        kept = np.concatenate([np.array(W[run][-run.start % step :: step]) for run in runs])
        labels = fit.row_labels or range(1, len(W) + 1)
        return replace(fit, W=kept, row_labels=[str(label) for label in labels[::step]])


def relative(sums: NDArray) -> NDArray:
    """|residual| / |X| from their sums of squares. NaN where X is zero."""
    return np.sqrt(sums[0].clip(0) / np.where(sums[1] > 0, sums[1], np.nan))


def residuals_of(X: Any, fit: Factorization, *, weights: Any = None) -> Residuals:
    """The residuals of `fit` on the X, and with the `weights`, that it was given."""
    entries = {"unstored": fit.settings.get("unstored", "zero"), "allow_negative": True}
    parts: Iterable[Observations]
    if isinstance(X, Blocks):
        observer = Observer.of(X, entries, weights)
        parts = (observer[rows](block) for rows, block in X.located())
        step = 1 + fit.W.size * DRAWING_BYTES // X.memory
    else:
        parts, step = [observe(X, weights=weights, **entries)], 1
    with serial_blas():  # Its threads cost more than they save on such small products.
        return _measure(parts, *plain_factors(fit), step)


def plain_factors(fit: Factorization) -> tuple[NDArray, NDArray]:
    """Two matrices whose product approximates X, whatever the model."""
    if fit.model == "convolutive":
        from partwise.models.convolutive import unfolded

        fit = unfolded(fit)
    return fit.W * fit.extras["totals"][:, None] if fit.model == "plsa" else fit.W, fit.H


def _measure(parts: Iterable[Observations], W: NDArray, H: NDArray, step: int) -> Residuals:
    """`parts` are consecutive blocks of X's rows; one will do."""
    rows, columns, samples = [], np.zeros((2, H.shape[1])), []
    generator, Ht = np.random.default_rng(0), np.ascontiguousarray(H.T, float)
    start, unit = 0, 0.0
    for part in parts:
        unit = unit or part.scale  # In units of X's mean, squares neither overflow nor vanish.
        own_W, by_row = W[start : start + part.shape[0]], np.empty((2, part.shape[0]))
        sums = _sparse_sums if part.is_sparse else _dense_sums
        for run in _runs(part):
            scaled = np.divide(own_W[run], unit, dtype=float)
            by_row[:, run], by_column, pairs = sums(part.rows(run), scaled, Ht, unit)
            columns += by_column
            # Rounded at random, since a run's fair share may be less than one entry.
            wanted = int(SAMPLED_ENTRIES * len(scaled) / len(W) + generator.random())
            chosen = generator.choice(pairs[0].size, min(wanted, pairs[0].size), replace=False)
            samples.append([unit * values.flat[chosen] for values in pairs])
        if part.is_sparse and not part.stored_only:
            of_rows, of_columns = _sums_of_product(part, np.divide(own_W, unit, dtype=float), Ht)
            by_row[0] += of_rows
            columns[0] += of_columns
        rows.append(by_row[:, -start % step :: step].copy())
        start += part.shape[0]
        let_go(W)
    return Residuals(np.hstack(rows), columns, np.hstack(samples)[:, :SAMPLED_ENTRIES], step)


def _runs(part: Observations) -> Iterator[slice]:
    count = part.shape[0]
    step = max(BLOCK_ENTRIES * count // max(part.stored, count), 1)
    return (slice(start, start + step) for start in range(0, count, step))


def _dense_sums(block: Observations, W: NDArray, Ht: NDArray, unit: float) -> tuple:
    X, fitted = np.divide(block.values, unit, dtype=float), W @ Ht.T
    squares = np.stack([X - fitted, X]) ** 2
    if block.weights is not None:
        squares *= block.weights
        X = np.where(block.weights > 0, X, np.nan)
    if not block.is_complete:
        squares[:, np.isnan(X)] = 0
    return squares.sum(axis=2), squares.sum(axis=1), (X, fitted)


def _sparse_sums(block: Observations, W: NDArray, Ht: NDArray, unit: float) -> tuple:
    """Over stored entries. If the rest are zeros, less what `_sums_of_product` counts for these."""
    (row, column), X = block.values.tocoo().coords, block.values.data.astype(float) / unit
    fitted, step = np.empty_like(X), max(BLOCK_ENTRIES // 2 // W.shape[1], 1)
    for run in (slice(start, start + step) for start in range(0, len(X), step)):
        fitted[run] = np.einsum("ea,ea->e", W.take(row[run], 0), Ht.take(column[run], 0))
    squares = np.nan_to_num(np.stack([X - fitted, X]) ** 2)
    if not block.stored_only:
        squares[0] -= fitted**2
    if isinstance(block.weights, np.ndarray):
        squares *= np.broadcast_to(block.weights, block.shape)[row, column]
    elif block.weights is not None:
        squares *= block.weights.data
    by_row = [np.bincount(row, each, block.shape[0]) for each in squares]
    by_column = [np.bincount(column, each, block.shape[1]) for each in squares]
    return by_row, by_column, (X, fitted)


def _sums_of_product(part: Observations, W: NDArray, Ht: NDArray) -> tuple[NDArray, NDArray]:
    """The squares of W @ H summed along rows and along columns, from Gram matrices."""
    if part.weights is not None and part.weights.shape[0] > 1:
        W = W * np.sqrt(part.weights)
    elif part.weights is not None:
        Ht = Ht * np.sqrt(part.weights.T)
    return (W @ (Ht.T @ Ht) * W).sum(axis=1), (Ht @ (W.T @ W) * Ht).sum(axis=1)
