"""Apportion measured concentrations to sources, by positive matrix factorization (PMF).

Takes the concentration and uncertainty files of EPA PMF 5 as they are. Writes W.csv
(contributions, mean 1), H.csv (profiles), residuals.csv, species.csv, starts.csv, intervals.csv
and report.html; with --total also mass.csv, and after a rotation W_rotated.csv and H_rotated.csv.
"""

from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from pathlib import Path
from typing import Any

from partwise import files
from partwise.applications.apportion import Apportionment, apportion, apportion_page, tables
from partwise.cli import options, results

OPTIONS = (
    *("uncertainty_sheet", "weak", "bad", "total", "categorise", "exclude", "fill_median"),
    *("extra_uncertainty", "robust", "restarts", "bootstrap", "block", "displace", "rotate"),
    *("pull_up", "pull_down", "seed"),
)
SEVERAL: dict[str, Any] = {"action": "extend", "nargs": "+"}


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("concentrations", type=Path, metavar="CONCENTRATIONS", help="a table of samples x species")
    add(
        "--uncertainty",
        type=Path,
        metavar="FILE",
        help="a table like the concentrations, or a row of detection limits and a row of error "
        "percentages (default: the workbook's sheet Unc)",
    )
    add("--uncertainty-sheet", metavar="NAME", help="the sheet that holds the uncertainties")
    options.add_rank(parser, noun="sources")
    add("--robust", action=BooleanOptionalAction, help="limit the pull of outliers (default: on)")
    add("--restarts", type=options.positive, metavar="N", help="random starts (default: 80 to 400)")
    _add_data_options(parser)
    _add_error_options(parser)
    options.add_reading(parser)
    options.add_output(parser)


def _add_data_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("species and samples").add_argument
    add("--total", metavar="SPECIES", help="the total mass, which is made weak and apportioned")
    add("--weak", **SEVERAL, metavar="SPECIES", help="triple the uncertainty of these")
    add("--bad", **SEVERAL, metavar="SPECIES", help="leave these out")
    add("--categorise", action="store_true", help="also: bad below S/N 0.5, weak below S/N 1")
    add("--exclude", **SEVERAL, metavar="SAMPLE", help="leave these samples out")
    add("--fill-median", action="store_true", help="fill gaps with medians, not leave them out")
    add(
        "--extra-uncertainty",
        type=float,
        metavar="PERCENT",
        help="add this share of each concentration to its uncertainty",
    )


def _add_error_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("error estimation and rotation").add_argument
    add("--bootstrap", type=options.whole, metavar="N", help="resamples (default: 50; 0 for none)")
    add(
        "--block",
        type=options.positive,
        metavar="N",
        help="their block length (default: estimated)",
    )
    add(
        "--displace",
        type=float,
        nargs="?",
        const=4.0,
        metavar="DQ",
        help="find displacement intervals, within this rise in Q (default: 4)",
    )
    add(
        "--rotate",
        type=float,
        metavar="PERCENT",
        help="let Q rise by this much for sharper profiles or, if negative, sharper contributions",
    )
    for way in ("up", "down"):
        add(
            f"--pull-{way}",
            **SEVERAL,
            type=_entry,
            metavar="FACTOR:SPECIES",
            help=f"rotate so as to pull these entries {way}, within --rotate or 0.5%% of Q",
        )


def run(args: Namespace) -> None:
    inputs = [args.concentrations, args.uncertainty]
    with files.output_folder(
        args.out, inputs=inputs, writes=["W.csv", "H.csv", "report.html"]
    ) as out:
        found = apportion(
            args.concentrations,
            args.uncertainty,
            args.rank,
            **options.given(args, *OPTIONS),
            **options.reading(args),
        )
        _write(out, found)
        page = apportion_page(found, source=args.concentrations.name, warnings=args.warnings)
        page.save(out.path("report.html"))
    agrees = found.starts.agrees
    summary = (
        f"Q(robust) {found.q_robust:,.1f}; Q(true) {found.q_true:,.1f}; Q(expected) "
        f"{found.q_expected:,}; {agrees.sum()} of {len(agrees)} starts agree"
    )
    results.announce(out, found.survey.verdict if found.survey else None, summary)


def _entry(text: str) -> tuple[int, str]:
    factor, _, species = text.partition(":")
    if not (factor.isdecimal() and species):
        raise ArgumentTypeError(f"expected FACTOR:SPECIES, such as 2:Zinc, not {text!r}")
    return int(factor), species


def _write(out: files.Output, found: Apportionment) -> None:
    samples, species = found.data.samples, found.data.species
    factors = results.numbered("factor", found.rank)
    for suffix, solution in (("", found), ("_rotated", found.rotated)):
        if solution is None:
            continue
        out.write_matrix(
            f"W{suffix}.csv", solution.contributions, samples, factors, corner="sample"
        )
        out.write_matrix(f"H{suffix}.csv", solution.profiles, factors, species, corner="factor")
        if (mass := solution.mass_contributions) is not None:
            out.write_matrix(f"mass{suffix}.csv", mass, samples, factors, corner="sample")
    out.write_matrix(
        "residuals.csv", found.scaled_residuals.round(4), samples, species, corner="sample"
    )
    out.write_table("species.csv", tables.species_table(found))
    out.write_table("starts.csv", tables.starts_table(found))
    out.write_table("intervals.csv", tables.intervals_table(found))
