"""`factorize`: the front door of the engine."""

from importlib import import_module
from typing import Any

from partwise import penalties
from partwise.fitting.problem import Problem
from partwise.fitting.request import Request, is_elsewhere
from partwise.fitting.restarts import best_of, warn_if_cut_short
from partwise.fitting.result import Factorization, factorization
from partwise.fitting.settings import Settings
from partwise.fitting.unobserved import unobserved_lines, warn_of_unobserved
from partwise.solvers.loop import Callback
from partwise.storage import StrPath


def factorize(
    X: Any,
    rank: int,
    *,
    loss: Any = "frobenius",
    weights: Any = None,
    unstored: str = "zero",
    allow_negative: bool = False,
    solver: str = "auto",
    start: str = "auto",
    W: Any = None,
    H: Any = None,
    hold_W: Any = (),
    hold_H: Any = (),
    penalty_W: Any = None,
    penalty_H: Any = None,
    restarts: int = 1,
    max_iter: int = 2000,
    tol: float = 1e-4,
    seed: Any = 0,
    progress: bool | None = None,
    callback: Callback | None = None,
    shuffle: bool = False,
    warn: bool = True,
    memory: int | str | None = None,
    scheduler: Any = None,
    device: Any = None,
    checkpoint: StrPath | None = None,
) -> Factorization:
    """Find non-negative W (samples, rank) and H (rank, features) with X ≈ W @ H.

    Parameters
    ----------
    X : array, masked array, SciPy sparse matrix, or pandas or Polars frame
        Samples x features. NaN marks an entry that was not observed. Also a path, `Blocks`, a Dask
        array (W is then one too) or a PyTorch tensor (W and H are then tensors on its device).
    loss : "frobenius", "kl", "is", a number (beta) or a `Bregman`
    weights : array, optional
        Of X's shape, or (samples, 1) or (1, features). Each multiplies its entry's loss.
    unstored : "zero" or "missing"
        What the entries that a sparse X does not store are.
    allow_negative : bool
        Take negative entries as noise, and fit them as they are. Squared error only.
    solver : "auto", "cd" or "mu"
        The accelerated solver, or plain coordinate descent or multiplicative updates.
    start : "auto", "random", "nndsvd", "nndsvda", "nndsvdar" or "spa"
    W, H : arrays, optional
        A start of your own: either or both, whole or just the first components.
    hold_W, hold_H : indices, or True for all that are given
        The components of `W` and `H` to keep as they are.
    penalty_W, penalty_H : a penalty or a list of them, optional
    restarts : int
        Fit this many times, after the first from random starts, and keep the best.
    max_iter, tol
        The fit has converged when ten iterations lower the objective by less than the share `tol`
        of it, and its gradient agrees. `tol=0` never stops early.
    seed : int, NumPy generator or None
    progress : bool, optional
        By default a bar appears on long work in a terminal or a notebook.
    callback : function of (iteration, objective), optional
        Return True to stop.
    shuffle : bool
        Coordinate descent takes the components in a new random order each time.
    warn : bool
        Whether to warn of a fit that runs out of iterations, and of lines that are all gaps.
    memory : a size such as "500MB", optional
        Fit from disk, in blocks of rows. A file too large for memory is fitted so unasked.
    scheduler : an address or a Dask client, optional
        Spread the rows, or else the restarts of an X in memory, over the workers.
    device : a PyTorch device such as "cuda", optional
    checkpoint : a folder, optional
        Where a long fit keeps its state, so that the same call resumes it after a kill.

    Examples
    --------
    >>> fit = factorize([[1, 2, 3], [2, float("nan"), 6], [3, 6, 9]], 1)
    >>> round(float((fit.W @ fit.H)[1, 1]), 3)
    4.0
    """
    settings = Settings(rank, solver, start, restarts, max_iter, tol, seed, shuffle)
    entries = {"loss": loss, "unstored": unstored, "allow_negative": allow_negative}
    factors = {"W": W, "H": H, "hold_W": hold_W, "hold_H": hold_H}
    asked = penalties.as_tuple(penalty_W), penalties.as_tuple(penalty_H)
    request = Request(settings, entries, weights, factors, asked, callback, progress)
    place = {"memory": memory, "scheduler": scheduler, "device": device, "checkpoint": checkpoint}
    if is_elsewhere(X) or any(value is not None for value in place.values()):
        result = import_module("partwise.scale.routes").solve_at_scale(X, request, **place)
    else:
        result = solve(request.problem(X))
    if warn:
        warn_if_cut_short(result, max_iter, tol)
        warn_of_unobserved(result)
    return result


def solve(problem: Problem) -> Factorization:
    observed, settings = problem.observed, problem.settings
    negligible = observed.bulk * observed.loss_unit * settings.tol**2
    (W, H), record = best_of(
        problem.attempt, settings.restarts, settings.seed, negligible=negligible
    )
    more_settings, extras = problem.recorded()
    extras |= problem.derived(W, H)
    if problem.given.B.is_free.any():
        extras |= unobserved_lines(observed, W, H)
    chosen = {**vars(settings), "method": problem.plan.name, **more_settings}
    return factorization(observed, W, H, record, chosen, extras=extras)
