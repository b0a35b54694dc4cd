"""Checks blocks of rows as `observe` would check the whole."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import partwise.sparse as sp
from partwise.data import Labelled, Observations, observe
from partwise.data.checks import checked
from partwise.data.weights import aligned
from partwise.errors import InputError
from partwise.fitting.request import library_of


@dataclass(frozen=True, eq=False)
class Observer:
    """For some rows of X. A bad entry is named by its place in the whole."""

    entries: dict[str, Any]  # the keywords of `observe`
    weights: Any
    weight_scale: float
    row_names: Any  # labels, or a range
    column_labels: list[str] | None

    @classmethod
    def of(cls, X: Any, entries: dict[str, Any], weights: Any = None) -> "Observer":
        """For all of X, which is Blocks or a Dask array."""
        rows, columns = getattr(X, "row_labels", None), getattr(X, "column_labels", None)
        weight_scale = 1.0
        if library_of(weights) in ("blocks", "dask"):
            raise InputError("the weights of a fit in blocks must be an array in memory")
        if weights is not None:
            is_sparse = sp.issparse(getattr(weights, "values", weights))
            blank = sp.csr_array(X.shape) if is_sparse else np.broadcast_to(0.0, X.shape)
            weights = aligned(Labelled(blank, rows, columns), weights, False)[1]
            found = checked(Labelled(weights), "weights", negatives="weights are non-negative")
            weight_scale = found.total / found.nonzeros if found.nonzeros else 1.0
        return cls(entries, weights, weight_scale, rows or range(X.shape[0]), columns)

    def __getitem__(self, rows: slice) -> "Observer":
        is_shared = self.weights is None or self.weights.shape[0] == 1
        weights = self.weights if is_shared else self.weights[rows]
        return replace(self, weights=weights, row_names=self.row_names[rows])

    def __call__(self, block: Any) -> Observations:
        data = Labelled(block, self.row_names, self.column_labels)
        observed = observe(data, weights=self.weights, **self.entries)
        unlabelled: dict[str, Any] = {"row_labels": None, "column_labels": None}
        return replace(observed, weight_scale=self.weight_scale, **unlabelled)
