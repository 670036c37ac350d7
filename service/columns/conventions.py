"""Decimal marks and date orders: what 1.234 and 03/04/2024 mean.

At a fit, a column settles its own if any row can, and otherwise the other columns do. At
prediction, a cell that has a meaning by itself keeps it, and is refused if other rows contradict
that.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from service.columns.counts import CellCounts
from service.columns.dates import DateOrder
from service.columns.numbers import Mark
from service.errors import THIS_ROW, AmbiguousError, InvalidError, shown
from service.origin import Spelling


@dataclass(frozen=True)
class Conventions:
    """What the caller says about how cells are spelled."""

    missing_words: frozenset[str] = frozenset()
    decimal: Mark | None = None
    date_order: DateOrder | None = None


@dataclass
class Proven:
    """The conventions that some cell of a table's number and date columns proves."""

    marks: set[str]
    orders: set[DateOrder]
    decimal_hint: str | None

    @classmethod
    def of(
        cls, spelled: Iterable[CellCounts], spelling: Spelling, names: Iterable[str]
    ) -> "Proven":
        marks = (
            {spelling.marks[name] for name in spelling.marks.keys() & names}
            if spelling.marks
            else set()
        )
        orders: set[DateOrder] = set()
        for counts in spelled:
            marks.update(mark for mark in ".," if counts.tally[f"only {mark}"])
            orders.update(filter(None, [_own_order(counts)]))
        return cls(marks, orders, spelling.decimal_hint)

    @property
    def mark(self) -> Mark | None:
        return "." if self.marks == {"."} else "," if self.marks == {","} else None


def mark_at_fit(name: str, counts: CellCounts, table: Proven, given: Mark | None) -> Mark:
    own = _own_mark(counts)
    if own and (stray := counts.examples.get("only ," if own == "." else "only .")):
        raise InvalidError(
            "not_a_number",
            f"Column {shown(name)} has {own!r} as its decimal mark, but {THIS_ROW} has "
            f"{shown(stray[1], 24)}. Correct the cell, or list the column in `categorical`.",
            row=stray[0],
            column=name,
        )
    if given:
        return _agreed(name, counts, given, own) if _twofold(counts) else own or given
    if own == "," and "." in table.marks:
        raise AmbiguousError(
            "ambiguous_number",
            f"Column {shown(name)} has commas where others have decimal points, so they could be "
            "decimal marks or separate choices. Set `decimal` to ',', or list it in `categorical`.",
            row=counts.examples.get("only ,", (None,))[0],
            column=name,
        )
    return own or table.mark or _by_default(name, counts, table.decimal_hint)


def mark_at_prediction(
    name: str, counts: CellCounts, table: Proven, given: Mark | None, trained: Mark | None
) -> Mark:
    if not _twofold(counts):
        return "."
    own, hint = _own_mark(counts), table.decimal_hint
    if given:
        return _agreed(name, counts, given, own)
    if trained:
        # The delimiter speaks only for cells that have the mark which it suggests.
        suggested = hint if counts.tally[f"twofold {hint}"] else None
        return _agreed(name, counts, trained, own or table.mark or suggested)
    proven = own or table.mark
    if hint == "." or (hint is None and counts.tally["twofold ."]):
        return _agreed(name, counts, ".", proven or _by_default(name, counts, hint))
    return proven or _by_default(name, counts, hint)


def order_of(name: str, counts: CellCounts, table: Proven) -> DateOrder | None:
    """For a column whose order neither the caller nor the model gives."""
    own, doubt = _own_order(counts), counts.examples.get("twofold date")
    if own or not doubt:
        return own
    if len(table.orders) == 1:
        return next(iter(table.orders))
    raise AmbiguousError(
        "ambiguous_date",
        f"In column {shown(name)}, {shown(doubt[1], 24)} in {THIS_ROW} could have the day or the "
        "month first, and no row settles it. Set `date_order` to 'dmy' or 'mdy'.",
        row=doubt[0],
        column=name,
    )


def _own_mark(counts: CellCounts) -> Mark | None:
    points, commas = counts.tally["only ."], counts.tally["only ,"]
    return None if not points + commas else "." if points >= commas else ","


def _own_order(counts: CellCounts) -> DateOrder | None:
    dmy, mdy = counts.tally["dmy"], counts.tally["mdy"]
    return None if dmy == mdy else "dmy" if dmy > mdy else "mdy"


def _twofold(counts: CellCounts) -> tuple[int, str] | None:
    return counts.examples.get("twofold ,") or counts.examples.get("twofold .")


def _agreed(name: str, counts: CellCounts, mark: Mark, proven: str | None) -> Mark:
    if proven in (None, mark):
        return mark
    raise _ambiguous(
        name, counts, f"its decimal mark should be {mark!r}, but the table has {proven!r}"
    )


def _by_default(name: str, counts: CellCounts, hint: str | None) -> Mark:
    # 1.000 is doubtful where commas are likely, or beside whole hundreds such as 900.
    tally = counts.tally
    is_doubtful = tally["twofold ,"] or (tally["twofold ."] and (hint == "," or tally["hundreds"]))
    if hint == "." or not is_doubtful:
        return "."
    raise _ambiguous(name, counts, "no row settles it")


def _ambiguous(name: str, counts: CellCounts, reason: str) -> AmbiguousError:
    row, cell = _twofold(counts) or (None, "")
    return AmbiguousError(
        "ambiguous_number",
        f"In column {shown(name)}, a number like {shown(cell, 24)} in {THIS_ROW} could have "
        f"decimals or thousands: {reason}. Set `decimal` to the mark that this table uses, ',' or "
        "'.'.",
        row=row,
        column=name,
    )
