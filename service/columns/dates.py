"""Dates in any usual spelling, as days since 1970-01-01 UTC."""

import re
from collections.abc import Collection
from datetime import date
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from service.arrays import Floats
from service.columns.cells import matches
from service.runtime.work import checkpoint, claim_memory

DateOrder = Literal["dmy", "mdy"]

# Two-digit years lie in the hundred years from this one, unless a column's own years say otherwise.
FIRST_YEAR = 1950

_SECONDS_A_DAY = 86_400
_EPOCH = date(1970, 1, 1).toordinal()
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_NAME = (
    r"(?P<month>jan(?:uary?)?|feb(?:ruary?)?|mar(?:ch|s)?|apr(?:il)?|may|jun[ei]?|jul[yi]?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_ZONE = r" ?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<zone>\d\d?):?(?P<zone_minute>\d\d)?)?"
_TIME = (
    r"(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))? ?(?P<half>am|pm)?"
    + _ZONE
)
_FORMS = [
    *(
        rf"{_WEEKDAY}{form}(?:(?:t|,? +){_TIME})?"
        for form in [
            r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
            r"(?P<year>[12]\d{3})[-/m](?P<month>\d\d)",
            rf"(?P<first>\d\d?)[-/](?P<then>\d\d?)[-/]{_YEAR}",
            # A short year needs padded fields here, or version 1.2.10 would be a date.
            r"(?P<first>\d\d?)\. ?(?P<then>\d\d?)\. ?(?P<year>\d{4})",
            r"(?P<first>\d\d)\.(?P<then>\d\d)\.(?P<year>\d\d)",
            rf"{_DAY}[- /]?{_NAME}[- /,]*{_YEAR}",
            rf"{_NAME}[- ]{_DAY}[- ,]+{_YEAR}",
            rf"{_NAME}[- ](?P<year>\d{{4}})",
            r"(?P<month>\d\d)/(?P<year>[12]\d{3})",
        ]
    ),
    rf"{_NAME}(?:-| ?')(?P<year_or_day>\d\d)",
    rf"(?P<year>[12]\d{{3}})[- ]{_NAME}",
    r"(?P<year>[12]\d{3})[- /]?q(?P<quarter>[1-4])",
    r"q(?P<quarter>[1-4])[- /]?(?P<year>[12]\d{3})",
    r"(?P<year>[12]\d{3})(?P<month>\d\d)(?P<day>\d\d)[t ](?P<hour>\d\d):?(?P<minute>[0-5]\d)"
    rf":?(?P<second>[0-5]\d(?:\.\d+)?)?{_ZONE}",
    # With no date: a length of time, such as 25:15 or 100:00:30, or else a time of day.
    r"(?P<large>\d{1,4}):(?P<small>[0-5]\d(?:\.\d+)?)",
    r"(?P<hours>\d{1,4}):(?P<minute>[0-5]\d):(?P<second>[0-5]\d(?:\.\d+)?)",
    _TIME,
]
_PATTERNS = [re.compile(form, re.ASCII) for form in _FORMS]
_ANY_FORM = "^(?:" + "|".join(re.sub(r"\?P<\w+>", "?:", form) for form in _FORMS) + ")$"
# Past this many cells, one search by Arrow costs less than trying each in Python.
_MANY = 100

_Fields = dict[str, str]


class DateStyle(NamedTuple):
    """What a cell leaves open: 03/04, the century of 24, and whether 18:30 counts minutes."""

    order: DateOrder = "dmy"
    first_year: int = FIRST_YEAR
    minutes_first: bool = False


class Dates:
    """Cells taken apart as dates, whichever their style turns out to be."""

    def __init__(self, cells: pa.LargeStringArray) -> None:
        self._iso = np.full(len(cells), np.nan)
        is_iso = matches(cells, r"^\d{4}-\d\d-\d\d")
        try:
            self._iso[is_iso] = days_of(cells.filter(is_iso).cast(pa.timestamp("us")))
        except pa.ArrowInvalid:  # Arrow reads only ISO 8601 with no zone.
            is_iso[:] = False
        rows = np.flatnonzero(~is_iso)
        rest = pc.utf8_lower(cells.take(rows))
        if len(rest) > _MANY:
            rows, rest = rows[likely := matches(rest, _ANY_FORM)], rest.filter(likely)
        claim_memory(800 * len(rest))
        found = zip(rows.tolist(), map(_fields, rest.to_pylist()), strict=True)
        self._fields = {row: fields for row, fields in found if fields}

    def days(self, style: DateStyle) -> Floats:
        """NaN for cells that are no dates in this style."""
        days = self._iso.copy()
        days[list(self._fields)] = [_days(fields, style) for fields in self._fields.values()]
        return days

    def numbers_in(self, field: str) -> set[int]:
        """The values that one field of the forms takes, where it has two digits."""
        texts = {fields.get(field, "") for fields in self._fields.values()}
        return {int(text) for text in texts if len(text) == 2}

    @property
    def leads_of_short_dates(self) -> set[int]:
        """The 24 of 24/01/30, which could be the year."""
        short = (each for each in self._fields.values() if len(each.get("year", "")) == 2)
        return {int(each["first"]) for each in short if "first" in each}

    @property
    def has_order(self) -> bool:
        return any("first" in fields for fields in self._fields.values())

    @property
    def shows_minutes(self) -> bool:
        """Whether some cell, such as 25:15 or 1:23.4, cannot be a time of day."""
        pairs = (fields for fields in self._fields.values() if "large" in fields)
        return any(int(each["large"]) > 24 or "." in each["small"] for each in pairs)


def first_year_of(short_years: Collection[int]) -> int:
    """An earlier start, if years that would lie past 2030 are nearer the others a century back."""
    years = sorted(FIRST_YEAR + (year - FIRST_YEAR) % 100 for year in short_years)
    gaps = [(later - year, year) for year, later in pairwise(years) if later >= 2000]
    if not gaps or years[-1] <= 2030 or max(gaps)[0] <= years[0] + 100 - years[-1]:
        return FIRST_YEAR
    gap, before = max(gaps)
    return before - 100 + gap // 2 + 1


def compact_days(numbers: Floats) -> Floats:
    """Numbers such as 20240131 and 202401 as days; NaN for the others."""
    full = np.where(numbers < 1e6, 100 * numbers + 1, numbers)
    valid = (full > 19e6) & (full < 21.01e6) & (numbers == np.floor(numbers))
    year, month_day = np.divmod(np.where(valid, full, 19700101).astype(np.int64), 10_000)
    month, day = np.divmod(month_day, 100)
    months = (12 * (year - 1970) + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1)
    valid &= (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    return np.where(valid, days.astype(np.int64), np.nan)


def clock(seconds: float) -> str:
    """A time of day or a length of time, as 25:15:00."""
    minutes, rest = divmod(round(abs(seconds), 6), 60)
    fraction = f"{rest:09.6f}".rstrip("0").rstrip(".")
    return f"{'-' if seconds < 0 else ''}{minutes // 60:.0f}:{minutes % 60:02.0f}:{fraction}"


def is_dated(column: pa.ChunkedArray) -> bool:
    kinds = (pa.types.is_timestamp, pa.types.is_date, pa.types.is_duration)
    return any(is_kind(column.type) for is_kind in kinds)


def days_of(column: pa.ChunkedArray | pa.Array) -> Floats:
    """For Arrow's own dates, timestamps and durations."""
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    ticks = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[column.type.unit]
    # Whole seconds and the rest apart, so that every unit rounds an instant to the same float.
    seconds, rest = np.divmod(column.cast(pa.int64()).fill_null(0).to_numpy(), ticks)
    days = (seconds + rest / ticks) / _SECONDS_A_DAY
    return np.where(column.is_null().to_numpy(zero_copy_only=False), np.nan, days)


def _fields(text: str) -> _Fields | None:
    checkpoint()
    found = next(filter(None, (form.fullmatch(text) for form in _PATTERNS)), None) if text else None
    return {key: value for key, value in found.groupdict().items() if value} if found else None


def _days(fields: _Fields, style: DateStyle) -> float:
    checkpoint()
    get = fields.get
    if "large" in fields:
        units = int(fields["large"]) * 60 + float(fields["small"])
        return units * (1 if style.minutes_first or "." in fields["small"] else 60) / _SECONDS_A_DAY
    # A time alone falls on day zero.
    day, month = get("day", "1"), get("month") or str(3 * int(get("quarter", 1)) - 2)
    if "first" in fields:
        day, month = (fields["first"], fields["then"])[:: 1 if style.order == "dmy" else -1]
    year = int(written := get("year") or get("year_or_day", "1970"))
    if len(written) == 2:
        year = style.first_year + (year - style.first_year) % 100
    hour = int(get("hour") or get("hours") or 0)
    if "half" in fields:
        hour = hour % 12 + 12 * (fields["half"] == "pm")
    zone = int(get("zone", 0)) * 60 + int(get("zone_minute", 0))
    minutes = hour * 60 + int(get("minute", 0)) + (zone if get("sign") == "-" else -zone)
    try:
        number = int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1
        whole_days = date(year, number, int(day)).toordinal() - _EPOCH
    except ValueError:
        return np.nan
    seconds = whole_days * _SECONDS_A_DAY + minutes * 60 + float(get("second", 0))
    return seconds / _SECONDS_A_DAY if hour <= 24 or "hours" in fields else np.nan
