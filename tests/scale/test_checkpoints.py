import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from scale.planted import RANK, planted

import partwise
from partwise import InputError, factorize
from partwise.scale import checkpoints
from partwise.scale.checkpoints import CheckpointWarning

X = planted(1500)[0]


class Crash(Exception):
    pass


@pytest.fixture(autouse=True)
def at_every_step(monkeypatch):
    monkeypatch.setattr(checkpoints, "INTERVAL", 0)
    monkeypatch.setattr(checkpoints, "_TIME_SHARE", 1)


def crash(folder, after, data=X, error=Crash, **options):
    steps = iter(range(after))

    def stop(iteration, objective):
        if next(steps, None) is None:
            raise error

    if error is KeyboardInterrupt:
        assert factorize(data, RANK, checkpoint=folder, callback=stop, **options).interrupted
    else:
        with pytest.raises(Crash):
            factorize(data, RANK, checkpoint=folder, callback=stop, **options)
    return {path: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"loss": "kl", "restarts": 2},
        {"loss": "is", "memory": "2MB"},
        {"memory": "2MB", "tol": 0, "max_iter": 30},
        {"solver": "mu", "tol": 0, "max_iter": 30},
        {"penalty_H": partwise.L1(0.05), "weights": 1 / (1 + X)},
        {"penalty_H": partwise.L1(0.05), "weights": 1 / (1 + X), "memory": "2MB"},
        {"H": planted(1)[1], "hold_H": True, "loss": "kl"},
    ],
)
def test_a_resumed_fit_is_the_same_fit(tmp_path, monkeypatch, options):
    steps = []
    whole = factorize(X, RANK, callback=lambda *_: steps.append(1), **options)
    done = len(steps) * 2 // 3
    crash(tmp_path / "state", done, **options)
    computed, step = [], checkpoints.Leg.save
    monkeypatch.setattr(checkpoints.Leg, "save", lambda *given: computed.append(step(*given)))
    with pytest.warns(CheckpointWarning, match="resuming"):
        resumed = factorize(X, RANK, checkpoint=tmp_path / "state", **options)
    assert len(computed) == len(steps) - done - 1
    assert np.array_equal(resumed.W, whole.W)
    assert np.array_equal(resumed.history, whole.history)
    assert not (tmp_path / "state").exists()


def test_a_fit_on_a_device_resumes(tmp_path):
    pytest.importorskip("torch")
    crash(tmp_path, 5, device="cpu", loss="kl")
    with pytest.warns(CheckpointWarning, match="resuming"):
        resumed = factorize(X, RANK, device="cpu", loss="kl", checkpoint=tmp_path)
    assert np.array_equal(resumed.H, factorize(X, RANK, device="cpu", loss="kl").H)


def test_ctrl_c_keeps_the_checkpoint(tmp_path):
    assert crash(tmp_path, 5, error=KeyboardInterrupt)


@pytest.mark.parametrize("memory", [None, "2MB"])
@pytest.mark.parametrize(
    "change", [{"X": X + np.eye(1500, 40, -1460)}, {"loss": "kl"}, {"seed": 1}, {"rank": 3}]
)
def test_a_checkpoint_of_something_else_is_not_used(tmp_path, memory, change):
    short = {"memory": memory, "max_iter": 6, "tol": 0}
    crash(tmp_path, 3, **short)
    call = {"X": X, "rank": RANK} | short | change
    with pytest.warns(CheckpointWarning, match="other data or settings"):
        fit = factorize(**call, checkpoint=tmp_path)
    assert np.array_equal(fit.H, factorize(**call).H)


def test_a_damaged_checkpoint_is_made_again(tmp_path):
    for path, data in crash(tmp_path, 5, start="random").items():
        path.write_bytes(data[:5000] + b"damage" + data[5006:])
    with pytest.warns(CheckpointWarning) as told:
        fit = factorize(X, RANK, checkpoint=tmp_path, start="random")
    assert "cannot be used" in str(told[-1].message)
    assert np.array_equal(fit.H, factorize(X, RANK, start="random").H)


def test_bad_input_leaves_the_checkpoint_whole(tmp_path):
    saved = crash(tmp_path, 3, memory="2MB")
    with pytest.raises(InputError, match="row 1499"):
        factorize(np.r_[X[:-1], -X[-1:]], RANK, memory="2MB", checkpoint=tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == saved


KILLED = """
import sys, time, partwise
from partwise.scale import checkpoints
checkpoints.INTERVAL, checkpoints._TIME_SHARE = 0, 1  # so that most kills fall in a write
def tell(iteration, objective):
    print(iteration, flush=True)
options = {"loss": "kl", "memory": "2MB", "tol": 0, "max_iter": 150}
partwise.factorize("x.npy", 4, checkpoint="state", callback=tell, **options)
time.sleep(60)
"""


def test_kills_cost_nothing_but_time(tmp_path):
    np.save(tmp_path / "x.npy", X)
    for iteration, delay in [(10, 0.001), (40, 0.004)]:
        with subprocess.Popen(
            [sys.executable, "-c", KILLED], cwd=tmp_path, stdout=subprocess.PIPE
        ) as run:
            assert any(int(line) == iteration for line in run.stdout)
            time.sleep(delay)
            run.kill()
        assert run.returncode == -signal.SIGKILL
    options = {"loss": "kl", "memory": "2MB", "tol": 0, "max_iter": 150}
    with pytest.warns(CheckpointWarning, match="resuming"):
        resumed = factorize(tmp_path / "x.npy", 4, checkpoint=tmp_path / "state", **options)
    assert resumed.loss == factorize(tmp_path / "x.npy", 4, **options).loss
    assert not (tmp_path / "state").exists()
