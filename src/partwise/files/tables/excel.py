"""Spreadsheets: xlsx, xls, xlsb and ods."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from partwise.data.labelled import Labelled
from partwise.errors import InputError
from partwise.files.options import Options
from partwise.files.source import note, open_bytes, require
from partwise.files.tables.layout import find_table
from partwise.files.tables.matrix import table_to_matrix
from partwise.files.tables.rows import Rows
from partwise.files.tables.table import Table, list_names, row_by_row

# A day comes with midnight, and a time of day with the day before the calendar starts.
_PADDED_TIME = r"^1899-12-31 (?<hour>[\d:.]+)$|^(?<day>\d{4}-\d\d-\d\d) 00:00:00$"
_ERRORS = {"Div0": "#DIV/0!", "NA": "#N/A", "Name": "#NAME?"}


def sheet_names(path: Path) -> list[str]:
    return _open(path).sheet_names


def read_excel(path: Path, options: Options) -> Labelled:
    return table_to_matrix(read_excel_table(path, options), options)


def read_excel_table(path: Path, options: Options) -> Table:
    """The chosen sheet or, by default, the first visible one that is more than a page of notes."""
    book = _open(path)
    names = book.sheet_names if options.sheet is None else [_find_sheet(book, path, options.sheet)]
    sheets = [_load(book, name, "string") for name in names]
    shown = [sheet for sheet in sheets if sheet.visible == "visible"] or sheets
    frames = {sheet: sheet.to_polars() for sheet in shown}
    tables = [sheet for sheet in shown if _holds_numbers(frames[sheet])]
    chosen = tables[0] if tables else max(shown, key=lambda sheet: sheet.height * sheet.width)
    if len(tables) > 1:
        others = list_names([sheet.name for sheet in tables])
        note(f"{path}: read sheet {chosen.name!r}; --sheet chooses among {others}")
    height, width = frames[chosen].shape
    source = f"{path}, sheet {chosen.name}"
    if not height * width:
        raise InputError(f"{source} is empty")
    cells = _cells(book, chosen, frames[chosen])
    return find_table(Rows(source, cells, np.full(height, width), np.arange(height) + 1), options)


def _open(path: Path) -> Any:
    # As bytes, because the library goes by the extension and knows it only in lower case.
    with open_bytes(path) as file:
        return require("fastexcel", "excel", f"reading {path}").read_excel(file.read())


def _find_sheet(book: Any, path: Path, wanted: str | int) -> str:
    names = book.sheet_names
    known = {str(number): name for number, name in enumerate(names, 1)}
    known |= {name.casefold(): name for name in names}
    if str(wanted).casefold() not in known:
        raise InputError(f"{path} has no sheet {wanted!r}; its sheets are {list_names(names)}")
    return known[str(wanted).casefold()]


def _load(book: Any, name: str, dtype: str) -> Any:
    return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)


def _cells(book: Any, sheet: Any, frame: pl.DataFrame) -> pl.Series:
    """The text of every cell, row after row."""
    texts = row_by_row(frame).str.strip_chars()
    # As text the library rounds numbers to nine decimals, which turns 1e-12 into 0.
    exact = row_by_row(_load(book, sheet.name, "float").to_polars())
    rounded = (texts.cast(pl.Float64, strict=False) != exact).fill_null(False)
    texts = exact.cast(pl.String).zip_with(rounded, texts)
    if texts.has_nulls() and (errors := _error_cells(sheet)):
        texts = texts.scatter(list(errors), list(errors.values()))
    return texts.fill_null("").str.replace(_PADDED_TIME, "${day}${hour}")


def _error_cells(sheet: Any) -> dict[int, str]:
    """What failed formulas show, by cell. In a frame, the library leaves those cells empty."""
    require("pyarrow", "excel", "reading a spreadsheet")
    found = sheet.to_arrow_with_errors()[1]
    shown = {}
    for error in found.errors if found else ():
        if kind := re.search(r"Error\((\w+)\)", error.detail):
            row, column = error.offset_position
            shown[row * sheet.width + column] = _ERRORS.get(kind[1], f"#{kind[1].upper()}!")
    return shown


def _holds_numbers(frame: pl.DataFrame) -> bool:
    if frame.width < 2 or frame.is_empty():
        return False
    numbers = row_by_row(frame).str.contains(r"^\s*[-+]?[\d.,]+([eE][-+]?\d+)?\s*$")
    return bool(numbers.fill_null(False).to_numpy().reshape(frame.shape).any(axis=1).mean() >= 0.5)
