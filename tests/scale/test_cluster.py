import os
import pickle
import signal
import socket

import dask.array as da
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster
from scale.planted import RANK, divergence, in_form, planted

import partwise
from partwise import InputError, factorize
from partwise.scale import checkpoints
from partwise.scale.spread import cluster

X = planted(3000)[0]


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as workers,
        Client(workers) as client,
    ):
        yield client


def test_a_dask_array_with_no_cluster():
    fit = factorize(da.from_array(X, (700, 15)), RANK)
    assert fit.W.chunks[0][0] == 700
    assert fit.loss == pytest.approx(divergence(X, fit.W.compute() @ fit.H, 2))
    assert fit.loss < 1.01 * factorize(X, RANK).loss


@pytest.mark.parametrize(("loss", "form"), [(2, "dense"), (1, "sparse"), (0, "dense"), (2, "gaps")])
def test_workers_reach_the_fit_in_memory(client, loss, form):
    values = in_form(X, form)
    fit = factorize(da.from_array(values, (700, 40), asarray=False), RANK, loss=loss)
    assert isinstance(fit.W, da.Array)
    assert fit.converged
    assert fit.loss == pytest.approx(divergence(values, fit.W.compute() @ fit.H, loss))
    assert fit.loss < 1.01 * factorize(values, RANK, loss=loss).loss


def test_workers_take_weights_and_penalties(client):
    penalties = {"penalty_W": partwise.L2(0.02), "penalty_H": partwise.L1(0.05)}
    options = {"loss": "kl", "weights": 1 / (1 + X), **penalties}
    fit, whole = (factorize(each, RANK, **options) for each in (da.from_array(X, (700, 40)), X))
    assert fit.history[-1] == pytest.approx(whole.history[-1], rel=0.005)


def test_only_statistics_reach_the_client_and_no_history_is_kept(client, monkeypatch):
    gather, sizes, tasks = client.gather, [], []
    monkeypatch.setattr(
        client,
        "gather",
        lambda futures: sizes.extend(map(size_of, found := gather(futures))) or found,
    )
    tall = da.random.default_rng(0).random((200_000, 10), chunks=50_000)
    factorize(
        tall,
        3,
        tol=0,
        max_iter=30,
        callback=lambda *_: tasks.append(len(client.cluster.scheduler.tasks)),
    )
    assert 0 < max(sizes) < 3000
    assert tasks[-1] < tasks[0] + 10


def size_of(result):
    return len(pickle.dumps(result))


def test_sums_go_by_a_tree_on_many_workers(client, monkeypatch):
    options = {"X": da.from_array(X, (100, 40)), "rank": RANK, "tol": 0, "max_iter": 3}
    monkeypatch.setattr(cluster, "threads_of", lambda client: 5 * list(client.nthreads()))
    by_tree = factorize(**options)
    monkeypatch.setattr(cluster, "_FAN_IN", 100)
    assert by_tree.loss == pytest.approx(factorize(**options).loss)


def test_the_estimator_keeps_w_on_the_workers(client):
    model, array = partwise.NMF(RANK), da.from_array(X, (1000, 40))
    array = array[array[:, 0] > -1]  # of unknown length
    W = model.fit_transform(array)
    np.testing.assert_allclose(model.transform(array), W, atol=0.02 * float(W.max()))
    assert isinstance(model.inverse_transform(W), da.Array)


def test_a_bad_entry_on_a_worker_is_named(client):
    with pytest.raises(InputError, match="row 2999, column 0"):
        factorize(da.from_array(np.r_[X[:-1], -X[-1:]], (700, 40)), RANK)


def test_restarts_on_workers_give_the_result_of_one_machine(client):
    options = {"restarts": 3, "loss": "kl", "weights": 1 / (1 + X[:300])}
    fit = factorize(X[:300], RANK, scheduler=client.scheduler.address, **options)
    assert np.array_equal(fit.restart_losses, factorize(X[:300], RANK, **options).restart_losses)


def test_restarts_on_workers_hold_the_same_norms_under_one_elastic_net(client):
    options = {"restarts": 2, "penalty_H": partwise.ElasticNet(1, 1), "max_iter": 20, "tol": 0}
    fit, alone = (factorize(X[:100], RANK, scheduler=each, **options) for each in (client, None))
    assert np.array_equal(fit.restart_losses, alone.restart_losses)
    assert np.array_equal(fit.extras["ridge_W"], alone.extras["ridge_W"])


@pytest.mark.parametrize("source", ["array", "file"])
def test_a_killed_worker_costs_time_and_not_the_answer(client, tmp_path, source):
    client.wait_for_workers(2)
    np.save(path := tmp_path / "x.npy", X)
    victim = next(iter(client.run(os.getpid).values()))

    def kill(iteration, objective):
        if iteration == 4:
            os.kill(victim, signal.SIGKILL)

    data, memory = (path, "4MB") if source == "file" else (da.from_array(X, (700, 40)), None)
    start = np.random.default_rng(0).random((RANK, 40))  # so that the kill falls in mid-descent
    fit = factorize(data, RANK, loss="kl", H=start, memory=memory, scheduler=client, callback=kill)
    assert victim not in client.run(os.getpid).values()
    assert fit.converged
    assert fit.loss == pytest.approx(divergence(X, np.asarray(fit.W) @ fit.H, 1))
    assert fit.loss < 1.002 * factorize(X, RANK, loss="kl", H=start).loss


def test_a_fit_on_workers_resumes(client, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "INTERVAL", 0)
    start = np.random.default_rng(0).random((RANK, 40))
    call = {"X": da.from_array(X, (700, 40)), "rank": RANK, "H": start, "checkpoint": tmp_path}
    with pytest.raises(ZeroDivisionError):
        factorize(**call, callback=lambda iteration, _: not 1 / (iteration - 8))
    with pytest.warns(checkpoints.CheckpointWarning, match="resuming"):
        assert factorize(**call).loss < 1.002 * factorize(X, RANK, H=start).loss


def test_the_command_on_a_scheduler(client, partwise_cli, tmp_path):
    np.save(path := tmp_path / "x.npy", X)
    out = partwise_cli("fit", path, "--rank", RANK, "--scheduler", client.scheduler.address).out
    assert partwise.load(out / "model.npz").loss < 1.01 * factorize(X, RANK).loss


def test_the_cluster_of_the_manual_listens_on_loopback(client):
    processes = [psutil.Process(pid) for pid in (os.getpid(), *client.run(os.getpid).values())]
    sockets = [each for process in processes for each in process.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}


def test_a_scheduler_that_is_not_there(monkeypatch):
    monkeypatch.setattr(cluster, "_PATIENCE", 0.5)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="cannot reach"):
            factorize(X, RANK, scheduler=f"tcp://127.0.0.1:{reserved.getsockname()[1]}")
