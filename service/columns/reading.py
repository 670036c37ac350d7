"""How each column is read: decided once from all rows, then stored in the model."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import partial

import msgspec
import numpy as np

from service.columns.conventions import Conventions, Proven, mark_at_fit, order_of
from service.columns.counts import CellCounts, count_cells, merge_counts, sentinels
from service.columns.dates import FIRST_YEAR, DateOrder, DateStyle, compact_days, first_year_of
from service.columns.kinds import Kind, kind_of, levels_of, unit_of, why_unread
from service.columns.numbers import Mark
from service.table import Source, folded

# The rows in which a column of whole numbers must read like 20240131 to be looked at whole.
_FIRST_ROWS = 16


class Reading(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    kind: Kind
    # Set where training had to choose between 1.234 and 1,234, or used decimal commas.
    decimal: Mark | None = None
    unit: str | None = None
    # For models of format 1, which did not record whether the numbers were percentages.
    maybe_percent: bool = False
    date_order: DateOrder | None = None
    first_year: int = FIRST_YEAR
    minutes_first: bool = False
    levels: tuple[str, ...] = ()

    @property
    def date_style(self) -> DateStyle:
        return DateStyle(self.date_order or "dmy", self.first_year, self.minutes_first)


NUMBER = Reading("number")


@dataclass
class Readings:
    """A reading for each column that is more than plain numbers, and what was not read."""

    of: dict[str, Reading] = field(default_factory=dict)
    # Columns of lists or objects.
    nested: list[str] = field(default_factory=list)
    # By column taken as text, why it looks like numbers or dates.
    unread: dict[str, str] = field(default_factory=dict)


def decide_readings(
    source: Source,
    names: Sequence[str],
    categorical: Collection[str],
    conventions: Conventions,
    amounts: Collection[str | None] = (),
) -> Readings:
    """`amounts` are columns, such as the target, whose 20240131 is a number and no date."""
    native, spelling, missing_words = (
        source.number_names,
        source.spelling,
        conventions.missing_words,
    )
    judged = [name for name in names if name not in native or name in categorical]
    judged += [
        name
        for name in _maybe_dates(source, names, missing_words)
        if name not in {*categorical, *amounts}
    ]
    units = source.origin.units
    if not (judged or units or "," in (conventions.decimal, *spelling.marks.values())):
        return Readings()
    count = partial(count_cells, judged, missing_words, categorical)
    counts = source.reduce(judged, count, merge_counts) if judged else {}
    kinds = {name: "category" if name in categorical else kind_of(counts[name]) for name in judged}
    spelled = [counts[name] for name in judged if kinds[name] in ("number", "date")]
    table = Proven.of(spelled, spelling, names)
    gap_words = set[str]().union(
        *(each.missing_words for each in spelled),
        *(spelling.gap_words[name] for name in spelling.gap_words.keys() & names),
    )
    found = Readings()
    # Even a column of whole numbers remembers that its table used commas.
    for name in names if units or "," in (conventions.decimal, *table.marks) else judged:
        own, kind = (
            counts.get(name) or CellCounts.of_spelling(spelling, name),
            kinds.get(name, "number"),
        )
        if kind == "number":
            found.of[name] = _number(name, own, table, conventions.decimal, units.get(folded(name)))
        elif kind == "date":
            found.of[name] = _date(own, conventions.date_order or order_of(name, own, table))
        elif kind == "category":
            levels = levels_of(name, own, gap_words, missing_words, source.origin.n_empty_rows)
            found.of[name] = Reading(kind, levels=levels)
        else:
            found.of[name] = Reading(kind)
        if own.tally["nested"]:
            found.nested.append(name)
        if kind in ("category", "identifier") and (reason := why_unread(own)):
            found.unread[name] = reason
    return found


def _number(
    name: str, counts: CellCounts, table: Proven, given: Mark | None, unit: str | None
) -> Reading:
    mark = mark_at_fit(name, counts, table, given)
    had_commas = counts.tally["grouped ,"] or counts.tally["twofold ,"]
    was_chosen = mark == "," or had_commas or (given and counts.tally["twofold ."])
    return Reading("number", mark if was_chosen else None, unit_of(name, counts) or unit)


def _date(counts: CellCounts, order: DateOrder | None) -> Reading:
    first_year, minutes_first = first_year_of(counts.short_years), bool(counts.tally["minutes"])
    return Reading("date", date_order=order, first_year=first_year, minutes_first=minutes_first)


def _maybe_dates(source: Source, names: Sequence[str], missing_words: frozenset[str]) -> list[str]:
    """The number columns whose first rows all read like 20240131 or 202401."""
    table = source.end_batches(names)[0]
    head = table.numbers[:_FIRST_ROWS]
    if gaps := sentinels(missing_words):
        head = np.where(np.isin(head, gaps), np.nan, head)
    large = np.flatnonzero(~(head < 190_001).any(axis=0))
    if not len(large):
        return []
    dated = set(
        large[
            (np.isnan(compact_days(head[:, large])) == np.isnan(head[:, large])).all(axis=0)
        ].tolist()
    )
    return [
        name
        for name in names
        if name in source.number_names and table.number_names.get(name) in dated
    ]
