import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse
from sklearn.metrics import adjusted_rand_score as agreement

from partwise import InputError
from partwise.applications.genes import cells, genes, source

TYPES = np.repeat([0, 1, 2, 3], [300, 200, 80, 20])
BARCODES = [f"cell{i}" for i in range(600)]
GENES = [f"g{j}" for j in range(500)]
# Type t raises genes 25 t to 25 t + 24.
RATES = np.random.default_rng(0).lognormal(-2, 1, 500) + 1.5 * np.repeat(np.eye(4, 20), 25, axis=1)


def draw(effects=1.0):
    rng = np.random.default_rng(1)
    means = RATES[TYPES] * rng.lognormal(0, 0.3, (600, 1)) * effects
    return sparse.csr_array(rng.poisson(means).astype(np.float32))


def log_normalised(X):
    return sparse.csr_array(X * (1e4 / X.sum(axis=1))[:, None]).log1p()


@pytest.fixture(scope="module")
def fit():
    return genes(draw(), 4, restarts=4)


@pytest.fixture
def adata():
    anndata = pytest.importorskip("anndata")
    frames = {"obs": pd.DataFrame(index=BARCODES), "var": pd.DataFrame(index=GENES)}
    return anndata.AnnData(log_normalised(draw()), layers={"counts": draw()}, **frames)


def test_programs_are_the_planted_ones(fit):
    assert fit.kind == "cells"
    assert (fit.clusters == TYPES + 1).mean() > 0.99
    np.testing.assert_allclose(fit.W.sum(axis=1), 1)
    np.testing.assert_allclose(fit.H.sum(axis=1), 1e6, rtol=0.05)
    for kind in range(4):
        assert set(fit.top(25)[kind]) == set(range(25 * kind, 25 * kind + 25))
        assert np.corrcoef(fit.H[kind], RATES[kind])[0, 1] > 0.9


def test_scores_are_a_regression_of_standardised_genes(fit):
    X = draw().toarray()
    levels = np.sqrt(X / X.sum(axis=1, keepdims=True))
    expected = np.linalg.lstsq(fit.W, (levels - levels.mean(0)) / (levels.std(0) + 1e-12))[0]
    np.testing.assert_allclose(fit.scores, expected, atol=1e-3)


def test_log_normalised_cells_give_the_same_programs(fit):
    again = genes(log_normalised(draw()), 4, restarts=4)
    assert "counts were recovered" in again.treatment[0]
    np.testing.assert_allclose(again.W, fit.W, atol=0.01)


def test_the_size_of_blocks_does_not_matter(fit, monkeypatch):
    monkeypatch.setattr(source, "BLOCK_ENTRIES", 9000)
    again = genes(draw(), 4, restarts=4)
    np.testing.assert_allclose(again.W, fit.W, atol=2e-3)
    np.testing.assert_allclose(again.scores, fit.scores, atol=0.01)


def test_cells_beyond_the_sample_are_placed(monkeypatch):
    monkeypatch.setattr(cells, "MOST_FITTED", 300)
    fit = genes(draw(), 4, restarts=4, top_genes=150)
    assert "a random 300" in " ".join(fit.treatment)
    assert agreement(fit.clusters, TYPES) > 0.98


def test_batches_are_removed_and_a_type_of_one_batch_survives():
    batch = np.where(TYPES == 2, 1, np.arange(600) % 2)
    X = draw(np.random.default_rng(2).lognormal(0, 1, (2, 500))[batch])
    assert agreement(genes(X, 4, restarts=4).clusters, TYPES) < 0.8
    assert agreement(genes(X, 4, restarts=4, batch=batch).clusters, TYPES) > 0.95


def test_a_10x_folder_with_an_empty_droplet(tmp_path, partwise_cli, open_report):
    io.mmwrite(tmp_path / "matrix.mtx", sparse.vstack([draw(), np.zeros((1, 500))]).T.astype(int))
    (tmp_path / "barcodes.tsv").write_text("\n".join([*BARCODES, "empty"]))
    (tmp_path / "features.tsv").write_text("\n".join(f"id\t{g}\tGene Expression" for g in GENES))
    run = partwise_cli("genes", tmp_path, "--rank", "3:6", "--restarts", 4)
    W = pd.read_csv(run.out / "W.csv", index_col=0)
    assert W.shape == (601, 4)
    assert agreement(W.loc[BARCODES].values.argmax(axis=1), TYPES) > 0.98
    assert not W.loc["empty"].any()
    text = open_report(run.out / "report.html").find_element("tag name", "body").text
    for phrase in ["Cell programs", "'empty'", "Rank 4 is chosen", "Top genes"]:
        assert phrase in text


def test_results_go_back_into_anndata_by_name(adata, tmp_path):
    fit = genes(adata[100:, :400], 4, layer="counts", restarts=4)
    shuffled = adata[::-1].copy()
    fit.annotate(shuffled)
    np.testing.assert_array_equal(shuffled.obsm["X_partwise"][:500], fit.W[::-1])
    assert shuffled.obs["partwise"].isna().tolist() == [False] * 500 + [True] * 100
    assert np.isnan(shuffled.varm["partwise"][400:]).all()
    shuffled.write_h5ad(tmp_path / "annotated.h5ad")


def test_the_command_reads_and_writes_h5ad(adata, tmp_path, partwise_cli):
    import anndata

    adata.obs["donor"] = pd.Categorical(["a", "b"] * 300)
    adata.X = adata.X.toarray() - adata.X.toarray().mean(axis=0)
    adata.write_h5ad(path := tmp_path / "cells.h5ad")
    command = ["genes", path, "--rank", 4, "--restarts", 4]
    assert "negative" in partwise_cli(*command, "--layer", "X", fails=True).stderr
    command += ["--batch"]
    assert "donor" in partwise_cli(*command, "Donor", fails=True).stderr
    out = partwise_cli(*command, "donor").out
    written = anndata.read_h5ad(out / "programs.h5ad")
    assert (list(written.obs_names), list(written.var_names)) == (BARCODES, GENES)
    assert agreement(written.obs["partwise"], TYPES) > 0.98
    W = pd.read_csv(out / "W.csv", index_col=0)
    np.testing.assert_allclose(written.obsm["X_partwise"], W, atol=1e-6)
    assert written.varm["partwise_scores"].shape == (500, 4)


@pytest.mark.parametrize("kept_in", ["counts", "raw"])
def test_a_scaled_x_gives_way_to_the_values_before_scaling(adata, fit, kept_in):
    if kept_in == "raw":
        del adata.layers["counts"]
        adata.raw = adata
        adata = adata[:, :200].copy()
    adata.X = (adata.X.toarray() - adata.X.toarray().mean(axis=0)).clip(max=10)
    again = genes(adata, 4, restarts=4)
    assert repr(kept_in) in again.treatment[0]
    np.testing.assert_allclose(again.W, fit.W, atol=0.01)


def test_genes_in_rows_are_turned_when_told_or_named(adata, tmp_path):
    adata.T.write_h5ad(path := tmp_path / "turned.h5ad")
    assert genes(path, 4, restarts=2, genes_in="rows").samples == BARCODES
    frame = pd.DataFrame(draw().T.toarray(), [f"ENSG{j:011}" for j in range(500)], BARCODES)
    assert genes(frame, 4, restarts=2).samples == BARCODES


def test_empty_droplets_do_not_crowd_out_the_cells(fit, monkeypatch):
    monkeypatch.setattr(cells, "MOST_FITTED", 600)
    ambient = np.random.default_rng(0).poisson(RATES.mean(axis=0) / 200, (9000, 500))
    with pytest.warns(UserWarning, match="9,000 of the samples"):
        again = genes(sparse.vstack([draw(), ambient], format="csr"), 4, restarts=4, kind="cells")
    assert "empty droplets" in " ".join(again.treatment)
    assert not again.clusters[600:].any()
    np.testing.assert_allclose(again.W[:600], fit.W, atol=0.01)


def test_a_memory_limit_changes_nothing_until_it_thins_the_sample(adata, tmp_path, fit):
    adata.write_h5ad(path := tmp_path / "cells.h5ad")
    np.testing.assert_allclose(genes(path, 4, restarts=4, memory="10MB").W, fit.W, atol=0.01)
    tight = genes(path, 4, restarts=4, layer="counts", memory="4MB")
    assert "to a random" in " ".join(tight.treatment)
    assert agreement(tight.clusters, TYPES) > 0.98
    with pytest.raises(InputError, match="memory limit"):
        genes(path, 4, memory="1MB")


def test_a_10x_folder_in_blocks(tmp_path, fit):
    io.mmwrite(tmp_path / "matrix.mtx", draw().T.astype(int))
    (tmp_path / "barcodes.tsv").write_text("\n".join(BARCODES))
    (tmp_path / "genes.tsv").write_text("\n".join(GENES))
    np.testing.assert_allclose(genes(tmp_path, 4, restarts=4, memory="10MB").W, fit.W, atol=0.01)


def test_a_table_of_genes_by_cells_in_blocks(tmp_path, fit):
    pd.DataFrame(draw().T.toarray(), GENES, BARCODES).to_csv(path := tmp_path / "cells.csv")
    again = genes(path, 4, restarts=4, genes_in="rows", memory="10MB")
    assert again.samples == BARCODES
    np.testing.assert_allclose(again.W, fit.W, atol=0.01)


@pytest.mark.parametrize(("value", "message"), [(np.nan, "missing"), (-1, "negative")])
def test_a_bad_count_is_refused(value, message):
    X = draw()
    X.data[X.indptr[301]] = value
    with pytest.raises(InputError, match=message):
        genes(X, 4)
