"""A fit with penalties or constraints: its rules, its start, and the scale of its result."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.caching import cached_property
from partwise.data import Matrix
from partwise.errors import InputError
from partwise.fitting import calibration
from partwise.fitting.given import GivenFactor
from partwise.fitting.problem import Problem
from partwise.losses import Beta
from partwise.penalties import describe, support
from partwise.penalties.kinds import ElasticNet, Fixed, Graded, Penalty, Ridge, SumToOne, Yardstick
from partwise.penalties.terms import Terms, norms
from partwise.solvers.brief import run_briefly
from partwise.solvers.penalised import Penalised, Side
from partwise.solvers.proximal import ProximalDescent, ProximalMultiplicative, SimplexDescent
from partwise.solvers.rules import Updater
from partwise.starts import feasible
from partwise.starts.named import Factors

NAMES = "W", "H"
# Plain iterations come first, until five gain less than this share. They are cheaper, and a penalty
# can kill a component that has not yet found its part.
MOST_WARM_UP, WARM = 30, 0.003


@dataclass(eq=False)
class PenalisedProblem(Problem):
    """Sides are numbered 0 for W, whose transpose is A, and 1 for H, which is B."""

    penalties: tuple[tuple[Penalty, ...], tuple[Penalty, ...]] = ((), ())
    _held_norms: NDArray | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        (samples, features), rank = self.observed.shape, self.settings.rank
        on_W, on_H = (
            tuple(calibration.aligned(each, name, self.observed) for each in penalties)
            for name, penalties in zip(NAMES, self.penalties, strict=True)
        )
        self.penalties = on_W, on_H
        support.check(self.penalties[0], "W", (samples, rank))
        support.check(self.penalties[1], "H", (rank, features))
        for side in (0, 1) if not self.given.count else ():
            # Keep the solver's numbers near 1 where a constraint decides a factor's size.
            if size := max(map(_size_set_by, self.penalties[side]), default=0):
                units = [size, self.observed.scale / size][:: -1 if side else 1]
                A, B = (
                    replace(each, unit=unit) for each, unit in zip(self._sides, units, strict=True)
                )
                self.given = replace(self.given, A=A, B=B)

    def updaters(self, matrix: Matrix) -> tuple[Updater, Updater]:
        terms = self._acting_terms()
        rules = self._rule(matrix, 0, terms), self._rule(matrix, 1, terms)
        if not any(each.has_cost for each in terms):
            return rules
        (A, B), is_mu = map(Side, terms), self.plan.rule == "mu"
        return Penalised(rules[0], A, B, is_mu), Penalised(rules[1], B, A, is_mu)

    def finished(self, A: NDArray, B: NDArray) -> tuple[NDArray, NDArray]:
        gains = np.ones(len(A))
        if (side := self._summed_side) is not None:
            gains = feasible.gains((A, B)[side], self._terms[side])
        elif (side := self._held_side) is not None and self._held_norms is not None:
            sizes = norms((A, B)[side])
            np.divide(self._held_norms, sizes, out=gains, where=self._is_loose & (sizes > 0))
        elif not self.given.count and self._is_loose.all() and not self._has(ElasticNet):
            if not self._has(Fixed):  # which gives each component its place
                return super().finished(A, B)
            sizes = norms(B) * self.given.B.unit
            side, gains = 1, np.divide(1, sizes, out=gains, where=sizes > 0)
        A, B = _shifted((A.astype(float), B.astype(float)), side or 0, gains)
        if not (self.given.count or self._has(ElasticNet) or self._has(Fixed)):
            order = np.argsort(-norms(A) * norms(B), kind="stable")
            A, B = A[order], B[order]
        W, H = (self._unpacked(factor, side) for side, factor in enumerate((A, B)))
        return W.T, H

    def recorded(self) -> tuple[dict[str, Any], dict[str, NDArray]]:
        settings: dict[str, Any] = (
            {"penalty_scale": asdict(self._yardstick)} if self._has(Graded) else {}
        )
        arrays: dict[str, NDArray] = {}
        for name, penalties in zip(NAMES, self.penalties, strict=True):
            asked = [each for each in penalties if not isinstance(each, Yardstick | Ridge)]
            settings[f"penalty_{name}"], stored = describe(asked, f"penalty_{name}")
            arrays |= stored
        return settings, arrays

    def derived(self, W: NDArray, H: NDArray) -> dict[str, NDArray]:
        if not (on_H := self._acting_terms()[1]).is_relative:
            return {}
        A, B = self._sides
        sizes, costs = norms(W.T), on_H.measure(H.astype(float) / B.unit)
        pull = (costs.linear + 2 * costs.quadratic * sizes / A.unit) * self.observed.loss_unit
        return {"ridge_W": np.divide(pull / A.unit, sizes, out=np.zeros(len(H)), where=sizes > 0)}

    def hold_norms(self, rng: np.random.Generator) -> None:
        """Take now the norms that the first start sets for every restart, if any are held."""
        if self._held_side is not None:
            self._starts(0)[0](rng)

    def _acting_terms(self) -> list[Terms]:
        """Those that are solved, with an ElasticNet on one side only put at the held norms."""
        terms = list(self._solved_terms)
        if self._held_side is not None and self._held_norms is not None:
            side = 1 - self._held_side
            terms[side] = calibration.at_held_norms(terms[side], self._held_norms, self._is_loose)
        return terms

    def _rule(self, matrix: Matrix, side: int, terms: list[Terms]) -> Any:
        own, is_free = terms[side], self._sides[side].is_free
        rule: Any = self.plan.updater(matrix, side, is_free)
        shape = len(is_free), matrix.shape[side]
        if self.plan.rule == "cd":
            descent = ProximalDescent if own.sample_sum is None else SimplexDescent
            return rule if own.separable else descent(rule, own, shape)
        if not own.separable:
            return ProximalMultiplicative(replace(rule, exponent=matrix.loss.exponent), own, shape)
        has_ridge = np.any(own.l2) or np.any(own.plain_l2) or terms[1 - side].is_relative
        if has_ridge and not self.plan.accelerated and isinstance(matrix.loss, Beta):
            # A ridge bends the objective more than the loss alone, so descent needs a lower power.
            return replace(rule, exponent=1 / max(3 - matrix.loss.beta, matrix.loss.beta - 1))
        return rule

    def _start(self, name: str, rng: np.random.Generator) -> Factors:
        factors, terms = super()._start(name, rng), self._solved_terms
        if self._held_side is not None and self._held_norms is None:
            self._held_norms = norms(factors[self._held_side])  # the same for every restart
        only_nets = all(isinstance(each, ElasticNet) for each in sum(self.penalties, ()))
        if not (self.given.count or only_nets):
            factors = self._warmed(factors)
        if not self.given.count and self._has(Fixed):
            order = feasible.order_for_fixed(factors, terms)
            factors = factors[0][order], factors[1][order]
        is_free = self.given.A.is_free & self.given.B.is_free
        for side in (0, 1):
            gains = feasible.gains(factors[side], terms[side])
            factors = _shifted(factors, side, np.where(is_free, gains, 1))
        A, B = (
            feasible.feasible(factor, each, given.is_free, positive=self.plan.rule == "mu")
            for factor, each, given in zip(factors, terms, self._sides, strict=True)
        )
        return A, B

    def _warmed(self, factors: Factors) -> Factors:
        plain = Problem(self.observed, self.settings, self.given, self.plan)
        plain._matrix = self._matrix
        solver = plain.solver(self._in_order(factors), self.plan.precisions[0])
        return self._in_order(run_briefly(solver, most=MOST_WARM_UP, tol=WARM, window=5))

    def _challengers(self) -> list[str]:
        return []

    def _unpacked(self, factor: NDArray, side: int) -> NDArray:
        """In the caller's units, with fixed entries bit for bit."""
        given = self._sides[side]
        result = given.unpacked(factor, self.observed.dtype)
        for penalty in self.penalties[side]:
            if isinstance(penalty, Fixed):
                values = penalty.values if side else penalty.values.T
                np.copyto(result, values, "same_kind", ~np.isnan(values) & given.is_free[:, None])
        return result

    @property
    def _sides(self) -> tuple[GivenFactor, GivenFactor]:
        return self.given.A, self.given.B

    def _has(self, kind: type, sides: tuple[int, ...] = (0, 1)) -> bool:
        return any(isinstance(each, kind) for side in sides for each in self.penalties[side])

    @cached_property
    def _yardstick(self) -> Yardstick:
        for penalty in self.penalties[0]:
            if isinstance(penalty, Yardstick):
                return penalty
        if not self._has(Graded):
            return Yardstick(self.observed.scale, self.observed.scale, 1.0, None)
        return calibration.measure(self.observed, self.matrix(self.plan.precisions[0]))

    @cached_property
    def _terms(self) -> tuple[Terms, Terms]:
        return self._terms_of(0), self._terms_of(1)

    def _terms_of(self, side: int) -> Terms:
        given, name = self._sides[side], NAMES[side]
        if not given.is_free.any():
            return Terms()
        terms = calibration.terms_of(
            self.penalties[side], name, self.observed, self._yardstick, given.unit
        )
        if given.is_free.all() or (terms.sample_sum is None and terms.fixed is None):
            return terms
        shape = len(given.is_free), self.observed.shape[side]
        fixed = np.full(shape, np.nan) if terms.fixed is None else terms.fixed.copy()
        held = np.flatnonzero(~given.is_free)
        fixed[held] = given.packed(float)[held]
        if terms.sample_sum is not None:
            support.check_sums((fixed if side else fixed.T) * given.unit, 1 - side, name)
        return replace(terms, fixed=fixed)

    @cached_property
    def _solved_terms(self) -> tuple[Terms, Terms]:
        """Less a sum that can wait until the end."""
        terms = list(self._terms)
        if (side := self._summed_side) is not None:
            terms[side] = replace(terms[side], component_sum=None)
        for each, name in zip(terms, NAMES, strict=True):
            if each.norm_ratio is not None and each.component_sum is not None:
                raise InputError(
                    f"penalty_{name} can combine Sparseness with SumToOne only while nothing else"
                    " sets the scale; put Sparseness on the other factor, or use L1"
                )
        return terms[0], terms[1]

    @cached_property
    def _is_loose(self) -> NDArray:
        """The components whose scale can pass between the factors."""
        return self._is_unpinned & all(each.component_sum is None for each in self._terms)

    @cached_property
    def _is_unpinned(self) -> NDArray:
        is_loose = self.given.A.is_free & self.given.B.is_free
        for each in self._terms:
            is_loose &= each.sample_sum is None
            if each.fixed is not None:
                is_loose &= ~(each.fixed > 0).any(axis=1)
        return is_loose

    @cached_property
    def _summed_side(self) -> int | None:
        """The side whose components sum to one, if that is no more than a choice of scale."""
        summed = [side for side in (0, 1) if self._terms[side].component_sum is not None]
        is_choice = len(summed) == 1 and self._is_unpinned.all() and not self._has(ElasticNet)
        return summed[0] if is_choice else None

    @cached_property
    def _held_side(self) -> int | None:
        """The side whose norms are held, since ElasticNet on the other alone has no minimum."""
        netted = [side for side in (0, 1) if self._has(ElasticNet, (side,))]
        return 1 - netted[0] if len(netted) == 1 else None


def _size_set_by(penalty: Penalty) -> float:
    if isinstance(penalty, Fixed):
        return float(np.fmax.reduce(penalty.values, axis=None, initial=0))
    return float(isinstance(penalty, SumToOne))


def _shifted(factors: Factors, side: int, gains: NDArray) -> Factors:
    """The same product, with each component of `side` multiplied by its gain."""
    A, B = factors
    column = (1 / gains if side else gains)[:, None]
    return (A * column).astype(A.dtype), (B / column).astype(B.dtype)
