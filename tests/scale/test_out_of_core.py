import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scale.planted import FORMS, RANK, divergence, in_form, planted

import partwise
from partwise import InputError, factorize
from partwise.scale.shelf import Shelf


@pytest.mark.parametrize("loss", [2, 1, 0, 1.5])
@pytest.mark.parametrize("form", FORMS)
def test_blocks_reach_the_fit_in_memory(loss, form):
    X = in_form(planted(3000)[0], form)
    fit, whole = (factorize(X, RANK, loss=loss, memory=memory) for memory in ("4MB", None))
    assert fit.converged
    assert fit.loss == pytest.approx(divergence(X, fit.W @ fit.H, loss), rel=1e-6)
    assert fit.loss < 1.01 * whole.loss
    assert fit.zeros_left_out == whole.zeros_left_out
    np.testing.assert_allclose(np.linalg.norm(fit.H, axis=1), 1)
    assert (np.diff(fit.shares) <= 0).all()


@pytest.mark.parametrize("loss", [2, 1])
def test_blocks_that_differ_in_kind_and_size(loss):
    X, _ = planted(4000)
    X[:1000] = 0
    X[1000:2000] *= 30
    X[3900:, :5] = np.nan
    X[:, -1] = 0
    X[2500, -1] = 50  # a column that the sample misses
    fit = factorize(X, RANK, loss=loss, memory="2MB")
    assert fit.loss < 1.01 * factorize(X, RANK, loss=loss).loss
    assert not fit.W[:1000].any()


def test_unstored_entries_as_gaps():
    X = sp.csr_array(np.nan_to_num(in_form(planted(3000)[0], "gaps")))
    fit, whole = (factorize(X, RANK, unstored="missing", memory=size) for size in ("2MB", None))
    assert fit.loss == pytest.approx(whole.loss, rel=0.01)


def test_an_exact_matrix_is_finished_in_double_precision():
    rng = np.random.default_rng(0)
    X = rng.gamma(0.2, 1, (3000, 2)) @ rng.gamma(0.2, 1, (2, 30))
    fit = factorize(X, 2, memory="4MB", tol=1e-7)
    assert np.linalg.norm(X - fit.W @ fit.H) < 1e-7 * np.linalg.norm(X)


def test_held_components_and_new_rows_from_a_file(tmp_path):
    X, H = planted(3000)
    table = pd.DataFrame(X).add_prefix("band ")
    fit = factorize(table, RANK, H=H[:1], hold_H=True, memory="2MB")
    assert np.array_equal(fit.H[0], H[0])
    assert fit.loss < 1.01 * factorize(X, RANK, H=H[:1], hold_H=True).loss
    table.iloc[:, ::-1].to_csv(tmp_path / "reordered.csv")
    W = fit.transform(tmp_path / "reordered.csv", memory="2MB")
    np.testing.assert_allclose(W, fit.transform(X), atol=1e-3 * W.max())


def test_the_estimator_takes_a_path(tmp_path):
    X = planted(3000)[0].astype(np.float32)
    np.save(path := tmp_path / "x.npy", X)
    model = partwise.NMF(RANK, restarts=2)
    W = model.fit_transform(path, memory="2MB")
    assert W.dtype == np.float32
    assert model.reconstruction_err_ == pytest.approx(
        np.linalg.norm(X - W @ model.components_), 1e-4
    )
    np.testing.assert_allclose(model.transform(path), W, atol=0.02 * W.max())


def test_neither_x_nor_w_is_held_in_memory(tmp_path):
    np.save(path := tmp_path / "x.npy", planted(200_000, columns=12)[0])
    factorize(np.load(path)[:20_000], RANK, memory="3MB", max_iter=2, tol=0)  # loads the kernels
    tracemalloc.start()
    fit = factorize(path, RANK, memory="3MB", max_iter=3, tol=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3e6 < fit.W.nbytes < path.stat().st_size


def test_what_cannot_be_done_in_blocks_is_refused():
    X, _ = planted(100)
    with pytest.raises(InputError, match="Unimodal on W or a given W"):
        factorize(X, 2, memory="1MB", W=X[:, :2], penalty_W=partwise.Unimodal())
    with pytest.raises(InputError, match=r"at least \d+MB"):
        factorize(np.ones((5, 50_000)), 3, memory="1MB")


def test_labels_count_against_the_limit():
    table = pd.DataFrame(planted(20_000, columns=5)[0])
    with pytest.raises(
        InputError, match=r"labels of 20,000 rows, need .* at least \dMB"
    ) as refusal:
        factorize(table, 2, memory="2MB")
    enough = str(refusal.value).split("at least ")[1].split(",")[0]
    assert factorize(table, 2, memory=enough, tol=0.1).row_labels[-1] == "19999"


def test_a_shelf_reuses_room_only_once_nothing_sees_it():
    shelf = Shelf()
    in_use = shelf.put(np.ones(1000)).get()
    for _ in range(20):
        shelf.put(np.zeros(1000))
    assert in_use.all()
    assert shelf.file.seek(0, 2) < 3 * 2**16


def test_the_command_with_a_w_too_tall_for_the_limit(tmp_path, partwise_cli):
    X = planted(30_000, columns=12)[0]
    np.save(path := tmp_path / "x.npy", X)
    out = partwise_cli("fit", path, "--rank", RANK, "--memory", "3MB", "--tol", 0.01).out
    fit, written = partwise.load(out / "model.npz"), partwise.read(out / "W.csv")
    assert np.array_equal(written.values, fit.W)
    assert written.row_labels[-1] == "30000"
    report = (out / "report.html").read_text()
    assert f"{100 * np.linalg.norm(X - fit.W @ fit.H) / np.linalg.norm(X):.3g}%" in report
    assert "sample in 6" in report
