"""How each column is read: decided once from all rows, then stored in the model."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec

from service.columns.cells import PLAINLY_MISSING, USUALLY_MISSING
from service.columns.counts import CellCounts
from service.columns.dates import DateOrder
from service.columns.levels import MISSING, canonical, in_order
from service.errors import InvalidError, TooLargeError, shown
from service.limits import MAX_LEVELS
from service.runtime.threads import parallel_map
from service.table import Source, Table

Kind = Literal["number", "boolean", "date", "category", "identifier"]
Mark = Literal[".", ","]

# Text is an identifier when this share of its cells is distinct, given enough rows to tell.
_IDENTIFIER_SHARE = 0.9
_IDENTIFIER_ROWS = 10


class Reading(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    kind: Kind
    decimal: Mark | None = None
    date_order: DateOrder | None = None
    levels: tuple[str, ...] = ()


NUMBER, BOOLEAN, UNREAD = Reading("number"), Reading("boolean"), Reading("identifier")


@dataclass(frozen=True)
class Conventions:
    """What the caller says about how cells are spelled."""

    missing_words: frozenset[str] = frozenset()
    decimal: Mark | None = None
    date_order: DateOrder | None = None


def decide_readings(
    source: Source, names: Sequence[str], categorical: Collection[str], conventions: Conventions
) -> dict[str, Reading]:
    """A reading for each of these columns that does not simply arrive as numbers."""
    native = source.number_names
    texts = [name for name in names if name not in native or name in categorical]
    if not texts:
        return {}
    cell_counts = _gather(source, texts, categorical, conventions)
    kinds: dict[str, Kind] = {
        name: "category" if name in categorical else _kind(cell_counts[name]) for name in texts
    }
    spelled = [cell_counts[name] for name in texts if kinds[name] in ("number", "date")]
    gap_words = set[str]().union(*(seen.missing_words for seen in spelled))
    readings = {
        name: Reading(kind, levels=_levels(name, cell_counts[name], gap_words, conventions))
        if kind == "category"
        else Reading(kind)
        for name, kind in kinds.items()
    }
    return readings | _settled(readings, cell_counts, source.decimal_hint, conventions)


def settle_spellings(
    source: Source, readings: Mapping[str, Reading], conventions: Conventions
) -> dict[str, Reading]:
    """Stored readings of text columns, with the decimal mark and date order of this source."""
    spelled = [name for name, reading in readings.items() if reading.kind in ("number", "date")]
    if not spelled:
        return {}
    cell_counts = _gather(source, spelled, (), conventions)
    return _settled(readings, cell_counts, source.decimal_hint, conventions)


def _gather(
    source: Source, names: Sequence[str], categorical: Collection[str], conventions: Conventions
) -> dict[str, CellCounts]:
    def of_batch(table: Table) -> dict[str, CellCounts]:
        found = parallel_map(
            lambda name: CellCounts.of(
                table, name, conventions.missing_words, name not in categorical
            ),
            names,
            worthwhile=table.n_rows > 5000,
        )
        return dict(zip(names, found, strict=True))

    return source.reduce(
        names,
        of_batch,
        lambda left, right: {name: left[name].merged(right[name]) for name in names},
    )


def _kind(cell_counts: CellCounts) -> Kind:
    tally, present = cell_counts.tally, cell_counts.tally["present"]
    distinct = tally["distinct"] if cell_counts.labels is None else len(cell_counts.labels)
    if not present:
        # A column that says NA or None throughout may be a level; an empty one is all gaps.
        return "number" if cell_counts.missing_words <= PLAINLY_MISSING | {""} else "category"
    # A lone F or N is as likely to be female or north.
    if tally["true"] + tally["false"] + tally["bit"] == present and (
        not tally["letter"] or (tally["true"] and tally["false"])
    ):
        return "boolean"
    is_code = tally["padded"] and tally["digits"] == tally["number"]
    all_differ = present >= _IDENTIFIER_ROWS and (
        min(distinct, tally["distinct"]) >= _IDENTIFIER_SHARE * present
    )
    for kind in ("date",) if is_code else ("number", "date"):
        words = present - tally[kind]
        # Stray words do not make a category. They are refused later, by their cell.
        are_stray = all_differ or words <= max(2, present / 10) or _one_word(cell_counts, words)
        if words < present / 2 and are_stray:
            return "number" if kind == "number" else "date"
    return "identifier" if all_differ else "category"


def _one_word(cell_counts: CellCounts, words: int) -> bool:
    """Whether many different numbers stand beside a few repeated words, like 'below limit'."""
    if cell_counts.labels is None:
        return True
    wordy = sum(not label[:1].isdigit() and label[:1] not in "-+." for label in cell_counts.labels)
    return wordy <= 3 and len(cell_counts.labels) > max(20, words / 100)


def _levels(
    name: str, cell_counts: CellCounts, gap_words: set[str], conventions: Conventions
) -> tuple[str, ...]:
    if cell_counts.labels is None:
        raise TooLargeError(
            "too_many_levels",
            f"Column {shown(name)} has more than {MAX_LEVELS:,} levels. Name it in `exclude`.",
            column=name,
        )
    # A word means "missing" if the numbers spell their gaps so, or if it means nothing else.
    # Beside empty cells it is a level of its own, unless both hold.
    blank = MISSING in cell_counts.labels
    missing = (
        (gap_words & PLAINLY_MISSING) if blank else (gap_words & USUALLY_MISSING) | PLAINLY_MISSING
    )
    missing |= conventions.missing_words
    labels = map(canonical, cell_counts.labels)
    return tuple(in_order({MISSING if label.lower() in missing else label for label in labels}))


def _settled(
    readings: Mapping[str, Reading],
    cell_counts: Mapping[str, CellCounts],
    hint: str | None,
    conventions: Conventions,
) -> dict[str, Reading]:
    """Each column settles its own spelling if it can; otherwise the other columns do."""
    everywhere: Counter[str] = Counter()
    for name, seen in cell_counts.items():
        if readings[name].kind in ("number", "date"):
            everywhere += seen.tally
    settled = {}
    for name, seen in cell_counts.items():
        known = readings[name]
        if known.kind == "number":
            mark = conventions.decimal or _mark(name, seen, everywhere, known.decimal, hint)
            settled[name] = Reading("number", mark if mark == "," or seen.tally["with ,"] else None)
        elif known.kind == "date":
            order = conventions.date_order or known.date_order or _order(name, seen, everywhere)
            settled[name] = Reading("date", date_order=order)
    return settled


def _mark(
    name: str, seen: CellCounts, everywhere: Counter[str], stored: Mark | None, hint: str | None
) -> Mark:
    if seen.tally["only ."] or seen.tally["only ,"]:
        return "." if seen.tally["only ."] >= seen.tally["only ,"] else ","
    if bool(everywhere["only ."]) != bool(everywhere["only ,"]):
        return "." if everywhere["only ."] else ","
    row = seen.doubts.get("doubt ,")
    if stored and (row is not None or hint != "."):
        return stored
    # 1.000 is doubtful where commas are likely, or beside whole hundreds such as 900.
    if row is None and (hint == "," or seen.tally["hundreds"]):
        row = seen.doubts.get("doubt .")
    if row is None or hint == ".":
        return "."
    raise InvalidError(
        "ambiguous_number",
        f"In column {shown(name)}, numbers such as 1,234 or 1.234 could be near one or over a "
        "thousand, and no row settles it. Set `decimal` to ',' or '.'.",
        row=row,
        column=name,
    )


def _order(name: str, seen: CellCounts, everywhere: Counter[str]) -> DateOrder | None:
    tally = seen.tally
    if tally["dmy"] == tally["mdy"] and "doubt date" in seen.doubts:
        tally = everywhere
        if (tally["dmy"] < tally["date"]) == (tally["mdy"] < tally["date"]):
            raise InvalidError(
                "ambiguous_date",
                f"In column {shown(name)}, a date such as 03/04/2024 could be in March or in "
                "April, and no row settles it. Set `date_order` to 'dmy' or 'mdy'.",
                row=seen.doubts["doubt date"],
                column=name,
            )
    if tally["dmy"] == tally["mdy"]:
        return None
    return "dmy" if tally["dmy"] > tally["mdy"] else "mdy"
