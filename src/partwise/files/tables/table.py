"""A rectangle of text cells under an optional header."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from partwise.errors import InputError, some
from partwise.files.options import Missing
from partwise.files.tables.cells import Kind, as_labels, as_numbers, kinds_of

Column = str | int


@dataclass(frozen=True)
class Table:
    """Cells as typed, row after row. A column is chosen by its name or its position from 0.

    `margins` counts the empty columns that the file has to the table's left and to its right.
    """

    source: str
    cells: pl.Series
    width: int
    lines: np.ndarray
    names: list[str] | None = None
    header_line: int = 0
    separator: str | None = None
    decimal: str | None = None
    margins: tuple[int, int] = (0, 0)

    def __len__(self) -> int:
        return len(self.lines)

    def index(self, column: Column) -> int:
        """The position of a column. A name may differ in case."""
        if isinstance(column, str):
            for fold in (str, str.casefold):
                names = [fold(name) for name in self.names or []]
                if fold(column.strip()) in names:
                    return names.index(fold(column.strip()))
            known = (
                f"its columns are {list_names(self.names)}" if self.names else "it has no header"
            )
            raise InputError(f"{self.source} has no column {column!r}; {known}")
        if not 0 <= column < self.width:
            raise InputError(f"{self.source} needs {column + 1} columns, and has {self.width}")
        return column

    def column(self, column: Column) -> pl.Series:
        return self.cells.gather_every(self.width, self.index(column))

    def cells_of(self, columns: list[int]) -> pl.Series:
        """The cells of some columns, row after row."""
        chosen = np.isin(np.arange(self.width), columns)
        return self.cells.filter(pl.Series(np.tile(chosen, len(self))))

    def text(self, column: Column) -> list[str]:
        """The column's cells; an empty one is ""."""
        return as_labels(self.column(column))

    def codes(self, column: Column) -> tuple[np.ndarray, list[str]]:
        """The distinct labels in order of appearance, after each row's index into them."""
        cells = self.column(column)
        typed = cells.unique(maintain_order=True)
        numbering: dict[str, int] = {}
        codes = [numbering.setdefault(label, len(numbering)) for label in as_labels(typed)]
        return cells.replace_strict(typed, codes, return_dtype=pl.Int64).to_numpy(), list(numbering)

    def is_numeric(self, column: Column) -> bool:
        """Whether numbers outnumber texts, so that a typo does not make it a column of text."""
        kinds = kinds_of(self.column(column).head(1000))
        return bool((kinds == Kind.NUMBER).sum() > (kinds == Kind.TEXT).sum())

    def numbers(self, column: Column, missing: Missing = None) -> np.ndarray:
        """The column as float64, with NaN for gaps. A typo is an error that names its place."""
        return self.matrix([self.index(column)], missing)[:, 0]

    def matrix(self, columns: list[int], missing: Missing = None) -> np.ndarray:
        """Several columns as numbers, (rows, columns), all with one decimal mark."""
        values = as_numbers(
            self.cells_of(columns),
            self.place_among(columns),
            missing=missing,
            decimal=self.decimal,
            separator=self.separator,
        )
        return values.reshape(len(self), len(columns))

    def place(self, row: int, column: int | None = None) -> str:
        """Where a row or a cell is in the file, for messages."""
        where = f"{self.source}, {'line' if self.separator else 'row'} {self.lines[row]}"
        return where if column is None else f"{where}, {self.describe(column)}"

    def place_among(self, columns: list[int]) -> Callable[[int], str]:
        """`place`, by a position in `cells_of(columns)`."""
        return lambda index: self.place(index // len(columns), columns[index % len(columns)])

    def describe(self, column: int) -> str:
        named = self.names and self.names[column]
        return f"column {column + 1}" + (f" ({named})" if named else "")

    def without_header(self) -> "Table":
        """The same table with its header taken as the first row of data."""
        if self.names is None:
            return self
        cells = pl.concat([pl.Series(self.names), self.cells])
        return replace(self, cells=cells, lines=np.r_[self.header_line, self.lines], names=None)

    def with_header(self) -> "Table":
        """The same table with its first row taken as the header."""
        return replace(
            self,
            cells=self.cells.slice(self.width),
            lines=self.lines[1:],
            names=as_labels(self.cells.head(self.width)),
            header_line=int(self.lines[0]),
        )


def row_by_row(frame: pl.DataFrame) -> pl.Series:
    """The cells of a frame whose columns have one type."""
    order = np.arange(frame.height * frame.width).reshape(frame.width, frame.height).T.ravel()
    return pl.concat(frame.get_columns(), rechunk=True).gather(order)


def sample_size(width: int) -> int:
    """How many rows at the top decide the layout of a table."""
    return min(200, max(12, 50_000 // width))


def list_names(names: list[str]) -> str:
    return some([repr(name) for name in names], 12)
