"""Blocks and their part of W on Dask workers. Only B and its statistics travel.

Futures for every position would leave the scheduler the whole history of the fit, and a lost worker
would have to repeat it. Positions are kept beside the blocks instead, as a cache: Dask brings a
lost block back, and its A is fitted anew from B.
"""

import copy
import itertools
import math
import operator
import uuid
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, Future, wait
from numpy.typing import NDArray

from partwise.data import Matrix, Observations
from partwise.errors import InputError
from partwise.scale.blocks import ENTRY_BYTES, Blocks
from partwise.scale.observer import Observer
from partwise.scale.spread.home import Part, State, View, Work
from partwise.scale.spread.sample import share_of, united
from partwise.solvers.rules import Position

_PATIENCE = 30  # seconds, for a scheduler to answer or a worker to join
_FAN_IN = 8  # figures that one task, or the client, adds up
_SAMPLE_ENTRIES = 1 << 20  # the sample's fit is the one part that only one worker can do
_BLOCK_BYTES = 64 << 20
_UNEVEN = 1.05  # the tallest block over the mean, at most
_MOST_LOSSES = 3  # in a row, of blocks that the client must send again


@contextmanager
def connected(scheduler: Any) -> Iterator[Client]:
    """A client for an address, closed afterwards; or the caller's own client."""
    if isinstance(scheduler, Client):
        yield scheduler
        return
    with connect(scheduler, set_as_default=False) as client:
        yield client


def connect(address: Any, **options: Any) -> Client:
    try:
        return Client(address, timeout=_PATIENCE / 3, **options)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from error


def threads_of(client: Client) -> list[str]:
    """The address of each worker, once for each of its threads."""
    try:
        client.wait_for_workers(1, timeout=_PATIENCE)
    except TimeoutError:
        raise InputError(
            "the Dask scheduler has no workers: start one with `dask worker`"
        ) from None
    return [address for address, count in client.nthreads().items() for _ in range(count)]


@dataclass(eq=False)
class Holding:
    """A block on its worker, with the positions of its A that the solver may still ask for."""

    observed: Observations
    positions: dict[int, Position] = field(default_factory=dict)
    matrix: Matrix | None = None

    def part(self, view: View, dtype: type, state: int | None) -> Part:
        if self.matrix is None or self.matrix.dtype != dtype:
            self.matrix = None  # never two packed copies at once
            self.matrix = view(self.observed).pack(dtype)
        return Part(self.matrix, self.positions.get(state or 0))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"matrix": None}  # its layout suits this processor

    def __sizeof__(self) -> int:
        return 2 * ENTRY_BYTES * self.observed.stored


@dataclass(frozen=True)
class _Token:
    number: int


class Cluster:
    """A `Home`, whose state is a token. Each thread of a worker has a run of consecutive blocks."""

    room = math.inf

    def __init__(self, client: Client, X: da.Array | Blocks, rank: int, observer: Observer) -> None:
        self.client, self.rank, self.observer = client, rank, observer
        self.X = X if isinstance(X, Blocks) else _in_blocks(X, len(threads_of(client)))
        self.shape = self.X.shape
        self.packing: tuple = ()
        self.numbers, self.tokens = itertools.count(1), weakref.WeakSet[_Token]()
        self.holdings: dict[int, Future] = {}  # by first row
        self.runs: list[list[int]] = []
        self._supply()

    def look(self, function: Callable[[Observations], Any]) -> list[Any]:
        return self._gather(lambda: self._each(partial(_look, function)))

    def on_sample(self, function: Callable[..., Any], *arguments: Any) -> Any:
        def submit() -> list[Future]:
            pieces = self._each(partial(_sample, self.shape[0], self.rank))
            return [self._submit(partial(_on_sample, function, arguments), pieces)]

        return copy.deepcopy(self._gather(submit)[0])

    def pack(self, view: View, dtype: type) -> None:
        self.packing = view, dtype

    def run(
        self, work: Work, state: State, *arguments: Any, raw: bool = False
    ) -> tuple[State, Any]:
        self.tokens.add(moved := _Token(next(self.numbers)))
        visit = self._visitor(work, state, arguments, raw, moved.number)

        def submit() -> list[Future]:
            futures = [self._submit(visit, [self.holdings[at] for at in run]) for run in self.runs]
            while len(futures) > _FAN_IN:
                groups = (futures[at : at + _FAN_IN] for at in range(0, len(futures), _FAN_IN))
                futures = [self._submit(_total, group) for group in groups]
            return futures

        return moved, copy.deepcopy(_total(self._gather(submit)))  # what arrives is read-only

    def weights(self, work: Work, state: State, *arguments: Any, like: NDArray) -> Any:
        """A Dask array on the workers, if X was one."""
        visit = partial(_visit_one, self._visitor(work, state, arguments, False, None))
        if isinstance(self.X, Blocks):
            return np.concatenate(self._gather(lambda: self._each(visit)))
        wait(futures := self._each(visit))
        sizes = zip(futures, self.X.chunks[0], strict=True)
        return da.concatenate([da.from_delayed(W, (n, self.rank), meta=like) for W, n in sizes])

    def exported(self, state: State) -> dict[str, Any]:
        return {}  # W stays on the workers, and is fitted anew as after a loss

    def imported(self, fetch: Callable[[str], NDArray]) -> State:
        return None

    def _visitor(
        self, work: Work, state: State, arguments: tuple, raw: bool, moved: int | None
    ) -> Callable:
        wanted = {token.number for token in self.tokens}
        return partial(
            _visit, work, arguments, self.packing, raw, state and state.number, moved, wanted
        )

    def _submit(self, function: Callable, *arguments: Any, **options: Any) -> Future:
        key = f"partwise-{uuid.uuid4().hex}"
        with warnings.catch_warnings():  # B is large, and must be sent each time all the same
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.submit(function, *arguments, key=key, **options)

    def _each(self, function: Callable) -> list[Future]:
        return [self._submit(function, holding) for holding in self.holdings.values()]

    def _gather(self, submit: Callable[[], list[Future]]) -> list[Any]:
        for _ in range(_MOST_LOSSES if isinstance(self.X, Blocks) else 0):
            try:
                return self.client.gather(submit())
            except CancelledError:  # Dask cannot make again what it was sent
                self._supply()
        return self.client.gather(submit())

    def _supply(self) -> None:
        """Give each thread its share of the rows. Blocks that are there already stay."""
        threads, runs = threads_of(self.client), dict[int, list[int]]()
        for rows, block in self._located():
            thread = (rows.start + rows.stop) * len(threads) // (2 * self.shape[0])
            runs.setdefault(thread, []).append(rows.start)
            if rows.start not in self.holdings or self.holdings[rows.start].status != "finished":
                self.holdings[rows.start] = self._hold(block, rows, threads[thread])
        self.runs = list(runs.values())

    def _hold(self, block: Any, rows: slice, worker: str) -> Future:
        hold = partial(_hold, self.observer[rows])
        if isinstance(self.X, Blocks):
            return self.client.scatter([hold(block)], workers=[worker], hash=False)[0]
        return self._submit(hold, block, workers=[worker], allow_other_workers=True)

    def _located(self) -> Iterator[tuple[slice, Any]]:
        if isinstance(self.X, Blocks):
            return self.X.located()
        ends = np.cumsum([0, *self.X.chunks[0]]).tolist()
        blocks = self.client.compute(list(self.X.to_delayed()[:, 0]))
        return zip(map(slice, ends[:-1], ends[1:]), blocks, strict=True)


def _in_blocks(X: da.Array, threads: int) -> da.Array:
    """Whole rows, in equally many blocks for each thread. Cutting them anew copies all of X."""
    count = threads * math.ceil(min(X.npartitions, X.nbytes / _BLOCK_BYTES) / threads)
    heights = X.chunks[0]
    is_even = len(heights) % threads == 0 and max(heights) <= _UNEVEN * np.mean(heights)
    if is_even and min(heights) and count <= len(heights) <= 2 * count:
        return X.rechunk({1: -1})
    return X.rechunk((math.ceil(X.shape[0] / count), -1))


def _hold(observer: Observer, block: Any) -> Holding:
    return Holding(observer(block))


def _look(function: Callable[[Observations], Any], holding: Holding) -> Any:
    return function(holding.observed)


def _sample(count: int, rank: int, holding: Holding) -> Any:
    return share_of(holding.observed, count, _SAMPLE_ENTRIES, rank)


def _on_sample(function: Callable[..., Any], arguments: tuple, shares: list[Any]) -> Any:
    return function(united(shares), *arguments)


def _visit(
    work: Work,
    arguments: tuple,
    packing: tuple[View, type],
    raw: bool,
    state: int | None,
    moved: int | None,
    wanted: set[int],
    holdings: Sequence[Holding],
) -> Any:
    def figures() -> Iterator[Any]:
        for holding in holdings:
            part = holding.part(*packing, state)
            part = part._replace(observed=packing[0](holding.observed)) if raw else part
            position, figure = work(part, *arguments)
            kept = {number: at for number, at in holding.positions.items() if number in wanted}
            holding.positions = kept | {moved: position} if moved and position else kept
            yield figure

    return _total(figures())


def _visit_one(visit: Callable, holding: Holding) -> Any:
    return visit([holding])


def _total(figures: Any) -> Any:
    return reduce(operator.add, figures)
