from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import io, sparse
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from partwise import InputError
from partwise.applications.communities import communities

# Two cliques, of four and of three, with one edge between them.
CLIQUES = [*combinations("abcd", 2), ("d", "x"), *combinations("xyz", 2)]
SPLIT = dict(zip("abcdxyz", [1, 1, 1, 1, 2, 2, 2], strict=True))


def planted(seed, groups=5, nodes=600, inside=10, outside=3):
    """Edges among nodes of very uneven degree, and each node's group."""
    rng = np.random.default_rng(seed)
    labels, pull = np.arange(nodes) % groups, np.minimum(1 + rng.pareto(2, nodes), 12)
    rates = np.where(labels == labels[:, None], inside * groups, outside) / nodes
    chances = rates * np.outer(pull, pull) / pull.mean() ** 2
    return np.argwhere(np.triu(rng.random((nodes, nodes)) < chances, 1)), labels


def clusters_of(found):
    return dict(zip(found.nodes, found.clusters.tolist(), strict=True))


def rows(edges, form="{},{}"):
    return "".join(form.format(*edge) + "\n" for edge in edges)


@pytest.fixture
def file(tmp_path):
    def write(text, name="edges.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


@pytest.mark.parametrize("seed", range(3))
def test_planted_groups_are_recovered_despite_uneven_degrees(seed):
    edges, labels = planted(seed)
    found = communities(edges, 5)
    truth = labels[list(map(int, found.nodes))]
    assert normalized_mutual_info_score(truth, found.clusters) > 0.92
    np.testing.assert_allclose(found.shares.sum(axis=1), 1)
    assert (np.diff(found.sizes) <= 0).all()


@pytest.mark.parametrize(("groups", "inside", "outside"), [(7, 10, 3), (1, 8, 0)])
def test_the_number_of_groups_is_found_and_none_is_invented(groups, inside, outside):
    found = communities(planted(0, groups, 350, inside, outside)[0])
    assert found.rank == groups
    assert found.survey.decided == (groups > 1)


def test_nodes_in_two_groups_are_members_of_both():
    rng = np.random.default_rng(0)
    truth = np.eye(3, dtype=bool)[np.arange(300) % 3]
    truth[:30] |= np.roll(truth[:30], 1, axis=1)
    edges = np.argwhere(np.triu(rng.random((300, 300)) < 0.3 * (truth @ truth.T) + 0.005, 1))
    members = communities(edges, 3).members
    order = (truth.T.astype(int) @ members).argmax(axis=1)
    assert (members[:, order] != truth).any(axis=1).sum() <= 3


def test_weights_decide_where_links_cannot():
    edges = [(i, j, 9 if i % 2 == j % 2 else 1) for i, j in combinations(range(10), 2)]
    assert adjusted_rand_score(np.arange(10) % 2, communities(edges, 2).clusters) == 1
    assert communities(edges, 1, weight=False).network.degrees.tolist() == [9] * 10


def test_modularity_and_summaries_match_a_count_by_hand():
    found = communities(CLIQUES, 2)
    assert clusters_of(found) == SPLIT
    assert found.modularity == pytest.approx(9 / 10 - (13 / 20) ** 2 - (7 / 20) ** 2)
    np.testing.assert_allclose(found.inside, [12 / 13, 6 / 7])
    assert [set(top) for top in found.leaders(4)] == [set("abcd"), set("xyz")]


def test_order_direction_and_units_of_the_edges_do_not_matter():
    edges = planted(0, nodes=200)[0]
    expected = communities(edges, 5).shares
    shuffled = np.random.default_rng(0).permuted(edges[::-1], axis=1)
    mirrored = np.vstack([edges, edges[:, ::-1]])
    for same in shuffled, mirrored, [(a, b, 1e-9) for a, b in edges]:
        np.testing.assert_allclose(communities(same, 5).shares, expected, atol=1e-3)


def test_repeated_and_opposite_edges_add_up():
    found = communities([("a", "b", 1), ("b", "a", 2), ("a", "b", 4), ("b", "c", 1)], 1)
    assert found.network.degrees.tolist() == [7, 8, 1]


def test_nodes_that_no_community_reaches_keep_their_rows_in_cluster_0():
    with pytest.warns(UserWarning) as caught:
        found = communities([*CLIQUES, ("p", "q"), ("loner", "loner")], 2)
    assert clusters_of(found) == SPLIT | {"p": 0, "q": 0, "loner": 0}
    messages = " ".join(str(warning.message) for warning in caught)
    assert "3 of 10 nodes" in messages and "to itself" in messages


def test_every_form_of_input_gives_one_answer(tmp_path):
    sources, targets = map(list, zip(*CLIQUES, strict=True))
    matrix = pd.crosstab(sources, targets).reindex(list(SPLIT), fill_value=0)
    matrix = matrix.reindex(columns=list(SPLIT), fill_value=0)
    matrix.to_csv(tmp_path / "matrix.csv")
    io.mmwrite(tmp_path / "matrix.mtx", sparse.coo_array(matrix))
    columns = {"target": targets, "weight": [2.0] * 10, "source": sources}
    for form in [
        *(pd.DataFrame(columns), pl.DataFrame(columns), pd.DataFrame(CLIQUES), np.array(CLIQUES)),
        *(matrix, matrix.to_numpy(), sparse.csr_array(matrix + matrix.T)),
        *(tmp_path / "matrix.csv", tmp_path / "matrix.mtx"),
    ]:
        found = communities(form, 2)
        assert (found.clusters.tolist(), found.network.edges) == (list(SPLIT.values()), 10)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("text", "weight"),
    [
        (rows(CLIQUES), 1),
        ("source,target\n" + rows(CLIQUES), 1),
        ("# A network\n# FromNodeId\tToNodeId\n" + rows(CLIQUES, "{}\t{}"), 1),
        ("% sym weighted\n" + rows(CLIQUES, "{} {} 2.5"), 2.5),
        ("From;To;Weight\n" + rows(CLIQUES, "{};{};2"), 2),
        ("From;To;Weight\n" + rows(CLIQUES, "{};{};2,5"), 2.5),
        ("Source,Target,Type,Id,Weight\n" + rows(CLIQUES, "{},{},Undirected,7,3"), 3),
        ('"","who","whom","n"\n' + rows(CLIQUES, '"1","{}","{}",4'), 4),
    ],
)
def test_edge_lists_as_people_save_them(file, text, weight):
    found = communities(file(text), 2)
    assert clusters_of(found) == SPLIT
    assert found.network.adjacency.data.tolist() == [weight] * 20


def test_a_number_written_as_a_float_is_the_same_node(file):
    found = communities(file("source,target\n1,2.0\n2,100000.0\n1e+05,1.0\n"), 1)
    assert (found.nodes, found.network.degrees.tolist()) == (["1", "2", "100000"], [2, 2, 2])


def test_likely_typos_in_names_are_pointed_out():
    with pytest.warns(UserWarning, match="'A' and 'a'"):
        assert len(communities([*CLIQUES, ("A", "b")], 2).nodes) == 8
    with pytest.warns(UserWarning, match="but not '#N/A'"):
        communities([*combinations(range(9), 2), (0, "#N/A")], 1)


def test_guesses_about_the_columns_are_announced_and_can_be_overruled(file):
    with pytest.warns(UserWarning, match="taken for a header"):
        assert communities(file("who,whom\n" + rows(CLIQUES)), 2).network.edges == 10
    assert communities(file("p,q\n" + rows(CLIQUES)), 3, header=False).network.edges == 11
    path = file("source,target,year\n" + rows(CLIQUES, "{},{},2020"))
    with pytest.warns(UserWarning, match="'year'"):
        assert communities(path, 2).network.adjacency.max() == 1
    assert communities(path, 2, weight="year").network.adjacency.max() == 2020
    assert (
        clusters_of(communities(file(rows(CLIQUES, "5,{},{}")), 2, source="2", target="3")) == SPLIT
    )


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("source,target,weight\na,b,1\nb,c,-2\n", [], "line 3 has a weight of -2"),
        ("source,target,weight\na,b,1\nb,c,\nc,a,1\n", [], "line 3 has no weight"),
        ("source,target,weight\na,b,1\nb,c,1.2.3\nc,a,1\n", [], "1.2.3"),
        ("source,target\na,b\nb,c\nc,\nc,a\n", [], "line 4 lacks a node"),
        ("a\nb\nc\n", [], "two columns"),
        ("source,target\n", [], "no rows"),
        ("source,target,weight\na,b,0\n", [], "no edge"),
        ("source,target\na,b\n", ["--rank", 3], "2 nodes cannot form 3"),
        ("source,target\na,b\n", ["--weight", "cost"], "no column 'cost'"),
        ("source,target\na,b\n", ["--overlap", 2], "overlap"),
    ],
)
def test_bad_input_is_named(file, partwise_cli, text, options, cause):
    assert cause in partwise_cli("communities", file(text), *options, fails=True).stderr


def test_an_array_that_could_be_edges_or_a_matrix_is_refused():
    with pytest.raises(InputError, match="edges or a matrix"):
        communities(np.ones((3, 3)), 2)


def test_the_command_writes_memberships_and_a_report(file, partwise_cli, open_report):
    names = {"a": "007", "b": "<b>bold</b>", "c": "NA", "z": "=1+1"}
    edges = [*CLIQUES, *(("both", end) for end in "abyz")]
    text = rows([names.get(end, end) for end in edge] for edge in edges)
    out = partwise_cli("communities", file("source,target\n" + text), "--rank", "2").out
    clusters = pd.read_csv(out / "clusters.csv", dtype=str, keep_default_na=False, index_col=0)
    assert clusters["cluster"][["007", "NA", "<b>bold</b>", "x", "'=1+1"]].tolist() == [*"11122"]
    assert pd.read_csv(out / "overlapping.csv").query("node == 'both'").community.tolist() == [1, 2]
    np.testing.assert_allclose(pd.read_csv(out / "W.csv", index_col=0).sum(axis=1), 1, atol=1e-5)
    page = open_report(out / "report.html")
    assert "<b>bold</b>" in page.find_element("tag name", "body").text
    assert len(page.find_elements("tag name", "svg")) == 5


def test_a_pivoted_edge_list_is_a_matrix_in_every_form(tmp_path):
    edges = pd.DataFrame([*CLIQUES, *(edge[::-1] for edge in CLIQUES)], columns=["source", "to"])
    matrix = pd.crosstab(edges["source"], edges["to"])
    matrix.to_csv(path := tmp_path / "matrix.csv")
    frames = matrix[::-1], matrix.reset_index(), matrix.reset_index(drop=True), pl.read_csv(path)
    for form in (path, *frames):
        assert clusters_of(communities(form, 2)) == SPLIT


def test_a_saved_index_is_no_end_of_an_edge(tmp_path):
    edges = pd.DataFrame(CLIQUES, columns=["gene", "partner"])
    edges.to_csv(tmp_path / "edges.csv")
    pl.DataFrame(edges.to_dict("list")).with_row_index("__index_level_0__").write_parquet(
        tmp_path / "edges.parquet"
    )
    for form in (pd.read_csv(tmp_path / "edges.csv"), tmp_path / "edges.parquet"):
        assert clusters_of(communities(form, 2)) == SPLIT
