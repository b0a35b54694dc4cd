"""What every reader needs: bytes, text, optional libraries, and errors that name the file."""

import bz2
import gzip
import io
import lzma
import math
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from partwise.errors import InputError
from partwise.storage import StrPath

# The encodings to detect among. Prose shows which it has. A few labels over numbers do not: in
# most code pages the bytes of a Western °C or µg are letters too, but not in EUC-KR.
_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
OF_LABELS = [*_UNICODE, "cp1252", "euc_kr"]
OF_PROSE = [*_UNICODE, *(f"cp125{page}" for page in range(7)), "cp874"]
OF_PROSE += ["cp932", "cp949", "gb18030", "big5"]


class ReadWarning(UserWarning):
    """Part of a file was left out of the data, or was read in one of two possible ways."""


def note(message: str) -> None:
    warnings.warn(message, ReadWarning, stacklevel=2)


def _open_zipped(path: Path, mode: str) -> Any:
    with zipfile.ZipFile(path) as archive:  # An open member keeps the file open.
        names = [name for name in archive.namelist() if not re.search("^__MACOSX/|/$", name)]
        if len(names) != 1:
            raise InputError(f"{path} holds {len(names):,} files; unpack it first")
        return archive.open(names[0])


COMPRESSIONS: dict[str, Any] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zipped,
}


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in COMPRESSIONS


def suffix_of(path: Path) -> str:
    """The extension in lower case, looking through that of a compression."""
    inner = Path(path.stem) if is_compressed(path) else path
    return inner.suffix.lower()


def open_bytes(path: Path) -> Any:
    """The file's contents as a binary stream, decompressed if its name says so."""
    return COMPRESSIONS.get(path.suffix.lower(), open)(path, "rb")


def read_text(path: StrPath, *, encoding: str | None = None, among: list[str] = OF_PROSE) -> str:
    """The text of a file, perhaps compressed, with every line ending as a line feed."""
    with reading(path, "text"), open_bytes(Path(path)) as file:
        return decode(file.read(), path, encoding, among)


def decode(data: bytes, path: StrPath, encoding: str | None, among: list[str] = OF_LABELS) -> str:
    """The bytes of the file `path` as text, with every line ending as a line feed."""
    encoding = encoding or encoding_of(data, among)
    with reading(path, encoding):
        return io.TextIOWrapper(io.BytesIO(data), encoding).read().removeprefix("\ufeff")


def encoding_of(data: bytes, among: list[str] = OF_LABELS) -> str:
    """The likeliest encoding. Unicode is certain, but a code page is a guess, so it is named."""
    from chardet import detect

    found = detect(data, include_encodings=among, max_bytes=len(data) + 1, compat_names=False)
    encoding = found["encoding"] or "utf-8"  # It names none for text with many control codes.
    if encoding not in _UNICODE and not data.isascii():
        note(f"Text that is not UTF-8 was read as {encoding}; if it looks wrong, give --encoding.")
    return encoding


@contextmanager
def reading(path: StrPath, kind: str) -> Iterator[None]:
    """Turn what a library raises on a missing or damaged file into one message."""
    try:
        yield
    except (InputError, Warning):
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"cannot open {error.filename or path}: {error.strerror}") from error
    except MemoryError as error:
        raise InputError(f"{path} does not fit in memory") from error
    except Exception as error:  # each library has its own exceptions, and few document them
        reason = str(error).partition("\n")[0] or type(error).__name__
        hint = "; if it is text, give its --encoding" * isinstance(error, UnicodeError)
        raise InputError(f"cannot read {path} as {kind}: {reason}{hint}") from error


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional library, or say which extra brings what `purpose` needs."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f"{purpose} needs {module}: pip install 'partwise[{extra}]'") from error


def require_memory(path: Path, shape: Sequence[int], itemsize: int = 8) -> None:
    """Refuse, before anything is allocated, an array that this machine could never hold."""
    needed = math.prod(map(int, shape)) * itemsize
    if needed < 1 << 30:
        return
    import psutil

    if needed > (memory := psutil.virtual_memory().total):
        raise InputError(
            f"{path} declares {' x '.join(f'{size:,}' for size in shape)} values, which need "
            f"{needed / 1e9:,.0f} GB; this machine has {memory / 1e9:.0f} GB. If that is right, "
            "store them as sparse mtx or npz, or fit a npy or Zarr file in pieces with --memory."
        )
