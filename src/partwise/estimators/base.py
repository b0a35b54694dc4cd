"""What every estimator shares: scikit-learn's conventions around a function that fits."""

import copy
import warnings
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np
import sklearn.exceptions
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

import partwise.sparse as sp
from partwise import errors
from partwise.data import Labelled, as_labelled
from partwise.data.columns import matched
from partwise.data.conversion import as_frame, on_host
from partwise.fitting import Factorization
from partwise.storage import StrPath


class ConvergenceWarning(errors.ConvergenceWarning, sklearn.exceptions.ConvergenceWarning):
    """Caught by a filter on either library's warning."""


class Factorizer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, ABC):
    """A subclass has its parameters in `__init__`, and says in `_factorize` how to fit.

    After fitting, `result_` is the whole Factorization. Ctrl-C keeps the best fit so far in the
    estimator, and then goes on to stop whatever called it, such as a grid search.
    """

    _takes_gaps = False
    _takes_negatives = False

    @abstractmethod
    def _factorize(self, X: Labelled, **fit_options: Any) -> Factorization: ...

    def _project(self, X: Labelled) -> NDArray:
        return self.result_.transform(X)

    def fit(self, X: Any, y: Any = None, **fit_options: Any) -> Self:
        self._fit(X, **fit_options)
        return self

    def fit_transform(self, X: Any, y: Any = None, **fit_options: Any) -> NDArray:
        return copy.copy(self._fit(X, **fit_options).W)

    def transform(self, X: Any) -> NDArray:
        if not hasattr(self, "components_"):
            check_is_fitted(self)
        return self._project(self._read(X, reset=False))

    def inverse_transform(self, X: Any) -> NDArray:
        check_is_fitted(self)
        if hasattr(X, "detach") and hasattr(self.components_, "detach"):  # both are tensors
            return X @ self.components_.to(X)  # type: ignore[attr-defined]
        is_lazy = sp.issparse(X) or hasattr(X, "dask")
        return (X if is_lazy else np.asarray(on_host(X))) @ on_host(self.components_)

    def save(self, path: StrPath) -> None:
        """Write a file for `partwise.load` and `partwise transform`."""
        check_is_fitted(self)
        replace(self.result_, H=self.components_).save(path)

    def _fit(self, X: Any, **fit_options: Any) -> Factorization:
        return self._keep(self._factorize(self._read(X, reset=True), **fit_options))

    def _keep(self, result: Factorization) -> Factorization:
        self.result_ = result
        self.components_ = result.H
        self.n_components_ = result.rank
        self.n_iter_ = result.n_iter
        self.converged_ = result.converged
        self.reconstruction_err_ = float(np.sqrt(2 * max(result.loss, 0)))
        if result.interrupted:
            raise KeyboardInterrupt
        return result

    def _read(self, X: Any, *, reset: bool) -> Labelled:
        """X's numbers; named columns are put in the fitted order."""
        frame = as_frame(X)
        X = X if frame is None else frame
        names = None if reset else self._fitted_names(X)
        if not reset and names is None and _is_plain(X, getattr(self, "n_features_in_", -1)):
            return Labelled(X)  # scikit-learn's checks would take longer than a row's transform
        if names and (frame is not None or getattr(X, "column_labels", None)):
            return matched(X, names, len(names))[0]
        if frame is None and not isinstance(X, np.ma.MaskedArray | Labelled):
            X = check_array(X, accept_sparse=True, dtype="numeric", ensure_all_finite=False)
        data = as_labelled(X)
        checked = data.values if isinstance(X, Labelled) else X
        validate_data(self, checked, reset=reset, skip_check_array=True)
        return data

    def _fitted_names(self, X: Any) -> list[str] | None:
        """The names by which X's columns are to be matched, if any."""
        if hasattr(self, "feature_names_in_"):
            return list(self.feature_names_in_)
        # scikit-learn keeps names only if they are text.
        fitted = self.result_.column_labels if hasattr(self, "result_") else None
        labels = getattr(X, "columns", getattr(X, "column_labels", None))
        is_same = fitted and labels is not None and sorted(fitted) == sorted(map(str, labels))
        return fitted if is_same else None

    def _warn_if_cut_short(self, result: Factorization, max_iter: int, tol: float) -> None:
        if tol and not result.converged and result.n_iter >= max_iter:
            warnings.warn(
                f"Maximum number of iterations {max_iter} reached."
                " Increase it to improve convergence.",
                ConvergenceWarning,
                stacklevel=2,
            )

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self._takes_gaps
        tags.input_tags.positive_only = not self._takes_negatives
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _is_plain(X: Any, width: int) -> bool:
    """Whether X is an array of floats, dense or sparse, with some rows of this width."""
    is_array = type(X) is np.ndarray or sp.issparse(X)
    return is_array and X.dtype.kind == "f" and X.shape[1:] == (width,) and X.shape[0] > 0
