"""The choices that shape a fit, checked."""

from collections.abc import Collection
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from partwise.errors import InputError
from partwise.starts.named import STARTS

MOST_COMPONENTS = 65_536
SOLVERS = ("auto", "cd", "mu")


@dataclass(frozen=True)
class Settings:
    rank: int
    solver: str = "auto"
    start: str = "auto"
    restarts: int = 1
    max_iter: int = 2000
    tol: float = 1e-4
    seed: Any = 0
    shuffle: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.rank, str) and self.rank == "auto":
            raise InputError("rank must be a whole number; select_rank finds a good one")
        for name in ("rank", "restarts", "max_iter"):
            require_count(name, getattr(self, name))
            object.__setattr__(self, name, int(getattr(self, name)))  # NumPy's integers overflow
        if self.rank > MOST_COMPONENTS:
            raise InputError(f"rank can be at most {MOST_COMPONENTS:,}, not {self.rank:,}")
        if not (isinstance(self.tol, Real | np.floating) and 0 <= float(self.tol) < np.inf):
            raise InputError(f"tol must be a number from 0 up, not {self.tol!r}")
        require_choice("solver", self.solver, SOLVERS)
        require_choice("start", self.start, STARTS)


def require_count(name: str, value: Any) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{name} must be a whole number from 1 up, not {value!r}")


def require_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def generator(seed: Any) -> np.random.Generator:
    """A private generator for a number, None, or either kind of NumPy generator."""
    if isinstance(seed, np.random.RandomState):
        seed = seed.randint(2**31 - 1)
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(f"seed must be a whole number from 0 up, not {seed!r}") from None


def storable_seed(seed: Any) -> int | None:
    """The seed as a result records it: a generator cannot be stored."""
    return int(seed) if isinstance(seed, int | np.integer) else None
