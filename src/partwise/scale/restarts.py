"""Whole restarts side by side on Dask workers, with the result that one machine would give."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

from partwise.fitting import Factorization
from partwise.fitting.front import solve
from partwise.fitting.penalties import PenalisedProblem
from partwise.fitting.problem import Problem
from partwise.fitting.restarts import Attempt
from partwise.fitting.settings import generator
from partwise.scale.spread.cluster import threads_of


def solve_side_by_side(client: Any, problem: Problem) -> Factorization:
    threads_of(client)
    first = generator(problem.settings.seed)
    if isinstance(problem, PenalisedProblem):
        problem.hold_norms(deepcopy(first))
    shared = client.scatter(
        replace(problem, callback=None, progress=False), broadcast=True, hash=False
    )
    generators = [first, *first.spawn(problem.settings.restarts - 1)]
    futures = [client.submit(_attempt, shared, *each, pure=False) for each in enumerate(generators)]
    problem.attempt = lambda number, rng: futures[number].result()  # type: ignore[method-assign]
    return solve(problem)


def _attempt(problem: Problem, number: int, rng: Any) -> Attempt:
    return replace(problem).attempt(number, rng)  # a worker's threads each need their own
