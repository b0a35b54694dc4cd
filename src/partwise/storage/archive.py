"""The one format of models and checkpoints: an npz of plain arrays with a JSON header."""

import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from partwise import __version__
from partwise.errors import InputError
from partwise.storage.atomic import StrPath, atomic_write
from partwise.storage.paging import row_runs

FORMAT_VERSION = 1
HEADER = "__partwise__"
_ENTRIES_AT_ONCE = 1 << 17

# What zipfile, NumPy and json raise on bytes that are not what they claim to be.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    TokenError,
    SyntaxError,
    EOFError,
    KeyError,
    TypeError,
    ValueError,
    OSError,
    RuntimeError,
    MemoryError,
)


@dataclass(frozen=True, eq=False)
class Archive:
    """A stored object: what `kind` of thing it is, its arrays and its JSON metadata."""

    kind: str
    arrays: Mapping[str, np.ndarray]
    metadata: dict[str, Any]


def write_archive(
    path: StrPath, kind: str, arrays: Mapping[str, np.ndarray], metadata: Mapping[str, Any]
) -> None:
    """Write atomically to exactly `path`. Equal contents give equal bytes."""
    header = {"format": FORMAT_VERSION, "partwise": __version__, "kind": kind}
    text = json.dumps({**header, "metadata": dict(metadata)}, default=to_json)
    members = {**arrays, HEADER: np.frombuffer(text.encode(), np.uint8)}
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in members.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                _write_array(member, np.asanyarray(array))


def _write_array(file: Any, array: np.ndarray) -> None:
    if not (isinstance(array, np.memmap) and array.flags.c_contiguous):
        np.lib.format.write_array(file, np.asarray(array), allow_pickle=False)
        return
    np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
    for rows in row_runs(array, _ENTRIES_AT_ONCE):
        file.write(array[rows].tobytes())


def is_archive(path: StrPath) -> bool:
    """Whether `write_archive` wrote this file."""
    with suppress(*_DAMAGE):
        if Path(path).is_file():  # A pipe can be read only once.
            with zipfile.ZipFile(path) as members:
                return f"{HEADER}.npy" in members.namelist()
    return False


def read_archive(path: StrPath, *, kind: str | None = None) -> Archive:
    """Read what `write_archive` wrote, in this or any earlier release; it must be of `kind`."""
    with open_archive(path, kind=kind) as archive:
        return replace(archive, arrays=dict(archive.arrays))


@contextmanager
def open_archive(path: StrPath, *, kind: str | None = None) -> Iterator[Archive]:
    """As `read_archive`, but that an array is read only when it is asked for."""
    try:
        file = Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"cannot open {path}: {error.strerror}") from error
    with file:
        if file.read(2) != b"PK":
            raise InputError(f"{path} was not saved by partwise: it is not an npz file")
        try:
            with zipfile.ZipFile(file) as members:
                archive = _unpack(path, members)
                if kind is not None and archive.kind != kind:
                    raise InputError(f"{path} holds a {archive.kind}, where a {kind} is needed")
                yield archive
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(f"{path} is damaged or incomplete ({error})") from error


def to_json(value: Any) -> Any:
    """The `default` of `json.dumps` that accepts NumPy values and paths."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Path):
        return str(value)
    raise TypeError(f"a {type(value).__name__} cannot be stored as JSON")


class _Arrays(Mapping[str, np.ndarray]):
    def __init__(self, members: zipfile.ZipFile) -> None:
        self.members = members

    def __getitem__(self, name: str) -> np.ndarray:
        with self.members.open(f"{name}.npy") as member:
            array = np.lib.format.read_array(member, allow_pickle=False)
            if member.read(1):  # reaching the end is also what checks the CRC
                raise ValueError(f"{name} is longer than its header says")
            return array

    def __iter__(self) -> Iterator[str]:
        names = (name.removesuffix(".npy") for name in self.members.namelist())
        return (name for name in names if name != HEADER)

    def __len__(self) -> int:
        return len(self.members.namelist()) - 1


def _unpack(path: StrPath, members: zipfile.ZipFile) -> Archive:
    if f"{HEADER}.npy" not in members.namelist():
        raise InputError(f"{path} was not saved by partwise: it has no format version")
    arrays = _Arrays(members)
    header = json.loads(arrays[HEADER].tobytes())
    if header["format"] > FORMAT_VERSION:
        raise InputError(
            f"{path} was saved by a newer partwise ({header.get('partwise')}, format "
            f"{header['format']}); this one reads formats up to {FORMAT_VERSION}. Upgrade partwise."
        )
    return Archive(header["kind"], arrays, header["metadata"])
