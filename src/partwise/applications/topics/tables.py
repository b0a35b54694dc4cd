"""The texts in a file: a table's column, or one on each line."""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

from partwise import files
from partwise.applications.topics.texts import Texts, held, numbered
from partwise.errors import InputError
from partwise.files.options import Options
from partwise.files.source import suffix_of
from partwise.files.tables.runs import delimited_runs, parquet_runs, text_runs

SAMPLED = 200
LINE = re.compile(r".*\n|.+")
LONGEST_NAME = 3  # In words. A longer first cell is a document, and not the column's name.
WIDEST_TABLE, LONGEST_LABEL = 20, 30  # Columns and characters, which tell counts from texts.
RUNS_IN_LIMIT, SHORTEST_RUN = 64, 1 << 18  # Bytes are copied many times on their way to cells.


def read_texts(
    path: Path,
    text_column: str | None,
    label_column: str | None,
    limit: int | None,
    reading: dict[str, Any],
) -> Texts | None:
    """The file's texts, or None if it holds a matrix of counts. Within a `limit`, run by run."""
    kind = files.format_of(path)
    if kind not in ("text", "excel", "parquet") or reading.get("long"):
        return None
    given: dict[str, Any] = {name: reading.get(name) for name in ("sheet", "encoding", "header")}
    options, size = Options(**given), limit and max(limit // RUNS_IN_LIMIT, SHORTEST_RUN)
    if text_column is None and kind != "excel" and _starts_with_counts(path, kind, options):
        return None
    if kind == "text":
        pieces = text_runs(path, options.encoding, size) if size else _whole(path, options.encoding)
        first = next(pieces, "")
        pieces = chain([first], pieces)
        separators = "\t" if suffix_of(path) == ".txt" else "\t,;|"
        if not (label_column or _has_columns(first, separators) or _is_numbers(first)):
            return _one_a_line(pieces, path, text_column, options.header, limit)
        tables = delimited_runs(pieces, str(path), options)
    elif kind == "parquet" and size:
        tables = parquet_runs(path, options, size)
    else:
        tables = iter([files.read_table(path, **given)])
    has_header = bool(options.header or text_column or label_column or kind == "parquet")
    return _from_tables(tables, text_column, label_column, has_header, limit)


def _starts_with_counts(path: Path, kind: str, options: Options) -> bool:
    """A glance, which spares a large matrix being read as text. Faults wait for the real read."""
    if kind == "parquet":
        tables = parquet_runs(path, options, SHORTEST_RUN)
    else:
        tables = delimited_runs(text_runs(path, options.encoding, SHORTEST_RUN), str(path), options)
    with warnings.catch_warnings(action="ignore"), suppress(InputError):
        return any(map(_holds_counts, islice(tables, 1)))
    return False


def _whole(path: Path, encoding: str | None) -> Iterator[str]:
    yield files.read_text(path, encoding=encoding)


def _from_tables(
    tables: Iterator[files.Table],
    text_column: str | None,
    label_column: str | None,
    has_header: bool,
    limit: int | None,
) -> Texts | None:
    if (top := next(tables, None)) is None:
        raise InputError("there are no documents")
    if text_column is None and _holds_counts(top):
        return None
    column = _wordiest(top) if text_column is None else top.index(text_column)
    if top.names and not has_header and not _is_name(top.names[column]):
        top = top.without_header()
    offered = [top.index(label_column)] if label_column else label_columns(top.names, column)
    texts, labels = held(limit), {at: list[str]() for at in offered}
    for table in chain([top], tables):
        texts.extend(table.column(column).to_list())
        for at, cells in labels.items():
            cells += table.text(at)
    usable = (cells for cells in labels.values() if label_column or all_differ(cells))
    name = top.names[column] if top.names else column + 1
    return Texts(texts.__getitem__, next(usable, numbered(len(texts))), f"column {name}")


def _has_columns(content: str, separators: str) -> bool:
    """Whether most lines split into the same few fields. Prose has its commas irregularly."""
    for separator in separators:
        records = filter(None, _csv_reader(content, delimiter=separator))
        widths = Counter(map(len, islice(records, SAMPLED)))
        if any(width > 1 and count > 0.7 * widths.total() for width, count in widths.items()):
            return True
    return False


def _csv_reader(content: str, **dialect: Any) -> Iterator[list[str]]:
    # By default the reader refuses a field of over 131,072 characters, which a document may have.
    csv.field_size_limit(max(csv.field_size_limit(), min(len(content) + 1, 2**31 - 1)))
    return csv.reader((line[0] for line in LINE.finditer(content)), **dialect)


def _is_numbers(content: str) -> bool:
    fields = content[-20_000:].split()
    return sum(field[0].isdigit() for field in fields) > 0.7 * len(fields)


def _one_a_line(
    pieces: Iterator[str],
    path: Path,
    text_column: str | None,
    header: bool | None,
    limit: int | None,
) -> Texts:
    is_plain = suffix_of(path) == ".txt"
    bodies = (piece.removesuffix("\n") for piece in pieces)
    lines = chain.from_iterable(
        (not is_plain and _records(body + "\n")) or body.split("\n") for body in bodies
    )
    first = next(lines)
    if header is None:
        header = text_column is not None or (not is_plain and _is_name(first))
    if text_column is not None and first.strip().casefold() != text_column.casefold():
        raise InputError(f"{path} has one column, {first[:40]!r}, and no {text_column!r}")
    texts = held(limit)
    texts.extend(lines if header else chain([first], lines))
    count = len(texts)
    while count and not texts[count - 1]:  # Blank lines at the end are no documents.
        count -= 1
    origin = f"column {first}" if header else "one document a line"
    return Texts(texts.__getitem__, numbered(count), origin)


def _records(content: str) -> list[str] | None:
    """The cells of a one-column CSV, which may span lines; None if its quotes are not CSV's."""
    try:
        return list(map(",".join, _csv_reader(content, strict=True)))
    except csv.Error:
        return None


def _is_name(cell: str) -> bool:
    return len(cell.split()) <= LONGEST_NAME and len(cell.encode()) < 30


def _holds_counts(table: files.Table) -> bool:
    """Whether all is numbers but for a first column of labels, which are shorter than texts."""
    if table.width < 3 or not all(
        map(table.is_numeric, range(1, table.width, 1 + table.width // 30))
    ):
        return False
    return table.width > WIDEST_TABLE or _length(table, 0) < LONGEST_LABEL * len(table)


def _wordiest(table: files.Table) -> int:
    return max(range(table.width), key=lambda column: _length(table, column))


def _length(table: files.Table, column: int) -> int:
    return int(table.column(column).str.len_bytes().cast(int).sum())


def label_columns(names: list[str] | None, text_column: int) -> list[int]:
    """Those called id or name, and then the first."""
    named = [at for at, name in enumerate(names or ()) if name.lower() in ("id", "name")]
    return [at for at in [*named, 0] if at != text_column]


def all_differ(cells: list[str]) -> bool:
    return len(set(cells) - {""}) == len(cells)
