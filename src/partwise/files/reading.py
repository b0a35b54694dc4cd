"""The public readers: any supported file as a matrix, an image cube or a table of cells."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from partwise.data.labelled import Labelled
from partwise.errors import InputError
from partwise.files.arrays import groups, plain
from partwise.files.arrays.catalogue import Catalogue, choose
from partwise.files.arrays.envi import read_envi
from partwise.files.arrays.tenx import read_tenx
from partwise.files.formats import first_bytes, format_of
from partwise.files.options import Missing, Options, missing_numbers
from partwise.files.source import reading, require_memory
from partwise.files.tables import delimited, excel, parquet
from partwise.files.tables.gct import read_gct
from partwise.files.tables.table import Table
from partwise.storage import StrPath

_MATRIX_READERS = {
    "text": delimited.read_delimited,
    "excel": excel.read_excel,
    "parquet": parquet.read_parquet,
    "gct": read_gct,
    "10x": read_tenx,
}
_TABLE_READERS = {
    "text": delimited.read_delimited_table,
    "excel": excel.read_excel_table,
    "parquet": parquet.read_parquet_table,
}
_CATALOGUES = {"numpy": plain.open_numpy, "mat": plain.open_matlab, "mtx": plain.open_mtx}


@dataclass(frozen=True, eq=False)
class Cube:
    """Spectra, (pixels, bands) in row-major order; `shape` is (lines, samples) for an image."""

    values: Any
    shape: tuple[int, int] | None = None
    wavelengths: np.ndarray | None = None
    row_labels: list[str] | None = None
    column_labels: list[str] | None = None
    units: str | None = None


def read(
    path: StrPath,
    *,
    array: str | None = None,
    sheet: str | int | None = None,
    transpose: bool = False,
    missing: Missing = None,
    encoding: str | None = None,
    header: bool | None = None,
    labels: int | None = None,
    long: bool = False,
    decimal: str | None = None,
) -> Labelled:
    """Read a matrix, with its labels, from a file of any supported format.

    The values are a float array or a CSR array, (samples, features), with NaN for gaps. GCT and
    10x are turned so that samples are rows, and an image cube has one row for each pixel.

    Parameters
    ----------
    array : the array's name in an npz, mat, HDF5 or Zarr file, or the layer of an AnnData.
    sheet : a spreadsheet's sheet, by name or by position from 1.
    transpose : swap rows and columns after reading.
    missing : one or more values that mark a gap, besides empty cells and the forms of NA.
    encoding : the encoding of text, where detection gets it wrong.
    header : whether a table's first row names its columns; by default, detected.
    labels : how many leading columns of a table label its rows; by default, detected.
    long : the table has one line of row, column, value for each entry.
    decimal : "." or ",", where a table's numbers do not show it.
    """
    options = Options(
        array=array,
        sheet=sheet,
        transpose=transpose,
        missing=missing,
        encoding=encoding,
        header=header,
        labels=labels,
        long=long,
        decimal=decimal,
    )
    cube = _read(Path(path), options, as_image=False)
    return Labelled(cube.values, cube.row_labels, cube.column_labels)


def read_cube(path: StrPath, **options: Any) -> Cube:
    """Read spectra with their image shape and wavelengths, if any. The options are `read`'s.

    A matrix stored beside nRow and nCol, as the unmixing benchmarks are, is taken for an image.
    """
    cube = _read(Path(path), Options(**options), as_image=True)
    if cube.wavelengths is not None or cube.column_labels is None:
        return cube
    try:
        numbers = [float(label.replace(",", ".")) for label in cube.column_labels]
    except ValueError:
        return cube
    return replace(cube, wavelengths=np.array(numbers))


def read_table(
    path: StrPath,
    *,
    sheet: str | int | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
) -> Table:
    """Read the cells of delimited text, a spreadsheet or Parquet, as they were typed."""
    if (kind := format_of(path)) not in _TABLE_READERS:
        what = "a folder" if Path(path).is_dir() else f"a file of arrays ({kind})"
        raise InputError(f"{path} is {what}, where a table is needed: text, Excel or Parquet")
    options = Options(sheet=sheet, encoding=encoding, header=header, decimal=decimal)
    with reading(path, kind):
        return _TABLE_READERS[kind](Path(path), options)


def list_sheets(path: StrPath) -> list[str]:
    """The names of a spreadsheet's sheets; none for any other file."""
    with reading(path, "excel"):
        return excel.sheet_names(Path(path)) if format_of(path) == "excel" else []


def read_annotations(path: StrPath) -> dict[str, list[str]]:
    """The obs columns of an AnnData in HDF5 or Zarr, as text; none for any other file."""
    if (kind := format_of(path)) not in ("h5ad", "hdf5", "zarr"):
        return {}
    with reading(path, kind), groups.open_root(Path(path)) as root:
        return groups.annotations(root)


def _read(path: Path, options: Options, *, as_image: bool) -> Cube:
    kind = format_of(path)
    if options.sheet is not None and kind != "excel":
        raise InputError(f"{path} is not a spreadsheet, so it has no sheet {options.sheet!r}")
    if options.array is not None and kind in (*_MATRIX_READERS, "envi"):
        raise InputError(f"{path} holds one matrix, and no array named {options.array!r}")
    with reading(path, kind):
        if kind == "envi":
            spectra, wavelengths, units = read_envi(path, options.encoding)
            cube = replace(_as_cube(spectra), wavelengths=wavelengths, units=units)
        elif kind in _MATRIX_READERS:
            cube = _as_cube(_MATRIX_READERS[kind](path, options))
        else:
            with _open_catalogue(path, kind) as catalogue:
                cube = _as_cube(choose(path, catalogue, options.array).load())
                cube = _fold_image(cube, catalogue) if as_image else cube
        return finish(path, cube, options)


@contextmanager
def _open_catalogue(path: Path, kind: str) -> Iterator[Catalogue]:
    if kind in _CATALOGUES and not first_bytes(path).startswith(b"MATLAB 7.3"):
        yield _CATALOGUES[kind](path)
    else:
        with groups.open_root(path) as root:
            yield groups.catalogue_of(path, root)


def _as_cube(matrix: Labelled) -> Cube:
    return Cube(matrix.values, row_labels=matrix.row_labels, column_labels=matrix.column_labels)


def _fold_image(cube: Cube, catalogue: Catalogue) -> Cube:
    """Bands x pixels, in MATLAB's column-major order, as (lines, samples, bands)."""
    if not {"nRow", "nCol"} <= catalogue.keys() or cube.values.ndim != 2:
        return cube
    lines, samples = (int(catalogue[key].load().values.item()) for key in ("nRow", "nCol"))
    if cube.values.shape[1] != lines * samples:
        return cube
    return Cube(cube.values.T.reshape(samples, lines, -1).swapaxes(0, 1))


def finish(path: Path, cube: Cube, options: Options) -> Cube:
    """Make the values a matrix of floats, with gaps marked, the right way round."""
    values = cube.values
    if values.ndim not in (1, 2, 3) or 0 in values.shape:
        raise InputError(f"{path} holds an array of shape {values.shape}, not a matrix or a cube")
    if values.dtype.kind not in "biuf":
        what = "complex numbers" if values.dtype.kind == "c" else f"values of type {values.dtype}"
        raise InputError(f"{path} holds {what}, where real numbers are needed")
    if values.ndim == 3:
        cube = replace(cube, shape=values.shape[:2])
    if values.ndim != 2:
        values = values.reshape(-1, values.shape[-1])
    values = values.astype(np.result_type(values.dtype, np.float32), copy=False)
    if options.transpose:
        values = values.T
        cube = Cube(values, row_labels=cube.column_labels, column_labels=cube.row_labels)
    if not isinstance(values, np.ndarray):
        from scipy.sparse import csr_array

        values = csr_array(values)
    return replace(cube, values=_mark_gaps(path, values, missing_numbers(options.missing)))


def _mark_gaps(path: Path, values: Any, marks: list[float]) -> Any:
    if 0 in marks and not isinstance(values, np.ndarray):
        require_memory(path, values.shape)
        values = values.toarray()  # the entries that are not stored are zeros too
    stored = values if isinstance(values, np.ndarray) else values.data
    for mark in marks:
        stored[stored == mark] = np.nan
    return values
