"""What a column holds, judged from the counts of all its cells."""

import re
from itertools import chain
from typing import Literal

from service.columns.cells import PLAINLY_MISSING, USUALLY_MISSING
from service.columns.counts import CellCounts
from service.columns.levels import MISSING, canonical, in_order
from service.columns.units import is_currency, is_known, unit_key
from service.errors import THIS_ROW, InvalidError, TooLargeError, listed, shown
from service.limits import MAX_LEVELS

Kind = Literal["number", "boolean", "date", "category", "identifier"]

# Text is an identifier when this share of its cells is distinct, given enough rows to tell.
_IDENTIFIER_SHARE = 0.9
_IDENTIFIER_ROWS = 10
_LETTERED = re.compile(r"\d+[A-H]")


def kind_of(counts: CellCounts) -> Kind:
    tally, present = counts.tally, counts.tally["present"]
    if tally["nested"]:
        return "identifier"
    if not present:
        # A column that says NA or None throughout may be a level; an empty one is all gaps.
        return "number" if counts.missing_words <= PLAINLY_MISSING | {""} else "category"
    # A lone F or N is as likely to be female or north.
    if (
        tally["true"] + tally["false"] + tally["bit"] == present
        and tally["word"]
        and (not tally["letter"] or (tally["true"] and tally["false"]))
    ):
        return "boolean"
    if tally["compact"] == present and _are_enough_dates(counts):
        return "date"
    all_differ = present >= _IDENTIFIER_ROWS and _distinct(counts) >= _IDENTIFIER_SHARE * present
    fitting: dict[Kind, int] = {"number": _n_numbers(counts), "date": _n_dates(counts)}
    for kind, count in fitting.items():
        words = present - count
        # Stray words do not make a category. They are refused later, by their cell.
        are_few = words <= max(2, present / 10)
        are_stray = are_few or (not tally["limit"] and (all_differ or _one_word(counts, words)))
        if words < present / 2 and are_stray:
            return kind
    return "identifier" if all_differ else "category"


def why_unread(counts: CellCounts) -> str | None:
    """For a column that is taken as text, what makes it look like numbers or dates."""
    tally, units = counts.tally, [unit for unit in counts.units if unit]
    if tally["date"] > tally["present"] / 2:
        return "dates that cannot all be read one way. Write them as 2024-12-31"
    if _is_code(counts) or tally["number"] + tally["limit"] < 0.8 * tally["present"]:
        return None
    if tally["limit"] and tally["number"]:
        return "numbers beside limits such as <0.5. Put a number in place of each limit"
    if 1 < len(units) < min(_distinct(counts), 6) or sum(map(is_known, units)) > 1:
        return f"numbers in different units ({listed(units)}). Convert them to one unit"
    return None


def unit_of(name: str, counts: CellCounts) -> str | None:
    """A number column's unit: that of most cells.

    A bare number takes it too, but is no percentage.
    """
    units = counts.units
    del units[""]
    bare = counts.tally["number"] - units.total()
    if not units:
        return None
    ((unit, count),) = units.most_common(1)
    if bare and not is_currency(unit) and count <= bare:
        return None
    if bare and unit == "%":
        row, cell = counts.examples.get("unit ", counts.examples["unit %"])
        raise wrong_unit(name, unit, row, cell)
    return unit


def wrong_unit(name: str, unit: str | None, row: int, cell: str) -> InvalidError:
    held = "plain numbers" if unit is None else f"numbers in {shown(unit)}"
    return InvalidError(
        "wrong_unit",
        f"Column {shown(name)} holds {held}, but {THIS_ROW} has {shown(cell, 24)}. Write every "
        "number in the same unit.",
        row=row,
        column=name,
    )


def levels_of(
    name: str,
    counts: CellCounts,
    gap_words: set[str],
    missing_words: frozenset[str],
    n_empty_rows: int,
) -> tuple[str, ...]:
    """`gap_words` are the words with which the table's numbers and dates spell their gaps."""
    if counts.labels is None:
        raise TooLargeError(
            "too_many_levels",
            f"Column {shown(name)} has more than {MAX_LEVELS:,} levels. Name it in `exclude`.",
            column=name,
        )
    # A word means "missing" if the numbers spell their gaps so, or if it means nothing else.
    # Beside empty cells it is a level of its own, unless both hold.
    if counts.tally["empty"] > n_empty_rows:
        missing = gap_words & PLAINLY_MISSING
    else:
        missing = (gap_words & USUALLY_MISSING) | PLAINLY_MISSING
    missing |= missing_words
    labels = map(canonical, counts.labels)
    return tuple(in_order({MISSING if label.lower() in missing else label for label in labels}))


def _distinct(counts: CellCounts) -> int:
    # Summed over batches, the tally counts a cell once for each batch that it is in.
    return (
        counts.tally["distinct"]
        if counts.labels is None
        else min(counts.tally["distinct"], len(counts.labels))
    )


def _is_code(counts: CellCounts) -> bool:
    """Such as 007; or the seat 12B, which is not twelve billion."""
    if counts.tally["padded"] and counts.tally["digits"] == counts.tally["number"]:
        return True
    labels = (label for label in counts.labels or () if label[:1].isdigit())
    return bool(first := next(labels, "")) and all(map(_LETTERED.fullmatch, chain([first], labels)))


def _n_numbers(counts: CellCounts) -> int:
    """Codes are no numbers, nor are cells in several units. Among currencies, one is refused."""
    units = {
        unit_key(unit) for unit in counts.units if unit and unit != "%" and not is_currency(unit)
    }
    return 0 if _is_code(counts) or len(units) > 1 else counts.tally["number"]


def _n_dates(counts: CellCounts) -> int:
    """The 24 of Jan-24 and of 23/01/24 is a year, unless the column shows it to be a day."""
    leads = counts.leads
    lead_like_years = (
        bool(leads) and min(leads) > 12 and max(leads) - min(leads) < min(len(leads), 9)
    )
    years = counts.short_years if lead_like_years and max(leads) < 28 else counts.after_months
    return 0 if _look_like_days(years) else counts.tally["date"]


def _look_like_days(numbers: set[int]) -> bool:
    """Whether they run through a month, or are scattered over one."""
    if len(numbers) < 2 or min(numbers) < 1 or max(numbers) > 31:
        return False
    is_scattered = len(numbers) > 2 and max(numbers) - min(numbers) > 3 * len(numbers)
    return is_scattered or (min(numbers) <= 3 and max(numbers) >= 28)


def _are_enough_dates(counts: CellCounts) -> bool:
    """One number in 27 reads like 20240131 by chance, and one in 8 like 202401."""
    if counts.labels is None:
        return True
    lengths = [len(label) for label in counts.labels if label.isdigit()]
    return len(set(lengths)) == 1 and len(lengths) >= (3 if lengths[0] == 8 else 5)


def _one_word(counts: CellCounts, words: int) -> bool:
    """Whether many different numbers stand beside a few repeated words, like 'below limit'."""
    if counts.labels is None:
        return True
    wordy = sum(not label[:1].isdigit() and label[:1] not in "-+." for label in counts.labels)
    return wordy <= 3 and len(counts.labels) > max(20, words / 100)
