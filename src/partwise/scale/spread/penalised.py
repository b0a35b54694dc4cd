"""Penalties in a fit of spread rows.

H is in one place, so it takes any penalty. What the rules ask of W is a few sums for each
component, and what they ask of a block's W is an elastic net: both pass through the usual traffic.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.caching import cached_property
from partwise.fitting import calibration
from partwise.fitting.penalties import PenalisedProblem
from partwise.penalties.kinds import L1, L2, ElasticNet, Graded, Ridge, Yardstick
from partwise.penalties.terms import Measures, Terms
from partwise.scale.spread import work
from partwise.scale.spread.home import Part
from partwise.scale.spread.problem import SpreadProblem
from partwise.scale.spread.rows import Placed, Updaters
from partwise.solvers.penalised import Penalised, Side
from partwise.starts.feasible import feasible

BY_ENTRY = L1 | L2 | ElasticNet | Ridge | Yardstick  # what W can take


class _Summed(Side):
    def measure(self, factor: Any) -> Measures:
        return factor.measures


@dataclass(frozen=True, eq=False)
class _ConstrainedUpdaters(Updaters):
    """W moves by the plain rule, but is measured, since the rule for H looks at its norms."""

    def for_blocks(self, A: Placed, B: NDArray) -> work.Rules:
        return work.Rules(self.rows, self.columns and self.rows, Terms())


@dataclass(frozen=True, eq=False)
class _PenalisedUpdaters(Updaters):
    def for_blocks(self, A: Placed, B: NDArray) -> work.Rules:
        rows: Any = self.rows
        l1, l2 = rows._net(A, B)
        net = Side(Terms(plain_l1=l1, plain_l2=l2))
        own = Penalised(rows.rule, net, Side(Terms()), rows.multiplicative)
        # Penalties change a rule's steps and not its statistics, so the plain rule gives those.
        return work.Rules(own, self.columns and rows.rule, rows.own.terms)


@dataclass(eq=False)
class PenalisedSpread(SpreadProblem, PenalisedProblem):
    _finishes: list[tuple[NDArray, NDArray]] = field(default_factory=list, init=False)

    def finished(self, A: NDArray, B: NDArray) -> tuple[NDArray, NDArray]:
        self._finishes.append(super().finished(A, B))
        return self._finishes[-1]

    def derived(self, W: Any, H: NDArray) -> dict[str, NDArray]:
        """From the diagonal that stood in for this W."""
        return super().derived(*next(each for each in self._finishes if each[1] is H))

    def _paired(self, rows: Any, columns: Any) -> Updaters:
        if not isinstance(rows, Penalised):  # there are only constraints, which cost nothing
            return _ConstrainedUpdaters(rows, columns)
        summed = _Summed(rows.own.terms)
        columns = columns and replace(columns, partner=summed)
        return _PenalisedUpdaters(replace(rows, own=summed), columns)

    def _start(self, name: str, rng: np.random.Generator) -> tuple[Any, NDArray]:
        on_W = tuple(each for each in self.penalties[0] if not isinstance(each, Yardstick))
        penalties = (*on_W, self._yardstick), self.penalties[1]
        is_loose = not self.given.count and bool(self._is_loose.all())
        found, terms = self._on_sample(name, rng, penalties, is_loose), self._solved_terms
        if self._held_norms is None:
            self._held_norms = found.held_norms
        B = feasible(found.B, terms[1], self.given.B.is_free, positive=self.plan.rule == "mu")
        return Placed(None, terms[0].measure(found.A_norms[:, None])), B

    @cached_property
    def _yardstick(self) -> Yardstick:
        if self._has(Yardstick) or not self._has(Graded):
            return super()._yardstick
        whole, home = self.observed, self._packed(self.plan.precisions[0])
        mass, total, squares = home.run(_moments, None, raw=True)[1]
        level, typical = (math.sqrt(squares / mass), squares / total) if total else (1.0, 1.0)
        weight = None if whole.weights is None else whole.weight_scale
        coverage = float(mass / math.prod(whole.shape))
        return Yardstick(level * whole.scale, float(typical * whole.scale), coverage, weight)


def _moments(part: Part) -> tuple[None, NDArray]:
    """The sums that are behind a block's yardstick: of its weights, its entries, their squares."""
    block = part.observed
    assert block is not None
    own = calibration.measure(block, part.matrix)
    mass = own.coverage * math.prod(block.shape)
    squares = mass * (own.level / block.scale) ** 2 * bool(block.numbers.nonzeros)
    return None, np.array([mass, squares * block.scale / own.typical, squares])
