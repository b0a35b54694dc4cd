"""All that a caller asks of a fit, apart from X and from where the work is done."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from partwise.data import Labelled, Observations, observe
from partwise.data.matrix import SQUARED_ERROR
from partwise.errors import InputError
from partwise.fitting.given import Given, read_given
from partwise.fitting.penalties import PenalisedProblem
from partwise.fitting.planner import Plan, plan
from partwise.fitting.problem import Problem
from partwise.fitting.settings import Settings
from partwise.solvers.loop import Callback

_KEPT_ELSEWHERE = {"dask.array.": "dask", "torch.": "torch", "partwise.scale.": "blocks"}


@dataclass(frozen=True, eq=False)
class Request:
    settings: Settings
    entries: dict[str, Any]  # loss, unstored and allow_negative
    weights: Any
    factors: dict[str, Any]  # W, H, hold_W and hold_H
    penalties: tuple[tuple, tuple]
    callback: Callback | None
    progress: bool | None

    def given(self, observed: Observations) -> Given:
        rank, signed = self.settings.rank, observed.allow_negative
        return read_given(observed, rank, **self.factors, signed=signed)

    @staticmethod
    def refuse(asked: dict[str, bool], kind: str) -> None:
        """Refuse those things that are asked for, which this kind of fit cannot do."""
        if names := [name for name, is_asked in asked.items() if is_asked]:
            raise InputError(f"{kind} cannot take {' or '.join(names)}; an ordinary fit can")

    def problem(self, X: Any, planner: Callable[..., Plan] = plan) -> Problem:
        """The fit of an X in memory, or of Observations wherever they are."""
        observed = X
        if not isinstance(X, Observations):
            observed = observe(X, weights=self.weights, **self.entries)
        given, settings = self.given(observed), self.settings
        if given.B.is_free.any():
            observed.require_entries()
        rows, columns = given.A.reach, given.B.reach
        if observed.loss != SQUARED_ERROR and not (rows is None and columns is None):
            # What a held factor cannot reach would add only a constant, and often an infinite one.
            observed = observed.within(rows, columns)
        chosen = planner(observed, settings)
        if given.A.is_lopsided or given.B.is_lopsided:
            chosen = replace(chosen, precisions=(np.float64,))
        parts = observed, settings, given, chosen, self.callback, self.progress
        return PenalisedProblem(*parts, self.penalties) if any(self.penalties) else Problem(*parts)


def is_elsewhere(X: Any) -> bool:
    """Whether X is a path, Blocks, a Dask array or a tensor."""
    return isinstance(X, str | os.PathLike) or library_of(X) is not None


def library_of(X: Any) -> str | None:
    """Which of "dask", "torch" and "blocks" holds X, found without importing any of them."""
    kind: type = type(X.values if isinstance(X, Labelled) else X)
    return _library(kind)


@cache
def _library(kind: type) -> str | None:
    homes = [base.__module__ + "." for base in kind.__mro__]
    found = (
        name for start, name in _KEPT_ELSEWHERE.items() for home in homes if home.startswith(start)
    )
    return next(found, None)
