"""Chooses the rule and the precision, and refuses what cannot be done before any work is."""

from dataclasses import dataclass

import numpy as np
import psutil
from numpy.typing import NDArray

from partwise.data import Matrix, Observations
from partwise.data.matrix import SQUARED_ERROR
from partwise.errors import InputError
from partwise.fitting.settings import Settings, generator
from partwise.kernels.updates import LIFT
from partwise.solvers.rules import CoordinateDescent, Multiplicative, Updater

_MOST_SWEEPS = 16
_SMALL = 1 << 14  # stored entries; below this, calls cost more than double precision does
_ROOM_FOR_GRAMS = 1 << 24  # numbers that per-sample Gram matrices may take, however small X is
_COPIES_OF_FACTORS = 8  # best, present and next iterates, their extrapolations and statistics
_TRIFLE = 1 << 26  # bytes


@dataclass(frozen=True)
class Plan:
    rule: str  # "cd" or "mu"
    accelerated: bool
    precisions: tuple[type, ...]  # each in turn, until one can resolve the answer
    shuffler: np.random.Generator | None

    @property
    def name(self) -> str:
        rule = "coordinate descent" if self.rule == "cd" else "multiplicative updates"
        return f"extrapolated {rule}" if self.accelerated else rule

    def updater(self, matrix: Matrix, axis: int, is_free: NDArray) -> Updater:
        """What moves the factor of the matrix's rows (axis 0) or columns (axis 1)."""
        if self.rule == "mu" and self.accelerated:
            return Multiplicative(is_free, 1.0, LIFT / len(is_free))
        if self.rule == "mu":
            return Multiplicative(is_free, matrix.loss.exponent)
        if not self.accelerated:
            return CoordinateDescent(is_free, 1, self.shuffler)
        # Sweeps are worth repeating while they are cheap beside the statistics that they reuse.
        sweep = matrix.shape[axis] * (len(is_free) if matrix.is_complete else 2)
        return CoordinateDescent(
            is_free, min(2 + matrix.cost // (2 * sweep), _MOST_SWEEPS), self.shuffler
        )


def plan(observed: Observations, settings: Settings) -> Plan:
    rank, lines = settings.rank, sum(observed.shape)
    is_squared = observed.loss == SQUARED_ERROR
    if settings.solver == "cd" and not is_squared:
        raise InputError("solver 'cd' fits only the squared error; use solver 'auto' or 'mu'")
    grams = 0 if observed.is_complete else lines * rank * (rank + 1) // 2
    rule = settings.solver
    if rule == "auto":
        rule = "cd" if is_squared and grams <= max(observed.stored, _ROOM_FOR_GRAMS) else "mu"
    accelerated = settings.solver == "auto"
    precisions = _precisions(observed, accelerated)
    numbers = 2 * observed.stored if observed.is_sparse else observed.stored
    numbers += _COPIES_OF_FACTORS * lines * rank + (2 * grams + 64 * rank**2 if rule == "cd" else 0)
    require_memory(numbers * np.dtype(precisions[0]).itemsize, observed.shape, rank)
    return Plan(
        rule, accelerated, precisions, generator(settings.seed) if settings.shuffle else None
    )


def _precisions(observed: Observations, accelerated: bool) -> tuple[type, ...]:
    if not observed.suits_single_precision:
        return (np.float64,)
    if accelerated and observed.stored < _SMALL:
        return (np.float64,)
    return (np.float32, np.float64) if accelerated else (observed.dtype.type,)


def require_memory(needed: int, shape: tuple[int, int], rank: int) -> None:
    if needed > _TRIFLE and needed > (free := psutil.virtual_memory().available):
        raise InputError(
            f"a {shape[0]:,} x {shape[1]:,} matrix at rank {rank:,} needs about"
            f" {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is free: lower the rank,"
            " or fit from a file under a memory limit (memory=, --memory)"
        )
