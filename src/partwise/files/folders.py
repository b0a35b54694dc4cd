"""A folder whose files are the samples."""

import os
import warnings
from collections.abc import Callable
from pathlib import Path

from partwise.errors import InputError, some
from partwise.files.output import read_manifest

SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx"}


def list_files(folder: Path, wanted: Callable[[Path], bool], noun: str) -> dict[str, Path]:
    """The `wanted` files at any depth, by their path within `folder`, in sorted order.

    Hidden files and partwise's own results are no samples. Any other file that is passed over
    is named in a warning. `noun` is what the wanted files are, in the plural.
    """
    found = {_label(path.relative_to(folder)): path for path in _walk(folder)}
    kept = {label: found[label] for label in sorted(found) if wanted(found[label])}
    others = sorted(found.keys() - kept.keys())
    if not kept:
        raise InputError(f"{folder} holds no {noun}" + (f", only {some(others)}" if others else ""))
    if others:
        warnings.warn(f"Left out, as they are not {noun}: {some(others)}.", stacklevel=2)
    return kept


def _walk(folder: Path) -> list[Path]:
    paths: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=_fail, followlinks=True):
        here = Path(parent)
        above = {path.resolve() for path in (here, *here.parents)}  # A link to one would loop.
        folders[:] = [n for n in folders if _visible(n) and (here / n).resolve() not in above]
        results = read_manifest(here)
        paths += [here / name for name in names if _visible(name) and name not in results]
    return paths


def _visible(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in SYSTEM_FILES


def _label(path: Path) -> str:
    return os.fsencode(path.as_posix()).decode(errors="backslashreplace")


def _fail(error: OSError) -> None:
    raise error
