"""Factorize a matrix exactly, and bound its non-negative rank.

Says whether a factorization with as many components as the matrix has rank (or with --rank K)
exists, does not exist, or is undecided. Writes the smallest exact factors found to W.csv and H.csv,
summary.json, report.html and, if the factors are not unique, W_other.csv and H_other.csv.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from partwise import files
from partwise.cli import options, results
from partwise.errors import InputError
from partwise.models.exact import exact, uniqueness
from partwise.report.exact import exact_page

WRITES = ["W.csv", "H.csv", "W_other.csv", "H_other.csv", "summary.json", "report.html"]
FIGURES = ["verdict", "target", "matrix_rank", "lower_bound", "reason", "rank", "method", "error"]


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a non-negative matrix without gaps")
    options.add_rank(parser, survey=False, required=False, noun="components to ask about")
    add("--tol", type=float, help="the relative error that counts as exact (default: 1e-10)")
    add("--effort", type=float, help="multiplies the length of each search (default: 1)")
    options.add_reading(parser)
    options.add_output(parser)


def run(args: Namespace) -> None:
    with files.output_folder(args.out, inputs=[args.file], writes=WRITES) as out:
        X = files.read(args.file, **options.reading(args))
        found = exact(X, args.rank, seed=args.seed, **options.given(args, "tol", "effort"))
        if not found.rank:
            raise InputError(f"{args.file} holds only zeros, so there are no components to write.")
        unique = uniqueness(found.W, found.H, seed=args.seed)
        for suffix, W, H in (("", found.W, found.H), ("_other", unique.W, unique.H)):
            if W is not None and H is not None:
                results.write_W(out, f"W{suffix}.csv", W, found.row_labels)
                results.write_H(out, f"H{suffix}.csv", H, found.column_labels)
        figures = {name: getattr(found, name) for name in FIGURES}
        out.write_json("summary.json", figures | {"uniqueness": unique.verdict})
        page = exact_page(found, unique, source=args.file.name, warnings=args.warnings)
        page.save(out.path("report.html"))
    factors = f"Wrote {found.rank} components, with relative error {found.error:.0e}."
    results.announce(out, found.summary(), f"{factors} Uniqueness: {unique.verdict}.")
