"""Reading a database's columns as prediction reads cells, whatever their SQL types.

A number or a date becomes a float, with null for a gap. A category becomes its level's
number, with one past the last for an unseen level. A cell that cannot be read fails the query.
"""

import re
from collections.abc import Collection
from unicodedata import normalize

from numpy import format_float_positional
from sqlglot import exp

from service.columns.cells import FALSE_WORDS, TRUE_WORDS, USUALLY_MISSING
from service.columns.counts import sentinels
from service.columns.levels import MISSING, LevelIndex, likeness
from service.columns.reading import Reading
from service.model.sql.expressions import Sql, case, less, number, over, switch, text, times, whole
from service.model.sql.lookups import Lookups

_SPACE = " \t\r\n\xa0\u2002\u2003\u2009\u202f\u3000"
_DIGITS = "0123456789"
_TYPE_OF = {"duckdb": "TYPEOF", "postgres": "PG_TYPEOF", "sqlite": "TYPEOF"}
# For each pattern of LIKE: where the year, the month and the day start.
_DATE_FORMS: dict[str, tuple[int, int, int | None]] = {"____-__": (1, 6, None)}
_COMPACT_FORMS = {
    "________.0": (1, 5, 7),
    "______.0": (1, 5, None),
    "________": (1, 5, 7),
    "______": (1, 5, None),
}
_ORDERED_FORMS = {"dmy": (7, 4, 1), "mdy": (7, 1, 4)}


class Inputs:
    def __init__(self, dialect: str, lookups: Lookups, missing_words: Collection[str]) -> None:
        self._dialect, self._lookups = dialect, lookups
        self._missing_words = frozenset(missing_words)

    def read(self, cell: Sql, reading: Reading) -> Sql:
        if reading.levels:
            return self._level(cell, reading.levels)
        word = exp.Lower(this=exp.Trim(this=_as_text(cell)))
        if reading.kind == "boolean":
            words = sorted(TRUE_WORDS | FALSE_WORDS)
            known = ((text(each), number(each in TRUE_WORDS)) for each in words)
            value = switch(word.copy(), known, self._number(word.copy()))
        else:
            is_date = reading.kind == "date"
            value = self._days(cell, reading) if is_date else self._amount(cell, reading)
            for gap in sorted(set(sentinels(self._missing_words, is_date))):
                value = exp.Nullif(this=value, expression=number(gap))
        # One search, because DuckDB plans a long IN slowly and PostgreSQL compiles each WHEN.
        gaps = text("|".join(["", *sorted(USUALLY_MISSING | self._missing_words), ""]))
        place = exp.StrPosition(this=gaps, substr=_joined(text("|"), word, text("|")))
        return case([(place.eq(0), value)])

    def _amount(self, cell: Sql, reading: Reading) -> Sql:
        if reading.decimal != "," or self._dialect not in _TYPE_OF:
            return self._number(cell.copy())
        # This model reads the text 2.500 as thousands, and the database would not.
        kind = exp.Anonymous(this=_TYPE_OF[self._dialect], expressions=[cell.copy()])
        is_text = exp.or_(
            *(_like(exp.Lower(this=_as_text(kind)), each) for each in ("text", "%char%"))
        )
        is_twofold = exp.and_(is_text, _like(exp.Trim(this=_as_text(cell)), "%.___"))
        refused = self._number(_joined(text("thousands or decimals: "), _as_text(cell)))
        return case([(is_twofold, refused)], self._number(cell.copy()))

    def _number(self, cell: Sql) -> Sql:
        value = exp.cast(cell, exp.DataType.Type.DOUBLE)
        if self._dialect != "sqlite":
            return value
        # SQLite takes any text for a number: '$5' is 0. Only a true one equals its cast.
        is_unread = exp.NEQ(this=value.copy(), expression=cell.copy())
        return case([(is_unread, _sqlite_error("not a number: ", cell))], value)

    def _days(self, cell: Sql, reading: Reading) -> Sql:
        written = exp.Trim(this=_as_text(cell))
        forms = dict(_DATE_FORMS)
        if reading.date_order in _ORDERED_FORMS:
            forms = {
                f"__{mark}__{mark}____": _ORDERED_FORMS[reading.date_order] for mark in "/.-"
            } | forms
        compact = exp.Trim(this=written.copy(), expression=text(_DIGITS))
        is_compact = exp.or_(compact.eq(text("")), compact.copy().eq(text(".")))
        is_iso = exp.and_(_like(written, "____-__-__%"), _has_only(written, _DIGITS + "-:.+ TZ"))
        is_time = exp.and_(_like(written, "__:__:__%"), _has_only(written, _DIGITS + ":."))
        iso = case(
            [
                (is_iso, written.copy()),
                (is_time, _joined(text("1970-01-01 "), written.copy())),
                *((_like(written, form), _rearranged(written, *at)) for form, at in forms.items()),
                *(
                    (exp.and_(_like(written, form), is_compact), _rearranged(written, *at))
                    for form, at in _COMPACT_FORMS.items()
                ),
            ],
            # Left as it is, another spelling might be read with its day and month swapped.
            _joined(text("not an ISO date: "), written.copy()),
        )
        if self._dialect == "sqlite":
            days = less(exp.Anonymous(this="JULIANDAY", expressions=[iso]), 2440587.5)
            # A Julian day is too coarse to hold a time exactly, but SQLite counts in milliseconds.
            ticks = exp.Round(this=times(days, number(86_400_000)))
            return exp.Coalesce(
                this=over(ticks, 86_400_000), expressions=[_sqlite_error("not a date: ", cell)]
            )
        # A time with no zone is in UTC, whatever the session's zone is.
        marks = (_like(written, f"____-__-__%:%{mark}%") for mark in "+-Z")
        has_zone = exp.and_(is_iso, exp.or_(*marks))
        moments = (exp.DataType.Type.TIMESTAMPTZ, exp.DataType.Type.TIMESTAMPNTZ)
        zoned, plain = (
            exp.cast(exp.TimeToUnix(this=exp.cast(value, kind)), exp.DataType.Type.DOUBLE)
            for value, kind in zip((written, iso), moments, strict=True)
        )
        return over(case([(has_zone, zoned)], plain), 86_400)

    def _level(self, cell: Sql, levels: tuple[str, ...]) -> Sql:
        trimmed = exp.Trim(this=_as_text(cell), expression=text(_SPACE))
        label = exp.Coalesce(this=trimmed, expressions=[text(MISSING)])
        index = LevelIndex(levels, self._missing_words)
        spellings = sorted(_lower_spellings(levels) | USUALLY_MISSING | self._missing_words)
        codes = {spelling: index.find_alike(spelling) for spelling in spellings}
        alike = {spelling: code for spelling, code in codes.items() if code >= 0}
        # Databases differ in what LOWER does beyond ASCII, and levels may differ in case alone.
        exact = {
            level: at
            for at, level in enumerate(levels)
            if not level.isascii() or codes[level.lower()] != at
        }
        typed = {each: at for at, level in enumerate(levels) for each in _typed_spellings(level)}
        numbers = {
            each: code
            for each, code in (typed | alike).items()
            if isinstance(likeness(each), float)
        }
        tries = [
            (label, exact),
            (exp.Lower(this=label.copy()), typed | alike),
            (_without_last_zeros(label), numbers),
        ]
        first, *others = (self._lookups.code(word, known) for word, known in tries if known)
        return exp.Coalesce(this=first, expressions=[*others, whole(len(levels))])


def _lower_spellings(levels: Collection[str]) -> set[str]:
    """What LOWER may make of a cell that means a level. SQLite's changes only ASCII letters."""
    found: set[str] = set()
    for level in levels:
        for form in (level, level.upper(), level.lower(), normalize("NFD", level)):
            found |= {form.lower(), form.encode().lower().decode()}
    return found | TRUE_WORDS | FALSE_WORDS


def _typed_spellings(level: str) -> list[str]:
    """How databases write a level that they hold as a number, a time or a boolean."""
    meaning = likeness(level)
    if isinstance(meaning, float):
        digits, _, exponent = f"{meaning:.15g}".partition("e")
        pointed = f"{digits}{'.0' * ('.' not in digits)}e{exponent}"
        return [
            format_float_positional(meaning, trim="-"),
            *[pointed, f"{digits}e{exponent}"] * bool(exponent),
        ]
    if meaning in ("true", "false"):
        return [str(int(meaning == "true"))]
    if not re.match(r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d)?$", meaning):
        return []
    moment = f"{meaning} 00:00:00"[:19]
    return [meaning, moment, f"{moment}.000000"]


def _as_text(cell: Sql) -> Sql:
    return exp.cast(cell, exp.DataType.Type.TEXT)


def _like(written: Sql, pattern: str) -> Sql:
    return exp.Like(this=written.copy(), expression=text(pattern))


def _has_only(written: Sql, characters: str) -> Sql:
    return exp.Trim(this=written.copy(), expression=text(characters)).eq(text(""))


def _without_last_zeros(label: Sql) -> Sql:
    """1.50 as 1.5, and 3.00 as 3. Null for anything else."""
    is_decimal = exp.Trim(this=label.copy(), expression=text("-" + _DIGITS)).eq(text("."))
    for mark in "0.":
        label = exp.Trim(this=label.copy(), expression=text(mark), position="TRAILING")
    return case([(is_decimal, label)])


def _rearranged(written: Sql, year: int, month: int, day: int | None) -> Sql:
    def part(start: int, length: int) -> Sql:
        return exp.Substring(
            this=written.copy(), start=exp.Literal.number(start), length=exp.Literal.number(length)
        )

    end = [text("-01")] if day is None else [text("-"), part(day, 2)]
    return _joined(part(year, 4), text("-"), part(month, 2), *end)


def _joined(first: Sql, *others: Sql) -> Sql:
    for other in others:
        first = exp.DPipe(this=first, expression=other)
    return first


def _sqlite_error(message: str, cell: Sql) -> Sql:
    """SQLite has no function that raises, but it quotes a bad JSON path. Null stays null."""
    path = _joined(text(message), cell.copy())
    return exp.Anonymous(this="JSON_TYPE", expressions=[text("{}"), path])
