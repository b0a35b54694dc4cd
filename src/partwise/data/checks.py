"""Finds the entries that cannot be fitted, and names the first."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import partwise.sparse as sp
from partwise.data.labelled import Labelled
from partwise.errors import InputError
from partwise.kernels.survey import Survey, survey

_BLOCK_ENTRIES = 1 << 19


def checked(data: Labelled, name: str, *, negatives: str | None, gaps: bool = True) -> Survey:
    """Survey the numbers; refuse infinity and, if `negatives` gives a reason, negative ones."""
    X = data.values.data[:, None] if sp.issparse(data.values) else data.values
    if X.dtype in (np.float32, np.float64) and X.flags.forc and X.flags.aligned:
        numbers = survey(X)
    else:
        numbers = Survey.of_parts(survey(np.array(X[rows], float)) for rows in row_blocks(X))
    if numbers.greatest == np.inf:
        raise InputError(f"{name} is infinite: {_first(data, np.isinf)}")
    if negatives and numbers.negatives:
        more = f", and {numbers.negatives - 1:,} more" if numbers.negatives > 1 else ""
        first = _first(data, lambda x: x < 0)
        raise InputError(
            f"Negative values in data: {name} has a negative entry, {first}{more}; {negatives}"
        )
    if numbers.gaps and not gaps:
        raise InputError(f"{name} may not have a gap: {_first(data, np.isnan)}")
    return numbers


def _first(data: Labelled, is_bad: Callable[[NDArray], NDArray]) -> str:
    X = data.values
    if sp.issparse(X):
        entry = int(np.argmax(is_bad(X.data)))
        row, column = int(np.searchsorted(X.indptr, entry, "right")) - 1, int(X.indices[entry])
    else:
        row, column = divmod(int(np.argmax(is_bad(X))), X.shape[1])
    if data.row_labels is None and data.column_labels is None:
        return f"{X[row, column]:g} at row {row}, column {column} (counted from 0)"
    row_name, column_name = (
        f"{index} (counted from 0)" if labels is None else repr(labels[index])
        for index, labels in ((row, data.row_labels), (column, data.column_labels))
    )
    return f"{X[row, column]:g} at row {row_name}, column {column_name}"


def row_blocks(X: Any, entries: int = 0) -> Iterator[slice]:
    """Runs of rows that hold a few megabytes, or `entries` entries if that is more."""
    per_row = X.nnz / X.shape[0] if sp.issparse(X) else X.shape[1]
    step = max(1, int(max(entries, _BLOCK_ENTRIES) / max(per_row, 1)))
    return (slice(start, start + step) for start in range(0, max(X.shape[0], 1), step))
