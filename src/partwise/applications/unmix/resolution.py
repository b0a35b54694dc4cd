"""`unmix`: from mixed spectra to pure ones and their amounts."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.applications.unmix.bands import band_weights
from partwise.applications.unmix.cleaning import screen
from partwise.applications.unmix.constraints import factors
from partwise.applications.unmix.endmembers import endmembers
from partwise.applications.unmix.inputs import References, as_cube, references
from partwise.applications.unmix.library import named
from partwise.applications.unmix.mixing import distances, some_rows
from partwise.applications.unmix.preparation import Prepared, prepare
from partwise.applications.unmix.result import Unmixing
from partwise.errors import InputError
from partwise.selection import Rank, resolve_rank
from partwise.selection.ranks import candidates

CASES = "auto", "pure", "mixed"
MOST_COMPONENTS = 50
GUESSED_RANK = 6  # for cleaning, before a survey has chosen
SURVEYED_SPECTRA = 2000


def unmix(
    mixtures: Any,
    rank: Rank | None = None,
    *,
    known: Any = None,
    library: Any = None,
    closure: bool = False,
    unimodal: bool = False,
    baseline: int | None = None,
    despike: bool = True,
    case: str = "auto",
    seed: int = 0,
    **reading: Any,
) -> Unmixing:
    """Resolve mixed spectra into `rank` pure spectra and their amounts.

    Parameters
    ----------
    mixtures : a path, an array (lines, samples, bands), or a table with one spectrum a row
        NaN is missing, and small negative noise is fitted as it is.
    rank : a number, a range or "auto"; by default, the number of `known` spectra
    known : a path or a table of spectra to hold; they come first
    library : a path or a table of spectra by which to name the components
    closure : each sample's amounts sum to one
    unimodal : each component's amount rises and falls once along the samples
    baseline : the degree of a polynomial background to take from each spectrum
    despike : replace narrow spikes, such as cosmic rays make
    case : "pure" or "mixed", to say whether pure samples exist rather than test for them
    reading : options of `partwise.read`, for a path
    """
    _check_options(case, baseline)
    cube = as_cube(mixtures, **reading)
    if unimodal and cube.shape is not None:
        raise InputError("unimodality needs samples in order of time, and these are an image")
    given = References([], cube.values[:0]) if known is None else references(known, "known", cube)
    catalogue = None if library is None else references(library, "library", cube)
    screened = screen(cube.values)
    rank = len(given.names) if rank is None and known is not None else rank
    ranks = _checked_ranks(rank, len(given.names), screened.X.shape)
    data = prepare(cube, screened, max(ranks or [GUESSED_RANK]), despike, baseline, seed)
    held = _held(given, data)
    surveyed = some_rows(data.X, SURVEYED_SPECTRA, np.random.default_rng(seed))
    count, survey = resolve_rank(surveyed, ranks or "auto", seed=seed, allow_negative=True)
    count = int(np.clip(count, len(held), MOST_COMPONENTS))
    weights = band_weights(data.X, count, seed)
    weighted = data.X if (weights == 1).all() else data.X * weights
    found = endmembers(weighted, count, held * weights, case, seed)
    W, H = factors(weighted, found, closure, unimodal)
    H /= weights
    order = _largest_first(W, H, len(held))
    W, H, misfits = W[:, order], H[order], distances(data.X, W, H)

    names = given.names + [f"component {number + 1}" for number in range(len(held), count)]
    names, matches, matched = named(names, len(held), H, catalogue, data)
    spectra = data.on_all_bands(H)
    if baseline is None:
        spectra[: len(held)] = given.spectra
    return Unmixing(
        abundances=data.on_all_rows(W),
        spectra=spectra,
        names=names,
        mixtures=cube,
        case=found.case,
        amounts="fractions" if closure else "absolute" if found.case == "known" else "relative",
        pure_counts=found.counts[order],
        residuals=data.on_all_rows(misfits * screened.scale / np.sqrt(H.shape[1])),
        error=float(np.linalg.norm(misfits) / np.sqrt(np.vecdot(data.X, data.X).sum(dtype=float))),
        notes=[*data.notes, *_notes(int(np.sum(weights < 1)), len(found.anomalies))],
        anomalies=np.flatnonzero(screened.rows)[found.anomalies],
        spikes=data.spikes,
        baseline=None if data.baseline is None else data.on_all_bands(data.baseline),
        matches=matches,
        matched_spectra=matched,
        survey=survey,
    )


def _notes(noisy_bands: int, anomalies: int) -> Iterator[str]:
    if noisy_bands:
        yield f"Noisy bands, given less weight: {noisy_bands:,}."
    if anomalies:
        yield (
            f"Anomalous spectra, given amounts but no say in the components: {anomalies:,}."
            " If they are a material, give its spectrum as known."
        )


def _check_options(case: str, baseline: int | None) -> None:
    if case not in CASES:
        raise InputError(f"case must be one of {', '.join(CASES)}, not {case!r}")
    if baseline is not None and (
        isinstance(baseline, bool) or not isinstance(baseline, Integral) or baseline < 0
    ):
        raise InputError(f"baseline is a polynomial's degree, such as 3, not {baseline!r}")


def _checked_ranks(rank: Rank | None, known: int, shape: tuple[int, int]) -> Any:
    """The ranks to choose from, or None for "auto"."""
    if rank is None:
        raise InputError("give the number of components (--rank), or their spectra (--known)")
    ranks = candidates(rank)
    if ranks is None:
        return None
    most = min(MOST_COMPONENTS, shape[1], shape[0] if ranks[-1] > known else known)
    if ranks[-1] > most:
        raise InputError(
            f"{shape[0]:,} spectra of {shape[1]:,} bands can be resolved into at most {most}"
            f" components, not {ranks[-1]}"
        )
    if ranks[0] < known:
        raise InputError(
            f"the rank counts the {known} known spectra too, so it cannot be {ranks[0]}"
        )
    return ranks


def _held(given: References, data: Prepared) -> NDArray:
    held = data.alike(given.spectra.astype(np.float64))
    for name, spectrum in zip(given.names, held, strict=True):
        if missing := int(np.isnan(spectrum).sum()):
            raise InputError(f"the known spectrum {name!r} lacks {missing} of the mixtures' bands")
        if not spectrum.max() > -spectrum.min():
            raise InputError(f"the known spectrum {name!r} is zero or mostly negative")
    return held


def _largest_first(W: NDArray, H: NDArray, held: int) -> NDArray:
    sizes = np.linalg.norm(W, axis=0) * np.linalg.norm(H, axis=1)
    return np.r_[:held, held + np.argsort(-sizes[held:], kind="stable")]
