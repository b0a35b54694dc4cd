"""From a posterior to a Factorization: means in standard form, and what else must be kept."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.fitting.result import Factorization, factorization
from partwise.models.bayesian.intervals import covariances
from partwise.models.bayesian.likelihood import Factors, Likelihood
from partwise.models.bayesian.poisson import Poisson
from partwise.models.bayesian.variational import State


def summarise(
    model: Likelihood,
    state: State,
    draws: Factors | None,
    record: dict[str, Any],
    settings: dict[str, Any],
    *,
    intervals: bool,
) -> Factorization:
    """The result, from the Gibbs `draws` if there are any. Extras are in units of X / scale."""
    observed, is_poisson = model.observed, isinstance(model, Poisson)
    A, B = (belief.mean.astype(float) for belief in state.beliefs)
    lengths = np.linalg.norm(B, axis=1)
    if draws is None:
        A, B = A * lengths[:, None], B / lengths[:, None]
        second = state.beliefs[1].second / lengths[:, None] ** (1 if is_poisson else 2)
    else:
        A, B = (factor.mean(axis=0, dtype=float) for factor in draws)
        second = np.exp(np.log(draws[1]).mean(axis=0)) if is_poisson else draws[1].var(axis=0)
    order = np.argsort(-np.linalg.norm(A, axis=1), kind="stable")
    extras = {"H_second": second[order], "prior_rates": (state.priors[0].rates / lengths)[order]}
    if intervals and draws is None:
        extras["W_covariance"] = covariances(_curvature(model, state, 0), order, lengths)
        extras["H_covariance"] = covariances(_curvature(model, state, 1), order, 1 / lengths)
    elif intervals and draws is not None:
        extras |= {"W_draws": draws[0][:, order].swapaxes(1, 2), "H_draws": draws[1][:, order]}
    record["loss"] = max(observed.divergence(A, B), 0) * observed.loss_unit
    settings = settings | {
        "lower_bound": float(state.bound),
        "prior_shapes": [prior.shape for prior in state.priors],
        "noise": None if is_poisson else float(observed.scale / state.precision**0.5),
        "dispersion": _dispersion(model, record["loss"], len(B)) if is_poisson else 1.0,
        "scale": observed.scale,
    }
    W, H = (F.astype(observed.dtype) for F in (A[order].T * observed.scale, B[order]))
    return factorization(observed, W, H, record, settings, model="bayesian", extras=extras)


def _dispersion(model: Likelihood, loss: float, rank: int) -> float:
    """The data's variance about the fit, over the Poisson's; 1 unless it is clearly more."""
    freedom = max(model.count - rank * sum(model.observed.shape), model.count / 2)
    ratio = 2 * loss / freedom
    return float(ratio) if ratio > 1.5 else 1.0


def _curvature(model: Likelihood, state: State, side: int) -> NDArray:
    own, other = state.beliefs[side], state.beliefs[1 - side]
    return model.curvature(side, own, other, state.priors[side], state.precision)
