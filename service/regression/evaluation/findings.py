"""Whether a model has got worse, and what in the new rows may be why."""

from math import log, sqrt
from typing import NamedTuple

from ridgeline.wording import CHANGES, headline_error, plainly
from service.errors import listed, shown
from service.model.drift import Drift
from service.model.model import Finding, Metrics, Model
from service.regression.evaluation.scores import COVERAGE, Mean

# A change must be this many standard errors, and large enough to act on.
_STANDARD_ERRORS = 2.6
_WORSE, _LOW_COVERAGE = 1.15, 0.85
# A hold-out this large says more than the folds on which the model was chosen.
_HOLDOUT_ROWS = 100


class Advice(NamedTuple):
    words: str
    columns: list[str]


def expected_deviance(model: Model) -> tuple[float, int]:
    """What training promised for new rows, and how many rows that rests on."""
    selected, train, test = model.selected, model.train, model.test
    if test and (test.n >= min(_HOLDOUT_ROWS, train.n) or not selected):
        return test.mean_deviance, test.n
    if selected:
        return float(selected.deviance_curves[0][selected.step]), train.n
    # Nothing was held out, so the training error is raised by what fitting took from it (Akaike).
    used = min(int((model.slopes != 0).sum()) + 1, train.n - 1)
    return train.mean_deviance * (train.n + used) / (train.n - used), train.n - used


def drifted(drift: list[Drift]) -> Finding | None:
    if not (moved := [each for each in drift if each.change]):
        return None
    changes = [f"{shown(each.column)} has {CHANGES[each.change or '']}" for each in moved[:3]]
    more = f"; and {len(moved) - 3:,} more have changed" if len(moved) > 3 else ""
    return Finding(
        "drift",
        f"These rows are unlike the training rows: {'; '.join(changes)}{more}. Look for a changed "
        "unit or a broken source. If the change is real, fit again on recent rows.",
        [each.column for each in moved],
    )


def where_to_look(drift: list[Drift], far_out: list[str]) -> Advice:
    """`far_out` are the columns with a cell well outside the training range."""
    used = [each for each in drift if each.shift > 0]
    if moved := [each.column for each in used if each.change]:
        return Advice(f"Start with what has drifted: {listed(moved, 3)}", moved)
    if stray := [each.column for each in used if each.column in far_out]:
        return Advice(
            f"Start with the cells far outside the training range in {listed(stray, 3)}", stray
        )
    return Advice(
        "No column that it uses has drifted, so look for wrong targets. If they are right, they "
        "now follow the columns in another way: fit again on recent rows",
        [],
    )


def worse(model: Model, metrics: Metrics, deviance: Mean, advice: Advice) -> Finding | None:
    (expected, n_rows), found = expected_deviance(model), metrics.mean_deviance
    is_exact = metrics.r2 is not None and metrics.r2 > 1 - 1e-12
    if deviance.se is None or found <= _WORSE * expected or is_exact:
        return None
    # Both means are uncertain, and their rows' losses are taken to vary alike: at least as the
    # squares of normal errors do, which a few rows may fail to show.
    spread = max(deviance.se / found, sqrt(2 / deviance.effective_rows))
    spread *= sqrt(1 + deviance.effective_rows / n_rows)
    if log(found / max(expected, 1e-300)) <= _STANDARD_ERRORS * spread:
        return None
    (measure, before), (_, after) = (
        headline_error(model.family, each) for each in (expected, found)
    )
    return Finding(
        "worse_than_expected",
        f"The model has got worse: its {measure} is {plainly(after)} on these rows, where training "
        f"promised {plainly(before)}. {advice.words}.",
        advice.columns,
    )


def overflows(whose: str, advice: Advice) -> Finding:
    message = f"{whose} errors on these rows are too large to measure. {advice.words}."
    return Finding("worse_than_expected", message, advice.columns)


def low_coverage(model: Model, covered: Mean | None) -> Finding | None:
    if covered is None or covered.value >= _LOW_COVERAGE:
        return None
    n_learned = model.calibration.n if model.calibration else model.train.n
    variance = COVERAGE * (1 - COVERAGE) * (1 / covered.effective_rows + 1 / n_learned)
    if COVERAGE - covered.value - 0.5 / covered.effective_rows <= _STANDARD_ERRORS * sqrt(variance):
        return None
    return Finding(
        "low_coverage",
        f"The {COVERAGE:.0%} intervals hold only {covered.value:.0%} of these targets, so they are "
        "too narrow to rely on. Fit again on recent rows.",
    )


def unscored(target: str, n_rows: int, n_scored: int) -> Finding | None:
    if n_scored == n_rows:
        return None
    return Finding(
        "rows_dropped",
        f"{n_rows - n_scored:,} of {n_rows:,} rows have no {shown(target)}, or a weight of zero. "
        "They count towards drift, but are not scored.",
        [target],
    )
