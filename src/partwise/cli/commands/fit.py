"""Factorize a matrix, with samples as rows, into non-negative weights W and components H.

Empty cells and NA are entries that were not observed. A long fit that was killed resumes when
the same command is run again. Writes W.csv, H.csv, model.npz and report.html.
"""

import warnings
from argparse import ArgumentParser, Namespace
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from partwise import files, selection
from partwise.cli import fit_options, options, results
from partwise.data import Labelled
from partwise.errors import InputError
from partwise.fitting import Factorization, factorize
from partwise.models import lookup
from partwise.report.fit import fit_page, reconstruction_section
from partwise.report.residuals import residuals_of
from partwise.report.selection import Section, consensus_section, intervals_section, survey_section
from partwise.scale import Blocks, read_within

WRITES = ["W.csv", "H.csv", "model.npz", "report.html"]
CHECKPOINT = ".partwise-checkpoint"
PLAIN_ONLY = ("consensus", "bootstrap", "memory", "scheduler", "device")


def configure(parser: ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True).add_argument
    source("file", nargs="?", type=Path, metavar="FILE", help="a table or a file of arrays")
    source("--example", choices=["digits"], help="fit scikit-learn's handwritten digits instead")
    options.add_rank(parser)
    options.add_output(parser)
    parser.add_argument(
        "--image", type=options.size, metavar="WxH", help="each row is a picture of this size"
    )
    fit_options.add_model(parser)
    fit_options.add_entries(parser)
    fit_options.add_search(parser)
    add = parser.add_argument_group("trust").add_argument
    add("--consensus", type=options.positive, metavar="N", help="compare N fits; keep the best")
    add("--bootstrap", type=options.positive, metavar="N", help="intervals on H, from N resamples")
    scale = parser.add_argument_group("scale")
    options.add_memory(scale)
    scale.add_argument("--scheduler", metavar="ADDRESS", help="fit on this Dask cluster")
    scale.add_argument("--device", metavar="NAME", help="fit on a PyTorch device, such as cuda")
    options.add_reading(parser)


def run(args: Namespace) -> None:
    _refuse_clashes(args)
    inputs = [args.file, args.weights, args.W, args.H]
    with files.output_folder(args.out, inputs=inputs, writes=WRITES) as out:
        X, image_size = _read(args)
        with _client(args.scheduler) as client:
            job = _Job(args, X, fit_options.read_keywords(args), out, client)
            fit = job.fit_plain() if args.model == "nmf" else job.fit_model()
        if image_size and isinstance(X, Labelled):
            job.sections.insert(0, reconstruction_section(X.values, fit, image_size))
        results.write_factors(out, fit)
        residuals = residuals_of(X, fit, weights=job.keywords.get("weights"))
        page = fit_page(
            fit,
            residuals,
            source=args.example or args.file.name,
            image_size=image_size,
            sections=job.sections,
            warnings=args.warnings,
        )
        page.save(out.path("report.html"))
    results.announce(out, job.verdict, results.describe(fit, residuals.relative_error))
    results.stop_if_interrupted(fit)


@dataclass
class _Job:
    """The steps of a fit. Each optional one writes its own files, and adds to `sections`."""

    args: Namespace
    X: Labelled | Blocks
    keywords: dict[str, Any]
    out: files.Output
    client: Any
    sections: list[Section] = field(default_factory=list)
    verdict: str | None = None

    def fit_model(self) -> Factorization:
        if self.args.model == "bayesian":  # Only sampling gives the intervals that are written.
            self.keywords.setdefault("method", "auto")
        fit = lookup(self.args.model).fit(self.X, self.args.rank, **self.keywords)
        if fit.model == "bayesian":
            from partwise.cli.posterior import write_posterior

            self.sections += write_posterior(self.out, fit)
        return fit

    def fit_plain(self) -> Factorization:
        rank = self.args.rank if isinstance(self.args.rank, int) else self._survey()
        if self.args.consensus:
            fit = self._consensus(rank)
        else:
            place = {"scheduler": self.client, "device": self.args.device}
            checkpoint = self.args.out / CHECKPOINT
            fit = factorize(self.X, rank, checkpoint=checkpoint, **place, **self.keywords)
        if rank > (enough := min(len(fit.W), fit.H.shape[1])):
            message = f"Rank {rank} is above {enough}, which fits any matrix of this size exactly."
            warnings.warn(message, stacklevel=1)
        if self.args.bootstrap and not fit.interrupted:
            self._bootstrap(fit)
        return fit

    def _survey(self) -> int:
        X = self.X.sample(seed=self.args.seed) if isinstance(self.X, Blocks) else self.X
        survey = selection.select_rank(X, self.args.rank, executor=self.client, **self.keywords)
        self.verdict = survey.verdict
        self.out.write_table("rank_survey.csv", survey.table())
        remark = f"Measured on a random {X.values.shape[0]:,} rows." if X is not self.X else None
        self.sections.append((*survey_section(survey), remark))
        return survey.rank

    def _consensus(self, rank: int) -> Factorization:
        consensus = selection.consensus(
            self.X, rank, restarts=self.args.consensus, executor=self.client, **self.keywords
        )
        samples = self.X.row_labels or range(1, len(consensus.clusters) + 1)
        self.out.write_table("clusters.csv", {"sample": samples, "cluster": consensus.clusters + 1})
        self.sections.append(consensus_section(consensus, self.X.row_labels))
        return consensus.best

    def _bootstrap(self, fit: Factorization) -> None:
        intervals = selection.bootstrap(
            self.X, fit, resamples=self.args.bootstrap, executor=self.client, **self.keywords
        )
        results.write_H(self.out, "H_lower.csv", intervals.lower, fit.column_labels)
        results.write_H(self.out, "H_upper.csv", intervals.upper, fit.column_labels)
        self.sections.append(intervals_section(intervals, fit.column_labels))


def _refuse_clashes(args: Namespace) -> None:
    if args.model == "nmf":
        if args.set:
            raise InputError("--set gives an option of another model; name that with --model")
    elif given := options.given(args, *PLAIN_ONLY):
        raise InputError(f"--{next(iter(given))} is for plain NMF, not --model {args.model}")
    elif not isinstance(args.rank, int):
        raise InputError(f"--model {args.model} takes a single number as --rank")
    if args.consensus and (given := options.given(args, "restarts", "device")):
        raise InputError(f"--consensus makes its own fits, and takes no --{next(iter(given))}")


def _read(args: Namespace) -> tuple[Labelled | Blocks, tuple[int, int] | None]:
    if args.example:
        return _digits(), (8, 8)
    X = read_within(args.file, memory=args.memory, **options.reading(args))
    if isinstance(X, Blocks) and (args.model != "nmf" or args.consensus or args.bootstrap):
        raise InputError(
            f"{args.file} is read in blocks, to stay within memory; "
            "--model, --consensus and --bootstrap need all of it at once"
        )
    width = (X if isinstance(X, Blocks) else X.values).shape[1]
    if args.image and args.image[0] * args.image[1] != width:
        raise InputError("a row of {} values is no picture of {}x{}".format(width, *args.image))
    return X, args.image


def _digits() -> Labelled:
    from sklearn.datasets import load_digits

    pixels, digits = load_digits(return_X_y=True)
    order = digits.argsort(kind="stable")
    return Labelled(pixels[order], [f"digit{digits[row]}_{row}" for row in order])


def _client(address: str | None) -> AbstractContextManager:
    if address is None:
        return nullcontext()
    files.require("distributed", "cluster", "--scheduler")
    from partwise.scale.spread.cluster import connected

    return connected(address)
