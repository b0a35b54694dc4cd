"""A table's cells, a run of rows at a time. As in a whole read, the top rows decide the layout."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from partwise.files.options import Options
from partwise.files.source import OF_PROSE, encoding_of, open_bytes, reading
from partwise.files.tables.layout import check_lengths, find_table, without_comments
from partwise.files.tables.lines import open_lines
from partwise.files.tables.parquet import as_table, index_first
from partwise.files.tables.rows import split_lines, split_text
from partwise.files.tables.table import Table

_FIRST_ROWS = 200


def text_runs(path: Path, encoding: str | None, size: int) -> Iterator[str]:
    """A file of prose, about `size` bytes of whole records at a time."""
    with reading(path, "text"):
        with open_bytes(path) as file:
            encoding = encoding or encoding_of(file.read(size), OF_PROSE)
        with open_lines(path, encoding.replace("ascii", "utf-8")) as lines:
            yield from map(lines.text, lines.runs(size))


def delimited_runs(texts: Iterator[str], source: str, options: Options) -> Iterator[Table]:
    """The table in consecutive pieces of delimited text."""
    text = next(texts, "")
    yield (top := find_table(split_text(text, source), options))
    left, span, above = top.margins[0], top.width + sum(top.margins), text.count("\n")
    for text in texts:
        rows = split_lines(text, source, str(top.separator), first_line=above + 1)
        body, above = without_comments(rows, rows.filled(), span), above + text.count("\n")
        check_lengths(rows, body, span, shortest=span)
        yield replace(top, cells=rows.padded(body, left, left + top.width), lines=rows.lines[body])


def parquet_runs(path: Path, options: Options, size: int) -> Iterator[Table]:
    """Each run's length follows from the size of the one before."""
    with reading(path, "parquet"):
        scan = pl.scan_parquet(path, glob=False, low_memory=True)
        names, first, count = index_first(path, scan.collect_schema().names())[0], 0, _FIRST_ROWS
        while len(frame := scan.slice(first, count).collect()[names]):
            table = as_table(frame, path, options)
            yield replace(table, lines=table.lines + first)
            first += len(frame)
            count = 1 + size * len(frame) // int(
                table.cells.str.len_bytes().sum() + 16 * len(frame)
            )
