"""Rows of cells as a file has them, before anything is known of titles or headers."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any

import numpy as np
import polars as pl

from partwise.errors import InputError
from partwise.files.tables.cells import Kind, kinds_of

SPACES = " "
_LEADING_COMMENTS = re.compile(r"(?:(?:[#%]+(?: .*)?|##.*|```.*|\"?sep=.\"?|[ \t]*)\n)*")


@dataclass(frozen=True)
class Rows:
    """`cells` holds all rows end to end; row i has `lengths[i]` and starts on `lines[i]`."""

    source: str
    cells: pl.Series
    lengths: np.ndarray
    lines: np.ndarray
    separator: str | None = None  # None for a spreadsheet
    commented_header: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    def place(self, row: int) -> str:
        return f"{self.source}, {'line' if self.separator else 'row'} {self.lines[row]}"

    def count(self, mask: pl.Series) -> np.ndarray:
        """How many cells of each row the mask selects."""
        return np.add.reduceat(mask.to_numpy(), self.starts, dtype=np.int32)

    def filled(self) -> np.ndarray:
        """The indices of the rows that are not blank."""
        return np.flatnonzero(self.count(self.cells != ""))

    def padded(self, rows: np.ndarray, first: int, width: int) -> pl.Series:
        """The cells of columns `first` to `width` in the given rows; absent ones are empty."""
        starts, lengths = self.starts[rows, None], self.lengths[rows, None]
        if first == 0 and (lengths == width).all() and (np.diff(starts[:, 0]) == width).all():
            return self.cells.slice(int(starts[0, 0]) if len(rows) else 0, len(rows) * width)
        columns = np.arange(first, width)
        indices = np.where(columns < lengths, starts + columns, len(self.cells))
        return pl.concat([self.cells, pl.Series([""])]).gather(indices.ravel())


def split_text(text: str, source: str, *, decimal: str | None = None) -> Rows:
    """Split a file's text below its opening comments, whatever its separator."""
    comments = _LEADING_COMMENTS.match(text)[0]  # type: ignore[index]
    declared = re.search(r'^"?sep=(.)', comments, re.MULTILINE)
    body = text[len(comments) :]
    separator = declared[1] if declared else _find_separator(body, decimal)
    rows = split_lines(body, source, separator, first_line=comments.count("\n") + 1)
    last_comment = comments.rstrip().rpartition("\n")[2]
    if not last_comment.startswith("#"):
        return rows
    return replace(rows, commented_header=next(_reader(last_comment[1:], separator), []))


def split_lines(text: str, source: str, separator: str, *, first_line: int) -> Rows:
    """Split some lines of a file whose separator is known."""
    if '"' in text:
        cells, lengths, lines = _split_quoted(text, separator, source, first_line)
    else:
        cells, lengths = _split_plain(text, separator)
        lines = first_line + np.arange(len(lengths))
    return Rows(source, cells.str.strip_chars(), lengths, lines, separator)


def _split_plain(text: str, separator: str) -> tuple[pl.Series, np.ndarray]:
    lines = pl.Series([text]).str.split("\n").explode()
    if separator == SPACES:
        lines = lines.str.strip_chars(" \t").str.replace_all("[ \t]{2,}|\t", " ")
    rows = lines.str.split(separator)
    return rows.explode(), rows.list.len().to_numpy().astype(np.int64)


def _split_quoted(
    text: str, separator: str, source: str, first_line: int
) -> tuple[pl.Series, np.ndarray, np.ndarray]:
    try:
        rows, lines = _records(_reader(text, separator, strict=True))
    except csv.Error as error:
        if separator == "\t":  # much tab-separated text has no quoting: a quote is a character
            cells, lengths = _split_plain(text, separator)
            return cells, lengths, first_line + np.arange(len(lengths))
        rows, lines = _records(_reader(text, separator))
        _refuse_open_quote(rows, lines, source, first_line, error)
    cells = pl.Series(list(chain.from_iterable(rows)), dtype=pl.String)
    return cells, np.array([len(row) for row in rows]), first_line + np.array(lines)


def _refuse_open_quote(
    rows: list[list[str]], lines: list[int], source: str, first_line: int, error: csv.Error
) -> None:
    """A stray quote is harmless, unless it swallows the lines that follow."""
    for row, line in zip(rows, lines, strict=True):
        if any("\n" in cell for cell in row):
            raise InputError(
                f"{source}, line {first_line + line} or later: a quotation mark is never closed"
            ) from error


def _records(reader: Any) -> tuple[list[list[str]], list[int]]:
    rows, lines = [], [0]
    for row in reader:
        rows.append(row or [""])
        lines.append(reader.line_num)
    return rows, lines[:-1]


def _reader(text: str, separator: str, *, strict: bool = False) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text) + 1, 2**31 - 1)))
    lines = io.StringIO(text)
    if separator == SPACES:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)  # type: ignore[assignment]
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _find_separator(text: str, decimal: str | None) -> str:
    """The separator that gives equal rows of numbers. Spaces come last, as labels have them."""
    sample = text[: _sample_end(text)]
    scores = {mark: _score(sample, mark) for mark in "\t;,|" if mark in sample}
    if decimal == "," or not any(regular > 0.5 for regular, _ in scores.values()):
        regular, numeric = _score(sample, SPACES)
        if regular > 0.8 or numeric > 0.5:
            scores[SPACES] = regular, numeric
    return max(scores, key=lambda mark: sum(scores[mark]), default=",")


def _sample_end(text: str) -> int:
    """The end of a line, after 50 kB and at least five lines."""
    end = 0
    for _ in range(5):
        end = text.find("\n", end) + 1 or len(text)
    return text.find("\n", max(end - 1, 50_000)) + 1 or len(text)


def _score(sample: str, separator: str) -> tuple[float, float]:
    """The share of rows that have the usual length, and the share of their width without text.

    By width, not by cells: splitting `a;b;2,5` at its comma leaves half of the cells numbers.
    """
    rows = [row for row in islice(_reader(sample, separator), 200) if "".join(row).strip()]
    lengths = Counter(len(row) for row in reversed(rows) if len(row) > 1)
    if not lengths:
        return 0.0, 0.0
    [(width, count)] = lengths.most_common(1)
    cells = [cell.strip() for row in rows if len(row) == width for cell in row[:50]]
    numeric = kinds_of(pl.Series(cells)) != Kind.TEXT
    return count / len(rows), float(np.average(numeric, weights=[len(cell) + 1 for cell in cells]))
