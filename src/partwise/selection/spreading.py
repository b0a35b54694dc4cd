"""Independent fits, run here or handed to an executor."""

from collections.abc import Callable, Iterable
from operator import call
from typing import Any, Protocol, TypeVar

Result = TypeVar("Result")


class Executor(Protocol):
    """A pool from `concurrent.futures`, a Dask client, or the like."""

    def submit(self, function: Callable[..., Any], /, *arguments: Any) -> Any: ...


def run_all(
    task: Callable[..., Result],
    arguments: Iterable[Iterable[Any]],
    executor: Executor | None = None,
) -> list[Result]:
    """`task(*each)` for each of `arguments`, in order."""
    if executor is None:
        return [task(*each) for each in _with_progress(list(arguments))]
    # The task carries the data. A Dask client can send it once, in place of once for every call.
    shared = executor.scatter(task, hash=False) if hasattr(executor, "scatter") else task
    futures = [executor.submit(call, shared, *each) for each in arguments]
    try:
        return [future.result() for future in _with_progress(futures)]
    finally:
        for future in futures:
            future.cancel()


def _with_progress(items: list[Any]) -> Iterable[Any]:
    """A bar, on a terminal and once the work has proved long."""
    from tqdm import tqdm

    return tqdm(items, unit="fit", delay=1, leave=False, disable=None)
