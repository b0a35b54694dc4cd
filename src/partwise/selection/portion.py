"""A matrix with its weights and settings, from which rows and columns can be taken."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise import sparse
from partwise.data import observe
from partwise.fitting import Factorization, factorize
from partwise.fitting.transform import project

DATA_OPTIONS = ("loss", "weights", "unstored", "allow_negative")


@dataclass(frozen=True, eq=False)
class Portion:
    """`meaning` is what `observe` needs beside the weights; `options` go to `factorize` only."""

    values: Any
    weights: Any
    meaning: dict[str, Any]
    options: dict[str, Any]

    @classmethod
    def of(cls, X: Any, options: Mapping[str, Any]) -> "Portion":
        """Check X whole, so that an error names a place in X and not in some part of it."""
        observed = observe(X, **{name: options[name] for name in DATA_OPTIONS if name in options})
        meaning = {
            "loss": observed.loss,
            "unstored": "missing" if observed.stored_only else "zero",
            "allow_negative": options.get("allow_negative", False),
        }
        rest = {name: value for name, value in options.items() if name not in DATA_OPTIONS}
        return cls(observed.values, observed.weights, meaning, rest)

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def T(self) -> "Portion":
        return replace(self, values=_transposed(self.values), weights=_transposed(self.weights))

    def take(self, places: NDArray, axis: int = 0) -> "Portion":
        """Some rows, or with `axis=1` some columns."""
        index = (slice(None), places) if axis else places
        varies = self.weights is not None and self.weights.shape[axis] == self.shape[axis]
        weights = self.weights[index] if varies else self.weights
        return replace(self, values=self.values[index], weights=weights)

    def dense(self) -> "Portion":
        """The same entries in an array, with NaN in the gaps."""
        if not sparse.issparse(self.values):
            return self
        entries = self.values.tocoo()
        values = np.full(self.shape, np.nan if self.meaning["unstored"] == "missing" else 0.0)
        values[entries.coords] = entries.data
        weights = self.weights.toarray() if sparse.issparse(self.weights) else self.weights
        return Portion(values, weights, self.meaning | {"unstored": "zero"}, self.options)

    def fit(self, rank: int, **options: Any) -> Factorization:
        settings = {**self.meaning, **self.options, **options}
        return quiet_fit(self.values, rank, weights=self.weights, **settings)

    def placed(self, H: NDArray) -> NDArray:
        """The best W with H held, as closely as a fit would find it."""
        quiet: dict[str, Any] = {"progress": False, "warn": False}
        return project(self.values, H, weights=self.weights, tol=1e-4, **self.meaning, **quiet)

    def misfit(self, W: NDArray, H: NDArray) -> tuple[float, int]:
        """The loss of W @ H, and the number of entries that it is summed over."""
        observed = observe(self.values, weights=self.weights, **self.meaning)
        loss = observed.divergence(W.T.astype(np.float64) / observed.scale, H) * observed.loss_unit
        entries = observed.stored if observed.stored_only else self.shape[0] * self.shape[1]
        return loss, entries - observed.numbers.gaps - observed.zeros_left_out


def quiet_fit(X: Any, rank: int, **options: Any) -> Factorization:
    """One fit of many: it has no bar, warning or checkpoint, and Ctrl-C ends them all."""
    options.pop("checkpoint", None)
    fit = factorize(X, rank, **{"warn": False, **options, "progress": False})
    if fit.interrupted:
        raise KeyboardInterrupt
    return fit


def _transposed(array: Any) -> Any:
    if array is None:
        return None
    return array.T.tocsr() if sparse.issparse(array) else array.T
