"""Find the weights W of new samples, with the components of a saved model held.

Named columns are matched by name. The loss is the one that the model was fitted under.
Writes W.csv and report.html.
"""

import warnings
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from partwise import files
from partwise.cli import fit_options, options, results
from partwise.data import Labelled
from partwise.data.columns import column_order
from partwise.errors import InputError, some
from partwise.fitting import Factorization, load
from partwise.models.plsa import to_plsa
from partwise.report import counted
from partwise.report.fit import percent, transform_page
from partwise.report.residuals import residuals_of
from partwise.scale import Blocks, read_within


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "model", type=_model, metavar="MODEL", help="a fit's folder, or its model.npz"
    )
    parser.add_argument("file", type=Path, metavar="FILE", help="the new samples, as rows")
    options.add_output(parser)
    options.add_memory(parser)
    fit_options.add_entries(parser)
    options.add_reading(parser)


def run(args: Namespace) -> None:
    inputs = [args.model, args.file, args.weights]
    with files.output_folder(args.out, inputs=inputs, writes=["W.csv", "report.html"]) as out:
        model = load(args.model)
        X, entries = _read(args, model)
        placed = _placed(model, X, entries)
        results.write_W(out, "W.csv", placed.W, placed.row_labels)
        residuals = residuals_of(X, placed, weights=entries.get("weights"))
        source = f"{args.file.name} under {args.model.name}"
        page = transform_page(placed, residuals, source=source, warnings=args.warnings)
        page.save(out.path("report.html"))
    error = percent(residuals.relative_error)
    results.announce(out, f"{counted(len(placed.W), 'sample')}: relative error {error}.")


def _model(text: str) -> Path:
    return Path(text, "model.npz") if Path(text).is_dir() else Path(text)


def _read(args: Namespace, model: Factorization) -> tuple[Any, dict[str, Any]]:
    X = read_within(args.file, memory=args.memory, **options.reading(args))
    entries = fit_options.read_entries(args)
    if model.model != "nmf" and isinstance(X, Blocks):
        raise InputError(f"a {model.model} model takes no memory limit")
    if (weights := entries.get("weights")) and weights.values.shape[1] > 1:
        named = replace(weights, column_labels=weights.column_labels or X.column_labels)
        entries["weights"] = _in_models_order(named, model)
    return _in_models_order(X, model), entries


def _in_models_order(X: Labelled | Blocks, model: Factorization) -> Labelled | Blocks:
    shaped = Labelled(X, None, X.column_labels) if isinstance(X, Blocks) else X
    order = column_order(shaped, model.column_labels, model.H.shape[-1])
    if order is None:
        return X
    if extra := sorted(set(X.column_labels or ()) - set(model.column_labels or ())):
        warnings.warn(f"Left out, as the model has no such columns: {some(extra)}.", stacklevel=1)
    if isinstance(X, Blocks):
        return X.map(lambda block, _: block[:, order], model.column_labels)
    return Labelled(X.values[:, order], X.row_labels, model.column_labels)


def _placed(model: Factorization, X: Labelled | Blocks, entries: dict[str, Any]) -> Factorization:
    """The model, with the new samples in place of its own."""
    placed = replace(model, row_labels=X.row_labels, settings=model.settings | entries)
    if model.model != "plsa":
        return replace(placed, W=model.transform(X, **entries))
    # Residuals also need each sample's expected total, which its mixture has lost.
    aspects = to_plsa(replace(model, model="nmf").transform(X, **entries), model.H)
    return replace(placed, W=aspects.mixtures, extras={"totals": aspects.totals})
