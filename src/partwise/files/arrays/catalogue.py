"""The arrays that a file holds, by name, and the choice of one."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from partwise.data.labelled import Labelled
from partwise.errors import InputError
from partwise.files.source import require_memory, suffix_of


@dataclass(frozen=True)
class Entry:
    """An array of numbers that is not read until `load` is called."""

    shape: tuple[int, ...]
    load: Callable[[], Labelled]
    node: Any = None  # the HDF5 or Zarr array or group, for reading a part at a time
    labels: Callable[[], tuple[list[str] | None, list[str] | None]] = lambda: (None, None)


Catalogue = dict[str, Entry]


def loaded(values: Any, rows: list[str] | None = None, columns: list[str] | None = None) -> Entry:
    return Entry(values.shape, lambda: Labelled(values, rows, columns))


def read_dense(path: Path, stored: Any) -> Any:
    """All of an HDF5 or Zarr array, unless its shape is beyond this machine."""
    require_memory(path, stored.shape, max(stored.dtype.itemsize, 4))
    return stored[...]


def compressed(path: Path, layout: str, shape: Any, data: Any, indices: Any, pointers: Any) -> Any:
    """A "csr" or "csc" matrix from a file's three arrays, which are not trusted to agree."""
    from scipy import sparse

    parts = tuple(read_dense(path, part) for part in (data, indices, pointers))
    matrix = getattr(sparse, f"{layout}_array")(parts, shape=tuple(map(int, shape)))
    matrix.check_format(full_check=True)
    return matrix


def choose(path: Path, catalogue: Catalogue, name: str | None) -> Entry:
    """The named array or, by default, X or the only one that is not a vector."""
    matrices = [key for key, entry in catalogue.items() if sum(n > 1 for n in entry.shape) > 1]
    if name is None and "X" in matrices:
        name = "X"
    elif name is None and len(matrices or catalogue) == 1:
        [name] = matrices or catalogue
    if name in catalogue:
        return catalogue[name]
    if not catalogue:
        hint = "; of a MATLAB table T, save table2array(T)" * (suffix_of(path) == ".mat")
        raise InputError(f"{path} holds no array of numbers{hint}")
    shown = list(catalogue) if name or not matrices else matrices
    listing = ", ".join(
        f"{key} ({' x '.join(map(str, catalogue[key].shape))})" for key in shown[:20]
    )
    problem = f"has no array {name!r}" if name else "holds several arrays"
    raise InputError(f"{path} {problem}; choose with --array among {listing}")
