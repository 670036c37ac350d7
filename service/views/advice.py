"""A finding as the report shows it: what was seen, what to do, and the options that do it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ridgeline.schemas.models import Finding, Model
from ridgeline.schemas.options import LINEAR_OPTIONS
from service.views.messages import options_in, without_options

Options = dict[str, Any]
# A button's words, and the options that it changes. None removes an option.
Remedy = tuple[str, Options]

_PENALTY = dict.fromkeys(["alpha", "alphas", "n_alphas", "l1_ratio", "l1_ratios"])
_FAMILIES = {
    "binomial": "a yes or no",
    "poisson": "a count",
    "gamma": "an amount above zero",
    "tweedie": "an amount that may be zero",
}
# Each finding's title, and the advice that replaces the API's.
_WORDS = {
    "target_leak": (
        "A column gives the answer away",
        "If it is made from the target, or is known only afterwards, leave it out.",
    ),
    "separation": (
        "Some rows can be told apart perfectly",
        "If a column is known only afterwards, leave it out. Otherwise a penalty steadies the fit.",
    ),
    "overfitting": ("The model has learned noise", ""),
    "fails_on_holdout": ("It fails on the held-out rows", ""),
    "underfitting": ("The model misses much of the pattern", ""),
    "influential_rows": ("A few rows cause much of the error", ""),
    "wrong_family": ("Another kind of outcome would suit better", ""),
    "overdispersion": ("The counts vary more than usual", ""),
    "few_groups": ("There are few groups", ""),
    "few_samples": ("There are few rows for so many columns", ""),
    "constant_column": ("Some columns never change", ""),
    "collinear_columns": ("Some columns repeat each other", ""),
    "empty_model": ("No column is used", ""),
    "alpha_at_grid_edge": ("The best penalty may not have been tried", ""),
    "rows_dropped": ("Some rows have no value to predict", ""),
    "identifier_column": ("Columns of names or ids were left out", "That is usually right."),
    "garbled_text": ("Some text looks garbled", ""),
    "similar_levels": ("Some values are spelled almost alike", ""),
    "suspect_value": ("A value looks like a code for “missing”", ""),
    "duplicate_rows": ("Many rows are copies", ""),
    "row_counter": ("A column only counts the rows", "Unless it is a real measure, leave it out."),
    "unread_values": ("A column was read as text", ""),
    "rows_skipped": ("Some lines were skipped", ""),
    "sheet_chosen": ("The workbook has other sheets", ""),
    "columns_skipped": ("Some columns were left out", ""),
    "files_skipped": ("Some files were not read", ""),
    "worse_than_expected": ("The model has got worse", ""),
    "low_coverage": ("Its ranges are too narrow", ""),
    "drift": ("The new rows are unlike the old", ""),
}
# The API's own words for these name alpha, or in format 1 quote squared errors.
_SEEN = {
    "alpha_at_grid_edge": "The best penalty was at the end of those that were tried.",
    "overfitting": "It does much worse on new rows than on those that it was fitted to.",
}


@dataclass
class Advice:
    code: str
    title: str
    text: str
    remedy: Remedy | None


def advice_on(finding: Finding, model: Model | None = None) -> Advice:
    code, message = finding.code, finding.message
    title, advice = _WORDS.get(code, (code.replace("_", " ").capitalize(), ""))
    if finding.rows:
        rows = ", ".join(str(row + 1) for row in finding.rows)
        message = re.sub(r": [\d, ]+counted from 0", f": number {rows} below the header", message)
    is_current = model is None or model.provenance is not None
    text = without_options(message) if is_current and code != "alpha_at_grid_edge" else None
    text = text or _SEEN.get(code) or without_options(message)
    remedy = None
    if model and model.provenance and (find := _REMEDIES.get(code)):
        given = model.provenance.options
        remedy = find(finding, model, given)
        if remedy and all(given.get(name) == value for name, value in remedy[1].items()):
            remedy = None
    return Advice(code, title, f"{text} {advice}".strip(), remedy)


def applied(remedy: Remedy, options: Options) -> Options:
    return {name: value for name, value in (options | remedy[1]).items() if value is not None}


def _leave_out(finding: Finding, model: Model, given: Options) -> Remedy | None:
    names = set(finding.columns)
    if not names or names >= set(model.feature_names):
        return None
    changes: Options = {"exclude": [*given.get("exclude", ()), *finding.columns]}
    for option in ("feature_maps", "penalty_factors", "signs", "references"):
        changes[option] = {k: v for k, v in given.get(option, {}).items() if k not in names} or None
    changes["categorical"] = [n for n in given.get("categorical", ()) if n not in names] or None
    if isinstance(pairs := given.get("interactions"), list):
        changes["interactions"] = [pair for pair in pairs if names.isdisjoint(pair)]
    return f"Leave {'it' if len(names) == 1 else 'them'} out and refit", changes


def _penalize(finding: Finding, model: Model, given: Options) -> Remedy | None:
    """For a model whose penalty, if it has one, was not left to cross-validation."""
    if model.cv and (model.alpha or model.method == "additive") and not given.get("alphas"):
        return None
    if given["method"] == "ols":
        return "Refit with a penalty", {"method": "linear"}
    return "Refit with the best penalty", dict.fromkeys(["alpha", "alphas", "n_alphas"])


def _separate(finding: Finding, model: Model, given: Options) -> Remedy | None:
    if model.alpha or model.method == "additive":
        return _leave_out(finding, model, given)
    return "Refit with a penalty", {**_PENALTY, "method": "ridge"}


def _share(finding: Finding, model: Model, given: Options) -> Remedy:
    return "Refit with a penalty that shares their effect", {**_PENALTY, "method": "ridge"}


def _bend(finding: Finding, model: Model, given: Options) -> Remedy | None:
    if any(each.method == "additive" for each in model.comparison):
        return None
    linear = dict.fromkeys(LINEAR_OPTIONS)
    return "Refit with curves and pairs", {**linear, **_PENALTY, "method": "auto"}


def _change_family(finding: Finding, model: Model, given: Options) -> Remedy | None:
    family = next((word for word in options_in(finding.message) if word in _FAMILIES), None)
    changes = {"family": family, "tweedie_power": None, "target_transform": None}
    return (f"Refit it as {_FAMILIES[family]}", changes) if family else None


def _add_trend(finding: Finding, model: Model, given: Options) -> Remedy | None:
    if (time := given.get("time_column")) is None or time in model.feature_names:
        return None
    offsets = (model.offset_column, model.exposure_column)
    features = [name for name in model.feature_names if name not in offsets]
    return "Refit with a trend over time", {"features": [*features, time]}


def _drop_rows(finding: Finding, model: Model, given: Options) -> Remedy:
    rows = [*given.get("exclude_rows", ()), *(finding.rows or ())]
    return "They are wrong: leave them out and refit", {"exclude_rows": rows}


def _mark_missing(finding: Finding, model: Model, given: Options) -> Remedy:
    value = finding.message.removeprefix("The value ").partition(" ")[0]
    return "Treat it as missing and refit", {
        "missing_values": [*given.get("missing_values", ()), value]
    }


def _use_as_category(finding: Finding, model: Model, given: Options) -> Remedy:
    names = [*given.get("categorical", ()), *finding.columns]
    return "Refit with them as categories", {"categorical": names}


def _robust_errors(finding: Finding, model: Model, given: Options) -> Remedy:
    return "Refit with standard errors that allow for it", {"covariance": "auto"}


_REMEDIES: dict[str, Callable[[Finding, Model, Options], Remedy | None]] = {
    "target_leak": _leave_out,
    "row_counter": _leave_out,
    "constant_column": _leave_out,
    "unread_values": _leave_out,
    "separation": _separate,
    "collinear_columns": _share,
    "overfitting": _penalize,
    "few_samples": _penalize,
    "empty_model": _penalize,
    "alpha_at_grid_edge": _penalize,
    "underfitting": _bend,
    "wrong_family": _change_family,
    "fails_on_holdout": _add_trend,
    "influential_rows": _drop_rows,
    "suspect_value": _mark_missing,
    "identifier_column": _use_as_category,
    "overdispersion": _robust_errors,
}
