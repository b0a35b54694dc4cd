from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse

import partwise
from partwise import InputError, select_rank
from partwise.scale import Blocks
from partwise.selection import held_out, parse_rank, resolve_rank


def blocks(rows=60, columns=40, noise=0.01):
    pattern = (np.arange(rows) * 3 // rows)[:, None] == np.arange(columns) * 3 // columns
    return pattern + noise * np.random.default_rng(0).random((rows, columns))


def from_curve(curve, ranks=None, noise=0.0, **options):
    def trial(rank, seed):
        return curve(rank) + noise * np.random.default_rng([rank, seed]).standard_normal(), None

    return select_rank(np.empty((100, 100)), ranks or "auto", trial=trial, **options)


def test_three_blocks_have_rank_three():
    survey = select_rank(blocks(), range(1, 9))
    assert (survey.rank, survey.decided) == (3, True)
    assert survey.errors.shape == (8, 5)
    assert (survey.spread > 0).all()
    assert survey.stability[2] > 0.99 > survey.stability[3:].max()


@pytest.mark.parametrize("small", [0, held_out.SMALL], ids=["by rows", "by entries"])
def test_the_error_at_the_true_rank_is_the_noise(small, monkeypatch):
    monkeypatch.setattr(held_out, "SMALL", small)
    X = 7 * (1 + blocks(600, 60, 0)) + 0.2 * np.random.default_rng(0).standard_normal((600, 60))
    survey = select_rank(X.T, "2:4")
    assert survey.rank == 3
    assert 1 < survey.error[1] / (0.2**2 / 2) < 1.12


HIDDEN = np.random.default_rng(1).random((60, 40)) < 0.25
SPOILT = np.where(HIDDEN, 50 * np.random.default_rng(2).random((60, 40)), blocks())
BREGMAN = partwise.Bregman(np.exp, np.exp, np.exp)


@pytest.mark.parametrize(
    ("X", "options"),
    [
        (blocks(), {"loss": "kl"}),
        (blocks(), {"loss": "is"}),
        (blocks(), {"loss": 1.5}),
        (blocks(noise=0.1), {"loss": BREGMAN, "max_iter": 100}),
        (blocks(noise=0.2) - 0.1, {"allow_negative": True}),
        (np.where(HIDDEN, np.nan, blocks()), {}),
        (SPOILT, {"weights": 1.0 * ~HIDDEN}),
        (sparse.csr_array(blocks() * ~HIDDEN), {"unstored": "missing"}),
        (sparse.csr_array(SPOILT).T, {"unstored": "missing", "weights": 1.0 * ~HIDDEN.T}),
        (sparse.csr_array(blocks(noise=0)), {"loss": "kl"}),
        (1e-9 * blocks(), {}),
    ],
)
def test_every_kind_of_data_and_loss(X, options):
    assert select_rank(X, "2:4", repeats=3, **options).rank == 3


@pytest.mark.parametrize("options", [{}, {"loss": "kl"}, {"weights": np.full((1, 900), 2.0)}])
def test_large_sparse_counts_stay_sparse(options, monkeypatch):
    X = sparse.csr_array(np.random.default_rng(0).poisson(0.1 * blocks(600, 900, 0.02)))
    monkeypatch.setattr(sparse.csr_array, "toarray", None)
    survey = select_rank(X, "2:5", repeats=3, **options)
    assert survey.rank == 3
    assert np.isfinite(survey.errors).all()


def test_a_product_without_noise():
    rng = np.random.default_rng(0)
    assert select_rank(rng.random((40, 4)) @ rng.random((4, 25))).rank == 4


def test_noise_is_undecided():
    survey = select_rank(np.random.default_rng(0).random((60, 40)), "1:4")
    assert (survey.rank, survey.decided) == (1, False)


@pytest.mark.parametrize(
    ("curve", "rank", "reason"),
    [(lambda k: 1 / k, 6, "still falling"), (lambda k: k, 2, "smallest"), (lambda k: 1, 2, "flat")],
)
def test_an_edge_or_a_flat_curve_is_undecided(curve, rank, reason):
    survey = from_curve(curve, "2:6")
    assert (survey.rank, survey.decided) == (rank, False)
    assert "undecided" in survey.verdict
    assert reason in survey.verdict


def test_a_gain_within_the_spread_does_not_earn_a_component():
    errors = np.array([[9, 9, 9], [5, 6, 7], [5.5, 5.3, 7.1], [8, 8, 8]])
    survey = partwise.selection.RankSurvey(np.arange(1, 5), errors, np.ones(4))
    assert (survey.error.argmin(), survey.rank, survey.decided) == (2, 2, True)


@pytest.mark.parametrize("best", [2, 7, 13, 27])
def test_auto_finds_the_minimum_without_trying_every_rank(best):
    survey = from_curve(lambda rank: abs(rank - best) - 50, noise=0.01)
    assert (survey.rank, survey.decided) == (best, True)
    assert len(survey.ranks) <= min(best + 4, 20)


def test_unstable_ranks_can_be_passed_over():
    def trial(rank, seed):
        return 1 / rank, np.random.default_rng(seed * (rank > 3)).random((rank, 50))

    survey = select_rank(np.empty((9, 9)), trial=trial, least_stability=0.8)
    assert survey.rank == 3
    assert "not stable" in survey.verdict


def test_one_seed_gives_one_survey_on_any_executor():
    X = blocks(noise=0.3)
    with ThreadPoolExecutor(2) as pool:
        spread = select_rank(X, [2, 3], seed=4, executor=pool)
    np.testing.assert_array_equal(spread.errors, select_rank(X, [2, 3], seed=4).errors)
    assert not np.array_equal(spread.errors, select_rank(X, [2, 3], seed=5).errors)


def test_what_is_left_out_is_said():
    survey = select_rank(blocks(20, 3), range(2, 10**9), penalty_H=partwise.L1(0.1), repeats=2)
    assert survey.ranks.tolist() == [2, 3]
    assert "above 3" in survey.verdict
    assert "without penalties" in survey.verdict


def test_data_in_blocks_is_surveyed_on_a_sample():
    survey = select_rank(Blocks.keep([blocks(3000, 30)], "1MB"), "2:4", repeats=2)
    assert survey.rank == 3
    assert "of 3,000 rows" in survey.verdict


def test_a_single_rank_needs_no_survey():
    assert resolve_rank(None, 5) == resolve_rank(None, "5") == resolve_rank(None, [5]) == (5, None)
    assert parse_rank("2:8") == range(2, 9)


@pytest.mark.parametrize("rank", [0, -1, 2.5, "8:2", "2:", "many", [], range(3), "50:60", None])
def test_bad_ranks_are_refused(rank):
    with pytest.raises(InputError, match="rank"):
        resolve_rank(blocks(), rank)


def test_a_bad_entry_is_named_by_its_place_in_the_whole():
    X = blocks().T
    X[7, 33] = -1
    with pytest.raises(InputError, match="row 7, column 33"):
        select_rank(X)


def test_a_column_in_other_units_is_named_as_the_cause():
    X = np.random.default_rng(0).random((40, 8))
    assert "like scales" not in select_rank(X, "1:2", repeats=2).verdict
    X[:, 3] *= 100
    assert "like scales" in select_rank(X, "1:2", repeats=2).verdict
