"""Find metagenes in bulk expression, programs in single cells, or mutational signatures.

The kind of data, and whether it has been normalised or logged, is told from the file. The report
says how it was treated.
"""

from argparse import ArgumentParser, Namespace
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from partwise.applications.genes import GeneFit, genes, genes_page
from partwise.applications.genes.result import NOUNS
from partwise.cli import options
from partwise.files import Output, output_folder

RESULTS = ["W.csv", "H.csv", "clusters.csv", "report.html"]


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, help="GCT, a table, a 10x folder or .h5 file, or h5ad")
    options.add_rank(parser, default="auto", noun="metagenes, programs or signatures")
    add("--kind", choices=list(NOUNS), help="the kind of data (default: detected)")
    add("--layer", metavar="NAME", help="the layer of an h5ad file to read, or raw")
    add("--batch", metavar="NAME", help="an obs column, or a file of sample,batch rows")
    add("--reference", type=Path, metavar="FILE", help="known signatures to compare with")
    add("--values", choices=["auto", "linear", "log"], default="auto", help="the values' scale")
    add("--genes-in", choices=["rows", "columns"], help="how a table lies (default: detected)")
    add(
        "--top-genes",
        type=options.positive,
        metavar="N",
        help="how many variable genes to fit (default: 5000, or 2000 for cells)",
    )
    add(
        "--restarts",
        type=options.positive,
        default=30,
        metavar="N",
        help="random starts (default: 30)",
    )
    add("--memory", metavar="SIZE", help="read single cells in blocks, within a limit such as 1GB")
    options.add_reading(parser)
    options.add_output(parser)


def run(args: Namespace) -> None:
    reading = options.reading(args)
    names = ["kind", "layer", "batch", "reference", "values", "top_genes", "restarts", "memory"]
    settings = {name: getattr(args, name) for name in [*names, "seed"]}
    settings["genes_in"] = "rows" if reading.pop("transpose") else args.genes_in
    inputs = [args.file, args.reference, args.batch if Path(args.batch or "").is_file() else None]
    with output_folder(args.out, inputs=inputs, writes=RESULTS) as out:
        fit = genes(args.file, args.rank, **settings, **reading)
        _write(fit, out)
        out.write_text("report.html", genes_page(fit, args.file.name, args.warnings).html())
    unit = "cells" if fit.kind == "cells" else "samples"
    print(*fit.treatment, *([fit.survey.verdict] if fit.survey else []), sep="\n")
    print(
        f"{fit.rank} {NOUNS[fit.kind]}s of {len(fit.samples):,} {unit}, with stability"
        f" {fit.stability.mean():.2f}: see {out.folder / 'report.html'}"
    )


def _write(fit: GeneFit, out: Output) -> None:
    noun = NOUNS[fit.kind]
    W, H = fit.W.astype(np.float32), fit.H.astype(np.float32)
    out.write_matrix("W.csv", W, fit.samples, fit.names, corner="sample")
    out.write_matrix("H.csv", H, fit.names, fit.features, corner=noun)
    out.write_table("clusters.csv", {"sample": fit.samples, "cluster": fit.clusters})
    if fit.scores is not None:
        scores = fit.scores.T.astype(np.float32)
        out.write_matrix("scores.csv", scores, fit.features, fit.names, corner="gene")
        out.write_table("top_genes.csv", fit.top_genes())
    if fit.survey:
        out.write_table("rank_survey.csv", fit.survey.table())
    if fit.matches:
        fields = {"reference": "name", "cosine": "cosine", "mixture": "recipe"}
        fields["mixture_cosine"] = "mixture_cosine"
        columns = {name: [getattr(m, field) for m in fit.matches] for name, field in fields.items()}
        out.write_table("matches.csv", {noun: fit.names, **columns})
    if fit.kind == "cells" and find_spec("h5py"):
        from partwise.applications.genes.h5ad import write_h5ad

        write_h5ad(fit, out.path("programs.h5ad"))
