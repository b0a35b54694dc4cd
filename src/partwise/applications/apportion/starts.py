"""Many random starts, the best of them, and how many agree with it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from partwise.applications.apportion.model import FINE, Model, Solution
from partwise.selection import match_components

SAME_Q = 1e-3
SAME_FACTOR = 0.9
_BATCH, _MOST_BATCHES = 80, 5
_FINALISTS = 3


@dataclass(frozen=True, eq=False)
class Starts:
    """For each start: both values of Q, and the least correlation of a factor with the best's."""

    q_true: NDArray
    q_robust: NDArray
    correlation: NDArray
    agrees: NDArray


def best_of_starts(
    model: Model, rank: int, count: int | None, rng: np.random.Generator
) -> tuple[Solution, Starts]:
    """With no `count`, batches of starts are made until a second one finds the best solution."""
    runs: list[Solution] = []
    for _ in range(1 if count else _MOST_BATCHES):
        runs += _batch(model, rank, count or _BATCH, rng)
        best, starts = _compared(runs)
        if starts.agrees.sum() > 1:
            break
    return best, starts


def _batch(model: Model, rank: int, count: int, rng: np.random.Generator) -> list[Solution]:
    """Fit every start roughly, and the most promising ones closely."""
    runs = model.run_all(lambda own: model.fit(model.random_start(rank, own)), rng.spawn(count))
    order = np.argsort([run.objective for run in runs])
    finalists = list(order[: min(-(-count // 10), _FINALISTS)])
    finished = model.run_all(lambda index: model.fit(runs[index].factors, FINE), finalists)
    for index, run in zip(finalists, finished, strict=True):
        runs[index] = run
    return runs


def _compared(runs: list[Solution]) -> tuple[Solution, Starts]:
    best = min(runs, key=lambda run: run.objective)
    correlation = np.array(
        [match_components(best.A, run.A, "correlation")[1].min() for run in runs]
    )
    excess = np.array([run.objective for run in runs]) - best.objective
    agrees = (excess <= max(SAME_Q * best.objective, 1)) & (correlation >= SAME_FACTOR)
    q_true, q_robust = np.array([(run.q_true, run.q_robust) for run in runs]).T
    return best, Starts(q_true, q_robust, correlation, agrees | (excess == 0))
