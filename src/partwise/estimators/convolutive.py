"""The scikit-learn estimator of `partwise.models.convolutive`."""

from dataclasses import KW_ONLY
from typing import Any

from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from partwise.estimators.tabled import Tabled, parameters
from partwise.models.convolutive import reconstruct


@parameters
class ConvolutiveNMF(Tabled):
    """NMF for parts that span time: the rows of X are consecutive, and NaN is a gap.

    `components_` is (n_components, width, features): each is a pattern of `width` rows.
    `fit_transform` gives W (times, n_components), which says when and how strongly each starts.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.tile(np.eye(7, 4), (5, 1))  # a rising sweep and a rest, five times
    >>> model = ConvolutiveNMF(1, width=4)
    >>> W = model.fit_transform(X)
    >>> model.components_.shape, bool(np.allclose(model.inverse_transform(W), X, atol=0.01))
    ((1, 4, 4), True)
    """

    _: KW_ONLY
    width: int = 8
    beta_loss: str | float = "frobenius"
    restarts: int = 1

    _model = "convolutive"
    _takes_gaps = True

    def inverse_transform(self, X: Any) -> NDArray:
        """The sequence (times, features) that the onsets X (times, n_components) make."""
        check_is_fitted(self)
        return reconstruct(X, self.components_)
