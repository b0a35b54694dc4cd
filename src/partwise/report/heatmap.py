"""A matrix as a picture, with axes and a colour bar."""

from collections.abc import Iterator, Sequence
from typing import Unpack

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from partwise.report.axes import LINE_HEIGHT, Captions, Chart, Frame, text_at
from partwise.report.colours import DIVERGING, SEQUENTIAL, shade
from partwise.report.pictures import Limits, embed, limits_of
from partwise.report.scales import Scale, label_scale
from partwise.report.text import tag

MOST_CELLS = (500, 900)
COLOUR_BAR_ROOM = 74


def heatmap(
    matrix: ArrayLike,
    *,
    row_labels: Sequence[object] | NDArray | None = None,
    column_labels: Sequence[object] | NDArray | None = None,
    x_range: Limits | None = None,
    y_range: Limits | None = None,
    diverging: bool = False,
    limits: Limits | None = None,
    square: bool = False,
    **captions: Unpack[Captions],
) -> Chart:
    """A heat map. NaN is grey, and a matrix with more cells than pixels is averaged.

    Row 0 is at the top, or at the bottom where `y_range` gives the axis its units.
    `square` keeps the cells square.
    """
    values = np.asarray(matrix)
    rows, columns = values.shape
    cells = _average(_average(values, MOST_CELLS[0]).T, MOST_CELLS[1]).T.astype(float)
    low, high = limits or limits_of(cells, diverging)
    ramp = DIVERGING if diverging else SEQUENTIAL

    def draw(frame: Frame) -> Iterator[Markup]:
        levels = ((cells[::-1] if y_range else cells) - low) / ((high - low) or 1)
        yield _image(shade(levels, ramp), frame, frame.left, frame.width)
        left = frame.left + frame.width + 10
        yield _image(shade(np.linspace(1, 0, 64)[:, None], ramp), frame, left, 10)
        for value, y in [(high, frame.top + 8), (low, frame.top + frame.height)]:
            yield text_at(f"{value:.3g}", left + 14, y, "start")

    x_scale = _axis(column_labels, x_range, columns, downward=False)
    y_scale = _axis(row_labels, y_range, rows, downward=True)
    height = None if row_labels is None else min(max(LINE_HEIGHT * rows, 80), 620)
    aspect = rows / columns if square else None
    return Chart(
        x_scale, y_scale, draw, height=height, aspect=aspect, right=COLOUR_BAR_ROOM, **captions
    )


def _axis(
    labels: Sequence[object] | NDArray | None, ends: Limits | None, count: int, downward: bool
) -> Scale:
    if labels is not None:
        return label_scale(list(labels), downward=downward)
    if ends:
        return Scale(*ends)
    return Scale(count + 0.5, 0.5, whole=True) if downward else Scale(0.5, count + 0.5, whole=True)


def _average(values: NDArray, most: int) -> NDArray:
    """Means of the known values in at most `most` runs of rows."""
    if len(values) <= most:
        return values
    runs = np.array_split(values, most)
    sums = np.array([np.nansum(run, axis=0, dtype=float) for run in runs])
    counts = np.array([np.count_nonzero(~np.isnan(run), axis=0) for run in runs])
    return sums / np.where(counts, counts, np.nan)


def _image(pixels: NDArray, frame: Frame, left: float, width: float) -> Markup:
    box = {"x": left, "y": frame.top, "width": width, "height": frame.height}
    return tag("image", href=embed(Image.fromarray(pixels)), preserveAspectRatio="none", **box)
