"""Too few groups for clustered standard errors to hold."""

from collections.abc import Iterator

from service.model.model import Finding
from service.regression.findings.fitted import Fitted

# Equal groups are few below the first number. Unequal ones are few if they tell as much as the
# second.
_EQUAL, _UNEQUAL = 5, 25


def about_groups(fitted: Fitted) -> Iterator[Finding]:
    inference, splits = fitted.estimate.inference, fitted.design.data.splits
    if inference is None or inference.covariance != "cluster":
        return
    count, effective = splits.n_training_units, splits.effective_groups
    if effective < _EQUAL or effective < min(_UNEQUAL, count / 2):
        yield Finding(
            "few_groups",
            f"The {count:,} groups tell only as much as {effective:.0f} of equal size, so the "
            "p-values may be too small. Trust only those far below 0.05, or average each group "
            "into one row.",
            [splits.roles.spec.group_column or ""],
        )
