"""A fit of spread rows. It starts from an ordinary fit of a sample of them."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise.caching import cached_property
from partwise.data import Observations
from partwise.fitting.planner import Plan
from partwise.fitting.problem import Problem
from partwise.fitting.request import Request
from partwise.fitting.settings import Settings
from partwise.losses import Loss
from partwise.scale.spread import sample, work
from partwise.scale.spread.home import Home, View
from partwise.scale.spread.rows import Placed, Spread, Updaters
from partwise.scale.whole import Whole
from partwise.solvers.alternation import Alternation

_GRAM_BYTES = 32  # with gaps or weights each feature has a Gram matrix, in several copies
_SAMPLE_TOL = 1e-4  # the finest that is worth asking of a fit to a sample


@dataclass(frozen=True, eq=False)
class AtHome(Whole):
    home: Home = field(kw_only=True)
    columns: NDArray | None = field(kw_only=True)  # those that are fitted, unless all are

    @classmethod
    def of(cls, home: Home, columns: NDArray | None = None) -> "AtHome":
        known = home.observer
        return cls.joined(
            home.look(partial(_outline, View(columns=columns))),
            weights=known.weights,
            row_labels=None if isinstance(known.row_names, range) else known.row_names,
            column_labels=known.column_labels,
            home=home,
            columns=columns,
        )

    @property
    def view(self) -> View:
        return View(self.scale, self.columns)

    def look(self, function: Callable[[Observations], Any]) -> list[Any]:
        return self.home.look(function)

    def within(self, rows: NDArray | None, columns: NDArray | None) -> "AtHome":
        assert rows is None  # W is never given
        return replace(AtHome.of(self.home, columns), scale=self.scale)


def _outline(view: View, block: Observations) -> Whole:
    return Whole.like(view(block))


def _plan(whole: Any, settings: Settings) -> Plan:
    chosen = whole.home.on_sample(sample.planned, whole.view, whole.numbers, settings)
    if whole.is_complete or chosen.rule != "cd":
        return chosen
    grams = _GRAM_BYTES * whole.shape[1] * settings.rank * (settings.rank + 1) // 2
    if chosen.accelerated and grams > whole.home.room / 2:
        return replace(chosen, rule="mu")
    return chosen


class _Sizes(NamedTuple):
    """All that the choice of an updater asks of a packed matrix."""

    shape: tuple[int, int]
    cost: int
    is_complete: bool
    loss: Loss


@dataclass(eq=False)
class SpreadProblem(Problem):
    """Its A is Placed, and never an array."""

    observed: AtHome
    request: Request = field(kw_only=True)
    _dtype: type | None = field(default=None, init=False)

    _turned = False

    @classmethod
    def of(cls, home: Home, request: Request) -> "SpreadProblem":
        usual = request.problem(AtHome.of(home), _plan)
        no_diagonal = replace(usual.given.A, values=np.empty((0, request.settings.rank)))
        parts = {each.name: getattr(usual, each.name) for each in fields(usual) if each.init}
        parts["given"] = replace(usual.given, A=no_diagonal)
        return cls(**parts, request=request)

    def solver(self, factors: tuple[Any, NDArray], dtype: type) -> Alternation:
        B: NDArray = factors[1].astype(dtype, copy=False)
        rows = Spread.at(self._packed(dtype), self._updaters, factors[0], B)
        return Alternation(rows, B, self._updaters.columns, accelerated=self.plan.accelerated)

    def concluded(self, A: Any, B: NDArray) -> tuple[tuple[Any, NDArray], float]:
        home, rules = self.observed.home, self._updaters.for_blocks(A, B)
        loss, *squares = home.run(work.exact_sums, A.state, rules, B, raw=True)[1]
        # What becomes of a diagonal with A's norms shows what becomes of A.
        norms = np.sqrt(squares)
        diagonal, H = self.finished(np.diag(norms), B)
        order, sizes = diagonal.argmax(axis=0), diagonal.max(axis=0)
        gains = sizes / np.where(sizes > 0, norms[order], 1)
        arguments = rules, B, order, gains, H.dtype
        W = home.weights(work.weights, A.state, *arguments, like=diagonal[:0])
        return (W, H), max(loss, 0.0)

    def _packed(self, dtype: type) -> Home:
        if dtype is not self._dtype:
            self.observed.home.pack(self.observed.view, dtype)
            self._dtype = dtype
        return self.observed.home

    @cached_property
    def _updaters(self) -> Updaters:
        whole = self.observed
        sizes: Any = _Sizes(whole.shape, whole.stored, whole.is_complete, whole.loss)
        rows, columns = self.updaters(sizes)
        return self._paired(rows, columns if self.given.B.is_free.any() else None)

    def _paired(self, rows: Any, columns: Any) -> Updaters:
        return Updaters(rows, columns)

    def _start(self, name: str, rng: np.random.Generator) -> tuple[Any, NDArray]:
        return Placed(None), self._on_sample(name, rng, ((), ()), not self.given.count).B

    def _on_sample(
        self, name: str, rng: np.random.Generator, penalties: tuple, is_loose: bool
    ) -> sample.Start:
        settings = replace(self.settings, start=name, tol=max(self.settings.tol, _SAMPLE_TOL))
        given = {"H": self.given.B.values if self.given.count else None}  # in X's order
        factors = self.request.factors | given
        request = Request(settings, self.request.entries, None, factors, penalties, None, False)
        known = self.observed.view, request, self.plan, self.observed.shape[0], is_loose
        return self.observed.home.on_sample(sample.start, *known, rng)

    def _challengers(self) -> list[str]:
        return []  # they are run on the sample
