"""New rows in a fitted model: a fit with H held."""

from importlib import import_module
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from partwise.data import Labelled, as_labelled, observe
from partwise.data.matrix import SQUARED_ERROR
from partwise.data.weights import in_order, with_values
from partwise.errors import InputError
from partwise.fitting.front import factorize
from partwise.fitting.given import read_given
from partwise.fitting.request import is_elsewhere
from partwise.fitting.result import Factorization
from partwise.losses import Beta
from partwise.penalties.kinds import Penalty, Ridge, Yardstick
from partwise.penalties.support import for_new_samples
from partwise.penalties.text import restore
from partwise.solvers.least_squares import exact_weights

_TOL = 1e-6  # tighter than a fit's, so that a row gets the same answer in any company
_NAMES_SHOWN = 5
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
    data = as_labelled(X)
    order = column_order(data, result.column_labels, result.H.shape[-1])
    if order is not None:
        weights = options.get("weights")
        if (
            weights is not None
            and np.shape(getattr(weights, "values", weights))[1:] == data.values.shape[1:]
        ):
            given = as_labelled(weights, "weights")
            by_name = in_order(given.values.T, given.column_labels, data.column_labels, "weights")
            options["weights"] = Labelled(by_name[order].T, given.row_labels)
        data = Labelled(data.values[:, order], data.row_labels, result.column_labels)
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


def column_order(data: Labelled, wanted: list[str] | None, count: int) -> list[int] | None:
    """Where the data keeps each of the model's columns, or None if they are in place."""
    labels, width = data.column_labels, data.values.shape[1]
    if wanted is None or labels is None or labels == wanted:
        if width != count:
            raise InputError(f"X has {width} features, but the model was fitted on {count}")
        return None
    position = {label: index for index, label in enumerate(labels)}
    if missing := [label for label in wanted if label not in position]:
        more = f" and {len(missing) - _NAMES_SHOWN} more" if len(missing) > _NAMES_SHOWN else ""
        names = ", ".join(map(repr, missing[:_NAMES_SHOWN]))
        raise InputError(f"X lacks columns that the model was fitted on: {names}{more}")
    known = set(wanted)
    if len(known) < len(wanted) or sum(label in known for label in labels) > len(wanted):
        raise InputError(
            "some columns share a name, so X must have the model's columns in the model's order"
        )
    return [position[label] for label in wanted]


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
    is_plain = observed.loss == SQUARED_ERROR and observed.is_complete
    if is_plain and not options.get("penalty_W") and set(options) <= _PASSIVE_OPTIONS:
        held = read_given(observed, _rank(H), None, H, (), True, signed=allow_negative).B.values
        if (W := exact_weights(observed, held)) is not None:
            return W
    sizes = np.ones((1, 1))
    if isinstance(observed.loss, Beta) and not options.get("penalty_W"):
        # Rows are separate problems; at one size, a quiet row is solved as closely as a loud one.
        values, sizes = _levelled(observed.values)
        observed = observed.with_values(values)
    W = _held_fit(observed, H, tol=tol, **options)
    return np.multiply(W, sizes, out=W)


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
