"""A few rows that cause much of the error."""

import numpy as np

from service.model.model import Finding
from service.regression.estimation.metrics import worst_rows
from service.regression.findings.fitted import Fitted
from service.solver.families import GAUSSIAN

# Each has this many times the usual loss, and together they have this share of it.
_APART, _SHARE = 50, 0.2
_ROWS = 30


def influential_rows(fitted: Fitted) -> tuple[Finding | None, float]:
    """With their share of the loss. A row that bends the fit shows best when it is held out."""
    data, train = fitted.design.data, fitted.train
    if train.n < _ROWS or fitted.family.name == "binomial":
        return None, 0.0
    weight = float(data.fold_weights[:-1].sum())
    (rows, losses), total, count = (
        fitted.estimate.scores.worst,
        train.mean_deviance * weight,
        train.n,
    )
    if fitted.cv and data.stride == 1 and not data.splits.forward:
        predicted, y, weights = fitted.cv.chosen.held_out()
        eta = fitted.family.link(
            predicted if fitted.family == GAUSSIAN else np.maximum(predicted, 1e-300)
        )
        every = np.minimum(weights, weight / count) * fitted.family.deviance(y, eta)
        rows, losses = worst_rows(data.subsample.row_numbers(fitted.cv.chosen.held_out_rows), every)
        total = fitted.cv.chosen.mean_loss * weight
    # In a near-perfect fit, the worst rows may still be off by less than the target's own spread.
    if not len(rows) or losses[0] <= 9 * fitted.fitter.null_loss * weight / count:
        return None, 0.0
    rest = (total - np.cumsum(losses)) / (count - 1 - np.arange(len(losses)))
    apart = np.flatnonzero((losses > _APART * rest)[: max(1, count // 20)])
    if not len(apart) or (share := float(losses[: apart[-1] + 1].sum() / total)) < _SHARE:
        return None, 0.0
    found = sorted(rows[: apart[-1] + 1].tolist())
    which = "One row causes" if len(found) == 1 else f"{len(found)} rows cause"
    message = (
        f"{which} {share:.0%} of the error: {', '.join(map(str, found))}, counted from 0. Without "
        f"them the typical error is {fitted.quoted(total * (1 - share) / weight)}, not "
        f"{fitted.quoted(total / weight)}. Check their cells, and correct those that are wrong. "
        "To leave them out, list them in `exclude_rows`."
    )
    return Finding("influential_rows", message, rows=found), share
