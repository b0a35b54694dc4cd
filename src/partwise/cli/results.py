"""What several commands write and say in the same way."""

from numpy.typing import NDArray

from partwise.files import Output
from partwise.fitting import Factorization
from partwise.report import counted
from partwise.report.fit import outcome, percent


def numbered(noun: str, count: int) -> list[str]:
    return [f"{noun}_{number}" for number in range(1, count + 1)]


def write_factors(
    out: Output, fit: Factorization, *, sample: str = "sample", component: str = "component"
) -> None:
    """W.csv, H.csv and model.npz."""
    write_W(out, "W.csv", fit.W, fit.row_labels, sample=sample, component=component)
    write_H(out, "H.csv", fit.H, fit.column_labels, component=component)
    fit.save(out.path("model.npz"))


def write_W(
    out: Output,
    name: str,
    W: NDArray,
    samples: list[str] | None,
    *,
    sample: str = "sample",
    component: str = "component",
) -> None:
    out.write_matrix(name, W, samples, numbered(component, W.shape[1]), corner=sample)


def write_H(
    out: Output, name: str, H: NDArray, features: list[str] | None, *, component: str = "component"
) -> None:
    names = numbered(component, len(H))
    if H.ndim == 3:  # A convolutive component has a row for each lag.
        names = [f"{each}+{lag}" for each in names for lag in range(H.shape[1])]
    out.write_matrix(name, H.reshape(len(names), -1), names, features, corner=component)


def describe(fit: Factorization, relative_error: float) -> str:
    samples, features = counted(len(fit.W), "sample"), counted(fit.H.shape[-1], "feature")
    size = f"{samples} x {features} at rank {fit.rank}"
    return f"{size}: loss {fit.loss:.6g}, relative error {percent(relative_error)}. {outcome(fit)}"


def announce(out: Output, *lines: str | None) -> None:
    """Print a summary, and where the report is."""
    print(*filter(None, lines), f"Report: {out.folder / 'report.html'}", sep="\n")


def stop_if_interrupted(fit: Factorization | None) -> None:
    """After Ctrl-C the best fit so far is written, but the exit status still tells a script."""
    if fit and fit.interrupted:
        raise KeyboardInterrupt
