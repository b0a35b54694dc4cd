"""When pages of memory go back to the system: soon for a mapped file, and not within a fit."""

import mmap
from collections.abc import Iterator

import numpy as np


def row_runs(array: np.ndarray, entries: int) -> Iterator[slice]:
    """Runs of rows with about this many entries. Each is let go before the next."""
    step = max(1, entries * len(array) // max(array.size, 1))
    for start in range(0, len(array), step):
        yield slice(start, start + step)
        let_go(array)


def let_go(array: np.ndarray) -> None:
    """Give back the pages of a mapped array. They return from the file when they are next read."""
    is_shared = isinstance(array, np.memmap) and array.mode != "c"
    if is_shared and isinstance(array.base, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        array.base.madvise(mmap.MADV_DONTNEED)


def keep_freed_memory(size: int) -> None:
    """Have the C library reuse blocks of this many bytes, and not return them to the system.

    glibc keeps freed memory up to twice the largest block that it has seen freed, if that is under
    32 MB. Otherwise each iteration pays for fresh pages, which can take as long as its work.
    """
    np.empty(min(size, 31 << 20), np.uint8)
