"""Runs one kernel on several threads.

Each task writes its own outputs, so the result does not depend on the number of threads. Numba's
own `parallel=True` is unsafe under threads or fork, and a pool of futures wakes too slowly for
calls this short: our helpers spin briefly before they sleep.
"""

import os
import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import config

from partwise.kernels.blas import blas_threads
from partwise.kernels.board import BOARD, FAILED, MOST_THREADS, SEAT, THREADS, close, serve
from partwise.kernels.memory import aligned

WORK_PER_THREAD = 500_000  # multiply-adds: some 10 microseconds, the cost of moving the data


class _Team:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.board = aligned((BOARD,), np.int64)
        self.board[:] = 0
        self.alarms: list[threading.Event] = []  # of helpers 1, 2, ...
        self.wanted = 0  # helpers, while a call lasts
        self.lent: tuple = ()  # the arguments that they may be reading

    def run(self, function: Callable[..., None], arguments: tuple, helpers: int) -> None:
        while len(self.alarms) < helpers:
            self._hire()
        self._settle()  # an interrupt may have cut the last call's wait short
        self.lent, self.wanted, self.board[THREADS] = arguments, helpers, helpers + 1
        try:
            for alarm in self.alarms[:helpers]:
                if not alarm.is_set():
                    alarm.set()
            function(self.board, *arguments)
        finally:
            self._settle()
        if self.board[FAILED]:
            self.board[FAILED] = 0
            raise RuntimeError(f"{function.__name__} failed on another thread")

    def _settle(self) -> None:
        """Wait for any helper that is still at work, and only then let go of its arrays."""
        self.wanted = 0
        while self.board[THREADS]:
            time.sleep(1e-5)
            close(self.board)
        self.lent = ()

    def _hire(self) -> None:
        number = len(self.alarms) + 1
        if number == 1:  # they are loaded on this thread, where a failure can be seen
            serve(self.board, number)
            close(self.board)
        self.alarms.append(threading.Event())
        threading.Thread(target=self._help, args=(number,), name="partwise", daemon=True).start()

    def _help(self, number: int) -> None:
        alarm = self.alarms[number - 1]
        while True:
            serve(self.board, number)
            alarm.clear()
            if number > self.wanted:
                alarm.wait()


_team = _Team()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_team.__init__)  # type: ignore[misc]


def thread_limit() -> int:
    return min(config.NUMBA_NUM_THREADS, MOST_THREADS, *blas_threads())


def run(function: Callable[..., None], work: float, *arguments: Any) -> None:
    """Call `function(board, *arguments)` on as many threads as `work` multiply-adds can pay for."""
    threads = int(work // WORK_PER_THREAD)
    if threads > 1 and (threads := min(threads, thread_limit())) > 1 and not _team.lock.locked():
        with _team.lock:
            _team.run(function, arguments, threads - 1)
    else:  # a second caller works alone too
        function(np.zeros(SEAT, np.int64), *arguments)
