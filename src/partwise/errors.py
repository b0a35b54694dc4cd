"""What partwise raises and warns of."""

from collections.abc import Sequence


class InputError(ValueError):
    """Data or settings that cannot be used. The message names the cause and, if any, the entry."""


class ConvergenceWarning(UserWarning):
    """A fit ended before it had converged."""


def some(names: Sequence[str], most: int = 5) -> str:
    """The first few of `names`, and how many more there are."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
