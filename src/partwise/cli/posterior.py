"""What `partwise fit --model bayesian` writes beyond the factors."""

from partwise.cli import results
from partwise.files import Output
from partwise.fitting import Factorization
from partwise.models.bayesian.intervals import credible_interval, why_unavailable
from partwise.report.bayesian import posterior_section
from partwise.report.selection import Section


def write_posterior(out: Output, fit: Factorization) -> list[Section]:
    """Write the 90% credible intervals of W and H, if the fit has them; return their section."""
    print(f"Bound on the log-evidence: {fit.settings['lower_bound']:,.1f}")
    if reason := why_unavailable(fit, "H"):
        print(f"No intervals were written: {reason}.")
        return []
    of_H = credible_interval(fit, "H")
    for end, W, H in zip(("lower", "upper"), credible_interval(fit, "W"), of_H, strict=True):
        results.write_W(out, f"W_{end}.csv", W, fit.row_labels)
        results.write_H(out, f"H_{end}.csv", H, fit.column_labels)
    return [posterior_section(fit, *of_H)]
