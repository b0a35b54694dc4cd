"""Report sections on the choice of rank and on how far a fit can be trusted.

Each function returns a heading and its blocks: `page.section(*survey_section(survey))`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.report.blocks import details, figures, multiples, note, table, warning
from partwise.report.charts import bars, lines
from partwise.report.heatmap import heatmap
from partwise.report.text import Block
from partwise.selection import Consensus, Intervals, RankSurvey

Section = tuple[Any, ...]

MOST_MAPPED = 400
MOST_NAMED = 60


def survey_section(survey: RankSurvey, *extra: Block) -> Section:
    """The verdict, the error and stability at each rank, and `extra` charts beside them."""
    guides: dict[str, Any] = {"x": survey.ranks, "marks": [survey.rank], "x_label": "Rank"}
    low, high = survey.error - survey.spread, survey.error + survey.spread
    steep = bool(0 < 10 * survey.error.min() < high.max())
    band = {"": (np.maximum(low, survey.error / 10) if steep else low, high)}
    charts: list[Block] = [
        lines(survey.error, bands=band, points=True, log_y=steep, title=survey.criterion, **guides)
    ]
    reading = (
        f"The band is one standard error over {survey.errors.shape[1]} repeats. Ranks are compared"
        " within each repeat, which can tell them apart where their bands overlap."
    )
    columns = {"Rank": survey.ranks, survey.criterion: survey.error, "±": survey.spread}
    if np.isfinite(survey.stability).any():
        ends = (min(0, survey.stability.min()), 1.05)
        charts.append(
            lines(survey.stability, points=True, y_range=ends, title="Stability", **guides)
        )
        reading += " Stability is 1 when every start finds the same components."
        columns["Stability"] = survey.stability
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return (
        "Choosing the rank",
        (note if survey.decided else warning)(survey.verdict),
        multiples([*charts, *extra], columns=min(len(charts) + len(extra), 3)),
        reading,
        details("The figures", table(list(columns), rows)),
    )


def consensus_section(consensus: Consensus, labels: Sequence[str] | None = None) -> Section:
    """The consensus map of samples named by `labels`, and the measures of its crispness."""
    samples = consensus.labels.shape[1]
    sampled = f" The map shows a random {MOST_MAPPED} of {samples:,}." * (samples > MOST_MAPPED)
    measures = {
        "Cophenetic correlation": consensus.cophenetic,
        "Dispersion": consensus.dispersion,
        "Silhouette": consensus.silhouette,
        "Component stability": consensus.stability,
    }
    return (
        "Consensus",
        figures({name: f"{value:.3f}" for name, value in measures.items()}),
        f"The share of {len(consensus.losses)} random starts that put two samples in one cluster."
        f" Each measure is 1 when all starts agree.{sampled}",
        consensus_map(consensus, labels),
    )


def consensus_map(
    consensus: Consensus, labels: Sequence[str] | None = None, title: str = ""
) -> Block:
    shown = consensus.shown(MOST_MAPPED)
    names = [labels[at] for at in shown] if labels and len(shown) <= MOST_NAMED else None
    return heatmap(
        consensus.matrix(shown),
        row_labels=names,
        column_labels=names,
        limits=(0, 1),
        square=True,
        title=title,
    )


def intervals_section(intervals: Intervals, features: Sequence[str] | None = None) -> Section:
    """Each component with its bootstrap interval."""
    rows = zip(intervals.H, intervals.lower, intervals.upper, intervals.recovered, strict=True)
    charts = (
        interval_chart(index, values, low, high, features, f": found again in {recovered:.0%}")
        for index, (values, low, high, recovered) in enumerate(rows)
    )
    return (
        "Bootstrap",
        f"{intervals.level:.0%} intervals from {len(intervals.similarity)} refits of resampled"
        " rows. They show sampling error, and not other factorizations that may fit equally well.",
        multiples(charts, columns=2),
    )


def interval_chart(
    index: int,
    values: NDArray,
    lower: NDArray,
    upper: NDArray,
    features: Sequence[str] | None,
    remark: str = "",
) -> Block:
    """Component `index` between the ends of its interval."""
    look: dict[str, Any] = {"title": f"Component {index + 1}{remark}", "first_colour": index}
    if len(values) <= MOST_NAMED:
        return bars(values, features, errors=(lower, upper), **look)
    return lines(values, x=features, bands={"": (lower, upper)}, **look)
