"""Amounts for the endmembers, under closure and unimodality."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.applications.unmix.endmembers import Endmembers
from partwise.applications.unmix.mixing import amounts, distances
from partwise.penalties import SumToOne, Unimodal
from partwise.selection.portion import quiet_fit

EVEN_SUMS = 0.15  # their standard deviation, below which amounts are taken to sum to about one
LEAST_PEAK = 0.05  # of an amount, for the scale that makes the sums even to be believed
MOST_NEGATIVE = 0.1  # of a spectrum's length: clipping this much costs nothing
STRAIN, SMALL_MISFIT = 2, 0.01  # a constraint may cost this factor, and this share of the data


def factors(
    X: NDArray, found: Endmembers, closure: bool, unimodal: bool
) -> tuple[NDArray, NDArray]:
    """W and H. The endmembers move only for unimodality, or if they are far from non-negative."""
    held, learnt = found.held, found.spectra[found.held :]
    H, is_spoilt = np.vstack([found.spectra[:held], learnt.clip(0)]), False
    if found.case == "mixed":
        W = np.delete(amounts(X, H), found.anomalies, axis=0)
        H[held:] *= _strengths(W, held, closure)[:, None]
        lost = np.linalg.norm(learnt.clip(max=0), axis=1)
        is_spoilt = (lost > MOST_NEGATIVE * np.linalg.norm(learnt, axis=1)).any()
    constraints, fit = [SumToOne()] * closure + [Unimodal()] * unimodal, None
    if len(learnt) and (unimodal or is_spoilt):
        options: dict[str, Any] = {"H": H.clip(0), "hold_H": range(held), "penalty_W": constraints}
        usual = np.delete(X, found.anomalies, axis=0)
        fit = quiet_fit(usual, len(H), W=amounts(usual, H), allow_negative=True, **options)
        H[held:] = fit.H[held:]
    if fit and unimodal and not held and not len(found.anomalies):
        W = fit.W.astype(np.float64)
    else:
        W = amounts(X, H, penalty_W=constraints)
    if constraints:
        _warn_if_strained(X, W, H, found)
    return W, H


def _warn_if_strained(X: NDArray, W: NDArray, H: NDArray, found: Endmembers) -> None:
    free = amounts(X, found.spectra), found.spectra
    bound, unbound = (float(np.linalg.norm(distances(X, *each))) for each in ((W, H), free))
    if bound > STRAIN * unbound + SMALL_MISFIT * np.linalg.norm(X):
        warnings.warn(
            f"the constraints raise the lack of fit {bound / max(unbound, 1e-30):.2g}-fold, so the"
            " data do not obey them: closure needs a constant total, and unimodality a single run",
            stacklevel=4,
        )


def _strengths(W: NDArray, held: int, closure: bool) -> NDArray:
    """Scales for extrapolated spectra: so that amounts sum to about one, or else peak at one."""
    peaks = W[:, held:].max(axis=0)
    if closure or not held:
        gains = np.linalg.lstsq(W[:, held:], 1 - W[:, :held].sum(axis=1))[0]
        is_even = closure or np.std(W @ gains) < EVEN_SUMS
        if is_even and (gains * peaks > LEAST_PEAK).all():
            return 1 / gains
    return np.where(peaks > 0, peaks, 1)
