"""Brings a caller's weights, however they are stored, into line with X."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import partwise.sparse as sp
from partwise.data.conversion import as_labelled
from partwise.data.labelled import Labelled
from partwise.errors import InputError

_SAMPLE = 48  # lines each way


def aligned(data: Labelled, weights: Any, stored_only: bool) -> tuple[Any, Any, bool]:
    """Bring X and its weights to one kind of storage."""
    X = data.values
    if not isinstance(weights, Labelled) and np.ndim(weights) < 2:
        raise InputError(
            f"weights must have X's shape {X.shape}, or ({X.shape[0]}, 1) to weigh rows,"
            f" or (1, {X.shape[1]}) to weigh columns, not shape {np.shape(weights)}"
        )
    given = as_labelled(weights, "weights")
    weights = given.values
    if any(size not in (1, full) for size, full in zip(weights.shape, X.shape, strict=True)):
        raise InputError(f"weights has shape {weights.shape}, but X has shape {X.shape}")
    weights = in_order(weights, given.row_labels, data.row_labels, "weights")
    weights = in_order(weights.T, given.column_labels, data.column_labels, "weights").T
    if sp.issparse(weights) and not (sp.issparse(X) and weights.shape == X.shape):
        weights = weights.toarray()
    if sp.issparse(X) and stored_only:
        stored = np.where(np.isnan(X.data), 0, at_entries(weights, X))
        return X, with_values(X, stored), True
    if sp.issparse(weights):  # what they do not store has no weight
        weights = sp.csr_array(weights)
        return with_values(weights, at_entries(X, weights)), weights, True
    if sp.issparse(X) and 1 not in weights.shape:  # the weights are as large as a dense X
        X = X.toarray()
    if weights.shape == X.shape and not sp.issparse(X) and np.isnan(weights).any():
        weights = np.where(np.isnan(X), 0, weights)
    return X, weights, False


def in_order(rows: Any, labels: list[str] | None, wanted: list[str] | None, name: str) -> Any:
    """Rows that carry X's labels in another order are matched by label."""
    if labels is None or wanted is None or labels == wanted or len(labels) != len(wanted):
        return rows
    position = {label: index for index, label in enumerate(labels)}
    if sorted(position) == sorted(wanted):
        return rows[[position[label] for label in wanted]]
    if position.keys().isdisjoint(wanted) or is_numbering(labels) or is_numbering(wanted):
        return rows
    odd = next((label for label in wanted if label not in position), None)
    cause = "some repeat, and their order differs" if odd is None else f"it lacks {odd!r}"
    raise InputError(f"the labels of {name} cannot be matched to those of X: {cause}")


def is_numbering(labels: list[str]) -> bool:
    """Whether labels only count the lines, from 0 or from 1, as a frame's do by default."""
    return any(labels == [str(i + first) for i in range(len(labels))] for first in (0, 1))


def unweighted(weights: Any) -> Any:
    """The mask of zero weights, stored as they are."""
    return with_values(weights, weights.data == 0) if sp.issparse(weights) else weights == 0


def replaced(X: Any, mask: Any, value: float) -> Any:
    """X with `value` in those stored entries that the mask, which may be broadcast, picks."""
    if not sp.issparse(X):
        return np.where(mask, value, X)
    picked = mask.data if sp.issparse(mask) else at_entries(mask, X) > 0
    return with_values(X, np.where(picked, value, X.data))


def sampled(X: Any, weights: Any) -> tuple[NDArray, NDArray]:
    """The sizes of a few thousand stored entries, evenly spread, and their weights."""
    places: tuple
    if sp.issparse(X):
        entries = np.arange(0, X.nnz, 1 + X.nnz // _SAMPLE**2)
        x, rows = X.data[entries], np.searchsorted(X.indptr, entries, "right") - 1
        places = rows, X.indices[entries]
        if sp.issparse(weights):
            return np.abs(x, dtype=float), weights.data[entries]
    else:
        places = tuple(slice(None, None, 1 + size // _SAMPLE) for size in X.shape)
        x = X[places]
    weights = np.broadcast_to(1.0 if weights is None else weights, X.shape)
    return np.abs(x, dtype=float), weights[places]


def at_entries(array: Any, pattern: Any) -> NDArray:
    if not pattern.nnz:
        return np.zeros(0)
    rows = np.repeat(np.arange(pattern.shape[0]), np.diff(pattern.indptr))
    array = sp.csr_array(array) if sp.issparse(array) else np.broadcast_to(array, pattern.shape)
    return np.asarray(array[rows, pattern.indices], float)


def with_values(pattern: Any, values: NDArray) -> Any:
    return sp.csr_array((values, pattern.indices, pattern.indptr), shape=pattern.shape)
