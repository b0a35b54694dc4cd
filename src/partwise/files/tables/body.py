"""The rows of a large table of text, a run at a time, under the layout that its top shows.

Polars parses a run that is regular. Only the parts that are not are read cell by cell.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from partwise.errors import InputError
from partwise.files.options import Options, missing_texts
from partwise.files.tables.cells import GAPS, as_labels, find_decimal
from partwise.files.tables.layout import check_lengths, without_comments
from partwise.files.tables.lines import Bytes, Lines, count
from partwise.files.tables.roles import Roles
from partwise.files.tables.rows import SPACES, split_lines
from partwise.files.tables.table import Table

Part = tuple[np.ndarray, list[list[str]]]  # values, and columns of labels

_LEAST_RUN, _MOST_RUN = 1 << 24, 1 << 28  # bytes
# Polars has a cost for each column of each call. These bytes a column repay it, and make it slight.
_LEAST_BY_COLUMN, _RUN_BY_COLUMN = 1 << 9, 1 << 14
_PIECES = 16  # of an irregular run
_LEAST_PIECE = 1 << 16  # below this, calls cost more than parsing


class MarginError(InputError):
    """A column that is empty at the top of a table is used further down."""


class Body:
    """`lines` start at the first row of `top`. `labels` fills as the values are read."""

    def __init__(self, lines: Lines, top: Table, roles: Roles, options: Options) -> None:
        self.top, self.roles = top, roles
        self.labels: list[list[str]] = [[] for _ in roles.labels]
        self._lines, self._missing = lines, options.missing
        self._above = int(top.lines[0]) - 1
        self._left, self._span = top.margins[0], top.width + sum(top.margins)
        self._separator = top.separator or ","
        numbers, place = top.cells_of(roles.values), top.place_among(roles.values)
        self._decimal = top.decimal or find_decimal(numbers, place, top.separator)
        gaps = top.cells.filter(top.cells.is_in([*GAPS, *missing_texts(options.missing)]))
        self._gap = str(gaps.mode().min() or "NA")

    def whole(self) -> np.ndarray:
        """All the values. One call on the file itself, if that succeeds, copies least."""
        rest = self._lines.mapped()
        if rest is not None and (part := self._checked(self._parse(self._lines.path), rest)):
            values, self.labels = part
            return values
        size = min(max(_RUN_BY_COLUMN * self._span, _LEAST_RUN), _MOST_RUN)
        return np.concatenate(list(self.values(size)))

    def values(self, size: int) -> Iterator[np.ndarray]:
        """Consecutive blocks of rows, each from at most about `size` bytes."""
        for run in self._lines.runs(size):
            for values, labels in self._parts(run):
                for column, more in zip(self.labels, labels, strict=True):
                    column += more
                if len(values):
                    yield values

    def _parts(self, run: bytes) -> Iterator[Part]:
        if part := self._regular(run):
            yield part
            self._above += count(run, "\n")
            return
        for piece in self._lines.within(run).runs(max(len(run) // _PIECES, _LEAST_PIECE)):
            yield self._regular(piece) or self._cell_by_cell(piece)
            self._above += count(piece, "\n")

    def _regular(self, run: bytes) -> Part | None:
        if len(run) < _LEAST_BY_COLUMN * self._span:
            return None
        if self._separator == SPACES and b'"' not in run:
            run = _single_spaces(run)
        return self._checked(self._parse(run), run)

    def _parse(self, source: Path | bytes) -> pl.DataFrame | None:
        numeric = {str(self._left + column) for column in self.roles.values}
        names = map(str, range(self._span))
        try:
            return pl.read_csv(
                source,
                has_header=False,
                separator=self._separator,
                skip_lines=self._above if isinstance(source, Path) else 0,
                schema={name: pl.Float64 if name in numeric else pl.String for name in names},
                null_values=dict.fromkeys(numeric, self._gap),  # among labels, NA is a name
                decimal_comma=self._decimal == ",",
                glob=False,
            )
        except pl.exceptions.PolarsError:
            return None

    def _checked(self, frame: pl.DataFrame | None, run: Bytes) -> Part | None:
        """The rows that Polars found in `run`, unless reading each cell might give others."""
        # Polars reads 1.200 as 1.2, even where the point may be for thousands.
        is_point_decimal = self._decimal == "." or (not self._decimal and self._separator == ",")
        if frame is None or (not is_point_decimal and _count_outside_text(run, frame, ".")):
            return None
        if frame[:, -1].has_nulls() and (frame := self._full_rows(run, frame)) is None:
            return None
        margins = [*range(self._left), *range(self._left + self.top.width, self._span)]
        if any(frame[:, column].count() for column in margins):
            return None
        labels = [as_labels(frame[:, self._left + column]) for column in self.roles.labels]
        values = frame[:, [self._left + column for column in self.roles.values]]
        return values.to_numpy(writable=True), labels

    def _full_rows(self, run: Bytes, frame: pl.DataFrame) -> pl.DataFrame | None:
        """Polars pads a short line, which gives None here, and reads a blank one as gaps."""
        filled = frame
        if frame[:, self._left].has_nulls():
            filled = frame.filter(pl.any_horizontal(pl.all().is_not_null()))
        if len(filled) < len(frame) and not self.roles.labels:  # perhaps a row of NA
            return None
        expected = [(self._span - 1) * len(rows) for rows in (frame, filled)]
        return filled if _count_outside_text(run, frame, self._separator) in expected else None

    def _cell_by_cell(self, piece: bytes) -> Part:
        """Cope with irregular lines, or name the place."""
        text = self._lines.text(piece)
        rows = split_lines(text, self.top.source, self._separator, first_line=self._above + 1)
        body = without_comments(rows, rows.filled(), self._span)
        check_lengths(rows, body, self._span, shortest=self._span)
        cells = rows.padded(body, self._left, self._left + self.top.width)
        if self._span > self.top.width:
            inside = (cells != "").to_numpy().reshape(-1, self.top.width).sum(axis=1)
            for row in body[rows.count(rows.cells != "")[body] > inside][:1]:
                raise MarginError(
                    f"{rows.place(row)} has a value in a column that is empty at the top of the "
                    "file; give that column a name in a header"
                )
        table = replace(self.top, cells=cells, lines=rows.lines[body], decimal=self._decimal)
        values = table.matrix(self.roles.values, self._missing)
        return values, [table.text(column) for column in self.roles.labels]


def _single_spaces(run: bytes) -> bytes:
    """Lines of aligned columns, with one space between neighbours and none at either end."""
    codes = np.frombuffer(run.replace(b"\t", b" "), np.uint8)
    is_blank = codes <= ord(" ")
    spare = (codes == ord(" ")) & np.r_[is_blank[1:], True]
    codes = codes[~spare] if spare.any() else codes
    leading = (codes == ord(" ")) & np.r_[True, codes[:-1] == ord("\n")]
    return (codes[~leading] if leading.any() else codes).tobytes()


def _count_outside_text(run: Bytes, frame: pl.DataFrame, character: str) -> int:
    """How often a character occurs in a run, but for the frame's columns of text."""
    texts = frame.select(pl.col(pl.String))
    inside = sum(int(text.str.count_matches(character, literal=True).sum()) for text in texts)
    return count(run, character) - inside
