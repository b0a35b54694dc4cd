"""scikit-learn's penalties: `alpha_W`, `alpha_H` and `l1_ratio`."""

from dataclasses import replace
from typing import Any

import numpy as np

from partwise.data import Labelled
from partwise.data.conversion import on_host
from partwise.fitting import Factorization, factorize
from partwise.fitting.request import is_elsewhere
from partwise.penalties import ElasticNet

_CARRIED = "loss", "weights", "unstored", "allow_negative", "memory", "scheduler", "device"


def elastic_nets(
    alpha_W: float, alpha_H: Any, l1_ratio: float, shape: tuple[int, int]
) -> list[ElasticNet]:
    """The penalties on W and H, which grow with the size of the other factor."""
    strengths = alpha_W * shape[1], (alpha_W if alpha_H == "same" else alpha_H) * shape[0]
    return [ElasticNet(strength * l1_ratio, strength * (1 - l1_ratio)) for strength in strengths]


def unshrunk(fit: Factorization, X: Labelled, options: dict[str, Any]) -> Factorization:
    """A fit under `alpha_H` alone, with the best W for its H: what `transform` will give."""
    options = {name: options[name] for name in _CARRIED if name in options}
    H = on_host(fit.H)
    if np.linalg.matrix_rank(H, rtol=1e-6) < H.any(axis=1).sum() and not is_elsewhere(X):
        # Many W are then as good, so keep the fit's shares between components that are alike.
        options |= {"W": fit.W, "solver": "mu", "max_iter": 3}
    held = factorize(X, fit.rank, H=fit.H, hold_H=True, tol=1e-6, warn=False, **options)
    extras = {name: array for name, array in fit.extras.items() if name != "ridge_W"}
    return replace(fit, W=held.W, loss=held.loss, extras=extras)
