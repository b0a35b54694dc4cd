"""The report on a source apportionment."""

from collections.abc import Iterable, Iterator
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from partwise import report
from partwise.applications.apportion import tables
from partwise.applications.apportion.analysis import Apportionment
from partwise.applications.apportion.bootstrap import MAPPED
from partwise.errors import some
from partwise.report.selection import survey_section

WELL_MAPPED = 0.8
MOST_SPECIES_CHARTS = 60
MOST_PAIRS = 28
MOST_POINTS = 700  # in a scatter plot
_DECADES = 5  # shown of a profile, below its largest entry
_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec"
_WEEKDAYS = "Mon Tue Wed Thu Fri Sat Sun"
_HEADINGS = {
    "signal_to_noise": "S/N",
    "percent_below_limit": "Below limit (%)",
    "q_over_expected": "Q/Qexp",
    "percent_beyond_3": "Beyond ±3 (%)",
    "r_squared": "r²",
}

Blocks = Iterator[report.Block]


def apportion_page(
    found: Apportionment, *, source: str = "", warnings: Iterable[str] = ()
) -> report.Page:
    """The sources, their course over time, and how far each can be trusted."""
    agreeing = found.starts.agrees
    key_figures = {
        "Factors": found.rank,
        "Q(robust)": round(found.q_robust),
        "Q(true)": round(found.q_true),
        "Q(true) / Q(expected)": round(found.q_true / found.q_expected, 2),
        "Starts that agree": f"{agreeing.sum()} of {len(agreeing)}",
    }
    page = report.Page("Source apportionment", source)
    page.add(report.figures(key_figures), *map(report.warning, [*warnings, *_doubts(found)]))
    page.section("Sources", *_sources(found))
    page.section("Profiles", *_profiles(found))
    page.section("Contributions", *_contributions(found))
    page.section("Residuals", *_residuals(found))
    page.section("Starts", *_starts(found))
    if found.rotated:
        page.section("Rotation", *_rotation(found, found.rotated))
    if found.survey and (ratios := found.q_by_rank):
        curve = report.lines(
            list(ratios.values()),
            x=list(ratios),
            points=True,
            levels=[1],
            x_label="Rank",
            y_label="Q(true) / Q(expected)",
        )
        page.section(*survey_section(found.survey, curve))
    return page.section("Data", _facts(found))


def _doubts(found: Apportionment) -> Iterator[str]:
    if found.bootstrap and (weak := _factors(found.bootstrap.mapped < WELL_MAPPED)):
        yield f"Found again in under 80% of bootstrap resamples: {weak}. Fewer factors may suit."
    if moved := found.displacement:
        if swapped := _factors(moved.swaps > 0):
            yield f"Changed identity under displacement: {swapped}. The fit is not well defined."
        if moved.largest_drop > max(moved.rise, 1e-3 * found.q_robust):
            yield f"Displacement lowered Q by {moved.largest_drop:.1f}: try more starts."


def _factors(chosen: NDArray) -> str:
    return ", ".join(f"factor {index + 1}" for index in np.flatnonzero(chosen))


def _sources(found: Apportionment) -> Blocks:
    data, shares = found.data, found.species_shares
    columns: tables.Columns = {"Factor": range(1, found.rank + 1)}
    if data.total is not None:
        name = data.species[data.total]
        columns[f"Mean {name}"] = found.profiles[:, data.total]
        columns[f"Share of {name} (%)"] = shares[:, data.total].round(1)
    columns["Explains most of"] = [
        ", ".join(f"{data.species[j]} ({row[j]:.0f}%)" for j in np.argsort(-row)[:4])
        for row in shares
    ]
    if found.bootstrap:
        columns["Bootstrap mapping (%)"] = (100 * found.bootstrap.mapped).round()
    if found.displacement:
        columns["Swaps"] = found.displacement.swaps
    yield report.table(list(columns), zip(*columns.values(), strict=True))
    yield report.heatmap(
        shares,
        row_labels=[f"Factor {a + 1}" for a in range(found.rank)],
        column_labels=data.species,
        limits=(0, 100),
        title="Fingerprints: % of each species",
    )


def _profiles(found: Apportionment) -> Blocks:
    whiskers, said = None, ""
    if found.bootstrap:
        whiskers = np.array([found.bootstrap.percentile(5), found.bootstrap.percentile(95)])
        said = " Whiskers span the 5th to the 95th percentile of the bootstrap."
    yield "Each factor's mean concentration of each species, and its share of that species." + said
    yield _profile_charts(found, whiskers)
    if moved := found.displacement:
        yield report.details(
            f"Displacement intervals, for a rise in Q of {moved.rise:g}",
            _profile_charts(found, np.array([moved.lower, moved.upper])),
        )


def _profile_charts(found: Apportionment, whiskers: NDArray | None) -> report.Block:
    species, totals = found.data.species, np.maximum(found.profiles.sum(axis=0), 1e-300)
    top = 10 ** np.ceil(np.log10(totals.max()))
    bottom = 10 ** np.floor(np.log10(max(totals.min() / 10, top / 10 ** (_DECADES + 3))))
    charts = []
    for a, profile in enumerate(found.profiles):
        span = None if whiskers is None else np.nan_to_num(whiskers[:, a], nan=profile)
        charts += [
            report.bars(
                profile.clip(bottom),
                species,
                errors=None if span is None else tuple(span.clip(bottom, top)),
                log_y=True,
                y_range=(bottom, top),
                first_colour=a,
                title=f"Factor {a + 1}: concentration",
            ),
            report.bars(
                found.species_shares[a],
                species,
                errors=None if span is None else tuple((100 * span / totals).clip(0, 100)),
                y_range=(0, 100),
                first_colour=a,
                title=f"Factor {a + 1}: % of species",
            ),
        ]
    return report.multiples(charts, columns=2 if len(species) <= 30 else 1)


def _contributions(found: Apportionment) -> Blocks:
    total, mass, times = found.data.total, found.mass_contributions, found.times
    values = found.contributions if mass is None else mass
    unit = "Mean = 1" if total is None else found.data.species[total]
    x, values = (found.data.samples, values) if times is None else _broken_at_pauses(times, values)
    charts = [
        report.lines(values[:, a], x=x, first_colour=a, title=f"Factor {a + 1}", y_label=unit)
        for a in range(found.rank)
    ]
    yield report.multiples(charts, columns=2)
    if times is not None and (cycles := list(_cycles(times, found.contributions))):
        yield report.multiples(cycles, columns=len(cycles))
    pairs = list(combinations(range(found.rank), 2))[:MOST_PAIRS]
    thinned = found.contributions[:: -(-len(values) // MOST_POINTS)].T
    if pairs:
        plots = [
            report.scatter(
                thinned[a], thinned[b], x_label=f"Factor {a + 1}", y_label=f"Factor {b + 1}"
            )
            for a, b in pairs
        ]
        hint = "An edge that slants away from an axis suggests that two factors are partly mixed."
        yield report.details("G-space plots", hint, report.multiples(plots))


def _broken_at_pauses(times: NDArray, values: NDArray) -> tuple[NDArray, NDArray]:
    """In time order, with NaN in each long pause, so that no line suggests measurements there."""
    order = np.argsort(times, kind="stable")
    times, steps = times[order], np.diff(times[order]).astype(float)
    pauses = np.flatnonzero(steps > 10 * steps.mean()) + 1
    return np.insert(times, pauses, times[pauses]), np.insert(values[order], pauses, np.nan, axis=0)


def _cycles(times: NDArray, contributions: NDArray) -> Blocks:
    days = times.astype("datetime64[D]")
    cycles = {
        "month": (times.astype("datetime64[M]").astype(int) % 12, _MONTHS.split()),
        "weekday": ((days.astype(int) + 3) % 7, _WEEKDAYS.split()),  # 1970 began on a Thursday
        "hour": ((times - days).astype("timedelta64[h]").astype(int), list(map(str, range(24)))),
    }
    for name, (phases, labels) in cycles.items():
        if len(present := np.unique(phases)) > 1:
            means = np.array([contributions[phases == phase].mean(axis=0) for phase in present])
            yield report.lines(
                {f"Factor {a + 1}": curve for a, curve in enumerate(means.T)},
                x=[labels[phase] for phase in present],
                points=True,
                title=f"Mean by {name}",
            )


def _residuals(found: Apportionment) -> Blocks:
    data, residuals, limit = found.data, found.scaled_residuals, tables.LARGE_RESIDUAL
    yield "A scaled residual is (measured - fitted) / uncertainty. Most should lie within ±3."
    yield _table(tables.species_table(found))
    shown = list(enumerate(data.species[:MOST_SPECIES_CHARTS]))
    histograms = [
        report.histogram(residuals[:, j].clip(-10, 10), marks=[-limit, limit], title=name)
        for j, name in shown
    ]
    yield report.details("Scaled residuals by species, cut at ±10", report.multiples(histograms))
    rows = slice(None, None, -(-len(residuals) // MOST_POINTS))
    scatters = [
        report.scatter(
            data.concentrations[rows, j],
            found.fitted[rows, j],
            diagonal=True,
            title=name,
            x_label="Measured",
            y_label="Fitted",
        )
        for j, name in shown
    ]
    yield report.details("Measured and fitted, by species", report.multiples(scatters))
    sizes = np.nan_to_num(np.abs(residuals))
    worst = zip(*np.unravel_index(np.argsort(-sizes, axis=None)[:20], sizes.shape), strict=True)
    listed = [
        (
            data.samples[i],
            data.species[j],
            data.concentrations[i, j],
            found.fitted[i, j],
            residuals[i, j],
        )
        for i, j in worst
    ]
    header = ["Sample", "Species", "Measured", "Fitted", "Scaled residual"]
    yield report.details("The largest residuals", report.table(header, listed))


def _starts(found: Apportionment) -> Blocks:
    q = found.starts.q_robust if found.robust else found.starts.q_true
    yield (
        "A start agrees if it ends within 0.1% of the best, and the contributions of each of its "
        "factors correlate with the best's at 0.9 or more."
    )
    name = "Q(robust)" if found.robust else "Q(true)"
    yield report.lines(np.sort(q), points=True, x_label="Starts, best first", y_label=name)


def _rotation(found: Apportionment, rotated: Apportionment) -> Blocks:
    yield (
        f"Q(robust) goes from {found.q_robust:,.0f} to {rotated.q_robust:,.0f}, and Q(true) from "
        f"{found.q_true:,.0f} to {rotated.q_true:,.0f}. Bars are rotated; dots are not."
    )
    charts = [
        report.bars(
            rotated.species_shares[a],
            found.data.species,
            dots=found.species_shares[a],
            y_range=(0, 100),
            first_colour=a,
            title=f"Factor {a + 1}: % of species",
        )
        for a in range(found.rank)
    ]
    yield report.multiples(charts, columns=2 if len(found.data.species) <= 30 else 1)


def _facts(found: Apportionment) -> report.Block:
    data, resampled = found.data, found.bootstrap
    facts = {
        "Samples": len(data.samples),
        "Species": f"{(~data.is_weak).sum()} strong, {data.is_weak.sum()} weak",
        "Bad species, left out": some(data.bad, 50) or "none",
        "Uncertainties": "as given" if data.detection_limits is None else "from the equation",
        "Fit": "robust" if found.robust else "least squares",
        "Q(expected)": found.q_expected,
    }
    if resampled:
        facts["Bootstrap"] = (
            f"{len(resampled.profiles)} resamples in blocks of {resampled.block}; "
            f"factors are mapped at a correlation of {MAPPED}"
        )
    return report.facts(facts)


def _table(columns: tables.Columns) -> report.Block:
    header = [_HEADINGS.get(name, name.capitalize()) for name in columns]
    return report.table(header, zip(*columns.values(), strict=True))
