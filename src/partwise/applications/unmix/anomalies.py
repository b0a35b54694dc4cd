"""Pixels that are unlike the rest of the scene, such as glints, vehicles and sensor faults."""

import numpy as np
from numpy.typing import NDArray

from partwise.applications.unmix.mixing import distances, thinned
from partwise.applications.unmix.subspace import subspace

ODD_SHARE = 0.02  # of the pixels may be anomalies
RARE_SHARE = 0.005  # of the pixels: anything commoner is a material
APART = 2  # times as far out as all but the rarest pixels
FEWEST = 1000  # spectra: in a short series, the one that stands out is often the purest
SAMPLED = 3000


def usual_pixels(points: NDArray) -> NDArray:
    """All but those of most leverage on the singular directions, in which `points` are given."""
    leverage = np.sum(points**2 / (np.mean(points**2, axis=0) + 1e-300), axis=1)
    return np.flatnonzero(leverage <= np.quantile(leverage, 1 - ODD_SHARE))


def find_anomalies(X: NDArray, points: NDArray, rank: int, seed: int) -> NDArray:
    """The few pixels that are far brighter than the others, or far from any mixture of them.

    If the others hold fewer than `rank` components, those few are a rare material instead.
    """
    if len(X) < FEWEST or len(X) * ODD_SHARE < rank:
        return np.empty(0, int)
    usual = usual_pixels(points)
    space = subspace(X[thinned(usual, SAMPLED)], rank, seed)
    if space.found < rank:
        return np.empty(0, int)
    signal = space.signal(X)
    is_odd = _stand_out(distances(X, signal, space.basis[:rank]), space.reach)
    if not space.is_white:  # else the model is exact, and a bright pixel that obeys it is welcome
        is_odd |= _stand_out(np.linalg.norm(signal, axis=1), space.reach)
    return np.flatnonzero(is_odd)


def _stand_out(sizes: NDArray, least: float) -> NDArray:
    return sizes > APART * max(np.quantile(sizes, 1 - RARE_SHARE), least)
