"""From concentrations and uncertainties to sources, with the evidence for them."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.applications.apportion import pulling
from partwise.applications.apportion.bootstrap import Bootstrap, resample
from partwise.applications.apportion.inputs import find, read_pair
from partwise.applications.apportion.measurements import Measurements, Names, prepare
from partwise.applications.apportion.model import Model, Solution
from partwise.applications.apportion.starts import Starts, best_of_starts
from partwise.applications.apportion.times import parse_times
from partwise.caching import cached_property
from partwise.errors import ConvergenceWarning, InputError
from partwise.fitting.settings import generator, require_count
from partwise.selection import Rank, RankSurvey, resolve_rank

PULL_PERCENT = 0.5
_SURVEY_STARTS = 6
Pull = tuple[int, str]


@dataclass(frozen=True, eq=False, repr=False)
class Apportionment:
    """concentrations ≈ `contributions` (samples, rank) @ `profiles` (rank, species).

    Contributions have mean 1, so a profile is its factor's mean concentration of each species.
    """

    contributions: NDArray
    profiles: NDArray
    q_true: float
    q_robust: float
    robust: bool
    data: Measurements
    starts: Starts
    bootstrap: Bootstrap | None = None
    displacement: pulling.Displacement | None = None
    survey: RankSurvey | None = None
    q_by_rank: dict[int, float] | None = None  # Q(true) / Q(expected) at the surveyed ranks
    rotated: "Apportionment | None" = None

    def __repr__(self) -> str:
        size = f"{len(self.contributions):,} samples at rank {self.rank}"
        return f"<Apportionment of {size}: Q(true) {self.q_true:,.1f}>"

    @property
    def rank(self) -> int:
        return len(self.profiles)

    @property
    def q_expected(self) -> int:
        return self.data.expected_q(self.rank)

    @cached_property
    def fitted(self) -> NDArray:
        return self.contributions @ self.profiles

    @cached_property
    def scaled_residuals(self) -> NDArray:
        """(samples, species), in uncertainties; NaN where nothing was measured."""
        return (self.data.concentrations - self.fitted) / self.data.uncertainties

    @property
    def species_shares(self) -> NDArray:
        """(rank, species): the percentage of each species that each factor explains."""
        return _percentages(self.profiles)

    @property
    def mass_contributions(self) -> NDArray | None:
        """(samples, rank), in the units of the total variable, if there is one."""
        total = self.data.total
        return None if total is None else self.contributions * self.profiles[:, total]

    @cached_property
    def times(self) -> NDArray | None:
        """The samples' labels as datetime64, if they are dates that can be read one way only."""
        return parse_times(self.data.samples)


def apportion(
    concentrations: Any,
    uncertainty: Any,
    rank: Rank,
    *,
    robust: bool = True,
    restarts: int | None = None,
    weak: Names = (),
    bad: Names = (),
    total: str | None = None,
    categorise: bool = False,
    exclude: Names = (),
    fill_median: bool = False,
    extra_uncertainty: float = 0.0,
    bootstrap: int = 50,
    block: int | None = None,
    displace: float | None = None,
    rotate: float = 0.0,
    pull_up: Iterable[Pull] = (),
    pull_down: Iterable[Pull] = (),
    uncertainty_sheet: str | None = None,
    seed: Any = 0,
    **reading: Any,
) -> Apportionment:
    """Find `rank` sources whose profiles and contributions explain the concentrations.

    Parameters
    ----------
    concentrations : file, array or frame, (samples, species); NaN is not measured.
    uncertainty : the same, or two rows: detection limits, and errors in percent. None takes the
        sheet `uncertainty_sheet`, or that named Unc..., of the concentrations' workbook.
    robust : let residuals beyond four uncertainties count linearly.
    restarts : the number of random starts. By default 80, and up to 400 until two agree.
    weak, bad : species whose uncertainty is tripled, and species to leave out.
    total : the species that is the total mass. It is made weak.
    categorise : also make species bad below a signal-to-noise ratio of 0.5, and weak below 1.
    exclude : labels of samples to leave out.
    fill_median : replace a gap by the species' median, with four times that as its uncertainty.
    extra_uncertainty : the percentage of each concentration to add to its uncertainty.
    bootstrap, block : the number of resamples, and their block length (default: from the data).
    displace : the rise in Q, such as 4, that bounds the displacement intervals.
    rotate : the percentage by which Q may rise for sharper (above 0) or blunter (below 0) profiles.
    pull_up, pull_down : (factor from 1, species) pairs to pull on, within `rotate` or 0.5% of Q.
    reading : options of `partwise.read`.
    """
    _check_settings(restarts, bootstrap, block, displace, rotate)
    data = prepare(
        *read_pair(concentrations, uncertainty, uncertainty_sheet, reading),
        weak=weak,
        bad=bad,
        total=total,
        categorise=categorise,
        exclude=exclude,
        fill_median=fill_median,
        extra_uncertainty=extra_uncertainty,
    )
    model = Model.of(data.concentrations, data.uncertainties, robust)
    rank, survey = resolve_rank(
        model.X, rank, seed=seed, weights=model.precision**2, allow_negative=True
    )
    _check_shape(data, rank, block)
    pulls = _pulls(data, rank, pull_up) - _pulls(data, rank, pull_down)
    for_starts, for_bootstrap = generator(seed).spawn(2)
    base, starts = best_of_starts(model, rank, restarts, for_starts)
    base = _largest_first(base, data.total)
    _warn_of_doubts(base, starts)

    def result(solution: Solution) -> Apportionment:
        W, H = solution.A.T, solution.B * model.units
        return Apportionment(W, H, solution.q_true, solution.q_robust, robust, data, starts)

    found: dict[str, Any] = {"survey": survey}
    if survey:
        fits = {k: best_of_starts(model, k, _SURVEY_STARTS, for_starts)[0] for k in survey.ranks}
        fits[rank] = base
        found["q_by_rank"] = {k: fit.q_true / data.expected_q(k) for k, fit in fits.items()}
    if bootstrap:
        found["bootstrap"] = resample(model, base, bootstrap, block, for_bootstrap)
    if displace:
        strong = np.flatnonzero(~data.is_weak)
        found["displacement"] = pulling.displace(model, base, strong, displace)
    if rotate or pulls.any():
        direction = pulls if pulls.any() else np.sign(rotate) * pulling.sharpening(base)
        rotated = pulling.rotate(model, base, direction, abs(rotate) or PULL_PERCENT)
        found["rotated"] = result(rotated)
    return replace(result(base), **found)


def _percentages(profiles: NDArray) -> NDArray:
    totals = profiles.sum(axis=0)
    return 100 * profiles / np.where(totals > 0, totals, 1)


def _check_settings(
    restarts: int | None, bootstrap: int, block: int | None, displace: float | None, rotate: float
) -> None:
    for name, count in {
        "restarts": restarts,
        "bootstrap": bootstrap or None,
        "block": block,
    }.items():
        if count is not None:
            require_count(name, count)
    if displace is not None and not 0 <= displace < np.inf:
        raise InputError(f"displace is a rise in Q, such as 4, not {displace}")
    if not abs(rotate) <= 100:
        raise InputError(f"rotate is a percentage of Q, such as 0.5 or -0.5, not {rotate}")


def _check_shape(data: Measurements, rank: int, block: int | None) -> None:
    n, m = data.concentrations.shape
    if rank > min(n, m):
        raise InputError(f"{n:,} samples of {m} species cannot show {rank} sources; lower the rank")
    if block and block >= n:
        raise InputError(f"a bootstrap block of {block} is too long for {n} samples")


def _pulls(data: Measurements, rank: int, pairs: Iterable[Pull]) -> NDArray:
    direction = np.zeros((rank, len(data.species)))
    for factor, name in pairs:
        if (column := find(name, data.species)) is None or not 1 <= factor <= rank:
            raise InputError(
                f"cannot pull on {name!r} in factor {factor}: the fit has no such entry"
            )
        direction[factor - 1, column] = 1
    return direction


def _largest_first(solution: Solution, total: int | None) -> Solution:
    """By the total variable or, as species differ in units, by the mean share of the species."""
    sizes = _percentages(solution.B).mean(axis=1) if total is None else solution.B[:, total]
    order = np.argsort(-sizes, kind="stable")
    return replace(solution, A=solution.A[order], B=solution.B[order])


def _warn_of_doubts(base: Solution, starts: Starts) -> None:
    if not base.converged:
        warnings.warn("The best fit had not converged.", ConvergenceWarning, stacklevel=3)
    if starts.agrees.sum() == 1 < len(starts.agrees):
        message = "Only one start found the best solution: try more --restarts, or a lower rank."
        warnings.warn(message, stacklevel=3)
