"""Where a fit is done when X is not simply an array in memory, or must outlive its process."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from partwise import scale
from partwise.data import Labelled, as_labelled
from partwise.data.conversion import on_host
from partwise.errors import InputError
from partwise.fitting import Factorization
from partwise.fitting.front import solve
from partwise.fitting.problem import Problem
from partwise.fitting.request import Request, library_of
from partwise.penalties import Graph
from partwise.scale.blocks import Blocks
from partwise.scale.checkpoints import solve_resumably
from partwise.scale.memory import Size, limit_of
from partwise.scale.observer import Observer
from partwise.scale.spread.disk import Disk
from partwise.scale.spread.home import Home
from partwise.scale.spread.penalised import BY_ENTRY, PenalisedSpread
from partwise.scale.spread.problem import SpreadProblem
from partwise.storage import StrPath

Solve = Callable[[Problem], Factorization]


def solve_at_scale(
    X: Any,
    request: Request,
    *,
    memory: Size | None,
    scheduler: Any,
    device: Any,
    checkpoint: StrPath | None,
) -> Factorization:
    """The keywords are those of `factorize`."""
    if isinstance(X, Labelled) and library_of(X):
        X = X.values
    if isinstance(X, str | os.PathLike):
        X = scale.read_within(X, memory=memory)
    library = library_of(X)
    run: Solve = solve if checkpoint is None else partial(solve_resumably, folder=checkpoint)
    if device is not None or library == "torch":
        if memory is not None or scheduler is not None or library in ("dask", "blocks"):
            raise InputError(
                "a device holds all of X, so it takes no memory limit, scheduler or Dask array"
            )
        return _on_device(X, request, device, run)
    if library == "dask":
        return _of_dask_array(X, request, memory, scheduler, run)
    if scheduler is not None:
        return _on_scheduler(X, request, scheduler, run)
    if memory is not None or library == "blocks":
        return run(_spread(Disk, _as_blocks(X, memory), request))
    return run(request.problem(X))


def _as_blocks(X: Any, memory: Size | None) -> Blocks:
    if isinstance(X, Blocks):
        return X if memory is None else replace(X, memory=limit_of(memory))
    data = as_labelled(X)
    return Blocks.of(data.values, memory, data.row_labels, data.column_labels)


def _spread(home_of: Callable[[Any, int, Observer], Home], X: Any, request: Request) -> Problem:
    on_W = [each for each in request.penalties[0] if not isinstance(each, BY_ENTRY)]
    asked = {f"{type(each).__name__} on W": True for each in on_W} | _of_whole_x(request)
    asked["a given W"] = request.factors["W"] is not None
    request.refuse(asked, "a fit in blocks (a memory limit, or Dask)")
    home = home_of(X, request.settings.rank, Observer.of(X, request.entries, request.weights))
    return (PenalisedSpread if any(request.penalties) else SpreadProblem).of(home, request)


def _of_whole_x(request: Request) -> dict[str, bool]:
    graphs = [each for side in request.penalties for each in side if isinstance(each, Graph)]
    return {"a Graph with no affinity": any(each.affinity is None for each in graphs)}


def _on_device(X: Any, request: Request, device: Any, run: Solve) -> Factorization:
    """W and H are tensors on X's device if X is a tensor, and arrays otherwise."""
    tensors = _optional("tensors.front", "torch", "torch")
    if device is None and X.device.type == "cpu":  # the compiled engine is faster there
        result = run(request.problem(on_host(X)))
    else:
        asked = _of_whole_x(request) | {"the start 'spa'": request.settings.start == "spa"}
        request.refuse(asked, "a fit on a device")
        with tensors.using(X.device if device is None else device) as usable:
            result = run(tensors.problem_on(usable, X, request))
    return tensors.with_tensors(result, X.device) if library_of(X) else result


def _of_dask_array(
    X: Any, request: Request, memory: Size | None, scheduler: Any, run: Solve
) -> Factorization:
    if X.ndim != 2 or 0 in X.shape:
        raise InputError(f"X must have two dimensions (samples x features), not shape {X.shape}")
    X = X.copy().compute_chunk_sizes() if np.isnan(X.shape).any() else X
    if scheduler is None:
        with suppress(ImportError, ValueError):
            scheduler = import_module("distributed").get_client()
    if scheduler is None:  # Dask's own threads compute each block once, and the fit is from disk
        X = X.rechunk({1: -1})
        blocks = Blocks.keep((block.compute() for block in X.blocks), memory)
        result = run(_spread(Disk, blocks, request))
        W = import_module("dask.array").from_array(result.W, (X.chunks[0], -1), name=False)
        return replace(result, W=W)
    cluster = _cluster()
    # W will stay on the workers, so a client made here must outlive the call.
    client = scheduler if isinstance(scheduler, cluster.Client) else cluster.connect(scheduler)
    return run(_spread(partial(cluster.Cluster, client), X, request))


def _on_scheduler(X: Any, request: Request, scheduler: Any, run: Solve) -> Factorization:
    cluster = _cluster()
    with cluster.connected(scheduler) as client:
        if request.settings.restarts > 1 and not isinstance(X, Blocks):
            restarts = import_module("partwise.scale.restarts")
            return restarts.solve_side_by_side(client, request.problem(X))
        return run(_spread(partial(cluster.Cluster, client), _as_blocks(X, None), request))


def _cluster() -> Any:
    return _optional("spread.cluster", "distributed", "cluster")


def _optional(name: str, library: str, extra: str) -> Any:
    if find_spec(library) is None:
        raise InputError(f"this fit needs {library}: pip install 'partwise[{extra}]'")
    return import_module(f"partwise.scale.{name}")
