"""One factor's penalties and constraints as numbers, in the solver's units and layout."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from partwise.caching import cached_property

Strength = float | np.ndarray  # one for all, or one for each component


def norms(factor: np.ndarray) -> np.ndarray:
    """The length of each component."""
    return np.sqrt(np.einsum("ai,ai->a", factor, factor, dtype=float))


class Measures(NamedTuple):
    """Of a factor's components; `plain` is one total."""

    sums: np.ndarray
    norms: np.ndarray
    linear: np.ndarray
    quadratic: np.ndarray
    plain: float


@dataclass(frozen=True, eq=False)
class Terms:
    """What is asked of a factor A of shape (rank, length), whose partner is B.

    The penalty is the sum over components of |B_a| * linear(A_a) + |B_a|^2 * quadratic(A_a).
    Moving scale between A_a and B_a leaves that as it is, so it cannot be escaped. Only the two
    `plain` strengths act on A alone.
    """

    l1: Strength = 0.0
    l2: Strength = 0.0
    plain_l1: Strength = 0.0
    plain_l2: Strength = 0.0
    variation: float = 0.0
    grid: tuple[int, ...] = ()  # the layout of a component, for `variation`
    roughness: Any = None  # a sparse R, for the penalty x @ R @ x / 2
    norm_ratio: float | None = None  # each component's sum over its norm
    unimodal: bool = False
    component_sum: float | None = None
    sample_sum: float | None = None  # of each column of A
    fixed: np.ndarray | None = None  # like A, with NaN where it is free

    @cached_property
    def constrained(self) -> bool:
        """Whether anything but non-negativity limits A."""
        limits = self.norm_ratio, self.component_sum, self.sample_sum, self.fixed
        return self.unimodal or any(limit is not None for limit in limits)

    @property
    def separable(self) -> bool:
        """Whether the plain update rules can apply all of it, as changes to their statistics."""
        return not (self.constrained or self.variation or self.roughness is not None)

    @cached_property
    def is_relative(self) -> bool:
        """Whether some of the penalty grows with B's norms."""
        return bool(
            np.any(self.l1) or np.any(self.l2) or self.variation or self.roughness is not None
        )

    @property
    def has_cost(self) -> bool:
        """Whether there is a penalty, and not only constraints."""
        return self.is_relative or bool(np.any(self.plain_l1) or np.any(self.plain_l2))

    def measure(self, A: np.ndarray) -> Measures:
        exact = A.astype(np.float64, copy=False)
        sums, squares = np.add.reduce(exact, axis=1), np.einsum("ij,ij->i", exact, exact)
        linear, quadratic = self.l1 * sums, self.l2 / 2 * squares
        if self.variation:
            images = exact.reshape(len(A), *self.grid)
            for axis in range(1, images.ndim):
                steps = np.abs(np.diff(images, axis=axis)).reshape(len(A), -1)
                linear += self.variation * steps.sum(axis=1)
        if self.roughness is not None:
            quadratic += np.einsum("ij,ji->i", exact, self.roughness @ exact.T) / 2
        plain = np.add.reduce(self.plain_l1 * sums + self.plain_l2 / 2 * squares)
        return Measures(sums, np.sqrt(squares), linear, quadratic, float(plain))
