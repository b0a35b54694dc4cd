"""Concentrations and their uncertainties: read, matched to each other and checked."""

import os
import warnings
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise import files
from partwise.applications.apportion.times import parse_times
from partwise.data import Labelled, as_labelled
from partwise.errors import InputError, some

# What monitoring networks write for "not measured". No concentration is that far below zero.
SENTINELS = (-99, -99.9, -99.99, -999, -999.9, -999.99, -9999, -99999)


def read_pair(
    concentrations: Any, uncertainty: Any, uncertainty_sheet: str | None, reading: dict[str, Any]
) -> tuple[Labelled, Labelled]:
    """Both tables, from files or arrays. A workbook may hold the two of them."""
    if uncertainty is None:
        sheets = files.list_sheets(concentrations) if _is_path(concentrations) else []
        named = [name for name in sheets if name.strip().lower().startswith("unc")]
        uncertainty, uncertainty_sheet = (
            concentrations,
            uncertainty_sheet or next(iter(named), None),
        )
        if uncertainty_sheet is None:
            raise InputError(
                "the uncertainties are missing: give --uncertainty FILE, with a value for each "
                "concentration, or with a row of detection limits and a row of error percentages"
            )
        others = [name for name in sheets if name.casefold() != uncertainty_sheet.casefold()]
        others.sort(key=lambda name: not name.strip().lower().startswith("con"))
        reading = reading | {"sheet": reading.get("sheet") or next(iter(others), None)}
    # The equation's file has no dates, so options about label columns do not carry over to it.
    second = reading | {"sheet": uncertainty_sheet}
    X, U = (
        _load(concentrations, "concentrations", reading),
        _load(uncertainty, "uncertainty", second),
    )
    if len(U.values) == 2 and reading.get("labels"):
        U = _load(uncertainty, "uncertainty", second | {"labels": None})
    if np.array_equal(X.values, U.values, equal_nan=True):
        raise InputError("the uncertainties are the concentrations themselves: check the two names")
    return _without_sentinels(X), U


def uncertainties_for(X: Labelled, U: Labelled, kept: NDArray) -> tuple[NDArray, NDArray | None]:
    """The uncertainty of X's `kept` species, and their detection limits if an equation gave it."""
    values, given = X.values[:, kept], U.values[:, _match_species(X, U, kept)]
    species = [species_of(X)[column] for column in kept]
    if len(given) == 2 != len(values):
        return _from_equation(values, given[0], given[1], species), given[0]
    given = given[_match_samples(X, U)]
    faulty = ~np.isnan(values) & ~((given > 0) & np.isfinite(given))
    for row, column in np.argwhere(faulty)[:1]:
        found = "missing" if np.isnan(given[row, column]) else f"{given[row, column]:g}"
        raise InputError(
            f"the uncertainty of {species[column]} in sample {samples_of(X)[row]} is {found}; "
            f"every measured value needs a positive one ({faulty.sum():,} lack it)"
        )
    return given, None


def species_of(X: Labelled) -> list[str]:
    return X.column_labels or [f"species_{n}" for n in range(1, X.values.shape[1] + 1)]


def samples_of(X: Labelled) -> list[str]:
    return X.row_labels or [str(n) for n in range(1, len(X.values) + 1)]


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _load(source: Any, name: str, reading: dict[str, Any]) -> Labelled:
    table = files.read(source, **reading) if _is_path(source) else as_labelled(source, name)
    values = table.values.toarray() if hasattr(table.values, "toarray") else table.values
    table = Labelled(values.astype(float), table.row_labels, table.column_labels)
    if repeated := [label for label, n in Counter(species_of(table)).items() if n > 1]:
        raise InputError(f"the {name} table has several columns named {some(repeated)}")
    for row, column in np.argwhere(np.isinf(table.values))[:1]:
        place = f"{species_of(table)[column]} in sample {samples_of(table)[row]}"
        raise InputError(f"the {name} table has an infinite value: {place}")
    return table


def _without_sentinels(X: Labelled) -> Labelled:
    marked = np.isin(X.values, SENTINELS)
    if marked.any():
        marks = " or ".join(f"{mark:g}" for mark in np.unique(X.values[marked]))
        warnings.warn(f"{marked.sum():,} values of {marks} count as not measured.", stacklevel=2)
    return Labelled(np.where(marked, np.nan, X.values), X.row_labels, X.column_labels)


def _match_species(X: Labelled, U: Labelled, kept: NDArray) -> Any:
    if X.column_labels is None or U.column_labels is None:
        if X.values.shape[1] != U.values.shape[1]:
            counts = X.values.shape[1], U.values.shape[1]
            raise InputError(
                "the concentrations have {} species and the uncertainties {}".format(*counts)
            )
        return kept
    wanted = [X.column_labels[column] for column in kept]
    found = [find(name, U.column_labels) for name in wanted]
    if absent := [name for name, column in zip(wanted, found, strict=True) if column is None]:
        spare = [name for name in U.column_labels if find(name, X.column_labels) is None]
        hint = f"; they do have {some(spare)}" if spare else ""
        raise InputError(f"the uncertainties have no column for {some(absent)}{hint}")
    return found


def find(name: str, names: list[str]) -> int | None:
    """The position of a name, in another case only if need be: Co is not CO."""
    if name in names:
        return names.index(name)
    alike = [index for index, other in enumerate(names) if other.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else None


def _match_samples(X: Labelled, U: Labelled) -> Any:
    ours, theirs = X.row_labels, U.row_labels
    if len(X.values) != len(U.values):
        odd = sorted(set(ours) ^ set(theirs)) if ours and theirs else []
        raise InputError(
            f"the concentrations have {len(X.values):,} samples and the uncertainties "
            f"{len(U.values):,}" + (f"; only one of them has {some(odd)}" if odd else "")
        )
    if ours is None or theirs is None or ours == theirs:
        return slice(None)
    if len(set(ours)) == len(ours) and set(ours) == set(theirs):
        position = {label: row for row, label in enumerate(theirs)}
        return [position[label] for label in ours]
    times = parse_times(ours)
    if times is not None and np.array_equal(times, parse_times(theirs)):  # type: ignore[arg-type]
        return slice(None)
    row = next(row for row in range(len(ours)) if ours[row] != theirs[row])
    raise InputError(
        f"sample {row + 1} is {ours[row]!r} among the concentrations but {theirs[row]!r} among "
        "the uncertainties"
    )


def _from_equation(X: NDArray, limits: NDArray, percents: NDArray, species: list[str]) -> NDArray:
    for column in np.flatnonzero(~((limits > 0) & (percents >= 0)))[:1]:
        raise InputError(
            f"{species[column]} needs a positive detection limit and an error percentage, not "
            f"{limits[column]:g} and {percents[column]:g}"
        )
    if 0 < percents.max() < 1:
        raise InputError(
            "every error in the uncertainties' second row is under 1%; the row holds percentages, "
            "so write 10 for a fraction of 0.1"
        )
    return np.where(limits < X, np.hypot(percents / 100 * X, limits / 2), 5 / 6 * limits)
