"""Finds the pure spectra: as means of pure pixels if there are any, or else by minimum volume."""

import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise.applications.unmix import cones
from partwise.applications.unmix.anomalies import find_anomalies
from partwise.applications.unmix.mixing import some_rows
from partwise.applications.unmix.purest import MOST_PIXELS, TRIAL_PIXELS, Guess, extremes, purest
from partwise.applications.unmix.subspace import Subspace, subspace

FAR_OUTSIDE = 0.8  # in tolerances: pixels this far outside the purest ones show that none is pure
PLENTY = 0.1  # of the pixels: a cluster this large is no accident of mixing


class Endmembers(NamedTuple):
    spectra: NDArray  # (rank, bands), the known ones first
    counts: NDArray  # the pure pixels behind each; zero if it is known or extrapolated
    held: int
    space: Subspace
    anomalies: NDArray  # the pixels that had no say

    @property
    def case(self) -> str:
        """As `Unmixing` explains it. Only against white noise can a pixel be shown to be pure."""
        if self.held == len(self.spectra):
            return "known"
        if not self.counts[self.held :].all():
            return "mixed"
        return "pure" if self.space.is_white else "purest"


def endmembers(X: NDArray, rank: int, known: NDArray, case: str, seed: int) -> Endmembers:
    """`case` is "pure", "mixed", or "auto" to tell them apart."""
    whole = subspace(X, rank, seed)
    if len(known) == rank:
        return Endmembers(known, np.zeros(rank, int), rank, whole, np.empty(0, int))
    anomalies = find_anomalies(X, whole.coordinates(X), rank, seed)
    if len(anomalies):
        X = np.delete(X, anomalies, axis=0)
        whole = subspace(X, rank, seed)
    if whole.found < rank:
        message = f"only {whole.found} of the {rank} components rise above the noise"
        warnings.warn(f"{message}, so the spectra are unreliable; lower the rank", stacklevel=3)
    return Endmembers(*_corners(X, whole, known, case, seed), len(known), whole, anomalies)


def _corners(
    X: NDArray, space: Subspace, known: NDArray, case: str, seed: int
) -> tuple[NDArray, NDArray]:
    """The spectra, and how many pure pixels are behind each."""
    rng, held = np.random.default_rng(seed), len(known)
    trial, guesses = some_rows(X, TRIAL_PIXELS, rng), list(extremes(X, space, known, seed))
    pure = purest(X, trial, guesses, rng)
    spectra, counts = pure.space.denoised(pure.spectra, pure.counts), pure.counts.copy()
    spectra[:held], counts[:held] = known, 0
    if case == "pure" or not space.found == space.rank > 1:
        return spectra, counts

    outside = [cones.outside(trial, guess) for guess in guesses]
    has_sharp_faces = space.is_white or min(outside) > FAR_OUTSIDE
    if has_sharp_faces and (case == "mixed" or not _suffices(trial, pure)):
        roomiest = guesses[int(np.argmin(outside))]
        edges = cones.enclosing(X[some_rows(roomiest.pixels, MOST_PIXELS, rng)], roomiest)
        if case == "mixed" or not cones.are_reached(X, edges[held:], space):
            return edges, np.zeros_like(counts)
    # A little of a bright material swamps a dark one. For the others, a blurred cone is less to be
    # trusted than their purest pixels.
    is_scarce = counts < PLENTY * min(len(X), MOST_PIXELS)
    is_open = (counts > 0) & (cones.are_dark(spectra) & is_scarce | (case == "mixed"))
    if not has_sharp_faces and is_open.any():
        edges, is_remote = cones.blurred_edges(trial, spectra, seed)
        is_open &= is_remote | (case == "mixed")
        spectra[is_open], counts[is_open] = edges[is_open], 0
    return spectra, counts


def _suffices(X: NDArray, pure: Guess) -> bool:
    """Whether most spectra have a cluster, and noise alone could put the pixels so far outside.

    At worst a pixel lies on rank - 1 faces, and is outside each half of the time. A tolerance is
    two standard deviations.
    """
    by_noise = np.sqrt((len(pure.spectra) - 1) / 2) / 2
    has_clusters = np.median(pure.counts[pure.held :]) >= cones.CLUSTER
    return bool(has_clusters and cones.outside(X, pure) <= 1.4 * by_noise)
