"""NumPy, Matrix Market and MATLAB files before version 7.3."""

import io
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from partwise.errors import InputError
from partwise.files.arrays.catalogue import Catalogue, loaded
from partwise.files.source import is_compressed, open_bytes, require_memory

_MTX_COMMENTS = re.compile(rb"(?:\s*%.*)*")
_MTX_TYPO = r"[0-9.][^0-9.eE \t\r\n]|\.[0-9]*\.|[eE][-+]?([0-9]*[.eE]|[ \t\r\n])"


def open_numpy(path: Path) -> Catalogue:
    with open_bytes(path) as file:
        if file.read(2) != b"PK":
            file.seek(0)
            return {"X": loaded(_read_npy(path, file))}
        file.seek(0)
        with np.load(io.BytesIO(file.read()) if is_compressed(path) else file) as archive:
            if {"format", "shape", "data"} <= set(archive):
                return {"X": loaded(_read_sparse_npz(path))}
            names = [name for name in archive.zip.namelist() if name.endswith(".npy")]
            arrays = {
                name[:-4]: _read_npy(path, archive.zip.open(name), skip=True) for name in names
            }
    return _with_labels(arrays)


def open_matlab(path: Path) -> Catalogue:
    from scipy.io import loadmat

    with open_bytes(path) as file:
        return _with_labels(dict(_flatten(loadmat(file, spmatrix=False))))


def open_mtx(path: Path) -> Catalogue:
    return {"X": loaded(read_mtx(path))}


def read_mtx(path: Path) -> Any:
    from scipy.io import mminfo, mmread

    with open_bytes(path) as file:
        data = file.read().removeprefix(b"\xef\xbb\xbf")
    rows, columns, entries, layout, *_ = mminfo(io.BytesIO(data))
    if layout == "coordinate" and entries > len(data):
        raise InputError(f"{path} declares {entries:,} entries, and is too short to hold them")
    require_memory(path, (rows, columns) if layout == "array" else (rows + columns,))
    _refuse_typos(path, data)
    # SciPy reads the 1e+05 of an integer matrix as 1.
    banner = re.sub(rb"(?i)\S*integer", b"real", data[:80], count=1)
    return mmread(io.BytesIO(b"".join([banner, memoryview(data)[80:], b"\n"])), spmatrix=False)


def _refuse_typos(path: Path, data: bytes) -> None:
    """SciPy stops at the first character that a number cannot have, and so reads 1,5 as 1."""
    top = _MTX_COMMENTS.match(data)
    body = data[top.end() if top else 0 :]
    if not body.translate(None, b"0123456789 \t\r\n"):
        return
    text = pl.Series([body.decode("ascii", "replace")])
    if (at := text.str.find(_MTX_TYPO).item()) is not None:
        line = data.count(b"\n", 0, len(data) - len(body) + at) + 1
        typed = body[body.rfind(b"\n", 0, at) + 1 : at + 40].splitlines()[0].decode("latin-1")
        raise InputError(f"{path}, line {line}: {typed!r} has a value that is not a number")


def _read_npy(path: Path, file: Any, *, skip: bool = False) -> np.ndarray:
    """One array. Python objects need pickle, which can run code: refuse them or `skip` them."""
    shape, _, dtype = npy_header(file)
    if dtype.hasobject and skip:
        return np.empty(0, object)
    if dtype.hasobject:
        raise InputError(f"{path} holds Python objects; save it with array.astype(float)")
    require_memory(path, shape, max(dtype.itemsize, 4))
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)


def npy_header(file: Any) -> tuple[tuple[int, ...], bool, np.dtype]:
    """The shape, whether the order is Fortran's, and the type. The file is left at the data."""
    npy = np.lib.format
    old = npy.read_magic(file) == (1, 0)
    return (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)


def _read_sparse_npz(path: Path) -> Any:
    from scipy.sparse import load_npz

    with open_bytes(path) as file:
        matrix = load_npz(file)
    require_memory(path, (sum(matrix.shape),))
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    return matrix


def _flatten(variables: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """MATLAB's variables, with the fields of a struct as name.field and cell arrays as text."""
    from scipy.io.matlab import MatlabFunction, MatlabOpaque

    for name, value in variables.items():
        # The numbers in an object, such as a table, only say where its contents are kept.
        if name.startswith("__") or isinstance(value, MatlabFunction | MatlabOpaque):
            continue
        if value.dtype.names and value.size == 1:
            fields = {field: value[field].item() for field in value.dtype.names}
            arrays = {key: item for key, item in fields.items() if hasattr(item, "dtype")}
            yield from _flatten(arrays, f"{prefix}{name}.")
        elif value.dtype == object and all(_is_one_text(cell) for cell in value.flat):
            yield prefix + name, np.array([cell.item() for cell in value.flat], dtype=str)
        else:
            yield prefix + name, value


def _is_one_text(cell: Any) -> bool:
    return isinstance(cell, np.ndarray) and cell.dtype.kind == "U" and cell.size == 1


def _with_labels(arrays: Mapping[str, Any]) -> Catalogue:
    """The numeric arrays. An axis is labelled by the one list of distinct texts of its length."""
    texts = [
        np.char.strip(a).tolist() for a in arrays.values() if a.dtype.kind == "U" and a.ndim == 1
    ]

    def labels(shape: tuple[int, ...], axis: int) -> list[str] | None:
        if len(shape) != 2 or shape[0] == shape[1]:
            return None
        fitting = [text for text in texts if len(text) == len(set(text)) == shape[axis]]
        return fitting[0] if len(fitting) == 1 else None

    return {
        name: loaded(array, labels(array.shape, 0), labels(array.shape, 1))
        for name, array in arrays.items()
        if array.dtype.kind in "biufc"
    }
