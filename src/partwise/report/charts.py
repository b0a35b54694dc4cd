"""Line charts, bar charts, scatter plots and histograms, as SVG of bounded size."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, Unpack

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike, NDArray

from partwise.report import svg
from partwise.report.axes import LINE_HEIGHT, Captions, Chart, Frame, text_at
from partwise.report.colours import colour
from partwise.report.scales import Scale, label_scale, numeric, scale_for
from partwise.report.text import number, shorten, tag

MOST_POINTS = 4000
MOST_BARS = 400
MOST_POINT_LABELS = 60
BINS = 40
INK = "#1b2430"

Interval = tuple[ArrayLike, ArrayLike]


def lines(
    series: Mapping[Any, Any] | ArrayLike,
    *,
    x: ArrayLike | None = None,
    bands: Mapping[Any, Interval] | None = None,
    points: bool = False,
    dashed: Collection[Any] = (),
    marks: Sequence[float] = (),
    levels: Sequence[float] = (),
    log_x: bool = False,
    log_y: bool = False,
    y_range: tuple[float, float] | None = None,
    first_colour: int = 0,
    **captions: Unpack[Captions],
) -> Chart:
    """Curves from one array, `{name: y}` or `{name: (x, y)}`. NaN leaves a gap.

    `x` holds numbers, times or labels, and counts from 1 by default. `bands` shades (low, high)
    around the curves that it names. `marks` and `levels` are vertical and horizontal guides.
    A long curve keeps the lowest and highest point under each pixel.
    """
    named = series if isinstance(series, Mapping) else {"": series}
    curves = {name: _curve(values, x) for name, values in named.items()}
    shaded = {name: np.asarray(band, float) for name, band in (bands or {}).items()}
    paints = {name: colour(first_colour + index) for index, name in enumerate(curves)}

    def draw(frame: Frame) -> Iterator[Markup]:
        yield frame.verticals(marks, "guide") + frame.horizontals(levels, "guide")
        for name, (along, values) in curves.items():
            across = frame.x(numeric(along))
            if name in shaded:
                yield svg.band(across, frame.y(shaded[name]), paints[name])
            kept = svg.extremes(values, int(frame.width))
            xs, ys = across[kept], frame.y(values[kept])
            style = {"stroke_dasharray": "5 4" if name in dashed else None}
            width = "1.6" if len(xs) < frame.width / 2 else "1"
            yield tag(
                "path", d=svg.polyline(xs, ys), stroke=paints[name], stroke_width=width, **style
            )
            alone = np.convolve(np.isfinite(ys), [1, 1, 1])[1:-1] == 1
            yield svg.dots(xs[points | alone], ys[points | alone], paints[name], 6 if points else 3)

    x_scale = scale_for(*(c[0] for c in curves.values()), marks, log=log_x, margin=0.02 * points)
    heights = [values for _, values in curves.values()]
    y_scale = _value_scale([*heights, *shaded.values(), levels], log_y, y_range)
    return Chart(x_scale, y_scale, draw, legend=paints, **captions)


def convergence(history: ArrayLike, label: str = "Loss") -> Chart:
    """The objective at each iteration."""
    values = np.asarray(history, float)
    positive = bool((values > 0).all())
    return lines(
        values, log_y=positive, points=len(values) < 30, x_label="Iteration", y_label=label
    )


def bars(
    values: ArrayLike,
    labels: Sequence[object] | NDArray | None = None,
    *,
    errors: Interval | None = None,
    dots: ArrayLike | None = None,
    groups: Sequence[object] | NDArray | None = None,
    horizontal: bool = False,
    levels: Sequence[float] = (),
    log_y: bool = False,
    y_range: tuple[float, float] | None = None,
    first_colour: int = 0,
    **captions: Unpack[Captions],
) -> Chart:
    """Bars, with whiskers from `errors` = (low, high), and `dots` on the same scale.

    `groups` names each bar's colour. `levels`, `log_y` and `y_range` concern the axis of values,
    whichever way the bars lie.
    """
    every = np.asarray(values)
    heights = numeric(every[:MOST_BARS])
    names = list(range(1, len(heights) + 1) if labels is None else labels[:MOST_BARS])
    spans = np.empty((2, 0)) if errors is None else np.asarray(errors, float)[:, :MOST_BARS]
    spots = np.empty(0) if dots is None else np.asarray(dots, float)[:MOST_BARS]
    members, paints = _grouped(None if groups is None else groups[:MOST_BARS], first_colour)
    fills = np.broadcast_to(np.array(list(paints.values()))[members], heights.shape)

    def draw(frame: Frame) -> Iterator[Markup]:
        def place(index: ArrayLike, value: ArrayLike) -> tuple[NDArray, NDArray]:
            return (
                (frame.x(value), frame.y(index)) if horizontal else (frame.x(index), frame.y(value))
            )

        for index in np.flatnonzero(np.isfinite(heights)).tolist():
            corners = place([index - 0.4, index + 0.4], [0, heights[index]])
            hint = tag("title", f"{shorten(names[index], 80)}: {number(every[index])}")
            yield svg.rectangle(*corners, fills[index], hint)
        for index, span in enumerate(spans.T):
            whisker = place(index + np.array([-1, 1, 0, 0, -1, 1]) * 0.15, span.repeat(3))
            yield tag("path", d=svg.polyline(*whisker), stroke=INK)
        yield svg.dots(*place(np.arange(len(spots)), spots), INK, 5)
        yield (frame.verticals if horizontal else frame.horizontals)(levels, "guide")

    measure = _value_scale([every[:MOST_BARS], spans, spots, levels, [0]], log_y, y_range)
    category = label_scale(names, downward=horizontal)
    across, up = (measure, category) if horizontal else (category, measure)
    height = (LINE_HEIGHT + 2) * len(names) if horizontal else None
    remark = f"The first {MOST_BARS} of {len(every):,}." if len(every) > MOST_BARS else ""
    return Chart(across, up, draw, legend=paints, remark=remark, height=height, **captions)


def scatter(
    x: ArrayLike,
    y: ArrayLike,
    *,
    groups: Sequence[object] | NDArray | None = None,
    labels: Sequence[object] | NDArray | None = None,
    diagonal: bool = False,
    edges: ArrayLike | None = None,
    log_x: bool = False,
    log_y: bool = False,
    **captions: Unpack[Captions],
) -> Chart:
    """Points, coloured by `groups` and, if they are few, named by `labels`.

    `diagonal` gives both axes one range and draws y = x. `edges`, shape (count, 2), joins points.
    """
    xs, ys = numeric(x), numeric(y)
    shown = _sample(len(xs))
    members, paints = _grouped(groups, 0)
    members = np.broadcast_to(members, xs.shape)
    links = np.empty((0, 2), int) if edges is None else np.asarray(edges, int).reshape(-1, 2)
    links = links[np.isin(links, shown).all(axis=1)]

    def draw(frame: Frame) -> Iterator[Markup]:
        if diagonal:
            ends = [frame.x_scale.low, frame.x_scale.high]
            yield tag("path", d=svg.polyline(frame.x(ends), frame.y(ends)), class_="guide")
        joined = links[_sample(len(links))]
        steps = "".join(map(svg.polyline, frame.x(xs[joined]), frame.y(ys[joined])))
        yield tag("path", d=steps, stroke="#8793a1", opacity="0.3")
        size, opacity = (7, 0.9) if len(shown) < 300 else (4, 0.6)
        for index, paint in enumerate(paints.values()):
            chosen = shown[members[shown] == index]
            yield svg.dots(frame.x(xs[chosen]), frame.y(ys[chosen]), paint, size, opacity)
        if labels is not None and len(xs) <= MOST_POINT_LABELS:
            for at in np.flatnonzero(np.isfinite(xs + ys)).tolist():
                yield text_at(shorten(labels[at], 20), frame.x(xs[at]), frame.y(ys[at]) - 6)

    x_scale = scale_for(x, ys if diagonal else [], log=log_x)
    y_scale = x_scale if diagonal else scale_for(y, log=log_y)
    remark = f"A random {len(shown):,} of {len(xs):,} points." if len(shown) < len(xs) else ""
    height = None if edges is None else 520
    return Chart(x_scale, y_scale, draw, legend=paints, remark=remark, height=height, **captions)


def histogram(
    values: ArrayLike, *, marks: Sequence[float] = (), **captions: Unpack[Captions]
) -> Chart:
    """Counts of the finite values in equal bins, with vertical guides at `marks`."""
    data = np.asarray(values, float).ravel()
    x_scale = scale_for(data, marks, margin=0)
    edges = np.linspace(x_scale.low, x_scale.high, BINS + 1)
    counts, _ = np.histogram(data[np.isfinite(data)].clip(edges[0], edges[-1]), edges)

    def draw(frame: Frame) -> Iterator[Markup]:
        for count, (low, high) in zip(counts, pairwise(edges), strict=True):
            hint = tag("title", f"{number(low)} to {number(high)}: {count:,}")
            sides = frame.x([low, high]) + np.array([0.4, -0.4])
            yield svg.rectangle(sides, frame.y([0, count]), colour(0), hint)
        yield frame.verticals(marks, "guide")

    y_scale = scale_for(counts, [0])
    captions.setdefault("y_label", "Count")
    return Chart(x_scale, y_scale, draw, **captions)


def _curve(values: Any, x: ArrayLike | None) -> tuple[NDArray, NDArray]:
    if isinstance(values, tuple) and len(values) == 2 and np.ndim(values[0]):
        x, values = values
    y = np.asarray(values, float)
    return np.arange(1, len(y) + 1) if x is None else np.asarray(x), y


def _value_scale(arrays: Sequence[Any], log: bool, ends: tuple[float, float] | None) -> Scale:
    return scale_for(*arrays, log=log) if ends is None else scale_for(ends, log=log, margin=0)


def _grouped(groups: Sequence[object] | NDArray | None, first: int) -> tuple[NDArray, dict]:
    """Each item's group number, and each group's colour."""
    names, members = np.unique([""] if groups is None else np.asarray(groups), return_inverse=True)
    return members, {str(name): colour(first + index) for index, name in enumerate(names)}


def _sample(count: int) -> NDArray:
    if count <= MOST_POINTS:
        return np.arange(count)
    return np.random.default_rng(0).choice(count, MOST_POINTS, replace=False)
