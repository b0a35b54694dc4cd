"""Which cells of a table label its matrix, and which are its values."""

import re
from dataclasses import dataclass

import numpy as np

from partwise.errors import InputError
from partwise.files.options import Options
from partwise.files.source import note
from partwise.files.tables.cells import Kind, kinds_of, loose_numbers
from partwise.files.tables.table import Table, list_names, sample_size

# Names under which a first column of distinct numbers identifies rows and measures nothing.
_IDENTIFIER = re.compile(
    r"(?i:#|no\.?|nr\.?|unnamed: 0|(.*[ _.])?(id|index|name|label)s?"
    r"|(row|sample|subject|patient|site|station|host|node|user|item|gene|cell|document|pixel"
    r"|component|factor|topic|spectrum|run|scan)s?[ _.]?(id|no\.?|number|name)?"
    r"|(date|time|datetime|timestamp|year|wavelength|wavenumber|raman shift|m/z)s?([ _/(\[].*)?)"
    r"|.*[a-z](ID|Id)"
)
_CODE = re.compile(r"0\d+")
_DATE = re.compile(r"\d{1,4}([-./])\d{1,2}\1\d{2,4}.*|\d{1,2}:\d\d.*")
_DECORATED_NUMBER = re.compile(r"[<>≤≥~$€£¥(]?\s*[-+]?\d[\d.,]*(\s?[%)€-]| \S{1,6})?")


@dataclass(frozen=True)
class Roles:
    """Positions of the columns that label the rows, and of those that hold values."""

    labels: list[int]
    values: list[int]


def assign_roles(table: Table, options: Options) -> tuple[Table, Roles]:
    """The table, with a header of numbers recognised, and the roles of its columns."""
    cells, kinds = _sample(table, options)
    cornered = False
    if table.names is None and options.header is None and _has_numeric_header(table, cells, kinds):
        cornered = _is_corner(cells[0, 0], kinds)
        table, cells, kinds = table.with_header(), cells[1:], kinds[1:]
    texts = np.flatnonzero((kinds == Kind.TEXT).any(axis=0)).tolist()
    worded = [column for column in texts if _is_words(cells[:, column], kinds[:, column])]
    leading = options.labels
    if leading is None:
        leading = int(cornered or _labels_rows(table, cells[:, 0], kinds[:, 0]))
        while leading in worded:
            leading += 1
    worded = [] if options.labels == 0 else [column for column in worded if column >= leading]
    values = sorted(set(range(leading, table.width)) - set(worded))
    if not values:
        raise InputError(f"{table.source} has no column of numbers{_first_text(table, cells)}")
    return table, Roles(list(range(leading)) or worded[:1], values)


def note_unused(table: Table, roles: Roles) -> None:
    unused = sorted(set(range(table.width)) - {*roles.labels, *roles.values})
    if unused:
        names = [(table.names and table.names[column]) or str(column + 1) for column in unused]
        note(f"{table.source}: columns of text were left out: {list_names(names)}")


def _sample(table: Table, options: Options) -> tuple[np.ndarray, np.ndarray]:
    cells = table.cells.head(sample_size(table.width) * table.width)
    kinds = kinds_of(cells, options.missing)
    return cells.to_numpy().reshape(-1, table.width), kinds.reshape(-1, table.width)


def _first_text(table: Table, cells: np.ndarray) -> str:
    return f"; {table.describe(table.width - 1)} starts with {cells[0, -1][:40]!r}"


def _is_words(cells: np.ndarray, kinds: np.ndarray) -> bool:
    """Whether a column has no measurement, not even one in need of repair, such as 12% or <0.5."""
    return all(
        _CODE.fullmatch(cell)
        or _DATE.fullmatch(cell)
        or not (kind == Kind.NUMBER or _DECORATED_NUMBER.fullmatch(cell))
        for cell, kind in zip(cells, kinds, strict=True)
    )


def _is_corner(cell: str, kinds: np.ndarray) -> bool:
    """Whether the first cell names the labels below it, as in `wavelength,400,410`."""
    return not cell or (kinds[0, 0] == Kind.TEXT and not re.search(r"\d", cell))


def _labels_rows(table: Table, cells: np.ndarray, kinds: np.ndarray) -> bool:
    """Whether the first column holds labels."""
    numbers, texts = cells[kinds == Kind.NUMBER], cells[kinds == Kind.TEXT]
    if table.width == 1:
        return False
    if len(texts) > len(numbers) or any(_CODE.fullmatch(cell) for cell in numbers):
        return True
    if len(texts) == len(numbers) and not any(re.search(r"\d", cell) for cell in texts):
        return bool(len(texts) or (table.names and _IDENTIFIER.fullmatch(table.names[0])))
    if table.names is None:
        return False
    if not table.names[0]:
        return True
    if _IDENTIFIER.fullmatch(table.names[0]):  # but a refractive index is a measurement
        values = loose_numbers(numbers[None])
        return bool((values % 1 == 0).all() or _is_ordered(values)[0])
    counts = len(cells) >= 10 and cells[0] in ("0", "1")
    if counts and cells.tolist() == [str(int(cells[0]) + row) for row in range(len(cells))]:
        note(f"{table.source}: {table.describe(0)} numbers the rows; --labels 0 makes it data")
        return True
    return False


def _has_numeric_header(table: Table, cells: np.ndarray, kinds: np.ndarray) -> bool:
    """Whether a first row of numbers names the columns, as wavelengths or years do."""
    if min(cells.shape) < 2 or (kinds[0, 1:] == Kind.EMPTY).any():
        return False
    corner, names = cells[0, 0], cells[0, 1:]
    labelled = (kinds[1:, 0] == Kind.TEXT).sum() > (kinds[1:, 0] == Kind.NUMBER).sum()
    if _IDENTIFIER.fullmatch(corner) or (labelled and not corner):
        return True
    if len(set(names)) < len(names):
        return False
    block = cells[:, int(labelled or kinds[0, 0] != Kind.NUMBER) :]
    if not labelled and _is_corner(corner, kinds):
        # An empty corner may also be a gap, as on the diagonal of a matrix of distances.
        hollow = (kinds.diagonal() == Kind.EMPTY).all()
        indexed = bool(corner) or (not hollow and _is_ordered(loose_numbers(cells[None, 1:, 0]))[0])
        if (indexed and _is_ordered(loose_numbers(block[:1]))[0]) or _whole_over_fractions(block):
            return True
    if found := _is_axis(block):
        note(f"{table.place(0)} was taken for a header; --no-header makes it data")
    return found


def _is_axis(block: np.ndarray) -> bool:
    """Whether the first row is in order, in a way that a row of data would hardly be by chance."""
    values = loose_numbers(block)
    ordered, steps = _is_ordered(values), np.diff(values[0])
    if not ordered[0] or len(steps) < 2:
        return False
    even = np.allclose(steps, steps[0])
    if even and _whole_over_fractions(block) and (values[0, 0] == 0 or len(block) > 4):
        return True
    apart = len(block) > 3 and not (values[1:] * 10 > values[0].min()).any()
    return bool(ordered[1:].mean() < 0.5 and (apart or len(steps) >= (4 if even else 8)))


def _whole_over_fractions(block: np.ndarray) -> bool:
    """Whether the first row alone is typed in whole numbers."""
    whole = np.vectorize(str.isdigit)(block).all(axis=1)
    return bool(whole[0] and not whole[1:].any() and (loose_numbers(block[1:]) % 1 > 0).any())


def _is_ordered(values: np.ndarray) -> np.ndarray:
    steps = np.diff(values, axis=1)
    return np.abs(np.sign(steps).sum(axis=1)) == steps.shape[1]
