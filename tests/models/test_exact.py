import json
from itertools import combinations, permutations, product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from partwise import InputError, exact
from partwise.models.exact import uniqueness
from partwise.models.exact.scaling import relative_error
from partwise.models.exact.search import annealed

SQUARE = np.array([[1, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 1], [0, 0, 1, 1.0]])
DISJOINTNESS = np.array([[3, 1, 1, 1], [1, 0, 1, 0], [1, 1, 0, 0], [1, 0, 0, 1.0]])


def distances(n):
    return np.subtract.outer(np.arange(n), np.arange(n)) ** 2.0


def polygon(n):
    """Its zeros are left as the rounding errors, of either sign, that the formula gives."""
    steps = np.subtract.outer(np.arange(n), np.arange(n))
    return np.cos(np.pi / n) - np.cos((2 * steps + 1) * np.pi / n)


def disguised(X, seed=0):
    rng = np.random.default_rng(seed)
    scales = np.outer(*(10 ** rng.uniform(-4, 4, size) for size in X.shape))
    return rng.permutation(rng.permutation(X), axis=1) * scales


def assert_exact(X, W, H):
    """Every entry is judged by the size of its own row and column."""
    assert W.min() >= 0 and H.min() >= 0
    columns = np.maximum(np.abs(X).max(axis=0), 1e-300)
    rows = np.abs(X / columns).max(axis=1)
    assert np.all(np.abs(X - W @ H) <= 1e-8 * np.outer(rows, columns))


def planted(n, m, rank, seed=0):
    rng = np.random.default_rng(seed)
    return rng.random((n, rank)), rng.random((rank, m))


@pytest.mark.parametrize(
    ("X", "best"),
    [(distances(n), best) for n, best in {6: 5, 8: 6, 12: 7, 16: 8, 32: 10}.items()]
    + [(polygon(n), best) for n, best in {6: 5, 7: 6, 8: 6, 9: 7, 16: 8, 32: 10}.items()]
    + [(np.kron(DISJOINTNESS, DISJOINTNESS), 9)],
    ids=lambda value: str(len(value)) if np.ndim(value) else str(value),
)
def test_reaches_the_best_known_rank(X, best):
    X = disguised(X)
    found = exact(X, effort=0.01)
    assert found.lower_bound <= found.rank == best
    assert_exact(X, found.W, found.H)


@pytest.mark.parametrize(("X", "best"), [(distances(12), 7), (polygon(16).round(14), 8)])
def test_annealing_alone_reaches_it_without_using_symmetry(X, best):
    candidates = annealed(X, best, 1, np.random.default_rng(0))
    assert_exact(X, *next(pair for pair in candidates if relative_error(X, *pair) < 1e-10))


@pytest.mark.parametrize("seed", range(8))
def test_the_ties_of_the_24_cell_do_not_mislead_the_reduction(seed):
    signs = list(product((1, -1), repeat=2))
    vertices = sorted({vertex for pair in signs for vertex in permutations((*pair, 0, 0))})
    normals = np.vstack([np.eye(4), -np.eye(4), np.array(list(product((0.5, -0.5), repeat=4)))])
    X = disguised(1 - normals @ np.transpose(vertices), seed)
    found = exact(X, 12)
    assert found.rank == 12
    assert_exact(X, found.W, found.H)


def test_search_finds_planted_factors_above_the_rank():
    mixing = np.random.default_rng(0).dirichlet(np.full(4, 0.2), (2, 12))
    X = mixing[0] @ SQUARE @ mixing[1].T
    found = exact(X)
    assert (found.matrix_rank, found.lower_bound, found.rank) == (3, 4, 4)
    assert found.method == "search"
    assert_exact(X, found.W, found.H)


def with_identity(side):
    W, H = planted(30, 20, 4)
    if "rows" in side:
        W[:4] = np.eye(4)
    if "columns" in side:
        H[:, :4] = np.eye(4)
    return W @ H


@pytest.mark.parametrize(
    ("X", "rank", "method"),
    [
        (np.matmul(*planted(9, 7, 1)), 1, "rank 1"),
        (np.matmul(*planted(30, 20, 2)), 2, "rank 2"),
        (np.matmul(*planted(30, 20, 3)), 3, "nested triangle"),
        (with_identity("rows and columns"), 4, "monomial submatrix"),
        (with_identity("rows"), 4, "separable"),
        (with_identity("columns"), 4, "separable"),
        (np.matmul(*planted(60, 50, 8)), 8, "rotation"),
        (planted(9, 1, 4)[0], 4, "full rank"),
    ],
)
def test_rank_factorizations(X, rank, method):
    X = np.pad(disguised(X), 1)
    found = exact(X)
    assert (found.verdict, found.rank, found.method) == ("exists", rank, method)
    assert found.minimal
    assert_exact(X, found.W, found.H)
    np.testing.assert_allclose(np.linalg.norm(found.H, axis=1), 1)
    assert np.all(np.diff(np.linalg.norm(found.W, axis=0)) <= 0)


@pytest.mark.parametrize("rank", [2, 5])
def test_symmetric_cases_give_a_root(rank):
    G = planted(20, 1, rank)[0]
    if rank > 2:
        G[7 : 7 + rank] = np.diag(np.arange(1, rank + 1))
    found = exact(G @ G.T)
    assert (found.method, found.rank) == ("symmetric", rank)
    np.testing.assert_array_equal(found.W, found.H.T)
    assert_exact(G @ G.T, found.W, found.H)


@pytest.mark.parametrize(("ratio", "verdict"), [(0.41, "exists"), (0.42, "does not exist")])
def test_nested_squares_change_verdict_at_the_known_threshold(ratio, verdict):
    """A triangle fits between concentric, aligned squares up to a ratio of sqrt(2) - 1."""
    found = exact(disguised(1 + ratio * (2 * SQUARE - 1)))
    assert (found.verdict, found.minimal) == (verdict, True)


def test_a_fooling_set_proves_a_bound_above_rank_3():
    found = exact(np.kron(np.eye(2), SQUARE))
    assert (found.matrix_rank, found.lower_bound, found.rank) == (6, 8, 8)
    assert found.verdict == "does not exist"


def test_lower_bounds_never_exceed_a_planted_inner_size():
    rng = np.random.default_rng(0)
    for _ in range(40):
        W, H = (rng.integers(0, 3, shape) * (rng.random(shape) < 0.6) for shape in [(9, 5), (5, 8)])
        found = exact(W @ H, effort=0.02)
        assert found.lower_bound <= 5
        assert_exact(W @ H, found.W, found.H)


def test_a_failed_search_is_not_a_proof():
    found = exact(polygon(9), 6, effort=0.05)
    assert (found.verdict, found.minimal, found.rank) == ("undecided", False, 7)
    assert "does not prove" in found.summary()
    assert exact(polygon(9), 4, effort=0).verdict == "does not exist"
    assert exact(polygon(9), 8).verdict == "exists"


def test_rounded_entries_are_noticed_and_tol_sees_through_them():
    X = polygon(6).round(12) * np.pi
    X = (X * np.linspace(1, 2, 6) * np.linspace(1, 3, 6)[:, None]).round(6)
    with pytest.warns(UserWarning, match="of rank 3"):
        assert exact(X).matrix_rank == 6
    found = exact(X, tol=1e-5)
    assert (found.matrix_rank, found.rank) == (3, 5)


@pytest.mark.parametrize("form", [sparse.csr_array, pd.DataFrame, np.float32, lambda X: X * 1e200])
def test_forms_and_units(form):
    found = exact(form(with_identity("rows")))
    assert (found.rank, found.verdict) == (4, "exists")
    assert found.error < 1e-6


def test_zeros_need_no_components():
    found = exact(np.zeros((3, 2)))
    assert (found.W.shape, found.H.shape, found.verdict) == ((3, 0), (0, 2), "exists")


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([[1, np.nan]], {}, "a gap: nan at row 0.*column 1"),
        ([[1, 2], [-0.001, 1]], {}, "-0.001 at row 1"),
        (sparse.eye_array(10**5), {}, "up to 4,000,000 entries"),
        (SQUARE, {"rank": 0}, "rank must"),
        (SQUARE, {"tol": 0}, "tol must"),
    ],
)
def test_bad_input(X, options, message):
    with pytest.raises(InputError, match=message):
        exact(X, **options)


def scattered(alpha):
    """A hexagon, which holds the inscribed circle for alpha below 1/2, and is regular at 1/2."""
    pairs = [np.eye(3)[[a, b]] for a, b in combinations(range(3), 2)]
    H = np.array([mix @ pair for pair in pairs for mix in ([alpha, 1], [1, alpha])]).T
    return H.T, H


def test_unique_factorizations():
    W, H = planted(12, 10, 3)
    W[:3], H[:, :3] = np.eye(3), np.eye(3)
    assert uniqueness(W, H).verdict == "unique"
    W, H = scattered(0.3)
    scale = np.array([1, 50, 0.01])
    assert uniqueness(W * scale, H / scale[:, None]).verdict == "unique"


@pytest.mark.parametrize(
    ("W", "H"),
    [planted(8, 6, 3), (np.eye(3), planted(1, 6, 3)[1]), scattered(0.5), scattered(0.7)],
)
def test_a_witness_has_the_same_product_and_other_components(W, H):
    W, H = np.pad(W, ((1, 0), (0, 0))), np.pad(H, ((0, 0), (0, 1)))
    other = uniqueness(W, H)
    assert other.verdict == "not unique"
    assert_exact(W @ H, other.W, other.H)
    old, new = (rows / np.linalg.norm(rows, axis=1)[:, None] for rows in (H, other.H))
    assert (new @ old.T).max(axis=1).min() < 0.9999


def test_uniqueness_is_undecided_beyond_the_theorems():
    assert uniqueness(np.eye(4), SQUARE).verdict == "undecided"
    with pytest.raises(InputError, match="index 1 is zero"):
        uniqueness([[1, 0]], [[1], [1]])


def test_command(partwise_cli, open_report, tmp_path):
    names = [f"<p{i}>" for i in range(6)]
    pd.DataFrame(distances(6), names, names).to_csv(tmp_path / "X.csv")
    run = partwise_cli("exact", tmp_path / "X.csv")
    W, H = (pd.read_csv(run.out / name, index_col=0) for name in ("W.csv", "H.csv"))
    assert list(W.index) == list(H.columns) == names
    assert_exact(distances(6), W.to_numpy(), H.to_numpy())
    summary = json.loads((run.out / "summary.json").read_text())
    assert (summary["verdict"], summary["rank"]) == ("does not exist", 5)
    assert "(inner size 3) does not exist" in run.stdout
    text = open_report(run.out / "report.html").find_element("tag name", "body").text
    assert "At most 5 components" in text and "<p0>" in text


def test_command_writes_a_witness(partwise_cli, tmp_path):
    X = np.matmul(*planted(8, 6, 2))
    np.save(tmp_path / "X.npy", X)
    out = partwise_cli("exact", tmp_path / "X.npy").out
    W, H = (pd.read_csv(out / f"{name}_other.csv", index_col=0).to_numpy() for name in "WH")
    assert_exact(X, W, H)
