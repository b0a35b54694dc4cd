"""Mixtures and reference spectra, from files or arrays, on one axis of wavelengths."""

import re
from dataclasses import replace
from os import PathLike
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

import partwise.sparse as sp
from partwise.data import as_labelled
from partwise.errors import InputError
from partwise.files import Cube, format_of, read_cube

_AXIS_NAME = re.compile(r"wave|raman.?shift|lambda|\bnm\b|cm.?-1|m/z", re.IGNORECASE)
_UNIT = re.compile(r"(?<=\d)\s*([nuμ]m|cm.?-1)$")
_NANOMETRES_PER_MICROMETRE = 1000


class References(NamedTuple):
    names: list[str]
    spectra: NDArray  # (references, bands); NaN where a reference does not reach


def as_cube(data: Any, name: str = "the spectra", **reading: Any) -> Cube:
    """A path, a Cube, an array (lines, samples, bands), or a table with one spectrum a row."""
    if isinstance(data, str | PathLike):
        cube, name = read_cube(data, **reading), str(data)
        _refuse_axis_as_data(cube, name, reading)
    elif isinstance(data, Cube):
        cube = data
    elif np.ndim(data) == 3:
        lines, samples, bands = np.shape(data)
        pixels = np.asanyarray(data).reshape(lines * samples, bands)
        cube = Cube(as_labelled(pixels, name).values, (lines, samples))
    else:
        table = as_labelled(np.atleast_2d(data) if np.ndim(data) == 1 else data, name)
        cube = Cube(table.values, None, None, table.row_labels, table.column_labels)
    values = cube.values.toarray() if sp.issparse(cube.values) else cube.values
    cube = replace(cube, values=values.astype(np.result_type(values, np.float32), copy=False))
    if cube.wavelengths is None:
        cube = _with_wavelengths(cube, name)
    if cube.wavelengths is not None and not np.isfinite(cube.wavelengths).all():
        raise InputError(f"a wavelength of {name} is missing or infinite")
    return cube


def _with_wavelengths(cube: Cube, name: str) -> Cube:
    labels = cube.column_labels or []
    if (numbers := _numbers(labels)) is not None:
        return replace(cube, wavelengths=numbers)
    if (numbers := _numbers(labels[1:])) is not None and cube.row_labels is None:
        # A column such as "time", before columns headed by wavelengths, labels the spectra.
        rows = [f"{number:.10g}" for number in cube.values[:, 0]]
        return Cube(cube.values[:, 1:], None, numbers, rows, labels[1:])
    if labels and _AXIS_NAME.search(labels[0]) and not _AXIS_NAME.search(labels[-1]):
        raise InputError(
            f"the first column of {name} is {labels[0]!r}, so its spectra seem to be columns;"
            " they must be rows (for the mixtures, add --labels 1 --transpose)"
        )
    return cube


def _numbers(labels: list[str]) -> NDArray | None:
    """The labels as numbers, such as 400, "400,5" or "400 nm", or None if any is not one."""
    texts = (_UNIT.sub("", normalize("NFKC", label)).replace(",", ".") for label in labels)
    try:
        numbers = np.array(list(map(float, texts)))
    except ValueError:
        return None
    return numbers if labels else None


def _refuse_axis_as_data(cube: Cube, name: str, reading: dict[str, Any]) -> None:
    """In a table of numbers alone, nothing but their values marks wavelengths or times."""
    X = cube.values
    if cube.shape is not None or sp.issparse(X) or format_of(name) not in ("text", "excel"):
        return
    row_labels, column_labels = cube.row_labels, cube.column_labels
    if reading.get("transpose"):  # back to how the file has it
        X, row_labels, column_labels = X.T, column_labels, row_labels
    if column_labels is None and reading.get("header") is None and _is_axis(X[0], X[1:]):
        raise InputError(
            f"the first row of {name} looks like wavelengths or times: add --header if it is,"
            " or --no-header if it is data"
        )
    has_named_axis = column_labels is not None and _numbers(column_labels[1:]) is not None
    if (
        row_labels is None
        and reading.get("labels") is None
        and not has_named_axis
        and _is_axis(X[:, 0], X[:, 1:])
    ):
        raise InputError(
            f"the first column of {name} looks like wavelengths or times: add --labels 1 if it is"
            " (and --transpose if the spectra are columns), or --labels 0 if it is data"
        )


def _is_axis(line: NDArray, rest: NDArray) -> bool:
    """Whether it runs one way, in equal steps or far beyond the other values."""
    steps = np.diff(line[1:][~np.isnan(line[1:])])
    if len(steps) < 4 or not rest.size or not ((steps > 0).all() or (steps < 0).all()):
        return False
    return np.ptp(steps) <= 1e-6 * abs(steps[0]) or np.nanmax(line) > 3 * np.nanmax(rest)


def references(data: Any, role: str, mixtures: Cube) -> References:
    """Reference spectra at the mixtures' bands, interpolated if both name their wavelengths."""
    cube = as_cube(data, f"the {role} spectra")
    spectra, bands = cube.values.astype(np.float64), mixtures.values.shape[1]
    names = cube.row_labels or [f"{role} {number + 1}" for number in range(len(spectra))]
    if np.isinf(spectra).any():
        raise InputError(
            f"the {role} spectrum {names[np.isinf(spectra).any(axis=1).argmax()]!r} is infinite"
        )
    theirs, ours = cube.wavelengths, mixtures.wavelengths
    if theirs is not None and ours is not None and not np.array_equal(theirs, ours):
        return References(names, _resampled(spectra, theirs, ours, role))
    if spectra.shape[1] != bands:
        raise InputError(
            f"the {role} spectra have {spectra.shape[1]} bands and the mixtures {bands}; give one"
            " spectrum a row, with the same bands, or with wavelengths named in both"
        )
    labels = mixtures.column_labels
    if (
        labels
        and cube.column_labels
        and labels != cube.column_labels
        and set(labels) == set(cube.column_labels)
    ):
        spectra = spectra[:, [cube.column_labels.index(label) for label in labels]]
    return References(names, spectra)


def _resampled(spectra: NDArray, theirs: NDArray, ours: NDArray, role: str) -> NDArray:
    order = np.argsort(theirs)
    for unit in (1, _NANOMETRES_PER_MICROMETRE, 1 / _NANOMETRES_PER_MICROMETRE):
        axis = unit * theirs[order]
        margin = 1e-6 * (axis[-1] - axis[0])
        inside = (ours >= axis[0] - margin) & (ours <= axis[-1] + margin)
        if inside.mean() >= 0.5:
            rows = [np.interp(ours, axis, spectrum[order]) for spectrum in spectra]
            return np.where(inside, rows, np.nan)
    raise InputError(
        f"the {role} spectra span {theirs.min():g} to {theirs.max():g}, which covers less than half"
        f" of the mixtures' bands, {ours.min():g} to {ours.max():g}"
    )
