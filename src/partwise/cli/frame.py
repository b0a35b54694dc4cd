"""Parses the command line, runs one command, and turns what goes wrong into plain lines."""

import sys
import warnings
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from io import TextIOWrapper
from typing import NoReturn

from partwise import __version__
from partwise.cli.commands import SUMMARIES
from partwise.errors import InputError

INTERRUPTED = 130


class Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"partwise: error: {message} (see {self.prog} --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    if isinstance(sys.stdout, TextIOWrapper):  # Labels need not fit the terminal's code page.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        args = parse(sys.argv[1:] if argv is None else list(argv))
        with _plain_warnings() as args.warnings:
            args.run(args)
    except KeyboardInterrupt:
        print("partwise: interrupted", file=sys.stderr)
        return INTERRUPTED
    except (InputError, OSError, MemoryError) as error:
        print(f"partwise: error: {_describe(error)}", file=sys.stderr)
        return 1
    return 0


def parse(argv: list[str]) -> Namespace:
    """The options, with the command's function as `run`. Only that command is imported."""
    parser = Parser(
        prog="partwise",
        description="Non-negative matrix factorization, X ~ W H, and its applications.",
        epilog="Try: partwise fit --example digits --rank 16",
    )
    parser.add_argument("--version", action="version", version=f"partwise {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in SUMMARIES.items():
        command = commands.add_parser(
            name, help=summary, formatter_class=RawDescriptionHelpFormatter, allow_abbrev=False
        )
        if argv[:1] == [name]:
            module = import_module(f"partwise.cli.commands.{name}")
            command.description = module.__doc__
            command.set_defaults(run=module.run)
            module.configure(command)
    return parser.parse_args(argv or ["--help"])


@contextmanager
def _plain_warnings() -> Iterator[list[str]]:
    """Print each distinct warning as one line, and keep them for the report."""
    issued: list[str] = []

    def show(message: Warning | str, *_: object, **__: object) -> None:
        if (text := _one_line(str(message))) not in issued:
            issued.append(text)
            print(f"partwise: warning: {text}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show
        yield issued


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return _one_line(f"{error.filename}: {error.strerror}")
    if isinstance(error, MemoryError):
        return _one_line(f"out of memory. {error}")
    return _one_line(str(error))


def _one_line(text: str) -> str:
    return " ".join(text.strip().splitlines())
