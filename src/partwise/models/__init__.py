"""The table of models, by the name that `partwise fit --model` takes and a saved file records.

A model is a module with a fitting function, `(X, rank, *, seed, ...) -> Factorization`, and
`transform(result, X, ...) -> W`. It is imported on first use, so listing the names costs nothing.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from inspect import signature
from typing import TYPE_CHECKING, Any

from partwise.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from partwise.fitting import Factorization

# What a model's `**options` may hold; each means what it means to `factorize`.
SEARCH_OPTIONS = ("restarts", "max_iter", "tol", "seed", "progress", "callback", "warn")


@dataclass(frozen=True)
class Model:
    """One row of the table: where a model's code is, and what it is for."""

    name: str
    module: str
    function: str
    summary: str

    @property
    def options(self) -> tuple[str, ...]:
        """The keyword options that `fit` takes."""
        return _options_of(self._attribute(self.function))

    def fit(self, X: Any, rank: int, **options: Any) -> Factorization:
        """Fit X (samples x features), refusing any option that the model would ignore."""
        return self._call(self.function, f"The {self.name} model", X, rank, **options)

    def transform(self, result: Factorization, X: Any, **options: Any) -> NDArray:
        """W (samples x rank) for new rows X, whose columns are in the fitted order."""
        return self._call("transform", f"The {self.name} model's transform", result, X, **options)

    def _call(self, name: str, subject: str, /, *arguments: Any, **options: Any) -> Any:
        function = self._attribute(name)
        if unknown := sorted(set(options) - set(known := _options_of(function))):
            takes = ", ".join(known) or "none"
            raise InputError(f"{subject} has no option {', '.join(unknown)}; it takes {takes}.")
        return function(*arguments, **options)

    def _attribute(self, name: str) -> Callable[..., Any]:
        return getattr(import_module(f"{__name__}.{self.module}"), name)


@cache
def _options_of(function: Callable[..., Any]) -> tuple[str, ...]:
    parameters = signature(function).parameters.values()
    names = [option.name for option in parameters if option.kind is option.KEYWORD_ONLY]
    if any(option.kind is option.VAR_KEYWORD for option in parameters):
        names += [name for name in SEARCH_OPTIONS if name not in names]
    return tuple(names)


MODELS = {
    model.name: model
    for model in [
        Model("semi", "semi", "semi_nmf", "data and components of any sign"),
        Model("convex", "convex", "convex_nmf", "components are averages of samples"),
        Model("orthogonal", "orthogonal", "orthogonal_nmf", "one component for each sample"),
        Model("symmetric", "symmetric", "symmetric_nmf", "a graph or similarities as W @ W.T"),
        Model("separable", "separable", "separable_nmf", "components are actual samples"),
        Model("min-volume", "min_volume", "min_volume_nmf", "the tightest fitting components"),
        Model("plsa", "plsa", "plsa", "counts as mixtures of distributions"),
        Model("bayesian", "bayesian", "bayesian_nmf", "credible intervals and pruning"),
        Model("convolutive", "convolutive", "convolutive_nmf", "components that span rows"),
    ]
}


def lookup(name: str) -> Model:
    """The model of this name. Plain NMF is not in the table: it is `partwise.factorize`."""
    if name not in MODELS:
        raise InputError(f"There is no model {name!r}; choose from nmf, {', '.join(MODELS)}.")
    return MODELS[name]
