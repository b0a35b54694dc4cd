"""What a Bayesian fit adds to the report of a factorization."""

from numpy.typing import NDArray

from partwise import report
from partwise.fitting import Factorization
from partwise.report.selection import Section, interval_chart


def posterior_section(fit: Factorization, lower: NDArray, upper: NDArray) -> Section:
    """The evidence bound, and each component between the ends of its 90% credible interval."""
    charts = (
        interval_chart(index, *rows, fit.column_labels)
        for index, rows in enumerate(zip(fit.H, lower, upper, strict=True))
    )
    headline = {
        "Likelihood": fit.settings["likelihood"].title(),
        "Bound on the log-evidence": fit.settings["lower_bound"],
    }
    if noise := fit.settings["noise"]:
        headline["Noise (standard deviation)"] = noise
    return (
        "Posterior",
        report.figures(headline),
        "The rows of H, with 90% credible intervals.",
        report.multiples(charts, columns=2),
    )
