"""Blocks and their part of W on disk, visited one at a time within a memory limit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.caching import cached_property
from partwise.data import Observations
from partwise.errors import InputError
from partwise.scale.blocks import ENTRY_BYTES, Blocks, runs_of
from partwise.scale.memory import block_bytes, spare
from partwise.scale.observer import Observer
from partwise.scale.shelf import Shelf, Shelved, scratch_file
from partwise.scale.spread.home import Part, State, View, Work
from partwise.scale.spread.sample import share_of, united
from partwise.solvers.rules import Position

_ROW_COPIES = 12  # of a block's A, with its statistics and their temporaries
_H_BYTES = 60  # for each entry of H: the solver's copies, and then its text
_FEATURE_BYTES = 500  # for sorting by column, for the header and for the report
_LABEL_BYTES, _LETTER_BYTES = 120, 4  # as a string, and as it is written
_LABELS_SEEN = 100


@dataclass(frozen=True)
class _Lazy:
    """An array of a shelved position, mapped only for the moment that it is written out."""

    position: Shelved
    field: int

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray:
        return self.position.get()[self.field]


class Disk:
    """A `Home`, whose state is a list of shelved positions."""

    def __init__(self, blocks: Blocks, rank: int, observer: Observer) -> None:
        self.blocks, self.rank, self.observer, self.shape = blocks, rank, observer, blocks.shape
        self.shelf, self.view = Shelf(), View()
        self.matrices: list[Shelved] = []
        self.room: float = spare(blocks.memory, *_held(blocks, rank))
        # With gaps, each row has a Gram matrix too.
        row_bytes = 4 * (_ROW_COPIES * rank + rank**2 // 2)
        if isinstance(observer.weights, np.ndarray) and observer.weights.shape == self.shape:
            row_bytes += 8 * ENTRY_BYTES * self.shape[1]  # they make even a sparse block dense
        self._most_rows = max(1, 4 * block_bytes(self.room) // row_bytes)

    def look(self, function: Callable[[Observations], Any]) -> list[Any]:
        return list(map(function, self._observed()))

    def on_sample(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(self._sample.get(), *arguments)

    def pack(self, view: View, dtype: type) -> None:
        self.matrices, self.view = [], view
        for block in map(view, self._observed()):
            matrix = block.pack(dtype)
            matrix.T  # noqa: B018  # kept with the matrix, so that columns are sorted only once
            self.matrices.append(self.shelf.put(matrix))

    def run(
        self, work: Work, state: State, *arguments: Any, raw: bool = False
    ) -> tuple[State, Any]:
        moved, total = [], None
        for position, figure in self._visit(work, state, arguments, raw):
            moved.append(position and self.shelf.put(position))
            total = figure if total is None else total + figure
        return moved, total

    def weights(self, work: Work, state: State, *arguments: Any, like: NDArray) -> NDArray:
        """W in memory or, if writing it from there would strain the limit, mapped from a file."""
        shape, parts = (self.shape[0], self.rank), self._visit(work, state, arguments, False)
        if shape[0] * shape[1] * like.itemsize <= self.blocks.memory // 64:
            return np.concatenate([W for _, W in parts])
        with scratch_file() as file:
            for _, W in parts:
                file.write(W.data)
            file.flush()
            return np.memmap(file, like.dtype, "r+", shape=shape)

    def exported(self, state: State) -> dict[str, Any]:
        return {
            f"{name}{number}": _Lazy(position, field)
            for number, position in enumerate(state)
            for field, name in enumerate(Position._fields[:2])
        }

    def imported(self, fetch: Callable[[str], NDArray]) -> State:
        return [
            self.shelf.put(Position(fetch(f"point{number}"), fetch(f"solved{number}")))
            for number in range(len(self.matrices))
        ]

    def _visit(self, work: Work, state: State, arguments: tuple, raw: bool) -> Iterator[tuple]:
        sources = map(self.view, self._observed()) if raw else repeat(None)
        for matrix, at, observed in zip(
            self.matrices, state or repeat(None), sources, strict=False
        ):
            yield work(Part(matrix.get(), at and at.get(), observed), *arguments)

    def _observed(self) -> Iterator[Observations]:
        for rows, block in self.blocks.located():
            if block.shape[1] != self.shape[1]:
                raise InputError(
                    f"the block that starts at row {rows.start} (counted from 0) has"
                    f" {block.shape[1]} columns, and those before it have {self.shape[1]}"
                )
            observer = self.observer[rows]
            runs = [
                slice(start, min(start + self._most_rows, run.stop))
                for run in runs_of(block, 2 * block_bytes(self.room))
                for start in range(run.start, run.stop, self._most_rows)
            ]
            yield from (observer[run](block[run] if len(runs) > 1 else block) for run in runs)

    @cached_property
    def _sample(self) -> Shelved:
        shares, entries = [], 2 * block_bytes(self.room) / ENTRY_BYTES
        for block in self._observed():
            most = min(entries, self._most_rows * block.stored / block.shape[0])
            shares.append(share_of(block, self.shape[0], most, self.rank))
        return self.shelf.put(united(shares))


def _held(blocks: Blocks, rank: int) -> tuple[float, str]:
    """The bytes that stay in memory throughout, and what they are for."""
    count, width = blocks.shape
    of_H = (_H_BYTES * rank + _FEATURE_BYTES) * width + _label_bytes(blocks.column_labels)
    what = f"{width:,} features at rank {rank:,}"
    if (of_rows := _label_bytes(blocks.row_labels)) > of_H / 10:
        what += f", and the labels of {count:,} rows,"
    return of_H + of_rows, what


def _label_bytes(labels: list[str] | None) -> float:
    if not labels:
        return 0.0
    letters = np.mean([len(label) for label in labels[:: 1 + len(labels) // _LABELS_SEEN]])
    return len(labels) * (_LABEL_BYTES + _LETTER_BYTES * float(letters))
