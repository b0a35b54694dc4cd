"""The base of the estimators whose mathematics is a row of the table in `partwise.models`."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, TypeVar, dataclass_transform

from sklearn.utils.validation import check_array

from partwise.data import Labelled
from partwise.estimators.base import Factorizer
from partwise.fitting import Factorization
from partwise.models import lookup

Estimator = TypeVar("Estimator")

_OPTION_NAMES = {"n_components": "rank", "beta_loss": "loss", "random_state": "seed"}


@dataclass_transform(eq_default=False)
def parameters(estimator: type[Estimator]) -> type[Estimator]:
    """Write the `__init__` that scikit-learn asks for, from the class's fields."""
    return dataclass(estimator, repr=False, eq=False)


@parameters
class Tabled(Factorizer):
    """Its parameters are its model's options. `fit` takes the others, such as `weights`."""

    _model: ClassVar[str]

    n_components: Any = 2
    _: KW_ONLY
    max_iter: int = 2000
    tol: float = 1e-4
    random_state: Any = 0

    def _read(self, X: Any, *, reset: bool) -> Labelled:
        data = super()._read(X, reset=reset)
        if not (self._takes_gaps or reset):  # scikit-learn wants them refused alike everywhere
            check_array(data.values, accept_sparse="csr")
        return data

    def _factorize(self, X: Labelled, **fit_options: Any) -> Factorization:
        options = {
            _OPTION_NAMES.get(name, name): value for name, value in self.get_params().items()
        }
        result = lookup(self._model).fit(X, warn=False, **options | fit_options)
        self._warn_if_cut_short(result, self.max_iter, self.tol)
        for name, value in self._describe(result).items():
            setattr(self, f"{name}_", value)
        return result

    def _describe(self, result: Factorization) -> dict[str, Any]:
        """The fitted attributes that are particular to the model."""
        return result.extras
