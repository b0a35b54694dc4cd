"""The options of `partwise fit` that become keywords of `factorize` or of another model."""

import json
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any

from partwise import files, penalties
from partwise.cli import options
from partwise.data import Labelled
from partwise.errors import InputError
from partwise.fitting import load
from partwise.models import MODELS
from partwise.storage.archive import is_archive

AS_GIVEN = (
    *("loss", "unstored", "allow_negative", "solver", "start", "hold_W", "hold_H"),
    *("restarts", "max_iter", "tol", "seed"),
)


def add_entries(parser: ArgumentParser) -> None:
    """Which entries count, and how much."""
    add = parser.add_argument_group("entries").add_argument
    add(
        "--weights",
        type=Path,
        metavar="FILE",
        help="a weight for each entry, or one column for the rows, or one row for the columns",
    )
    add(
        "--unstored",
        choices=["zero", "missing"],
        help="what an entry absent from a sparse file or a long table is (default: zero)",
    )
    add(
        "--allow-negative",
        action="store_true",
        default=None,
        help="take negative entries as noise, under squared error",
    )


def add_model(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("model").add_argument
    add("--loss", type=options.loss, help="frobenius (the default), kl, is, or a number: the beta")
    kinds = "; ".join(f"{name}: {model.summary}" for name, model in MODELS.items())
    add("--model", choices=["nmf", *MODELS], default="nmf", metavar="NAME", help=f"nmf; {kinds}")
    add(
        "--set",
        type=_setting,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="an option of that model's own, such as width=8 for convolutive",
    )
    for factor, syntax in [("W", penalties.SYNTAX), ("H", "as for W; both can be repeated")]:
        add(f"--penalty-{factor}", action="append", metavar="PENALTY", help=syntax)


def add_search(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("start and stop")
    add = group.add_argument
    add("--solver", choices=["auto", "mu", "cd"], help="mu and cd are the textbook algorithms")
    add(
        "--start",
        choices=["auto", "random", "nndsvd", "nndsvda", "nndsvdar", "spa"],
        help="how a fit begins",
    )
    for factor in "WH":
        add(
            f"--{factor}",
            type=Path,
            metavar="FILE",
            help=f"start from this {factor}, or part of one, or that of a model.npz",
        )
        add(
            f"--hold-{factor}",
            type=_held,
            metavar="WHICH",
            help=f"keep these components of --{factor} as given: all, or numbers such as 1,3",
        )
    options.add_effort(group)
    add("--tol", type=float, help="smaller is more exact; 0 never stops early")


def read_entries(args: Namespace) -> dict[str, Any]:
    keywords = options.given(args, "unstored", "allow_negative")
    if args.weights:
        # The weights are laid out as the data is.
        layout = options.given(args, "transpose", "long", "encoding", "decimal", "header", "labels")
        keywords["weights"] = files.read(args.weights, **layout)
    return keywords


def read_keywords(args: Namespace) -> dict[str, Any]:
    """Only what the user gave, so that each model's own defaults hold."""
    keywords = options.given(args, *AS_GIVEN) | read_entries(args) | dict(args.set)
    for name, path in options.given(args, "W", "H").items():
        keywords[name] = _read_factor(path, name)
    for name in "WH":
        _check_held(name, keywords.get(f"hold_{name}"), keywords.get(name))
    for name, texts in options.given(args, "penalty_W", "penalty_H").items():
        keywords[name] = [penalties.parse(text, files.read) for text in texts]
    return keywords


def _read_factor(path: Path, name: str) -> Labelled:
    """W or H, from a matrix or from the model of an earlier fit."""
    if not is_archive(path):
        return files.read(path)
    fit = load(path)
    return (
        Labelled(fit.W, fit.row_labels) if name == "W" else Labelled(fit.H, None, fit.column_labels)
    )


def _check_held(name: str, held: bool | list[int] | None, factor: Labelled | None) -> None:
    """The library would say the same, but counting from 0."""
    if held and factor is None:
        raise InputError(f"--hold-{name} keeps components of --{name} FILE, which is not given")
    if (
        isinstance(held, list)
        and factor
        and max(held) >= (count := factor.values.shape[name == "W"])
    ):
        raise InputError(f"--hold-{name} names component {max(held) + 1}, but --{name} has {count}")


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    try:
        return name.replace("-", "_"), json.loads(value.lower())
    except ValueError:
        return name.replace("-", "_"), value


def _held(text: str) -> bool | list[int]:
    return text == "all" or [options.positive(number) - 1 for number in text.split(",")]
