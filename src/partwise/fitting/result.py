"""A finished factorization, and its file."""

from dataclasses import dataclass, field, fields
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.data import Observations
from partwise.data.conversion import on_host
from partwise.errors import InputError
from partwise.fitting.settings import storable_seed
from partwise.losses import Beta, Bregman
from partwise.storage import StrPath, read_archive, write_archive

_ARRAYS = ("W", "H", "history", "restart_losses")
_EXTRA = "extras/"


@dataclass(frozen=True, eq=False, repr=False)
class Factorization:
    """X ≈ W @ H, with W (samples, rank) and H (rank, features).

    Unless the caller's factors or a penalty give scale a meaning, the rows of H have length 1 and
    the largest component comes first.
    """

    W: NDArray
    H: NDArray
    loss: float  # of these factors on X, in X's units and without penalties
    converged: bool
    history: NDArray  # the objective, penalties included, after each iteration
    interrupted: bool = False  # by Ctrl-C; this is then the best fit so far
    restart_losses: NDArray = field(default_factory=lambda: np.empty(0))  # objectives, in order
    restarts_at_best: int = 1
    zeros_left_out: int = 0  # under a beta <= 0, where a zero would make the loss infinite
    row_labels: list[str] | None = None
    column_labels: list[str] | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    model: str = "nmf"
    extras: dict[str, NDArray] = field(default_factory=dict)  # what is particular to the model

    @property
    def rank(self) -> int:
        return len(self.H)

    @property
    def n_iter(self) -> int:
        return len(self.history)

    @property
    def shares(self) -> NDArray:
        """Each component's squared size, as a share of all of theirs."""
        factors = (np.asarray(on_host(F), float) for F in (self.W, self.H))
        W, H = (F / (np.abs(F).max() or 1) for F in factors)
        sizes = np.einsum("ia,ia->a", W, W) * np.square(H).reshape(len(H), -1).sum(axis=1)
        return sizes / (sizes.sum() or 1)

    def transform(self, X: Any, **options: Any) -> NDArray:
        """W for new rows, with H held. Labelled columns are matched by name.

        For plain NMF, `options` may be `weights`, or replace those of the fit.
        """
        return import_module("partwise.fitting.transform").transform(self, X, **options)

    def save(self, path: StrPath) -> None:
        """Write a file that `partwise.load` reads, in this release and in every later one."""
        arrays = {name: np.asanyarray(on_host(getattr(self, name))) for name in _ARRAYS}
        arrays |= {_EXTRA + name: array for name, array in self.extras.items()}
        metadata = {
            f.name: getattr(self, f.name)
            for f in fields(self)
            if f.name not in (*_ARRAYS, "extras")
        }
        if isinstance(self.settings.get("loss"), Bregman):  # functions cannot be stored safely
            metadata["settings"] = self.settings | {"loss": "bregman"}
        write_archive(path, "model", arrays, metadata)

    def __repr__(self) -> str:
        state = "interrupted" if self.interrupted else "not " * (not self.converged) + "converged"
        return (
            f"<Factorization: {self.model}, {self.W.shape[0]} x {self.H.shape[-1]},"
            f" rank {self.rank}, loss {self.loss:.6g}, {state} after {self.n_iter} iterations>"
        )


def factorization(
    observed: Observations,
    W: Any,
    H: Any,
    record: dict[str, Any],
    settings: dict[str, Any],
    *,
    model: str = "nmf",
    extras: dict[str, NDArray] | None = None,
) -> Factorization:
    """The result of fitting `observed`. `record` is from `best_of`, in the caller's units."""
    entries = {
        "loss": observed.loss.beta if isinstance(observed.loss, Beta) else observed.loss,
        "weighted": observed.weights is not None,
        "unstored": "missing" if observed.stored_only else "zero",
        "allow_negative": observed.allow_negative,
    }
    return Factorization(
        np.ascontiguousarray(W) if type(W) is np.ndarray else W,
        H,
        **record,
        zeros_left_out=observed.zeros_left_out,
        row_labels=observed.row_labels,
        column_labels=observed.column_labels,
        settings=entries | settings | {"seed": storable_seed(settings.get("seed"))},
        model=model,
        extras=extras or {},
    )


def load(path: StrPath) -> Factorization:
    """Read what `Factorization.save`, an estimator's `save` or a command wrote."""
    archive = read_archive(path, kind="model")
    arrays: dict[str, Any] = dict(archive.arrays)
    extras = {
        name.removeprefix(_EXTRA): arrays.pop(name)
        for name in list(arrays)
        if name.startswith(_EXTRA)
    }
    try:
        return Factorization(**arrays, **archive.metadata, extras=extras)
    except TypeError:
        raise InputError(
            f"{path} is damaged: it lacks a part of the model, or has a strange one"
        ) from None
