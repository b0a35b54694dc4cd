"""Texts that can be looked up by row, in memory or on disk."""

import weakref
from array import array
from collections.abc import Callable, Iterable
from typing import NamedTuple

from partwise.scale.shelf import scratch_file


class Texts(NamedTuple):
    text: Callable[[int], str]
    labels: list[str]
    origin: str


class Spool:
    """As much of a list of texts as is needed here, kept in a scratch file."""

    def __init__(self) -> None:
        self._file, self._starts = scratch_file(), array("q", [0])
        weakref.finalize(self, self._file.close)

    def extend(self, texts: Iterable[str]) -> None:
        self._file.seek(self._starts[-1])
        for text in texts:
            self._starts.append(self._starts[-1] + self._file.write(text.encode()))

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, row: int) -> str:
        self._file.seek(self._starts[row])
        return self._file.read(self._starts[row + 1] - self._starts[row]).decode()


def held(limit: int | None) -> list[str] | Spool:
    """An empty list of texts, which is on disk if there is a memory limit."""
    return [] if limit is None else Spool()


def numbered(count: int) -> list[str]:
    return [str(number) for number in range(1, count + 1)]
