"""Parquet, whose columns have types already."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from partwise.data.labelled import Labelled
from partwise.errors import InputError
from partwise.files.options import Options
from partwise.files.tables.cells import as_labels
from partwise.files.tables.matrix import assemble, is_long, table_to_matrix
from partwise.files.tables.roles import assign_roles
from partwise.files.tables.table import Table, row_by_row, sample_size


def read_parquet_table(path: Path, options: Options) -> Table:
    return as_table(_load(path)[0], path, options)


def read_parquet(path: Path, options: Options) -> Labelled:
    frame, indices = _load(path)
    if options.labels is None and indices:
        options = replace(options, labels=indices)
    top = as_table(frame.head(sample_size(frame.width)), path, options)
    top, roles = assign_roles(top, options)
    values = frame[:, roles.values]
    typed = all(dtype.is_numeric() for dtype in values.dtypes)
    if is_long(top, roles, options) or not typed:
        return table_to_matrix(as_table(frame, path, options), options)
    dtype = pl.Float32 if set(values.dtypes) == {pl.Float32} else pl.Float64
    labels = [as_labels(frame[:, column].cast(pl.String)) for column in roles.labels]
    return assemble(top, roles, values.cast(dtype).to_numpy(writable=True), labels)


def _load(path: Path) -> tuple[pl.DataFrame, int]:
    with path.open("rb") as file:
        frame = plain_types(pl.read_parquet(file).lazy()).collect()
    if frame.is_empty():
        raise InputError(f"{path} has no rows of data")
    names, indices = index_first(path, frame.columns)
    return frame[names], indices


def plain_types(frame: pl.LazyFrame) -> pl.LazyFrame:
    """Booleans as numbers, and times as text without the zeros that end them."""
    times = pl.col(pl.Datetime).cast(pl.String).str.replace(r"( 00:00:00)?\.0+$", "")
    return frame.cast({pl.Boolean: pl.UInt8}).with_columns(times)


def index_first(path: Path, names: list[str]) -> tuple[list[str], int]:
    """The names with those of a pandas index first, and how many of those there are."""
    with path.open("rb") as file:
        pandas = json.loads(pl.read_parquet_metadata(file).get("pandas", "{}"))
    index = [name for name in pandas.get("index_columns", []) if name in names]
    return index + [name for name in names if name not in index], len(index)


def as_table(frame: pl.DataFrame, path: Path, options: Options) -> Table:
    cells = row_by_row(frame.cast(pl.String)).fill_null("").str.strip_chars()
    lines = np.arange(frame.height) + 1
    return Table(str(path), cells, frame.width, lines, frame.columns, decimal=options.decimal)
