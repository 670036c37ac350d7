"""Dates in any usual spelling, as days since 1970-01-01 UTC."""

import re
from datetime import date
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from service.arrays import Floats
from service.columns.cells import matches

DateOrder = Literal["dmy", "mdy"]

_SECONDS_A_DAY = 86_400
_EPOCH = date(1970, 1, 1).toordinal()
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_NAME = rf"(?P<month>(?:{'|'.join(_MONTHS)})[a-z]*)\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_TIME = (
    r"(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))? ?(?P<half>am|pm)?"
    r" ?(?:z|utc|gmt|(?P<sign>[-+])(?P<zone>\d\d):?(?P<zone_minute>\d\d)?)?"
)
_FORMS = [
    rf"{_WEEKDAY}{form}(?:(?:t|,? +){_TIME})?"
    for form in [
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        r"(?P<year>[12]\d{3})[-/](?P<month>\d\d)",
        rf"(?P<first>\d\d?)[-/](?P<then>\d\d?)[-/]{_YEAR}",
        # A short year needs padded fields here, or version 1.2.10 would be a date.
        r"(?P<first>\d\d?)\. ?(?P<then>\d\d?)\. ?(?P<year>\d{4})",
        r"(?P<first>\d\d)\.(?P<then>\d\d)\.(?P<year>\d\d)",
        rf"{_DAY}[- /]?{_NAME}[- /,]*{_YEAR}",
        rf"{_NAME}[- ]{_DAY}[- ,]+{_YEAR}",
        rf"{_NAME}[- ](?P<year>\d{{4}})",
        r"(?P<month>\d\d)/(?P<year>[12]\d{3})",
    ]
] + [_TIME]
_PATTERNS = [re.compile(form, re.ASCII) for form in _FORMS]
_ANY_FORM = "^(?:" + "|".join(re.sub(r"\?P<\w+>", "?:", form) for form in _FORMS) + ")$"


def days_of(column: pa.ChunkedArray | pa.Array) -> Floats:
    """For Arrow's own dates, timestamps and durations."""
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    ticks = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[column.type.unit]
    # Whole seconds and the rest apart, so that every unit rounds an instant to the same float.
    seconds, rest = np.divmod(column.cast(pa.int64()).fill_null(0).to_numpy(), ticks)
    days = (seconds + rest / ticks) / _SECONDS_A_DAY
    return np.where(column.is_null().to_numpy(zero_copy_only=False), np.nan, days)


def parse_dates(values: pa.Array, order: DateOrder) -> Floats:
    """NaN for values that are not dates. `order` says how to read 03/04/2024."""
    days = np.full(len(values), np.nan)
    lowered = pc.utf8_lower(values)
    dated = matches(lowered, _ANY_FORM)
    try:
        days[dated] = days_of(values.filter(dated).cast(pa.timestamp("us")))
    except pa.ArrowInvalid:  # Arrow reads only ISO 8601 with no zone.
        days[dated] = [_parse(text, order) for text in lowered.filter(dated).to_pylist()]
    return days


def _parse(text: str, order: DateOrder) -> float:
    parts = next(found for form in _PATTERNS if (found := form.fullmatch(text))).groupdict()
    # A time of day alone falls on day zero.
    parts = {"year": "1970", "month": "1", "day": "1"} | parts
    day, month = parts["day"], parts["month"]
    if "first" in parts:
        day, month = (parts["first"], parts["then"])[:: 1 if order == "dmy" else -1]
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        year += 1900 if year >= 50 else 2000
    hour = int(parts["hour"] or 0)
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"] == "pm")
    zone = int(parts["zone"] or 0) * 60 + int(parts["zone_minute"] or 0)
    minutes = hour * 60 + int(parts["minute"] or 0) + (zone if parts["sign"] == "-" else -zone)
    try:
        number = int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1
        whole_days = date(year, number, int(day)).toordinal() - _EPOCH
    except ValueError:
        return np.nan
    seconds = whole_days * _SECONDS_A_DAY + minutes * 60 + float(parts["second"] or 0)
    return seconds / _SECONDS_A_DAY if hour <= 24 else np.nan
