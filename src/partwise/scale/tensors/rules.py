"""The two update rules, on factors that are tensors."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from partwise.caching import cached_property
from partwise.data import Ratio
from partwise.kernels import updates
from partwise.kernels.elementwise import tiny
from partwise.scale.tensors.fusion import kernels_for
from partwise.solvers.rules import (
    PLAIN,
    CoordinateDescent,
    Multiplicative,
    Pace,
    Position,
    optimality_residual,
)

_JUDGED = 4096  # samples, at most, that are brought to the host to judge the gradient
_UNFUSED_SWEEPS = 3  # each costs several launches for every component


class _OnDevice:
    is_free: Any
    device: torch.device

    @cached_property
    def mask(self) -> Tensor:
        return torch.as_tensor(self.is_free, device=self.device)

    def residual(self, own: Any, statistics: Any, other: Any) -> float:
        ratio, step = statistics.ratio(own), -(-own.shape[1] // _JUDGED)
        parts = (
            each[:, ::step].cpu().numpy() for each in (own, ratio.numerator, ratio.denominator)
        )
        return optimality_residual(next(parts), Ratio(*parts), self.is_free)


@dataclass(frozen=True, eq=False)
class TensorDescent(_OnDevice, CoordinateDescent):
    device: torch.device = field(kw_only=True)

    def step(
        self, position: Any, statistics: Any, other: Any = None, pace: Pace = PLAIN
    ) -> Position:
        point, gram, cross = position.point, statistics.gram, statistics.cross
        curvatures = gram.diagonal()
        reaches = (1 / curvatures).where(self.mask & (curvatures > tiny(point)), 0)
        if kernels := kernels_for(point):
            solved = kernels.descend(point, gram, cross - gram @ point, reaches, self.sweeps)
        else:
            solved = point.clone()
            for a in self.is_free.nonzero()[0].tolist() * min(self.sweeps, _UNFUSED_SWEEPS):
                descent = cross[a] - gram[a] @ solved
                solved[a] = updates.coordinate_step(solved[a], descent, reaches[a])
        ahead = updates.linear_extrapolation(solved, position.solved, pace.momentum)
        change = ((ahead - point) * (gram @ (ahead + point) / 2 - cross)).sum()
        return Position(ahead, solved, float(change))


@dataclass(frozen=True, eq=False)
class TensorMultiplicative(_OnDevice, Multiplicative):
    device: torch.device = field(kw_only=True)

    def step(
        self, position: Any, statistics: Any, other: Any = None, pace: Pace = PLAIN
    ) -> Position:
        point, old = position.point, position.solved
        ratio = statistics.ratio(point)
        exponent, lift = self.exponent * pace.length, self.lift * pace.lift * pace.length
        if kernels := kernels_for(point):
            return kernels.multiply(position, ratio, self.mask, exponent, lift, pace.momentum)
        mass = (point * ratio.numerator.clip(0)).sum(0)
        new = updates.multiplicative_step(
            point, ratio.numerator, ratio.denominator, mass, exponent, lift
        )
        ahead = updates.geometric_extrapolation(
            new, old, updates.tempered(pace.momentum, point, new, old)
        )
        return Position(*(each.where(self.mask[:, None], point) for each in (ahead, new)))
