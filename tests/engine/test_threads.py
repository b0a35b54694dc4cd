"""Sharing a kernel's tasks between more threads than there are cores."""

import numba
import numpy as np
import pytest

from partwise.kernels import threads
from partwise.kernels.board import NUMBER, claimed


@numba.njit(nogil=True)
def tally(board, arrays, rounds, failing_seat):
    visits, seats, sums = arrays
    for task in claimed(board, len(visits)):
        if board[NUMBER] == failing_seat:
            raise ValueError
        visits[task] += 1
        seats[task] = board[NUMBER]
        for i in range(rounds):
            sums[task] = np.sin(sums[task] + i)


def run(monkeypatch, count, tasks, rounds=0, failing_seat=-1):
    monkeypatch.setattr(threads, "thread_limit", lambda: count)
    arrays = np.zeros(tasks, int), np.zeros(tasks, int), np.zeros(tasks)
    threads.run(tally, 1e12, arrays, rounds, failing_seat)
    return arrays


def test_every_task_is_done_once_whatever_the_team(monkeypatch):
    rng = np.random.default_rng(0)
    for count, tasks in rng.integers([1, 0], [7, 40], (300, 2)).tolist():
        visits, seats, _ = run(monkeypatch, count, tasks, rounds=300)
        assert (visits == 1).all() and (seats < count).all()


def test_helpers_take_a_share_of_long_work(monkeypatch):
    _, seats, sums = run(monkeypatch, 3, 60, rounds=300_000)
    assert len(set(seats)) > 1 and np.ptp(sums) == 0


@pytest.mark.parametrize(("seat", "error"), [(0, ValueError), (1, RuntimeError)])
def test_a_failure_on_any_thread_is_raised_and_spoils_no_later_call(monkeypatch, seat, error):
    with pytest.raises(error):
        for _ in range(100):  # until that thread has had a task
            run(monkeypatch, 2, 20, rounds=300_000, failing_seat=seat)
    assert (run(monkeypatch, 2, 20)[0] == 1).all()
