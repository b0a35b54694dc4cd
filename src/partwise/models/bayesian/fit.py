"""The Bayesian model as a row of the table of models: a fit, and new rows in a fit."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.data import Observations, as_labelled, observe
from partwise.errors import InputError
from partwise.fitting import Factorization, factorize
from partwise.fitting.restarts import Attempt, best_of, warn_if_cut_short
from partwise.fitting.settings import Settings, generator, require_choice, require_count
from partwise.models.bayesian.gaussian import Gaussian
from partwise.models.bayesian.gibbs import Chain
from partwise.models.bayesian.likelihood import Factors, Likelihood
from partwise.models.bayesian.poisson import MOST_COUNT, Poisson, are_counts
from partwise.models.bayesian.prior import SHAPES, Prior
from partwise.models.bayesian.pruning import pruned
from partwise.models.bayesian.summary import summarise
from partwise.models.bayesian.variational import Ascent, State
from partwise.solvers.loop import Callback, iterate

LIKELIHOODS: dict[str, Any] = {"poisson": Poisson, "gaussian": Gaussian}
METHODS = ("variational", "gibbs", "auto")
FIRST_RANK = 20  # where pruning starts, if no rank is given
MOST_KEPT = 2**28  # numbers kept for intervals: a gigabyte
MOST_DRAWN = 2e9  # random numbers' worth of work that "auto" spends on a chain: under a minute
_TRANSFORM_STEPS = 150


def bayesian_nmf(
    X: Any,
    rank: int | None = None,
    *,
    likelihood: str = "auto",
    method: str = "variational",
    prune: bool = False,
    prior_shape: float | None = None,
    unstored: str = "zero",
    intervals: bool = True,
    draws: int = 500,
    thin: int = 4,
    restarts: int = 1,
    max_iter: int = 2000,
    tol: float = 1e-5,
    seed: Any = 0,
    progress: bool | None = None,
    callback: Callback | None = None,
    warn: bool = True,
) -> Factorization:
    """The posterior means of W (n, rank) and H (rank, m), with `settings["lower_bound"]`.

    Parameters
    ----------
    rank : int, optional
        The number of components or, with `prune`, the most. By default, prune from 20.
    likelihood : "auto", "poisson" or "gaussian"
        "auto" is Poisson if every entry is a whole number from 0 up.
    method : "variational", "gibbs" or "auto"
        Gibbs sampling goes on from the variational fit, and keeps `draws`, `thin` sweeps apart.
        Intervals for W and H need it. "auto" samples unless that would take long.
    prior_shape : float, optional
        Of the Poisson model's Gamma priors; below 1 favours sparse factors. Learnt by default.
    intervals : bool
        Whether to keep what `credible_interval` needs.
    tol : float
        The fit has converged when ten iterations raise the bound by less than `tol` for each
        non-zero entry.

    The other options are those of `factorize`. `history` holds the bound, negated.
    """
    data = as_labelled(X)
    name = _likelihood_name(data.values, likelihood, method)
    observed = _observe(data, name, unstored)
    most = min(FIRST_RANK, *observed.shape) if rank is None else rank
    settings = Settings(most, restarts=restarts, max_iter=max_iter, tol=tol)
    _check(observed, name, prior_shape, draws, thin)
    _check_memory(observed, most, draws if method == "gibbs" else intervals * (most + 1) // 2)
    # Single precision blurs the bound by about a ten-millionth of X's total.
    single = name == "poisson" and observed.scale * 2e-7 < tol
    model = LIKELIHOODS[name](observed, np.float32 if single else np.float64)

    def fit_from(**start: Any) -> Attempt[State]:
        return _ascend(model, _start(observed, **start), prior_shape, settings, progress, callback)

    def attempt(number: int, rng: np.random.Generator) -> Attempt[State]:
        first = fit_from(rank=most, start="random" if number else "auto", seed=rng)
        if not (prune or rank is None):
            return first
        return pruned(first, lambda F: fit_from(rank=len(F[0]), W=F[0].T * observed.scale, H=F[1]))

    rng = generator(seed)
    state, record = best_of(attempt, restarts, rng, negligible=1.0)
    if method == "auto":
        method = "gibbs" if intervals and _is_quick(model, state, draws, thin) else "variational"
    sampled = None
    if method == "gibbs" and not record["interrupted"]:
        chain = Chain(model, state, rng, draws=draws, thin=thin, free_shapes=prior_shape is None)
        sampled = chain.sample(progress)
    chosen = {"likelihood": name, "method": method, "unstored": unstored, "seed": seed}
    chosen |= {"restarts": restarts, "max_iter": max_iter, "tol": tol}
    result = summarise(model, state, sampled, record, chosen, intervals=intervals)
    if warn:
        warn_if_cut_short(result, max_iter, tol)
    if rank is None and result.rank == FIRST_RANK < min(observed.shape):
        message = f"all {FIRST_RANK} components were needed; give a higher rank, with prune=True"
        warnings.warn(message, stacklevel=2)
    return result


def transform(result: Factorization, X: Any, *, unstored: str | None = None) -> NDArray:
    """The posterior mean of W for new rows, with the beliefs about H and the priors held."""
    settings, name = result.settings, result.settings["likelihood"]
    observed = replace(_observe(X, name, unstored or settings["unstored"]), scale=settings["scale"])
    model = LIKELIHOODS[name](observed, np.float64)
    prior = Prior(settings["prior_shapes"][0], result.extras["prior_rates"])
    B = model.certain(result.H)._replace(
        mean=np.array(result.H, float), second=np.array(result.extras["H_second"], float)
    )
    A = model.certain(np.outer(prior.shape / prior.rates, np.ones(observed.shape[0])))
    statistics = model.statistics(0, A, B)
    precision = (observed.scale / settings["noise"]) ** 2 if settings["noise"] else 1.0
    # A fixed schedule gives a row the same answer in any company.
    for step in range(_TRANSFORM_STEPS):
        momentum = 0.8 if 5 <= step < _TRANSFORM_STEPS - 10 else 0.0
        A = model.update(A, statistics, prior, precision, momentum)
        if name == "poisson":  # the Gaussian's statistics do not depend on A
            statistics = model.statistics(0, A, B)
    return np.ascontiguousarray(A.mean.T * observed.scale, observed.dtype)


def _likelihood_name(X: Any, likelihood: str, method: str) -> str:
    require_choice("likelihood", likelihood, ("auto", *LIKELIHOODS))
    require_choice("method", method, METHODS)
    if likelihood == "auto":
        return "poisson" if are_counts(X) else "gaussian"
    if (likelihood, method) == ("poisson", "gibbs") and not are_counts(X):
        raise InputError("Gibbs sampling of the Poisson model needs whole numbers from 0 up")
    return likelihood


def _observe(X: Any, likelihood: str, unstored: str) -> Observations:
    if likelihood == "poisson":
        return observe(X, "kl", unstored=unstored)
    return observe(X, "frobenius", unstored=unstored, allow_negative=True)


def _check(observed: Observations, name: str, shape: float | None, draws: int, thin: int) -> None:
    require_count("draws", draws)
    require_count("thin", thin)
    if observed.numbers.nonzeros == observed.numbers.negatives:
        raise InputError("X has no positive entry, so there is nothing to learn priors from")
    if name == "poisson" and observed.numbers.greatest > MOST_COUNT:
        raise InputError(f"counts can be at most {MOST_COUNT:g}; use likelihood='gaussian'")
    if shape is not None and name != "poisson":
        raise InputError("prior_shape is for the Poisson model; the Gaussian model learns its own")
    if shape is not None and not SHAPES[0] <= shape <= SHAPES[1]:
        raise InputError(f"prior_shape must be from {SHAPES[0]} to {SHAPES[1]:g}, not {shape!r}")


def _check_memory(observed: Observations, rank: int, copies: int) -> None:
    if (kept := copies * rank * sum(observed.shape)) > MOST_KEPT:
        raise InputError(
            f"the posterior would take {4 * kept / 1e9:.1f} GB to keep; use fewer draws, or the "
            "variational method with intervals=False"
        )


def _is_quick(model: Likelihood, state: State, draws: int, thin: int) -> bool:
    rank = len(state.beliefs[0].mean)
    fits = draws * rank * sum(model.observed.shape) <= MOST_KEPT
    return fits and draws * thin * model.sweep_cost(rank) <= MOST_DRAWN


def _start(observed: Observations, rank: int, **start: Any) -> Factors:
    """A rough maximum-likelihood fit, which the engine finds far sooner than the ascent would."""
    rough = factorize(observed, rank, tol=1e-3, max_iter=200, warn=False, progress=False, **start)
    if rough.interrupted:
        raise KeyboardInterrupt
    A, B = rough.W.T.astype(float) / observed.scale, rough.H.astype(float)
    sizes = [np.maximum(factor.mean(axis=1, keepdims=True), 1e-12) for factor in (A, B)]
    balance = np.sqrt(sizes[1] / sizes[0])
    return A * balance, B / balance


def _ascend(
    model: Likelihood,
    start: Factors,
    shape: float | None,
    settings: Settings,
    progress: bool | None,
    callback: Callback | None,
) -> Attempt[State]:
    solver = Ascent(model, start, shape)
    run = iterate(
        solver,
        max_iter=settings.max_iter,
        tol=settings.tol,
        negligible=model.observed.numbers.nonzeros,
        progress=progress,
        callback=callback and (lambda count, _: callback(count, -solver.state.bound)),
    )
    history = run.history - solver.first_bound
    return Attempt(solver.state, np.nan, -solver.state.bound, replace(run, history=history))
