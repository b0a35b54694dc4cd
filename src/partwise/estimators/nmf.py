"""`NMF` and `non_negative_factorization`, which stand in for their namesakes in scikit-learn."""

import warnings
from numbers import Integral, Real
from os import PathLike
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import validate_data

from partwise import scale
from partwise.data import Labelled
from partwise.errors import InputError
from partwise.estimators.alphas import elastic_nets, unshrunk
from partwise.estimators.base import Factorizer
from partwise.fitting import Factorization, factorize
from partwise.fitting.request import is_elsewhere, library_of
from partwise.fitting.transform import carried_penalties, carried_ridge, project
from partwise.fitting.unobserved import warn_of_unobserved
from partwise.penalties import as_tuple
from partwise.starts.named import STARTS

_STRENGTH = Interval(Real, 0, None, closed="left")


class NMF(Factorizer):
    """Non-negative matrix factorization, X ≈ W @ `components_`.

    It takes the parameters of `sklearn.decomposition.NMF`, with the same meanings, and these:

    restarts : int
        Fit this many times and keep the best.
    penalty_W, penalty_H : a penalty or a list of them, optional
        Free of units, unlike `alpha_W` and `alpha_H`.
    unstored, allow_negative
        As in `partwise.factorize`.

    `fit` and `transform` take NaN as missing, and `fit` takes `weights`.

    Examples
    --------
    >>> model = NMF(2, beta_loss="kullback-leibler", random_state=0)
    >>> model.fit_transform([[1, 0, 2], [2, 0, 4], [0, 3, 1]]).shape
    (3, 2)
    """

    _takes_gaps = True
    _parameter_constraints: ClassVar[dict] = {
        "n_components": [Interval(Integral, 1, None, closed="left"), StrOptions({"auto"}), None],
        "init": [StrOptions({*STARTS, "custom"}), None],
        "alpha_W": [_STRENGTH],
        "alpha_H": [_STRENGTH, StrOptions({"same"})],
        "l1_ratio": [Interval(Real, 0, 1, closed="both")],
    }

    def __init__(
        self,
        n_components: int | str | None = "auto",
        *,
        init: str | None = None,
        solver: str = "auto",
        beta_loss: Any = "frobenius",
        tol: float = 1e-4,
        max_iter: int = 2000,
        random_state: Any = None,
        alpha_W: float = 0.0,
        alpha_H: float | str = "same",
        l1_ratio: float = 0.0,
        verbose: int = 0,
        shuffle: bool = False,
        restarts: int = 1,
        penalty_W: Any = None,
        penalty_H: Any = None,
        unstored: str = "zero",
        allow_negative: bool = False,
    ) -> None:
        self.n_components = n_components
        self.init = init
        self.solver = solver
        self.beta_loss = beta_loss
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.alpha_W = alpha_W
        self.alpha_H = alpha_H
        self.l1_ratio = l1_ratio
        self.verbose = verbose
        self.shuffle = shuffle
        self.restarts = restarts
        self.penalty_W = penalty_W
        self.penalty_H = penalty_H
        self.unstored = unstored
        self.allow_negative = allow_negative

    def fit_transform(
        self, X: Any, y: Any = None, W: Any = None, H: Any = None, **fit_options: Any
    ) -> NDArray:
        """Fit, and return W. `W` and `H` are the start if init="custom"."""
        return super().fit_transform(X, W=W, H=H, **fit_options)

    @property
    def _takes_negatives(self) -> bool:  # type: ignore[override]
        return self.allow_negative

    def _fit(self, X: Any, **fit_options: Any) -> Factorization:
        return super()._fit(_opened(X, fit_options.get("memory")), **fit_options)

    def _read(self, X: Any, *, reset: bool) -> Labelled:
        """Blocks, Dask arrays and tensors stay where they are."""
        if not is_elsewhere(X := _opened(X)):
            return super()._read(X, reset=reset)
        if len(X.shape) != 2:
            raise InputError(f"X must have two dimensions (samples x features), not {X.shape}")
        validate_data(self, np.empty((0, X.shape[1])), reset=reset, skip_check_array=True)
        return Labelled(X)

    def _factorize(
        self, X: Labelled, W: Any = None, H: Any = None, **fit_options: Any
    ) -> Factorization:
        self._validate_params()
        rank, W, H = read_start(self.init, self.n_components, X.values.shape, W, H)
        # scikit-learn's default start hardly depends on the seed, so ours repeats itself too.
        seed = self.random_state
        if seed is None:
            seed = 0 if self.init is None else check_random_state(None)
        result = factorize(
            X,
            rank,
            W=W,
            H=H,
            start="auto" if self.init in (None, "custom") else self.init,
            solver=self.solver,
            shuffle=self.shuffle,
            restarts=self.restarts,
            penalty_H=self._penalties(X)[1],
            max_iter=self.max_iter,
            tol=self.tol,
            seed=seed,
            callback=_print_progress if self.verbose else None,
            warn=False,
            **self._shared_options(X) | fit_options,
        )
        self._warn_if_cut_short(result, self.max_iter, self.tol)
        warn_of_unobserved(result)
        if "ridge_W" in result.extras and not as_tuple(self.penalty_W) + as_tuple(self.penalty_H):
            return unshrunk(result, X, self._shared_options(X) | fit_options)
        return result

    def _project(self, X: Labelled) -> NDArray:
        H: Any = self.components_
        options = self._shared_options(X)
        if result := getattr(self, "result_", None):  # none if components_ was set by hand
            if as_tuple(self.penalty_W):
                options["penalty_W"] = carried_penalties(result, X.values.shape[0])
            else:
                options["penalty_W"] += carried_ridge(result)
            if is_elsewhere(X):  # the columns of a file are matched by name as it is read
                H = Labelled(H, None, result.column_labels)
        return project(X, H, **options)

    def _shared_options(self, X: Labelled) -> dict[str, Any]:
        return {
            "loss": self.beta_loss,
            "unstored": self.unstored,
            "allow_negative": self.allow_negative,
            "penalty_W": self._penalties(X)[0],
        }

    def _penalties(self, X: Labelled) -> list[tuple]:
        own = [as_tuple(self.penalty_W), as_tuple(self.penalty_H)]
        if not self.alpha_W and self.alpha_H in (0, "same"):
            return own
        nets = elastic_nets(self.alpha_W, self.alpha_H, self.l1_ratio, X.values.shape)
        return [as_tuple(net) + given for net, given in zip(nets, own, strict=True)]


def _opened(X: Any, memory: Any = None) -> Any:
    if library_of(X) == "dask" and np.isnan(X.shape).any():
        return X.copy().compute_chunk_sizes()
    return scale.read_within(X, memory=memory) if isinstance(X, str | PathLike) else X


def read_start(
    init: str | None, n_components: Any, shape: tuple[int, int], W: Any, H: Any
) -> tuple[int, Any, Any]:
    """The rank, and the caller's factors if they are to be used, by scikit-learn's rules."""
    if init != "custom" and (W is not None or H is not None):
        warnings.warn(
            "When init!='custom', provided W or H are ignored. Set init='custom' to use them.",
            RuntimeWarning,
            stacklevel=2,
        )
        W = H = None
    if init == "custom" and W is None and H is None:
        raise InputError("init='custom' needs W, H or both")
    rank = n_components
    if rank == "auto" and init == "custom":
        rank = np.shape(W)[-1] if H is None else np.shape(H)[0]
    elif rank in ("auto", None):
        rank = shape[1]
    for name, factor, wanted in (("W", W, (shape[0], rank)), ("H", H, (rank, shape[1]))):
        for axis, got, size in zip(("first", "second"), np.shape(factor), wanted, strict=False):
            if got != size:
                raise InputError(
                    f"Array with wrong {axis} dimension passed as {name}: {got}, not {size}"
                )
    return rank, W, H


def _print_progress(iteration: int, objective: float) -> None:
    if iteration % 10 == 0:
        print(f"Iteration {iteration}: objective {objective:.6g}")


def non_negative_factorization(
    X: Any,
    W: Any = None,
    H: Any = None,
    n_components: int | str | None = "auto",
    *,
    update_H: bool = True,
    **parameters: Any,
) -> tuple[NDArray, NDArray, int]:
    """Return W, H and the number of iterations. `parameters` are those of `NMF`.

    With `update_H=False`, find only W, for the given `H`.
    """
    model = NMF(n_components, **parameters)
    if update_H:
        return model.fit_transform(X, W=W, H=H), model.components_, model.n_iter_
    if W is not None:
        warnings.warn(
            "When update_H=False, the provided initial W is not used.", RuntimeWarning, stacklevel=2
        )
    if H is None:
        raise InputError("update_H=False needs H")
    model._validate_params()
    data, steps = model._read(X, reset=True), []
    read_start("custom", n_components, data.values.shape, None, H)
    W = project(
        data,
        H,
        callback=lambda iteration, _: steps.append(iteration),
        **model._shared_options(data),
    )
    return W, np.asarray(H), max(len(steps), 1)
