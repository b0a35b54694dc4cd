"""Which penalties can share a factor, and which carry over to new samples."""

import math
from itertools import combinations

import numpy as np

from partwise.errors import InputError
from partwise.penalties.kinds import (
    L1,
    Fixed,
    Graph,
    OnGrid,
    Penalty,
    Sparseness,
    SumToOne,
    Unimodal,
)


def sums_across_components(penalty: Penalty, factor: str) -> bool:
    """Whether this makes each sample's weights in W, or each feature's in H, sum to one."""
    return isinstance(penalty, SumToOne) and penalty.axis == (factor == "W")


def heeds_order(penalty: Penalty) -> bool:
    """Whether it matters which entry of a component is which."""
    return isinstance(penalty, OnGrid | Graph | Unimodal | Fixed)


def check(penalties: tuple[Penalty, ...], factor: str, shape: tuple[int, int]) -> None:
    """Refuse what cannot be asked of `factor`, "W" or "H", of this shape."""
    for first, second in combinations(penalties, 2):
        if reason := _conflict(first, second, factor) or _conflict(second, first, factor):
            names = f"{type(first).__name__} with {type(second).__name__}"
            raise InputError(f"penalty_{factor} cannot combine {names}: {reason}")
    length, lines = (shape[0], "samples") if factor == "W" else (shape[1], "features")
    for penalty in penalties:
        if isinstance(penalty, OnGrid) and math.prod(penalty.shape or [length]) != length:
            name = type(penalty).__name__
            raise InputError(
                f"{name} on {factor} has shape {penalty.shape}, but X has {length} {lines}"
            )
        if isinstance(penalty, Fixed):
            _check_fixed(penalty.values, penalties, factor, shape)


def _conflict(first: Penalty, second: Penalty, factor: str) -> str | None:
    if type(first) is type(second):
        return "give each kind once"
    if isinstance(first, L1) and sums_across_components(second, factor):
        return "weights of a fixed sum gain no zeros from L1; use SumToOne alone, or MinVolumeNMF"
    if isinstance(first, Sparseness) and isinstance(second, Fixed):
        return "the fixed entries may rule out that sparseness; use L1, or hold whole components"
    if isinstance(first, Sparseness) and sums_across_components(second, factor):
        return "no point need meet both; put Sparseness on the other factor"
    return None


def _check_fixed(
    values: np.ndarray, penalties: tuple[Penalty, ...], factor: str, shape: tuple[int, int]
) -> None:
    if values.shape != shape:
        raise InputError(f"Fixed has shape {values.shape}, but {factor} has shape {shape}")
    for penalty in penalties:
        if isinstance(penalty, SumToOne):
            check_sums(values, penalty.axis, factor)


def check_sums(values: np.ndarray, axis: int, factor: str) -> None:
    """Refuse held entries (the rest are NaN) that leave no way to sum to one along `axis`."""
    sums, is_full = np.nansum(values, axis=axis), ~np.isnan(values).any(axis=axis)
    for line in np.flatnonzero((sums > 1 + 1e-6) | (is_full & (sums < 1 - 1e-6)))[:1]:
        raise InputError(
            f"{'row' if axis else 'column'} {line} of {factor} cannot sum to one:"
            f" its held entries sum to {sums[line]:g}"
        )


def for_new_samples(penalties: tuple[Penalty, ...], samples: int) -> tuple[Penalty, ...]:
    """Those of a fit's penalties on W that say something about `samples` other rows."""

    def carries_over(penalty: Penalty) -> bool:
        if isinstance(penalty, OnGrid):
            return math.prod(penalty.shape or [samples]) == samples
        if isinstance(penalty, SumToOne):
            return sums_across_components(penalty, "W")
        return not isinstance(penalty, Fixed | Graph)

    return tuple(filter(carries_over, penalties))
