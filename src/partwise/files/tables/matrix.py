"""A table as a labelled matrix."""

import re

import numpy as np
import polars as pl

from partwise.data.labelled import Labelled
from partwise.errors import InputError
from partwise.files.options import Options
from partwise.files.source import note
from partwise.files.tables.cells import loose_numbers
from partwise.files.tables.roles import Roles, assign_roles, note_unused
from partwise.files.tables.table import Table

_TOTAL = re.compile(r"(grand )?totals?:?|sum(me)?:?|gesamt|합계|合計|合计", re.IGNORECASE)
_MEAN = re.compile(r"(mean|average|avg|mittelwert|평균|平均)[.:]?", re.IGNORECASE)
_LONG_HEADERS = (["row", "column"], ["row", "col"], ["i", "j"])


def table_to_matrix(table: Table, options: Options) -> Labelled:
    if options.long:
        return _from_long(table, options)
    table, roles = assign_roles(table, options)
    if is_long(table, roles, options):
        note(f"{table.source} was read as row, column, value; entries that it omits are zero")
        return _from_long(table, options)
    labels = [table.text(column) for column in roles.labels]
    return assemble(table, roles, table.matrix(roles.values, options.missing), labels)


def is_long(table: Table, roles: Roles, options: Options) -> bool:
    """Whether each line is one entry of a matrix: its row, its column and its value."""
    if options.long:
        return True
    if table.width != 3 or options.labels is not None:
        return False
    named = [name.lower() for name in table.names or []][:2] in _LONG_HEADERS
    return named or roles.values == [2]


def assemble(table: Table, roles: Roles, values: np.ndarray, labels: list[list[str]]) -> Labelled:
    """Put together the values and the label columns that were read under `roles`."""
    note_unused(table, roles)
    rows = _row_labels(labels)
    columns = table.names and [table.names[column] for column in roles.values]
    if rows and len(rows) >= 3:
        last = f"{table.source}: the last row ({rows[-1]!r})"
        if summary := _last_row_summary(values, labels[0][-1], len(rows), columns):
            note(f"{last} is the {summary} of the others; left out")
            values, rows = values[:-1], rows[:-1]
        elif _TOTAL.fullmatch(labels[0][-1]):
            note(f"{last} is not the sum of the others, so it was kept as a sample")
    return Labelled(values, rows, columns)


def _row_labels(columns: list[list[str]]) -> list[str] | None:
    """The first column if that tells the rows apart, and otherwise all of them joined."""
    if not any(map(any, columns)):
        return None
    if len(columns) == 1 or len(set(columns[0])) == len(columns[0]):
        return columns[0]
    return [" ".join(filter(None, parts)) for parts in zip(*columns, strict=True)]


def _last_row_summary(
    values: np.ndarray, label: str, count: int, columns: list[str] | None
) -> str | None:
    """What the last of `count` rows is of the others, if its label and its numbers agree."""
    is_mean = _MEAN.fullmatch(label)
    if not (is_mean or _TOTAL.fullmatch(label) or label.lower() in ("", "all")):
        return None
    sums, last = np.nansum(values[:-1], axis=0), values[-1]
    # A spreadsheet's automatic sum takes in a header of numbers, such as wavelengths.
    header = loose_numbers(np.array(columns or [""]))
    for expected in (sums / (count - 1),) if is_mean else (sums, sums + header):
        agrees = np.isclose(expected, last, rtol=0.01, atol=0)[~np.isnan(last)]
        if 2 * agrees.sum() > len(agrees):
            return "mean" if is_mean else "sum"
    return None


def _from_long(table: Table, options: Options) -> Labelled:
    from scipy.sparse import csr_array

    if table.width < 3 or any(map(table.is_numeric, range(3, table.width))):
        raise InputError(
            f"{table.source} has {table.width} columns; a long table has three: row, column, value"
        )
    note_unused(table, Roles([0, 1], [2]))
    (rows, row_labels), (columns, column_labels) = _keys(table, 0), _keys(table, 1)
    shape = len(row_labels), len(column_labels)
    matrix = csr_array((table.numbers(2, options.missing), (rows, columns)), shape=shape)
    if matrix.nnz < len(table):
        pairs = rows * shape[1] + columns
        again = np.setdiff1d(np.arange(len(table)), np.unique(pairs, return_index=True)[1])[0]
        first = np.argmax(pairs == pairs[again])
        raise InputError(
            f"{table.place(again)} repeats the entry ({row_labels[rows[again]]}, "
            f"{column_labels[columns[again]]}) of line {table.lines[first]}"
        )
    return Labelled(matrix, row_labels, column_labels)


def _keys(table: Table, column: int) -> tuple[np.ndarray, list[str]]:
    """The codes and labels of a long table's column, where a slip would make a new label."""
    codes, labels = table.codes(column)
    if "" in labels:
        row = int(np.argmax(codes == labels.index("")))
        raise InputError(f"{table.place(row, column)} is empty")
    folded = pl.Series(labels).str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")
    for again in (~folded.is_first_distinct()).arg_true()[:1]:
        first = labels[(folded == folded[again]).arg_true()[0]]
        note(f"{table.source}: {first!r} and {labels[again]!r} were taken as different labels")
    return codes, labels
