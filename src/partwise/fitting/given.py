"""A caller's own factors: a start, or components to hold while the rest are learnt."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import partwise.sparse as sp
from partwise.data import Observations, as_labelled
from partwise.data.checks import checked
from partwise.data.weights import in_order
from partwise.errors import InputError

_LOPSIDED = 1e6


@dataclass(frozen=True, eq=False)
class GivenFactor:
    values: NDArray  # (components given, lines), in the caller's units; there may be none
    is_free: NDArray  # for each of the fit's components
    unit: float  # the caller's factor is this times the solver's

    def packed(self, dtype: Any) -> NDArray:
        return np.ascontiguousarray(self.values / np.float64(self.unit), dtype)

    @property
    def reach(self) -> NDArray | None:
        """If the whole factor is held and some of its lines are all zero, the others."""
        if self.is_free.any() or (lines := np.asarray(self.values.any(axis=0))).all():
            return None
        return lines

    @property
    def is_lopsided(self) -> bool:
        """Whether some component is too far from the solver's units for single precision."""
        peaks = np.abs(self.values).max(axis=1) / np.float64(self.unit)
        return bool(np.any((peaks > _LOPSIDED) | ((peaks > 0) & (peaks < 1 / _LOPSIDED))))

    def unpacked(self, factor: NDArray, dtype: Any) -> NDArray:
        """The solver's factor in the caller's units, held components bit for bit."""
        result = np.multiply(factor, self.unit, out=np.empty(factor.shape, dtype), dtype=float)
        held = np.flatnonzero(~self.is_free)
        result[held] = self.values[held]
        return result


@dataclass(frozen=True, eq=False)
class Given:
    A: GivenFactor
    B: GivenFactor

    @property
    def count(self) -> int:
        """How many components the caller has said anything about."""
        return max(len(self.A.values), len(self.B.values))


def read_given(
    observed: Observations,
    rank: int,
    W: Any,
    H: Any,
    hold_W: Any,
    hold_H: Any,
    *,
    signed: bool = False,
) -> Given:
    """Check the caller's factors. If `signed`, one that is wholly held may be negative."""
    A = given_values(W, "W", observed, rank, signed=signed and hold_W is True)
    B = given_values(H, "H", observed, rank, signed=signed and hold_H is True)
    # The solver's factors should be near 1, whatever the caller's balance between them.
    if B.any():
        h_unit = float(np.abs(B).max())
    elif A.any():
        h_unit = observed.scale / float(np.abs(A).max())
    else:
        h_unit = float(np.sqrt(observed.scale))
    return Given(
        GivenFactor(A, _is_free(hold_W, "W", len(A), rank), observed.scale / h_unit),
        GivenFactor(B, _is_free(hold_H, "H", len(B), rank), h_unit),
    )


def given_values(
    factor: Any, name: str, observed: Observations, rank: int, *, signed: bool
) -> NDArray:
    """The caller's W or H, checked, as (components, lines) in the order of X's lines."""
    lines = observed.shape[name == "H"]
    labels = observed.row_labels if name == "W" else observed.column_labels
    if factor is None:
        return np.empty((0, lines))
    data = as_labelled(factor, name)
    checked(data, name, negatives=None if signed else "factors are non-negative", gaps=False)
    values = data.values.toarray() if sp.issparse(data.values) else data.values
    components = values.T if name == "W" else values
    if components.shape[1] != lines or len(components) > rank:
        wanted = (lines, rank) if name == "W" else (rank, lines)
        raise InputError(f"{name} has shape {values.shape}, but X and the rank call for {wanted}")
    own_labels = data.row_labels if name == "W" else data.column_labels
    return in_order(components.T, own_labels, labels, name).T


def _is_free(hold: Any, name: str, given: int, rank: int) -> NDArray:
    is_free = np.ones(rank, bool)
    if hold is None or hold is False:
        return is_free
    held = np.arange(max(given, 1)) if hold is True else np.atleast_1d(hold)
    if held.dtype == bool:
        held = np.flatnonzero(held)
    if held.size and not (held.dtype.kind in "iu" and 0 <= held.min() <= held.max() < given):
        raise InputError(
            f"hold_{name} must count, from 0, among the {given} components given in {name};"
            f" it is {hold!r}"
        )
    is_free[held.astype(int)] = False
    return is_free
