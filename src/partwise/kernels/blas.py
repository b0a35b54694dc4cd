"""The BLAS's threads, which say how many we may use, and which must be left asleep."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = threading.RLock()  # the limit is the process's, so one thread at a time changes it

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def _libraries() -> list[Any]:
    return _loaded("scipy.linalg" in sys.modules)  # it brings a BLAS of its own


@cache
def _loaded(with_scipy: bool) -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def blas_threads() -> list[int]:
    """The limit of each BLAS, which follows OMP_NUM_THREADS, joblib and threadpoolctl."""
    return [library.num_threads for library in _libraries()]


@contextmanager
def serial_blas() -> Iterator[None]:
    """For small calls between kernels: once woken, its threads spin and take our cores."""
    with _lock:
        limits = [(library, library.num_threads) for library in _libraries()]
        try:
            for library, _ in limits:
                library.set_num_threads(1)
            yield
        finally:
            for library, limit in limits:
                library.set_num_threads(limit)
