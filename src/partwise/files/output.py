"""The folder of a command's results: staged first, and swapped in only on success."""

import errno
import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from partwise.errors import InputError
from partwise.files.writing import write_matrix, write_table
from partwise.storage import StrPath, atomic_write
from partwise.storage.archive import to_json

MANIFEST = ".partwise.json"
_JOURNAL = "journal.json"
_STAGE = ".partwise-stage-"


class Output:
    """Where a command writes. Names are relative to `folder`, and may hold subfolders."""

    def __init__(self, folder: Path, stage: Path, inputs: Iterable[StrPath | None]) -> None:
        self.folder, self._stage = folder, stage
        self._new, self._earlier = stage / "new", stage / "earlier"
        self._inputs = [Path(path) for path in inputs if path and Path(path).is_file()]

    def path(self, name: str) -> Path:
        """The staged path at which to write the result `name`, with any library."""
        self._check(name, read_manifest(self.folder))
        staged = self._new / name
        staged.parent.mkdir(parents=True, exist_ok=True)
        return staged

    def write_matrix(
        self,
        name: str,
        values: np.ndarray,
        row_labels: Sequence[Any] | None = None,
        column_labels: Sequence[Any] | None = None,
        *,
        corner: str = "",
    ) -> None:
        """Stage a labelled matrix as CSV."""
        write_matrix(self.path(name), values, row_labels, column_labels, corner=corner)

    def write_table(self, name: str, columns: Mapping[str, Any]) -> None:
        """Stage named columns of text or numbers as CSV."""
        write_table(self.path(name), columns)

    def write_text(self, name: str, text: str) -> None:
        """Stage text as UTF-8."""
        self.path(name).write_text(text, encoding="utf-8", errors="replace")

    def write_json(self, name: str, value: Any) -> None:
        """Stage a value as JSON."""
        self.write_text(name, json.dumps(value, indent=2, default=to_json) + "\n")

    def _is_input(self, name: str) -> bool:
        target = self.folder / name
        return target.exists() and any(target.samefile(path) for path in self._inputs)

    def _check(self, name: str, owned: Mapping[str, str]) -> None:
        target = self.folder / name
        if not _stays_inside(name):
            raise InputError(f"{name!r} cannot be the name of a result: it leaves {self.folder}")
        if self._is_input(name):
            raise InputError(f"the result {target} would replace an input; choose another --out")
        if os.path.lexists(target) and not (name in owned and target.is_file()):
            raise InputError(
                f"{target} was not written by partwise and would be replaced; "
                "move it or choose another --out"
            )

    def _commit(self) -> None:
        owned = read_manifest(self.folder)
        staged = sorted(path for path in self._new.rglob("*") if path.is_file())
        names = [path.relative_to(self._new).as_posix() for path in staged]
        with ThreadPoolExecutor() as pool:  # The waits for the disk overlap, as do the digests.
            new = dict(zip(names, pool.map(_seal, staged), strict=True))
        for name in new:
            self._check(name, owned)
        # A run that builds on the folder's earlier results, as transform does, adds to them.
        builds_on = any(self._is_input(name) for name in owned)
        kept = {name: owned[name] for name in owned if builds_on and name not in new}
        moves = list(self._clear(owned, new, kept))
        moves += [(self._new / name, self.folder / name) for name in new]
        record = self._new / MANIFEST
        with atomic_write(record) as file:
            file.write(json.dumps({"format": 1, "files": kept | new}, indent=1).encode())
        if (self.folder / MANIFEST).exists():
            moves.append((self.folder / MANIFEST, self._earlier / MANIFEST))
        _swap(self.folder, self._stage, [*moves, (record, self.folder / MANIFEST)])
        for name in owned.keys() - new.keys():
            _remove_if_empty(self.folder / parent for parent in Path(name).parents[:-1])

    def _clear(
        self, owned: Mapping[str, str], new: Mapping[str, Any], kept: Mapping[str, Any]
    ) -> Iterator[tuple[Path, Path]]:
        """Moves that take earlier results away. One that was edited since is the user's."""
        for name, digest in owned.items():
            target = self.folder / name
            if name in kept or not target.is_file():
                continue
            if _digest(target) == digest:
                yield target, self._earlier / name
            elif name in new:
                aside = (target.with_stem(f"{target.stem}.edited-{n}") for n in count(1))
                yield target, next(path for path in aside if not os.path.lexists(path))


@contextmanager
def output_folder(
    folder: StrPath, *, inputs: Iterable[StrPath | None] = (), writes: Iterable[str] = ()
) -> Iterator[Output]:
    """Stage results, and put them in `folder` in place of the earlier ones if the block succeeds.

    Neither `inputs` nor files that partwise did not write are ever replaced. A clash with one of
    the names in `writes` is refused on entry, before any work.
    """
    folder = Path(folder)
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _discard_abandoned(folder)
        stage = folder / f"{_STAGE}{os.getpid()}-{os.urandom(6).hex()}"
        stage.mkdir()
    except FileExistsError as error:
        raise InputError(f"{folder} is a file; --out takes a folder") from error
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from error
    try:
        output = Output(folder, stage, inputs)
        for name in writes:
            output._check(name, read_manifest(folder))
        yield output
        output._commit()
    except OSError as error:
        if os.strerror(errno.ENOSPC) not in str(error):  # Polars gives the text, but no errno
            raise
        message = f"{os.strerror(errno.ENOSPC)}; nothing in {folder} was changed"
        raise OSError(errno.ENOSPC, message) from error
    finally:
        _discard(stage)
        _remove_if_empty(created)


def _stays_inside(name: str) -> bool:
    return not Path(name).anchor and ".." not in Path(name).parts


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _seal(path: Path) -> str:
    """Force a staged file to disk, where a full disk shows at the latest, and digest it."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())
    return _digest(path)


def read_manifest(folder: Path) -> dict[str, str]:
    """The digest of each file that partwise wrote. Without a sound record, it owns nothing."""
    try:
        files = json.loads((folder / MANIFEST).read_bytes())["files"]
        return {name: digest for name, digest in files.items() if _stays_inside(name)}
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
        return {}


def _swap(folder: Path, stage: Path, moves: list[tuple[Path, Path]]) -> None:
    """Rename the files. As long as the journal exists, `_discard` can undo it all."""
    names = [[path.relative_to(folder).as_posix() for path in move] for move in moves]
    with atomic_write(stage / _JOURNAL) as file:
        file.write(json.dumps(names).encode())
    for source, target in moves:
        target.parent.mkdir(parents=True, exist_ok=True)
        source.replace(target)
    (stage / _JOURNAL).unlink()


def _discard(stage: Path) -> None:
    """Remove a stage, after undoing its swap if that was cut short."""
    if (stage / _JOURNAL).exists():
        for names in reversed(json.loads((stage / _JOURNAL).read_bytes())):
            source, target = (stage.parent / name for name in names)
            if all(map(_stays_inside, names)) and target.exists() and not source.exists():
                target.replace(source)
    shutil.rmtree(stage, ignore_errors=True)


def _remove_if_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()


def _discard_abandoned(folder: Path) -> None:
    """Clear up after runs that were killed."""
    for stage in folder.glob(f"{_STAGE}*"):
        import psutil

        process = stage.name.removeprefix(_STAGE).partition("-")[0]
        if process.isdigit() and not psutil.pid_exists(int(process)):
            _discard(stage)
