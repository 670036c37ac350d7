"""Reading a database's columns as prediction reads cells, whatever their SQL types.

A number or a date becomes a float, with null for a gap. A category becomes its level's
number, with one past the last for an unseen level. A cell that cannot be read fails the query.
"""

from collections.abc import Collection
from unicodedata import normalize

from sqlglot import exp

from service.columns.cells import FALSE_WORDS, TRUE_WORDS, USUALLY_MISSING
from service.columns.counts import sentinels
from service.columns.levels import MISSING, LevelIndex
from service.columns.reading import Reading
from service.model.sql.expressions import Sql, case, less, number, over, switch, text, times, whole
from service.model.sql.lookups import Lookups

# Among numbers, any rarer word for a gap is an error, and so cannot go unnoticed.
_COMMON_GAPS = frozenset(["", "na", "n/a", "nan", "null"])
_SPACE = " \t\r\n\xa0"
# For each pattern of LIKE: where the year, the month and the day start.
_DATE_FORMS = {"____-__": (1, 6, None), "________": (1, 5, 7), "______": (1, 5, None)}
_ORDERED_FORMS = {"dmy": (7, 4, 1), "mdy": (7, 1, 4)}


class Inputs:
    def __init__(self, dialect: str, lookups: Lookups, missing_words: Collection[str]) -> None:
        self._dialect, self._lookups = dialect, lookups
        self._missing_words = frozenset(missing_words)

    def read(self, cell: Sql, reading: Reading) -> Sql:
        if reading.levels:
            return self._level(cell, reading.levels)
        word = exp.Lower(this=exp.Trim(this=_as_text(cell)))
        gaps = _COMMON_GAPS | self._missing_words
        known: list[tuple[Sql, Sql]] = [(text(gap), exp.Null()) for gap in sorted(gaps)]
        if reading.kind == "boolean":
            for each in sorted((TRUE_WORDS | FALSE_WORDS) - gaps):
                known.append((text(each), number(each in TRUE_WORDS)))
            return switch(word, known, self._number(word.copy()))
        value = self._days(cell, reading) if reading.kind == "date" else self._number(cell.copy())
        for gap in sorted(set(sentinels(self._missing_words, reading.kind == "date"))):
            value = exp.Nullif(this=value, expression=number(gap))
        return switch(word, known, value)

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
        iso = case(
            [
                (_like(written, "____-__-__%"), written.copy()),
                *(
                    (
                        _like(
                            written, pattern, only_digits="-" not in pattern and len(pattern) < 9
                        ),
                        _rearranged(written, *starts),
                    )
                    for pattern, starts in forms.items()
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
        has_zone = exp.or_(*(_like(written, f"____-__-__%:%{mark}%") for mark in "+-Z"))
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
        tries = [(label, exact), (exp.Lower(this=label.copy()), alike)]
        first, *others = (self._lookups.code(word, known) for word, known in tries if known)
        return exp.Coalesce(this=first, expressions=[*others, whole(len(levels))])


def _lower_spellings(levels: Collection[str]) -> set[str]:
    """What LOWER may make of a cell that means a level. SQLite's changes only ASCII letters."""
    found: set[str] = set()
    for level in levels:
        for form in (level, level.upper(), level.lower(), normalize("NFD", level)):
            found |= {form.lower(), form.encode().lower().decode()}
        if level.lstrip("-").isdigit():
            found.add(f"{level}.0")
    return found | TRUE_WORDS | FALSE_WORDS


def _as_text(cell: Sql) -> Sql:
    return exp.cast(cell, exp.DataType.Type.TEXT)


def _like(written: Sql, pattern: str, only_digits: bool = False) -> Sql:
    matches = exp.Like(this=written.copy(), expression=text(pattern))
    if not only_digits:
        return matches
    bare = exp.Trim(this=written.copy(), expression=text("0123456789"))
    return exp.and_(matches, bare.eq(text("")))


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
