"""The error on entries that a fit has not seen, in one of two ways.

Scattered entries are hidden where gaps cost little: in small data, and in data that has gaps or
weights already. Elsewhere they would slow a dense fit tenfold and fill in a sparse matrix, so a
fold of whole rows is left out; each is then placed from most of its columns and scored on the rest.
That needs many rows, since new ones may lie outside the cone that a few rows span.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise import sparse
from partwise.data.weights import with_values
from partwise.errors import InputError
from partwise.fitting import Factorization
from partwise.losses import Beta
from partwise.scale import Blocks
from partwise.selection.portion import Portion

# These belong to particular rows, columns or components of the final fit.
LEFT_OUT = ("penalty_W", "penalty_H", "W", "H")
# These concern one fit, and a survey makes its own starts.
IGNORED = ("hold_W", "hold_H", "start", "restarts", "callback")
SMALL = 100_000
ENOUGH_ROWS = 20_000
ENTRY_FOLDS = 10
SMOOTHING = 1e-3
DOMINANT = 0.5
MOST_ITERATIONS = 500  # only needless components, creeping after noise, take longer


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A trial for `select_rank`. Consecutive seeds hold out different folds.

    `rows` and `columns` are random numberings, which deal the matrix into its folds.
    """

    matrix: Portion
    rows: NDArray
    columns: NDArray
    repeats: int
    by_entry: bool
    remarks: tuple[str, ...]

    @classmethod
    def of(cls, X: Any, repeats: int, seed: int, options: Mapping[str, Any]) -> "HeldOut":
        kept = {name: value for name, value in options.items() if name not in LEFT_OUT + IGNORED}
        rng, remarks = np.random.default_rng(seed), []
        if isinstance(X, Blocks):
            X, total = X.sample(seed=seed), X.shape[0]
            if (drawn := X.values.shape[0]) < total:
                remarks.append(f"The memory limit allowed a survey of {drawn:,} of {total:,} rows.")
        matrix = Portion.of(X, {"max_iter": MOST_ITERATIONS, **kept})
        if min(matrix.shape) < 2 or sum(matrix.shape) <= repeats:
            raise InputError(f"a matrix of shape {matrix.shape} is too small to choose a rank for")
        # A needless component shows only where its weights rest on few entries: the short side.
        if matrix.shape[0] < matrix.shape[1]:
            matrix = matrix.T
        count, width = matrix.shape
        if count > (enough := max(ENOUGH_ROWS, 20 * width)):
            remarks.append(f"The survey drew {enough:,} of the {count:,} on the longer side.")
            matrix = matrix.take(np.sort(rng.permutation(count)[:enough]))
        if any(options.get(name) is not None and np.size(options[name]) for name in LEFT_OUT):
            remarks.append("Ranks were compared without penalties or given factors.")
        if (share := _largest_share(matrix)) > DOMINANT:
            remarks.append(
                f"One row or column holds {share:.0%} of X's sum of squares, and so decides the"
                " error: bring them to like scales first."
            )
        numberings = rng.permutation(matrix.shape[0]), rng.permutation(width)
        return cls(matrix, *numberings, repeats, _suits_gaps(matrix), tuple(remarks))

    @property
    def largest_rank(self) -> int:
        return self.matrix.shape[1]

    def __call__(self, rank: int, seed: int) -> tuple[float, NDArray]:
        """The mean loss of a held-out entry, and the components from a random start."""
        split = _ScatteredEntries if self.by_entry else _WholeRows
        fold = split(self, seed % self.repeats)
        training = fold.training()
        # One random start's local minimum must not count against the rank, hence the second fit.
        fits = [training.fit(rank, start=start, seed=seed) for start in ("random", "auto")]
        loss, entries = fold.score(min(fits, key=lambda fit: fit.loss))
        return float(loss / max(entries, 1)), fits[0].H


class _ScatteredEntries:
    """One of Wold's diagonals, which take an equal share of every row and column."""

    def __init__(self, plan: HeldOut, fold: int) -> None:
        self.matrix, values = plan.matrix, plan.matrix.values
        if self.matrix.meaning["unstored"] == "missing":
            self.numbers = values.data
            rows, columns = values.tocoo().coords
        else:
            self.numbers = values.toarray() if sparse.issparse(values) else values
            rows, columns = np.indices(values.shape, sparse=True)
        diagonals = plan.rows[rows] + plan.columns[columns]
        self.is_held = diagonals % max(ENTRY_FOLDS, plan.repeats) == fold
        self.places = tuple(at[self.is_held] for at in np.broadcast_arrays(rows, columns))

    def training(self) -> Portion:
        kept = np.where(self.is_held, np.nan, self.numbers)
        values = kept if kept.ndim == 2 else with_values(self.matrix.values, kept)
        return replace(self.matrix, values=values)

    def score(self, fit: Factorization) -> tuple[float, int]:
        (rows, columns), weights = self.places, self.matrix.weights
        if not len(rows):
            return 0.0, 0
        if sparse.issparse(weights):
            weights = weights.data[self.is_held, None]
        elif weights is not None:
            weights = np.broadcast_to(weights, self.matrix.shape)[rows, columns, None]
        held = replace(self.matrix, values=self.numbers[self.is_held, None], weights=weights)
        W, H = _predictors(fit.W, fit, held)
        predicted = np.einsum("ea,ae->e", W[rows], H[:, columns])
        # A needless component can put any number in a gap; one such entry must not drown the rest.
        predicted = predicted.clip(max=np.fmax.reduce(self.numbers, axis=None, initial=0))
        return held.misfit(predicted[:, None], np.ones((1, 1)))


class _WholeRows:
    def __init__(self, plan: HeldOut, fold: int) -> None:
        self.plan, self.is_held = plan, plan.rows % plan.repeats == fold

    def training(self) -> Portion:
        return self.plan.matrix.take(np.flatnonzero(~self.is_held))

    def score(self, fit: Factorization) -> tuple[float, int]:
        held, columns = self.plan.matrix.take(np.flatnonzero(self.is_held)), self.plan.columns
        folds, scores = min(len(columns), 10 if len(columns) < 50 else 5), []
        for fold in range(folds):
            is_hidden = columns % folds == fold
            shown, hidden = np.flatnonzero(~is_hidden), np.flatnonzero(is_hidden)
            W, H = _predictors(held.take(shown, axis=1).placed(fit.H[:, shown]), fit, held)
            scores.append(held.take(hidden, axis=1).misfit(W, H[:, hidden]))
        return tuple(np.sum(scores, axis=0))


def _largest_share(matrix: Portion) -> float:
    """Of the sum of squares, in one column; 0 where that says nothing of the error."""
    if matrix.meaning["loss"] != Beta(2.0) or matrix.weights is not None or matrix.shape[1] < 5:
        return 0.0
    X = matrix.values[:: 1 + matrix.shape[0] // 500]
    X = with_values(X, np.nan_to_num(X.data)) if sparse.issparse(X) else np.nan_to_num(X)
    squares = ((X / float(abs(X).max() or 1)) ** 2).sum(axis=0)
    return float(squares.max() / (squares.sum() or 1))


def _suits_gaps(matrix: Portion) -> bool:
    if matrix.meaning["unstored"] == "missing" or np.prod(matrix.shape) <= SMALL:
        return True
    if sparse.issparse(matrix.values):
        return False
    return matrix.weights is not None or bool(np.isnan(matrix.values).any())


def _predictors(W: NDArray, fit: Factorization, held: Portion) -> tuple[NDArray, NDArray]:
    """W and H with a trace of the mean row mixed in, where predicting 0 could cost infinity."""
    if held.meaning["loss"] == Beta(2.0):
        return W, fit.H
    profile = fit.W.mean(axis=0) @ fit.H
    level = profile.mean() or 1.0
    sizes = W @ fit.H.mean(axis=1) / level + SMOOTHING
    mixed = np.column_stack([(1 - SMOOTHING) * W, SMOOTHING * sizes])
    return mixed, np.vstack([fit.H, profile + SMOOTHING * level])
