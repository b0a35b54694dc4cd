"""Independent jobs on threads, for jobs whose kernels are too short to share out themselves."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

from threadpoolctl import threadpool_limits

from partwise.kernels.threads import thread_limit

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 4  # more would wait for the interpreter's lock


def in_parallel(
    job: Callable[[Item], Result], items: Iterable[Item], *, most: int = MOST_THREADS
) -> Iterator[Result]:
    """`map`, with at `most` so many jobs running. Each has one thread, nested jobs too."""
    threads, items = max(1, min(thread_limit(), MOST_THREADS, most)), iter(items)
    first = list(islice(items, threads))
    if len(first) < 2:
        yield from map(job, chain(first, items))
        return
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
        pending = deque(pool.submit(job, item) for item in first)
        first.clear()
        for item in items:
            pending.append(pool.submit(job, item))
            yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
