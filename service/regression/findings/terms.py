"""Terms that are constant, dependent, all zero or too many."""

from collections.abc import Iterator
from math import log

from service.model.model import Finding
from service.regression.findings.fitted import Fitted, naming


def about_terms(fitted: Fitted, n_terms: int) -> Iterator[Finding]:
    """`n_terms` counts those that the fit was free to use."""
    alpha, dependent = fitted.alpha, fitted.estimate.dependent
    varies = fitted.fitter.scaling.inverse_scale[:-1] > 0
    sources = fitted.design.term_sources() if dependent or not varies.all() else []
    moving = {
        term[0] for term, real in zip(sources, varies, strict=False) if real and len(set(term)) == 1
    }
    if constant := [name for term in sources for name in term if name not in moving]:
        yield naming(
            "constant_column",
            "The same in every training row, and so given no effect: {}.",
            constant,
        )
    if dependent:
        yield naming(
            "collinear_columns",
            "These columns are combinations of each other, so their separate effects cannot be "
            "told apart: {}. The effect is shared among them. Remove one, or use ridge.",
            (name for term in dependent for name in sources[term]),
        )
    if alpha > 0 and n_terms and not fitted.estimate.slopes.any():
        yield Finding(
            "empty_model",
            "Every coefficient is zero, so the model predicts one value for all rows. Lower "
            "alpha; if cross-validation chose it, these columns do not predict the target.",
        )
    n_rows = fitted.train.n
    if n_terms > 1 and n_rows < (needed := n_terms * log(n_terms)):
        remedy = (
            "Get more rows or use fewer terms" if alpha else "Get more rows, or use ridge or lasso"
        )
        yield Finding(
            "few_samples",
            f"{n_rows:,} rows are few for {n_terms:,} terms: about {needed:,.0f} (d·ln d) are "
            f"needed to estimate them well. {remedy}.",
        )
