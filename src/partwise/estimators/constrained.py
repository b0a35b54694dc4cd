"""scikit-learn estimators for the constrained models. The mathematics is in `partwise.models`."""

from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.estimators.tabled import Tabled, parameters
from partwise.fitting import Factorization


@parameters
class _Clustering(Tabled):
    """Clusterings have many local minima, so they restart by default."""

    _: KW_ONLY
    unstored: str = "zero"
    restarts: int = 4

    _takes_gaps = True

    def fit_predict(self, X: Any, y: Any = None, **fit_options: Any) -> NDArray:
        return self.fit(X, **fit_options).labels_

    def _keep(self, result: Factorization) -> Factorization:
        self.labels_: NDArray[np.intp] = result.W.argmax(axis=1)
        return super()._keep(result)


@parameters
class SemiNMF(Tabled):
    """X ≈ W @ `components_` with W >= 0; X and `components_` may have any sign."""

    _: KW_ONLY
    unstored: str = "zero"
    restarts: int = 1

    _model = "semi"
    _takes_gaps = True
    _takes_negatives = True


@parameters
class ConvexNMF(Tabled):
    """X ≈ W @ `components_`, where `components_ == mixing_ @ X` are weighted means of samples."""

    _: KW_ONLY
    restarts: int = 1

    _model = "convex"
    _takes_negatives = True


class OrthogonalNMF(_Clustering):
    """X ≈ W @ `components_` with one non-zero in each row of W, in the column `labels_` gives."""

    _model = "orthogonal"


class SymmetricNMF(_Clustering):
    """X ≈ W @ W.T for similarities or a graph; `labels_` gives each node's largest component.

    `transform` takes the similarities of new nodes to the fitted ones.
    """

    _model = "symmetric"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = True
        return tags


@parameters
class PLSA(Tabled):
    """Counts as mixtures of topics: the rows of W and of `components_` sum to 1.

    `prior_` is P(topic), and `totals_` each fitted sample's expected count. `inverse_transform`
    gives P(feature | sample).
    """

    _: KW_ONLY
    unstored: str = "zero"
    restarts: int = 1

    _model = "plsa"
    _takes_gaps = True


@parameters
class _Unmixing(Tabled):
    """Measured spectra may dip below zero."""

    _: KW_ONLY
    allow_negative: bool = False

    @property
    def _takes_negatives(self) -> bool:  # type: ignore[override]
        return self.allow_negative


class SeparableNMF(_Unmixing):
    """X ≈ W @ `components_`, where `components_ == X[anchors_]`. It uses no randomness."""

    _model = "separable"


@parameters
class MinVolumeNMF(_Unmixing):
    """X ≈ W @ `components_` of least volume. It needs no pure samples.

    `strength` multiplies the weight of the volume, which is set from the noise in X.
    """

    _: KW_ONLY
    strength: float = 1.0
    restarts: int = 1
    tol: float = 1e-5

    _model = "min-volume"
    _takes_gaps = True
