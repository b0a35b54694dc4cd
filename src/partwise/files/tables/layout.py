"""Finding the table in a file's rows: below any title, with its header, without empty margins."""

import re
from collections import Counter

import numpy as np
import polars as pl

from partwise.errors import InputError
from partwise.files.options import Options
from partwise.files.source import note
from partwise.files.tables.cells import Kind, as_labels, kinds_of
from partwise.files.tables.rows import Rows
from partwise.files.tables.table import Table, sample_size

_UNITS_LABEL = re.compile(r"|-|units?:?|[(\[].*[)\]]", re.IGNORECASE)


class _Top:
    """The first rows that are not blank, padded to the table's width, and what they hold."""

    def __init__(self, rows: Rows, filled: np.ndarray, width: int, options: Options) -> None:
        self.rows = filled[: sample_size(width)]
        cells = rows.padded(self.rows, 0, width)
        self.cells = cells.to_numpy().reshape(-1, width)
        self.kinds = kinds_of(cells, options.missing).reshape(-1, width)
        self.lengths, self.width = rows.lengths[self.rows], width
        lower = self.kinds[len(self.rows) // 2 :]
        self.numeric = (lower == Kind.NUMBER).sum(axis=0) > (lower == Kind.TEXT).sum(axis=0)
        self.numbers = (self.kinds[:, self.numeric] == Kind.NUMBER).sum(axis=1)
        self.texts = (self.kinds[:, self.numeric] == Kind.TEXT).sum(axis=1)
        self.filled = (self.kinds != Kind.EMPTY).sum(axis=1)

    def is_names(self, row: int) -> bool:
        """Whether the row has words where the columns below it have numbers."""
        if self.lengths[row] < self.width - 1 or self.filled[row] * 2 < self.numeric.sum():
            return False
        if self.texts[row] != self.numbers[row]:
            return self.texts[row] > self.numbers[row]
        words = self.cells[row, self.numeric & (self.kinds[row] == Kind.TEXT)]
        return any(not re.search(r"\d", word) for word in words)

    def is_title(self, row: int) -> bool:
        words = self.kinds[row][self.kinds[row] != Kind.EMPTY]
        if not len(words) or words[0] != Kind.TEXT or row == len(self.rows) - 1:
            return False
        if self.lengths[row] != self.width:
            return self.lengths[row] != self.width - 1 or self.filled[row] == 1
        return self.filled[row] == 1 < self.filled[row + 1 :].max()

    def first_row(self) -> int:
        return next(row for row in range(len(self.rows)) if not self.is_title(row))

    def named_row(self) -> int | None:
        """Of the rows of names above the numbers, the one with most names; others group them."""
        data = np.flatnonzero(
            (self.numbers * 2 > self.numeric.sum()) & (self.lengths == self.width)
        )
        above = range(min(data[0] if len(data) else len(self.rows), 50))
        candidates = [row for row in above if self.is_names(row)]
        return max(candidates, key=self._name_score, default=None)

    def _name_score(self, row: int) -> tuple[bool, int]:
        fits = self.lengths[row] <= self.width
        return fits, len(set(self.cells[row]) - {""})

    def is_units(self, row: int) -> bool:
        if row >= len(self.rows) - 1 or self.numbers[row] or not self.texts[row]:
            return False
        return bool(self.numeric[0] or _UNITS_LABEL.fullmatch(self.cells[row, 0]))


def find_table(rows: Rows, options: Options) -> Table:
    """The table that `rows` hold. A row of another length than the rest is an error."""
    filled = rows.filled()
    if not len(filled):
        raise InputError(f"{rows.source} is empty")
    width = _usual_length(rows.lengths[filled[:200]])
    top = _Top(rows, filled, width, options)
    header, start = _find_header(top, options.header)
    _note_numbers_above(rows, top, start if header is None else header)
    body = without_comments(rows, filled[start:], width)
    names = None if header is None else top.cells[header].tolist()
    if header is not None:
        check_lengths(rows, filled[header : header + 1], width, shortest=width - 1)
    elif len(rows.commented_header) == width and options.header is None:
        names = rows.commented_header
    if names and top.is_units(start):
        note(f"{rows.place(filled[start])} was taken for units, not data")
        body = body[1:]
    if not len(body):
        raise InputError(f"{rows.source} has a header but no rows of data")
    check_lengths(rows, body, width, shortest=width)
    cells = rows.padded(body, 0, width)
    used = (cells != "").to_numpy().reshape(-1, width).max(axis=0)
    if names and header is not None and top.lengths[header] == width - 1 and used[-1]:
        names = ["", *names[:-1]]  # R writes no name above the row labels
    first, last = np.flatnonzero(used | np.array(names or "", dtype=object).astype(bool))[[0, -1]]
    if last - first + 1 < width:
        cells = rows.padded(body, first, last + 1)
    return Table(
        rows.source,
        cells,
        int(last - first + 1),
        rows.lines[body],
        as_labels(pl.Series(names[first : last + 1])) if names else None,
        0 if header is None else int(rows.lines[filled[header]]),
        rows.separator,
        options.decimal,
        (int(first), int(width - 1 - last)),
    )


def _usual_length(lengths: np.ndarray) -> int:
    """The commonest length in the lower rows, which titles do not reach; of equals, the longest."""
    counts = Counter(lengths[len(lengths) // 3 :].tolist())
    return max(counts, key=lambda length: (counts[length], length))


def _find_header(top: _Top, wanted: bool | None) -> tuple[int | None, int]:
    """The header's row, if there is one, and the first row of data."""
    first = top.first_row()
    if wanted is False:
        return None, first
    header = top.named_row()
    # R's header is one field short, even when its names are numbers.
    short = top.lengths[first] == top.width - 1 and not top.numeric[0]
    if header is None and (wanted or short or not top.numeric.any()):
        header = first
    return (None, first) if header is None else (header, header + 1)


def _note_numbers_above(rows: Rows, top: _Top, start: int) -> None:
    """A title needs no mention, but a row with numbers might have been data."""
    for row in np.flatnonzero(top.numbers[:start])[:1]:
        note(f"{rows.place(top.rows[row])} is above the table, and was not read as data")


def without_comments(rows: Rows, body: np.ndarray, width: int) -> np.ndarray:
    odd = body[rows.lengths[body] != width]
    comments = rows.cells.gather(rows.starts[odd]).str.contains("^(#( |$)|```)").to_numpy()
    return np.setdiff1d(body, odd[comments], assume_unique=True)


def check_lengths(
    rows: Rows, chosen: np.ndarray, width: int, *, shortest: int, expected: str = ""
) -> None:
    """Refuse a row that is too short, or that has cells beyond `width`."""
    expected = expected or f"the other lines have {width}"
    lengths = rows.lengths[chosen]
    odd = chosen[(lengths < shortest) | (lengths > width)]
    for row, start in zip(odd, rows.starts[odd], strict=True):
        length = rows.lengths[row]
        if length < width or (rows.cells[start + width : start + length] != "").any():
            raise InputError(
                f"{rows.place(row)} has {length} field{'s' * int(length > 1)}, where {expected}; "
                f"it starts with {rows.cells[int(start)][:40]!r}"
            )
