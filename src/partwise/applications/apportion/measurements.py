"""What is fitted: the chosen samples and species, with the uncertainties that their roles give."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from partwise.applications.apportion.inputs import find, samples_of, species_of, uncertainties_for
from partwise.data import Labelled
from partwise.errors import InputError, some

WEAK_INFLATION = 3
MEDIAN_INFLATION = 4
BAD_SIGNAL, WEAK_SIGNAL = 0.5, 1.0
_IMPOSSIBLY_NEGATIVE = 20  # uncertainties below zero

Names = str | Iterable[str]


@dataclass(frozen=True, eq=False)
class Measurements:
    """`concentrations` (samples, species), NaN where not measured, and the `uncertainties` used."""

    concentrations: NDArray
    uncertainties: NDArray
    samples: list[str]
    species: list[str]
    is_weak: NDArray
    signal_to_noise: NDArray
    total: int | None  # the species that is the sum of all, such as PM2.5 mass
    bad: list[str]
    detection_limits: NDArray | None

    def expected_q(self, rank: int) -> int:
        """The strong values less the numbers fitted to them; at least 1."""
        strong = self.concentrations[:, ~self.is_weak]
        return max(int(np.isfinite(strong).sum()) - rank * sum(strong.shape), 1)


def prepare(
    X: Labelled,
    U: Labelled,
    *,
    weak: Names = (),
    bad: Names = (),
    total: str | None = None,
    categorise: bool = False,
    exclude: Names = (),
    fill_median: bool = False,
    extra_uncertainty: float = 0.0,
) -> Measurements:
    """Apply the choices that `apportion` documents."""
    if not 0 <= extra_uncertainty <= 100:
        raise InputError(f"the extra uncertainty is a percentage, not {extra_uncertainty}")
    species, samples = np.array(species_of(X), object), np.array(samples_of(X), object)
    is_total, is_bad = _chosen(total or (), species, "species"), _chosen(bad, species, "species")
    if (is_total & is_bad).any():
        raise InputError(f"the total variable, {total}, cannot also be a bad species")
    is_weak = _chosen(weak, species, "species") | is_total
    rows = ~_chosen(exclude, samples, "sample")
    is_bad |= _unmeasured(X.values[rows].T, species, ~is_bad, "Species")
    columns = np.flatnonzero(~is_bad)
    rows &= ~_unmeasured(X.values[:, columns], samples, rows, "Samples")
    values = np.where(rows[:, None], X.values, np.nan)
    spread, limits = uncertainties_for(Labelled(values, X.row_labels, X.column_labels), U, columns)
    values, spread = values[np.ix_(rows, columns)], spread[rows]
    _refuse_impossible(values, spread, samples[rows], species[columns])
    signal = np.nanmean(np.maximum(values / np.where(spread > 0, spread, 1) - 1, 0), axis=0)
    kept = np.ones(len(columns), bool)
    if categorise:
        is_weak[columns] |= signal < WEAK_SIGNAL
        kept = (signal >= BAD_SIGNAL) | is_total[columns]
    columns, values, spread = columns[kept], values[:, kept], spread[:, kept]
    spread = spread + extra_uncertainty / 100 * np.abs(values)
    if fill_median:
        values, spread = _filled(values, spread)
    return Measurements(
        values,
        np.where(np.isnan(values), np.nan, spread) * np.where(is_weak[columns], WEAK_INFLATION, 1),
        samples[rows].tolist(),
        species[columns].tolist(),
        is_weak[columns],
        signal[kept],
        next(iter(np.flatnonzero(is_total[columns]).tolist()), None),
        np.delete(species, columns).tolist(),
        None if limits is None else limits[kept],
    )


def _chosen(names: Names, among: NDArray, noun: str) -> NDArray:
    chosen, known = np.zeros(len(among), bool), among.tolist()
    for name in [names] if isinstance(names, str) else names:
        if (position := find(str(name), known)) is None:
            raise InputError(f"there is no {noun} {name!r}; there are {some(known, 30)}")
        chosen |= among == known[position]
    return chosen


def _unmeasured(values: NDArray, names: NDArray, wanted: NDArray, noun: str) -> NDArray:
    empty = np.isnan(values).all(axis=1) & wanted
    if not (wanted & ~empty).any():
        raise InputError("no measured value is left to fit")
    if empty.any():
        message = f"{noun} with no measured value are left out: {some(names[empty].tolist())}."
        warnings.warn(message, stacklevel=2)
    return empty


def _refuse_impossible(
    values: NDArray, spread: NDArray, samples: NDArray, species: NDArray
) -> None:
    far_below = (values < -_IMPOSSIBLY_NEGATIVE * spread) & (-values > np.nanmax(values, axis=0))
    for row, column in np.argwhere(far_below)[:1]:
        raise InputError(
            f"{species[column]} in sample {samples[row]} is {values[row, column]:g}, too far below "
            "zero to be noise; if that marks a gap, give it to --missing"
        )


def _filled(values: NDArray, spread: NDArray) -> tuple[NDArray, NDArray]:
    medians, gaps = np.nanmedian(values, axis=0), np.isnan(values)
    # A median of zero or less cannot give an uncertainty.
    sizes = np.where(medians > 0, medians, np.nanmedian(spread, axis=0))
    return np.where(gaps, medians, values), np.where(gaps, MEDIAN_INFLATION * sizes, spread)
