"""Bayesian NMF as a scikit-learn estimator."""

from dataclasses import KW_ONLY
from typing import Any

from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from partwise.estimators.tabled import Tabled, parameters
from partwise.fitting import Factorization
from partwise.models.bayesian import credible_interval


@parameters
class BayesianNMF(Tabled):
    """NMF with a posterior: credible intervals, an evidence bound, and pruning of components.

    The parameters are those of `partwise.bayesian_nmf`. With `n_components=None`, components are
    pruned from 20.

    Attributes
    ----------
    components_ : (n_components_, features)
        The posterior mean of H.
    lower_bound_ : float
        A lower bound on the log-evidence. It can be compared across ranks, for one likelihood.
    likelihood_ : "poisson" or "gaussian"
    noise_ : float or None
        The Gaussian noise's standard deviation.
    """

    n_components: int | None = None
    _: KW_ONLY
    likelihood: str = "auto"
    method: str = "variational"
    prune: bool = False
    prior_shape: float | None = None
    unstored: str = "zero"
    intervals: bool = True
    draws: int = 500
    thin: int = 4
    restarts: int = 1
    tol: float = 1e-5

    _model = "bayesian"
    _takes_gaps = True

    @property
    def _takes_negatives(self) -> bool:  # type: ignore[override]
        return self.likelihood != "poisson"

    def credible_interval(
        self, of: str = "product", *, level: float = 0.9, rows: Any = slice(None)
    ) -> tuple[NDArray, NDArray]:
        """Lower and upper ends for the fitted samples' "product" W @ H, for "W" or for "H".

        The last two need `method="gibbs"`.
        """
        check_is_fitted(self)
        return credible_interval(self.result_, of, level=level, rows=rows)

    def _describe(self, result: Factorization) -> dict[str, Any]:
        return {name: result.settings[name] for name in ("lower_bound", "likelihood", "noise")}
