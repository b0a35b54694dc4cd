"""Predict the round-trip times that were not measured, from those that were.

MATRIX is hosts x hosts, from row to column, with empty cells where nothing was measured; or, with
--long, lines of from, to, delay. Writes completed.csv, outgoing.csv, incoming.csv, model.npz and
report.html; with --place, also placed_to.csv and placed_from.csv. Give --model in place of MATRIX
to place new hosts without fitting again.
"""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path

import numpy as np

from partwise import files
from partwise.applications.latency import Latency, Placement, latency, latency_page
from partwise.cli import options, results
from partwise.errors import InputError


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    either = parser.add_mutually_exclusive_group(required=True).add_argument
    either("matrix", type=Path, nargs="?", metavar="MATRIX", help="the delays, in any one unit")
    either("--model", type=Path, metavar="FILE", help="the model.npz of an earlier run")
    options.add_rank(
        parser, required=False, noun="dimensions of a host's vectors (default: up to 48)"
    )
    add(
        "--symmetric",
        action=BooleanOptionalAction,
        help="whether a delay holds both ways (default: as the measurements show)",
    )
    add("--restarts", type=options.positive, metavar="N", help="fits to combine (default: 4)")
    add(
        "--place",
        type=Path,
        metavar="FILE",
        help="new hosts (rows), with their delays to a few known hosts (columns)",
    )
    add("--place-from", type=Path, metavar="FILE", help="the same for the way back, if it differs")
    options.add_reading(parser)
    options.add_output(parser)


def run(args: Namespace) -> None:
    if args.place_from and not args.place:
        raise InputError("--place-from needs --place")
    if args.model and (fixed := options.given(args, "rank", "symmetric", "restarts")):
        raise InputError(f"--{next(iter(fixed))} cannot change a saved model; fit MATRIX again")
    source = args.model or args.matrix
    inputs, writes = [source, args.place, args.place_from], ["completed.csv", "report.html"]
    with files.output_folder(args.out, inputs=inputs, writes=writes) as out:
        if args.model:
            found, reading = Latency.load(args.model), options.reading(args)
        else:
            given = options.given(args, "rank", "symmetric", "restarts", "seed")
            found = latency(args.matrix, **given, **options.reading(args))
            found.save(out.path("model.npz"))
            reading = options.given(args, "missing", "encoding", "decimal")
        placed = args.place and found.place(args.place, args.place_from, **reading)
        hosts, dimensions = found.hosts, results.numbered("dimension", found.rank)
        out.write_matrix("completed.csv", found.completed, hosts, hosts, corner="host")
        fitted: list[Latency | Placement] = [found, placed] if placed else [found]
        names = [host for part in fitted for host in part.hosts]
        for way in ("outgoing", "incoming"):
            vectors = np.concatenate([getattr(part, way) for part in fitted])
            out.write_matrix(f"{way}.csv", vectors, names, dimensions, corner="host")
        if placed:
            out.write_matrix("placed_to.csv", placed.to_hosts, placed.hosts, hosts, corner="host")
            out.write_matrix(
                "placed_from.csv", placed.from_hosts, placed.hosts, hosts, corner="host"
            )
        page = latency_page(found, placed, source=source.name, warnings=args.warnings)
        page.save(out.path("report.html"))
    held = found.held_out
    summary = (
        f"{len(hosts):,} hosts; median held-out error {np.median(held.errors):.1%} "
        f"(the sender's median delay: {np.median(held.baseline_errors):.1%})"
    )
    results.announce(out, found.survey.verdict if found.survey else None, summary)
