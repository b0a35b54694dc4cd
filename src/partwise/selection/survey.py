"""Choosing the rank: which ranks to try, and trying them."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.errors import InputError
from partwise.fitting.settings import generator, require_count
from partwise.selection.held_out import HeldOut
from partwise.selection.matching import agree
from partwise.selection.ranks import Rank, candidates
from partwise.selection.spreading import Executor, run_all
from partwise.selection.verdict import RankSurvey

Outcome = tuple[float, NDArray | None]
Trial = Callable[[int, int], Outcome]

LADDER = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 40)


def select_rank(
    X: Any,
    ranks: Rank = "auto",
    *,
    repeats: int = 5,
    least_stability: float = -1.0,
    seed: Any = 0,
    executor: Executor | None = None,
    trial: Trial | None = None,
    criterion: str = "Held-out error",
    **options: Any,
) -> RankSurvey:
    """Measure held-out error and stability at several ranks, and choose among them.

    `ranks` is a sequence, text such as "2:8", or "auto", which climbs until two ranks in a row
    bring no gain (to 40 at most). A rank is passed over if its stability is below
    `least_stability`. `options` are those of `factorize`. `executor` is anything with the `submit`
    of `concurrent.futures`, such as a Dask client.

    `trial(rank, seed) -> (error, components or None)` replaces the built-in measurement with one
    named `criterion`, where lower is better. X then gives only its shape.

    >>> X = np.kron(np.eye(3), np.ones((20, 10))) + np.random.default_rng(0).random((60, 30)) / 10
    >>> select_rank(X, range(1, 7)).rank
    3
    """
    named = candidates(ranks)
    require_count("repeats", repeats)
    if repeats < 2:
        raise InputError(f"a spread needs at least 2 repeats, not {repeats}")
    rng = generator(seed)
    seed = int(seed if isinstance(seed, Integral) else rng.integers(2**32))
    remarks: tuple[str, ...] = ()
    if trial is None:
        trial = held_out = HeldOut.of(X, repeats, seed, options)
        largest, remarks = held_out.largest_rank, held_out.remarks
    else:
        largest = min(np.shape(getattr(X, "values", X)))
    surveyor = _Surveyor(trial, range(seed, seed + repeats), least_stability, executor)
    if named is None:
        survey = surveyor.climb(largest)
    elif named[0] > largest:
        raise InputError(f"this matrix allows ranks up to {largest} to be tested, not {named[0]}")
    else:
        survey = surveyor.extend(named[: bisect_right(named, largest)])
        if named[-1] > largest:
            remarks += (f"The matrix is too small to test ranks above {largest}.",)
    return replace(survey, criterion=criterion, remarks=remarks)


def resolve_rank(X: Any, rank: Rank, **options: Any) -> tuple[int, RankSurvey | None]:
    """The rank to fit, and the survey that chose it, or None if `rank` is a single number.

    `options` are those of `select_rank`.
    """
    named = candidates(rank)
    if named is not None and len(named) == 1:
        return named[0], None
    survey = select_rank(X, rank, **options)
    return survey.rank, survey


@dataclass
class _Surveyor:
    trial: Trial
    seeds: range
    least_stability: float
    executor: Executor | None
    errors: dict[int, list[float]] = field(default_factory=dict)
    stability: dict[int, float] = field(default_factory=dict)

    def extend(self, ranks: Sequence[int]) -> RankSurvey:
        """The survey so far, with those of `ranks` that are new."""
        new = [rank for rank in ranks if rank not in self.errors]
        outcomes = run_all(self.trial, product(new, self.seeds), self.executor)
        for index, rank in enumerate(new):
            start = index * len(self.seeds)
            errors, fits = zip(*outcomes[start : start + len(self.seeds)], strict=True)
            if not np.isfinite(errors).all():
                raise InputError(
                    f"the error at rank {rank} is not finite, so it cannot be compared"
                )
            self.errors[rank] = list(errors)
            self.stability[rank] = np.nan if fits[0] is None else agree(fits).stability.mean()
        tried = sorted(self.errors)
        table, stability = (
            np.array([by[k] for k in tried]) for by in (self.errors, self.stability)
        )
        return RankSurvey(np.array(tried), table, stability, self.least_stability)

    def climb(self, largest: int) -> RankSurvey:
        """Go up the ladder while that helps, then halve the gaps on both sides of the choice."""
        for rung in LADDER:
            survey = self.extend([min(rung, largest)])
            if (survey.ranks > survey.rank).sum() >= 2:
                break
        while survey.rank < survey.ranks[-1] and (gaps := _midpoints(survey)):
            survey = self.extend(gaps)
        return survey


def _midpoints(survey: RankSurvey) -> list[int]:
    at = int(np.searchsorted(survey.ranks, survey.rank))
    neighbours = survey.ranks[max(at - 1, 0) : at + 2].tolist()
    return [(survey.rank + other) // 2 for other in neighbours if abs(other - survey.rank) > 1]
