"""The report of a recommender."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any

import numpy as np

from partwise import report
from partwise.applications.recommend.model import HeldOut, Recommender
from partwise.report.selection import survey_section

SHOWN_USERS, SHOWN_ITEMS, SHOWN_COMPONENTS = 8, 5, 10
PREDICTORS = {"model": "This model", "offsets": "User and item offsets", "mean": "The mean rating"}
POPULARITY = {"0": 0, "1 to 4": 1, "5 to 19": 5, "20 to 99": 20, "100 or more": 100}


def recommend_page(
    model: Recommender,
    *,
    source: str = "",
    titles: Mapping[str, str] | None = None,
    min_ratings: int = 1,
    notes: Iterable[str] = (),
    warnings: Iterable[str] = (),
) -> report.Page:
    """Held-out error beside baselines, sample lists, the components and the data."""
    ratings, held_out, titles = model.ratings, model.held_out, titles or {}
    headline: dict[str, object] = {"Users": ratings.shape[0], "Items": ratings.shape[1]}
    headline |= {"Ratings": len(ratings), "Rank": model.rank}
    if held_out:
        headline |= {"Held-out RMSE": held_out.rmse(), "Baseline RMSE": held_out.rmse("offsets")}
    page = report.Page("Recommendations", source)
    page.add(report.figures(headline), *map(report.warning, warnings), *map(report.note, notes))
    if held_out:
        page.section("Held-out error", *_errors(held_out))
    if model.survey:
        page.section(*survey_section(model.survey))
    page.section("Sample lists", *_lists(model, titles, min_ratings))
    page.section("Components", *_components(model, titles))
    return page.section("The ratings", _data(model))


def _errors(held_out: HeldOut) -> Iterator[report.Block]:
    yield (
        f"A trial fit left out {len(held_out.actual):,} ratings, chosen at random. "
        "The final model has seen them too."
    )
    if held_out.rmse() >= held_out.rmse("offsets"):
        yield report.warning(
            "The model does no better than offsets alone: its lists are not personal."
        )
    rows = [
        (title, held_out.rmse(name), np.abs(getattr(held_out, name) - held_out.actual).mean())
        for name, title in PREDICTORS.items()
    ]
    yield report.table(["Predictor", "RMSE", "Mean absolute error"], rows)
    yield report.multiples([_calibration(held_out), _by_popularity(held_out)], columns=2)


def _calibration(held_out: HeldOut) -> report.Block:
    groups = np.array_split(np.argsort(held_out.model), min(20, len(held_out.model) // 5))
    return report.scatter(
        [held_out.model[group].mean() for group in groups],
        [held_out.actual[group].mean() for group in groups],
        diagonal=True,
        title="Calibration, in groups of equal size",
        x_label="Mean prediction",
        y_label="Mean rating",
    )


def _by_popularity(held_out: HeldOut) -> report.Block:
    bands = np.digitize(held_out.item_counts, list(POPULARITY.values())) - 1
    present = np.unique(bands)
    series = {
        PREDICTORS[name]: [held_out.rmse(name, bands == band) for band in present]
        for name in ("model", "offsets")
    }
    return report.lines(
        series,
        x=[list(POPULARITY)[band] for band in present],
        points=True,
        title="Error by how well an item is known",
        x_label="Ratings of the item",
        y_label="RMSE",
    )


def _lists(
    model: Recommender, titles: Mapping[str, str], min_ratings: int
) -> Iterator[report.Block]:
    ratings = model.ratings
    top = model.top(SHOWN_ITEMS, ratings.user_ids[:SHOWN_USERS], min_ratings=min_ratings)
    rows = []
    for user, entries in groupby(zip(*top, strict=True), key=lambda entry: entry[0]):
        own = ratings[ratings.users == ratings.user_ids.index(user)]
        liked = [ratings.item_ids[item] for item in own.items]
        order = np.argsort(-own.values, kind="stable")[:SHOWN_ITEMS]
        rated = _listed(((liked[place], own.values[place]) for place in order), titles)
        rows.append((user, len(own), rated, _listed((entry[2:] for entry in entries), titles)))
    yield "The first users: what they rated highest, and the best predictions among the rest."
    yield report.table(["User", "Ratings", "Rated highest", "Recommended"], rows)


def _listed(entries: Iterable[tuple], titles: Mapping[str, str]) -> str:
    return "; ".join(f"{titles.get(item, item)} [{value:.3g}]" for item, value in entries)


def _components(model: Recommender, titles: Mapping[str, str]) -> Iterator[report.Block]:
    counts, H = model.ratings.counts[1], model.H
    familiar = np.argsort(-counts, kind="stable")[: max(len(counts) // 10, 10 * SHOWN_ITEMS)]
    names = [titles.get(item, item) for item in model.ratings.item_ids]
    effects, rows = model.W.std(axis=0) * H[:, familiar].std(axis=1), []
    for a in np.argsort(-effects)[:SHOWN_COMPONENTS]:
        order = familiar[np.argsort(-H[a, familiar])]
        ends = (
            "; ".join(names[item] for item in end[:SHOWN_ITEMS]) for end in (order, order[::-1])
        )
        rows.append((a + 1, effects[a], *ends))
    yield (
        "The components that set users apart most, by the most rated items that have most and "
        "least of each. The effect is its typical part in a rating."
    )
    yield report.table(["Component", "Effect", "Most", "Least"], rows)


def _data(model: Recommender) -> report.Block:
    values, counts = np.unique(model.ratings.values, return_counts=True)
    if len(values) <= 20:
        charts = [report.bars(counts, [f"{value:g}" for value in values], title="Ratings given")]
    else:
        charts = [report.histogram(model.ratings.values, title="Ratings given")]
    for noun, each in zip(("user", "item"), model.ratings.counts, strict=True):
        ranked = np.sort(each[each > 0])[::-1]
        look: dict[str, Any] = {
            "title": f"Ratings for each {noun}",
            "x_label": f"{noun.title()}s, most first",
        }
        charts.append(report.lines(ranked, x=np.arange(1, len(ranked) + 1), log_y=True, **look))
    return report.multiples(charts)
