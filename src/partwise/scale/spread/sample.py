"""A random sample of spread rows, and what is decided on it: the plan and the start."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise.data import Observations, observe
from partwise.fitting.planner import Plan, plan
from partwise.fitting.request import Request
from partwise.fitting.settings import Settings
from partwise.kernels.survey import Survey
from partwise.penalties import ElasticNet
from partwise.scale.blocks import stacked
from partwise.scale.spread.home import View

_FEWEST = 4  # rows for each component
_UNSEEN = 1e-3  # of a component's mean: its least entry, where the sample may have missed a column


class Start(NamedTuple):
    """In the solver's units, for all of the rows."""

    A_norms: NDArray
    B: NDArray
    held_norms: NDArray | None  # of the factor that scikit-learn's penalties leave out


def share_of(block: Observations, count: int, entries: float, rank: int) -> Observations:
    """A block's part of a sample, from `count` rows, that has about this many entries in all."""
    own = block.shape[0]
    wanted = own / count * max(own * entries / (block.stored + own), _FEWEST * rank)
    rows = np.random.default_rng(own).choice(own, min(own, math.ceil(wanted)), replace=False)
    if (peak := block.numbers.greatest) * peak > block.numbers.squares / 2:
        # Unforeseen, one huge entry would draw several components to itself.
        rows = np.append(rows, np.argmax((block.values == peak).sum(axis=1)))
    return block.rows(np.unique(rows))  # type: ignore[arg-type]


def united(shares: list[Observations]) -> Observations:
    first, values = shares[0], stacked([each.values for each in shares])
    weights = first.weights
    if weights is not None and sum(each.weights.shape[0] for each in shares) == values.shape[0]:
        weights = stacked([each.weights for each in shares])
    unstored = "missing" if any(each.stored_only for each in shares) else "zero"
    entries: dict[str, Any] = {"unstored": unstored, "allow_negative": first.allow_negative}
    sample = observe(values, first.loss, weights=weights, **entries)
    return replace(sample, weight_scale=first.weight_scale)


def planned(sample: Observations, view: View, numbers: Survey, settings: Settings) -> Plan:
    """The plan for a matrix like the sample, with the range of the whole."""
    sample = view(sample)
    ranged = sample.numbers._replace(least=numbers.least, greatest=numbers.greatest)
    return plan(replace(sample, numbers=ranged), settings)


def start(
    sample: Observations,
    view: View,
    request: Request,
    chosen: Plan,
    count: int,
    is_loose: bool,
    rng: np.random.Generator,
) -> Start:
    """From an ordinary fit of the sample, as a model of `count` rows.

    If the scale `is_loose`, both factors grow alike with the rows, as they do in an ordinary start.
    """
    share = sample.shape[0] / count
    B_gain = share**-0.25 if is_loose else 1.0
    A_gain = share**-0.5 / B_gain
    on_W, on_H = request.penalties
    penalties = _rescaled(on_W, 1 / B_gain, 1), _rescaled(on_H, B_gain, share)
    problem: Any = replace(request, penalties=penalties).problem(view(sample), lambda *_: chosen)
    if problem.given.count == request.settings.rank:
        A, B = problem._start(request.settings.start, rng)
    else:
        problem.concluded = lambda *factors: (factors, 0.0)  # in the solver's units
        attempt = problem.attempt(0, rng)
        if attempt.run.interrupted:
            raise KeyboardInterrupt
        A, B = attempt.state
        if chosen.rule == "mu":
            least = _UNSEEN * B.mean(axis=1, keepdims=True)
            B = np.where(problem.given.B.is_free[:, None], np.maximum(B, least), B)
    if (held := getattr(problem, "_held_norms", None)) is not None:
        held = held * (A_gain, B_gain)[problem._held_side]
    return Start(A_gain * np.linalg.norm(A.astype(float), axis=1), B_gain * B.astype(float), held)


def _rescaled(penalties: tuple, gain: float, share: float) -> tuple:
    """For a factor that stands for `gain` times itself, beside this share of the loss."""
    return tuple(
        ElasticNet(each.l1 * gain * share, each.l2 * gain**2 * share)
        if isinstance(each, ElasticNet)
        else each
        for each in penalties
    )
