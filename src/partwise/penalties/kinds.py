"""What can be asked of a factor. These classes only describe; the solvers apply them.

A *component* is a column of W or a row of H. Every strength but `ElasticNet`'s is unit-free.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from partwise.errors import InputError


class Penalty:
    """A penalty or a constraint on one factor, for `penalty_W` and `penalty_H`."""


Penalties = Penalty | Sequence[Penalty] | None


@dataclass(frozen=True)
class Graded(Penalty):
    """A penalty with a unit-free strength: 0 is none, and 1 weighs about as much as the data."""

    strength: float

    def __post_init__(self) -> None:
        _check_number(self, "strength")


@dataclass(frozen=True)
class L1(Graded):
    """Sparsity: the sum of the entries (non-negative sparse coding).

    Under squared error, a contribution below `strength` times the RMS of X becomes zero.
    """


@dataclass(frozen=True)
class L2(Graded):
    """Shrinkage: half the sum of the squared entries."""


@dataclass(frozen=True)
class OnGrid(Graded):
    """A penalty on neighbouring entries of a component, laid out row-major in `shape`."""

    shape: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shape is None:
            return
        sides = tuple(np.atleast_1d(self.shape).tolist())
        if not sides or not all(isinstance(side, int) and side > 0 for side in sides):
            raise InputError(f"shape must hold positive whole numbers, not {self.shape!r}")
        object.__setattr__(self, "shape", sides)


@dataclass(frozen=True)
class TotalVariation(OnGrid):
    """Piecewise-constant components: the sum of absolute differences between neighbours.

    A component is a sequence, or with `shape=(height, width)` an image.
    """


@dataclass(frozen=True)
class Smoothness(OnGrid):
    """Smooth components: half the sum of squared differences of `order` 1 (slope) or 2 (bend).

    A component is a sequence, or with `shape=(height, width)` an image.
    """

    _: KW_ONLY
    order: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.order not in (1, 2):
            raise InputError(f"the order of Smoothness must be 1 or 2, not {self.order!r}")


@dataclass(frozen=True, eq=False)
class Graph(Graded):
    """Linked samples (on W) or features (on H) get similar weights.

    `affinity` is a square, non-negative matrix of links, dense or sparse; a link counts both
    ways. Without one, each sample or feature is linked to its nearest `neighbours` by angle.
    """

    affinity: Any = None
    _: KW_ONLY
    neighbours: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.neighbours, Integral) or self.neighbours < 1:
            raise InputError(f"neighbours must be a positive whole number, not {self.neighbours!r}")


@dataclass(frozen=True)
class ElasticNet(Penalty):
    """`l1 * sum(A) + l2 / 2 * sum(A**2)`, in X's own units: scikit-learn's penalty."""

    l1: float = 0.0
    l2: float = 0.0

    def __post_init__(self) -> None:
        _check_number(self, "l1")
        _check_number(self, "l2")


@dataclass(frozen=True)
class Sparseness(Penalty):
    """Every component has this Hoyer sparseness: 0 is a constant, 1 a single non-zero entry."""

    level: float

    def __post_init__(self) -> None:
        _check_number(self, "level", highest=1.0)


@dataclass(frozen=True)
class SumToOne(Penalty):
    """`factor.sum(axis) == 1`. By default each row: a sample's weights, or a component of H."""

    axis: int = 1

    def __post_init__(self) -> None:
        if self.axis not in (0, 1):
            raise InputError(f"the axis of SumToOne must be 0 or 1, not {self.axis!r}")


@dataclass(frozen=True)
class Unimodal(Penalty):
    """Every component rises to one peak and then falls."""


@dataclass(frozen=True, eq=False)
class Fixed(Penalty):
    """Entries held at given values. `values` has the factor's shape, with NaN where it is free."""

    values: Any


@dataclass(frozen=True)
class Yardstick(Penalty):
    """What a strength of 1 means, in X's units. A fit measures it; new rows are given the fit's.

    Means are weighted. Among a factor's penalties, it stands in for the figures of the X in hand.
    """

    level: float  # the root mean square
    typical: float  # the mean of the entries, each counted by its size
    coverage: float  # the mean weight in units of `weight`, with gaps as 0
    weight: float | None  # None if there are no weights


@dataclass(frozen=True, eq=False)
class Ridge(Penalty):
    """`sum(strengths * W**2) / 2`, in X's units: how a fit's penalties on H bore on its W.

    Those penalties grow with W. New rows are given this, to shrink as the fitted ones did.
    """

    strengths: np.ndarray  # (rank,)


def as_tuple(penalties: Penalties) -> tuple[Penalty, ...]:
    """None, one penalty or several as a tuple, less those of zero strength."""
    if penalties is None:
        return ()
    listed = tuple(penalties) if isinstance(penalties, list | tuple) else (penalties,)
    for penalty in listed:
        if not isinstance(penalty, Penalty):
            raise InputError(
                f"{penalty!r} is not a penalty; pass one such as partwise.L1(0.1), or a list"
            )
    return tuple(penalty for penalty in listed if not _is_void(penalty))


def _is_void(penalty: object) -> bool:
    return penalty == ElasticNet() or (isinstance(penalty, Graded) and penalty.strength == 0)


def _check_number(penalty: Penalty, field: str, highest: float = np.inf) -> None:
    value = getattr(penalty, field)
    if not (isinstance(value, Real) and 0 <= float(value) <= highest and value != np.inf):
        allowed = "a number, 0 or more" if highest == np.inf else f"from 0 to {highest:g}"
        raise InputError(
            f"the {field} of {type(penalty).__name__} must be {allowed}, not {value!r}"
        )
    object.__setattr__(penalty, field, float(value))
