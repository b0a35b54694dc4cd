"""What a cell's text means: a number, a gap or a label."""

from collections.abc import Callable
from enum import IntEnum

import numpy as np
import polars as pl

from partwise.errors import InputError
from partwise.files.options import Missing, missing_numbers, missing_texts
from partwise.files.writing import FORMULA, is_ascii

# Case matters: Na is sodium.
GAPS = ["NA", "N/A", "n/a", "na", "#N/A", "#NA", "<NA>", "NaN", "nan", "NAN", "-nan"]
GAPS += ["NULL", "null", "None"]


def _number_pattern(decimal: str, thousands: str) -> str:
    whole = f"([1-9][0-9]{{0,2}}([{thousands} '\u2019][0-9]{{3}})+|[0-9]+)"
    return f"^[+-]?({whole}([{decimal}][0-9]+)?|[{decimal}][0-9]+|[0-9]+[.])([eE][+-]?[0-9]+)?$"


_GROUPED = r"^[+-]?[1-9][0-9]{0,2}(\.[0-9]{3})+$"
_STYLES = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


class Kind(IntEnum):
    EMPTY = 0
    GAP = 1
    NUMBER = 2
    TEXT = 3


def kinds_of(cells: pl.Series, missing: Missing = None) -> np.ndarray:
    """The Kind of each cell. A number may have either decimal mark."""
    number = cells.cast(pl.Float64, strict=False).is_not_null()
    # Compiling the full pattern takes longer than reading a small file, so only where it may match.
    if (plain := _plain(cells)).filter(~number).str.contains("^[-+0-9.,]").any():
        number |= plain.str.contains("|".join(_STYLES.values()))
    kinds = np.where(number.to_numpy(), Kind.NUMBER, Kind.TEXT)
    kinds[cells.is_in(GAPS).to_numpy()] = Kind.GAP
    kinds[cells.is_in(missing_texts(missing)).to_numpy() & (kinds == Kind.TEXT)] = Kind.GAP
    kinds[(cells == "").to_numpy()] = Kind.EMPTY
    return kinds


def as_labels(cells: pl.Series) -> list[str]:
    """Text as typed, in one Unicode form, and without the apostrophe that disarms a formula."""
    cells = cells.fill_null("").str.strip_chars()
    if not is_ascii(cells):
        cells = cells.str.normalize("NFC").str.replace_all("\xa0", " ", literal=True)
    if (marked := cells.str.starts_with("'")).any():
        cells = cells.str.slice(1).zip_with(marked & cells.str.contains(FORMULA), cells)
    return cells.to_list()


def as_numbers(
    cells: pl.Series,
    place: Callable[[int], str],
    *,
    missing: Missing = None,
    decimal: str | None = None,
    separator: str | None = None,
) -> np.ndarray:
    """Numbers, with NaN for gaps. Any other cell is an error, at `place(index)`."""
    gap = cells.is_in(["", *GAPS, *missing_texts(missing)])
    numbers = cells.cast(pl.Float64, strict=False)
    is_plain = decimal == "." or not (decimal or _points_may_group(cells, separator))
    if not is_plain or (numbers.is_null() & ~gap).any():
        plain = _plain(cells).set(gap, "0")
        decimal = decimal or find_decimal(plain, place, separator) or "."
        valid = plain.str.contains(_STYLES[decimal]) | numbers.is_infinite().fill_null(False)
        if not valid.all():
            index = (~valid).arg_true()[0]
            raise InputError(f"{place(index)}: {_not_a_number(cells[index], decimal)}")
        ungrouped = plain.str.replace_all(f"[{'.,'.replace(decimal, '')} '\u2019]", "")
        numbers = ungrouped.str.replace(",", ".", literal=True).cast(pl.Float64)
    values = numbers.to_numpy(writable=True)
    values[gap.to_numpy() | np.isin(values, missing_numbers(missing))] = np.nan
    return values


def loose_numbers(cells: np.ndarray) -> np.ndarray:
    """Numbers that are good enough to show a pattern, and NaN for anything else."""
    texts = pl.Series(cells.ravel().tolist()).str.replace(",", ".", literal=True)
    numbers = texts.cast(pl.Float64, strict=False).to_numpy().reshape(cells.shape)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def find_decimal(
    cells: pl.Series, place: Callable[[int], str], separator: str | None
) -> str | None:
    """The decimal mark that most cells show, if any do. Never guess whether 1,234 is over 1000."""
    may_group = _points_may_group(cells, separator)
    if not (may_group or cells.str.contains(",", literal=True).any()):
        return "." if cells.str.contains(".", literal=True).any() else None
    point, comma = (cells.str.contains(_STYLES[mark]) for mark in ".,")
    points, commas = (point & ~comma).sum(), (comma & ~point).sum()
    decimal, other, evidence = (",", ".", commas) if commas > points else (".", ",", points)
    either = point & comma & cells.str.contains(other, literal=True)
    if either.any():
        # In a spreadsheet, 1.234 may also be a true number among others typed as text.
        is_settled = _may_be_grouped(cells) and (separator or decimal == ".")
        if is_settled and evidence >= (1 if decimal == "." else either.sum()):
            return decimal
    elif may_group and not evidence:
        either = point & comma & cells.str.contains(".", literal=True)
    if either.any():
        index = either.arg_true()[0]
        raise InputError(
            f"{place(index)}: {cells[index]!r} may have a decimal mark or a thousands separator; "
            "give the decimal mark with --decimal . or --decimal ,"
        )
    return decimal


def _points_may_group(cells: pl.Series, separator: str | None) -> bool:
    """Whether the cells with a point are all like 1.234, and that may well stand for 1234."""
    if separator in (",", None):  # Those who write 1.234 for 1234 separate in another way.
        return False
    dotted = cells.filter(cells.str.contains(".", literal=True))
    # The first few nearly always settle it.
    if not all(len(some) and some.str.contains(_GROUPED).all() for some in (dotted[:20], dotted)):
        return False
    among_counts = cells.str.contains("^[1-9][0-9]{0,2}$").any()
    return _may_be_grouped(cells) and (separator == ";" or among_counts)


def _may_be_grouped(cells: pl.Series) -> bool:
    """Thousands are grouped throughout a table or nowhere in it."""
    return not cells.str.contains("^[+-]?[0-9]{4}").any()


def _plain(cells: pl.Series) -> pl.Series:
    """Full-width digits, typographic minus signs and special spaces as their ASCII forms."""
    if is_ascii(cells):
        return cells
    special = "\u2212\xa0\u2009\u202f\uff0b\uff0d\uff0e" + "".join(map(chr, range(0xFF10, 0xFF1A)))
    return cells.str.replace_many(list(special), list("-   +-.0123456789"))


def _not_a_number(cell: str, decimal: str) -> str:
    shown = repr(cell if len(cell) <= 40 else cell[:37] + "...")
    if kinds_of(pl.Series([cell]))[0] == Kind.NUMBER:
        return f"{shown} is not a number in a table whose decimal mark is {decimal!r}"
    return f"{shown} is not a number; correct it or, if it marks a gap, give it to --missing"
