"""`MiniBatchNMF`, which stands in for its namesake in scikit-learn."""

import math
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

import partwise.sparse as sp
from partwise.data import Labelled, Observations
from partwise.errors import InputError
from partwise.estimators.alphas import elastic_nets
from partwise.estimators.base import Factorizer
from partwise.estimators.nmf import NMF, read_start
from partwise.fitting import Factorization, load
from partwise.fitting.given import read_given
from partwise.fitting.transform import project
from partwise.losses import as_loss
from partwise.penalties import describe
from partwise.scale.online.learner import Learner
from partwise.scale.online.passes import Passes
from partwise.scale.online.recipe import Recipe
from partwise.scale.online.stream import Learning, Stream
from partwise.solvers.loop import iterate
from partwise.storage import StrPath

_COUNT = Interval(Integral, 1, None, closed="left")
_TINY = 1 << 12  # entries; a sparse matrix this small is quicker dense
_ROUGH = 1e-3  # a share of a loss
_RESULTS = "result_", "components_", "n_iter_", "converged_", "reconstruction_err_"


class MiniBatchNMF(Factorizer):
    """NMF learnt from one batch of rows at a time, in memory that does not grow with the stream.

    It takes the parameters of `sklearn.decomposition.MiniBatchNMF`, and NaN as missing.

    batch_size : "auto" or int
        "auto" is 1,024 rows, or more where those hold too few entries to pay for a step.
    forget_factor : "auto" or a number from 0 to 1
        The share of the past that survives a pass of `fit`, or a batch of `partial_fit`. "auto"
        remembers more as the stream grows, which suits one that does not drift.
    unstored, allow_negative
        As in `partwise.factorize`.

    `save` stores the whole state of the stream, and `MiniBatchNMF.load` takes it up again.

    Examples
    --------
    >>> model = MiniBatchNMF(2, random_state=0)
    >>> for batch in np.random.default_rng(0).random((5, 40, 6)):
    ...     _ = model.partial_fit(batch)
    >>> model.components_.shape, model.n_steps_
    ((2, 6), 5)
    """

    _takes_gaps = True
    _columns: list[str] | None = None  # their labels
    _parameter_constraints: ClassVar[dict] = {
        **NMF._parameter_constraints,
        "batch_size": [_COUNT, StrOptions({"auto"})],
        "tol": [Interval(Real, 0, None, closed="left")],
        "max_iter": [_COUNT],
        "max_no_improvement": [_COUNT, None],
        "forget_factor": [Interval(Real, 0, 1, closed="both"), StrOptions({"auto"})],
        "fresh_restarts": ["boolean"],
        "fresh_restarts_max_iter": [_COUNT],
        "transform_max_iter": [_COUNT, None],
    }

    def __init__(
        self,
        n_components: int | str | None = "auto",
        *,
        init: str | None = None,
        batch_size: Any = "auto",
        beta_loss: Any = "frobenius",
        tol: float = 1e-4,
        max_no_improvement: int | None = 10,
        max_iter: int = 200,
        alpha_W: float = 0.0,
        alpha_H: float | str = "same",
        l1_ratio: float = 0.0,
        forget_factor: Any = "auto",
        fresh_restarts: bool = False,
        fresh_restarts_max_iter: int = 30,
        transform_max_iter: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        unstored: str = "zero",
        allow_negative: bool = False,
    ) -> None:
        self.n_components = n_components
        self.init = init
        self.batch_size = batch_size
        self.beta_loss = beta_loss
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.max_iter = max_iter
        self.alpha_W = alpha_W
        self.alpha_H = alpha_H
        self.l1_ratio = l1_ratio
        self.forget_factor = forget_factor
        self.fresh_restarts = fresh_restarts
        self.fresh_restarts_max_iter = fresh_restarts_max_iter
        self.transform_max_iter = transform_max_iter
        self.random_state = random_state
        self.verbose = verbose
        self.unstored = unstored
        self.allow_negative = allow_negative

    def fit_transform(
        self, X: Any, y: Any = None, W: Any = None, H: Any = None, **fit_options: Any
    ) -> NDArray:
        """Fit, and return W. `W` and `H` are the start if init="custom"."""
        return super().fit_transform(X, W=W, H=H, **fit_options)

    def partial_fit(self, X: Any, y: Any = None, W: Any = None, H: Any = None) -> Self:
        """Learn from X as one more batch. `W` and `H` are the start, on the first call only."""
        is_first = "_learner" not in vars(self)
        data = self._read(X, reset=is_first)
        if is_first:
            recipe, stream = self._open(data, W, H)
            learner, dtype = Learner(stream), recipe.observe(data).dtype
        else:
            recipe, learner = self._recipe(self.n_components_), self._learner
        learner.take(data, recipe)
        if is_first:
            self._learner: Learner = learner
            self._dtype, self._columns = dtype, data.column_labels
            self.n_components_, self.n_steps_ = recipe.rank, 0
        self._rows = data.row_labels
        self.n_steps_ += 1
        for name in _RESULTS:
            self.__dict__.pop(name, None)
        return self

    def __getattr__(self, name: str) -> Any:
        """The results of `partial_fit` are worked out when they are asked for."""
        if name not in _RESULTS or "_learner" not in vars(self):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        recipe = self._recipe(self.n_components_)
        stream, A, loss = self._learner.lesson(recipe)
        W, H = (factor.astype(self._dtype) for factor in (stream.W(A), stream.H))
        about: dict[str, Any] = {"row_labels": self._rows, "column_labels": self._columns}
        own = dict(vars(self))  # what the caller has set since stays
        self._keep(
            Factorization(W, H, loss, False, np.array([loss]), settings=recipe.entries, **about)
        )
        self.__dict__.update(own)
        return vars(self)[name]

    def save(self, path: StrPath) -> None:
        """Write a file for `MiniBatchNMF.load`, `partwise.load` and `partwise transform`."""
        check_is_fitted(self)
        recipe, parameters = self._recipe(self.n_components_), self.get_params()
        parameters["beta_loss"] = getattr(as_loss(self.beta_loss), "beta", "bregman")
        if not isinstance(self.random_state, Integral):
            parameters["random_state"] = None
        is_named = hasattr(self, "feature_names_in_")
        settings = recipe.entries | {
            "stream": {"parameters": parameters, "steps": self.n_steps_, "named": is_named},
            "penalty_W": describe(recipe.objective()["penalty_W"], "penalty_W")[0],
        }
        replace(self.result_, settings=settings, extras=self._learner.arrays()).save(path)

    @classmethod
    def load(cls, path: StrPath, **parameters: Any) -> Self:
        """Take up the stream that `save` wrote. A Bregman `beta_loss` must be given again."""
        result = load(path)
        if (stream := result.settings.get("stream")) is None:
            raise InputError(f"{path} holds a finished fit, not the state of a MiniBatchNMF")
        model = cls(**stream["parameters"] | parameters)
        model._learner, model.n_steps_ = Learner.from_arrays(result.extras), stream["steps"]
        model._dtype, model._columns = result.H.dtype, result.column_labels
        model.n_features_in_ = result.H.shape[1]
        if stream["named"]:
            model.feature_names_in_ = np.array(result.column_labels, object)
        model._keep(replace(result, extras={}))
        return model

    @property
    def _takes_negatives(self) -> bool:  # type: ignore[override]
        return self.allow_negative

    def _read(self, X: Any, *, reset: bool) -> Labelled:
        is_plain = type(X) in (np.ndarray, sp.csr_array, sp.csr_matrix) and X.dtype.kind == "f"
        if is_plain and not reset and not self._columns and X.shape[1:] == (self.n_features_in_,):
            return Labelled(X)  # scikit-learn's checks would take longer than a small batch
        return super()._read(X, reset=reset)

    def _open(self, X: Labelled, W: Any, H: Any) -> tuple[Recipe, Stream | None]:
        """The recipe, and a stream if the caller has given a start."""
        self._validate_params()
        rank, W, H = read_start(self.init, self.n_components, X.values.shape, W, H)
        recipe = self._recipe(rank)
        if W is None and H is None:
            return recipe, None
        observed = recipe.observe(X)
        if H is None:
            return recipe, recipe.opened(observed, W=W)
        return recipe, Stream.at(read_given(observed, rank, W, H, (), ()).B.values, observed)

    def _factorize(
        self, X: Labelled, W: Any = None, H: Any = None, **unknown: Any
    ) -> Factorization:
        if unknown:
            raise InputError(f"MiniBatchNMF.fit takes no {', '.join(unknown)}")
        if sp.issparse(X.values) and math.prod(X.values.shape) <= _TINY and self.unstored == "zero":
            X = replace(X, values=X.values.toarray())
        recipe, stream = self._open(X, W, H)
        observed, warm = recipe.observe(X), not self.fresh_restarts
        observed.require_entries()
        passes = Passes(observed, recipe, stream, warm=warm, patience=self.max_no_improvement)
        batches = len(passes.batches)

        def watch(step: int, objective: float) -> bool:
            if self.verbose and step % batches == 0:
                print(f"Pass {step // batches}: objective {objective:.6g}")
            return passes.has_settled(self.tol)

        run = iterate(passes, max_iter=self.max_iter * batches, tol=0, callback=watch)
        self._learner, self.n_steps_ = Learner(passes.stream), passes.steps
        self._dtype, self._columns = observed.dtype, X.column_labels
        H = passes.stream.H.astype(observed.dtype)
        if self.fresh_restarts:
            W, loss = self._placed(X, H), 0.0
        else:
            W, loss = passes.finished(self.transform_max_iter or self.max_iter, self.tol or _ROUGH)
        if H.dtype == float or not loss > _ROUGH * observed.size * observed.loss_unit:
            loss = _exact_loss(observed, W, H)
        result = Factorization(
            W,
            H,
            loss,
            passes.has_settled(self.tol),
            passes.by_pass(run.history),
            run.interrupted,
            zeros_left_out=observed.zeros_left_out,
            row_labels=X.row_labels,
            column_labels=X.column_labels,
            settings=recipe.entries,
        )
        self._warn_if_cut_short(result, self.max_iter, self.tol)
        return result

    def _project(self, X: Labelled) -> NDArray:
        return self._placed(X, self.components_)

    def _placed(self, X: Labelled, H: NDArray) -> NDArray:
        steps: dict[str, Any] = (
            {"max_iter": self.transform_max_iter} if self.transform_max_iter else {}
        )
        return project(X, H, warn=False, **self._recipe(len(H)).objective() | steps)

    def _recipe(self, rank: int) -> Recipe:
        loss, shape = as_loss(self.beta_loss), (1, self.n_features_in_)
        entries = {"loss": getattr(loss, "beta", loss), "unstored": self.unstored}
        entries["allow_negative"] = self.allow_negative
        on_W, on_H = (
            (net.l1, net.l2)
            for net in elastic_nets(self.alpha_W, self.alpha_H, self.l1_ratio, shape)
        )
        kept = None if self.forget_factor == "auto" else float(self.forget_factor)
        how = Learning(kept, self.fresh_restarts_max_iter, on_W, on_H)
        rows = None if self.batch_size == "auto" else self.batch_size
        start = "auto" if self.init in (None, "custom") else str(self.init)
        seed = 0 if self.random_state is None and self.init is None else self.random_state
        return Recipe(rank, entries, how, rows, start, seed, self.tol)


def _exact_loss(observed: Observations, W: NDArray, H: NDArray) -> float:
    A = np.divide(W.T, observed.scale, dtype=float, order="C")
    return max(observed.divergence(A, H), 0.0) * observed.loss_unit
