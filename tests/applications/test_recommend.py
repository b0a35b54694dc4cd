from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from partwise import InputError
from partwise.applications.recommend import Recommender, read_pairs, read_ratings, recommend

NOISE = 0.25
STORED = Path(__file__).parent / "recommender_1.npz"


def planted(users=150, items=100, density=0.3):
    """Rows of user, item and rating, in random order."""
    rng = np.random.default_rng(0)
    truth = rng.random((users, 3)) @ rng.uniform(0, 4, (3, items)) + rng.normal(0, 0.4, (users, 1))
    user, item = np.nonzero(rng.random(truth.shape) < density)
    return rng.permutation(np.c_[user, item, rng.normal(truth[user, item], NOISE)])


def rmse(model, rows):
    return np.sqrt(np.mean((model.predict(rows[:, :2]) - rows[:, 2]) ** 2))


@pytest.fixture(scope="module")
def split():
    rows = planted()
    return rows[900:], rows[:900]


@pytest.fixture(scope="module")
def model(split):
    return recommend(split[0])


def test_predictions_come_near_the_noise_and_the_held_out_error_is_honest(model, split):
    assert NOISE < rmse(model, split[1]) < 1.3 * NOISE
    assert model.held_out.rmse() == pytest.approx(rmse(model, split[1]), rel=0.2)
    assert model.held_out.rmse() > 1.2 * rmse(model, split[0])
    assert (
        1.4 * model.held_out.rmse() < model.held_out.rmse("offsets") < model.held_out.rmse("mean")
    )
    assert len(model.ratings) == len(split[0])


def test_predictions_are_offsets_and_a_non_negative_product(model, split):
    assert model.W.min() >= 0 and model.H.min() >= 0
    users, items = model.locate(*read_pairs(split[1], model.ratings))
    table = model.user_offsets[:, None] + model.item_offsets + model.W @ model.H
    expected = np.clip(table[users, items], *model.limits)
    np.testing.assert_allclose(model.predict(split[1]), expected, atol=1e-4)


def test_top_lists_are_the_best_unrated_items(model, split):
    top = pd.DataFrame(model.top(5, [3, "stranger"], min_ratings=35)._asdict())
    counts = pd.Series(split[0][:, 1].astype(int).astype(str)).value_counts()
    rated = {str(int(item)) for user, item, _ in split[0] if user == 3}
    for user, excluded in (("3", rated), ("stranger", set())):
        items = [item for item in counts.index[counts >= 35] if item not in excluded]
        scores = pd.Series(model.predict([(user, item) for item in items]), items).nlargest(5)
        assert list(top[top.user == user].item) == list(scores.index)
        np.testing.assert_allclose(top[top.user == user].prediction, scores, rtol=1e-5)
    assert len(model.top(1000, "3").item) == 100 - len(rated)


def test_unseen_users_and_items_fall_back_on_what_is_known(model, split):
    means = pd.DataFrame(split[0]).groupby(1)[2].mean()
    assert np.corrcoef(model.predict([("new", item) for item in means.index]), means)[0, 1] > 0.97
    assert model.predict([("new", "new")])[0] == pytest.approx(split[0][:, 2].mean(), abs=0.5)


@pytest.mark.parametrize("side", [0, 1], ids=["users", "items"])
def test_newcomers_fold_into_a_saved_model_almost_as_well_as_by_a_refit(
    side, model, split, tmp_path
):
    known, test = split
    is_new, tests_new = known[:, side] < 20, test[:, side] < 20
    recommend(known[~is_new], holdout=0, sweeps=300).save(tmp_path / "model.npz")
    saved = Recommender.load(tmp_path / "model.npz")
    folded = saved.fold_in(known[is_new])
    assert rmse(folded, test[tests_new]) < 1.15 * rmse(model, test[tests_new])
    assert rmse(saved, test[tests_new]) > 2 * rmse(folded, test[tests_new])
    # A new rating beyond the old range widens the limits.
    unmoved = np.clip(folded.predict(test[~tests_new]), *saved.limits)
    np.testing.assert_array_equal(unmoved, saved.predict(test[~tests_new]))


def test_folding_in_replaces_old_ratings_and_links_newcomers(model, split):
    own = split[0][split[0][:, 0] == 3]
    folded = model.fold_in([(3, item, rating - 1) for _, item, rating in own] + [("a", "b", 2.0)])
    assert len(folded.ratings) == len(model.ratings) + 1
    assert np.mean(folded.predict(own) - model.predict(own)) == pytest.approx(-1, abs=0.15)
    assert "b" not in folded.top(1000, "a").item
    again = folded.fold_in([("c", "b", 3.0)])
    assert np.isfinite(again.predict([("a", "b"), ("c", 3), (3, "b")])).all()


def test_the_scale_of_ratings_does_not_matter_and_zero_is_a_rating(split):
    rows = split[0].round()
    one = recommend(rows, holdout=0, sweeps=30)
    other = recommend(rows * [1, 1, 8] - [0, 0, 24], holdout=0, sweeps=30)
    np.testing.assert_allclose(other.predict(split[1]), 8 * one.predict(split[1]) - 24, atol=1e-3)


def test_a_range_of_ranks_is_surveyed(split):
    assert recommend(split[0], [1, 4], holdout=0, sweeps=50).rank == 4


@pytest.mark.parametrize("rows", [[("a", "x", 1), ("a", "y", 5)], [("a", "x", 1), ("b", "y", 2)]])
def test_tiny_inputs(rows):
    model = recommend(rows, sweeps=200)
    low, high = model.predict(rows)
    assert low < high and model.held_out is None


def triples(ratings):
    rows = zip(ratings.users, ratings.items, ratings.values, strict=True)
    return sorted((ratings.user_ids[u], ratings.item_ids[i], value) for u, i, value in rows)


@pytest.mark.parametrize(
    "text",
    [
        "user,item,rating\n007,NA,4.5\n7,NA,0\n",
        "007\tNA\t4.5\t881250949\n7\tNA\t0\t881250950\n",
        "time;user_rating;movieId;userId\n1;4,5;NA;007\n2;0;NA;7\n",
        ",who,what,value\n0,007,NA,4.5\n1,7,NA,0\n",
    ],
)
def test_files_as_people_save_them(text, tmp_path):
    (tmp_path / "r.csv").write_text(text)
    assert triples(read_ratings(tmp_path / "r.csv")) == [("007", "NA", 4.5), ("7", "NA", 0)]


def test_a_first_rating_with_words_for_ids_is_not_a_header(tmp_path):
    (tmp_path / "r.csv").write_text("ann,dune,3\n1,2,4\n2,2,5\n3,1,1\n")
    assert len(read_ratings(tmp_path / "r.csv")) == 4


def test_frames_rows_and_sparse_matrices_agree():
    columns = {"item": [1, 0], "user": [0, 1], "stars": [0.0, 2.0]}
    stored = sparse.coo_array(([0.0, 2.0], ([0, 1], [1, 0])))
    for source in (
        pd.DataFrame(columns),
        pl.DataFrame(columns),
        [(0, 1, 0), (1.0, "0", 2)],
        stored,
    ):
        assert triples(read_ratings(source)) == [("0", "1", 0), ("1", "0", 2)]


@pytest.mark.parametrize("header", ["", "user,item\n", "userId,movieId\n"])
@pytest.mark.parametrize("first", [("ann", "new"), ("1", "2")])
def test_every_pair_is_kept_with_or_without_a_header(header, first, tmp_path):
    (tmp_path / "p.csv").write_text(f"{header}{','.join(first)}\n3,4\n3,4\n")
    known = read_ratings([("ann", "x", 1)])
    assert read_pairs(tmp_path / "p.csv", known) == ([first[0], "3", "3"], [first[1], "4", "4"])


def test_duplicates_and_gaps():
    rows = [("a", "x", 1), ("b", "x", 2), ("a", "x", 4)]
    assert triples(read_ratings(rows, duplicates="last"))[0] == ("a", "x", 4)
    assert triples(read_ratings(rows, duplicates="mean"))[0] == ("a", "x", 2.5)
    with pytest.warns(UserWarning, match="count once: 2"):
        assert len(read_ratings(rows[:2] * 2)) == 2
    with pytest.warns(UserWarning, match="unknown: 1, from row 2"):
        assert len(read_ratings([*rows[:2], ("c", "x", None)])) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user,item,rating\na,x,1\nb,x,2\na,x,4\n", "duplicate ratings .*line 2.*line 4"),
        ("user,item,rating\na,x,1\nb,x,2\nc,x,4.5.\n", "line 4"),
        ("user,item,rating\na,x,1\n,y,2\n", "line 3 has no user"),
        ("user,item,rating\na,x,1\nb,y,1\n", "every rating is 1"),
        ("a,1\nb,2\n", "needs a column each"),
        ("id,p,q,r,s\na,1,2,3,4\nb,2,3,4,5\n", "not a matrix"),
    ],
)
def test_bad_files(text, message, tmp_path):
    (tmp_path / "r.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        recommend(tmp_path / "r.csv")


def test_a_model_saved_by_the_first_release_still_works():
    """In it, users `a*` like the items `x*` and users `b*` like the items `y*`."""
    model = Recommender.load(STORED).fold_in([("new", "x0", 1), ("new", "x1", 1), ("new", "y0", 5)])
    liked, disliked, new_liked, new_disliked = model.predict(
        [("a0", "x0"), ("a0", "y0"), ("new", "y1"), ("new", "x2")]
    )
    assert min(liked, new_liked) > 4 and max(disliked, new_disliked) < 2


def test_command(partwise_cli, open_report, split, tmp_path):
    def write(name, rows):
        frame = pd.DataFrame(
            {"user": [f"u{u:.0f}" for u in rows[:, 0]], "item": rows[:, 1].astype(int)}
        )
        frame.assign(rating=rows[:, 2]).to_csv(tmp_path / name, index=False)
        return tmp_path / name

    known, test = split
    is_new, pairs, titles = known[:, 0] < 9, write("pairs.csv", test), tmp_path / "titles.csv"
    titles.write_text("".join(f"{item},<b>Film {item}\n" for item in range(100)))
    options = "--predict", pairs, "--titles", titles
    first = partwise_cli("recommend", write("old.csv", known[~is_new]), "--sweeps", 200, *options)
    assert f"{np.sum(test[:, 0] < 9)} have an unseen user" in first.stdout
    saved = first.out / "model.npz"
    second = partwise_cli("recommend", write("new.csv", known[is_new]), "--model", saved, *options)
    assert "9 new users" in second.stdout
    predicted = pd.read_csv(second.out / "predictions.csv")
    assert predicted[["user", "item"]].equals(pd.read_csv(pairs)[["user", "item"]])
    assert np.sqrt(np.mean((predicted.prediction - test[:, 2]) ** 2)) < 1.4 * NOISE
    top = pd.read_csv(second.out / "top.csv")
    assert len(top) == 1500 and top.title[0] == f"<b>Film {top.item[0]}"
    text = open_report(first.out / "report.html").find_element("tag name", "body").text
    assert "User and item offsets" in text and "<b>Film" in text
    assert (
        "does not refit"
        in partwise_cli("recommend", "--model", saved, "--rank", 3, fails=True).stderr
    )
