"""Delays on a planted network: hosts on a plane, each with access delays of its own."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from partwise.applications.latency import latency
from partwise.errors import InputError
from partwise.kernels.entries import model_at

N = 70
HOSTS = [f"h{number}" for number in range(N)]


def network(hosts=N, *, symmetric=True):
    rng = np.random.default_rng(0)
    places = rng.random((hosts, 2)) * 100
    up, down = rng.exponential(15, (2, hosts)) + 1
    delays = cdist(places, places) + up[:, None] + (up if symmetric else down)
    np.fill_diagonal(delays, 0)
    return delays


def sampled(delays, share=0.4):
    shown = np.triu(np.random.default_rng(1).random(delays.shape) < share)
    return np.where(shown | shown.T | (delays == 0), delays, np.nan)


def error(predicted, truth, given):
    hidden = np.isnan(given)
    return np.median(np.abs(predicted[hidden] / truth[hidden] - 1))


@pytest.mark.parametrize("symmetric", [True, False])
def test_completion_and_its_own_estimate_of_the_error(symmetric):
    truth = network(symmetric=symmetric)
    given = sampled(truth)
    found = latency(given)
    actual = error(found.completed, truth, given)
    assert actual < 0.06
    assert 0.6 * actual < np.median(found.held_out.errors) < 2 * actual
    assert np.median(found.held_out.baseline_errors) > 3 * actual
    assert error(found.outgoing @ found.incoming.T, truth, given) < 1.2 * actual
    assert min(found.outgoing.min(), found.incoming.min()) >= 0
    assert_array_equal(found.completed[np.isfinite(given)], given[np.isfinite(given)])
    assert found.symmetric == symmetric == np.allclose(found.completed, found.completed.T)


def test_held_out_error_is_not_flattered_by_the_way_back():
    noise = np.triu(np.random.default_rng(0).lognormal(0, 1, (40, 40)), 1)
    assert np.median(latency(noise + noise.T).held_out.errors) > 0.4


def test_a_few_wild_delays_do_little_harm():
    truth = network()
    given = sampled(truth)
    wild = np.where(np.random.default_rng(2).random(truth.shape) < 0.05, 30 * given, given)
    assert error(latency(wild).completed, truth, given) < 0.08


def test_units_and_storage_do_not_matter():
    given = sampled(network(30), 0.6)
    expected = latency(given).completed
    assert_allclose(latency(given / 1024).completed * 1024, expected, rtol=1e-4)
    assert_array_equal(latency(sparse.csr_array(np.nan_to_num(given))).completed, expected)


def test_one_triangle_serves_both_ways():
    truth = network(20)
    assert_allclose(latency(np.where(np.tri(20), np.nan, truth)).completed, truth)


def test_new_hosts_are_placed_from_a_few_landmarks():
    truth = network(90, symmetric=False)
    found = latency(sampled(truth[:N, :N], 0.6))
    there, back = truth[N:, :N].copy(), truth[:N, N:].T.copy()
    there[:, 10:] = back[:, 10:] = np.nan
    placed = found.place(there, back)
    assert error(placed.to_hosts, truth[N:, :N], there) < 0.08
    assert error(placed.from_hosts, truth[:N, N:].T, back) < 0.08
    named = [pd.DataFrame(way, columns=found.hosts).rename("n{}".format) for way in (there, back)]
    assert_allclose(found.place(named[0], named[1][::-1]).from_hosts, placed.from_hosts)
    alone = found.place({host + 1: there[0, host] for host in range(10)})
    assert_allclose(alone.to_hosts[0], placed.to_hosts[0], rtol=0.02)
    with pytest.raises(InputError, match="not among the known hosts: nobody"):
        found.place({"nobody": 3})


def test_a_misspelt_host_is_noticed():
    given = pd.DataFrame(network(8) + 1, HOSTS[:8], ["hO", *HOSTS[1:8]])
    with pytest.warns(UserWarning, match="separate hosts: h0, hO"):
        latency(given)


def test_choosing_the_rank():
    assert latency(sampled(network(40), 0.7), [1, 8]).rank == 8


def test_what_is_doubtful_is_said():
    given = network(21)
    given[:10, 10:] = given[10:, :10] = given[20] = given[:, 20] = np.nan
    given[0, 1], given[1, 2] = -1, np.inf
    with pytest.warns(UserWarning) as caught:
        completed = latency(given).completed
    said = " ".join(str(warning.message) for warning in caught)
    for words in ("2 delays are zero, negative or infinite", "Never measured", "joins 2 groups"):
        assert words in said
    assert (completed + np.eye(21) > 0).all() and np.isfinite(completed).all()


@pytest.mark.parametrize(
    ("delays", "rank", "message"),
    [
        (np.ones((6, 3)), None, "must be square"),
        (np.ones((3, 3)), None, "only 3 pairs"),
        (np.ones((6, 6)), 7, "6 at most"),
        (sparse.csr_array((20_000, 20_000)), None, "the limit is 10,000"),
        (pd.DataFrame(np.ones((6, 6)), list("aabcde"), list("abcdef")), None, "more than once: a"),
        (pd.DataFrame(np.ones((6, 6)), list("uvwxyz"), list("abcdef")), None, "different hosts"),
    ],
)
def test_bad_input(delays, rank, message):
    with pytest.raises(InputError, match=message):
        latency(delays, rank)


@pytest.mark.parametrize("rank", [1, 16, 17, 40])
def test_the_model_at_stored_entries(rank):
    rng = np.random.default_rng(0)
    A, B = rng.random((rank, 33)), rng.random((rank, 5))
    pattern = sparse.random_array((33, 5), density=0.4, format="csr", rng=rng)
    found = model_at(A, B, pattern.indptr, pattern.indices)
    assert_allclose(found, (A.T @ B)[pattern.nonzero()], rtol=1e-5)


def test_command(tmp_path, partwise_cli, open_report):
    truth = network(symmetric=False)
    given = pd.DataFrame(sampled(truth), HOSTS, HOSTS)
    given.iloc[:-1, -2::-1].to_csv(tmp_path / "rtt.csv")  # the columns in another order
    pd.DataFrame(truth[-1:, :12], ["<b>new</b>"], HOSTS[:12]).to_csv(tmp_path / "new.csv")
    out = partwise_cli("latency", tmp_path / "rtt.csv", "--place", tmp_path / "new.csv").out
    completed = pd.read_csv(out / "completed.csv", index_col=0)
    assert list(completed.index) == list(completed.columns) == HOSTS[:-1]
    assert error(completed.to_numpy(), truth[:-1, :-1], given.to_numpy()[:-1, :-1]) < 0.06
    placed = pd.read_csv(out / "placed_to.csv", index_col=0).to_numpy()
    assert np.median(np.abs(placed / truth[-1, :-1] - 1)) < 0.1
    assert pd.read_csv(out / "outgoing.csv", index_col=0).index[-1] == "<b>new</b>"
    text = open_report(out / "report.html").find_element("tag name", "body").text
    assert "Sender's median" in text and "<b>new</b>" in text


def test_hosts_are_placed_in_a_saved_model_as_in_the_first_run(tmp_path, partwise_cli):
    truth = network(25)
    pd.DataFrame(sampled(truth[:-1, :-1], 0.7), HOSTS[:24], HOSTS[:24]).to_csv(tmp_path / "rtt.csv")
    pd.DataFrame(truth[-1:, :8], ["new"], HOSTS[:8]).to_csv(tmp_path / "new.csv")
    first = partwise_cli("latency", tmp_path / "rtt.csv", "--place", tmp_path / "new.csv").out
    expected = pd.read_csv(first / "placed_to.csv", index_col=0)
    later = partwise_cli("latency", "--model", first / "model.npz", "--place", tmp_path / "new.csv")
    assert_allclose(pd.read_csv(later.out / "placed_to.csv", index_col=0), expected)
    assert np.median(np.abs(expected / truth[-1, :-1] - 1)) < 0.15


def test_a_long_table_gives_the_same(tmp_path, partwise_cli):
    given = pd.DataFrame(sampled(network(25), 0.6), HOSTS[:25], HOSTS[:25])
    given.to_csv(tmp_path / "wide.csv")
    given.stack().dropna().rename_axis(["from", "to"]).rename("ms").to_csv(tmp_path / "long.csv")
    wide, long = (partwise_cli("latency", tmp_path / name).out for name in ("wide.csv", "long.csv"))
    assert (wide / "completed.csv").read_bytes() == (long / "completed.csv").read_bytes()
