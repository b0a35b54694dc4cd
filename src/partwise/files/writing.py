"""Matrices and tables as CSV that is safe to open in a spreadsheet."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from partwise.storage import StrPath
from partwise.storage.paging import row_runs

# A spreadsheet runs a cell that starts like this as a formula, unless an apostrophe precedes it.
FORMULA = r"^'*\s*[=+\-@]|^'*[\t\r]"
# Semicolons and tabs too: where they are the separator, the rest would start a new cell.
_SPLITS = '[,;"\t\r\n]'
_NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"
_CELLS_AT_ONCE = 1 << 21
# For a matrix that is on disk because memory is short, or so wide that its cells are held as text.
_FEW_CELLS_AT_ONCE = 1 << 17


def write_matrix(
    path: StrPath,
    values: np.ndarray,
    row_labels: Sequence[Any] | None = None,
    column_labels: Sequence[Any] | None = None,
    *,
    corner: str = "",
) -> None:
    """Write `values` (rows, columns) under one header row, beside one column of labels.

    Absent labels count from 1. NaN is an empty cell; other numbers read back exactly.
    """
    values = np.asanyarray(values)
    n_rows, n_columns = values.shape
    _check_labels(row_labels, n_rows)
    _check_labels(column_labels, n_columns)
    columns = range(1, n_columns + 1) if column_labels is None else column_labels
    header = _text_fields([corner, *columns])
    rows = None if row_labels is None else _text_fields(row_labels)
    is_sparing = isinstance(values, np.memmap) or n_columns > n_rows
    cells = _FEW_CELLS_AT_ONCE if is_sparing else _CELLS_AT_ONCE
    with Path(path).open("wb") as file:
        file.write(_header_line(header, [] if rows is None else [rows]))
        for run in row_runs(values, cells):
            block = np.asarray(values[run])
            labels = pl.Series(np.arange(len(block)) + run.start + 1) if rows is None else rows[run]
            _write_fields(file, [labels, *_number_columns(block)])


def write_table(path: StrPath, columns: Mapping[str, Any]) -> None:
    """Write named columns of equal length, each of numbers or of text. None and NaN are empty."""
    fields = [_fields(column) for column in columns.values()]
    with Path(path).open("wb") as file:
        file.write(_header_line(_text_fields(list(columns)), fields))
        _write_fields(file, fields)


def is_ascii(texts: pl.Series) -> bool:
    return texts.str.len_bytes().equals(texts.str.len_chars())


def _check_labels(labels: Sequence[Any] | None, count: int) -> None:
    if labels is not None and len(labels) != count:
        raise ValueError(f"{len(labels)} labels for {count} rows or columns")


def _number_columns(block: np.ndarray) -> list[pl.Series]:
    if block.shape[1] <= block.shape[0]:
        return list(map(_number_fields, block.T))
    # Polars is slow with very many short columns, so join each row's cells beforehand.
    texts = _number_fields(block.ravel()).cast(pl.String).fill_null("")
    return [texts.reshape(block.shape).arr.join(",")]


def _fields(column: Any) -> pl.Series:
    is_numeric = isinstance(column, np.ndarray) and column.dtype.kind in "biuf"
    return _number_fields(column) if is_numeric else _text_fields(column)


def _number_fields(numbers: np.ndarray) -> pl.Series:
    return pl.Series(numbers.view(np.uint8) if numbers.dtype == bool else numbers, nan_to_null=True)


def _text_fields(cells: Any) -> pl.Series:
    """Each cell as text that is no formula, in quotation marks where it needs them."""
    if set(map(type, cells)) != {str}:
        cells = ["" if cell is None or cell != cell else str(cell) for cell in cells]
    texts = pl.Series(list(cells), dtype=pl.String)
    if not texts.str.contains(f"{FORMULA}|{_SPLITS}").any():
        return texts
    runs = texts.str.contains(FORMULA) & ~texts.str.contains(_NUMBER)
    inert = ("'" + texts).zip_with(runs, texts)
    quoted = '"' + inert.str.replace_all('"', '""', literal=True) + '"'
    return quoted.zip_with(inert.str.contains(_SPLITS), inert)


def _header_line(header: pl.Series, columns: list[pl.Series]) -> bytes:
    """Excel reads UTF-8 only after a byte order mark, so add one where the text needs it."""
    plain = all(is_ascii(texts) for texts in (header, *columns) if texts.dtype == pl.String)
    return (header.str.join(",").item() + "\n").encode("ascii" if plain else "utf-8-sig")


def _write_fields(file: Any, fields: list[pl.Series]) -> None:
    frame = pl.DataFrame({str(index): field for index, field in enumerate(fields)})
    frame.write_csv(file, include_header=False, quote_style="never")
