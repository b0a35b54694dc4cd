"""Checkpoints, from which a killed fit goes on exactly as it would have.

A fit is a series of legs: one solver for each start and each precision. A file keeps a leg's
losses and its last state. A rerun makes the same legs again, and each one replays its losses, so
that the stopping rules take the same course, before it computes anything.
"""

import hashlib
import json
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import partwise.sparse as sp
from partwise.caching import cached_property
from partwise.data import Observations
from partwise.data.conversion import on_host
from partwise.errors import InputError
from partwise.fitting import Factorization
from partwise.fitting.front import solve
from partwise.fitting.problem import Problem
from partwise.scale.spread.rows import Spread
from partwise.scale.whole import Whole
from partwise.solvers.alternation import Alternation, Iterate, Leader, Throttle
from partwise.solvers.rules import Pace, Position
from partwise.storage import StrPath, open_archive, write_archive

INTERVAL = 1.0  # seconds; a shorter fit writes nothing
_TIME_SHARE = 0.05  # the most of a fit's time that goes to writing
_FILES, _DRAFTS = "checkpoint-*.npz", ".partwise-draft-*"

Fetch = Callable[[str], NDArray]


class CheckpointWarning(UserWarning):
    """A fit resumed from a checkpoint, or found one that it could not use."""


def solve_resumably(problem: Problem, folder: StrPath) -> Factorization:
    checkpoints = Checkpoints(folder, lambda: _identity(problem))
    problem.solver = checkpoints.watching(problem.solver)  # type: ignore[method-assign]
    try:
        result = solve(problem)
    finally:
        del problem.solver  # a cycle that would keep the packed matrix
    if result.interrupted:
        checkpoints.save()
    else:
        checkpoints.clear()
    return result


class Checkpoints:
    """A folder of legs. `identify` describes the data and the settings; it may be slow."""

    def __init__(self, folder: StrPath, identify: Callable[[], Any]) -> None:
        self.folder, self.identify = Path(folder), identify
        self.began = self.saved = time.monotonic()
        self.spent, self.legs = 0.0, 0
        self.leg: Leg | None = None
        self.found = {path.name for path in self.folder.glob(_FILES)}
        if any(name.startswith(self._prefix) for name in self.found):
            _tell(f"resuming from the checkpoint in {folder}")
        elif self.found:
            _tell(f"the checkpoint in {folder} is of other data or settings; starting afresh")

    def watching(self, make_solver: Callable[..., Alternation]) -> Callable[..., Any]:
        """`make_solver`, with each solver that it makes restored and recorded."""

        def make_leg(*arguments: Any) -> Leg:
            if self.leg is not None and self._is_affordable():
                self.save()
            self.leg, self.legs = None, self.legs + 1  # the last one's matrix may go first
            self.leg = Leg(make_solver(*arguments), self._after_step)
            if self.found and self._path.name in self.found:
                try:
                    self.leg.restore(self._path)
                except InputError as error:
                    _tell(f"part of the checkpoint cannot be used, and is made again: {error}")
            return self.leg

        return make_leg

    def save(self) -> None:
        if self.leg is not None and self.leg.has_news:
            before = time.monotonic()
            self.leg.save(self._path)
            self.saved = time.monotonic()
            self.spent += self.saved - before

    def clear(self) -> None:
        """Remove the checkpoints, and the folder if nothing else is in it."""
        for path in [*self.folder.glob(_FILES), *self.folder.glob(_DRAFTS)]:
            path.unlink(missing_ok=True)
        with suppress(OSError):
            self.folder.rmdir()

    def _after_step(self) -> None:
        if time.monotonic() - self.saved >= INTERVAL and self._is_affordable():
            self.save()

    def _is_affordable(self) -> bool:
        elapsed = time.monotonic() - self.began
        return elapsed >= INTERVAL and self.spent <= _TIME_SHARE * elapsed

    @cached_property
    def _prefix(self) -> str:
        text = json.dumps(self.identify(), default=repr, sort_keys=True)
        return f"checkpoint-{hashlib.sha256(text.encode()).hexdigest()[:24]}-"

    @property
    def _path(self) -> Path:
        return self.folder / f"{self._prefix}{self.legs}.npz"


class Leg:
    """Stands in for an Alternation. `trace` has its best loss and objective after each step."""

    def __init__(self, solver: Alternation, after_step: Callable[[], None]) -> None:
        self.solver, self.after_step = solver, after_step
        self.trace = [(solver.best.loss, solver.best.objective)]
        self.steps, self.has_news = 0, False

    @property
    def leader(self) -> Leader:
        loss, objective = self.trace[self.steps]
        return self.solver.leader._replace(loss=loss, objective=objective)

    def step(self) -> float:
        if self.steps + 1 == len(self.trace):
            self.solver.step()
            self.trace.append((self.solver.best.loss, self.solver.best.objective))
            self.has_news = True
            self.after_step()
        self.steps += 1
        return self.trace[self.steps][1]

    def is_stationary(self, tol: float) -> bool:
        """Not while replaying: had it been, the leg would have ended there."""
        return self.steps + 1 == len(self.trace) and self.solver.is_stationary(tol)

    def save(self, path: Path) -> None:
        solver, arrays, levels = self.solver, {"trace": np.array(self.trace)}, {}
        iterates = {"best": solver.best} | (
            {} if solver.now is solver.best else {"now": solver.now}
        )
        for name, iterate in iterates.items():
            arrays |= {f"{name}/{key}": each for key, each in _exported(iterate).items()}
            levels[name] = iterate.loss, iterate.objective
        pacing = {"throttle": solver.throttle and asdict(solver.throttle), "misses": solver.misses}
        write_archive(path, "checkpoint", arrays, {"levels": levels, **pacing})
        self.has_news = False

    def restore(self, path: Path) -> None:
        solver = self.solver
        with open_archive(path, kind="checkpoint") as archive:
            fetch, saved = archive.arrays.__getitem__, archive.metadata
            trace = [(loss, objective) for loss, objective in fetch("trace").tolist()]
            iterates = {
                name: _imported(solver.best.rows, fetch, name, levels)
                for name, levels in saved["levels"].items()
            }
            pace, misses = Pace(*saved["throttle"]["pace"]), saved["misses"]
            throttle = Throttle(**saved["throttle"] | {"pace": pace})
        solver.throttle, solver.misses, self.trace = throttle, misses, trace
        solver.best, solver.now = iterates["best"], iterates.get("now", iterates["best"])


def _exported(iterate: Iterate) -> dict[str, Any]:
    rows: Any = iterate.rows
    arrays = {"B_point": iterate.columns.point, "B_solved": iterate.columns.solved}
    if isinstance(rows, Spread):
        return arrays | rows.home.exported(rows.A.state)
    arrays |= {"point": rows.position.point, "solved": rows.position.solved}
    return {name: on_host(array) for name, array in arrays.items()}


def _imported(fresh: Any, fetch: Fetch, name: str, levels: list[float]) -> Iterate:
    """The iterate that was saved under `name`, with rows like `fresh`."""

    def part(key: str) -> NDArray:
        array = fetch(f"{name}/{key}")
        return array if isinstance(fresh.B, np.ndarray) else fresh.B.new_tensor(array)

    columns = Position(part("B_point"), part("B_solved"))
    if not isinstance(fresh, Spread):
        position = Position(part("point"), part("solved"))
        rows = replace(fresh, position=position, B=columns.point, used=None)
        return Iterate(rows, columns, *levels)
    A = fresh.A._replace(state=fresh.home.imported(part))
    rows = Spread.at(fresh.home, fresh.updaters, A, columns.point)
    return Iterate(rows, columns, *(levels if A.state else [rows.loss, rows.loss + rows.penalty]))


def _identity(problem: Problem) -> list[Any]:
    """All that decides the course of a fit."""
    observed, sides = problem.observed, (problem.given.A, problem.given.B)
    penalties, arrays = problem.recorded()
    given = [array for side in sides for array in (side.values, side.is_free)]
    choices = observed.loss, observed.stored_only, observed.allow_negative, problem.settings
    data = observed.look(_digest_of) if isinstance(observed, Whole) else _digest_of(observed)
    others = _digest(*given, *arrays.values())
    return [data, *choices, problem.plan.precisions, penalties, others]


def _digest_of(observed: Observations) -> str:
    return _digest(*(each for each in (observed.values, observed.weights) if each is not None))


def _digest(*matrices: Any) -> str:
    """Of arrays and CSR arrays: equal only for equal contents."""
    hashed = hashlib.sha256()
    for X in matrices:
        for array in (X.data, X.indices, X.indptr) if sp.issparse(X) else (X,):
            hashed.update(repr((X.shape, array.dtype, array.flags.f_contiguous)).encode())
            hashed.update(array.ravel(order="K"))
    return hashed.hexdigest()


def _tell(message: str) -> None:
    warnings.warn(message, CheckpointWarning, stacklevel=2)
