"""What the constrained models share: squared error, and weights that follow from components."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.caching import cached_property
from partwise.data import Observations, observe
from partwise.errors import InputError
from partwise.fitting import Factorization
from partwise.fitting.planner import require_memory
from partwise.models.course import Course
from partwise.models.scaling import largest_first, row_sizes
from partwise.models.weights import best_weights
from partwise.starts.spa import moderated, squared_row_norms


class Search(Course):
    """Solvers see X / scale as A.T @ B, with A (rank, n) and B (rank, m)."""

    resolution = 1e-4  # these objectives are differences from `total`, which cancel

    def __init__(self, model: str, observed: Observations, rank: int, **options: Any) -> None:
        super().__init__(model, observed, rank, **options)
        if rank > observed.shape[0]:
            raise InputError(
                f"the {model} model needs a sample for each component, but the rank is "
                f"{rank} and X has {observed.shape[0]} sample(s)"
            )
        if not observed.is_complete:  # each row and column has a Gram matrix of its own
            require_memory(24 * sum(observed.shape) * rank**2, observed.shape, rank)

    @cached_property
    def squares(self) -> NDArray:
        """The weighted sum of squares of each row of X / scale."""
        observed = self.observed
        if observed.is_complete:
            X, unit = moderated(observed.values)
            return squared_row_norms(X) * (unit / observed.scale) ** 2
        squared = observed.with_values(self.rows(slice(None)) ** 2)
        return squared.pack(np.float64).cross(np.ones((1, observed.shape[1])))[0] * squared.scale

    @cached_property
    def total(self) -> float:
        """The loss of a model of zeros."""
        return float(self.squares.sum()) / 2

    def rows(self, rows: Any) -> Any:
        """These rows of X / scale in float64, sparse if X is."""
        return self.observed.values[rows].astype(float, copy=False) / self.observed.scale

    def weights(self, H: NDArray) -> NDArray:
        """The best W for the finished H."""
        return best_weights(self.observed, H, self.matrix)

    def result(
        self,
        H: NDArray,
        record: dict[str, Any],
        *,
        W: NDArray | None = None,
        extras: dict[str, NDArray] | None = None,
        **settings: Any,
    ) -> Factorization:
        """The fit with H and, by default, the best W. `extras` have a row for each component."""
        W = self.weights(H) if W is None else W
        observed, sizes, order = self.observed, row_sizes(H).astype(float), largest_first(W, H)
        A, B = W.T * (sizes / observed.scale), H / sizes
        if observed.is_sparse:  # its unstored entries are summed by a formula that cancels
            loss = observed.divergence(A, B)
        else:
            loss = self.matrix.divergence(self.factor(A), self.factor(B))
        extras = {name: rows[order] for name, rows in (extras or {}).items()}
        record = record | {"loss": loss}
        return self.factorization(W[:, order], H[order], record, extras=extras, **settings)


def observe_whole(X: Any, model: str, *, allow_negative: bool) -> Observations:
    """Check X for a model whose components are made of its rows."""
    observed = observe(X, allow_negative=allow_negative)
    if gaps := observed.numbers.gaps:
        raise InputError(
            f"X has {gaps:,} missing (NaN) entries, but the {model} model makes its components of"
            " whole rows: fill them in, or use another model"
        )
    return observed


def nesterov(streak: int) -> float:
    """The momentum after this many iterations in a row have lowered the objective."""
    return streak / (streak + 3)
