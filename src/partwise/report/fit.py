"""The report on any factorization: components, weights, convergence, residuals and settings."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise import report
from partwise.fitting import Factorization
from partwise.report.axes import Chart
from partwise.report.pictures import limits_of
from partwise.report.residuals import BLOCK_ENTRIES, Residuals, plain_factors, relative
from partwise.selection import sparseness
from partwise.storage.paging import row_runs

MOST_DRAWN = 64
MOST_BARS = 30
MOST_NAMED_ROWS = 100
TOP = 12
EXAMPLES = 10
LOSSES = {2.0: "squared error", 1.0: "Kullback-Leibler", 0.0: "Itakura-Saito"}


def fit_page(
    fit: Factorization,
    residuals: Residuals,
    *,
    source: str = "",
    image_size: tuple[int, int] | None = None,
    sections: Iterable[Sequence] = (),
    warnings: Iterable[str] = (),
) -> report.Page:
    """`image_size`, (width, height), shows each component as a picture.

    `sections` are further ones, each a heading followed by its blocks.
    """
    page = report.Page("Factorization", source)
    ending = {"Loss": fit.loss, "Iterations": fit.n_iter, "Converged": fit.converged}
    page.add(report.figures(_key_figures(fit, residuals) | ending), *map(report.warning, warnings))
    fit = _thinned(fit, residuals, page)
    amounts, shares = _amounts(fit.W), list(map(percent, fit.shares))
    page.section(
        "Components", *_components(fit, shares, image_size), *_summary(fit, shares, amounts)
    )
    page.section("Weights", *_weights(amounts, fit.row_labels))
    for section in sections:
        page.section(*section)
    page.section("Residuals", *_residuals(fit, residuals))
    page.section("Convergence", *_convergence(fit))
    return page.section("Settings", report.facts(_settings(fit)))


def transform_page(
    placed: Factorization, residuals: Residuals, *, source: str = "", warnings: Iterable[str] = ()
) -> report.Page:
    """`placed` is a fit whose W and row labels are those of new samples."""
    page = report.Page("New samples", source)
    page.add(report.figures(_key_figures(placed, residuals)), *map(report.warning, warnings))
    placed = _thinned(placed, residuals, page)
    page.section("Weights", *_weights(_amounts(placed.W), placed.row_labels))
    return page.section("Residuals", *_residuals(placed, residuals))


def reconstruction_section(X: Any, fit: Factorization, image_size: tuple[int, int]) -> tuple:
    """Some rows of X as pictures of (width, height), above their fitted versions."""
    rows = np.unique(np.linspace(0, len(fit.W) - 1, EXAMPLES).astype(int))
    originals = X[rows] if isinstance(X, np.ndarray) else X[rows].toarray()
    W, H = plain_factors(fit)
    tiles = np.concatenate([originals, W[rows] @ H]).reshape(-1, *image_size[::-1])
    sheet = report.mosaic(tiles, columns=len(rows), limits=limits_of(originals, diverging=False))
    return "Reconstructions", "Some samples, above their sums of components.", report.picture(sheet)


def outcome(fit: Factorization) -> str:
    state = "Converged" if fit.converged else "Interrupted" if fit.interrupted else "Not converged"
    return f"{state} after {report.counted(fit.n_iter, 'iteration')}."


def _thinned(fit: Factorization, residuals: Residuals, page: report.Page) -> Factorization:
    if residuals.step > 1:
        page.add(
            report.note(
                "To stay within the memory limit, shares and all that is shown by sample are of"
                f" one sample in {residuals.step:,}. W.csv and the figures above are of all."
            )
        )
    return residuals.thinned(fit)


def _key_figures(fit: Factorization, residuals: Residuals) -> dict[str, object]:
    size = {"Samples": len(fit.W), "Features": fit.H.shape[-1], "Rank": fit.rank}
    return size | {"Relative error": percent(residuals.relative_error)}


def _settings(fit: Factorization) -> dict[str, object]:
    given = {"model": fit.model, **fit.settings, "penalty_scale": None}
    settings = {name: _plain(value) for name, value in given.items() if value not in (None, [])}
    if "seed" in settings:
        settings["seed"] = str(settings["seed"])  # to be typed again, so without commas
    if isinstance(beta := settings.get("loss"), float):
        settings["loss"] = LOSSES.get(beta, f"beta = {beta:g}")
    return settings


def _plain(value: object) -> object:
    """Nested settings, such as penalties, without their brackets."""
    if isinstance(value, list):
        return "; ".join(report.number(_plain(item)) for item in value)
    if isinstance(value, dict):
        return ", ".join(f"{key} {_plain(v)}" for key, v in value.items() if v is not None)
    return value


def percent(fraction: float) -> str:
    return "n/a" if np.isnan(fraction) else f"{100 * fraction:.3g}%"


def _components(
    fit: Factorization, shares: list[str], image_size: tuple[int, int] | None
) -> Iterator[report.Block]:
    titles = [f"Component {n}: {share}" for n, share in enumerate(shares[:MOST_DRAWN], 1)]
    yield "The rows of H, each with its share of the fit."
    H = fit.H
    if H.ndim == 3:
        lags = range(H.shape[1])
        charts = (
            report.heatmap(
                pattern.T, column_labels=lags, x_label="Lag", y_label="Feature", title=title
            )
            for title, pattern in zip(titles, H, strict=False)
        )
        yield report.multiples(charts)
    elif image_size:
        pictures = H[:MOST_DRAWN].reshape(-1, *image_size[::-1])
        captions = [f"{number}: {share}" for number, share in enumerate(shares[:MOST_DRAWN], 1)]
        yield report.gallery(pictures, captions, diverging=bool(fit.H.min() < 0), width=110)
    else:
        axis = _as_numbers(fit.column_labels)
        charts = (
            _profile(H[index], fit.column_labels, axis, index, title)
            for index, title in enumerate(titles)
        )
        yield report.multiples(charts, columns=2 if len(fit.H) in (1, 2, 4) else 3)
    if len(H) > MOST_DRAWN:
        yield f"The first {MOST_DRAWN} of {len(H)} are drawn."


def _summary(fit: Factorization, shares: list[str], amounts: NDArray) -> Iterator[report.Block]:
    H = fit.H.sum(axis=1) if fit.H.ndim == 3 else fit.H
    columns = {
        "Component": range(1, len(H) + 1),
        "Share": shares,
        "Sparseness in H": sparseness(H).round(2),
        "Sparseness in W": [round(sparseness(row).item(), 2) for row in amounts],
        "Top features": [_top(row, fit.column_labels) for row in H],
        "Top samples": [_top(row, fit.row_labels) for row in amounts],
    }
    yield report.table(list(columns), zip(*columns.values(), strict=True))
    yield "Sparseness is 0 when all entries are equal, and 1 when only one is not zero."


def _profile(
    values: NDArray, labels: list[str] | None, axis: NDArray | None, index: int, title: str
) -> Chart:
    """Bars for a few features, a curve for ordered ones, and the largest of many named ones."""
    if len(values) <= MOST_BARS:
        return report.bars(values, labels, first_colour=index, title=title)
    if labels is None or axis is not None:
        return report.lines(values, x=axis, first_colour=index, title=title)
    top = _largest(abs(values), TOP)
    names, caption = [labels[at] for at in top], f"The {TOP} largest of {len(values):,}"
    return report.bars(
        values[top], names, horizontal=True, first_colour=index, title=title, x_label=caption
    )


def _amounts(W: NDArray) -> NDArray:
    """W.T with each row over its peak: the one copy of W that a report makes, in float32."""
    peaks = np.maximum(W.max(axis=0), -W.min(axis=0))
    amounts = np.empty(W.shape[::-1], np.float32)
    for run in row_runs(W, BLOCK_ENTRIES):
        amounts[:, run] = (W[run] / np.where(peaks > 0, peaks, 1)).T
    return amounts


def _weights(amounts: NDArray, labels: list[str] | None) -> Iterator[report.Block]:
    yield "The columns of W: how much of each component is in each sample, relative to its peak."
    yield report.heatmap(
        amounts,
        row_labels=range(1, len(amounts) + 1),
        column_labels=labels if amounts.shape[1] <= MOST_NAMED_ROWS else None,
        x_label="Sample",
        y_label="Component",
    )


def _residuals(fit: Factorization, residuals: Residuals) -> Iterator[report.Block]:
    observed, fitted = residuals.sample
    yield (
        "Relative error is the length of the residual over that of the data, on the observed "
        "entries and with their weights. The first two charts show a sample of the entries."
    )
    charts = [
        report.scatter(observed, fitted, diagonal=True, x_label="Observed", y_label="Fitted"),
        report.histogram(observed - fitted, marks=[0], x_label="Observed minus fitted"),
    ]
    tables = []
    sides = [
        ("Sample", residuals.rows, fit.row_labels),
        ("Feature", residuals.columns, fit.column_labels),
    ]
    for noun, sums, labels in sides:
        parts = 100 * sums[0].clip(0) / (sums[0].clip(0).sum() or 1)
        draw = partial(report.bars, labels=labels) if len(parts) <= MOST_BARS else report.lines
        charts.append(draw(parts, x_label=noun, y_label="% of squared error"))
        worst = _largest(parts, 5)
        rows = [
            (_name(at, labels), percent(parts[at] / 100), percent(float(relative(sums[:, at]))))
            for at in worst
        ]
        tables.append(report.table([noun, "Part of all squared error", "Relative error"], rows))
    yield report.multiples([*charts, *tables], columns=2)


def _convergence(fit: Factorization) -> Iterator[report.Block]:
    yield outcome(fit)
    charts = [report.convergence(fit.history)]
    if (restarts := len(fit.restart_losses)) > 1:
        yield f"{fit.restarts_at_best} of {restarts} restarts reached the best loss."
        ranked = np.sort(fit.restart_losses)
        charts.append(
            report.lines(ranked, points=True, x_label="Restarts, best first", y_label="Loss")
        )
    yield report.multiples(charts, columns=len(charts))
    if fit.zeros_left_out:
        count = f"{fit.zeros_left_out:,}"
        yield report.note(f"The loss leaves out {count} zeros, at which it would be infinite.")


def _as_numbers(labels: list[str] | None) -> NDArray | None:
    """Labels that are positions on an axis, such as wavelengths."""
    try:
        positions = np.array(labels or [], float)
    except ValueError:
        return None
    steps = np.diff(positions)
    return positions if steps.size and ((steps > 0).all() or (steps < 0).all()) else None


def _largest(values: NDArray, count: int) -> NDArray:
    """The places of the largest values, in order. Of equals, the first."""
    least = np.partition(values, rank := max(len(values) - count, 0))[rank]
    kept = np.r_[np.flatnonzero(values > least), np.flatnonzero(values == least)[:count]]
    return kept[np.argsort(-values[kept], kind="stable")][:count]


def _name(index: int, labels: list[str] | None) -> str:
    return labels[index] if labels else str(index + 1)


def _top(values: NDArray, labels: list[str] | None) -> str:
    return ", ".join(_name(at, labels) for at in _largest(values, 4) if values[at] > 0)
