import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score as agreement

from partwise import InputError
from partwise.applications.genes import genes

GROUPS = np.repeat([0, 1, 2], [12, 8, 4])


@pytest.fixture(scope="module")
def counts():
    """Samples x genes. Subtype t raises genes 30 t to 30 t + 29, and depths vary tenfold."""
    rng = np.random.default_rng(0)
    raised = 1 + 7 * (np.arange(400) // 30 == GROUPS[:, None])
    means = rng.lognormal(4, 1, 400) * raised * rng.uniform(0.3, 3, (24, 1))
    values = rng.poisson(means * rng.gamma(20, 1 / 20, means.shape))
    return pd.DataFrame(values, [f"s{i}" for i in range(24)], [f"g{j}" for j in range(400)])


def test_subtypes_markers_and_rank_from_a_gct_file(counts, tmp_path, partwise_cli, open_report):
    table = counts.T
    table.insert(0, "Description", "na")
    path = tmp_path / "tumours.gct"
    path.write_text("#1.2\n400\t24\n" + table.to_csv(sep="\t", index_label="Name"))
    out = partwise_cli("genes", path, "--restarts", 5).out
    clusters = pd.read_csv(out / "clusters.csv", index_col=0)["cluster"]
    assert clusters[counts.index].tolist() == (GROUPS + 1).tolist()
    assert set(pd.read_csv(out / "top_genes.csv")["metagene_2"][:30]) == set(counts.columns[30:60])
    W, H = (pd.read_csv(out / name, index_col=0) for name in ("W.csv", "H.csv"))
    roots = np.sqrt(counts.div(counts.sum(axis=1), axis=0) * counts.sum(axis=1).mean())
    assert np.corrcoef((W @ H).values.ravel(), (roots - roots.min()).values.ravel())[0, 1] > 0.9
    text = open_report(out / "report.html").find_element("tag name", "body").text
    for phrase in ["Rank 3 is chosen", "Cophenetic", "Square roots were taken", "s23"]:
        assert phrase in text


def per_million(X):
    return 1e6 * X.div(X.sum(axis=1), axis=0)


@pytest.mark.parametrize(
    ("prepare", "said"),
    [
        (per_million, "not normalised again"),
        (lambda X: np.log2(X + 1).round(3), "logarithms (base 2)"),
        (lambda X: np.log1p(per_million(X)), "logarithms (base e)"),
        (lambda X: np.log10(per_million(X) + 1), "logarithms (base 10)"),
        (lambda X: np.log2(per_million(X + 0.1) / 1e3), "logarithms (base 2)"),
        (lambda X: np.log2(X * 1.37 + 1), "base 2 assumed"),
        (lambda X: X * 1.37e-3, "linear scale"),
    ],
)
def test_nothing_is_normalised_twice(counts, prepare, said):
    fit, raw = genes(prepare(counts), 3, restarts=3), genes(counts, 3, restarts=3)
    assert said in fit.treatment[0]
    np.testing.assert_allclose(fit.H, raw.H, atol=0.02 * raw.H.max())


def test_centred_values(counts):
    logs = np.log1p(per_million(counts))
    fit = genes(logs - logs.mean(), 3, restarts=3)
    assert "centred" in fit.treatment[0]
    assert agreement(fit.clusters, GROUPS) == 1


def test_z_scores_are_warned_of(counts):
    logs = np.log1p(per_million(counts))
    with pytest.warns(UserWarning, match="before z-scoring"):
        genes((logs - logs.mean()) / logs.std(), 3, restarts=3)


def test_gaps_and_empty_lines_keep_their_places(counts):
    X = counts.mask(np.random.default_rng(0).random(counts.shape) < 0.1)
    X.iloc[5], X["g100"], X["g101"] = 0, np.nan, 0
    with pytest.warns(UserWarning, match="'s5'"):
        fit = genes(X, 3, restarts=3, top_genes=150)
    assert fit.clusters.tolist() == np.where(np.arange(24) == 5, 0, GROUPS + 1).tolist()
    assert fit.H.shape == (3, 400)
    assert not fit.H[:, 100:102].any()
    assert np.isfinite(fit.scores).all()


@pytest.mark.parametrize("turned", [False, True])
def test_a_table_may_lie_either_way(counts, tmp_path, turned):
    (counts.T if turned else counts).to_csv(tmp_path / "table.csv")
    assert genes(tmp_path / "table.csv", 3, restarts=2).samples == list(counts.index)


def test_a_counting_tool_s_extra_lines_are_not_data(counts, tmp_path):
    table = counts.T
    table.loc["__no_feature"] = 10**6
    table.insert(0, "Length", np.arange(401) + 500)
    table.to_csv(tmp_path / "counts.tsv", sep="\t", index_label="Geneid")
    fit = genes(tmp_path / "counts.tsv", 3, restarts=2)
    assert (fit.samples, fit.features) == (list(counts.index), list(counts.columns))
    assert "Length" in " ".join(fit.treatment)


def test_many_tissues_in_an_anndata_are_not_cells(counts):
    anndata = pytest.importorskip("anndata")
    tissues = anndata.AnnData(np.tile(counts.to_numpy(np.float32), (5, 15)))
    assert genes(tissues, 2, restarts=2).kind == "bulk"


def test_batches_from_a_file(counts, tmp_path):
    batch = np.arange(24) % 2
    X = counts * np.random.default_rng(1).lognormal(0, 1, (2, 400))[batch]
    pd.Series(batch, X.index, name="run")[::-1].to_csv(tmp_path / "runs.csv", index_label="sample")
    assert agreement(genes(X, 3, restarts=3).clusters, GROUPS) < 0.6
    assert agreement(genes(X, 3, restarts=3, batch=tmp_path / "runs.csv").clusters, GROUPS) == 1


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda X: X, {"rank": 25}, "24 samples"),
        (lambda X: X * 0, {}, "any expression"),
        (lambda X: X * 0 + 5, {}, "no gene differs"),
        (lambda X: X.assign(g7=np.inf), {}, "g7"),
        (lambda X: X, {"batch": [1, 2]}, "2 batch labels"),
        (lambda X: X, {"batch": range(24)}, "24 batches"),
        (lambda X: X, {"values": "log"}, "too large"),
        (lambda X: X, {"layer": "counts"}, "AnnData"),
    ],
)
def test_bad_input_is_named(counts, change, options, message):
    with pytest.raises(InputError, match=message):
        genes(change(counts), **{"rank": 2, **options})


@pytest.mark.parametrize("form", [pd.Series, dict])
def test_named_batch_labels_stay_with_their_samples(counts, form):
    runs = pd.Series(np.arange(24) % 2, counts.index)
    fit = genes(counts, 3, restarts=2, batch=form(runs[::-1]))
    assert fit.batches.codes.tolist() == runs.tolist()
    with pytest.raises(InputError, match="1 samples have no batch"):
        genes(counts, 3, batch=form(runs[1:]))


def test_a_counting_tool_s_extra_lines_are_not_data_in_a_frame(counts):
    table = counts.T.assign(Length=1000)
    table.loc["__no_feature"] = 10**6
    fit = genes(table, 3, restarts=2, genes_in="rows")
    assert fit.samples == list(counts.index) and fit.features == list(counts.columns)
