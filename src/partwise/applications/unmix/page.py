"""The report of an unmixing."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise import report
from partwise.applications.unmix.result import Unmixing
from partwise.report.selection import survey_section

MOST_TABLE_ROWS = 60


def unmixing_page(
    found: Unmixing, *, source: str = "", warnings: Iterable[str] = ()
) -> report.Page:
    cube = found.mixtures
    samples, bands = cube.values.shape
    size = f"{samples:,} spectra" if cube.shape is None else "{} x {} pixels".format(*cube.shape)
    page = report.Page("Unmixing", ", ".join(filter(None, [source, f"{size} of {bands:,} bands"])))
    key = {"Components": len(found.names), "Case": found.case, "Amounts": found.amounts}
    page.add(
        report.figures(key | {"Lack of fit": f"{100 * found.error:.2g}%"}),
        *map(report.warning, warnings),
        report.note(f"{found.verdict} {found.meaning}"),
        *map(report.note, found.notes),
    )
    page.section("Spectra", *_spectra(found))
    page.section("Amounts" if cube.shape is None else "Abundance maps", *_amounts(found))
    if found.matches:
        page.section("Library matches", *_matches(found))
    page.section("Fit", *_fit(found))
    if found.survey is not None:
        page.section(*survey_section(found.survey))
    return page


def _band_axis(found: Unmixing) -> dict[str, Any]:
    if found.wavelengths is None:
        return {"x": found.mixtures.column_labels, "x_label": "Band"}
    units = found.mixtures.units
    return {
        "x": found.wavelengths,
        "x_label": f"Wavelength ({units})" if units else "Spectral axis",
    }


def _sample_axis(found: Unmixing) -> dict[str, Any]:
    """Labels that are rising numbers are times."""
    labels = found.mixtures.row_labels
    try:
        times = np.array(labels or ["nan"], float)
    except ValueError:
        return {"x": labels, "x_label": "Sample"}
    return {"x": times if labels and (np.diff(times) > 0).all() else labels, "x_label": "Sample"}


def _spectra(found: Unmixing) -> list[report.Block]:
    curves = dict(zip(found.names, found.spectra, strict=True))
    apart = [
        report.lines(spectrum, title=name, first_colour=index, **_band_axis(found))
        for index, (name, spectrum) in enumerate(curves.items())
    ]
    columns: dict[str, Any] = {
        "Component": found.names,
        "Mean fraction": np.nanmean(found.fractions, axis=0).round(3),
    }
    if found.pure_counts.any():
        columns["Spectra averaged"] = found.pure_counts.tolist()
    return [
        report.lines(curves, **_band_axis(found)),
        report.details("One by one", report.multiples(apart, columns=2)),
        report.table(list(columns), zip(*columns.values(), strict=True)),
    ]


def _amounts(found: Unmixing) -> list[report.Block]:
    if found.mixtures.shape is not None:
        maps = [
            report.heatmap(
                layer.reshape(found.mixtures.shape), limits=(0, 1), square=True, title=name
            )
            for name, layer in zip(found.names, found.fractions.T, strict=True)
        ]
        return [
            "Each component's fraction of its pixel, as in fractions.csv. Grey has no data.",
            report.multiples(maps, columns=2 if len(maps) in (2, 4) else 3),
        ]
    few, labels = len(found.abundances) <= MOST_TABLE_ROWS, found.mixtures.row_labels
    curves = dict(zip(found.names, found.abundances.T, strict=True))
    names = labels or range(1, len(found.abundances) + 1)
    rows = ([name, *row.round(4)] for name, row in zip(names, found.abundances, strict=True))
    return [
        report.lines(curves, points=few, y_label="Amount", **_sample_axis(found)),
        report.details("The figures", report.table(["Sample", *found.names], rows)),
    ]


def _matches(found: Unmixing) -> list[report.Block]:
    assert found.matched_spectra is not None
    best = found.matches[:: len(found.matches) // len(found.names)]
    charts = []
    for match, spectrum, reference in zip(best, found.spectra, found.matched_spectra, strict=True):
        gain = np.nansum(spectrum * reference) / (np.nansum(reference**2) or 1)
        title = f"{match.component}: {match.angle:.1f}° from {match.reference}"
        curves = {"found": spectrum, "library": gain * reference}
        charts.append(report.lines(curves, dashed=["library"], title=title, **_band_axis(found)))
    return [
        "The closest library spectrum by angle, scaled to each component.",
        report.multiples(charts, columns=2),
        report.table(["Component", "Library spectrum", "Angle (degrees)"], found.matches),
    ]


def _fit(found: Unmixing) -> list[report.Block]:
    shape, title = found.mixtures.shape, "RMS residual"
    charts: list[report.Block] = [
        report.lines(found.residuals, title=title, **_sample_axis(found))
        if shape is None
        else report.heatmap(found.residuals.reshape(shape), square=True, title=title)
    ]
    if found.baseline is not None:
        charts.append(report.lines(found.baseline, title="Mean baseline", **_band_axis(found)))
    else:
        ranked = np.argsort(found.residuals)[: np.count_nonzero(~np.isnan(found.residuals))]
        charts += [
            _example(found, ranked[-1], "Worst"),
            _example(found, ranked[len(ranked) // 2], "Median"),
        ]
    return [
        "A pattern in the residual points to a missing component, or to one that varies.",
        report.multiples(charts, columns=len(charts)),
    ]


def _example(found: Unmixing, sample: NDArray, kind: str) -> report.Block:
    cube = found.mixtures
    name = cube.row_labels[sample] if cube.row_labels else f"sample {sample + 1}"
    if cube.shape is not None:
        name = "line {}, sample {}".format(*np.add(divmod(sample, cube.shape[1]), 1))
    curves = {"measured": cube.values[sample], "fitted": found.abundances[sample] @ found.spectra}
    return report.lines(curves, dashed=["fitted"], title=f"{kind} fit: {name}", **_band_axis(found))
