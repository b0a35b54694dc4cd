"""Telling a file's format from its name and, where names mislead, its first bytes."""

from pathlib import Path

from partwise.errors import InputError
from partwise.files.arrays.envi import DATA_SUFFIXES, find_header
from partwise.files.arrays.tenx import has_barcodes
from partwise.files.source import open_bytes, reading, suffix_of
from partwise.storage import StrPath

_SUFFIXES = {
    "excel": ".xlsx .xlsm .xlsb .xls .ods",
    "parquet": ".parquet .pq",
    "numpy": ".npy .npz",
    "mtx": ".mtx .mm",
    "mat": ".mat",
    "hdf5": ".h5 .hdf5 .hdf",
    "h5ad": ".h5ad",
    "gct": ".gct",
    "envi": ".hdr",
}
_FORMATS = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_SIGNATURES = {
    b"PK\x03\x04": "excel",
    b"\xd0\xcf\x11\xe0": "excel",
    b"PAR1\x15": "parquet",
    b"\x93NUMPY": "numpy",
    b"%%MatrixMarket": "mtx",
    b"\x89HDF": "hdf5",
}


def format_of(path: StrPath) -> str:
    """One of text, excel, parquet, numpy, mtx, mat, hdf5, h5ad, zarr, gct, 10x and envi."""
    path = Path(path)
    if path.is_dir():
        zarr = any((path / name).exists() for name in ("zarr.json", ".zarray", ".zgroup"))
        return "zarr" if zarr else "10x"
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if not path.is_file():  # a pipe can be read only once
        return "text"
    if not (start := first_bytes(path)):
        raise InputError(f"{path} is empty")
    if start.startswith(b"\x1f\x8b\x08"):
        raise InputError(f"{path} is compressed with gzip; unpack it, or end its name with .gz")
    named = _FORMATS.get(suffix_of(path))
    if named == "mtx" and has_barcodes(path):
        return "10x"
    if named and named != "excel":  # instruments often name their text exports .xls
        return named
    if suffix_of(path) in DATA_SUFFIXES and find_header(path):
        return "envi"
    return next((name for mark, name in _SIGNATURES.items() if start.startswith(mark)), "text")


def first_bytes(path: Path) -> bytes:
    with reading(path, "a compressed file"), open_bytes(path) as file:
        return file.read(32)
