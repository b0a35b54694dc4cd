import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

import partwise
from partwise.cli import main
from partwise.cli.commands import fit as fit_command
from partwise.models import MODELS
from partwise.report import residuals

GENERATOR = np.random.default_rng(0)
TRUE_W = GENERATOR.random((30, 3)) * (GENERATOR.random((30, 3)) < 0.7) + 0.01
TRUE_H = np.kron(np.eye(3), np.ones(4)) + 0.1 * GENERATOR.random((3, 12))
X = pd.DataFrame(TRUE_W @ TRUE_H, [f"s{n}" for n in range(30)], [f"f{n}" for n in range(12)])
NOISY = X + 0.02 * GENERATOR.random(X.shape)


@pytest.fixture
def saved(tmp_path):
    def save(frame, name="x.csv"):
        frame.to_csv(tmp_path / name)
        return tmp_path / name

    return save


def factors(run):
    return (pd.read_csv(run.out / name, index_col=0) for name in ("W.csv", "H.csv"))


def product(run):
    W, H = factors(run)
    return W @ H


def printed_error(run):
    return float(re.search(r"relative error (\S+)%", run.stdout)[1])


def text_of(page):
    return page.find_element("tag name", "body").text


@pytest.mark.parametrize("loss", ["frobenius", "kl", "is", "0.5"])
def test_a_table_with_a_gap_is_fitted_with_its_labels(loss, saved, partwise_cli):
    gappy = X.copy()
    gappy.loc["s3", "f5"] = np.nan
    run = partwise_cli("fit", saved(gappy), "--rank", 3, "--loss", loss)
    pd.testing.assert_frame_equal(product(run), X, atol=0.02, check_names=False)
    beta = {"frobenius": 2, "kl": 1, "is": 0}.get(loss, 0.5)
    assert partwise.load(run.out / "model.npz").settings["loss"] == beta


def test_an_earlier_fit_is_named_by_its_model_or_its_folder(saved, partwise_cli):
    first = partwise_cli("fit", saved(NOISY), "--rank", 3)
    W, H = factors(first)
    turned = saved(NOISY.iloc[:, ::-1])
    start = "fit", turned, "--rank", 3, "--H", first.out / "model.npz", "--hold-H"
    _, held = factors(partwise_cli(*start, "all"))
    pd.testing.assert_frame_equal(held[H.columns], H)
    assert "component 4, but --H has 3" in partwise_cli(*start, "4", fails=True).stderr
    placed = partwise_cli("transform", first.out, turned)
    pd.testing.assert_frame_equal(pd.read_csv(placed.out / "W.csv", index_col=0), W, atol=0.01)


def test_the_report_points_at_the_outlier(saved, partwise_cli, open_report):
    spoilt = NOISY.rename(index={"s7": "<b>odd</b>"})
    spoilt.loc["<b>odd</b>", "f2"] += 1
    run = partwise_cli("fit", saved(spoilt), "--rank", 3, "--restarts", 3)
    page = open_report(run.out / "report.html")
    headings = [heading.text for heading in page.find_elements("tag name", "h2")]
    assert headings == ["Components", "Weights", "Residuals", "Convergence", "Settings"]
    worst = page.find_elements("css selector", "#section-3 tbody tr:first-child td:first-child")
    assert [cell.text for cell in worst] == ["<b>odd</b>", "f2"]
    error = np.linalg.norm(spoilt - product(run)) / np.linalg.norm(spoilt)
    assert f"{100 * error:.3g}%" in run.stdout
    assert f"{100 * error:.3g}%" in text_of(page)
    assert "of 3 restarts" in text_of(page)


def test_the_example_needs_no_file_and_shows_pictures(partwise_cli, open_report):
    run = partwise_cli("fit", "--example", "digits", "--rank", 6)
    assert product(run).shape == (1797, 64)
    assert (
        len(open_report(run.out / "report.html").find_elements("css selector", ".gallery img")) == 6
    )


def test_a_weight_of_zero_hides_an_entry(saved, partwise_cli):
    spoilt, weights = X.copy(), X * 0 + 1
    spoilt.loc["s3", "f5"], weights.loc["s3", "f5"] = 100, 0
    run = partwise_cli("fit", saved(spoilt), "--rank", 3, "--weights", saved(weights, "w.csv"))
    np.testing.assert_allclose(product(run), X, atol=0.02)


def test_unstored_entries_can_be_missing(tmp_path, partwise_cli):
    io.mmwrite(tmp_path / "x.mtx", sparse.coo_array([[1, 1, 1], [1, 1, 0], [1, 0, 0]]))
    run = partwise_cli("fit", tmp_path / "x.mtx", "--rank", 1, "--unstored", "missing")
    np.testing.assert_allclose(product(run), 1, atol=0.01)


def test_an_array_is_chosen_by_name(tmp_path, partwise_cli):
    io.savemat(tmp_path / "x.mat", {"first": np.ones((30, 12)), "second": X.to_numpy().T})
    run = partwise_cli("fit", tmp_path / "x.mat", "--rank", 3, "--array", "second", "--transpose")
    np.testing.assert_allclose(product(run), X, atol=0.02)


def test_a_known_component_is_held_whatever_its_column_order(saved, partwise_cli):
    known = pd.DataFrame(TRUE_H[:1], ["known"], X.columns)
    path = saved(known.iloc[:, ::-1], "known.csv")
    run = partwise_cli("fit", saved(X), "--rank", 3, "--H", path, "--hold-H", "1")
    assert partwise.load(run.out / "model.npz").H[0].tolist() == TRUE_H[0].tolist()
    np.testing.assert_allclose(product(run), X, atol=0.02)


def test_the_options_reach_the_engine(saved, partwise_cli):
    words = "--solver mu --start random --restarts 2 --max-iter 7 --tol 0 --seed 5".split()  # noqa: SIM905
    run = partwise_cli("fit", saved(NOISY), "--rank", 2, *words)
    expected = partwise.factorize(
        NOISY, 2, solver="mu", start="random", restarts=2, max_iter=7, tol=0, seed=5
    )
    np.testing.assert_allclose(partwise.load(run.out / "model.npz").H, expected.H, rtol=1e-5)


def test_a_constraint_is_applied(saved, partwise_cli):
    W, _ = factors(partwise_cli("fit", saved(NOISY), "--rank", 3, "--penalty-W", "sum-to-one"))
    np.testing.assert_allclose(W.sum(axis=1), 1, atol=1e-5)


def test_the_rank_is_chosen_and_tested(saved, partwise_cli, open_report):
    run = partwise_cli("fit", saved(NOISY), "--rank", "1:5", "--consensus", 4, "--bootstrap", 8)
    W, _ = factors(run)
    assert W.shape == (30, 3)
    assert pd.read_csv(run.out / "rank_survey.csv")["rank"].tolist() == [1, 2, 3, 4, 5]
    assert set(pd.read_csv(run.out / "clusters.csv")["cluster"]) == {1, 2, 3}
    lower, upper = (
        pd.read_csv(run.out / f"H_{end}.csv", index_col=0) for end in ("lower", "upper")
    )
    assert (lower <= upper).all(axis=None)
    text = text_of(open_report(run.out / "report.html"))
    assert all(heading in text for heading in ["Choosing the rank", "Consensus", "Bootstrap"])


@pytest.mark.parametrize("model", MODELS)
def test_every_model_fits_reports_and_transforms(model, saved, partwise_cli, open_report):
    counts = (100 * (X @ X.T if model == "symmetric" else X)).round()
    own = ["--set", "width=2"] if model == "convolutive" else []
    fitted = partwise_cli("fit", saved(counts), "--rank", 3, "--model", model, *own)
    assert partwise.load(fitted.out / "model.npz").model == model
    assert model in text_of(open_report(fitted.out / "report.html"))
    placed = partwise_cli("transform", fitted.out / "model.npz", saved(counts))
    errors = map(printed_error, [fitted, placed])
    assert max(errors) < (50 if model == "orthogonal" else 15)


def test_new_samples_are_matched_by_column_name(saved, partwise_cli, open_report):
    fitted = partwise_cli("fit", saved(X), "--rank", 3, "--loss", "kl")
    W, _ = factors(fitted)
    model, new = fitted.out / "model.npz", X.iloc[5:9, ::-1].assign(unknown=1.0)
    run = partwise_cli("transform", model, saved(new, "new.csv"))
    pd.testing.assert_frame_equal(pd.read_csv(run.out / "W.csv", index_col=0), W[5:9], atol=0.01)
    assert "unknown" in run.stderr
    assert "s5" in text_of(open_report(run.out / "report.html"))
    assert (
        "'f3'" in partwise_cli("transform", model, saved(X.drop(columns="f3")), fails=True).stderr
    )


def test_a_memory_limit_gives_the_same_fit_and_report(saved, tmp_path, partwise_cli):
    tall = pd.concat([NOISY] * 100, ignore_index=True)
    whole = partwise_cli("fit", saved(tall), "--rank", 3)
    limited = partwise_cli("fit", saved(tall), "--rank", "2:4", "--memory", "1MB")
    assert "a random" in (limited.out / "report.html").read_text()
    turned = saved(tall.iloc[:, ::-1], "turned.csv")
    placed = partwise_cli("transform", whole.out / "model.npz", turned, "--memory", "1MB")
    errors = [printed_error(run) for run in (whole, limited, placed)]
    assert errors == pytest.approx([errors[0]] * 3, rel=0.01)


def test_weights_apply_under_a_memory_limit(saved, partwise_cli):
    tall = pd.concat([NOISY] * 100, ignore_index=True)
    weights = 0 * tall + 1
    tall.iloc[-1], weights.iloc[-1] = 1000 * tall.iloc[0] ** 3, 0
    words = "fit", saved(tall), "--rank", 3, "--weights", saved(weights, "weights.csv")
    whole, limited = partwise_cli(*words), partwise_cli(*words, "--memory", "1MB")
    assert printed_error(limited) == pytest.approx(printed_error(whole), rel=0.05)


def test_the_error_of_new_samples_with_gaps_under_plsa(saved, partwise_cli):
    model = partwise_cli("fit", saved(X), "--rank", 3, "--model", "plsa").out
    gappy = X.assign(f0=np.nan, f5=np.nan)
    assert printed_error(partwise_cli("transform", model, saved(gappy))) < 1


def test_a_cluster_surveys_and_fits(saved, partwise_cli):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, processes=False, **local) as cluster:
        words = ["--rank", "2:4", "--scheduler", cluster.scheduler_address]
        run = partwise_cli("fit", saved(NOISY), *words)
        assert cluster.scheduler.n_tasks > 0
    np.testing.assert_allclose(product(run), NOISY, atol=0.03)


def test_a_device_is_used(saved, partwise_cli):
    pytest.importorskip("torch")
    run = partwise_cli("fit", saved(X), "--rank", 3, "--device", "cpu")
    np.testing.assert_allclose(product(run), X, atol=0.02)
    assert (
        "nowhere"
        in partwise_cli("fit", saved(X), "--rank", 3, "--device", "nowhere", fails=True).stderr
    )


def test_ctrl_c_keeps_the_fit_so_far_and_a_rerun_resumes(saved, partwise_cli, monkeypatch, capsys):
    def interrupt(iteration, objective):
        if iteration == 5:
            raise KeyboardInterrupt

    path = saved(NOISY)
    words = ["fit", str(path), "--rank", "3", "--out", str(out := path.parent / "out")]
    with monkeypatch.context() as patch:
        patch.setattr(fit_command, "factorize", partial(partwise.factorize, callback=interrupt))
        assert main(words) == 130
    assert partwise.load(out / "model.npz").interrupted
    assert "resuming" in partwise_cli(*words).stderr
    assert partwise.load(out / "model.npz").converged
    assert not (out / fit_command.CHECKPOINT).exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--model semi --memory 1GB", "--memory is for plain NMF"),
        ("--model semi --loss kl", "no option loss"),
        ("--set width=2", "name that with --model"),
        ("--consensus 5 --restarts 2", "takes no --restarts"),
        ("--consensus 5 --memory 1GB", "all of it at once"),
        ("--image 5x5", "no picture of 5x5"),
        ("--loss cubic", "unknown loss"),
        ("--memory lots", "such as 500MB"),
    ],
)
def test_options_that_cannot_work_get_a_message(words, message, saved, partwise_cli):
    assert message in partwise_cli("fit", saved(X), "--rank", 3, *words.split(), fails=True).stderr


def test_a_failed_rerun_leaves_the_results_and_names_the_entry(saved, partwise_cli):
    out = partwise_cli("fit", saved(X), "--rank", 3).out
    before = {path.name: path.read_bytes() for path in out.iterdir()}
    negative = X.copy()
    negative.loc["s3", "f5"] = -0.01
    run = partwise_cli("fit", saved(negative), "--rank", 2, "--out", out, fails=True)
    assert "'s3', column 'f5'" in run.stderr
    assert {path.name: path.read_bytes() for path in out.iterdir()} == before
    partwise_cli("fit", saved(negative), "--rank", 2, "--out", out, "--allow-negative")
    assert partwise.load(out / "model.npz").rank == 2


@pytest.mark.parametrize("weights_shape", [None, (30, 1), (1, 12), (30, 12)])
@pytest.mark.parametrize("storage", ["dense", "zero", "missing"])
def test_residuals_match_the_whole_product(storage, weights_shape, monkeypatch):
    monkeypatch.setattr(residuals, "BLOCK_ENTRIES", 100)
    generator = np.random.default_rng(1)
    values = NOISY.to_numpy() * (generator.random(X.shape) < 0.6)
    values[2, 3] = np.nan
    weights = weights_shape and generator.random(weights_shape)
    settings = {"unstored": "missing"} if storage == "missing" else {}
    fit = partwise.Factorization(TRUE_W, TRUE_H, 0.0, True, np.zeros(1), settings=settings)
    given = values if storage == "dense" else sparse.csr_array(values)
    measured = residuals.residuals_of(given, fit, weights=weights)

    counted = (1 if weights is None else weights) * ((values != 0) | (storage != "missing"))
    squares = counted * np.stack([values - TRUE_W @ TRUE_H, values]) ** 2
    for found, axis in [(measured.rows, 2), (measured.columns, 1)]:
        expected = np.nansum(squares, axis=axis)
        np.testing.assert_allclose(found / found.sum(), expected / expected.sum(), atol=1e-12)


def test_a_rank_above_the_size_of_the_data_gets_a_warning(saved, partwise_cli):
    small = saved(X.iloc[:3])
    assert "Rank 5 is above 3" in partwise_cli("fit", small, "--rank", 5).stderr
    assert not partwise_cli("fit", small, "--rank", 2).stderr
