"""Refusals and findings in the pages' words, which name controls and not the API's options."""

import re
from ast import literal_eval
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from ridgeline.schemas.base import Problem

# The label of the control for each option.
LABELS = {
    "target": "Column to predict",
    "name": "Name",
    "sheet": "Sheet",
    "decimal": "Decimal mark",
    "date_order": "Order of dates",
    "missing_values": "Words for a missing value",
    "family": "Kind of outcome",
    "positive": "Outcome to predict",
    "method": "Method",
    "test_fraction": "Rows held out",
    "time_column": "Test on the latest rows by",
    "group_column": "Keep together the rows of each",
    "weight_column": "Weights",
    "exposure_column": "Exposure",
    "compare_to": "Compare with",
}
# These are settled by the column's own control, in the list of columns.
_BY_COLUMN = {"exclude", "categorical"}
_CONTROL_FOR = {
    "not_positive": "family",
    "negative_target": "family",
    "constant_target": "target",
    "invalid_weight": "weight_column",
    "too_few_rows": "method",
}
_LEAVE_OUT = "You can also leave the column out, or have it read as a category."
_ADVICE = {
    "ambiguous_date": "Choose the order of dates.",
    "ambiguous_number": "Choose the decimal mark.",
    "not_positive": "Correct the cell, or choose another kind of outcome.",
    "negative_target": "Correct the cell, or choose another kind of outcome.",
    "third_label": "Correct the cell, or add it to the words for a missing value.",
    "too_many_levels": "Leave the column out.",
    "unsupported_column": "Leave the column out.",
    "no_features": "Have at least one column used, as a category if it is text.",
    "too_few_rows": "Use more rows or groups, hold fewer out, or choose least squares.",
    "body_too_large": "Use a file with fewer rows or columns.",
    "too_many_cells": "Use a file with fewer rows or columns.",
    "deadline_exceeded": "Use fewer rows or columns.",
    "model_not_found": "It may have been deleted.",
}
_WHOLE = {
    "not_found": "There is no such page.",
    "method_not_allowed": "That address cannot be opened on its own.",
    "job_not_found": "That fit is no longer known. If it finished, its model is in the list.",
    "invalid_key": "You are signed out.",
    "predict_only_key": "That key may only be used for predictions, not for these pages.",
    "unsupported_media_type": "That file cannot be read. Save it as CSV or as an .xlsx workbook.",
    "invalid_json": "That file starts like JSON, but is not. Save it as CSV.",
    "internal_error": "The service failed. Tell whoever runs it what you did, and when.",
    "empty_table": "The file has no rows. It needs a header, and rows below it.",
}
_NAME_RULE = (
    "A name starts with a letter or a digit, and has only the letters a to z, digits, dots, "
    "dashes and underscores."
)
# A caller's text as `errors.shown` quotes it, an option, or the end of a sentence.
_PART = re.compile(
    r"""(?<!\w)(?P<text>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)"""
    r"|`(?P<option>[^`]*)`"
    r"|(?P<api>GET /|POST /|/bias|Content-Type|RIDGELINE_|\balpha\b)|(?P<end>(?<=[.?]) )"
)


@dataclass
class Message:
    text: str
    # The options whose controls may settle it, and the column whose own control may.
    controls: list[str] = field(default_factory=list)
    column: str | None = None


def of_problem(problem: Problem, is_fitting: bool = False) -> Message:
    code, sentences = problem.code, list(_sentences(problem.detail))
    options = [option for _, named in sentences for option in named]
    controls = [each for each in (*options, _CONTROL_FOR.get(code)) if each in LABELS]
    if code in _WHOLE:
        return Message(_WHOLE[code])
    if code == "invalid_option" and controls == ["name"]:
        return Message(_NAME_RULE, controls)
    if code == "invalid_option" and problem.detail.startswith(("`offset", "`finding")):
        return Message("That address is not a page of the service. Check it, or start again.")
    if code == "invalid_option" and controls == ["positive"] and "binomial" in options:
        return Message("An outcome to predict is only for a yes-or-no column.", controls)
    first, *later = sentences
    kept = [first[0], *(text for text, named in later if not named)]
    # Where the message's own advice names no option, it stands.
    advice = _ADVICE.get(code, "") if not later or len(kept) <= len(later) else ""
    if controls[:1] == ["exposure_column"] and "family" in controls:
        return Message(
            "An exposure needs a count or an amount as the kind of outcome.", controls[::-1]
        )
    if code == "invalid_option":  # These are about the controls themselves.
        kept = [text for text, named in sentences if text is first[0] or set(named) <= set(LABELS)]
    elif is_fitting and not advice and _BY_COLUMN & set(options):
        advice = _LEAVE_OUT
        if "missing_values" in options:
            advice = "If it means that the value is missing, add it to those words. " + advice
    return Message(" ".join([*kept, advice]).strip(), controls, problem.column)


def without_options(message: str) -> str:
    """The sentences that a reader of the pages can follow."""
    first, *later = _sentences(message)
    return " ".join([first[0], *(text for text, named in later if not named)])


def options_in(message: str) -> list[str]:
    return [option for _, named in _sentences(message) for option in named]


def _sentences(message: str) -> Iterator[tuple[str, list[str]]]:
    """Each with its options replaced by their labels, and the API's words that it had."""
    text, named, at = "", list[str](), 0
    for part in _PART.finditer(message):
        text, at, found = text + message[at : part.start()], part.end(), part[0]
        if part.lastgroup == "end":
            yield text, named
            text, named = "", []
            continue
        if part.lastgroup == "text":
            with suppress(SyntaxError, ValueError):
                found = f"“{literal_eval(found)}”"
        else:
            named.append(word := part["option"] or found)
            found = f"“{LABELS[word]}”" if word in LABELS else word.replace("_", " ")
        text += found
    yield text + message[at:], named
