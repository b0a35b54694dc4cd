"""Fitting a recommender, and judging it on ratings that a trial fit has not seen."""

from dataclasses import replace
from typing import Any

import numpy as np

from partwise.applications.recommend.model import HeldOut, Recommender
from partwise.applications.recommend.ratings import Ratings
from partwise.applications.recommend.reading import read_ratings
from partwise.errors import InputError
from partwise.fitting.settings import generator, require_count
from partwise.models.ratings import Chain, shrunken_offsets
from partwise.selection import Rank, resolve_rank

MOST_COMPONENTS = 200
LARGEST_DEFAULT = 30  # with the two offsets, it fills whole registers
FEWEST_HELD_OUT = 10
TRIAL_SWEEPS = 0.4  # of the chain


def recommend(
    ratings: Any,
    rank: Rank | None = None,
    *,
    holdout: float = 0.1,
    sweeps: int | None = None,
    seed: Any = 0,
    progress: bool | None = None,
    **reading: Any,
) -> Recommender:
    """Fit ratings from a file, a frame, rows of (user, item, rating), or a sparse matrix's entries.

    `rank` is a number, a range or "auto"; by default it grows with the ratings for each user and
    item. `sweeps` of Gibbs sampling fall from 500 to 120 as the ratings grow. The first of them
    are a trial fit that leaves out the share `holdout` of the ratings, to measure the error. The
    model returned has seen them all. `reading` goes to `read_ratings`.
    """
    if not 0 <= holdout <= 0.5:
        raise InputError(f"holdout must be from 0 to 0.5, not {holdout!r}")
    data, rng = read_ratings(ratings, **reading), generator(seed)
    if np.ptp(data.values) == 0:
        raise InputError(
            f"every rating is {data.values[0]:g}, so there is nothing to predict. For clicks or "
            "purchases, where absent means zero, use partwise fit --long --loss kl"
        )
    data = data[np.argsort(data.keys)]
    sweeps = int(np.clip(1e7 / len(data), 120, 500)) if sweeps is None else sweeps
    require_count("sweeps", sweeps)
    trial_sweeps = max(int(TRIAL_SWEEPS * sweeps), 1)

    def trial(rank: int, seed: int) -> tuple[float, None]:
        fitter = _Fitter(data, rank, generator(seed), False)
        if (held_out := fitter.hold_out(holdout or 0.1, trial_sweeps)) is None:
            raise InputError(f"{len(data)} ratings are too few to choose a rank from; give one")
        return held_out.rmse(), None

    rank = _usual_rank(data) if rank is None else rank
    rank, survey = resolve_rank(data.matrix(), rank, seed=seed, trial=trial)
    fitter = _Fitter(data, rank, rng, progress)
    held_out = fitter.hold_out(holdout, trial_sweeps)
    rest = max(sweeps - trial_sweeps, 1) if held_out else sweeps
    return replace(fitter.fit(data, rest), held_out=held_out, survey=survey)


def _usual_rank(ratings: Ratings) -> int:
    """Priors shrink spare components away, so more cost only time."""
    return int(np.clip(round(3.5 * np.sqrt(len(ratings) / sum(ratings.shape))), 2, LARGEST_DEFAULT))


class _Fitter:
    """One chain, so that the final fit goes on from where the trial fit stopped."""

    def __init__(
        self, ratings: Ratings, rank: int, rng: np.random.Generator, progress: bool | None
    ) -> None:
        if rank > MOST_COMPONENTS:
            raise InputError(f"the rank can be at most {MOST_COMPONENTS}, not {rank}")
        self.ratings, self.rank, self.rng, self.progress = ratings, rank, rng, progress
        self.mean, self.spread = float(ratings.values.mean()), float(ratings.values.std())
        self.chain: Chain | None = None

    def fit(self, shown: Ratings, sweeps: int) -> Recommender:
        X, limits = shown.matrix(self.mean, self.spread), (shown.values.min(), shown.values.max())
        self.chain = self.chain or Chain(X, self.rank, self.rng)
        users, items = self.chain.sample(X, sweeps, self.progress)
        return Recommender(shown, users, items, self.mean, self.spread, limits)

    def hold_out(self, share: float, sweeps: int) -> HeldOut | None:
        if (count := int(share * len(self.ratings))) < FEWEST_HELD_OUT:
            return None
        is_hidden = self.rng.permutation(len(self.ratings)) < count
        hidden, shown = self.ratings[is_hidden], self.ratings[~is_hidden]
        model, mean = self.fit(shown, sweeps), shown.values.mean()
        user_offsets, item_offsets = shrunken_offsets(shown.matrix(mean))
        baseline = mean + user_offsets[hidden.users] + item_offsets[hidden.items]
        return HeldOut(
            hidden.values,
            model.predict_at(hidden.users, hidden.items),
            np.clip(baseline, *model.limits),
            np.full(count, mean),
            shown.counts[1][hidden.items],
        )
