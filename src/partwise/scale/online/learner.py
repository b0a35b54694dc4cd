"""Feeds a stream one batch at a time, from its very first row, and stores its state."""

import copy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import partwise.sparse as sp
from partwise.data import Labelled, Observations
from partwise.scale.blocks import stacked
from partwise.scale.online.recipe import Recipe
from partwise.scale.online.stream import Learning, Stream, fewest_rows

_STREAM, _PAST = "stream/", "stream/past/"
_CSR_PARTS = "data", "indices", "indptr"


class Lesson(NamedTuple):
    """The stream after the latest batch, and how that batch was fitted."""

    stream: Stream
    A: NDArray
    loss: float


@dataclass(eq=False)
class Learner:
    """A stream, and the rows that it cannot yet let go of.

    A start from a handful of rows would haunt the stream, so the `early` ones are kept, and it is
    made again as they multiply. A step on a handful of rows is nearly all overhead, so small
    batches are left `waiting` until they make a large one.
    """

    stream: Stream | None = None
    early: Any = None
    started_on: int = 0  # rows
    waiting: list[Any] = field(default_factory=list)
    _rows: int = 0  # that are waiting
    _entries: int = 0
    _latest: int = 0  # rows of the last batch
    _lesson: Lesson | None = None

    def take(self, X: Labelled, recipe: Recipe) -> None:
        """Bad input changes nothing."""
        batch = recipe.observe(X)
        rows, entries = self._rows + batch.shape[0], self._entries + batch.stored
        if self._may_wait(rows, entries, recipe):
            self.waiting.append(batch.values.copy())  # the caller may fill its array again
            self._rows, self._entries, self._latest = rows, entries, batch.shape[0]
            self._lesson = None
            return
        whole = recipe.observe(stacked([*self.waiting, batch.values])) if self.waiting else batch
        how = recipe.how
        if how.kept is not None:  # as scikit-learn has it, a large batch fades the past less
            how = how._replace(kept=how.kept ** min(1, recipe.least_batch / rows))
        if self.stream is None or self.early is not None:
            self._open(whole.values, recipe, how)
        assert self.stream is not None
        self._lesson = _lesson(self.stream, whole, how, batch.shape[0])
        self.waiting, self._rows, self._entries = [], 0, 0

    def lesson(self, recipe: Recipe) -> Lesson:
        """With the waiting rows learnt by a copy of the stream, so that looking changes nothing."""
        if self._lesson is None:
            assert self.stream is not None
            self.waiting = [stacked(self.waiting)]
            batch = recipe.observe(self.waiting[0])
            self._lesson = _lesson(copy.copy(self.stream), batch, recipe.how, self._latest)
        return self._lesson

    def _may_wait(self, rows: int, entries: int, recipe: Recipe) -> bool:
        if self.stream is None or recipe.how.kept is not None:  # its forgetting is by the call
            return False
        is_small = entries < recipe.ample_entries(self.stream.B.shape[1])
        return is_small and rows < min(recipe.least_batch, self.stream.seen)

    def _open(self, X: Any, recipe: Recipe, how: Learning) -> None:
        fewest = fewest_rows(recipe.rank)
        # A caller who asks to forget does not want the first rows dwelt on.
        enough = recipe.opening_rows(X) if how.kept is None else fewest
        fresh = X[np.flatnonzero((X > 0).sum(axis=1))[:enough]]
        early = fresh if self.early is None else stacked([self.early, fresh])
        count = early.shape[0]
        if self.stream is None and not count:
            self.stream = Stream.at(np.ones((recipe.rank, X.shape[1])), recipe.observe(X))
        elif self.stream is None or (fresh.shape[0] and count >= min(3 * self.started_on, enough)):
            H = self.stream.H if self.stream and self.started_on >= fewest else None
            self.stream, self.started_on = recipe.opened(recipe.observe(early), H=H), count
            if count > fresh.shape[0]:
                self.stream.learn(self.stream.packed(recipe.observe(self.early)), how)
        self.early = early if count < enough else None

    def arrays(self) -> dict[str, NDArray]:
        """The whole state, for `from_arrays`."""
        assert self.stream is not None
        state: dict[str, Any] = vars(self.stream) | {"started_on": self.started_on}
        arrays = {_PAST + name: value for name, value in state.pop("past").items()}
        rows = {"early": self.early, "waiting": stacked(self.waiting) if self.waiting else None}
        for name, X in rows.items():
            if sp.issparse(X):
                state |= {f"{name}/{part}": getattr(X, part) for part in _CSR_PARTS}
            elif X is not None:
                state[name] = X
        return arrays | {_STREAM + name: np.asarray(value) for name, value in state.items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, NDArray]) -> "Learner":
        def under(prefix: str) -> dict[str, Any]:
            names = [name for name in arrays if name.rpartition("/")[0] + "/" == prefix]
            return {name[len(prefix) :]: arrays[name] for name in names}

        def rows(name: str) -> Any:
            if not (parts := under(f"{_STREAM}{name}/")):
                return state.pop(name, None)
            shape = len(parts["indptr"]) - 1, state["B"].shape[1]
            return sp.csr_array(tuple(parts[part] for part in _CSR_PARTS), shape)

        state = {key: each if each.ndim else each.item() for key, each in under(_STREAM).items()}
        early, waiting, started_on = rows("early"), rows("waiting"), state.pop("started_on")
        kept = Stream(**state, past=under(_PAST)), early, started_on
        if waiting is None:
            return cls(*kept)
        return cls(*kept, [waiting], waiting.shape[0], waiting.size)


def _lesson(stream: Stream, batch: Observations, how: Learning, latest: int) -> Lesson:
    """Let the stream learn the batch, and keep the fit of its `latest` rows."""
    stream.admit(batch)
    fitted, batch = stream.learn(stream.packed(batch), how), stream.in_units(batch)
    A, loss = fitted.rows.A, fitted.loss
    if latest < batch.shape[0]:
        A = A[:, -latest:].copy()
        loss = batch.rows(slice(-latest, None)).pack(A.dtype).divergence(A, fitted.columns.point)
    return Lesson(stream, A, max(loss, 0) * batch.loss_unit)
