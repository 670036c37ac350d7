"""Every check, in the order that its findings are shown."""

from service.model.model import Finding
from service.regression.findings.family import about_family, separation
from service.regression.findings.fitted import Fitted
from service.regression.findings.grid import about_grid
from service.regression.findings.groups import about_groups
from service.regression.findings.holdout import fails_on_holdout
from service.regression.findings.influential_rows import influential_rows
from service.regression.findings.leak import leak
from service.regression.findings.overfitting import overfitting
from service.regression.findings.suspect_values import suspect_values
from service.regression.findings.table import about_table
from service.regression.findings.terms import about_terms
from service.regression.findings.underfitting import underfitting
from service.regression.selection.choice import CrossValidation


def of_fit(fitted: Fitted, n_terms: int) -> list[Finding]:
    r2, cv, (influential, share) = fitted.explained, fitted.cv, influential_rows(fitted)
    # Each of these would also set off those after it, so only the first is reported.
    main = r2 is not None and (
        leak(fitted, r2)
        or separation(fitted)
        or overfitting(fitted, share)
        or fails_on_holdout(fitted)
        or (share < 0.5 and underfitting(fitted, r2))
    )
    return [
        *(each for each in (main, influential) if isinstance(each, Finding)),
        *about_family(fitted),
        *about_groups(fitted),
        *suspect_values(fitted.design.data, fitted.estimate.scores),
        *about_terms(fitted, n_terms),
        *(about_grid(cv) if cv else ()),
        *about_table(fitted.design.data),
    ]


def of_search(cv: CrossValidation) -> list[Finding]:
    """What can be said with no model."""
    return [*about_grid(cv), *about_table(cv.chosen.fitter.data)]
