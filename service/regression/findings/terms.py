"""Terms that are constant, dependent, all zero or too many."""

from collections.abc import Iterator
from itertools import compress
from math import log

from service.model.model import Finding
from service.regression.estimation.fitter import Fitter
from service.regression.findings.fitted import Fitted, naming

_CONSTANT = "The same in every training row, and so given no effect: {}."


def about_terms(fitted: Fitted, n_terms: int) -> Iterator[Finding]:
    """`n_terms` counts those that the fit was free to use."""
    if not isinstance(fitted.fitter, Fitter):
        scores, used = fitted.estimate.scores, set[str]().union(*fitted.estimate.importances)
        level = compress(fitted.design.columns.numbers, scores.low == scores.high)
        if constant := [
            name for name in level if name not in {*used, *fitted.design.data.spec.offset_names}
        ]:
            yield naming("constant_column", _CONSTANT, constant)
        return
    alpha, dependent = fitted.alpha, fitted.estimate.dependent
    varies = fitted.fitter.scaling.inverse_scale[:-1] > 0
    sources = fitted.design.term_sources() if dependent or not varies.all() else []
    if not varies.all():
        moving = {term[0] for term in compress(sources, varies) if len(set(term)) == 1}
        if constant := [name for term in sources for name in term if name not in moving]:
            yield naming("constant_column", _CONSTANT, constant)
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
        advice = (
            "The predictions may hold, but which terms are kept and how large they are will "
            "change with the rows. /bias-variance tells how often each is selected."
            if alpha
            else f"About {needed:,.0f} are needed to estimate them well. Set `method` to "
            "`linear`, which adds a penalty."
        )
        yield Finding("few_samples", f"{n_rows:,} rows are few for {n_terms:,} terms. {advice}")
