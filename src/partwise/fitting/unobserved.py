"""Rows and columns with no observed entry, whose zeros in a fit would read as findings."""

import warnings

import numpy as np
from numpy.typing import NDArray

import partwise.sparse as sp
from partwise.data import Observations
from partwise.errors import some
from partwise.fitting.result import Factorization

_KEYS = "unobserved_rows", "unobserved_columns"


def unobserved_lines(observed: Observations, W: NDArray, H: NDArray) -> dict[str, NDArray]:
    """Their indices, as a result's extras, if X is in memory and no penalty has filled them in."""
    X, has_gaps = observed.values, observed.numbers.gaps or observed.stored_only
    if not has_gaps or not (sp.issparse(X) or isinstance(X, np.ndarray)):
        return {}
    zero = ~W.any(axis=1), ~H.any(axis=0)
    if not (zero[0].any() or zero[1].any()):
        return {}
    if sp.issparse(X):
        # Where unstored entries are zeros, it is the gaps that are counted.
        picked = np.isnan(X.data) != observed.stored_only
        marks = sp.csr_array((picked, X.indices, X.indptr), X.shape)
        empty = [
            marks.sum(axis) == (0 if observed.stored_only else X.shape[axis]) for axis in (1, 0)
        ]
    else:
        empty = [np.isnan(np.fmax.reduce(X, axis)) for axis in (1, 0)]
    found = [np.flatnonzero(a & b) for a, b in zip(empty, zero, strict=True)]
    return {key: lines for key, lines in zip(_KEYS, found, strict=True) if lines.size}


def warn_of_unobserved(result: Factorization) -> None:
    sides = zip(_KEYS, (result.row_labels, result.column_labels), "WH", strict=True)
    for key, labels, factor in sides:
        if key in result.extras:
            names = [repr(labels[i]) if labels else str(i) for i in result.extras[key]]
            lines = key.removeprefix("unobserved_") + " (counted from 0)" * (not labels)
            message = f"These {lines} have no observed value, so {factor} is zero for them"
            warnings.warn(f"{message}: {some(names)}.", stacklevel=3)
