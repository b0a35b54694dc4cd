"""What the engine needs to know of an X whose values are elsewhere."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from partwise.caching import cached_property
from partwise.data import Observations
from partwise.data.weights import sampled
from partwise.kernels.survey import Survey
from partwise.losses import Beta

_GLIMPSED = 80  # entries of a block, at most


class Outline(NamedTuple):
    """Stands in for the values."""

    shape: tuple[int, int]
    dtype: np.dtype
    stored: int
    is_sparse: bool


@dataclass(frozen=True, eq=False)
class Whole(Observations):
    """Observations whose `values` are only an Outline, and a `glimpse`: some sizes and weights."""

    glimpse: NDArray = field(kw_only=True)  # (2, entries)

    @classmethod
    def like(cls, observed: Observations, **changes: Any) -> Self:
        known = {each.name: getattr(observed, each.name) for each in fields(Observations)}
        outline = Outline(observed.shape, observed.dtype, observed.stored, observed.is_sparse)
        known.update(values=outline, weights=None, glimpse=glimpse_of(observed))
        return cls(**known | changes)

    @classmethod
    def joined(cls, blocks: list["Whole"], **changes: Any) -> Self:
        """The blocks, one above the other, on a scale that suits them all."""
        outline = Outline(
            (sum(block.shape[0] for block in blocks), blocks[0].shape[1]),
            np.result_type(*{block.dtype for block in blocks}),
            sum(block.stored for block in blocks),
            any(block.is_sparse for block in blocks),
        )
        totals = {
            "values": outline,
            "numbers": Survey.of_parts(block.numbers for block in blocks),
            "glimpse": np.hstack([block.glimpse for block in blocks]),
            "stored_only": any(block.stored_only for block in blocks),
            "zeros_left_out": sum(block.zeros_left_out for block in blocks),
        }
        whole = cls.like(blocks[0], **totals, scale=1.0, **changes)
        return replace(whole, scale=whole.typical) if isinstance(whole.loss, Beta) else whole

    def look(self, function: Callable[[Observations], Any]) -> list[Any]:
        """`function` of each block of rows, with its values."""
        raise NotImplementedError

    @cached_property
    def _sample(self) -> tuple[NDArray, NDArray]:
        return self.glimpse[0] / self.scale, self.glimpse[1] / self.weight_scale

    @property
    def stored(self) -> int:
        return self.values.stored

    @property
    def is_sparse(self) -> bool:
        return self.values.is_sparse


def glimpse_of(observed: Observations) -> NDArray:
    if isinstance(observed, Whole):
        return observed.glimpse
    entries = np.reshape(sampled(observed.values, observed.weights), (2, -1))
    entries = entries[:, (entries > 0).all(axis=0)]
    return entries[:, :: 1 + entries.shape[1] // _GLIMPSED].copy()
