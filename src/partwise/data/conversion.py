"""From whatever a caller holds to a NumPy array or a canonical CSR array, with its labels."""

import os
from importlib import import_module
from typing import Any

import numpy as np

import partwise.sparse as sp
from partwise.data.labelled import Labelled
from partwise.errors import InputError

MOST_LINES = 2**31 - 1  # rows or columns


def as_labelled(X: Any, name: str = "X") -> Labelled:
    """X's numbers, with NaN in its gaps, copied only where that is needed, and never changed."""
    if isinstance(X, Labelled):
        return Labelled(_numbers(X.values, name), X.row_labels, X.column_labels)
    if (frame := as_frame(X)) is None:
        return Labelled(_numbers(X, name))
    rows = [str(label) for label in frame.index] if hasattr(frame, "index") else None
    columns = [str(label) for label in frame.columns]
    return Labelled(_numbers(_frame_values(frame, name), name), rows, columns)


def as_frame(X: Any) -> Any:
    """A table as a pandas or Polars frame, and anything else as None."""
    kind = type(X)  # a pandas frame has an attribute for each column's name
    if hasattr(kind, "collect_schema") and hasattr(kind, "collect"):  # Polars, lazy
        return X.collect()
    if hasattr(kind, "column_names"):  # Arrow
        return import_module("polars").from_arrow(X)
    return X if hasattr(X, "columns") else None


def _frame_values(frame: Any, name: str) -> Any:
    if hasattr(frame, "sparse") and all(kind.fill_value == 0 for kind in frame.dtypes):
        return frame.sparse.to_coo()
    # Polars would turn dates beside numbers into numbers.
    has_times = any(getattr(kind, "is_temporal", bool)() for kind in frame.dtypes)
    if not has_times and (values := frame.to_numpy()).dtype.kind in "buif":
        return values
    columns = []
    for position, label in enumerate(frame.columns):
        is_pandas = hasattr(frame, "iloc")
        column = frame.iloc[:, position] if is_pandas else frame[:, position]
        cells = column.to_numpy(object, na_value=np.nan) if is_pandas else column.to_numpy()
        columns.append(_floats(cells, f"column {label!r} of {name}"))
    return np.column_stack(columns)


def _floats(values: np.ndarray, name: str) -> np.ndarray:
    if values.dtype.kind in "cmM":
        hint = "take magnitudes first" if values.dtype.kind == "c" else "leave dates and times out"
        raise InputError(f"{name} holds {values.dtype} values, not real numbers: {hint}")
    try:
        return values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} holds something that is not a number: {error}") from None


def on_host(X: Any) -> Any:
    """A PyTorch tensor as a NumPy or SciPy array, which shares its memory if it can."""
    if not hasattr(X, "detach"):
        return X
    X = X.detach().cpu()
    X = X.float() if X.is_floating_point() and X.element_size() < 4 else X
    if "sparse" not in str(X.layout):
        return X.numpy()
    X = X.to_sparse_coo().coalesce()
    return sp.coo_array((X.values().numpy(), tuple(X.indices().numpy())), tuple(X.shape))


def _numbers(X: Any, name: str) -> Any:
    if type(X) is np.ndarray and X.ndim == 2 and 0 < X.size <= MOST_LINES and X.dtype.kind == "f":
        return X
    if isinstance(X, str | os.PathLike):
        raise InputError(f"{name} must be numbers here, not a path: read it with partwise.read")
    X = on_host(X)
    if isinstance(X, np.ma.MaskedArray):
        X = np.where(np.ma.getmaskarray(X), np.nan, X.data)
    elif not sp.issparse(X):
        try:
            X = np.asarray(X)
        except ValueError:
            raise InputError(f"the rows of {name} differ in length") from None
    if X.ndim != 2:
        raise InputError(
            f"{name} must have two dimensions (samples x features), not shape {X.shape}"
        )
    if not 0 < min(X.shape) <= max(X.shape) <= MOST_LINES:
        raise InputError(
            f"{name} has shape {X.shape}; it needs 1 to {MOST_LINES:,} rows and columns"
        )
    if sp.issparse(X):
        return _canonical(X, name)
    return X if X.dtype.kind in "buif" else _floats(X, name)


def _canonical(X: Any, name: str) -> Any:
    if X.dtype.kind == "c":
        _floats(np.zeros(0, X.dtype), name)
    if X.dtype not in (np.float32, np.float64):
        X = X.astype(np.float64)  # before duplicates are summed, which could overflow
    X = sp.csr_array(X)
    if X.nnz and X.indices.view(f"u{X.indices.itemsize}").max() >= X.shape[1]:
        raise InputError(f"{name} is a damaged sparse matrix: it has entries outside its shape")
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X
