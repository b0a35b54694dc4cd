"""Intervals on components, from refits of resampled rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise import sparse
from partwise.data import Labelled, as_labelled
from partwise.errors import InputError
from partwise.fitting import Factorization
from partwise.fitting.settings import generator, require_count
from partwise.losses import Beta
from partwise.models.scaling import unit_rows
from partwise.penalties import restore
from partwise.penalties.support import heeds_order
from partwise.scale import Blocks
from partwise.selection.matching import match_components
from partwise.selection.portion import DATA_OPTIONS, Portion
from partwise.selection.spreading import Executor, run_all

RECOGNISABLE = 0.9
RESAMPLES_PER_SIMULATION = 5  # a mean needs fewer refits than a tail does
# A fit's components are already apart, so data made from them shows only about half of the bias.
UNDERSTATED = 2
MOST_FILLED = 1 << 22  # entries of a sparse X, whose simulations are dense


@dataclass(frozen=True, eq=False, repr=False)
class Intervals:
    """`lower` and `upper` bounds at `level` on the entries of `H` (rank, features).

    `similarity` (resamples, rank) is the cosine between a component and its match in a refit.
    """

    H: NDArray
    lower: NDArray
    upper: NDArray
    similarity: NDArray
    level: float

    @property
    def recovered(self) -> NDArray:
        """The share of refits in which each component's match has a cosine of at least 0.9."""
        return (self.similarity >= RECOGNISABLE).mean(axis=0)

    def __repr__(self) -> str:
        resamples, rank = self.similarity.shape
        return f"<Intervals: {self.level:.0%} on {rank} components, from {resamples} resamples>"


def bootstrap(
    X: Any,
    fit: Any,
    *,
    resamples: int = 100,
    level: float = 0.9,
    block: int = 1,
    seed: Any = 0,
    executor: Executor | None = None,
    **options: Any,
) -> Intervals:
    """Percentile intervals on `fit.H`, with each refit's components matched and scaled to it.

    Noise pushes a fit's components apart, by an amount that more rows do not lessen. That bias is
    simulated, and each interval is stretched to allow for it. Rows are drawn in runs of `block`,
    which suits a time series. `options` are those that `factorize` was given; `fit` remembers the
    loss, the penalties, and the meaning of gaps and negatives. Refits start from the fit's W, so
    they are made in memory whatever `memory` and `scheduler` say; `executor` spreads them.
    """
    if isinstance(X, Blocks):
        raise InputError("the bootstrap draws rows at random, so it needs all of X in memory")
    fit = getattr(fit, "result_", fit)  # an estimator keeps its fit there
    require_count("resamples", resamples)
    require_count("block", block)
    options = _refit_options(fit, options)
    matrix = Portion.of(_as_fitted(X, fit), options)
    if resamples < 2 or not 0 < level < 1 or block >= len(fit.W):
        raise InputError(
            "the bootstrap needs 2 or more resamples, a level between 0 and 1, and a block of"
            f" 1 to {len(fit.W) - 1} rows, not {resamples}, {level} and {block}"
        )
    rng = generator(seed)
    refit = partial(_resampled, matrix, fit.W, fit.H, block)
    refits = run_all(refit, zip(rng.spawn(resamples)), executor)
    components, similarity = map(np.array, zip(*refits, strict=True))
    tails = (1 - level) / 2, (1 + level) / 2
    lower, upper = np.quantile(components, tails, axis=0, method="weibull")  # unbiased tails
    if not sparse.issparse(matrix.values) or np.prod(matrix.shape) <= MOST_FILLED:
        rngs = rng.spawn(-(-resamples // RESAMPLES_PER_SIMULATION))
        refits = run_all(partial(_simulated, matrix.dense(), fit.W, fit.H), zip(rngs), executor)
        bias = UNDERSTATED * (np.mean([found for found, _ in refits], axis=0) - fit.H)
        lower, upper = (lower - bias.clip(min=0)).clip(0), upper - bias.clip(max=0)
        upper = np.minimum(upper, np.linalg.norm(fit.H, axis=1, keepdims=True))
    return Intervals(fit.H, lower, upper, similarity, level)


def _as_fitted(X: Any, fit: Factorization) -> Labelled:
    data = as_labelled(X)
    if data.values.shape != (len(fit.W), fit.H.shape[1]):
        raise InputError(f"the fit is not of a matrix with the shape of X, {data.values.shape}")
    for given, fitted in (data.row_labels, fit.row_labels), (data.column_labels, fit.column_labels):
        if given and fitted and given != fitted:
            raise InputError("X must have the rows and columns of the fit, in the same order")
    return data


def _refit_options(fit: Factorization, options: dict[str, Any]) -> dict[str, Any]:
    if fit.model != "nmf":
        raise InputError(f"the bootstrap refits plain NMF, not the model {fit.model!r}")
    if fit.settings.get("weighted") and options.get("weights") is None:
        raise InputError("the fit was weighted, so the bootstrap needs its weights too")
    kept = {name: fit.settings[name] for name in DATA_OPTIONS if name in fit.settings} | options
    for name in "penalty_W", "penalty_H":  # as stored, their matrices are in X's order
        kept[name] = restore(fit.settings.get(name, ()), fit.extras, name)
    for penalty in filter(heeds_order, kept["penalty_W"]):
        kind = type(penalty).__name__
        raise InputError(f"the bootstrap draws rows at random, which {kind} on W does not allow")
    # A refit is given every component, where the caller may have given only the first few.
    for name, axis in [("W", 1), ("H", 0)]:
        if options.get(f"hold_{name}") is True and options.get(name) is not None:
            kept[f"hold_{name}"] = list(range(np.shape(options[name])[axis]))
    return kept | {"restarts": 1, "memory": None, "scheduler": None}


def _resampled(
    matrix: Portion, W: NDArray, H: NDArray, block: int, rng: np.random.Generator
) -> tuple[NDArray, NDArray]:
    count = len(W)
    starts = rng.integers(count, size=-(-count // block))
    # Runs wrap round the end, so that every row is as likely to be drawn.
    rows = (starts[:, None] + np.arange(block)).ravel()[:count] % count
    return _refit(matrix.take(rows), W[rows], H)


def _simulated(
    matrix: Portion, W: NDArray, H: NDArray, rng: np.random.Generator
) -> tuple[NDArray, NDArray]:
    """A refit of data whose true components are H, with noise as large as the fit's residuals."""
    model, loss = W @ H, matrix.meaning["loss"]
    unfitted = float(np.prod(1 - len(H) / np.maximum(matrix.shape, len(H) + 1)))
    if loss == Beta(2.0):
        signs = 2 * rng.integers(2, size=model.shape, dtype=np.int8) - 1
        values = model + signs * (matrix.values - model) / unfitted**0.5
    else:  # positive, and with the variance that the loss implies
        misfit, count = matrix.misfit(W, H)
        mean = model + 1e-9 * model.mean(dtype=float)
        weights = 1 if matrix.weights is None else np.where(matrix.weights, matrix.weights, 1)
        scales = 2 * max(misfit, 1e-300) / (count * unfitted * weights * loss.terms(mean, mean)[1])
        values = np.where(np.isnan(matrix.values), np.nan, rng.gamma(mean / scales, scales))
    meaning = matrix.meaning | {"allow_negative": True}
    return _refit(replace(matrix, values=values, meaning=meaning), W, H)


def _refit(matrix: Portion, W: NDArray, H: NDArray) -> tuple[NDArray, NDArray]:
    found = matrix.fit(len(H), W=W, H=H).H
    order, similarity = match_components(H, found)
    return unit_rows(found[order]) * np.linalg.norm(H, axis=1, keepdims=True), similarity
