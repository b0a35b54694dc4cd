"""New rows in a fitted model: a fit with H held."""

from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

import partwise.sparse as sp
from partwise.data import Labelled, Observations, as_labelled, observe
from partwise.data.columns import matched
from partwise.data.matrix import SQUARED_ERROR
from partwise.data.weights import is_numbering, with_values
from partwise.errors import InputError
from partwise.fitting.front import factorize
from partwise.fitting.given import given_values
from partwise.fitting.request import is_elsewhere
from partwise.fitting.result import Factorization
from partwise.losses import Beta
from partwise.penalties.kinds import Penalty, Ridge, Yardstick
from partwise.penalties.support import for_new_samples
from partwise.penalties.text import restore
from partwise.solvers.few_rows import newton_weights
from partwise.solvers.least_squares import exact_weights

_TOL = 1e-6  # tighter than a fit's, so that a row gets the same answer in any company
_FEW_ROWS = 4  # under the squared error, more share one Gram matrix to advantage
_PASSIVE_OPTIONS = {"callback", "max_iter", "penalty_W", "progress", "seed", "warn"}


def transform(result: Factorization, X: Any, **options: Any) -> NDArray:
    fitted: dict[str, Any] = {
        name: result.settings[name]
        for name in ("loss", "unstored", "allow_negative")
        if name in result.settings
    }
    if is_elsewhere(X) and result.model == "nmf":
        fitted["penalty_W"] = carried_penalties(result, len(result.W))
        return project(X, Labelled(result.H, None, result.column_labels), **fitted | options)
    data, order = matched(X, result.column_labels, result.H.shape[-1])
    if order is not None and options.get("weights") is not None:
        options["weights"] = _in_models_order(options["weights"], order, result.column_labels)
    if result.model != "nmf":  # the other models are a layer above
        model = import_module("partwise.models").lookup(result.model)
        return model.transform(result, data, **options)
    fitted["penalty_W"] = carried_penalties(result, data.values.shape[0])
    return project(data, result.H, **fitted | options)


def carried_penalties(result: Factorization, samples: int) -> tuple[Penalty, ...]:
    """The fit's penalties on W that apply to new rows, at the strengths that they had in it."""
    stored = restore(result.settings.get("penalty_W", ()), result.extras, "penalty_W")
    carried = for_new_samples(stored, samples)
    if carried and "penalty_scale" in result.settings:
        carried += (Yardstick(**result.settings["penalty_scale"]),)
    return carried + carried_ridge(result)


def carried_ridge(result: Factorization) -> tuple[Penalty, ...]:
    """What the fit's penalties on H ask of new rows."""
    return (Ridge(result.extras["ridge_W"]),) if "ridge_W" in result.extras else ()


def _in_models_order(weights: Any, order: list[int], names: list[str] | None) -> Any:
    """Weights follow X's columns, by name if they have the model's names, and else by place."""
    if np.ndim(getattr(weights, "values", weights)) < 2:
        return weights  # to be refused
    given = as_labelled(weights, "weights")
    labels = given.column_labels
    if labels and not is_numbering(labels) and not set(labels).isdisjoint(names or ()):
        return given if len(labels) == 1 else matched(given, names, len(order))[0]
    is_as_wide = given.values.shape[1] > max(order)
    return Labelled(given.values[:, order], given.row_labels) if is_as_wide else given


def project(
    X: Any,
    H: Any,
    *,
    loss: Any = "frobenius",
    weights: Any = None,
    unstored: str = "zero",
    allow_negative: bool = False,
    tol: float = _TOL,
    **options: Any,
) -> NDArray:
    """The best W (samples, rank) for X ≈ W @ H. The options are those of `factorize`."""
    if loss == "bregman":
        raise InputError(
            "a file cannot hold a Bregman loss: pass it again, as transform(X, loss=...)"
        )
    entries = {
        "loss": loss,
        "weights": weights,
        "unstored": unstored,
        "allow_negative": allow_negative,
    }
    if is_elsewhere(X) or any(options.get(place) for place in ("memory", "scheduler", "device")):
        return _held_fit(X, H, tol=tol, **entries, **options)
    observed = observe(X, **entries)
    is_direct = not options.get("penalty_W") and set(options) <= _PASSIVE_OPTIONS
    if is_direct and (W := _solved(observed, H)) is not None:
        return W
    sizes = np.ones((1, 1))
    if isinstance(observed.loss, Beta) and not options.get("penalty_W"):
        # Rows are separate problems; at one size, a quiet row is solved as closely as a loud one.
        values, sizes = _levelled(observed.values)
        observed = observed.with_values(values)
    W = _held_fit(observed, H, tol=tol, **options)
    return np.multiply(W, sizes, out=W)


def _solved(observed: Observations, H: Any) -> NDArray | None:
    """W by a method that is exact, where there is one that is also quicker than iterating."""
    held = given_values(H, "H", observed, _rank(H), signed=observed.allow_negative)
    is_plain = observed.loss == SQUARED_ERROR and observed.is_complete
    is_signed = observed.allow_negative and held.min() < 0
    is_few = observed.shape[0] <= _FEW_ROWS and not observed.is_sparse
    W = newton_weights(observed, held) if (is_few or not is_plain) and not is_signed else None
    return exact_weights(observed, held) if W is None and is_plain else W


def _held_fit(X: Any, H: Any, **options: Any) -> NDArray:
    fit = factorize(X, _rank(H), H=H, hold_H=True, **options)
    if fit.interrupted:
        raise KeyboardInterrupt
    return fit.W


def _rank(H: Any) -> int:
    return len(H.values if isinstance(H, Labelled) else H)


def _levelled(X: Any) -> tuple[Any, NDArray]:
    """X with each row divided by its greatest size, and those sizes as a column."""
    if sp.issparse(X):
        sizes = with_values(X, np.nan_to_num(np.abs(X.data))).max(axis=1).toarray().reshape(-1, 1)
        sizes[sizes == 0] = 1
        return with_values(X, X.data / np.repeat(sizes, np.diff(X.indptr))), sizes
    X = X if X.dtype in (np.float32, np.float64) else X.astype(float)
    sizes = np.fmax(
        np.fmax.reduce(X, axis=1, keepdims=True), -np.fmin.reduce(X, axis=1, keepdims=True)
    )
    sizes[~(sizes > 0)] = 1
    return X / sizes, sizes
